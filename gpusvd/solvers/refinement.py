"""Further passes of the gram solver, for the values that squaring A has blurred."""

import math

from gpusvd.arrays import TINY, Array, adjoint, column_norms, epsilon, wide_type
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import check, contract, ritz
from gpusvd.solvers.types import Goal, Solution

#: Probes z, and Aᴴ·(A·z) from the first pass.
Probed = tuple[Array, Array]

ROUNDS = 3
# A pair with at most this relative error can be turned by a first-order step, whose square is ε.
SETTLED = 1e-8
# Three narrow passes beat one over all columns if each of theirs stands for this many, beyond the
# least, and if the matrix takes this many multiplications.
COLUMNS_FOR_EACH, LEAST_COLUMNS, LEAST_WORK = 6, 20, 1 << 24


def settled_count(operand: Operand, squares: Array, errors: Array, limits: Array) -> int:
    """How many leading pairs to leave as they are, or 0 if that would save nothing.

    The arrays are on the host, and cover all the pairs.
    """
    count = int(((errors <= limits) & (errors <= SETTLED * squares)).cumprod().sum())
    size = len(squares)
    is_narrow = 0 < COLUMNS_FOR_EACH * (size - count) <= size - LEAST_COLUMNS
    is_long = math.prod(operand.shape) * size >= LEAST_WORK and not operand.source.is_slow
    # The narrow passes work in the operand's own precision.
    return count if is_narrow and is_long and operand.dtype == wide_type(operand.dtype) else 0


def of_last(
    operand: Operand, goal: Goal, first: Solution, settled: int, probed: Probed
) -> Solution:
    """Refine all but the settled pairs of the first pass, whose residual is theirs alone."""
    backend, xp, (z, images) = operand.backend, operand.backend.xp, probed
    assert first.right is not None
    values, right, rest = first.values[:settled], first.right[:, :settled], first.right[:, settled:]
    top = float(values[0])

    def leaning(vectors: Array) -> Array:
        """The images of vectors along the settled left vectors."""
        return backend.inner(right, operand.normal_times(vectors)) / values[:, None]

    turn = leaning(rest) / values[:, None]
    right, rest = right + backend.matmul(rest, adjoint(turn)), rest - backend.matmul(right, turn)
    images = images - backend.matmul(right, values[:, None] ** 2 * backend.inner(right, z))
    last = of_all(operand, goal._replace(k=None, share=None), rest, top, (z, images))
    errors = column_norms(leaning(last.right)) + last.residual * top
    check.require_residuals(errors, contract.allowed(last.values, top, goal.tol, operand.dtype))
    values, right = xp.concatenate([values, last.values]), xp.concatenate([right, last.right], 1)
    whole = Solution(None, values, right, max(first.residual, float(errors.max()) / top))
    order = xp.argsort(-values)
    count = contract.count_for_share(goal, backend.get(values[order]) ** 2, operand.scaling.norm)
    return whole.select(order[:count])


def of_all(operand: Operand, goal: Goal, right: Array, top: float, probed: Probed) -> Solution:
    """σ and V from the Gram matrix of A·V, whose rounding is relative to each column's length."""
    backend, xp, eps = operand.backend, operand.backend.xp, epsilon(right.dtype)
    unit, rounding = eps * top, 4 * eps
    for _ in range(ROUNDS):
        gram = operand.gram_of_product(right)
        factor, shift = ritz.shifted_cholesky(backend, gram, xp.full(len(gram), unit**2))
        check.normal_equations(backend.matmul(factor, adjoint(right)), *probed, operand)
        # What rounding in `gram` does to a column grows as it leans towards those before it.
        lengths = gram.diagonal().real ** 0.5
        sines = xp.maximum(abs(factor.diagonal()) / (lengths + TINY), rounding**0.5)
        budget = 8 * unit
        error = float((rounding * lengths / sines).max()) + shift**0.5 * unit + budget
        _, values, right = ritz.diagonalise(backend, factor, budget, None, right)
        values = xp.maximum(values**2 - shift * unit**2, 0) ** 0.5
        host = backend.get(values)
        count = contract.count_for_share(goal, host**2, operand.scaling.norm)
        if error <= check.MARGIN * contract.allowed(host[count - 1], top, goal.tol, operand.dtype):
            return Solution(None, values, right, error / top).select(slice(count))
    raise RouteError(f"the residual was still {error / top:.1e} after {ROUNDS} refinements")
