"""The eigendecomposition of a stack by two-sided Jacobi, with one matrix in each vector lane."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpusvd_kernels import arithmetic as z
from gpusvd_kernels import member_check, members, rotations
from gpusvd_kernels import vector as v
from gpusvd_kernels.grid import Grid, conjugated, dot, new_grid, transposed, zero
from gpusvd_kernels.jit import kernel, stage
from gpusvd_kernels.members import Job, Limits, port
from gpusvd_kernels.source import Array


class Room(NamedTuple):
    """One thread's grids. The first four are ports, shaped as the caller's arrays."""

    member: Grid
    errors: Grid
    w_out: Grid
    v_out: Grid
    #: The part above the diagonal, which the sweeps remove.
    upper: Grid
    v: Grid
    diagonal: Grid
    #: For each column: a rotation's cosine and sine.
    turns: Grid
    spare: Grid
    #: No columns at all.
    nothing: Grid


@stage
def _mirror(a: Grid) -> None:
    """Copy the upper triangle into the lower, as a Hermitian matrix has it."""
    for j in range(a.columns):
        a[j, j] = z.real(a[j, j])
        for i in range(j):
            a[j, i] = z.conj(a[i, j])


@stage
def _start(a: Grid, upper: Grid, diagonal: Grid, vectors: Grid) -> Any:
    """Begin with -(A + Aᴴ)/2, since the sweeps sort downwards. Returns ‖A - Aᴴ‖_F²."""
    skew = zero(a)
    for j in range(a.columns):
        diagonal[j, 0] = 0 - z.real(a[j, j])
        skew += z.square(a[j, j] - z.real(a[j, j])) * 2
        for i in range(j):
            above, below = a[i, j], z.conj(a[j, i])
            upper[i, j], skew = (above + below) * -0.5, z.add_square(above - below, skew)
        for i in range(vectors.rows):
            vectors[i, j] = 1.0 if i == j else 0.0
    return skew * 2


@stage
def _sweep(
    upper: Grid, diagonal: Grid, turns: Grid, vectors: Grid, allowed: Any, share: float
) -> None:
    """Rotate until the squares above the diagonal sum to no more than `allowed`.

    A square does not count up to `share` of the product of its two diagonal entries.
    """
    size, lower = upper.columns, conjugated(transposed(upper))
    for _ in range(rotations.MOST_SWEEPS):
        left = zero(upper)
        for j in range(size):
            free = diagonal[j, 0] * share
            for i in range(j):
                excess = z.square(upper[i, j]) - v.with_sign(free * diagonal[i, 0], 1)
                left += z.if_greater(excess, 0, excess, 0)
        if not v.any_greater(left, allowed):
            break
        limit = z.if_greater(left, allowed, allowed * (1 / (size * size)), np.inf)
        for total in range(1, 2 * size - 2):
            first, last = rotations.disjoint_pairs(total, size)
            for p in range(first, last):
                q = total - p
                a, b, g = diagonal[p, 0], diagonal[q, 0], upper[p, q]
                c, s, shift = rotations.rotation(a, b, g, limit)
                upper[p, q] = z.if_greater(
                    z.square(g), limit, 0, z.if_greater(b, a, 0 - z.conj(g), g)
                )
                turn = rotations.larger_first(a + shift, b - shift, c, s, a + shift)
                diagonal[p, 0], diagonal[q, 0], turns[p, 0], turns[p, 1] = turn
            for p in range(first, last):
                q, c, s = total - p, turns[p, 0], turns[p, 1]
                rotations.rotate(upper, p, upper, q, 0, p, c, s, s)
                rotations.rotate(lower, p, upper, q, p + 1, q, c, s, s)
                rotations.rotate(lower, p, lower, q, q + 1, size, c, s, s)
                rotations.rotate(vectors, p, vectors, q, 0, vectors.rows, c, s, s)


@stage
def _misfit_of_values(a: Grid, upper: Grid, values: Grid, squares: Any) -> Any:
    """The squares of the errors in the norm and in the trace over √n, and of what is left above."""
    trace, norm = zero(a), v.sqrt(dot(values, 0, values, 0, 0)) - v.sqrt(squares)
    misfit = norm * norm
    for j in range(a.columns):
        trace += z.real(a[j, j]) - values[j, 0]
        for i in range(j):
            misfit = z.add_square(upper[i, j], misfit)
    return misfit + trace * trace / a.columns


@kernel
def _decompose(
    triangle: int,
    limits: Limits,
    room: Room,
    stack: Array,
    errors_out: Array,
    w_out: Array,
    v_out: Array,
) -> None:
    a, size, values = room.member, room.member.columns, room.diagonal
    share = limits.epsilon**2 if limits.relative else 0.0
    for first in range(0, len(w_out) // size, v.lanes(zero(a))):
        members.read(stack, first, room.member)
        if triangle:
            _mirror(transposed(a) if triangle < 0 else a)
        unit, squares = members.balance(a, limits)
        skew = _start(a, room.upper, values, room.v)
        allowed = squares * (2 * limits.epsilon**2 - 2 * share) + limits.tiny / limits.epsilon
        _sweep(room.upper, values, room.turns, room.v, allowed, share)
        rotations.sort_columns(values, room.v)
        for j in range(size):
            values[j, 0] = 0 - values[j, 0]
            room.w_out[0, j] = values[j, 0] * (1 / limits.peak) * unit
        members.write(room.w_out, w_out, first)
        if len(v_out):
            members.settle_signs(room.v, room.nothing, limits.tie)
            misfit = member_check.misfit(a, room.v, values, room.v, room.spare)
            loss = member_check.loss_of_orthogonality(room.v, size, room.spare)
            misfit = z.if_greater(loss, limits.allowed, np.inf, misfit)
            members.copy(room.v, room.v_out)
            members.write(room.v_out, v_out, first)
        else:
            misfit = _misfit_of_values(a, room.upper, values, squares)
        misfit = z.if_greater(skew, squares * limits.allowed**2, np.inf, misfit)
        room.errors[0, 0] = member_check.residual(misfit, squares)
        members.write(room.errors, errors_out, first)


def eigh(stack: Array, job: Job, triangle: str | None) -> list[Array]:
    """[residuals, w, V] of a 3-D stack. A member that fails has an infinite residual.

    `triangle` is "L" or "U" to read only that. Otherwise a member fails unless it is Hermitian.
    """
    (count, n, _), dtype = stack.shape, job.dtype
    v_shape, real = (n if job.vectors else 0, n), np.finfo(dtype).dtype
    outputs = (((), real), ((n,), real), (v_shape, dtype))
    results = [np.empty((count, *shape), kind) for shape, kind in outputs]

    def new_room() -> Room:
        return Room(
            member=port((n, n), dtype),
            errors=port((1, 1), real),
            w_out=port((1, n), real),
            v_out=port(v_shape, dtype),
            upper=new_grid((n, n), dtype),
            v=new_grid(v_shape, dtype),
            diagonal=new_grid((n, 1), real),
            turns=new_grid((n, 2), dtype),
            spare=new_grid((n, 1), dtype),
            nothing=new_grid((0, 0), dtype),
        )

    side = {"L": -1, None: 0, "U": 1}[triangle]
    members.share_out(partial(_decompose, side), new_room, stack, results, job)
    return results
