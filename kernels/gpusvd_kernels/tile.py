"""Tiles: tuples of vectors that stay in registers through a matrix product's inner loop."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpusvd_kernels.jit import VECTOR_BITS
from gpusvd_kernels.vector import INT32, INT64, Emitter, Vector, emits, primitive

# Rows, and registers per row, of the tile that fills most of the register file of AVX-512,
# AVX2 and NEON. LLVM compiles a vector to scalars unless its length is a power of two.
ROWS, REGISTERS = {512: (8, 2), 256: (4, 2), 128: (4, 4)}[VECTOR_BITS]


@primitive
def repeat(_: Any, vector: Any, rows: Any) -> Any:
    """A tile of a constant number of copies of `vector`."""
    kind = types.UniTuple(vector, rows.literal_value)

    def body(e: Emitter, value: Any, _: Any) -> Any:
        return e.context.make_tuple(e.builder, kind, [value] * kind.count)

    return emits(kind(vector, rows), body)


def _multiply_add(e: Emitter, left: Any, right: Any, total: Any) -> Any:
    """A lane of integers holds two numbers from `store_interleaved`, and adds two products."""
    if total.type.element != INT32:
        return e.math("fmuladd", left, right, total)
    # LLVM knows this for pmaddwd, or with VNNI for vpdpwssd.
    b, count = e.builder, 2 * total.type.count
    halves, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(INT32, count)
    both = b.mul(*(b.sext(b.bitcast(x, halves), wide) for x in (left, right)))
    return b.add(total, b.add(*(e.shuffle(both, both, [*range(i, count, 2)]) for i in (0, 1))))


@primitive
def store_interleaved(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Write two vectors of small whole numbers as one, if the array is of int32."""

    def body(e: Emitter, values: Any, at: Any, *vectors: Any) -> None:
        if array.dtype == types.int32:
            b, kind = e.builder, ir.VectorType(INT32, first.lanes)
            low, high = (b.fptosi(x, kind) for x in vectors)
            both = b.or_(b.and_(low, ir.Constant(kind, 0xFFFF)), b.shl(high, ir.Constant(kind, 16)))
            e.write(array, values, at, both)

    return emits(types.none(array, types.int64, first, second), body)


def _adder(group: int) -> Callable[..., Any]:
    def typer(_: Any, tile: Any, array: Any, index: Any, step: Any, vector: Any) -> Any:
        picks = [lane % group for lane in range(vector.lanes)]

        def body(e: Emitter, rows: Any, values: Any, at: Any, gap: Any, right: Any) -> Any:
            b = e.builder
            for i in range(tile.count):
                entries = e.read(array, values, b.add(at, b.mul(gap, INT64(i))), group)
                left = e.shuffle(entries, entries, picks)
                row = _multiply_add(e, left, right, b.extract_value(rows, i))
                rows = b.insert_value(rows, row, i)
            return rows

        return emits(tile(tile, array, types.int64, types.int64, vector), body)

    return primitive(typer)


#: The tile with `array[index + i * step] * vector` added to each row i. With `add_pairs`, the odd
#: lanes take the array's next entry instead.
add_outer, add_pairs = _adder(1), _adder(2)


@primitive
def pair_sums(_: Any, tile: Any) -> Any:
    """The tile of half the width, in which each even lane has been added to the next."""
    lanes = tile.dtype.lanes
    kind = types.UniTuple(Vector(tile.dtype.dtype, lanes // 2), tile.count)

    def body(e: Emitter, rows: Any) -> Any:
        sums = [
            e.builder.fadd(*(e.shuffle(row, row, list(range(i, lanes, 2))) for i in (0, 1)))
            for row in cgutils.unpack_tuple(e.builder, rows)
        ]
        return e.context.make_tuple(e.builder, kind, sums)

    return emits(kind(tile), body)


@primitive
def add_tile(_: Any, array: Any, index: Any, step: Any, tile: Any) -> Any:
    """Add each row i to the entries from `array[index + i * step]` on, in the array's precision."""

    def body(e: Emitter, values: Any, at: Any, gap: Any, rows: Any) -> None:
        b = e.builder
        for i in range(tile.count):
            start = b.add(at, b.mul(gap, INT64(i)))
            row = e.convert(b.extract_value(rows, i), tile.dtype.dtype, array.dtype)
            e.write(array, values, start, b.fadd(e.read(array, values, start, row.type.count), row))

    return emits(types.none(array, types.int64, types.int64, tile), body)


@primitive
def transpose_square(
    _: Any, source: Any, start: Any, step: Any, target: Any, target_start: Any, target_step: Any
) -> Any:
    """Write the transpose of a square that is one register wide. It may replace the square."""
    size = VECTOR_BITS // source.dtype.bitwidth
    half, low = size // 2, [i // 2 + size * (i % 2) for i in range(size)]
    picks = (low, [i + half for i in low])

    def body(e: Emitter, old: Any, at: Any, gap: Any, new: Any, new_at: Any, new_gap: Any) -> None:
        b = e.builder
        rows = [e.read(source, old, b.add(at, b.mul(gap, INT64(i))), size) for i in range(size)]
        for _ in range(size.bit_length() - 1):  # log2(size) perfect shuffles make a transpose
            rows = [e.shuffle(rows[i], rows[i + half], p) for i in range(half) for p in picks]
        for i, row in enumerate(rows):
            e.write(target, new, b.add(new_at, b.mul(new_gap, INT64(i))), row)

    index = types.int64
    return emits(types.none(source, index, index, target, index, index), body)
