"""Grids: matrices whose entries are vectors. In a kernel, `grid[i, j]` reads or writes one.

For a stack, each lane holds another matrix, so scalar algorithms run on all lanes with no shuffles.
For one large matrix, an entry is a short run of a column. A complex entry holds the real parts of
all its lanes, and then the imaginary parts.
"""

import operator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import DTypeLike

from gpusvd_kernels import arithmetic as z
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


class Conjugated(Layout):
    """The same entries, conjugated as they are read and written."""


def lane_count(dtype: DTypeLike) -> int:
    """Numbers in one entry."""
    return REGISTERS * register_lanes(np.finfo(dtype).dtype)


def new_grid(shape: tuple[int, int], dtype: DTypeLike) -> Layout:
    """Zeros, stored by columns. An odd length keeps the columns off each other's cache sets."""
    (rows, columns), lanes = shape, lane_count(dtype)
    across = (rows | 1) * lanes
    return Layout(aligned(columns * across, dtype), rows, columns, lanes, across)


def _real_type(array: Any) -> Any:
    return getattr(array.dtype, "underlying_float", array.dtype)


def _entry_type(grid: Any) -> Any:
    if getattr(grid, "instance_class", None) not in (Layout, Conjugated):
        return None
    dtype = _real_type(grid[0])
    part = v.Vector(dtype, REGISTERS * VECTOR_BITS // dtype.bitwidth)
    return part if dtype == grid[0].dtype else z.Complex(part)


def _as_reals(e: v.Emitter, kind: Any, array: Any) -> tuple[Any, Any]:
    """The type and value of a flat array, with each complex number as two real ones."""
    if not isinstance(kind.dtype, types.Complex):
        return kind, array
    b, real = e.builder, kind.copy(dtype=_real_type(kind))
    old = e.context.make_array(kind)(e.context, b, array)
    new, size = e.context.make_array(real)(e.context, b), v.INT64(real.dtype.bitwidth // 8)
    data, shape = b.bitcast(old.data, new.data.type), [b.add(old.nitems, old.nitems)]
    e.context.populate_array(
        new, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None
    )
    return real, new._getvalue()


def _places(e: v.Emitter, signature: Any, grid: Any, index: Any) -> list[tuple[Any, Any, Any]]:
    """For each part of an entry: a real array's type and value, and where the part starts."""
    b, kinds = e.builder, signature.args
    # Loops over entries are short. Unrolling them gains nothing, and doubles the time to compile.
    b.function.attributes.add("optsize")
    values, rows, columns, down, across = cgutils.unpack_tuple(b, grid)
    pairs = zip(cgutils.unpack_tuple(b, index), kinds[1], strict=True)
    i, j = (e.context.cast(b, value, kind, types.int64) for value, kind in pairs)
    if e.context.enable_boundscheck:
        cgutils.do_boundscheck(e.context, b, i, rows)
        cgutils.do_boundscheck(e.context, b, j, columns)
    like, at = _entry_type(kinds[0]), b.add(b.mul(i, down), b.mul(j, across))
    array = _as_reals(e, kinds[0][0], values)
    if isinstance(like, v.Vector):
        return [(*array, at)]
    start = b.add(at, at)
    return [(*array, start), (*array, b.add(start, v.INT64(like.lanes)))]


def _as_stored(e: v.Emitter, grid: Any, parts: z.Parts) -> z.Parts:
    return z.conjugate(e, parts) if grid.instance_class is Conjugated else parts


def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    e, lanes = v.Emitter(context, builder), signature.return_type.lanes
    parts = [e.read(*place, lanes) for place in _places(e, signature, *values)]
    return z.join(e, _as_stored(e, signature.args[0], parts))


def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    e, like = v.Emitter(context, builder), _entry_type(grid := signature.args[0])
    parts = _as_stored(e, grid, z.padded(z.split(e, values[2], signature.args[2], like), like))
    for place, part in zip(_places(e, signature, *values[:2]), parts, strict=True):
        e.write(*place, part)
    return context.get_dummy_value()


type_callable(operator.getitem)(lambda _: lambda grid, index: _entry_type(grid))
type_callable(operator.setitem)(lambda _: lambda grid, index, x: _entry_type(grid) and types.none)
lower_builtin(operator.getitem, types.NamedTuple, types.BaseTuple)(_get)
lower_builtin(operator.setitem, types.NamedTuple, types.BaseTuple, types.Any)(_set)


@v.primitive
def zero(_: Any, grid: Any) -> Any:
    """A real entry of zeros."""
    kind = z.part_of(_entry_type(grid))
    return v.emits(kind(grid), lambda e, _: e.context.get_constant_null(kind))


@v.primitive
def empty_sum(_: Any, grid: Any) -> Any:
    """An entry of zeros that is complex if the grid is."""
    kind = _entry_type(grid)
    return v.emits(kind(grid), lambda e, _: e.context.get_constant_null(kind))


@v.primitive
def reals(_: Any, array: Any) -> Any:
    """A flat array, with each complex number as two real ones."""
    kind = array.copy(dtype=_real_type(array))
    return v.emits(kind(array), lambda e, value: _as_reals(e, array, value)[1])


@v.primitive
def conjugated(_: Any, grid: Any) -> Any:
    """The conjugates of a `Layout`'s entries."""
    is_real = isinstance(_entry_type(grid), v.Vector)
    kind = grid if is_real else types.NamedTuple(grid.types, Conjugated)
    return v.emits(kind(grid), lambda _, value: value)


@v.primitive
def transposed(_: Any, grid: Any) -> Any:
    """The same entries with rows and columns exchanged."""

    def body(e: v.Emitter, value: Any) -> Any:
        parts = cgutils.unpack_tuple(e.builder, value)
        return e.context.make_tuple(e.builder, grid, [parts[i] for i in (0, 2, 1, 4, 3)])

    return v.emits(grid(grid), body)


@inline
def dot(a: Grid, p: int, b: Grid, q: int, start: int) -> Any:
    """The sum of conj(a[i, p])·b[i, q] from row `start` on, lane by lane."""
    even = odd = empty_sum(a)
    i = start
    while i + 1 < a.rows:
        even = z.fma(z.conj(a[i, p]), b[i, q], even)
        odd = z.fma(z.conj(a[i + 1, p]), b[i + 1, q], odd)
        i += 2
    if i < a.rows:
        even = z.fma(z.conj(a[i, p]), b[i, q], even)
    return even + odd
