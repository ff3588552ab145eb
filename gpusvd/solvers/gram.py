"""The gram solver: eigenvectors of AᴴA, with a measure of what squaring has cost."""

import math
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np

from gpusvd.arrays import Array, adjoint, column_norms, epsilon, wide_type
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.operands.first_gram import Gram
from gpusvd.solvers import check, contract, grading, krylov, omissions, refinement, ritz
from gpusvd.solvers.tall import any_shape
from gpusvd.solvers.types import Goal, Solution

PROBES = 4
# Four probes understate an error by this factor once in 2,000 times.
SAFETY = 8
EXACT_VECTORS = 128
# Up to this size, single precision would save no time worth having.
SMALL_ENTRIES = 1 << 15
# A Gram matrix of this size is slow to factorize, so Lanczos steps look for a missed value.
LARGE, GUARD_STEPS = 1200, 4
# Below that size, LAPACK takes as long as one Lanczos step for so many columns.
COLUMNS_PER_STEP = 18


class _Judged(NamedTuple):
    """On the host: descending σ², and estimates, bounds and limits of each ‖AᴴAv - σ²v‖."""

    squares: Array
    errors: Array
    bounds: Array
    limits: Array

    def residual(self, count: int) -> float:
        """`Report.residual` of the first pairs."""
        return contract.residual_of_squared(self.squares[:count], self.errors[:count])


@any_shape
def svd(operand: Operand, goal: Goal) -> Solution:
    """The SVD of an operand, or its leading part."""
    has_both = goal.left and goal.k in (None, operand.shape[1]) and goal.share is None
    if goal.k is None or has_both:
        grading.decline_by_probes(operand, goal, _probes(operand, goal))
    if has_both:
        # All of V spans the whole space, so however rough it is, `ritz` can finish from it.
        gram = operand.gram(_probes(operand, goal), operand.dtype).matrix
        squares, right = operand.backend.eigh(gram.astype(operand.dtype, copy=False))
        return ritz.triplets(operand, goal, right[:, ::-1], _roots(operand, squares[::-1]))
    found = _right_vectors(operand, goal)
    return ritz.triplets(operand, goal, found.right, found.values) if goal.left else found


def iterates(size: int, count: int, backend: str) -> bool:
    """Whether this many eigenvectors of AᴴA come sooner by iteration than by a factorization."""
    if backend == "cpu" and size < LARGE:
        return size >= LARGE // 2 and count <= size // 14
    return size >= LARGE and count <= size // 16


def _probes(operand: Operand, goal: Goal) -> Array:
    return check.probes(operand.backend, goal, operand.shape[1], wide_type(operand.dtype), PROBES)


def _roots(operand: Operand, squares: Array) -> Array:
    return operand.backend.xp.maximum(squares, 0) ** 0.5


def _right_vectors(operand: Operand, goal: Goal) -> Solution:
    """σ and V from one pass if the probes allow that, in the working and then double precision."""
    backend, probes = operand.backend, _probes(operand, goal)
    limit = contract.FULL * epsilon(operand.dtype)
    worth_trying = math.prod(operand.shape) > SMALL_ENTRIES and goal.precision != "double"
    # Where the eigenproblem is most of the work, a second one would cost more than that can save.
    rows, columns = operand.shape
    worth_trying &= backend.queues_work or rows > 4 * columns or 4 * (goal.k or columns) < columns
    for dtype in dict.fromkeys([operand.dtype] * worth_trying + [wide_type(operand.dtype)]):
        gram, z, images = first = operand.gram(probes, dtype)
        grading.decline_by_gram(operand, goal, gram)
        squares, right = _leading_pairs(operand, goal, gram)
        misfit = (gram @ z - images) / PROBES**0.5
        pairs = _judged(operand, goal, first, misfit, squares, right)
        # Beside the vectors the error need only be too small to hide a value like the last.
        hidden = backend.sum_squares(omissions.outside(backend, right, misfit)) ** 0.5
        room = pairs.squares[-1] + pairs.limits[-1]
        complete = right.shape[1] == len(gram) or SAFETY * float(hidden) <= room
        if complete and (pairs.bounds <= pairs.limits).all():
            found = Solution(None, _roots(operand, squares), right, pairs.residual(len(squares)))
            break
    else:
        if right.shape[1] < len(gram):
            squares, right = (part[..., ::-1].copy() for part in backend.eigh(gram))
            pairs = _judged(operand, goal, first, misfit, squares, right)
        found = _refined(operand, goal, pairs, right, (z, images))
    check.orthonormal(backend, goal, found.right, limit)
    if len(found.values) < len(gram):
        _require_none_missed(operand, goal, gram, found)
    return found


def _judged(
    operand: Operand, goal: Goal, first: Gram, misfit: Array, squares: Array, right: Array
) -> _Judged:
    backend, (gram, z, _) = operand.backend, first

    def exactly(some: Array) -> Array:
        return column_norms(backend.matmul(gram, right[:, some]) - right[:, some] * squares[some])

    # The error E of `gram` is Hermitian, so (E·z)ᴴ·v = zᴴ·(E·v) estimates ‖E·v‖ for each v.
    rounding = column_norms(adjoint(misfit) @ right)
    # The eigenproblem's own error is estimated likewise for many vectors, unless that leaves doubt.
    if by_probes := len(squares) > EXACT_VECTORS:
        seen = adjoint(gram @ z) @ right - adjoint(z) @ right * squares
        unsolved = column_norms(seen) / PROBES**0.5
    else:
        unsolved = exactly(slice(None))
    host, rounding, unsolved = backend.get(backend.xp.stack([squares, rounding, unsolved]))
    limits = contract.allowed_squared(host, host[0], goal.tol, operand.dtype)
    bounds = SAFETY * rounding + unsolved * (SAFETY if by_probes else 1)
    if by_probes and len(doubtful := np.flatnonzero(~(bounds <= limits))):
        unsolved[doubtful] = backend.get(exactly(backend.put(doubtful)))
        bounds[doubtful] = (SAFETY * rounding + unsolved)[doubtful]
    return _Judged(host, rounding + unsolved, bounds, limits)


def _refined(
    operand: Operand, goal: Goal, pairs: _Judged, right: Array, probed: refinement.Probed
) -> Solution:
    """The result from all the pairs of a first pass that was not exact enough."""
    if settled := refinement.settled_count(operand, pairs.squares, pairs.bounds, pairs.limits):
        values = _roots(operand, operand.backend.put(pairs.squares))
        first = Solution(None, values, right, pairs.residual(settled))
        with suppress(RouteError):
            return refinement.of_last(operand, goal, first, settled, probed)
    return refinement.of_all(operand, goal, right, pairs.squares[0] ** 0.5, probed)


def _require_none_missed(operand: Operand, goal: Goal, gram: Array, found: Solution) -> None:
    backend = operand.backend
    rounding = check.DOUBT * contract.FULL * epsilon(gram.dtype) * operand.scaling.norm**2
    most = omissions.ceiling(operand, goal, backend.get(found.values)) + rounding
    if len(gram) >= LARGE and iterates(len(gram), len(found.values), backend.name):
        apply = krylov.multiplier(backend, gram)
        omissions.by_iteration(operand, goal, apply, found.right, most, GUARD_STEPS)
    else:
        omissions.by_factor(backend, gram, found.right, most, 2 * gram.diagonal().real.sum())


def _leading_pairs(operand: Operand, goal: Goal, gram: Array) -> tuple[Array, Array]:
    """The eigenpairs of AᴴA that the goal wants, descending."""
    backend, size = operand.backend, len(gram)
    count = goal.k or size
    if iterates(size, count, backend.name):
        with suppress(RouteError) if size < LARGE else nullcontext():
            return _by_iteration(operand, goal, gram, count)
    squares, right = backend.largest_eigh(gram, count)
    count = contract.count_for_share(goal, backend.get(squares)[::-1], operand.scaling.norm)
    return squares[::-1][:count], right[:, ::-1][:, :count].copy()


def _by_iteration(operand: Operand, goal: Goal, gram: Array, count: int) -> tuple[Array, Array]:
    """`_leading_pairs` by Lanczos steps. On a flat spectrum it gives up, if LAPACK is sooner."""
    backend, size, eps = operand.backend, len(gram), epsilon(gram.dtype)

    def targets(squares: Array, top: float, _: Array) -> Array:
        limits = contract.allowed_squared(squares, top, goal.tol, operand.dtype)
        return np.maximum(limits / 8, eps * top)

    rng = np.random.default_rng(goal.seed)
    apply, width = krylov.multiplier(backend, gram), backend.width
    search = krylov.Search(backend, apply, size, gram.dtype, width, rng, backend.queues_work)
    if size < LARGE:
        search.patience = size / COLUMNS_PER_STEP
    pairs = search.leading(count, "largest", targets)
    return backend.put(pairs.values), pairs.vectors
