"""Sums over many rows, taken in short runs.

A long running sum of equal terms, as in binary or one-hot data, rounds the same way at every
step, and ends up thousands of ε off. BLAS and NumPy both form such sums on narrow matrices.
"""

from typing import Any

from numpy.typing import DTypeLike

from gpusvd.arrays import Array, adjoint

RUN = 64
# BLAS breaks up the sums itself in a product with more entries than this.
NARROW = 4096


def column_sums(xp: Any, x: Array) -> Array:
    """x.sum(axis=0), as products, which are several times faster on short rows."""
    whole = len(x) - len(x) % RUN
    return (
        (xp.ones((1, RUN), x.dtype) @ _runs(x[:whole])).sum(axis=(0, 1)) + x[whole:].sum(axis=0)
        if whole
        else x.sum(axis=0)
    )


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
