"""A spreadsheet's last rows of totals, which would outweigh all the samples."""

import re
from collections.abc import Iterable

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends.sparse import is_sparse
from gpusvd.errors import InputError
from gpusvd.operands.stored import Stored
from gpusvd.readers.labels import LAST_CELLS, Labels

TOTAL = re.compile(r"(grand )?(totals?|sum|all$)\b", re.I)
AVERAGE = re.compile(r"(grand )?(mean|average|avg|median)\b", re.I)
# pandas describes a table in eight rows, of which the first counts the samples.
LAST_ROWS = 10
# A summary without a name is among this many, and must dwarf the rows just before it.
UNNAMED_ROWS, DWARFS = 4, 3
# A row that is called a total need sum only this share of the columns. Fewer may do so by chance.
SUMMED = 0.05
# A row that is called a mean lies within this many standard deviations of it.
CENTRAL = 0.1


def refuse_totals(values: Array, labels: list[Iterable[str]]) -> None:
    """Raise an error if one of a labelled table's last rows sums or averages those above it."""
    if is_sparse(values) or not labels or (count := values.shape[0]) < 3:
        return
    if isinstance(values, Stored) and values.stored is not None:
        return
    rows = slice(max(count - LAST_CELLS, 0), count)
    end = np.nan_to_num(values.read(rows) if isinstance(values, Stored) else values[rows]) * 1.0
    totals, averages = _rows_named(TOTAL, labels), _rows_named(AVERAGE, labels)
    if not (totals or averages or _has_a_giant(end)):
        return
    blocks = values.blocks() if isinstance(values, Stored) else [values]
    above = sum(np.nansum(block, axis=0, dtype=end.dtype) for block in blocks)
    for back in range(1, min(LAST_ROWS, count - 2) + 1):
        above = above - (row := end[-back])
        # A sample may well be near the mean, or the sum of centred values, in a few columns.
        least = SUMMED * np.count_nonzero(row) if back in totals else len(row) / 2
        if (back in totals or back <= UNNAMED_ROWS) and _matches(above, row) > least:
            raise _no_sample(count - back + 1, "sums")
        for later in (later for later in averages if later <= back):
            mean, spread = above / (count - back), end[:-back].std(axis=0)
            is_central = abs(mean - end[-later]) <= CENTRAL * spread
            if _matches(mean, end[-later] * is_central) > len(row) / 2:
                raise _no_sample(count - later + 1, "averages")


def _rows_named(pattern: re.Pattern[str], labels: list[Iterable[str]]) -> list[int]:
    """The last rows with such a label, counted back from 1. One that repeats names a class."""
    found = []
    for cells in labels:
        last = list(cells.last if isinstance(cells, Labels) else cells)[: -LAST_CELLS - 1 : -1]
        named = [back for back, cell in enumerate(last[:LAST_ROWS], 1) if pattern.match(cell)]
        found += [back for back in named if last.count(last[back - 1]) == 1]
    return found


def _matches(summary: Array, row: Array) -> int:
    return int((np.isclose(summary, row, 1e-2, 0) & (row != 0)).sum())


def _no_sample(number: int, does: str) -> InputError:
    return InputError(
        f"data row {number}, near the end, {does} the others and is no sample; remove it and any "
        "other rows that summarise the table"
    )


def _has_a_giant(end: Array) -> bool:
    last, before = abs(end[-UNNAMED_ROWS:]), abs(end[:-UNNAMED_ROWS])
    return len(before) > 1 and bool((last.max(axis=0) > DWARFS * before.max(axis=0)).mean() > 0.5)
