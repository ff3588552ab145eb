"""A spreadsheet's last rows of totals, which would outweigh all the samples."""

import re
from collections.abc import Iterable

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends.sparse import is_sparse
from gpusvd.errors import InputError
from gpusvd.operands.stored import Stored
from gpusvd.readers.labels import Labels

SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median|s\.?d|std(ev)?|all$)\b", re.I)
# Only the last few rows can be summaries. One without a name must dwarf those just before it.
LAST_ROWS, COMPARED_ROWS, DWARFS = 4, 40, 3


def refuse_totals(values: Array, labels: list[Iterable[str]]) -> None:
    """Raise an error if one of a labelled table's last rows sums or averages those above it."""
    if is_sparse(values) or not labels or (count := values.shape[0]) < 3:
        return
    if isinstance(values, Stored) and values.stored is not None:
        return
    rows = slice(max(count - COMPARED_ROWS, 0), count)
    end = np.nan_to_num(values.read(rows) if isinstance(values, Stored) else values[rows]) * 1.0
    is_named = any(SUMMARY.match(c.last if isinstance(c, Labels) else list(c)[-1]) for c in labels)
    if not (is_named or _has_a_giant(end)):
        return
    blocks = values.blocks() if isinstance(values, Stored) else [values]
    above = sum(np.nansum(block, axis=0, dtype=end.dtype) for block in blocks)
    for back in range(1, min(LAST_ROWS, count - 2) + 1):
        above = above - (row := end[-back])
        sums, means = (np.isclose(above / n, row, 1e-2, 0) & (row != 0) for n in (1, count - back))
        # A sample may well be near the mean, or the sum of centred values, in a few columns.
        is_sum = sums.any() if is_named and back == 1 else sums.mean() > 0.5
        if is_sum or (is_named and means.mean() > 0.5):
            raise InputError(
                f"data row {count - back + 1}, near the end, {'sums' if is_sum else 'averages'} "
                "the others and is no sample; remove it and any rows after it"
            )


def _has_a_giant(end: Array) -> bool:
    last, before = abs(end[-LAST_ROWS:]), abs(end[:-LAST_ROWS])
    return len(before) > 1 and bool((last.max(axis=0) > DWARFS * before.max(axis=0)).mean() > 0.5)
