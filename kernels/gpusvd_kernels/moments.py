"""Column moments in one pass: sums and squares, or the whole of AᵀA with probes of its error."""

from typing import Any

import numpy as np

from gpusvd_kernels import arithmetic as z
from gpusvd_kernels import pool
from gpusvd_kernels import vector as v
from gpusvd_kernels.jit import VECTOR_BITS, inline, kernel
from gpusvd_kernels.panels import Cursor, add_product, pack, prefetch, start_prefetch
from gpusvd_kernels.source import (
    Array,
    Source,
    aligned,
    from_panels,
    panel_buffer,
    panel_width,
    round_up,
)
from gpusvd_kernels.tile import REGISTERS, ROWS, add_tile, repeat, store_interleaved

PROBES = 4
# The probes' products share a tile with a row of ones, or of roots, which gives the column sums.
SIDE = PROBES + 1
# At most 256 rows are summed in the working precision. For 8-bit integers that is exact in
# float32, since 256 * 255**2 < 2**24.
DEPTH = 256
UNROLL = 4
# Past this much memory for their sums, threads share out the columns of one sum instead.
SUMS_BYTES = 1 << 27


@inline
def _root(source: Source, row: int) -> float:
    return source.roots[row] if len(source.roots) else 1.0


@inline
def _weigh(source: Source, top: int, height: int, packed: Array, depth: int) -> None:
    """Multiply the packed rows by their roots."""
    like = v.zeros(packed, REGISTERS)
    width = v.lanes(like)
    for first in range(0, len(packed) if len(source.roots) else 0, (depth + 1) * width):
        for row in range(height):
            at = first + row * width
            v.store(packed, at, v.load(packed, at, like) * v.splat(source.roots[top + row], like))


@kernel
def _sweep_columns(
    source: Source, start: int, stop: int, packed: Array, depth: int, out: Array
) -> None:
    zero = v.zeros(packed, REGISTERS)
    width, columns = v.lanes(zero), len(out) // 3
    for top in range(start, stop, depth):
        height = min(depth, stop - top)
        pack(source, top, height, packed, depth)
        cursor = start_prefetch(source, top + depth, depth, depth * columns * REGISTERS // width)
        for left in range(0, columns, width):
            total, squares, peak = zero, zero, v.load(out, 2 * columns + left, zero)
            for row in range(height):
                root = v.splat(_root(source, top + row), zero)
                x = v.load(packed, left * (depth + 1) + row * width, zero) * root
                total, squares = z.fma(x, root, total), z.fma(x, x, squares)
                peak = v.larger_magnitude(peak, x)
                for _ in range(REGISTERS):
                    cursor = prefetch(cursor)
            add_tile(out, left, columns, (total, squares))
            v.store(out, 2 * columns + left, peak)


def column_moments(source: Source, threads: int) -> tuple[Array, Array, Array]:
    """Each column's sum, sum of squares and largest magnitude. The source is read as float64."""
    columns = round_up(source.columns, panel_width(np.float64))
    depth = 64 if source.by_columns or columns <= 256 else 16

    def work(start: int, stop: int) -> Array:
        out = aligned(3 * columns, np.float64)
        _sweep_columns(source, start, stop, panel_buffer(source, depth), depth, out)
        return out.reshape(3, columns)

    def merge(a: Array, b: Array) -> Array:
        return np.vstack([a[:2] + b[:2], np.maximum(a[2], b[2])])

    total = pool.fold(work, merge, source.rows, 64 * depth, threads)[:, : source.columns]
    return total[0], total[1], total[2]


@inline
def _add_dots(sums: Any, x: Any, probes: Array, at: int) -> Any:
    columns = len(probes) // PROBES
    return (
        z.fma(x, v.load(probes, at, x), sums[0]),
        z.fma(x, v.load(probes, at + columns, x), sums[1]),
        z.fma(x, v.load(probes, at + 2 * columns, x), sums[2]),
        z.fma(x, v.load(probes, at + 3 * columns, x), sums[3]),
    )


@inline
def _store_images(images: Array, row: int, sums: Any) -> None:
    at = row * SIDE
    images[at], images[at + 1] = v.lane_sum(sums[0]), v.lane_sum(sums[1])
    images[at + 2], images[at + 3] = v.lane_sum(sums[2]), v.lane_sum(sums[3])


@inline
def _add_probes(
    packed: Array, height: int, probes: Array, images: Array, side: Array, cursor: Cursor
) -> Cursor:
    """side += [packed·probes, 1]ᵀ·packed, all in float64."""
    zero = v.zeros(probes, 1)
    lanes, width = v.lanes(zero), v.lanes(v.zeros(packed, REGISTERS))
    columns = len(probes) // PROBES
    for row in range(0, height, 2):  # two rows make enough independent sums to hide FMA latency
        first = second = repeat(zero, PROBES)
        for left in range(0, columns, width):
            for j in range(0, width, lanes):
                at = left * (DEPTH + 1) + row * width + j
                first = _add_dots(first, v.load(packed, at, zero), probes, left + j)
                second = _add_dots(second, v.load(packed, at + width, zero), probes, left + j)
        _store_images(images, row, first)
        _store_images(images, row + 1, second)
    tile = repeat(v.zeros(probes, REGISTERS), SIDE)
    for left in range(0, columns, width):
        for j in range(0, width, v.lanes(tile[0])):
            at = left * (DEPTH + 1) + j
            cursor = add_product(
                side, left * SIDE + j, tile, images, 0, SIDE, packed, at, width, height, cursor, 1
            )
    return cursor


@inline
def _interleave(packed: Array, factors: Array, height: int) -> int:
    """Put two packed rows into each, in place, and return how many that leaves."""
    like = v.zeros(packed, REGISTERS)
    width = v.lanes(like)
    for first in range(0, len(packed), (DEPTH + 1) * width):
        v.store(packed, first + height * width, like)
        for row in range(0, height, 2):
            at = first + row * width
            upper, lower = v.load(packed, at, like), v.load(packed, at + width, like)
            store_interleaved(factors, first + row // 2 * width, upper, lower)
    return (height + 1) // 2


@kernel
def _sweep_gram(
    source: Source,
    start: int,
    stop: int,
    share: int,
    shares: int,
    packed: Array,
    factors: Array,
    interleaves: bool,
    probes: Array,
    images: Array,
    lower: Array,
    side: Array,
) -> None:
    """Add to every `shares`-th panel of the lower triangle of AᵀA; share 0 also adds to `side`.

    `factors` is `packed`, seen as int32 if the rows are to be interleaved.
    """
    tile = repeat(v.zeros(factors, REGISTERS), ROWS)
    width, columns = v.lanes(tile[0]), len(packed) // (DEPTH + 1)
    # Too low a count would send the cursor past the array, where each prefetch walks page tables.
    steps = (
        1 if share or len(probes) == 0 else DEPTH * columns // v.lanes(v.zeros(probes, REGISTERS))
    )
    for left in range(share * width, columns, shares * width):
        steps += DEPTH // UNROLL // (1 + interleaves) * ((source.columns - left + ROWS - 1) // ROWS)
    for top in range(start, stop, DEPTH):
        height = min(DEPTH, stop - top)
        pack(source, top, height, packed, DEPTH)
        _weigh(source, top, height, packed, DEPTH)
        cursor = start_prefetch(source, top + DEPTH, DEPTH, steps)
        if share == 0 and len(probes):
            for row in range(height):
                images[row * SIDE + PROBES] = _root(source, top + row)
            cursor = _add_probes(packed, height, probes, images, side, cursor)
        if interleaves:
            height = _interleave(packed, factors, height)
        for left in range(share * width, columns, shares * width):
            at = left * (DEPTH + 1)
            for i in range(left, source.columns, ROWS):
                i_at, out_at = i // width * width * DEPTH + i, left * columns + i * width
                cursor = add_product(
                    lower,
                    out_at,
                    tile,
                    factors,
                    i_at,
                    width,
                    factors,
                    at,
                    width,
                    height,
                    cursor,
                    UNROLL,
                )


@kernel
def _mirror(lower: Array, width: int, out: Array) -> None:
    """Fill the symmetric `out` from panels of its lower triangle."""
    size = len(out)
    columns = (size + width - 1) // width * width
    for left in range(0, size, width):
        for i in range(left, size):
            for j in range(left, min(left + width, i + 1)):
                out[i, j] = out[j, i] = lower[left * columns + i * width + j - left]


def gram(
    source: Source, probes: Array | None, threads: int, holds_bytes: bool = False
) -> tuple[Array, Array]:
    """AᵀA, and Aᵀ·[A·probes, 1] for `PROBES` columns of probes (zeros without), in float64.

    The second is computed in float64 throughout, so it measures the error of the first.
    A source that `holds_bytes` is read in float32, as whole numbers of at most 256 in size.
    """
    size, width = source.columns, panel_width(source.shift.dtype)
    columns = round_up(size, width)
    flat = aligned(0 if probes is None else PROBES * columns, np.float64)
    if probes is not None:
        flat.reshape(PROBES, columns)[:, :size] = probes.T
    row_threads = min(threads, max(1, SUMS_BYTES // (8 * columns**2)))
    shares = threads // row_threads
    # x86 multiplies twice as many 16-bit integers as floats in one instruction.
    interleaves = holds_bytes and VECTOR_BITS >= 256

    def work(start: int, stop: int) -> Array:
        sums = aligned(columns * (columns + SIDE), np.float64)
        lower, side = sums[: columns**2], sums[columns**2 :]

        def add_share(share: int) -> None:
            packed, images = panel_buffer(source, DEPTH), aligned(DEPTH * SIDE, np.float64)
            factors = packed.view(np.int32) if interleaves else packed
            arrays = (packed, factors, interleaves, flat, images)
            _sweep_gram(source, start, stop, share, shares, *arrays, lower, side)

        pool.run(add_share, range(shares))
        return sums

    # Each share of the rows has sums of its own to clear and add, so it needs many rows.
    pieces = min(8, source.rows // (row_threads * max(16 * columns, 4096)) + 1)
    sums = pool.fold(work, np.ndarray.__iadd__, source.rows, 128 * DEPTH, row_threads, pieces)
    full = np.empty((size, size))
    _mirror(sums, width, full)
    return full, from_panels(sums[columns**2 :], SIDE, width)[:, :size].T
