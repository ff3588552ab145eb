"""Least squares on a tall matrix: reduce A·x ≈ b to R·x = c, solve that, and check x against A.

Both reductions err in each column only relative to that column's own length, so the solution does
not depend on the columns' units. The operand must be in double precision.

A result holds the residuals' norms as `left`, A's singular values as `values`, and x as `right`.
"""

import math

import numpy as np

from gpusvd.arrays import EPSILON, TINY, Array, adjoint, column_norms, real_type
from gpusvd.backends import Backend, move
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import check, contract, direct, reductions
from gpusvd.solvers.types import Goal, Ranked, Solution

# After a QR, a larger step of refinement is itself mostly rounding, unless its residual is finer.
LONGEST_STEP = 1e5 * EPSILON


def by_gram(operand: Operand, goal: Goal, b: Array, rcond: float | None) -> Ranked:
    """R from AᴴA, and c from Aᴴb, which one step of refinement makes up for."""
    backend, (factor, is_graded) = operand.backend, reductions.factor_by_gram(operand, goal)
    b, values = move(b, backend), _checked_values(operand, goal, factor)
    reduced = _solve_adjoint(backend, factor, reductions.adjoint_times(operand, b))
    if _is_unique(operand, goal, factor, values, rcond):
        return _unique(operand, goal, factor, values, reduced, b, math.inf)
    if is_graded:
        raise RouteError("the shortest solution of an ill-conditioned system needs a QR")
    return _shortest(operand, goal, factor, reduced, b, rcond)


def by_qr(operand: Operand, goal: Goal, b: Array, rcond: float | None) -> Ranked:
    """R and c by Householder reflections."""
    b = move(b, operand.backend)
    factor, reduced = reductions.by_reflections(operand, b)
    values = _checked_values(operand, goal, factor)
    if _is_unique(operand, goal, factor, values, rcond):
        longest_step = math.inf if reductions.is_extended(operand, b) else LONGEST_STEP
        return _unique(operand, goal, factor, values, reduced, b, longest_step)
    return _shortest(operand, goal, factor, reduced, b, rcond)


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


def _limit(operand: Operand, goal: Goal) -> float:
    return direct.limit_for(np.broadcast_to(np.zeros((), operand.dtype), operand.shape), goal)


def _values(backend: Backend, factor: Array, goal: Goal) -> Array:
    only_values = Goal(left=False, right=False, patience=goal.patience)
    return direct.array_svd(backend, factor, only_values).values.astype(real_type(factor.dtype))


def _checked_values(operand: Operand, goal: Goal, factor: Array) -> Array:
    """R's singular values, checked against A."""
    values, squares = _values(operand.backend, factor, goal), np.array(operand.scaling.norm**2)
    check.values_only(values, operand.backend.put(squares), _limit(operand, goal))
    return values


def _is_unique(
    operand: Operand, goal: Goal, factor: Array, values: Array, rcond: float | None
) -> bool:
    """Whether the columns are independent beyond doubt, as they are or at equal lengths."""
    size, cutoff = len(values), EPSILON * max(*operand.shape, contract.FULL)
    # An explicit rcond speaks of the matrix as it is, so then scaling cannot raise the rank.
    if rcond is not None and _rank(values, cutoff_for(rcond, operand.shape)) < size:
        return False
    if _rank(values, cutoff) == size:
        return True
    if reductions.has_null_column(lengths := column_norms(factor)):
        return False
    return _rank(_values(operand.backend, factor / lengths, goal), cutoff) == size


def _unique(
    operand: Operand,
    goal: Goal,
    factor: Array,
    values: Array,
    reduced: Array,
    b: Array,
    longest_step: float,
) -> Ranked:
    """The solution of a system of full rank, refined once."""
    backend, lengths = operand.backend, column_norms(factor)[:, None]
    x = backend.solve_upper(factor, reduced)
    norms, gradient = reductions.misfit(operand, x, b)
    step = backend.solve_upper(factor, _solve_adjoint(backend, factor, gradient))
    sizes = column_norms(step * lengths) / (column_norms(x * lengths) + TINY)
    least_step = 0 if reductions.is_extended(operand, b) else 4 * EPSILON
    if (useful := (sizes > least_step) & (sizes <= longest_step)).any():
        x = x + step * useful
        norms, gradient = reductions.misfit(operand, x, b)
    norm = len(factor) ** 0.5  # of the matrix with columns of unit length
    error = _error(gradient / lengths / norm, x * lengths * norm, b)
    return _checked(operand, goal, Solution(norms, values, x, error), len(values))


def _shortest(
    operand: Operand, goal: Goal, factor: Array, reduced: Array, b: Array, rcond: float | None
) -> Ranked:
    """NumPy's solution: the shortest, once R's small singular values are dropped."""
    backend = operand.backend
    svd = direct.array_svd(backend, factor, Goal(patience=goal.patience))
    x, kept = minimum_norm(backend, svd, reduced, cutoff_for(rcond, operand.shape))
    norms, gradient = reductions.misfit(operand, x, b)
    top = svd.values[0] + TINY
    error = _error(backend.inner(kept, gradient) / top, x * top, b)
    return _checked(operand, goal, Solution(norms, svd.values, x, error), kept.shape[1])


def _checked(operand: Operand, goal: Goal, found: Solution, rank: int) -> Ranked:
    """The result in the caller's units, if its error is within the contract."""
    norms, values, x, error = found
    assert x is not None
    check.require(error, _limit(operand, goal), "the error in the normal equations")
    return Ranked.of(Solution(norms, values / operand.gain, x * operand.gain, error), rank)


def _solve_adjoint(backend: Backend, factor: Array, b: Array) -> Array:
    """The x with Rᴴ·x = b. Read backwards, a lower triangle is an upper one."""
    return backend.solve_upper(adjoint(factor)[::-1, ::-1], b[::-1])[::-1]


def _error(gradient: Array, x: Array, b: Array) -> float:
    """The worst ‖Aᴴr‖ / (‖x‖ + ‖b‖), in units in which ‖A‖ is 1."""
    return float((column_norms(gradient) / (column_norms(x) + column_norms(b) + TINY)).max())
