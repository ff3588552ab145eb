"""A spreadsheet's last row of totals, which would outweigh all the samples."""

import re
from collections.abc import Iterable

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends.sparse import is_sparse
from gpusvd.errors import InputError
from gpusvd.operands.stored import Stored
from gpusvd.readers.labels import Labels

TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average)\b", re.IGNORECASE)


def refuse_totals(values: Array, labels: list[Iterable[str]]) -> None:
    """Raise an error if the last row is named as, and is, the sum or the mean of the others."""
    count = values.shape[0]
    cells = (c.last if isinstance(c, Labels) else list(c)[-1] for c in labels if count > 2)
    if is_sparse(values) or (last := next(filter(TOTAL.match, cells), None)) is None:
        return
    total = 0.0
    for block in values.blocks() if isinstance(values, Stored) else [values]:
        total, row = total + np.nansum(block, axis=0), block[-1]
    sums, means = (np.isclose((total - row) / n, row, 1e-2) & (row != 0) for n in (1, count - 1))
    # A sample may well be near the mean in a few columns.
    if sums.any() or means.mean() > 0.5:
        verb = "sums" if sums.any() else "averages"
        raise InputError(f"the last row, {last!r}, {verb} the others and is no sample; remove it")
