"""Solvers. Each takes an operand and a goal, and returns a checked solution or raises."""

from gpusvd.solvers import direct, gram, jacobi, randomized
from gpusvd.solvers.tall import Solver
from gpusvd.solvers.types import Goal, Solution, Which

__all__ = ["SOLVERS", "Goal", "Solution", "Which"]

#: For one matrix. Stacks bypass operands, and go to `stacks.solve`.
SOLVERS: dict[str, dict[str, Solver]] = {
    "svd": {
        "direct": direct.svd,
        "gram": gram.svd,
        "randomized": randomized.svd,
        "jacobi": jacobi.svd,
    },
    "eigh": {"direct": direct.eigh, "randomized": randomized.eigh, "jacobi": jacobi.eigh},
}
