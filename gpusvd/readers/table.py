"""Read a file as a table of features and labels."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpusvd import limits
from gpusvd.arrays import Array
from gpusvd.backends.sparse import is_sparse
from gpusvd.errors import InputError
from gpusvd.operands.inputs import Input, as_input
from gpusvd.operands.stored import Stored, block_bytes_for
from gpusvd.readers.cells import Notation
from gpusvd.readers.columns import Columns, Misjudged, Wanted
from gpusvd.readers.formats import open_columns
from gpusvd.readers.indexes import counts_rows, is_axis
from gpusvd.readers.roles import assign_roles, column_names
from gpusvd.readers.selection import Selection
from gpusvd.readers.source import STANDARD_INPUT
from gpusvd.readers.totals import refuse_totals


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
    #: One finite float64 for each row, if a column of weights was asked for.
    weights: Array | None = None
    #: A first feature that counts the rows, and so may be an index.
    counter: str | None = None

    @property
    def input(self) -> Input:
        """The numbers, for the library."""
        names = tuple(self.features) if self.is_named else None
        return as_input(self.values)._replace(names=names, origin=self.origin)


def read_table(path: Path, selection: Selection, budget: float | None = None) -> Table:
    """Read a table or a matrix. A column without a name is called by its position: x1, x2, ...

    Numbers that would take over half the budget, by default the free memory, stay in the file.
    The path - is standard input.
    """
    budget = budget or limits.free_bytes()
    origin = "standard input" if path == STANDARD_INPUT else str(path)
    try:
        columns = open_columns(path, selection, budget)
        read = _read_transposed if selection.transpose else _read
        return read(columns, selection, budget)._replace(origin=origin)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error


def _read(columns: Columns, selection: Selection, budget: float) -> Table:
    while True:
        try:
            table = _select(columns, selection)
            break
        except Misjudged:
            continue
    if isinstance(values := table.values, Stored):
        values.block_bytes = block_bytes_for(budget)
        if values.nbytes <= budget / 2:
            return table._replace(values=_loaded(values))
    return table


def _loaded(values: Stored) -> Array:
    if values.stored is not None:
        return values.read(slice(0, len(values)))
    whole = np.empty(values.shape, values.dtype, values.order)
    for rows, block in values.ahead():
        whole[rows] = block
    return whole


def _select(columns: Columns, selection: Selection) -> Table:
    roles = assign_roles(columns, selection)
    names, chosen = roles.names, roles.features
    features = [names[index] for index in chosen]
    texts = [i for i in (*roles.labels, roles.weights) if i is not None and i < columns.width]
    values, read = columns.read(Wanted(chosen, features, texts, selection.gaps))
    cells = dict(zip(texts, read, strict=True))
    cells |= enumerate(columns.beside.values(), columns.width)
    labels = {index: (names[index], cells[index]) for index in roles.labels}
    refuse_totals(values, [cells[index] for index in labels])
    table = Table(
        values,
        features,
        list(labels.values()),
        None if roles.label is None else labels[roles.label],
        columns.description,
        is_named=bool(columns.header) or chosen != list(range(columns.width)),
        text_columns=tuple(names[index] for index in roles.text),
        counter=names[0] if chosen[0] == 0 and counts_rows(columns, 0) else None,
    )
    if (index := roles.weights) is None:
        return table
    return table._replace(weights=_weights(names[index], cells[index], columns.notation))


def _weights(name: str, cells: Iterable[str], notation: Notation) -> Array:
    def weight(row: int, cell: str) -> float:
        if (value := notation.read(cell)) is None or value != value:
            what = "a missing value" if value is not None else repr(cell)
            raise InputError(f"data row {row}, column {name!r} has {what}, which is no weight")
        return value

    return np.fromiter((weight(row, cell) for row, cell in enumerate(cells, 1)), np.float64)


def _read_transposed(columns: Columns, selection: Selection, budget: float) -> Table:
    """Read the file as it is, and then take its rows for the columns to choose from."""
    from gpusvd.readers.bundles import Loaded
    from gpusvd.readers.matrices import MatrixColumns

    names = column_names(columns)
    as_stored, turned = _divide(selection, [*names, *columns.beside])
    is_dropped = not {names[0], "1"}.isdisjoint(as_stored.drop)
    has_axis = as_stored.label is None and not is_dropped and is_axis(columns)
    table = _read(columns, as_stored._replace(label=names[0]) if has_axis else as_stored, budget)
    if isinstance(table.values, Stored):
        raise InputError(
            "it is too large to transpose in memory; raise --memory, or save it turned"
        )
    words = (label for label in table.labels if label is not table.label)
    row_names = next(words, table.label) if has_axis else table.label or next(words, None)
    header = None if row_names is None else list(row_names[1])
    values = table.values.T.tocsr() if is_sparse(table.values) else table.values.T
    samples = {"sample": table.features} if table.is_named else {}
    matrix = MatrixColumns(Loaded(values, "", header, {**samples, **columns.text_rows}))
    named_by = "" if row_names is None else f", features named by {row_names[0]!r}"
    matrix.description = f"{table.description}; transposed{named_by}"
    chosen = _select(matrix, turned)
    return chosen._replace(text_columns=tuple(columns.text_rows), counter=table.counter)


def _divide(selection: Selection, names: list[str]) -> tuple[Selection, Selection]:
    """What is said about the file's columns, and what about its rows."""
    own = {*names, *map(str, range(1, len(names) + 1))}
    label, drop = selection.label, selection.drop
    as_stored = Selection(
        label if label in own else None, [name for name in drop if name in own], gaps=selection.gaps
    )
    return as_stored, selection._replace(
        label=None if label in own else label, drop=[name for name in drop if name not in own]
    )
