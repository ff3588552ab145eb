"""The steps that all dense kernels share: pack a few rows, and multiply by them.

Packed rows are centred, scaled and converted, and lie in panels one tile wide. Each panel has
`depth + 1` rows; the spare one keeps the panels off each other's cache sets. Columns past the
matrix's edge hold finite numbers that no result depends on.
"""

from typing import Any

from gpusvd_kernels import arithmetic as z
from gpusvd_kernels import vector as v
from gpusvd_kernels.jit import inline
from gpusvd_kernels.source import Array, Source
from gpusvd_kernels.tile import REGISTERS, add_outer, add_tile, transpose_square

# Where prefetching has got to: the address, the end of its run, and the fixed advance per step,
# length of a run and distance between runs, all in bytes.
Cursor = tuple[int, int, int, int, int]
# Rows that are packed side by side. Many more would evict each other from the cache.
GROUP = 16


@inline
def _read(source: Source, line: int, place: int, count: int, like: Any) -> Any:
    index = source.origin + line * source.line_step + place * source.step
    if count >= v.lanes(like) and source.step == 1:
        x = v.load(source.values, index, like)
    else:
        x = v.load_some(source.values, index, source.step, count, like)
    if len(source.shift) == 0:
        return x
    if source.per_line:
        x -= source.shift[line]
        return z.fma(x, v.splat(source.factor[line], like), v.splat(source.rest[line], like))
    x -= v.load(source.shift, place, like)
    return z.fma(x, v.load(source.factor, place, like), v.load(source.rest, place, like))


@inline
def _pack_whole_panels(source: Source, top: int, height: int, packed: Array, depth: int) -> int:
    """Pack contiguous rows with their columns' terms in registers. Returns the columns done."""
    if source.step != 1 or source.per_line or len(source.shift) == 0:
        return 0
    like = v.zeros(packed, REGISTERS)
    width = v.lanes(like)
    whole: int = source.columns - source.columns % width
    for first in range(0, height, GROUP):
        for left in range(0, whole, width):
            shift, factor = v.load(source.shift, left, like), v.load(source.factor, left, like)
            rest = v.load(source.rest, left, like)
            for row in range(first, min(first + GROUP, height)):
                x = v.load(
                    source.values, source.origin + (top + row) * source.line_step + left, like
                )
                v.store(packed, left * (depth + 1) + row * width, z.fma(x - shift, factor, rest))
    return whole


@inline
def pack(source: Source, top: int, height: int, packed: Array, depth: int) -> None:
    """Pack `height` rows from row `top` on. `depth` is a multiple of a register's lanes."""
    like = v.zeros(packed, 1)
    lanes = v.lanes(like)
    width = REGISTERS * lanes
    if source.by_columns:
        for column in range(0, source.columns, lanes):
            corner = column // width * width * depth + column
            for row in range(0, height, lanes):
                for i in range(lanes):
                    x = like
                    if column + i < source.columns:
                        x = _read(source, column + i, top + row, height - row, like)
                    v.store(packed, corner + (row + i) * width, x)
                at = corner + row * width
                transpose_square(packed, at, width, packed, at, width)
    else:
        whole = _pack_whole_panels(source, top, height, packed, depth)
        for row in range(height):
            for left in range(whole, source.columns, width):
                for i in range(REGISTERS):
                    column = left + i * lanes
                    x = like
                    if column < source.columns:
                        x = _read(source, top + row, column, source.columns - column, like)
                    v.store(packed, left * depth + column + row * width, x)


@inline
def start_prefetch(source: Source, top: int, height: int, steps: int) -> Cursor:
    """A cursor that covers `height` rows from `top` on in about `steps` calls of `prefetch`.

    Packing waits on memory and multiplying does not, so the next rows are fetched meanwhile.
    """
    size = source.values.itemsize
    if source.by_columns:
        first, runs, run = top * source.step, source.columns, height * source.step * size
    else:
        first, runs, run = top * source.line_step, height, source.columns * source.step * size
    address = v.address(source.values, source.origin + first)
    advance = min(64, runs * (abs(run) + 64) // steps)
    return address, address + run + 63, advance, run + 63, source.line_step * size


@inline
def prefetch(cursor: Cursor) -> Cursor:
    """Prefetch one cache line and move on."""
    address, end, advance, run, gap = cursor
    v.prefetch(address)
    address += advance
    if address >= end:
        end += gap
        address = end - run
    return address, end, advance, run, gap


@inline
def add_product(
    out: Array,
    out_at: int,
    tile: Any,
    left: Array,
    left_at: int,
    left_step: int,
    packed: Array,
    packed_at: int,
    packed_step: int,
    height: int,
    cursor: Cursor,
    unroll: int,
) -> Cursor:
    """Add leftᵀ·packed, over `height` rows, to one tile of `out`. `tile` gives its shape.

    The cursor moves once per `unroll` rows, a constant. Above 2, `out` is prefetched too.
    """
    width = v.lanes(v.zeros(packed, REGISTERS))
    whole = height - height % unroll
    for first in range(0, whole, unroll):
        for i in range(unroll):
            right = v.load(packed, packed_at + (first + i) * packed_step, tile[0])
            tile = add_outer(tile, left, left_at + (first + i) * left_step, 1, right)
        cursor = prefetch(cursor)
        if unroll > 2:
            v.prefetch(v.address(out, out_at + 2 * first))
    for row in range(whole, height):
        right = v.load(packed, packed_at + row * packed_step, tile[0])
        tile = add_outer(tile, left, left_at + row * left_step, 1, right)
    add_tile(out, out_at, width, tile)
    return cursor
