"""Sort a file's columns into features and labels."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpusvd.arrays import Array
from gpusvd.errors import InputError
from gpusvd.operands.inputs import match_columns
from gpusvd.readers.columns import Columns, open_columns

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

    values: Array
    features: list[str]
    labels: list[tuple[str, list[str]]]
    #: The one of `labels` that was asked for.
    label: tuple[str, list[str]] | None
    #: How the file was read, in words.
    description: str


def read_table(path: Path, selection: Selection) -> Table:
    """Read a table or a matrix. A column without a name is called by its position: x1, x2, ..."""
    try:
        return _select(open_columns(path, selection.header), selection)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _select(columns: Columns, selection: Selection) -> Table:
    header = columns.header or [""] * columns.width
    names = [name or f"x{index + 1}" for index, name in enumerate(header)]
    dropped = {_locate(column, names) for column in selection.drop}
    label = None if selection.label is None else _locate(selection.label, names)
    kinds = {index: columns.kind(index) for index in range(columns.width) if index not in dropped}
    if columns.header and header[0] in INDEX_NAMES and 0 in kinds:
        kinds[0], names[0] = "text", header[0] or "row"
    if label is not None:
        kinds[label] = "text"
    # An empty column without a name is only a separator at the end of each line.
    kinds = {index: kind for index, kind in kinds.items() if kind != "empty" or header[index]}
    chosen = [index for index, kind in kinds.items() if kind != "text"]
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
    return Table(values, features, list(aside.values()), asked, columns.description)


def _refuse_totals(values: Array, labels: list[list[str]]) -> None:
    """A spreadsheet's row of totals would outweigh all the samples."""
    last = [cells[-1] for cells in labels if len(cells) > 2 and TOTAL.match(cells[-1])]
    if last and (np.isclose(values[:-1].sum(axis=0), values[-1], 1e-2) & (values[-1] != 0)).any():
        raise InputError(f"the last row, {last[0]!r}, sums the others and is no sample; remove it")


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
