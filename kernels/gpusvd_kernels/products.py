"""A·V, Aᵀ·U and the fused Aᵀ·(A·V), which reads A once, for a few columns V or U."""

import threading
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from gpusvd_kernels import pool
from gpusvd_kernels import vector as v
from gpusvd_kernels.jit import inline, kernel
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
from gpusvd_kernels.tile import REGISTERS, ROWS, add_pairs, add_tile, pair_sums, repeat

# Sums along a row are taken in runs of this length, so that their rounding does not grow with it.
RUN = 128
# Steps of a tile for each prefetch, which would slow a small tile if it came with every one.
PACE = 16 // (ROWS * REGISTERS)
PACKED_BYTES = 1 << 17
# Sums in the working precision are moved to float64 after this many packings.
PACKINGS_PER_SLAB = 64
# The least to pack of a column that is contiguous; shorter runs waste memory bandwidth.
RUN_BYTES = 256

# Rows to multiply by: an array, their first index in it, the index's step per row and per column
# (between panels), and the numbers of rows and of padded columns.
Rows = tuple[Array, int, int, int, int, int]


@inline
def _times(rows: Rows, used: int, right: Array, middle: Array, span: int, cursor: Cursor) -> Cursor:
    """middle = rows·right, with `span` columns. `right` is zero beyond `used` rows.

    Two columns of the rows are taken at a time, so that half a panel of vectors fills a tile.
    """
    packed, first, row_step, column_step, height, columns = rows
    zero = v.zeros(packed, REGISTERS)
    width, half = v.lanes(zero), v.lanes(zero) // 2
    middle[:] = 0
    for run in range(0, used, RUN):
        for strip in range(0, span, half):
            for row in range(0, height, ROWS):
                tile = repeat(zero, ROWS)
                for left in range(run, min(run + RUN, used), width):
                    right_at = strip * columns + left * half
                    at = first + left * column_step + row * row_step
                    for j in range(0, min(width, used - left), 2 * PACE):
                        for i in range(0, 2 * PACE, 2):
                            pairs = v.load(right, right_at + (j + i) * half, zero)
                            tile = add_pairs(tile, packed, at + j + i, row_step, pairs)
                        cursor = prefetch(cursor)
                add_tile(middle, row * span + strip, span, pair_sums(tile))
    return cursor


@inline
def _add_adjoint(rows: Rows, middle: Array, span: int, out: Array, cursor: Cursor) -> Cursor:
    """out += middleᵀ·rows."""
    packed, first, row_step, column_step, height, columns = rows
    tile = repeat(v.zeros(packed, REGISTERS), ROWS)
    width = v.lanes(tile[0])
    for left in range(0, columns, width):
        for i in range(0, span, ROWS):
            out_at, at = left * span + i * width, first + left * column_step
            cursor = add_product(
                out, out_at, tile, middle, i, span, packed, at, row_step, height, cursor, PACE
            )
    return cursor


@inline
def _write_rows(middle: Array, span: int, tall: Array, top: int, height: int) -> None:
    """Whole vectors spill into the next rows, which are written later. The last rows go singly."""
    zero, count = v.zeros(middle, 1), tall.shape[1]
    whole = max(0, height - (v.lanes(zero) + count - 1) // count)
    for row in range(whole):
        for j in range(0, count, v.lanes(zero)):
            v.store(tall, (top + row) * count + j, v.load(middle, row * span + j, zero))
    for row in range(whole, height):
        for j in range(count):
            tall[top + row, j] = middle[row * span + j]


@kernel
def _sweep(
    source: Source,
    start: int,
    stop: int,
    packed: Array,
    readable: tuple[Array, Array],
    depth: int,
    right: Array,
    middle: Array,
    tall: Array,
    out: Array,
) -> None:
    """Form rows of A·right and put them in `tall`, or else take them from it; add Aᵀ·them to `out`.

    An empty array leaves out its step. `readable` is a read-only view of `packed`, and
    the source's values if they can be multiplied where they are, or else nothing.
    """
    span, columns = len(middle) // depth, len(packed) // (depth + 1)
    width = v.lanes(v.zeros(packed, REGISTERS))
    steps = max(1, (len(right) + len(out)) * depth // (PACE * ROWS * width))
    for top in range(start, stop, depth):
        height = min(depth, stop - top)
        # In place, whole tiles reach into the following rows, so the last rows are always packed.
        if (top + depth - 1) * source.line_step + columns <= len(readable[1]) > 0:
            rows = (readable[1], top * source.line_step, source.line_step, 1, height, columns)
        else:
            pack(source, top, height, packed, depth)
            rows = (readable[0], 0, width, depth + 1, height, columns)
        cursor = start_prefetch(source, top + depth, depth, steps)
        if len(right):
            cursor = _times(rows, source.columns, right, middle, span, cursor)
        else:
            for row in range(height):
                for j in range(tall.shape[1]):
                    middle[row * span + j] = tall[top + row, j]
        if len(out):
            _add_adjoint(rows, middle, span, out, cursor)
        if len(right) and len(tall):
            _write_rows(middle, span, tall, top, height)


def _depth(source: Source) -> int:
    """Rows to pack at once: few enough to stay in cache, yet whole cache lines of each column."""
    fit = PACKED_BYTES // (source.columns * source.shift.itemsize)
    run = max(RUN_BYTES // source.shift.itemsize, 64 // source.values.itemsize)
    least = run if source.by_columns else 16 if fit >= 8 else 2 * ROWS
    return min(max(least, min(256, fit // 16 * 16)), round_up(source.rows, 16))


def _paired(right: Array, height: int, span: int, dtype: DTypeLike) -> Array:
    """`right`, padded with zeros, in strips of half a panel whose rows are interleaved in pairs."""
    flat, half = aligned(height * span, dtype), panel_width(dtype) // 2
    for index, strip in enumerate(flat.reshape(-1, height // 2, half, 2)):
        for parity in (0, 1):
            part = right[parity::2, index * half : (index + 1) * half]
            strip[: len(part), : part.shape[1], parity] = part
    return flat


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _needs_packing(source: Source, right: Array | None) -> bool:
    is_plain = source.values.dtype == source.shift.dtype and len(source.shift) == 0
    in_rows = not source.by_columns and source.step == 1 and source.line_step >= source.columns
    # A last step would take what follows the row times zero, and so a NaN there too.
    overruns = right is not None and source.columns % (2 * PACE) > 0
    return not (is_plain and in_rows) or overruns


def _run(
    source: Source, right: Array | None, tall: Array | None, threads: int, summed: bool = True
) -> Array:
    """Run `_sweep` over all rows. Returns its `out` if that is `summed`, or else `tall`."""
    dtype, depth = source.shift.dtype, _depth(source)
    width = panel_width(dtype)
    count = next(array.shape[1] for array in (right, tall) if array is not None)
    columns, span = round_up(source.columns, width), round_up(count, max(width // 2, ROWS))
    strips = aligned(0, dtype) if right is None else _paired(right, columns, span, dtype)
    sums = columns * span * summed
    rows = np.empty((0, 0), dtype) if tall is None else tall
    in_place = _read_only(np.empty(0, dtype)) if _needs_packing(source, right) else source.values

    @cache
    def buffers(_thread: int) -> tuple[Array, Array]:
        return panel_buffer(source, depth), aligned(depth * span, dtype)

    def work(start: int, stop: int) -> Array:
        packed, middle = buffers(threading.get_ident())
        out = aligned(sums, dtype)
        readable = (_read_only(packed), in_place)
        _sweep(source, start, stop, packed, readable, depth, strips, middle, rows, out)
        return out.astype(np.float64, copy=False)

    slab = depth * PACKINGS_PER_SLAB
    shares = min(10, source.rows // (slab * threads) + 1)
    total = pool.fold(work, np.ndarray.__iadd__, source.rows, slab, threads, shares)
    buffers.cache_clear()
    return from_panels(total, span, width)[:count, : source.columns].T if sums else rows


def times(source: Source, right: Array, threads: int) -> Array:
    """A·right, in the source's working precision."""
    tall = np.empty((source.rows, right.shape[1]), source.shift.dtype)
    return _run(source, right, tall, threads, summed=False)


def transpose_times(source: Source, left: Array, threads: int) -> Array:
    """Aᵀ·left, in float64."""
    return _run(source, None, np.require(left, source.shift.dtype, ["C", "W"]), threads)


def normal_times(source: Source, right: Array, threads: int, product: Array | None = None) -> Array:
    """Aᵀ·(A·right), in float64. A·right goes into `product`, which must be contiguous by rows."""
    return _run(source, right, product, threads)
