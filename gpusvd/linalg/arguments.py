"""What the functions built on the decompositions do with their arguments."""

import math
import numbers
import os
from typing import Any

import numpy as np

from gpusvd.arrays import Array, DType, wide_type
from gpusvd.backends import CPU, cuda, exchange, home_of, move
from gpusvd.dispatch import How, make_request
from gpusvd.dispatch.request import memory_budget
from gpusvd.errors import InputError
from gpusvd.operands.inputs import Input, as_input, require_finite
from gpusvd.readers.inputs import opened
from gpusvd.solvers import Goal


def whole_input(a: Any, how: How) -> Input:
    """The input, read or computed into memory if it fits."""
    data = as_input(opened(a, math.inf))
    return data.gathered(memory_budget(how.get("memory"))) if data.is_streamed else data


def dense_input(a: Any, how: How, function: str) -> Input:
    """An array in memory, for a function that reads every entry."""
    data = whole_input(a, how)
    if data.storage != "dense" or data.is_streamed:
        raise InputError(f"{function} needs a dense array in memory; convert the input first")
    return data


def as_array(a: Any) -> Any:
    """A scalar or a vector as a NumPy or CuPy array. Anything larger is left as it is."""
    if exchange.is_foreign(a):
        return exchange.native(a) if a.ndim < 2 else a
    if isinstance(a, np.ndarray | str | os.PathLike) or hasattr(a, "tocsr"):
        return a
    return np.asarray(a) if cuda.card_of(a) is None and _dimensions(a) < 2 else a


def _dimensions(a: Any) -> int:
    try:
        return int(np.ndim(a))
    except ValueError as error:
        raise InputError(f"the input is not a rectangular array: {error}") from error


def in_double(data: Input) -> Input:
    """The same array, to be decomposed in double precision into NumPy's or CuPy's arrays."""
    return data._replace(dtype=wide_type(data.dtype), library=None)


def check_options(data: Input, how: How) -> None:
    """Refuse bad options even where there is nothing to decompose."""
    make_request("svd", data, Goal(), how)


def refuse_if_not_finite(data: Input, summary: Array) -> None:
    """Name the input's first NaN or infinity, if a `summary` of all its entries shows one."""
    home = home_of(data.array)
    if not home.xp.isfinite(summary).all():
        with data.naming_origin():
            require_finite(home, data.array, data.names)


def threshold(value: Any, name: str, data: Input) -> Array:
    """A tolerance, or one for each member of a stack, to compare with values `(..., p)`."""
    if isinstance(value, numbers.Real) and not math.isnan(value):
        return float(value)
    host, stack = np.asarray(move(value, CPU)), data.array.shape[:-2]
    if host.dtype.kind not in "biuf" or np.isnan(host).any():
        raise InputError(f"{name} must be a real number or an array of them, not {value!r}")
    try:
        np.broadcast_shapes(host.shape, stack)
    except ValueError:
        raise InputError(f"{name} has shape {host.shape}, but the stack is {stack}") from None
    return home_of(data.array).put(host.astype(np.float64)[..., None])


def returned(data: Input, result: Array, dtype: DType | None = None) -> Any:
    """A result in `dtype` as the caller's kind of array; for NumPy, one number is a scalar."""
    with home_of(result).current(), np.errstate(all="ignore"):
        result = result if dtype is None else result.astype(dtype, copy=False)
        if result.ndim or data.library is None:
            return data.hand_over(result)
        return data.hand_over(result.reshape(1)).reshape(())


def require_in_range(largest: Array, dtype: DType) -> None:
    """Refuse a result whose largest magnitude its type cannot hold."""
    if not float(largest) <= float(np.finfo(dtype).max):
        raise InputError(f"the result overflows {dtype}; rescale the input")
