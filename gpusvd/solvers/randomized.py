"""The randomized solver: block Krylov iteration, stopped by residuals."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gpusvd.arrays import TINY, Array, epsilon, real_type, wide_type
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import check, contract, omissions, ritz
from gpusvd.solvers.holding import held_if_asked, operator_of
from gpusvd.solvers.keeping import Keeper
from gpusvd.solvers.krylov import FAINT, Search, merit, usual_steps
from gpusvd.solvers.lanczos import Operator
from gpusvd.solvers.tall import any_shape
from gpusvd.solvers.types import Goal, Misfit, Solution

# The share of the contract that the iteration aims at. The rest is for rounding.
AIM = 0.5
# When small values are lost in the rounding of large ones, those within this factor of the
# largest σ² are set aside, and the search goes on without them.
LEVEL = 1e-2
# Where a wanted σ² is `FAINT`, gram takes up to this many times as long as was planned.
FAINT_PATIENCE = 6
FIRST_GUESS = 16
# A search in single precision finds this many pairs more than are wanted. If the last is clearly
# apart from the wanted ones, in units of its ε·‖A‖, then its rounding has hidden none of those.
EXTRA_PAIRS = 8
CLEARLY_APART = 100
# A second search looks for a missed value. It takes a few passes, but on a large matrix only one
# for so many of the first search's.
GUARD_STEPS = 3
LARGE_ENTRIES = 1 << 24
STEPS_PER_GUARD_STEP = 24
MOST_GUARD_STEPS = 6
# The same with one vector, whose passes are cheap.
SINGLE_GUARD_STEPS = 6


@held_if_asked
@any_shape
def svd(operand: Operand, goal: Goal) -> Solution:
    """Leading singular triplets, from the eigenvectors of the fused AᴴA."""
    keeper = Keeper(operand, goal.pace.kept) if goal.pace.kept else None
    apply = keeper.normal_times if keeper else operator_of(operand, goal, normal=True)
    sketch = omissions.Sketch(operand, apply)
    search = _search(operand, goal, sketch)
    squares, right, misfit = _wanted_pairs(operand, goal, search)
    values = np.sqrt(np.sort(np.maximum(squares, 0))[::-1])
    if len(values) < operand.shape[1]:
        _require_none_missed(operand, goal, Solution(None, values, right), sketch, search.steps)
    if sketch.first is not None and goal.precision != "single":  # else the start was not random
        operand.tally.sketch = sketch.first[1]
    if not goal.left and (np.diff(squares) <= 0).all():
        # U can be far larger than the data, so it is formed only if this check cannot tell.
        with suppress(RouteError):
            return check.right_only(operand, goal, squares, right, misfit)
    return ritz.triplets(
        operand, goal, right, operand.backend.put(values), misfit, keeper.times if keeper else None
    )


def _wanted_pairs(operand: Operand, goal: Goal, search: Search) -> tuple[Array, Array, Misfit]:
    """The σ², on the host, and the V that the goal keeps."""
    most = goal.k or operand.shape[1]
    count = most if goal.share is None else min(FIRST_GUESS, most)
    while True:
        start = _rough_start(operand, goal, count, lambda rough: rough.normal_times)
        squares, right, misfit = _right_vectors(search, goal, count, operand.shape[0], start)
        if goal.share is None or count == most:
            break
        if (missing := goal.share * operand.scaling.norm**2 - squares.sum()) <= 0:
            break
        # No later value is larger than the last one found.
        least = count + missing / max(squares[-1], TINY)
        likely = _likely_count(operand, squares, missing)
        count = int(min(max(3 * count, 2 * least), most))
        if usual_steps(max(count, likely), search.width) > goal.patience:
            raise RouteError(f"the share of the variance needs about {likely} components")
    if goal.share is not None:
        count = contract.count_for_share(goal, squares, operand.scaling.norm)
    return squares[:count], right[:, :count], misfit


def _likely_count(operand: Operand, squares: Array, missing: float) -> int:
    """How many values hold `missing` more, if they go on as a power of rank above an even floor."""
    count, last = len(squares), max(squares[-1], TINY)
    power = np.log2(max(squares[count // 2 - 1] / last, 1))
    later = last * (np.arange(count + 1, operand.shape[1] + 1) / count) ** -power
    later += max(operand.scaling.norm**2 - squares.sum() - later.sum(), 0) / len(later)
    return count + 1 + int(later.cumsum()[:-1].searchsorted(missing))


def _require_none_missed(
    operand: Operand, goal: Goal, found: Solution, sketch: omissions.Sketch, steps_taken: int
) -> None:
    """`found` has its values on the host."""
    top, most = float(found.values[0]) ** 2, omissions.ceiling(operand, goal, found.values)
    is_large = operand.source.is_slow or math.prod(operand.shape) > LARGE_ENTRIES
    steps, width = _guard(goal, steps_taken, 0 if is_large else GUARD_STEPS)
    if width == 1:  # a sketch of one vector shows nothing
        omissions.by_iteration(operand, goal, sketch.apply, found.right, most, steps, width)
        return
    sketch.require_below(found.right, top, most)
    if steps:
        second = omissions.Sketch(operand, operand.normal_times)
        omissions.by_iteration(operand, goal, second, found.right, most, steps, width)
        second.require_below(found.right, top, most)


@held_if_asked
def eigh(operand: Operand, goal: Goal) -> Solution:
    """The wanted eigenpairs of a Hermitian operand, ascending."""
    backend, dtype = operand.backend, operand.dtype

    def targets(values: Array, top: float, _: Array) -> Array:
        return AIM * contract.allowed(values, top, goal.tol, dtype)

    count = goal.k or operand.shape[0]
    start = _rough_start(operand, goal, count, lambda rough: rough.times)
    search = _search(operand, goal, operator_of(operand, goal, normal=False))
    pairs = search.leading(count, goal.which, targets, start=start)
    order = np.argsort(pairs.values)
    values = backend.put(pairs.values[order].astype(real_type(dtype)))
    vectors = pairs.vectors[:, backend.put(order)].astype(dtype)
    found = Solution(vectors, values, vectors)
    found = check.leading(operand, goal, found, pairs.top, misfit=pairs.misfit)
    if count < operand.shape[0]:
        most = omissions.eigen_ceiling(operand, goal, pairs.values, pairs.top)
        steps, width = _guard(goal, search.steps, GUARD_STEPS)
        omissions.by_iteration(operand, goal, search.apply, vectors, most, steps, width)
    return found._replace(values=values.astype(float) / operand.gain)


def _guard(goal: Goal, steps_taken: int, least: int) -> tuple[int, int]:
    """The steps and the width of the second search."""
    if (width := min(goal.pace.width, check.PROBES)) == 1:
        return SINGLE_GUARD_STEPS, 1
    steps = min(max(steps_taken // STEPS_PER_GUARD_STEP, least), MOST_GUARD_STEPS)
    # One more step makes up for half the vectors.
    return steps + (width < check.PROBES), width


def _search(operand: Operand, goal: Goal, apply: Operator) -> Search:
    rng = np.random.default_rng(goal.seed)
    return Search(
        operand.backend,
        apply,
        operand.shape[1],
        operand.dtype,
        goal.pace.width,
        rng,
        # Waiting costs nothing beside a slow pass, and a spoilt basis would cost several.
        operand.backend.queues_work and not operand.source.is_slow,
        goal.patience,
        goal.step_work,
        operand.source.spare_bytes,
        goal.pace.degree,
    )


def _rough_start(
    operand: Operand, goal: Goal, count: int, operator: Callable[[Operand], Operator]
) -> Array | None:
    """Vectors from a search in single precision, if the goal asks for one and it can tell."""
    if goal.precision != "single" or 4 * (count + EXTRA_PAIRS) > operand.shape[1]:
        return None
    rough = operand.in_single()
    eps = epsilon(rough.dtype)

    def targets(values: Array, top: float, _: Array) -> Array:
        limits = np.maximum(AIM * goal.tol * abs(values), eps * top) / 2
        limits[count:] = np.maximum(limits[count:], CLEARLY_APART * eps * top / 4)
        return limits

    pairs = _search(rough, goal, operator(rough)).leading(count + EXTRA_PAIRS, goal.which, targets)
    merits = merit(pairs.values, goal.which)
    apart = merits[count - 1] - merits[-1] > CLEARLY_APART * eps * pairs.top
    return pairs.vectors if apart else None


def _right_vectors(
    search: Search, goal: Goal, count: int, rows: int, start: Array | None
) -> tuple[Array, Array, Misfit]:
    """The leading σ², on the host, and V, found level by level where σ spans a wide range."""
    xp, dtype, wide = search.backend.xp, search.dtype, wide_type(search.dtype)
    squares, right = np.zeros(0), xp.zeros((search.size, 0), search.basis_type(count))

    def judge(values: Array, top: float, rounding: Array) -> tuple[Array, int]:
        """The residuals to reach, and how many of these values can then be kept."""
        first = squares.max(initial=max(top, 0))
        limits = AIM * contract.allowed_squared(values, first, goal.tol, dtype)
        # Rounding in Aᴴ·t, in t = A·v (which still holds the levels set aside), and in `eigh`.
        noise = epsilon(dtype) * (2 * rounding + (first * top / rows) ** 0.5)
        noise += 2 * epsilon(wide) * top
        if (2 * noise <= limits).all():
            return limits, len(values)
        # What is left in a vector that is set aside becomes the noise of the next level.
        kept = max(1, int((values >= LEVEL * top).sum()))
        limits = np.maximum(limits, noise)
        limits[:kept] = 2 * epsilon(dtype) * top
        return limits, kept

    def targets(values: Array, top: float, rounding: Array) -> Array:
        # Each look at the values also revises what the next route would cost.
        is_faint = values[-1] < FAINT * squares.max(initial=top)
        search.patience = goal.patience * (FAINT_PATIENCE if is_faint else 1)
        return judge(values, top, rounding)[0]

    while len(squares) < count:
        pairs = search.leading(count - len(squares), "largest", targets, right, start)
        start = None
        _, kept = judge(pairs.values, pairs.top, pairs.rounding)
        squares = np.concatenate([squares, pairs.values[:kept]])
        right = xp.concatenate([right, pairs.vectors[:, :kept]], axis=1)
    return squares, right, pairs.misfit
