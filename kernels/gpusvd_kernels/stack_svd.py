"""The SVD of a stack by one-sided Jacobi, with one matrix in each vector lane.

With A turned tall, the sweeps make the columns of Rᵀ orthogonal, which leaves V·S. The rotations
are not kept: V and U are the Q of V·S and of A·V, so they are orthonormal at any rank. Transposes
conjugate nothing here, so a complex V is held as its conjugate throughout.
"""

from typing import Any, NamedTuple

import numpy as np

from gpusvd_kernels import arithmetic as z
from gpusvd_kernels import householder, member_check, members, rotations
from gpusvd_kernels import vector as v
from gpusvd_kernels.grid import Grid, conjugated, dot, empty_sum, new_grid, transposed, zero
from gpusvd_kernels.jit import kernel, stage
from gpusvd_kernels.members import Job, Limits, port
from gpusvd_kernels.source import Array


class Room(NamedTuple):
    """One thread's grids. The first five are ports, shaped as the caller's arrays."""

    member: Grid
    errors: Grid
    s_out: Grid
    u_out: Grid
    vh_out: Grid
    tall: Grid
    square: Grid
    u: Grid
    v: Grid
    values: Grid
    #: For each column: a rotation's cosine and sine.
    turns: Grid
    short_spare: Grid
    long_spare: Grid


@stage
def _sweep(x: Grid, values: Grid, turns: Grid, floor: Any, epsilon: float) -> None:
    """Rotate pairs of columns until they are orthogonal, and leave their lengths in `values`.

    A column's part along another is left alone if its square is below `floor`.
    """
    size, tolerance = x.columns, zero(x) + 4 * epsilon * epsilon
    for _ in range(rotations.MOST_SWEEPS):
        for p in range(size):
            values[p, 0] = z.real(dot(x, p, x, p, 0))
        cosines = sines = zero(x)
        for total in range(1, 2 * size - 2):
            first, last = rotations.disjoint_pairs(total, size)
            for p in range(first, last):
                q = total - p
                a, b, g = values[p, 0], values[q, 0], dot(x, p, x, q, 0)
                limit = z.fma(a * b, tolerance, (a + b) * floor)
                c, s, shift = rotations.rotation(a, b, g, limit)
                cosines += z.if_greater(z.square(g), limit, z.square(g) / (a * b), 0)
                sines = z.add_square(s, sines)
                a, b = v.with_sign(a + shift, 1), v.with_sign(b - shift, 1)
                # A sweep that exchanges columns is never the last, so ties must stay as they are.
                cosines = z.if_greater(b, a * 1.01, 1, cosines)
                turn = rotations.larger_first(a, b, c, s, a * 1.01)
                values[p, 0], values[q, 0], turns[p, 0], turns[p, 1] = turn
            for p in range(first, last):
                c, s = turns[p, 0], turns[p, 1]
                rotations.rotate(x, p, x, total - p, 0, size, c, s, s)
        # A sweep leaves overlaps of about the products of those that it removed. A lane that is
        # done stops rotating, so that its accuracy does not depend on its neighbours.
        left = cosines * (cosines + sines)
        if not v.any_greater(left, 16 * epsilon * epsilon):
            break
        floor = z.if_greater(left, 16 * epsilon * epsilon, floor, np.inf)
    for p in range(size):
        values[p, 0] = v.sqrt(z.real(dot(x, p, x, p, 0)))


@stage
def _lower_triangle(source: Grid, target: Grid) -> None:
    for j in range(target.columns):
        for i in range(target.rows):
            target[i, j] = source[i, j] if i >= j else empty_sum(target)


@stage
def _multiply(rows: Grid, right: Grid, product: Grid) -> None:
    """product = rowsᵀ·conj(right)."""
    for j in range(product.columns):
        for i in range(product.rows):
            product[i, j] = dot(right, j, rows, i, 0)


@stage
def _misfit_of_values(x: Grid, values: Grid, squares: Any) -> Any:
    """The squares of the error in the norm, and of each column's part along a larger one."""
    error = v.sqrt(dot(values, 0, values, 0, 0)) - v.sqrt(squares)
    misfit = error * error
    for p in range(x.columns):
        unit = z.if_greater(values[p, 0], 0, 1 / values[p, 0], 0)
        for q in range(p + 1, x.columns):
            part = dot(x, p, x, q, 0) * unit
            misfit = z.add_square(part, misfit)
    return misfit


@kernel
def _decompose(
    limits: Limits,
    room: Room,
    stack: Array,
    errors_out: Array,
    s_out: Array,
    u_out: Array,
    vh_out: Array,
) -> None:
    wide = room.member.rows < room.member.columns
    a = transposed(room.member) if wide else room.member
    left, right = (room.v, room.u) if wide else (room.u, room.v)
    size, values, factors = a.columns, room.values, room.short_spare
    least = limits.tiny / limits.epsilon
    negligible = 0.0 if limits.relative else limits.epsilon**2 / 16
    for first in range(0, len(s_out) // size, v.lanes(zero(a))):
        members.read(stack, first, room.member)
        unit, squares = members.balance(a, limits)
        # QR saves sweeps, but would cost a square matrix with graded rows its relative accuracy.
        if a.rows > size or not (limits.relative or size < 4):
            members.copy(a, room.tall)
            householder.factorize(room.tall, factors, least)
            _lower_triangle(transposed(room.tall), room.square)
        else:
            members.copy(transposed(a), room.square)
        floor = squares * negligible + np.sqrt(limits.tiny)
        _sweep(room.square, values, room.turns, floor, limits.epsilon)
        rotations.sort_columns(values, room.square)
        if len(u_out):
            householder.factorize(room.square, factors, least)
            householder.form_basis(room.square, factors, room.v)
            _multiply(transposed(a), room.v, room.tall)
            householder.factorize(room.tall, factors, least)
            householder.form_basis(room.tall, factors, room.u)
            members.settle_signs(right, left, limits.tie)
            misfit = member_check.misfit(a, room.u, values, conjugated(room.v), room.short_spare)
            for basis in (room.u, room.v):
                loss = member_check.loss_of_orthogonality(basis, size, room.long_spare)
                misfit = z.if_greater(loss, limits.allowed, np.inf, misfit)
            members.copy(left, room.u_out)
            members.copy(transposed(right), room.vh_out)
            members.write(room.u_out, u_out, first)
            members.write(room.vh_out, vh_out, first)
        else:
            misfit = _misfit_of_values(room.square, values, squares)
        room.errors[0, 0] = member_check.residual(misfit, squares)
        members.write(room.errors, errors_out, first)
        for j in range(size):
            room.s_out[0, j] = values[j, 0] * (1 / limits.peak) * unit
        members.write(room.s_out, s_out, first)


def svd(stack: Array, job: Job, full: bool) -> list[Array]:
    """[residuals, S, U, Vh] of a 3-D stack. A member that fails has an infinite residual."""
    (count, rows, columns), dtype, vectors = stack.shape, job.dtype, job.vectors
    n, m = sorted((rows, columns))
    u_shape = (rows, rows if full else n) if vectors else (0, 0)
    vh_shape = (columns if full else n, columns) if vectors else (0, 0)
    real = np.finfo(dtype).dtype
    outputs = (((), real), ((n,), real), (u_shape, dtype), (vh_shape, dtype))
    results = [np.empty((count, *shape), kind) for shape, kind in outputs]

    def new_room() -> Room:
        return Room(
            member=port((rows, columns), dtype),
            errors=port((1, 1), real),
            s_out=port((1, n), real),
            u_out=port(u_shape, dtype),
            vh_out=port(vh_shape, dtype),
            tall=new_grid((m, n), dtype),
            square=new_grid((n, n), dtype),
            u=new_grid((m, m if full else n), dtype),
            v=new_grid((n, n), dtype),
            values=new_grid((n, 1), real),
            turns=new_grid((n, 2), dtype),
            short_spare=new_grid((n, 1), dtype),
            long_spare=new_grid((m, 1), dtype),
        )

    members.share_out(_decompose, new_room, stack, results, job)
    return results
