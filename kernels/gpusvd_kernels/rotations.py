"""Jacobi rotations, for the stacked kernels and for one large matrix alike."""

from typing import Any

from gpusvd_kernels import arithmetic as z
from gpusvd_kernels import vector as v
from gpusvd_kernels.grid import Grid
from gpusvd_kernels.jit import inline, stage

MOST_SWEEPS = 40


@inline
def rotation(a: Any, b: Any, g: Any, limit: Any) -> tuple[Any, Any, Any]:
    """The least rotation (c, s) that turns [[a, g], [ḡ, b]] into diag(a + shift, b - shift).

    Returns c, s and the shift; these are 1, 0 and 0 in the lanes where |g|² is within the limit.
    """
    gap, square = (a - b) * 0.5, z.square(g)
    radius = v.sqrt(z.fma(gap, gap, square))
    side = radius + v.with_sign(gap, 1)
    length = v.sqrt(z.fma(side, side, square))
    sign = v.with_sign(1, gap)
    c = z.if_greater(square, limit, side / length, 1)
    s = z.if_greater(square, limit, sign * g / length, 0)
    return c, s, z.square(s) * (radius * sign * 2)


@inline
def larger_first(a: Any, b: Any, c: Any, s: Any, bound: Any) -> tuple[Any, Any, Any, Any]:
    """(a, b, c, s), with a quarter turn that exchanges a and b added where b > bound.

    Sorting as they go makes the sweeps converge sooner, but a sweep that sorts can miss a pair.
    """
    return (
        z.if_greater(b, bound, b, a),
        z.if_greater(b, bound, a, b),
        z.if_greater(b, bound, 0 - s, c),
        z.if_greater(b, bound, c, s),
    )


@inline
def rotate(a: Grid, p: int, b: Grid, q: int, start: int, stop: int, c: Any, s: Any, t: Any) -> None:
    """x, y = c·x + s̄·y, c̄·y - t·x for x = a[start:stop, p] and y = b[start:stop, q].

    t is s unless the two columns are stored in different units.
    """
    s, t = z.conj(s), 0 - t
    for i in range(start, stop):
        x, y = a[i, p], b[i, q]
        a[i, p] = z.fma(c, x, s * y)
        b[i, q] = z.fma(z.conj(c), y, t * x)


@inline
def disjoint_pairs(total: int, size: int) -> tuple[int, int]:
    """The range of p in the pairs p < q with p + q = total.

    Going by totals equals going row by row, but the rotations of one total can overlap in time.
    """
    return max(0, total - size + 1), (total + 1) // 2


@stage
def sort_columns(values: Grid, vectors: Grid) -> None:
    """Put a column of values in descending order, and the columns of `vectors` with them."""
    for last in range(1, values.rows):
        for p in range(last - 1, -1, -1):
            a, b = values[p, 0], values[p + 1, 0]
            if not v.any_greater(b, a):
                break
            c, s = z.if_greater(b, a, 0, 1), z.if_greater(b, a, 1, 0)
            values[p, 0], values[p + 1, 0] = z.if_greater(b, a, b, a), z.if_greater(b, a, a, b)
            rotate(vectors, p, vectors, p + 1, 0, vectors.rows, c, s, s)
