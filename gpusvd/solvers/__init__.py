"""Solvers. Each takes an operand and a goal, and returns a checked solution or raises."""

from gpusvd.solvers import direct, gram, randomized
from gpusvd.solvers.tall import Solver
from gpusvd.solvers.types import Goal, Solution, Which

__all__ = ["SOLVERS", "STACK_SOLVERS", "Goal", "Solution", "Which"]

SOLVERS: dict[str, dict[str, Solver]] = {
    "svd": {"direct": direct.svd, "gram": gram.svd, "randomized": randomized.svd},
    "eigh": {"direct": direct.eigh, "randomized": randomized.eigh},
}
#: Stacks bypass operands: these take a backend, an array and a goal.
STACK_SOLVERS = {"svd": {"direct": direct.array_svd}, "eigh": {"direct": direct.array_eigh}}
