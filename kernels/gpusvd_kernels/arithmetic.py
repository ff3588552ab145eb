"""Arithmetic on real and complex vectors. `+ - * /` work lane by lane, and with a number too.

A complex vector's parts are a `Vector` each, so nothing is shuffled. On real vectors each
operation is the one instruction that it would be anyway, so one kernel serves both kinds.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from gpusvd_kernels.vector import Emitter, Vector, emits, primitive

#: LLVM vectors: the real part, and then any imaginary part.
Parts = list[Any]


class Complex(types.Type):  # type: ignore[misc]
    """The Numba type of a complex number in each lane of `part`."""

    def __init__(self, part: Vector) -> None:
        self.part, self.lanes = part, part.lanes
        super().__init__(name=f"Complex({part})")


@register_model(Complex)
class _ComplexModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Complex) -> None:
        super().__init__(manager, kind, ir.ArrayType(manager.lookup(kind.part).get_value_type(), 2))


def part_of(kind: Any) -> Any:
    """The real type of a real or complex vector."""
    return kind.part if isinstance(kind, Complex) else kind


def split(e: Emitter, value: Any, kind: Any, like: Any) -> Parts:
    """The parts of a vector, or of a number in every lane of `like`."""
    if isinstance(kind, Complex):
        return list(cgutils.unpack_tuple(e.builder, value, 2))
    return [e.spread(value, kind, part_of(like))]


def padded(parts: Parts, like: Any) -> Parts:
    """With an imaginary part of zero, if `like` has one and they do not."""
    is_short = isinstance(like, Complex) and len(parts) == 1
    return [*parts, ir.Constant(parts[0].type, None)] if is_short else parts


def join(e: Emitter, parts: Parts) -> Any:
    """The reverse of `split`."""
    return parts[0] if len(parts) == 1 else cgutils.pack_array(e.builder, parts)


def conjugate(e: Emitter, parts: Parts) -> Parts:
    """The parts of the conjugate."""
    return [parts[0], *map(e.builder.fneg, parts[1:])]


def _widest(*kinds: Any) -> Any:
    return next(kind for rank in (Complex, Vector) for kind in kinds if isinstance(kind, rank))


def _on_parts(result: Any, kinds: tuple[Any, ...], body: Callable[..., Parts]) -> Any:
    """As `emits`, for a `body` that takes and returns parts."""

    def on_values(e: Emitter, *values: Any) -> Any:
        parts = (split(e, *pair, result) for pair in zip(values, kinds, strict=True))
        return join(e, body(e, *parts))

    return emits(result(*kinds), on_values)


def _product(e: Emitter, a: Parts, b: Parts, start: Parts | None = None) -> Parts:
    """a·b + start."""
    sums = dict(enumerate(start or []))
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            place, y = i ^ j, e.builder.fneg(y) if i and j else y
            is_first = place not in sums
            sums[place] = e.builder.fmul(x, y) if is_first else e.math("fmuladd", x, y, sums[place])
    return list(sums.values())


def _square(e: Emitter, parts: Parts, total: Parts | None = None) -> Parts:
    for part in parts:
        total = _product(e, [part], [part], total)
    assert total is not None
    return total


def _largest(e: Emitter, parts: Parts) -> Any:
    first, *others = (e.math("fabs", part) for part in parts)
    for other in others:
        first = e.builder.select(e.builder.fcmp_ordered(">", other, first), other, first)
    return first


def _define_arithmetic(name: str, instruction: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        kinds = {type(kind) for kind in (a, b) if not isinstance(kind, types.Number)}
        divides_by_complex = name == "truediv" and isinstance(b, Complex)
        is_ours = kinds and kinds <= {Vector, Complex} and not divides_by_complex
        return _widest(a, b) if is_ours else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        e, like = Emitter(context, builder), signature.return_type
        a, b = (split(e, *pair, like) for pair in zip(values, signature.args, strict=True))
        if name == "mul":
            return join(e, _product(e, a, b))
        a = padded(a, like)
        b = b * len(a) if name == "truediv" else padded(b, like)
        return join(e, list(map(getattr(builder, instruction), a, b, strict=True)))

    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        type_callable(function)(lambda _: typer)
        for kinds in product((Vector, Complex, types.Number), repeat=2):
            if kinds != (types.Number, types.Number):
                lower_builtin(function, *kinds)(lower)


for _names in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_arithmetic(*_names)


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the CPU can."""
    return _on_parts(_widest(a, b, c), (a, b, c), _product)


@primitive
def conj(_: Any, a: Any) -> Any:
    """The conjugate."""
    return _on_parts(a, (a,), conjugate)


@primitive
def real(_: Any, a: Any) -> Any:
    """The real part."""
    return _on_parts(part_of(a), (a,), lambda _, parts: parts[:1])


@primitive
def square(_: Any, a: Any) -> Any:
    """|a|²."""
    return _on_parts(part_of(a), (a,), _square)


@primitive
def add_square(_: Any, a: Any, total: Any) -> Any:
    """|a|² + total."""
    return _on_parts(total, (a, total), _square)


@primitive
def magnitude(_: Any, a: Any) -> Any:
    """|a|, for numbers that can be squared."""

    def body(e: Emitter, parts: Parts) -> Parts:
        return [e.math("sqrt", *_square(e, parts)) if parts[1:] else e.math("fabs", *parts)]

    return _on_parts(part_of(a), (a,), body)


@primitive
def larger_part(_: Any, a: Any) -> Any:
    """The larger magnitude of the two parts."""
    return _on_parts(part_of(a), (a,), lambda e, parts: [_largest(e, parts)])


@primitive
def phase(_: Any, a: Any) -> Any:
    """a / |a| for numbers of any size, and of magnitude 1 for zero too."""

    def body(e: Emitter, parts: Parts) -> Parts:
        b, (zero, one) = e.builder, (ir.Constant(parts[0].type, x) for x in (0.0, 1.0))
        if len(parts) == 1:
            return [e.math("copysign", one, *parts)]
        is_some = b.fcmp_ordered(">", peak := _largest(e, parts), zero)
        pairs = zip(parts, (one, zero), strict=True)
        parts = [b.select(is_some, b.fdiv(part, peak), unit) for part, unit in pairs]
        size = e.math("sqrt", *_square(e, parts))
        return [b.fdiv(part, size) for part in parts]

    return _on_parts(a, (a,), body)


@primitive
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where the real vector a > b, else `otherwise`. NaN is not greater."""
    kind = _widest(a, then, otherwise)

    def body(e: Emitter, x: Parts, y: Parts, yes: Parts, no: Parts) -> Parts:
        is_greater = e.builder.fcmp_ordered(">", *x, *y)
        pairs = zip(padded(yes, kind), padded(no, kind), strict=True)
        return [e.builder.select(is_greater, *pair) for pair in pairs]

    return _on_parts(kind, (a, b, then, otherwise), body)
