"""Solvers for stacks of matrices. Each member is decomposed, checked, and given its signs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusvd.arrays import TINY, Array, epsilon, peaks, real_type, wide_type
from gpusvd.backends import Backend, home_of, move
from gpusvd.backends.jacobi import EVEN_ROWS
from gpusvd.errors import RouteError
from gpusvd.operands import operand_of
from gpusvd.operands.inputs import Input, require_finite
from gpusvd.operands.operand import Tally
from gpusvd.solvers import (
    SOLVERS,
    check,
    contract,
    direct,
    general,
    hermitian,
    jacobi,
    omissions,
    signs,
)
from gpusvd.solvers.types import Goal, Solution
from gpusvd_kernels import pool

ArraySolver = Callable[[Backend, Array, Goal], Solution]

# The lanes of the kernels hold 128 bytes for each real entry, and gain nothing on larger members.
MOST_LANE_ENTRIES = 1 << 16
MOST_LANE_COLUMNS = 96
# The kernels square entries twice, so they resolve nothing this far below a member's largest.
LANE_RANGE = 1e-120


def suits_lanes(shape: tuple[int, ...], full_matrices: bool) -> bool:
    """Whether the kernels, which hold one matrix in each vector lane, can take this stack."""
    n, m = sorted(shape[-2:])
    return n <= MOST_LANE_COLUMNS and m * (m if full_matrices else n) <= MOST_LANE_ENTRIES


def solve(
    task: str, method: str, backend: Backend, data: Input, goal: Goal, tally: Tally
) -> Solution:
    """The decomposition of every member, cut to k. The results live where the stack does."""
    if task == "eig":
        tally.passes += 1
        return general.stack_eig(backend, data, goal)
    *batch, rows, columns = data.array.shape
    stack = data._replace(array=data.array.reshape(-1, rows, columns))
    solver = _together if method in TOGETHER else _one_by_one
    try:
        found = solver(task, method, backend, stack, goal, tally)
    except np.linalg.LinAlgError:
        # Only the whole stack can say where a bad entry is.
        home = home_of(data.array)
        with home.session(data.array.shape):
            _checked_input(task, home, data, goal, with_finite=True)
        raise
    left, values, right = (
        None if a is None else a.reshape(*batch, *a.shape[1:]) for a in found[:3]
    )
    return Solution(left, values, right, found.residual)


def _together(
    task: str, method: str, backend: Backend, data: Input, goal: Goal, tally: Tally
) -> Solution:
    """Many members at once, each decomposed whole and then cut."""
    tally.passes += 1
    found = TOGETHER[method](task, backend, data, goal._replace(k=None))
    if goal.k is None:
        return found
    if task == "eigh":
        return direct.pick(home_of(found.values), found, goal.k, goal.which)
    omissions.in_order(found.values, descending=True)
    return found.select(slice(goal.k))


def _checked_input(
    task: str, backend: Backend, data: Input, goal: Goal, with_finite: bool = False
) -> Array:
    a = hermitian.checked(backend, data, goal.triangle).array if task == "eigh" else data.array
    if with_finite:
        require_finite(backend, a)
    return a


def _alone(task: str, solver: ArraySolver, backend: Backend, data: Input, goal: Goal) -> Solution:
    """Solve one member, or a few, with a solver that leaves the input and the signs to others."""
    dtype = backend.working_type(data.dtype)
    data = data._replace(array=move(data.array, backend).astype(dtype, copy=False))
    found = solver(backend, _checked_input(task, backend, data, goal), goal)
    found = Solution(found.left if goal.left else None, *found[1:])
    signs.apply(backend.xp, found)
    return found


def _store(whole: Solution, members: Any, part: Solution) -> float:
    for target, source in zip(whole[:3], part[:3], strict=True):
        if target is not None:
            target[members] = source
    return part.residual


def _room_for(backend: Backend, data: Input, goal: Goal) -> Solution:
    (count, rows, columns), empty = data.array.shape, backend.xp.empty
    size = goal.k or min(rows, columns)
    left, right = (
        empty((count, length, length if goal.full_matrices else size), data.dtype) if kept else None
        for length, kept in ((rows, goal.left), (columns, goal.right))
    )
    return Solution(left, empty((count, size), real_type(data.dtype)), right)


def _one_by_one(
    task: str, method: str, backend: Backend, data: Input, goal: Goal, tally: Tally
) -> Solution:
    """A solver for one large matrix, on each member in turn. The hardest one's passes count."""
    home, before, residual = home_of(data.array), tally.passes, 0.0
    whole = _room_for(home, data, goal)
    for index, member in enumerate(data.array):
        own, one = Tally(before), data._replace(array=member)
        one = one._replace(array=_checked_input(task, home, one, goal))
        found = SOLVERS[task][method](operand_of(backend, one, tally=own), goal)
        signs.apply(backend.xp, found)
        residual = max(residual, _store(whole, index, found.on(home)))
        tally.passes = max(tally.passes, own.passes)
    return whole._replace(residual=residual)


def _direct(task: str, backend: Backend, data: Input, goal: Goal) -> Solution:
    """LAPACK or cuSOLVER on slabs of members, which the CPU's threads share."""
    solver, stack = direct.array_svd if task == "svd" else direct.array_eigh, data.array
    threads, home = backend.stack_threads(stack.shape), home_of(stack)
    entries = max(stack.shape[1:]) ** 2 if goal.full_matrices else stack[0].size
    results = entries if goal.right else min(stack.shape[1:])
    slab = backend.members_at_once(entries * data.dtype.itemsize, results)
    if threads == 1 and len(stack) <= slab and home.place == backend.place:
        return _alone(task, solver, backend, data, goal)
    whole = _room_for(home, data, goal)

    def work(start: int, stop: int) -> float:
        part = _alone(task, solver, backend, data._replace(array=stack[start:stop]), goal)
        part = part.on(home)
        return _store(whole, slice(start, stop), part)

    return whole._replace(residual=pool.fold(work, max, len(stack), slab, threads))


def _jacobi(task: str, backend: Backend, data: Input, goal: Goal) -> Solution:
    """The kernels; and the solver for one matrix on each member that they fail or cannot take."""
    stack, solver = data.array, jacobi.array_svd if task == "svd" else jacobi.array_eigh
    if suits_lanes(stack.shape, goal.full_matrices):
        found, left_over = _in_lanes(task, data, goal)
    else:
        found, left_over = _room_for(backend, data, goal)._replace(residual=0.0), range(len(stack))
    if not goal.is_last and len(left_over) > len(stack) / 200:
        raise RouteError(f"the residuals of {len(left_over)} members were too large")
    residual = found.residual
    for member in left_over:
        part = _alone(task, solver, backend, data._replace(array=stack[member]), goal)
        residual = max(residual, _store(found, member, part))
    return found._replace(residual=residual)


def _in_lanes(task: str, data: Input, goal: Goal) -> tuple[Solution, Any]:
    """The results of the kernels, and the members that must be done again."""
    from gpusvd_kernels import stack_eigh, stack_svd
    from gpusvd_kernels.members import Job

    # Double precision has the range for all that single precision can hold.
    dtype = wide_type(data.dtype) if goal.relative else data.dtype
    limit, tie = check.MARGIN * contract.FULL * epsilon(data.dtype), signs.tie(data.dtype)
    job = Job(dtype, goal.right, goal.relative, tie, limit, pool.thread_count())
    if task == "svd":
        residuals, values, left, rows = stack_svd.svd(data.array, job, goal.full_matrices)
        right = (np.conjugate(rows, out=rows) if dtype.kind == "c" else rows).mT
    else:
        residuals, values, right = stack_eigh.eigh(data.array, job, goal.triangle)
    failed = np.flatnonzero(residuals > limit)
    residuals[failed] = 0
    if goal.relative:
        failed = np.union1d(failed, _beyond_the_lanes(data.array, values))
        failed = np.union1d(failed, _needing_pivots(data.array, values))
    vectors = (left if goal.left else None, right if goal.right else None)
    return Solution(vectors[0], values, vectors[1], float(residuals.max())), failed


def _beyond_the_lanes(stack: Array, values: Array) -> Any:
    """The members with both values and entries too small for the kernels to resolve."""
    sizes = abs(values)
    floors = sizes.max(axis=1) * LANE_RANGE
    doubtful = np.flatnonzero(sizes.min(axis=1) < floors)
    entries = abs(stack[doubtful].astype(wide_type(stack.dtype)))
    return doubtful[((entries > 0) & (entries < floors[doubtful, None, None])).any(axis=(1, 2))]


def _needing_pivots(stack: Array, values: Array) -> Any:
    """The long members whose small values may lie in small rows, which the kernels' QR blurs.

    It keeps the digits of a member that is well conditioned once its columns are of one size.
    """
    if stack.shape[1] == stack.shape[2]:
        return np.zeros(0, int)
    doubtful = np.flatnonzero(values[:, -1] < values[:, 0] / EVEN_ROWS)
    tall = (stack if stack.shape[1] > stack.shape[2] else stack.mT)[doubtful]
    rows = peaks(np, tall := tall.astype(wide_type(tall.dtype), copy=False), 2)
    is_graded = ((rows > 0) & (rows < rows.max(axis=1, keepdims=True) / EVEN_ROWS)).any(axis=1)
    is_graded &= np.isfinite(rows).all(axis=1)
    tall = tall[is_graded]
    even = np.linalg.svdvals(tall / np.maximum(peaks(np, tall, 1), TINY)[:, None])
    return doubtful[is_graded][even[:, -1] < even[:, 0] / EVEN_ROWS]


#: The methods that work on many members at once, and decompose each whole.
TOGETHER = {"direct": _direct, "jacobi": _jacobi}
