"""Solvers. Each takes an operand and a goal, and returns a checked solution or raises."""

from collections.abc import Callable

from gpusvd.solvers import direct, general, gram, jacobi, least_squares, randomized
from gpusvd.solvers.types import Goal, Solution, Which

__all__ = ["SOLVERS", "Goal", "Solution", "Which"]

# Apart, because mypy refuses their further arguments inside the table.
_LEAST_SQUARES: dict[str, Callable[..., Solution]] = {
    "direct": least_squares.by_qr,
    "gram": least_squares.by_gram,
}
#: For one matrix. Stacks bypass operands, and go to `stacks.solve`.
SOLVERS: dict[str, dict[str, Callable[..., Solution]]] = {
    "svd": {
        "direct": direct.svd,
        "gram": gram.svd,
        "randomized": randomized.svd,
        "jacobi": jacobi.svd,
    },
    "eigh": {"direct": direct.eigh, "randomized": randomized.eigh, "jacobi": jacobi.eigh},
    "eig": {"direct": general.eig},
    "lstsq": _LEAST_SQUARES,
}
