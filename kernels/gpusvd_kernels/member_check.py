"""The check of each member of a stack, made while it is still in the cache."""

from typing import Any

import numpy as np

from gpusvd_kernels import arithmetic as z
from gpusvd_kernels import vector as v
from gpusvd_kernels.grid import Grid, dot, empty_sum, transposed, zero
from gpusvd_kernels.jit import inline, stage


@inline
def residual(misfit: Any, squares: Any) -> Any:
    """√(misfit / squares), with infinity where either is NaN."""
    error = v.sqrt(misfit / z.if_greater(squares, 0, squares, 1))
    return z.if_greater(error + squares, -1, error, np.inf)


@stage
def misfit(a: Grid, left: Grid, values: Grid, right: Grid, spare: Grid) -> Any:
    """‖A - left·diag(values)·rightᴴ‖_F². `spare` is a column as long as `values`."""
    squares, rows = zero(a), transposed(left)
    for j in range(a.columns):
        for k in range(spare.rows):
            spare[k, 0] = values[k, 0] * right[j, k]
        for i in range(a.rows):
            error = dot(spare, 0, rows, i, 0) - a[i, j]
            squares = z.add_square(error, squares)
    return squares


@inline
def _probe(index: int) -> float:
    return 1.0 if index * index * 2654435761 >> 13 & 1 else -1.0


@stage
def loss_of_orthogonality(q: Grid, count: int, spare: Grid) -> Any:
    """The largest entry of |QᴴQ - I|.

    The columns past `count` only complete a basis and may be many, so one probe serves for them.
    """
    worst = zero(q)
    for p in range(count):
        for j in range(p, q.columns):
            error = dot(q, p, q, j, 0) - (1.0 if j == p else 0.0)
            worst = v.larger_magnitude(worst, z.magnitude(error))
    for j in range(count, q.columns):
        for i in range(q.rows):
            spare[i, 0] = q[i, j] * _probe(j) + (spare[i, 0] if j > count else empty_sum(q))
    for j in range(count, q.columns):
        worst = v.larger_magnitude(worst, z.magnitude(dot(q, j, spare, 0, 0) - _probe(j)))
    return worst
