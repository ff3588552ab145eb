"""Sums over many rows, taken in short runs.

A long running sum of equal terms, as in binary or one-hot data, rounds the same way at every
step, and ends up thousands of ε off. BLAS and NumPy both form such sums on narrow matrices.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpusvd.arrays import Array, adjoint

RUN = 64
# BLAS breaks up the sums itself in a product with more entries than this.
NARROW = 4096


def column_sums(x: Array) -> Array:
    """x.sum(axis=0)."""

    def down(rows: Array) -> Array:
        if isinstance(rows, np.ndarray):  # its own sum is several times slower on short rows
            return np.ones(rows.shape[-2], rows.dtype) @ rows
        return rows.sum(axis=-2)

    if len(x) <= RUN:
        return down(x)
    whole = len(x) - len(x) % RUN
    return down(_runs(x[:whole])).sum(axis=0) + down(x[whole:])


def inner(a: Array, b: Array) -> Array:
    """aᴴ·b, for matrices or stacks."""
    if a.ndim > 2 or len(a) <= RUN or not 0 < a.shape[1] * b.shape[1] <= NARROW:
        return adjoint(a) @ b
    return in_runs(a, b, RUN)


def in_runs(a: Array, b: Array, run: int, dtype: DTypeLike | None = None) -> Array:
    """aᴴ·b, as one product for each run of rows. Those are summed in `dtype`."""
    whole = len(a) - len(a) % run
    total = (adjoint(_runs(a[:whole], run)) @ _runs(b[:whole], run)).sum(axis=0, dtype=dtype)
    return total if whole == len(a) else total + adjoint(a[whole:]) @ b[whole:]


def _runs(x: Array, run: int = RUN) -> Array:
    return x.reshape(-1, run, x.shape[1])


def stirred(xp: Any, x: Array) -> Array:
    """The matrix with pairs of rows turned, each by its own angle. That leaves XᴴX as it is.

    Equal rows would make every term of a long sum round the same way.
    """
    half = len(x) // 2
    tangents = xp.arange(1, half + 1)[:, None] / (half + 0.5)
    cosines = (1 + tangents**2) ** -0.5
    sines, turned = tangents * cosines, xp.empty(x.shape, x.dtype)
    upper, lower = x[:half], x[half : 2 * half]
    turned[:half] = cosines * upper + sines * lower
    turned[half : 2 * half] = cosines * lower - sines * upper
    turned[2 * half :] = x[2 * half :]
    return turned
