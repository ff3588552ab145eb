"""An explicit SIMD vector for Numba kernels; LLVM's auto-vectoriser is 2-4 times slower.

A vector's element type and length are part of its Numba type, so operations that make one take
a prototype, `like`. It may span several registers. Arrays are flat and contiguous. Numba has no
float16, so that is read from an array of records. `arithmetic` has the operators.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from gpusvd_kernels.jit import VECTOR_BITS

INT16 = ir.IntType(16)
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of `lanes` numbers of type `dtype`."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


class Emitter:
    """Writes the LLVM instructions of one operation."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def call(self, name: str, result: Any, *args: Any, fastmath: tuple[str, ...] = ()) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, args, fastmath=fastmath)

    def math(self, name: str, *args: Any) -> Any:
        return self.call(f"llvm.{name}.{suffix(args[0].type)}", args[0].type, *args)

    def shuffle(self, first: Any, second: Any, picks: list[int]) -> Any:
        mask = ir.Constant(ir.VectorType(INT32, len(picks)), picks)
        return self.builder.shuffle_vector(first, second, mask)

    def splat(self, value: Any, lanes: int) -> Any:
        empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
        return self.shuffle(self.builder.insert_element(empty, value, INT32(0)), empty, [0] * lanes)

    def spread(self, value: Any, kind: Any, like: Vector) -> Any:
        """A vector as it is, or a number in every lane."""
        if isinstance(kind, Vector):
            assert kind == like, f"{kind} is mixed with {like}"
            return value
        return self.splat(self.context.cast(self.builder, value, kind, like.dtype), like.lanes)

    def pointer(self, kind: Any, array: Any, index: Any, lanes: int = 0) -> Any:
        """The address of `array[index]`; NUMBA_BOUNDSCHECK=1 checks the next `lanes` entries."""
        record = self.context.make_array(kind)(self.context, self.builder, array)
        if self.context.enable_boundscheck and lanes:
            for end in (index, self.builder.add(index, INT64(lanes - 1))):
                cgutils.do_boundscheck(self.context, self.builder, end, record.nitems)
        return self.builder.gep(record.data, [index])

    def stored_type(self, kind: Any, lanes: int) -> Any:
        """The LLVM type of so many entries of an array."""
        is_half = isinstance(kind.dtype, types.Record)
        return ir.VectorType(INT16 if is_half else self.context.get_data_type(kind.dtype), lanes)

    def read(self, kind: Any, array: Any, index: Any, lanes: int) -> Any:
        vector = self.stored_type(kind, lanes)
        pointer = self.builder.bitcast(self.pointer(kind, array, index, lanes), vector.as_pointer())
        return self.builder.load(pointer, typ=vector, align=1)

    def write(self, kind: Any, array: Any, index: Any, value: Any) -> None:
        pointer = self.pointer(kind, array, index, value.type.count)
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)

    def convert(self, value: Any, source: Any, target: Any) -> Any:
        kind = ir.VectorType(self.context.get_value_type(target), value.type.count)
        if source == target:
            return value
        if isinstance(source, types.Record):
            halves = self.builder.bitcast(value, ir.VectorType(ir.HalfType(), kind.count))
            return self.builder.fpext(halves, kind)
        if source == types.boolean:  # any byte but 0 is true, and Pillow writes 255
            is_true = self.builder.icmp_unsigned("!=", value, ir.Constant(value.type, None))
            return self.builder.uitofp(is_true, kind)
        if isinstance(source, types.Integer):
            return (self.builder.sitofp if source.signed else self.builder.uitofp)(value, kind)
        widen = source.bitwidth < target.bitwidth
        return (self.builder.fpext if widen else self.builder.fptrunc)(value, kind)


def suffix(vector: Any) -> str:
    """How LLVM names this vector type in an intrinsic."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an operation. `typer` sees the arguments' types and returns `emits(...)`."""
    declared: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return declared


def emits(signature: Any, body: Callable[..., Any]) -> Any:
    """Pair a signature with `body(emitter, *values)`, which returns the result's value."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        result = body(Emitter(context, builder), *values)
        return context.get_dummy_value() if result is None else result

    return signature, generate


@primitive
def zeros(_: Any, array: Any, registers: Any) -> Any:
    """A zero vector of the array's element type that fills a constant number of registers."""
    kind = Vector(array.dtype, registers.literal_value * VECTOR_BITS // array.dtype.bitwidth)
    return emits(kind(array, registers), lambda e, *_: e.context.get_constant_null(kind))


@primitive
def zeros_as_long(_: Any, array: Any, items: Any) -> Any:
    """A zero vector of the array's element type with as many lanes as a tuple has items."""
    kind = Vector(array.dtype, items.count)
    return emits(kind(array, items), lambda e, *_: e.context.get_constant_null(kind))


@primitive
def lanes(_: Any, like: Any) -> Any:
    """The length of a vector, as a constant."""
    return emits(types.int64(like), lambda *_: INT64(like.lanes))


@primitive
def splat(_: Any, value: Any, like: Any) -> Any:
    """`value` in every lane."""
    return emits(like(like.dtype, like), lambda e, value, _: e.splat(value, like.lanes))


@primitive
def load(_: Any, array: Any, index: Any, like: Any) -> Any:
    """The entries from `array[index]` on, converted to the element type of `like`."""

    def body(e: Emitter, values: Any, at: Any, _: Any) -> Any:
        return e.convert(e.read(array, values, at, like.lanes), array.dtype, like.dtype)

    return emits(like(array, types.int64, like), body)


@primitive
def load_some(_: Any, array: Any, index: Any, step: Any, count: Any, like: Any) -> Any:
    """Like `load`, for only `count` entries, `step` apart. The other lanes are zero."""

    def body(e: Emitter, values: Any, at: Any, gap: Any, wanted: Any, _: Any) -> Any:
        b, width = e.builder, like.lanes
        raw = e.stored_type(array, width)
        ramp = ir.Constant(ir.VectorType(INT64, width), list(range(width)))
        mask = b.icmp_signed("<", ramp, e.splat(wanted, width))
        if e.context.enable_boundscheck:
            used = b.select(b.icmp_signed("<", wanted, INT64(width)), wanted, INT64(width))
            with cgutils.for_range(b, used) as loop:
                e.pointer(array, values, b.add(at, b.mul(gap, loop.index)), 1)
        first = e.pointer(array, values, at)
        tail = (INT32(1), mask, ir.Constant(raw, None))
        result = cgutils.alloca_once(b, raw)
        with b.if_else(b.icmp_signed("==", gap, INT64(1))) as (adjacent, scattered):
            with adjacent:
                b.store(e.call(f"llvm.masked.load.{suffix(raw)}.p0", raw, first, *tail), result)
            with scattered:
                stride = e.splat(b.mul(gap, INT64(e.context.get_abi_sizeof(raw.element))), width)
                places = b.add(e.splat(b.ptrtoint(first, INT64), width), b.mul(ramp, stride))
                places = b.inttoptr(places, ir.VectorType(first.type, width))
                name = f"llvm.masked.gather.{suffix(raw)}.v{width}p0"
                b.store(e.call(name, raw, places, *tail), result)
        return e.convert(b.load(result), array.dtype, like.dtype)

    return emits(like(array, types.int64, types.int64, types.int64, like), body)


@primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `array[index]` on, converted to the array's element type."""

    def body(e: Emitter, values: Any, at: Any, value: Any) -> None:
        e.write(array, values, at, e.convert(value, vector.dtype, array.dtype))

    return emits(types.none(array, types.int64, vector), body)


@primitive
def sqrt(_: Any, a: Any) -> Any:
    """The square root of each lane."""
    return emits(a(a), lambda e, value: e.math("sqrt", value))


@primitive
def with_sign(_: Any, size: Any, sign: Any) -> Any:
    """|size| with the sign of `sign`. Either may be a number."""
    like = size if isinstance(size, Vector) else sign

    def body(e: Emitter, first: Any, second: Any) -> Any:
        return e.math("copysign", e.spread(first, size, like), e.spread(second, sign, like))

    return emits(like(size, sign), body)


@primitive
def any_greater(_: Any, a: Any, b: Any) -> Any:
    """Whether the vector a > b in any lane."""

    def body(e: Emitter, x: Any, y: Any) -> Any:
        bits = ir.IntType(a.lanes)
        found = e.builder.bitcast(e.builder.fcmp_ordered(">", x, e.spread(y, b, a)), bits)
        return e.builder.icmp_unsigned("!=", found, bits(0))

    return emits(types.boolean(a, b), body)


@primitive
def power_of_two(_: Any, a: Any) -> Any:
    """The largest power of two that is at most |a|; zero for a subnormal number."""
    mask = 0x7F8 << 20 if a.dtype.bitwidth == 32 else 0x7FF << 52

    def body(e: Emitter, value: Any) -> Any:
        bits = ir.VectorType(ir.IntType(a.dtype.bitwidth), a.lanes)
        exponent = e.builder.and_(e.builder.bitcast(value, bits), ir.Constant(bits, mask))
        return e.builder.bitcast(exponent, value.type)

    return emits(a(a), body)


@primitive
def larger_magnitude(_: Any, peak: Any, value: Any) -> Any:
    """max(peak, |value|) in each lane."""

    def body(e: Emitter, old: Any, new: Any) -> Any:
        size = e.math("fabs", new)
        return e.builder.select(e.builder.fcmp_ordered(">", size, old), size, old)

    return emits(peak(peak, peak), body)


@primitive
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def body(e: Emitter, value: Any) -> Any:
        name, element = f"llvm.vector.reduce.fadd.{suffix(value.type)}", value.type.element
        return e.call(name, element, element(-0.0), value, fastmath=("reassoc",))

    return emits(vector.dtype(vector), body)


@primitive
def first_lane(_: Any, vector: Any) -> Any:
    """The number in a vector's first lane."""
    return emits(vector.dtype(vector), lambda e, value: e.builder.extract_element(value, INT32(0)))


@primitive
def address(_: Any, array: Any, index: Any) -> Any:
    """The byte address of `array[index]`, which need not exist."""

    def body(e: Emitter, values: Any, at: Any) -> Any:
        return e.builder.ptrtoint(e.pointer(array, values, at), INT64)

    return emits(types.int64(array, types.int64), body)


def _prefetcher(locality: int) -> Callable[..., Any]:
    def typer(_: Any, address: Any) -> Any:
        def body(e: Emitter, place: Any) -> None:
            pointer = e.builder.inttoptr(place, cgutils.voidptr_t)
            e.call("llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(locality), INT32(1))

        return emits(types.none(types.int64), body)

    return primitive(typer)


#: Start to bring a byte address into the second-level cache; into the first; or into the first
#: without displacing what the second holds. Any address is safe.
prefetch, prefetch_near, prefetch_once = _prefetcher(2), _prefetcher(3), _prefetcher(0)
