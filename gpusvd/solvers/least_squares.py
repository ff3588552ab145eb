"""Least squares on a tall matrix: reduce A·x ≈ b to R·x = c, solve that, and check x against A.

Both reductions err in each column only relative to that column's own length, so the solution does
not depend on the columns' units. The operand must be in double precision.

A result holds the residuals' norms as `left`, A's singular values as `values`, and x as `right`.
"""

from functools import reduce

import numpy as np

from gpusvd.arrays import TINY, Array, adjoint, column_norms, epsilon, real_type
from gpusvd.backends import Backend, Block, move
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import check, contract, direct
from gpusvd.solvers.types import Goal, Ranked, Solution
from gpusvd_kernels import pool

EPSILON = epsilon(np.dtype(np.float64))
# A column that is no longer than this share of the longest is only rounding.
ROUND_OFF = 10 * EPSILON
# AᴴA, with its columns scaled, gives singular values within the contract up to this condition.
MOST_GRAM_CONDITION = 1000
# With slabs of this many rows for each column, merging their factors adds little work.
SLAB_SHAPE = 16
SLAB_ENTRIES = 1 << 16


def by_gram(operand: Operand, goal: Goal, b: Array, rcond: float | None) -> Ranked:
    """R from the Cholesky factorization of AᴴA, if A's columns are far from dependent."""
    backend, size = operand.backend, operand.shape[1]
    gram, *probed = operand.gram(check.probes(backend, goal, size, operand.dtype, 1), operand.dtype)
    _require_well_conditioned(backend, gram)
    factor, b = backend.cholesky(gram), move(b, backend)
    check.normal_equations(factor, probed[0], probed[1], operand)
    reduced = _solve_adjoint(backend, factor, operand.adjoint_times(b))
    return _solve(operand, goal, factor, reduced, b, rcond)


def by_qr(operand: Operand, goal: Goal, b: Array, rcond: float | None) -> Ranked:
    """R and c by Householder reflections."""
    backend, size, gain = operand.backend, operand.shape[1], operand.gain
    b = move(b, backend)
    if b.shape[1] <= max(size, 16):
        both = _triangular_with(operand, b)
        return _solve(operand, goal, both[:size, :size], both[:size, size:], b, rcond)
    # Reducing so many right-hand sides among themselves would cost more than forming Q.
    q, factor = backend.qr(operand.whole(operand.dtype)[0] * gain)
    return _solve(operand, goal, factor, backend.inner(q, b), b, rcond)


def cutoff_for(rcond: float | None, shape: tuple[int, ...]) -> float:
    """The share of σ₁ up to which NumPy's `lstsq` takes a singular value for zero."""
    if rcond is None:
        return EPSILON * max(shape)
    return rcond if 0 < rcond < 1 else EPSILON / 2


def minimum_norm(backend: Backend, svd: Solution, b: Array, cutoff: float) -> tuple[Array, Array]:
    """The shortest solution once the values up to cutoff·σ₁ are dropped, and the V that is kept."""
    left, values, right, _ = svd.select(slice(_rank(svd.values, cutoff)))
    if len(values) == 0:
        assert right is not None
        return backend.xp.zeros((len(right), b.shape[1]), b.dtype), right
    return backend.matmul(right, backend.inner(left, b) / values[:, None]), right


def _rank(values: Array, cutoff: float) -> int:
    return int((values > cutoff * values[:1]).sum())


def _require_well_conditioned(backend: Backend, gram: Array) -> None:
    lengths, identity = gram.diagonal().real ** 0.5, backend.xp.eye(len(gram))
    if not lengths.min() > ROUND_OFF * lengths.max():
        raise RouteError("a column is zero, or only rounding")
    cosines = gram / lengths / lengths[:, None]
    most = 1 + backend.sum_squares(cosines - identity) ** 0.5  # no eigenvalue is larger
    try:
        backend.cholesky(cosines - identity * (most / MOST_GRAM_CONDITION))
    except np.linalg.LinAlgError:
        raise RouteError("the columns are too near dependent to be squared") from None


def _triangular_with(operand: Operand, b: Array) -> Array:
    """The R of [A, b], in one pass and without a copy of A."""
    backend, gain, width = operand.backend, operand.gain, operand.shape[1] + b.shape[1]
    entries = backend.slab_bytes // 32 if backend.queues_work else SLAB_ENTRIES
    slab = max(entries // width, width * (2 if backend.queues_work else SLAB_SHAPE))

    def of_block(rows: slice, data: Array) -> Array:
        def of_slab(start: int, stop: int) -> Array:
            part = data[start:stop].astype(operand.dtype, copy=False)
            parts = [part if gain == 1 else part * gain, b[rows][start:stop]]
            return backend.qr(backend.xp.concatenate(parts, axis=1), "r")

        # Shares of a near-square matrix would be no smaller once they are reduced.
        threads = backend.threads(Block.of(data), width) if len(data) > 4 * width else 1
        return pool.fold(of_slab, backend.merge_triangular, len(data), slab, threads)

    operand.tally.passes += 1
    return reduce(backend.merge_triangular, (of_block(*block) for block in operand.source.blocks()))


def _solve(
    operand: Operand, goal: Goal, factor: Array, reduced: Array, b: Array, rcond: float | None
) -> Ranked:
    backend, cutoff = operand.backend, cutoff_for(rcond, operand.shape)
    limit, values = _limit(operand, goal), _values(backend, factor, goal)
    check.values_only(values, backend.put(np.array(operand.scaling.norm**2)), limit)
    # An explicit rcond speaks of the matrix as it is, so then scaling cannot raise the rank.
    may_be_full = rcond is None or _rank(values, cutoff) == len(values)
    if may_be_full and _has_full_rank(operand, goal, factor, values):
        x, norms, error = _unique(operand, factor, reduced, b)
        rank = len(values)
    else:
        svd = direct.array_svd(backend, factor, Goal(patience=goal.patience))
        x, kept = minimum_norm(backend, svd, reduced, cutoff)
        norms, gradient = _misfit(operand, x, b)
        gradient = backend.inner(kept, gradient) / (values[0] + TINY)
        error, rank = _error(gradient, x * values[0], b), kept.shape[1]
    residual = check.require(error, limit, "the error in the normal equations")
    return Ranked.of(Solution(norms, values / operand.gain, x * operand.gain, residual), rank)


def _limit(operand: Operand, goal: Goal) -> float:
    return direct.limit_for(np.broadcast_to(np.zeros((), operand.dtype), operand.shape), goal)


def _values(backend: Backend, factor: Array, goal: Goal) -> Array:
    only_values = Goal(left=False, right=False, patience=goal.patience)
    return direct.array_svd(backend, factor, only_values).values.astype(real_type(factor.dtype))


def _has_full_rank(operand: Operand, goal: Goal, factor: Array, values: Array) -> bool:
    """Whether the columns are independent beyond doubt, as they are or at equal lengths."""
    cutoff = EPSILON * max(*operand.shape, contract.FULL)
    if _rank(values, cutoff) == len(values):
        return True
    lengths = column_norms(factor)
    if not lengths.min() > ROUND_OFF * lengths.max():
        return False
    return _rank(_values(operand.backend, factor / lengths, goal), cutoff) == len(values)


def _unique(
    operand: Operand, factor: Array, reduced: Array, b: Array
) -> tuple[Array, Array, Array]:
    """The solution of a system of full rank, its residuals' norms, and its error."""
    backend, lengths = operand.backend, column_norms(factor)[:, None]
    x = backend.solve_upper(factor, reduced)
    norms, gradient = _misfit(operand, x, b)
    # One step of refinement takes out what squaring, or the reflections' rounding, has cost.
    step = backend.solve_upper(factor, _solve_adjoint(backend, factor, gradient))
    if (column_norms(step * lengths) > 4 * EPSILON * column_norms(x * lengths)).any():
        x += step
        norms, gradient = _misfit(operand, x, b)
    # With columns of unit length, the matrix's Frobenius norm is this.
    norm = len(factor) ** 0.5
    return x, norms, _error(gradient / lengths / norm, x * lengths * norm, b)


def _solve_adjoint(backend: Backend, factor: Array, b: Array) -> Array:
    """The x with Rᴴ·x = b. Read backwards, a lower triangle is an upper one."""
    return backend.solve_upper(adjoint(factor)[::-1, ::-1], b[::-1])[::-1]


def _misfit(operand: Operand, x: Array, b: Array) -> tuple[Array, Array]:
    """The norms of the columns of r = b - A·x, and Aᴴ·r."""
    residuals = b - operand.times(x)
    return column_norms(residuals), operand.adjoint_times(residuals)


def _error(gradient: Array, x: Array, b: Array) -> Array:
    """The worst ‖Aᴴr‖ / (‖x‖ + ‖b‖), in units in which ‖A‖ is 1."""
    return (column_norms(gradient) / (column_norms(x) + column_norms(b) + TINY)).max()
