"""Let an iteration work on a small matrix as one array, which is then centred only once."""

from contextlib import nullcontext
from functools import wraps

from gpusvd.arrays import Array, adjoint
from gpusvd.operands import Operand
from gpusvd.solvers.balance import balance
from gpusvd.solvers.lanczos import Operator
from gpusvd.solvers.tall import Solver
from gpusvd.solvers.types import Goal, Solution


def held_if_asked(solve: Solver) -> Solver:
    """Run a solver on the whole array if the goal's pace says so."""

    @wraps(solve)
    def solve_held(operand: Operand, goal: Goal) -> Solution:
        if not goal.pace.holds:
            return solve(operand, goal)
        backend, (matrix, gain) = operand.backend, operand.whole(operand.dtype)
        if not (matrix.flags.c_contiguous or matrix.flags.f_contiguous):
            matrix = matrix.copy("K")
        matrix, squares, more = balance(backend, matrix, operand.source.names)
        held = Operand.of_safe(backend, matrix, float(squares) ** 0.5)
        held.tally = operand.tally
        # A PCA goes on with passes, which those threads would hold up.
        with (
            backend.own_threads() if goal.pace.width == 1 and not operand.center else nullcontext()
        ):
            found = solve(held, goal)
        held.tally.forget()  # it is in the array's units
        return found._replace(values=found.values / gain / (1 if more is None else more))

    return solve_held


def operator_of(operand: Operand, goal: Goal, normal: bool) -> Operator:
    """AᴴA or else A, for the steps of an iteration.

    One vector goes straight to BLAS. Its sums are too long for a check, which uses the passes.
    """
    if goal.pace.width > 1:
        return operand.normal_times if normal else operand.times
    matrix = operand.source.array

    def apply(vector: Array) -> Array:
        operand.tally.passes += 1
        image = matrix @ vector.astype(matrix.dtype, copy=False)
        return adjoint(adjoint(image) @ matrix) if normal else image

    return apply
