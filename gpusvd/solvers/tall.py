"""Let a solver that is written for tall matrices, in the operand's units, take any matrix."""

from collections.abc import Callable
from functools import wraps

from gpusvd.arrays import Array, conjugate, epsilon
from gpusvd.operands import Operand
from gpusvd.solvers import check, contract
from gpusvd.solvers.types import Goal, Solution

Solver = Callable[[Operand, Goal], Solution]


def any_shape(solve: Solver) -> Solver:
    """Transpose a wide matrix, complete the factors if asked to, and take the gain back out."""

    def solve_tall(operand: Operand, goal: Goal) -> Solution:
        found = solve(operand, goal)
        if goal.full_matrices and found.left is not None:
            found = found._replace(left=_completed(operand, goal, found.left))
        return found._replace(values=found.values.astype(float) / operand.gain)

    @wraps(solve)
    def solve_any(operand: Operand, goal: Goal) -> Solution:
        if operand.shape[0] >= operand.shape[1] or not operand.source.can_transpose:
            return solve_tall(operand, goal)
        found = solve_tall(operand.transposed(), goal._replace(left=goal.right, right=goal.left))
        left, right = (None if v is None else conjugate(v) for v in (found.right, found.left))
        return Solution(left, found.values, right, found.residual)

    return solve_any


def _completed(operand: Operand, goal: Goal, left: Array) -> Array:
    whole = operand.backend.complete(left)
    if whole is not left:
        check.orthonormal(operand.backend, goal, whole, contract.FULL * epsilon(operand.dtype))
    return whole
