"""Small helpers that work alike on NumPy and CuPy arrays."""

from functools import cache
from typing import Any

import numpy as np

type Array = Any
type DType = np.dtype[Any]

#: Of double precision.
TINY, EPSILON = float(np.finfo(np.float64).tiny), float(np.finfo(np.float64).eps)


@cache
def epsilon(dtype: DType) -> float:
    """The machine epsilon of a real or complex type."""
    return float(np.finfo(dtype).eps)


@cache
def real_type(dtype: DType) -> DType:
    """The type of a real or complex type's real part."""
    return np.dtype(np.finfo(dtype).dtype)


def wide_type(dtype: DType) -> DType:
    """float64, or complex128 for a complex type."""
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


def conjugate(a: Array) -> Array:
    """The complex conjugate, without copying a real array."""
    return a.conj() if a.dtype.kind == "c" else a


def adjoint(a: Array) -> Array:
    """The conjugate transpose of a matrix, or of each matrix in a stack."""
    return conjugate(a).swapaxes(-1, -2)


def transposed_svd(found: Any) -> Any:
    """The (U, S, Vh), or S alone, of the transpose of the matrix or stack that has these."""
    if not isinstance(found, tuple):
        return found
    return found[2].swapaxes(-1, -2), found[1], found[0].swapaxes(-1, -2)


def squared(a: Array) -> Array:
    """|a|², entry by entry."""
    return a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a


def column_norms(a: Array) -> Array:
    """The 2-norm of each column."""
    if a.size > 1 << 20 and type(a) is np.ndarray and a.dtype == np.float64:  # spares a temporary
        return np.einsum("...ij,...ij->...j", a, a) ** 0.5
    return squared(a).sum(axis=-2) ** 0.5


def peaks(xp: Any, a: Array, axis: int) -> Array:
    """The largest magnitudes along an axis, without a temporary as large as a real array."""
    if a.dtype.kind == "c":
        return abs(a).max(axis=axis)
    return xp.maximum(a.max(axis=axis), -a.min(axis=axis))


def lies_by_columns(a: Array) -> bool:
    """Whether a matrix is read faster down its columns."""
    return bool(a.ndim == 2 and abs(a.strides[0]) < abs(a.strides[1]))


def with_plain_truth(a: Array) -> Array:
    """A NumPy array, or a copy if it holds booleans whose bytes are not all 0 or 1."""
    is_odd = a.dtype == bool and a.view(np.uint8).max(initial=0) > 1
    return a.view(np.uint8) != 0 if is_odd else a


def slabs(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(count)`."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
