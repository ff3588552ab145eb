"""The numbers of the accuracy contract, as docs/accuracy.md states it."""

import numpy as np

from gpusvd.arrays import TINY, Array, DType, epsilon
from gpusvd.solvers.types import Goal

#: In units of ε: the residual of a full decomposition, and the loss of orthogonality.
FULL = 100
#: In units of ε·σ₁: what a leading vector's residual may be beyond tol·σ.
FLOOR = 50
#: In units of ε·max(m, n): the ratio that LAPACK's own tests allow it.
LAPACK = 50


def default_tol(dtype: DType) -> float:
    """The tolerance for leading values unless the caller sets one."""
    return 1e-4 if epsilon(dtype) > 1e-10 else 1e-6


def allowed(values: Array, top: Array | float, tol: float, dtype: DType) -> Array:
    """The residual allowed to the vectors of each value, when the largest magnitude is `top`."""
    return tol * abs(values) + FLOOR * epsilon(dtype) * top


def allowed_squared(squares: Array, top_square: float, tol: float, dtype: DType) -> Array:
    """`allowed`, restated for ‖AᴴAv - σ²v‖ and host values σ².

    That residual over σ is the residual of u = Av/σ. A σ within the allowance of zero needs only
    ‖Av‖ to be that small.
    """
    values = np.sqrt(np.maximum(squares, 0))
    limit = allowed(values, max(top_square, 0) ** 0.5, tol, dtype)
    return limit * np.maximum(values, limit)


def residual_of_squared(squares: Array, errors: Array) -> float:
    """`Report.residual`, given descending host values σ² and their ‖AᴴAv - σ²v‖."""
    residuals = errors / np.sqrt(np.maximum(squares, errors) + TINY)
    return float(residuals.max() / (max(squares[0], 0) ** 0.5 + TINY))


def count_for_share(goal: Goal, squares: Array, norm: float) -> int:
    """How many of the descending host values σ² the goal keeps."""
    if goal.share is None:
        return min(len(squares), goal.k or len(squares))
    reached = np.cumsum(np.maximum(squares, 0), dtype=np.float64) >= goal.share * norm**2
    return int(reached.argmax()) + 1 if reached.any() else len(squares)
