"""Sort a file's columns into features and labels."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpusvd import limits
from gpusvd.arrays import Array
from gpusvd.errors import InputError
from gpusvd.operands.inputs import Input, as_input, match_columns
from gpusvd.operands.stored import Stored, block_bytes_for
from gpusvd.readers.columns import Columns, open_columns
from gpusvd.readers.labels import Labels

# What R and pandas call a first column of row names or numbers.
INDEX_NAMES = ("", "rownames", "row.names", "Unnamed: 0")
TOTAL = re.compile(r"(grand )?(totals?|sum)\b", re.IGNORECASE)


class Selection(NamedTuple):
    """What the user says about a file. A column is a name or a position from 1."""

    label: str | None = None
    drop: Sequence[str] = ()
    header: bool | None = None
    #: Take exactly these features, by name, as a model needs.
    features: Sequence[str] | None = None


class Table(NamedTuple):
    """The numbers of a file, and the columns that were set aside."""

    #: An array, a sparse matrix, or a `Stored` one that is too large to hold.
    values: Array
    features: list[str]
    labels: list[tuple[str, Iterable[str]]]
    #: The one of `labels` that was asked for.
    label: tuple[str, Iterable[str]] | None
    #: How the file was read, in words.
    description: str
    origin: str | None = None
    #: Whether `features` says more than each column's position does.
    is_named: bool = True
    #: The columns that were set aside for holding text, though nothing marks them as an index.
    text_columns: tuple[str, ...] = ()

    @property
    def input(self) -> Input:
        """The numbers, for the library."""
        names = tuple(self.features) if self.is_named else None
        return as_input(self.values)._replace(names=names, origin=self.origin)


def read_table(path: Path, selection: Selection, budget: float | None = None) -> Table:
    """Read a table or a matrix. A column without a name is called by its position: x1, x2, ...

    Numbers that would take over half the budget, by default the free memory, stay in the file.
    """
    budget = budget or limits.free_bytes()
    try:
        table = _select(open_columns(path, selection.header, budget), selection)
        if isinstance(values := table.values, Stored):
            values.block_bytes = block_bytes_for(budget)
            if values.nbytes <= budget / 2:
                table = table._replace(values=_loaded(values))
        return table._replace(origin=str(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _loaded(values: Stored) -> Array:
    if values.stored is not None:
        return values.read(slice(0, len(values)))
    whole = np.empty(values.shape, values.dtype)
    for rows, block in values.ahead():
        whole[rows] = block
    return whole


def _select(columns: Columns, selection: Selection) -> Table:
    header = columns.header or [""] * columns.width
    names = [name or f"x{index + 1}" for index, name in enumerate(header)]
    dropped = {_locate(column, names) for column in selection.drop}
    label = None if selection.label is None else _locate(selection.label, names)
    given = {} if label is None else {label: "text"}
    if columns.header and header[0] in INDEX_NAMES and 0 not in dropped:
        given[0], names[0] = "index", header[0] or "row"
    kept = (index for index in range(columns.width) if index not in dropped or index == label)
    kinds = {index: given.get(index) or columns.kind(index) for index in kept}
    # An empty column without a name is only a separator at the end of each line.
    kinds = {index: kind for index, kind in kinds.items() if kind != "empty" or header[index]}
    chosen = [index for index, kind in kinds.items() if kind not in ("text", "index")]
    wanted = selection.features
    named = columns.header and not all(re.fullmatch(r"x\d+", name) for name in wanted or ())
    if wanted is not None and (named or len(wanted) != len(chosen) or set(wanted) <= set(header)):
        usable = sorted(kinds.keys() - {label})
        chosen = [usable[i] for i in match_columns(wanted, [names[index] for index in usable])]
    if not chosen:
        raise InputError("found no column of numbers between commas, tabs, semicolons or bars")
    features = [names[index] for index in chosen]
    aside = {index: (names[index], columns.text(index)) for index in sorted(kinds.keys() - chosen)}
    values = columns.numbers(chosen, features)
    _refuse_totals(values, [cells for _, cells in aside.values()])
    asked = None if label is None else aside[label]
    labels = [("row", columns.row_names)] if columns.row_names is not None else []
    is_named = bool(columns.header) or chosen != list(range(columns.width))
    return Table(
        values,
        features,
        [*labels, *aside.values()],
        asked,
        columns.description,
        None,
        is_named,
        tuple(names[i] for i in aside if kinds[i] == "text"),
    )


def _refuse_totals(values: Array, labels: list[Iterable[str]]) -> None:
    """A spreadsheet's row of totals would outweigh all the samples."""
    cells = (
        c.last if isinstance(c, Labels) else list(c)[-1] for c in labels if values.shape[0] > 2
    )
    if (last := next(filter(TOTAL.match, cells), None)) is None:
        return
    total = 0.0
    for block in values.blocks() if isinstance(values, Stored) else [values]:
        total, row = total + block.sum(axis=0), block[-1]
    if (np.isclose(total - row, row, 1e-2) & (row != 0)).any():
        raise InputError(f"the last row, {last!r}, sums the others and is no sample; remove it")


def _locate(column: str, names: list[str]) -> int:
    copies = names.count(column)
    if copies == 1:
        return names.index(column)
    if copies > 1:
        raise InputError(f"{copies} columns are named {column!r}; give a position instead")
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    shown = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
    raise InputError(
        f"no column {column!r}; give a position from 1 to {len(names)} or one of {shown}"
    )
