"""Let an iteration work on a small matrix as one array, which is then centred only once."""

from contextlib import nullcontext
from functools import wraps

from gpusvd.arrays import Array, adjoint
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.operands.scaling import is_safe
from gpusvd.solvers.lanczos import Operator
from gpusvd.solvers.tall import Solver
from gpusvd.solvers.types import Goal, Pace, Solution

# On a spectrum that takes one vector many more steps than this, a block or LAPACK is sooner.
SINGLE_PATIENCE = 100


def held_if_asked(solve: Solver) -> Solver:
    """Run a solver on the whole array if the goal's pace says so."""

    @wraps(solve)
    def solve_held(operand: Operand, goal: Goal) -> Solution:
        if not goal.pace.holds:
            return solve(operand, goal)
        matrix, gain = operand.whole(operand.dtype)
        if not (matrix.flags.c_contiguous or matrix.flags.f_contiguous):
            matrix = matrix.copy("K")
        if not is_safe(norm := operand.backend.sum_squares(matrix) ** 0.5):
            del matrix  # the passes scale such a matrix, or name what is not finite
            return solve(operand, goal._replace(pace=Pace()))
        held = Operand.of_safe(operand.backend, matrix, float(norm))
        held.tally = operand.tally
        if goal.pace.width > 1:
            found = solve(held, goal)
        else:
            # A PCA goes on with passes, which BLAS's threads would hold up.
            found = _with_one_vector(solve, held, goal, threaded=not operand.center)
        held.tally.forget()  # it is in the array's units
        return found._replace(values=found.values / gain)

    return solve_held


def _with_one_vector(solve: Solver, held: Operand, goal: Goal, threaded: bool) -> Solution:
    try:
        with held.backend.own_threads() if threaded else nullcontext():
            return solve(held, goal._replace(patience=min(goal.patience, SINGLE_PATIENCE)))
    except RouteError:
        if not goal.is_last:
            raise
    return solve(held, goal._replace(pace=Pace()))


def operator_of(operand: Operand, goal: Goal, normal: bool) -> Operator:
    """AᴴA or else A, for the steps of an iteration.

    On a held matrix, one vector goes straight to BLAS. Its sums are too long for a check, which
    uses the passes.
    """
    if goal.pace.width > 1 or not goal.pace.holds:
        return operand.normal_times if normal else operand.times
    matrix = operand.source.array

    def apply(vector: Array) -> Array:
        operand.tally.passes += 1
        image = matrix @ vector.astype(matrix.dtype, copy=False)
        return adjoint(adjoint(image) @ matrix) if normal else image

    return apply
