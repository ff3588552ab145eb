"""Measure a result against the matrix. A result that misses the contract raises `RouteError`.

Comparisons are written so that NaN fails them.
"""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from gpusvd.arrays import TINY, Array, DType, adjoint, column_norms, epsilon, slabs, squared
from gpusvd.backends import Backend, Block, sums
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import contract
from gpusvd.solvers.types import Goal, Misfit, Solution

PROBES = 8
# With no more vectors than this, measuring exactly costs about as much as probing.
EXACT_WIDTH = 24
# Eight probes understate a norm by this factor once in 7,000 times. An estimate that is within
# this factor of its limit is replaced by an exact measurement.
DOUBT = 4
# The share of a limit that a measured error may take. The rest covers the measurement's own error.
MARGIN = 0.8
# In units of ε: U is made from A·V, so the rounding of that product does not show in a residual.
LEAST_SEEN = 4


def probes(backend: Backend, goal: Goal, rows: int, dtype: DType, count: int = PROBES) -> Array:
    """Random vectors that are independent of those that the solver drew from the same seed."""
    draw = _kept_draw if goal.seed is not None and rows * count <= 1 << 15 else _draw
    return backend.put(draw(goal.seed, rows, count).astype(dtype))


def _draw(seed: int | None, rows: int, count: int) -> Array:
    rng = np.random.default_rng(None if seed is None else (seed, rows, 1))
    return rng.standard_normal((rows, count), dtype=np.float32)


# For a small matrix, drawing the probes takes longer than using them.
_kept_draw = lru_cache(maxsize=16)(_draw)


def require(error: Any, limit: float, what: str) -> float:
    """`error` as a float, if it is within the limit."""
    size = float(error)
    if not size <= limit:
        raise RouteError(f"{what} was {size:.1e}, above the {limit:.1e} allowed")
    return size


def orthonormal(backend: Backend, goal: Goal, q: Array, limit: float) -> None:
    """Require max|QᴴQ - I| ≤ limit, of a matrix or of each in a stack."""
    xp, count = backend.xp, q.shape[-1]
    doubtful = None
    if count > 3 * EXACT_WIDTH or (q.ndim > 2 and count > EXACT_WIDTH):
        z = probes(backend, goal, count, q.dtype)
        # These estimate the norms of whole columns of QᴴQ - I, far above any one entry as a rule.
        misses = squared(backend.inner(q, backend.matmul(q, z)) - z).sum(axis=-1)
        doubtful = xp.flatnonzero(~((misses / PROBES) ** 0.5 <= limit / 2))
        if len(doubtful) == 0:
            return
    if doubtful is None or q.ndim > 2:
        error = abs(backend.inner(q, q, exact=True) - xp.eye(count)).max()
    else:
        products = backend.inner(q, q[:, doubtful], exact=True)
        products[doubtful, xp.arange(len(doubtful))] -= 1
        error = abs(products).max()
    require(error, MARGIN * limit, "the loss of orthogonality")


def full(
    backend: Backend,
    goal: Goal,
    found: Solution,
    times: Callable[[Array | None], Array],
    squares: Array,
    limit: float,
) -> Solution:
    """Check a full decomposition, of a matrix or a stack, against A.

    `times(z)` is A·z, or A itself for None; `squares` is ‖A‖_F². Eigenvectors stand on both sides.
    """
    left, values, right, _ = found
    assert left is not None and right is not None
    count, size = values.shape[-1], right.shape[-2]
    scaled = values[..., None] * adjoint(right[..., :count]) if size <= PROBES else None
    z = None
    if scaled is None:
        z = probes(backend, goal, size, right.dtype)
        scaled = values[..., None] * backend.inner(right[..., :count], z).astype(right.dtype)
        squares = squares * PROBES
    ratio = _difference_squares(backend, left[..., :count], scaled, times(z)) / (squares + TINY)
    residual = require(ratio.max() ** 0.5, MARGIN * limit, "the residual")
    _both_orthonormal(backend, goal, found, limit)
    return Solution(left, values, right, residual)


def _difference_squares(backend: Backend, left: Array, small: Array, images: Array) -> Array:
    """‖left·small - images‖_F². A long matrix goes in slabs, which stay in the cache."""

    def of_rows(x: Array, rows: slice) -> Array:
        difference = backend.matmul(x, small)
        difference -= images[..., rows, :]
        return backend.sum_squares(difference)

    if left.ndim > 2 or images.nbytes <= 4 * backend.slab_bytes:
        return of_rows(left, slice(None))
    return backend.fold(Block.of(left), of_rows, operator.add, PROBES + 1)


def product_with(backend: Backend, a: Array) -> Callable[[Array | None], Array]:
    """An array as the `times` of `full`."""
    return lambda z: a if z is None else backend.matmul(a, z)


def core(backend: Backend, matrix: Array, found: Solution, budget: float) -> None:
    """Require a small matrix's SVD to be as good as LAPACK's, but for an error of `budget`."""
    squares = backend.sum_squares(matrix)
    rounding = contract.LAPACK * (len(matrix) + 2) * epsilon(matrix.dtype)
    limit = rounding + 2 * budget / (float(squares) ** 0.5 + TINY)
    full(backend, Goal(), found, product_with(backend, matrix), squares, limit)


def values_only(values: Array, squares: Array, limit: float, trace: Array | None = None) -> float:
    """Check singular values or eigenvalues against ‖A‖_F², and eigenvalues against the trace."""
    wide, norm = values.astype(np.float64), squares**0.5
    error = (abs(squared(wide).sum(axis=-1) ** 0.5 - norm) / (norm + TINY)).max()
    if trace is not None:
        drift = abs(wide.sum(axis=-1) - trace) / (norm * values.shape[-1] ** 0.5 + TINY)
        require(drift.max(), limit, "the error in the trace")
    return require(error, limit, "the error in the Frobenius norm")


def normal_equations(factor: Array, z: Array, images: Array, operand: Operand) -> float:
    """Require factorᴴ·factor·z to match `images`, which is AᴴA·z from a pass of its own."""
    return _require_factor(column_norms(adjoint(factor) @ (factor @ z) - images).max(), operand)


def triangular(operand: Operand, goal: Goal, factor: Array) -> float:
    """Require factor·z to have the inner products of A·z, which takes a pass.

    AᴴA·z would not do: a small sparse matrix's pass over many equal rows can be 2,000ε off.
    """
    backend = operand.backend
    z = probes(backend, goal, factor.shape[1], factor.dtype)
    reduced = backend.matmul(factor, z)
    difference = backend.inner(reduced, reduced) - operand.gram_of_product(z)
    return _require_factor(backend.sum_squares(difference) ** 0.5 / PROBES, operand)


def _require_factor(error: Any, operand: Operand) -> float:
    limit = DOUBT * contract.FULL * epsilon(operand.dtype)
    return require(
        error / (operand.scaling.norm**2 + TINY), limit, "the error in the triangular factor"
    )


def leading(
    operand: Operand,
    goal: Goal,
    found: Solution,
    top: float,
    images: Array | None = None,
    misfit: Misfit | None = None,
) -> Solution:
    """Check leading singular triplets, or eigenpairs, whose largest magnitude is `top`.

    `images` is A·V, if the caller has it, which saves a pass. `misfit` is that of A, or of AᴴA for
    singular vectors.
    """
    left, values, right, _ = found
    assert left is not None and right is not None
    backend, forward = operand.backend, operand.times
    backward = forward if left is right else operand.adjoint_times
    limits = contract.allowed(values.astype(np.float64), top, goal.tol, operand.dtype)
    misfit = misfit and misfit.of(backend, right)
    if images is None:
        own = misfit if left is right else None
        errors = _residuals(operand, goal, forward, backward, found, limits, own)
    else:
        errors = _distances(backend, images, left, values)
    if left is not right:
        misfit = misfit and misfit._replace(weights=misfit.weights / values)
        turned = Solution(right, values, left)
        others = _residuals(operand, goal, backward, forward, turned, limits, misfit)
        errors = backend.xp.maximum(errors, others)
    require_residuals(errors, limits)
    _both_orthonormal(backend, goal, found, contract.FULL * epsilon(operand.dtype))
    residual = float(errors.max()) / (top + TINY)
    return found._replace(residual=max(residual, LEAST_SEEN * epsilon(operand.dtype)))


def right_only(
    operand: Operand, goal: Goal, squares: Array, right: Array, misfit: Misfit
) -> Solution:
    """Check descending host values σ² and their right vectors against AᴴA, without forming U."""
    backend, right = operand.backend, right.astype(operand.dtype, copy=False)
    limits = contract.allowed_squared(squares, squares[0], goal.tol, operand.dtype)
    pairs, apply = Solution(right, backend.put(squares), right), operand.normal_times
    misfit = misfit.of(backend, right)
    errors = backend.get(
        _residuals(operand, goal, apply, apply, pairs, backend.put(limits), misfit)
    )
    require_residuals(errors, limits)
    orthonormal(backend, goal, right, contract.FULL * epsilon(operand.dtype))
    values = backend.put(np.sqrt(np.maximum(squares, 0)))
    return Solution(None, values, right, contract.residual_of_squared(squares, errors))


def require_residuals(errors: Array, limits: Array) -> None:
    """Require each vector's residual to be within its limit."""
    require((errors / (limits + TINY)).max(), MARGIN, "a residual, as a share of its limit,")


def _both_orthonormal(backend: Backend, goal: Goal, found: Solution, limit: float) -> None:
    orthonormal(backend, goal, found.right, limit)
    if found.left is not found.right:
        orthonormal(backend, goal, found.left, limit)


def _distances(backend: Backend, images: Array, vectors: Array, values: Array) -> Array:
    """The column norms of images - vectors·diag(values), without a temporary of that size."""
    parts = slabs(len(images), backend.slab_bytes // images[0].nbytes)
    squares: Array = sum(
        sums.column_sums(
            squared(images[rows] - vectors[rows] * values).astype(np.float64, copy=False)
        )
        for rows in parts
    )
    return squares**0.5


def _residuals(
    operand: Operand,
    goal: Goal,
    apply: Callable[[Array], Array],
    reverse: Callable[[Array], Array],
    found: Solution,
    limits: Array,
    misfit: Misfit | None,
) -> Array:
    """The column norms of apply(right) - left·diag(values). `reverse` is the adjoint of `apply`.

    Probes need only measure how far that is from `misfit`, so they seldom leave a doubt.
    """
    backend, (left, values, right, _) = operand.backend, found
    assert left is not None and right is not None
    spare = operand.source.spare_bytes
    most = EXACT_WIDTH if misfit is None or backend.queues_work else PROBES
    if len(values) <= PROBES or (len(values) <= most and 2 * left.nbytes <= spare):
        return _distances(backend, apply(right), left, values)
    z = probes(backend, goal, len(left), right.dtype)
    seen = backend.inner(right, reverse(z)) - values[:, None] * backend.inner(left, z)
    known: Array = 0
    if misfit is not None:
        seen = seen - adjoint(misfit.weights) @ backend.inner(misfit.directions, z)
        known = column_norms(misfit.weights)
    unknown = (column_norms(seen.T) / PROBES**0.5).astype(np.float64)
    errors = known + unknown
    doubtful = backend.xp.flatnonzero(~(known / MARGIN + unknown * DOUBT <= limits))
    at_once = len(values) * spare / (3 * (left.nbytes + right.nbytes))
    for part in slabs(len(doubtful), int(min(max(at_once, 16), len(values)))):
        some = doubtful[part]
        errors[some] = _distances(backend, apply(right[:, some]), left[:, some], values[some])
    return errors
