"""How the iteration runs on the CPU: on how many vectors at a time, and what it keeps."""

from functools import cache

import numpy as np

from gpusvd.arrays import epsilon
from gpusvd.backends import cpu, sparse
from gpusvd.dispatch.request import Request
from gpusvd.operands.stored import MOST_BLOCK_BYTES
from gpusvd.solvers import krylov
from gpusvd.solvers.types import Pace

USUAL, WIDE, NARROW = 8, 16, 4
# While reading sets a pass's time, more vectors cost little and save passes.
SLOW_WIDTH = 64
# In single precision the last of this many values crowd within the tolerance. A narrow block would
# take them for copies, and start again.
MANY = 64
# For up to this many values, a sparse matrix needs hardly more steps with a narrower block.
FEW = 16
# With up to this many entries for each of a vector's, a product costs less than the basis does.
CHEAP_LINE = 300
# A pass over this much takes long enough that more, but cheaper, steps repay their overhead.
LONG_PASS_BYTES = 1 << 28
# Longer vectors leave the cache, where a sparse pass takes as long as the block is wide.
CACHED_LENGTH = 32_768
# A matrix up to this size stays in the cache, where one vector costs a fifth of what eight do.
CACHED_ENTRIES = 1 << 22
# The largest centred or converted copy to make.
COPY_BYTES = 1 << 24
# The most that products may take, as a share of the matrix and in all.
KEPT_SHARE, KEPT_BYTES = 1 / 12, 1 << 27
# A filter's products may go through this many entries for each row of the basis, in one step.
DEGREE_ENTRIES, MOST_DEGREE = 400, 60
# The step after it takes all k vectors at once, in this many copies, which may have this size.
FILTER_COPIES, FILTER_BYTES = 10, 1 << 30


def pace_for(request: Request, rows: int, columns: int, wants_left: bool) -> Pace:
    """The pace for the matrix, and its left vectors, as the solver sees them."""
    is_single = request.dtype.itemsize == 4
    width = WIDE if is_single and _has_wide_vectors() else USUAL
    if request.block_bytes is not None:
        # The basis has about 12 times as many. It should take the room of two blocks at most.
        fitting = min((request.block_bytes or MOST_BLOCK_BYTES) // (48 * columns), columns // 16)
        return Pace(max(width, min(SLOW_WIDTH, fitting // 16 * 16)))
    if request.storage == "dense":
        pace = _dense_pace(request, rows, columns, width)
        return pace._replace(kept=_kept(request, rows, columns, pace.width) * wants_left)
    return Pace(_sparse_width(request, columns), degree=_most_degree(request, columns))


def copied_bytes(request: Request) -> int:
    """What it takes to hold a matrix as one array of its working type."""
    return request.needs_copy * request.shape[-2] * request.shape[-1] * request.dtype.itemsize


def _dense_pace(request: Request, rows: int, columns: int, width: int) -> Pace:
    goal, dtype, entries, copy = request.goal, request.dtype, rows * columns, copied_bytes(request)
    may_hold = request.memory is None and copy <= COPY_BYTES
    # BLAS sums a whole column in one run, and the tolerance must cover the rounding of that.
    is_lax = goal.tol >= rows * epsilon(dtype) / 8
    if may_hold and is_lax and goal.k == 1 and goal.share is None and entries <= CACHED_ENTRIES:
        return Pace(1, True)
    if dtype == np.float32 and (goal.k or 0) >= MANY:
        width = WIDE
    is_long = request.task == "svd" and entries * request.itemsize >= LONG_PASS_BYTES
    if dtype == np.float64 and is_long and (goal.k or 0) < MANY and not _has_wide_vectors():
        width = NARROW  # arithmetic would set the time of a wider pass
    # Outside the kernels, centring takes as long as the products do.
    return Pace(width, may_hold and copy > 0 and entries < cpu.KERNEL_ENTRIES)


def _sparse_width(request: Request, columns: int) -> int:
    """For a sparse matrix or an operator. The cheaper a product, the less a wide block repays."""
    goal, is_single = request.goal, request.dtype.itemsize == 4
    count = goal.k if goal.k and goal.share is None else MANY
    is_cheap = request.stored <= CHEAP_LINE * columns
    has_kernel = request.storage == "sparse" and sparse.is_large_job(request.stored, request.shape)
    if not is_single:  # in single precision, rounding keeps one vector from telling near ties
        if count == 1 and is_cheap and (request.task == "eigh" or not has_kernel):
            return 1
        return NARROW if count <= FEW or (is_cheap and count < MANY) else USUAL
    if is_cheap and count < MANY:
        return NARROW if count <= FEW else USUAL
    # The kernel reads a cache line of vectors for each entry, however many of them count.
    return WIDE if has_kernel and columns <= CACHED_LENGTH and count > FEW else USUAL


def _most_degree(request: Request, columns: int) -> int:
    """An operator's products may be dear, so only a sparse matrix's are spent to save steps."""
    size = FILTER_COPIES * (request.goal.k or columns) * columns * request.dtype.itemsize
    if request.storage != "sparse" or request.memory or size > FILTER_BYTES:
        return 1
    products = 2 if request.task == "svd" else 1
    return int(min(DEGREE_ENTRIES * columns / (products * request.stored + 1), MOST_DEGREE))


def _kept(request: Request, rows: int, columns: int, width: int) -> int:
    """The products of a whole basis, if they are small beside the matrix and save a long pass."""
    goal, size = request.goal, request.dtype.itemsize
    if request.task != "svd" or request.memory or goal.k is None or goal.share is not None:
        return 0
    count = krylov.basis_size(goal.k, width)
    is_small = (rows + columns) * count <= min(rows * columns * KEPT_SHARE, KEPT_BYTES / size)
    return count if is_small and rows * columns > CACHED_ENTRIES else 0


@cache
def _has_wide_vectors() -> bool:
    """Whether the CPU has AVX-512. NumPy is asked, since a small job must not load Numba."""
    extensions = np.show_config("dicts")["SIMD Extensions"]
    names = (*extensions.get("baseline", ()), *extensions.get("found", ()))
    return any(name.startswith(("AVX512", "X86_V4")) for name in names)
