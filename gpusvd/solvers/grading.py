"""Cheap looks at the spectrum, by which `gram` hands over before it has done much.

Small values need LAPACK's SVD on that route too. Unless the matrix is very tall, the rest of the
route then costs more than LAPACK's own reduction.
"""

import numpy as np

from gpusvd.arrays import TINY, Array, epsilon, squared
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import contract
from gpusvd.solvers.types import Goal

# With no more columns, a look would cost what it can save.
LEAST_COLUMNS = 64
# The rows for each column up to which LAPACK is faster: for a whole SVD on the CPU, for its values
# alone, and otherwise.
WHOLE_REACH, VALUES_REACH, REACH = 12, 30, 4


def decline_by_probes(operand: Operand, goal: Goal, probes: Array) -> None:
    """Hand over if few σ are large, which one pass shows."""
    (rows, columns), is_whole = operand.shape, goal.k is None and not operand.backend.queues_work
    reach = (WHOLE_REACH if goal.left else VALUES_REACH) if is_whole else REACH
    if not _is_worth_a_look(operand, goal, reach):
        return
    images = operand.normal_times(probes)
    squares, fourth_powers = float((probes * images).real.sum()), float(squared(images).sum())
    effective_rank = squares**2 / (probes.shape[1] * fourth_powers + TINY)
    if effective_rank < (0.05 if rows >= 2 * columns else 0.3) * columns:
        raise RouteError(f"only about {effective_rank:.0f} singular values are large")


def decline_by_gram(operand: Operand, goal: Goal, gram: Array) -> None:
    """Hand over if many of the wanted σ² are lost in its rounding, as a Cholesky factor shows."""
    backend, size = operand.backend, len(gram)
    has_spare_digits = epsilon(gram.dtype) < epsilon(operand.dtype)
    if goal.k is None or has_spare_digits or not _is_worth_a_look(operand, goal, REACH):
        return
    top = float(backend.sum_squares(gram)) ** 0.5
    rounding = 4 * epsilon(gram.dtype) * top
    try:
        factor = backend.cholesky(gram + backend.xp.eye(size) * (size**0.5 * rounding + TINY))
    except np.linalg.LinAlgError:
        return
    square = np.sort(backend.get(squared(factor.diagonal())))[::-1][min(goal.k, 2 * size // 3)]
    if contract.allowed_squared(square, top, goal.tol, operand.dtype) < rounding:
        raise RouteError("many of the wanted values are too small to be squared")


def _is_worth_a_look(operand: Operand, goal: Goal, reach: int) -> bool:
    rows, columns = operand.shape
    wants_many = goal.share is None and 3 * (goal.k or columns) > columns
    suits_lapack = (
        LEAST_COLUMNS < columns <= operand.backend.largest_core and rows < reach * columns
    )
    return wants_many and suits_lapack and not (goal.is_last or operand.source.is_slow)
