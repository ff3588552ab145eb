"""Grids: matrices whose entries are vectors. In a kernel, `grid[i, j]` reads or writes one.

For a stack, each lane holds another matrix, so scalar algorithms run on all lanes with no shuffles.
For one large matrix, an entry is a short run of a column.
"""

import operator
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import DTypeLike

from gpusvd_kernels import vector as v
from gpusvd_kernels.jit import VECTOR_BITS, inline
from gpusvd_kernels.source import Array, aligned, register_lanes

# Two registers for each entry hide part of the latency of divisions and square roots.
REGISTERS = 2

#: A `Layout` inside a kernel, where it is indexed as a matrix.
Grid = Any


class Layout(NamedTuple):
    """Entry (i, j) is the vector from `values[i * down + j * across]` on."""

    values: Array
    rows: int
    columns: int
    down: int
    across: int


def lane_count(dtype: DTypeLike) -> int:
    """Numbers in one entry."""
    return REGISTERS * register_lanes(dtype)


def new_grid(shape: tuple[int, int], dtype: DTypeLike) -> Layout:
    """Zeros, stored by columns. An odd length keeps the columns off each other's cache sets."""
    (rows, columns), lanes = shape, lane_count(dtype)
    across = (rows | 1) * lanes
    return Layout(aligned(columns * across, dtype), rows, columns, lanes, across)


def _entry_type(grid: Any) -> v.Vector | None:
    if getattr(grid, "instance_class", None) is not Layout:
        return None
    return v.Vector(grid[0].dtype, REGISTERS * VECTOR_BITS // grid[0].dtype.bitwidth)


def _place(e: v.Emitter, signature: Any, grid: Any, index: Any) -> tuple[Any, Any, Any]:
    """The type and value of a grid's array, and where an entry starts in it."""
    b, kinds = e.builder, signature.args
    # Loops over entries are short. Unrolling them gains nothing, and doubles the time to compile.
    b.function.attributes.add("optsize")
    values, rows, columns, down, across = cgutils.unpack_tuple(b, grid)
    pairs = zip(cgutils.unpack_tuple(b, index), kinds[1], strict=True)
    i, j = (e.context.cast(b, value, kind, types.int64) for value, kind in pairs)
    if e.context.enable_boundscheck:
        cgutils.do_boundscheck(e.context, b, i, rows)
        cgutils.do_boundscheck(e.context, b, j, columns)
    return kinds[0][0], values, b.add(b.mul(i, down), b.mul(j, across))


def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    e = v.Emitter(context, builder)
    return e.read(*_place(e, signature, *values), signature.return_type.lanes)


def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    e, like = v.Emitter(context, builder), _entry_type(signature.args[0])
    assert like is not None
    e.write(*_place(e, signature, *values[:2]), e.spread(values[2], signature.args[2], like))
    return context.get_dummy_value()


type_callable(operator.getitem)(lambda _: lambda grid, index: _entry_type(grid))
type_callable(operator.setitem)(lambda _: lambda grid, index, x: _entry_type(grid) and types.none)
lower_builtin(operator.getitem, types.NamedTuple, types.BaseTuple)(_get)
lower_builtin(operator.setitem, types.NamedTuple, types.BaseTuple, types.Any)(_set)


@v.primitive
def zero(_: Any, grid: Any) -> Any:
    """An entry of zeros."""
    kind: Any = _entry_type(grid)
    return v.emits(kind(grid), lambda e, _: e.context.get_constant_null(kind))


@v.primitive
def transposed(_: Any, grid: Any) -> Any:
    """The same entries with rows and columns exchanged."""

    def body(e: v.Emitter, value: Any) -> Any:
        parts = cgutils.unpack_tuple(e.builder, value)
        return e.context.make_tuple(e.builder, grid, [parts[i] for i in (0, 2, 1, 4, 3)])

    return v.emits(grid(grid), body)


@inline
def dot(a: Grid, p: int, b: Grid, q: int, start: int) -> Any:
    """The sum of a[i, p]·b[i, q] from row `start` on, lane by lane."""
    even = odd = zero(a)
    i = start
    while i + 1 < a.rows:
        even = v.fma(a[i, p], b[i, q], even)
        odd = v.fma(a[i + 1, p], b[i + 1, q], odd)
        i += 2
    if i < a.rows:
        even = v.fma(a[i, p], b[i, q], even)
    return even + odd
