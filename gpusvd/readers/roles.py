"""Sort a file's columns into features, labels and weights."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpusvd.errors import InputError
from gpusvd.operands.inputs import match_columns
from gpusvd.readers.cells import Kind
from gpusvd.readers.columns import Columns
from gpusvd.readers.indexes import is_index
from gpusvd.readers.selection import Selection, locate


class Roles(NamedTuple):
    """Columns by position from 0. Those that are stored beside the others count on from them."""

    names: list[str]
    features: list[int]
    labels: list[int]
    #: The labels that were set aside for holding text.
    text: list[int]
    label: int | None
    weights: int | None


def column_names(columns: Columns) -> list[str]:
    """A column without a name is called by its position."""
    header = columns.header or [""] * columns.width
    return [name or f"x{index + 1}" for index, name in enumerate(header)]


def assign_roles(columns: Columns, selection: Selection) -> Roles:
    """What each column is for."""
    names = [*column_names(columns), *columns.beside]
    label, weights = (
        None if column is None else locate(column, names)
        for column in (selection.label, selection.weights)
    )
    if label is not None and label == weights:
        raise InputError(f"column {names[label]!r} cannot be both the label and the weights")
    left_out = {weights, *(locate(column, names) for column in selection.drop)} - {label}
    kinds = _kinds(columns, left_out, label)
    first = min(kinds, default=None)
    if columns.header and first is not None and kinds[first] == "index":
        names[first] = columns.header[first] or "row"
    features = [index for index, kind in kinds.items() if kind in ("numbers", "empty")]
    wanted, found = selection.features, [names[index] for index in features]
    if wanted is not None and list(wanted) != found and _by_name(wanted, columns, len(found)):
        usable = sorted(kinds.keys() - {label})
        features = [usable[i] for i in match_columns(wanted, [names[index] for index in usable])]
    if not features:
        raise InputError("found no column of numbers; if it is text, try --delimiter or --skip")
    aside = sorted(kinds.keys() - features)
    beside = [index for index in range(columns.width, len(names)) if index not in left_out]
    text = [index for index in aside if kinds[index] == "text"]
    return Roles(names, features, beside + aside, text, label, weights)


def _kinds(columns: Columns, left_out: set[int | None], label: int | None) -> dict[int, Kind]:
    kinds, is_first = dict[int, Kind](), True
    for index in range(columns.width):
        if index not in left_out:
            kind = "text" if index == label else columns.kind(index)
            # An empty column without a name is only a margin, or a separator at the end of a line.
            if kind == "empty" and not (columns.header and columns.header[index]):
                continue
            kinds[index] = "index" if is_index(columns, index, is_first) else kind
        # An index of several levels fills several columns.
        is_first = is_first and kinds.get(index) == "index"
    return kinds


def _by_name(wanted: Sequence[str], columns: Columns, count: int) -> bool:
    """Names such as x1 are only positions, unless the counts differ or the header has one."""
    header = columns.header or ()
    named = header and not all(re.fullmatch(r"x\d+", name) for name in wanted)
    return bool(named) or len(wanted) != count or not set(wanted).isdisjoint(header)
