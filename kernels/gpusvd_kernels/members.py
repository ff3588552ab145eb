"""What the stacked kernels share: members into lanes and out, scaling, signs, and threads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpusvd_kernels import arithmetic as z
from gpusvd_kernels import pool
from gpusvd_kernels import vector as v
from gpusvd_kernels.grid import REGISTERS, Grid, Layout, empty_sum, lane_count, reals, zero
from gpusvd_kernels.jit import inline, stage
from gpusvd_kernels.source import Array, aligned, round_up
from gpusvd_kernels.tile import transpose_square

# Entries of the input and the results that one call of a kernel handles. Ctrl-C acts between calls.
SLAB_ENTRIES = 1 << 19


class Job(NamedTuple):
    """What is asked of a stacked kernel."""

    #: The type to compute in, and of the vectors.
    dtype: np.dtype[Any]
    vectors: bool
    #: Whether small values are wanted to relative accuracy.
    relative: bool
    #: For the sign rule: entries this close to the largest, relatively, tie with it.
    tie: float
    #: The loss of orthogonality, or of symmetry, above which a member fails.
    allowed: float
    threads: int


class Limits(NamedTuple):
    """The numbers that a kernel needs for a job."""

    epsilon: float
    tiny: float
    #: Each member's largest entry is brought to this size: as high as fourth powers allow, which
    #: leaves the most room below.
    peak: float
    relative: bool
    tie: float
    allowed: float


def port(shape: tuple[int, int], dtype: DTypeLike) -> Layout:
    """A grid that is stored by rows, as members are, for `read` and `write`."""
    (rows, columns), lanes = shape, lane_count(dtype)
    values = aligned(round_up(rows * columns, lanes) * lanes, dtype)
    return Layout(values, rows, columns, columns * lanes, lanes)


def share_out(
    call: Callable[..., None],
    new_room: Callable[[], Any],
    stack: Array,
    results: list[Array],
    job: Job,
) -> None:
    """Run `call(limits, room, stack, *results)` on flat slabs.

    A room holds the grids that one thread works in.
    """
    count, dtype, threads, info = len(stack), job.dtype, job.threads, np.finfo(job.dtype)
    peak = 2.0 ** (info.maxexp // 4 - 12)
    # A number of another type would compile the kernel again.
    tie, allowed = float(job.tie), float(job.allowed)
    limits = Limits(float(info.eps), float(info.tiny), peak, job.relative, tie, allowed)
    entries = sum(array[0].size for array in (stack, *results))
    slab = round_up(min(SLAB_ENTRIES // entries + 1, -(-count // (4 * threads))), lane_count(dtype))
    slabs = -(-count // slab)
    rooms = [new_room() for _ in range(min(threads, slabs))]

    def work(first: int, last: int) -> None:
        members, room = slice(first * slab, last * slab), rooms.pop()
        source = np.require(stack[members], dtype, ["C", "A"]).reshape(-1)
        source.flags.writeable = False
        call(limits, room, source, *(array[members].reshape(-1) for array in results))
        rooms.append(room)

    pool.fold(work, lambda *_: None, slabs, 1, threads, 16)


@stage
def read(members: Array, first: int, grid: Grid) -> None:
    """Fill the lanes of a `port` from member `first` on. Lanes past the last member repeat it."""
    stack, values, lanes = reals(members), reals(grid.values), v.lanes(zero(grid))
    size = grid.rows * grid.columns * (members.itemsize // stack.itemsize)
    side = lanes // REGISTERS
    # Whole squares reach into the following members, so the last ones are moved entry by entry.
    if (first + lanes) * size + side <= len(stack):
        for lane in range(0, lanes, side):
            for entry in range(0, size, side):
                at = (first + lane) * size + entry
                transpose_square(stack, at, size, values, entry * lanes + lane, lanes)
    else:
        for lane in range(lanes):
            at = min((first + lane) * size, len(stack) - size)
            for entry in range(size):
                values[entry * lanes + lane] = stack[at + entry]


@stage
def write(grid: Grid, members: Array, first: int) -> None:
    """The reverse of `read`. It may spoil later members, so go through a stack in order."""
    stack, values, lanes = reals(members), reals(grid.values), v.lanes(zero(grid))
    size = grid.rows * grid.columns * (members.itemsize // stack.itemsize)
    side = lanes // REGISTERS
    if (first + lanes) * size + side <= len(stack):
        for lane in range(0, lanes, side):
            for entry in range((size - 1) // side * side, -1, -side):
                at = (first + lane) * size + entry
                transpose_square(values, entry * lanes + lane, lanes, stack, at, size)
    else:
        for lane in range(min(lanes, len(stack) // size - first)):
            for entry in range(size):
                stack[(first + lane) * size + entry] = values[entry * lanes + lane]


@stage
def copy(source: Grid, target: Grid) -> None:
    """target = source."""
    for j in range(source.columns):
        for i in range(source.rows):
            target[i, j] = source[i, j]


@inline
def balance(a: Grid, limits: Limits) -> tuple[Any, Any]:
    """Scale each member by limits.peak / unit. Returns the unit and the new squared norm.

    NaN and infinity make the norm NaN.
    """
    peak = squares = zero(a)
    for i in range(a.rows):
        for j in range(a.columns):
            peak = v.larger_magnitude(peak, z.larger_part(a[i, j]))
    unit = z.if_greater(peak, limits.tiny, v.power_of_two(peak), limits.tiny)
    gain = 1 / unit
    for i in range(a.rows):
        for j in range(a.columns):
            x = a[i, j] * gain * limits.peak
            a[i, j], squares = x, z.add_square(x, squares)
    return unit, squares


@stage
def settle_signs(right: Grid, left: Grid, tie: float) -> None:
    """Make the largest entry of each column of `right` positive, keeping left·rightᵀ."""
    for j in range(right.columns):
        peak, pivot = zero(right), empty_sum(right)
        for i in range(right.rows):
            peak = v.larger_magnitude(peak, z.magnitude(right[i, j]))
        near = peak * (1 - tie)
        for i in range(right.rows - 1, -1, -1):
            pivot = z.if_greater(near, z.magnitude(right[i, j]), pivot, right[i, j])
        sign = z.phase(pivot)
        for i in range(right.rows):
            right[i, j] *= z.conj(sign)
        if j < left.columns:
            for i in range(left.rows):
                left[i, j] *= sign
