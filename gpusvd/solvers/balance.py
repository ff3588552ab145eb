"""Bring a matrix, or each matrix of a stack, to a size at which it can be squared."""

from typing import NamedTuple

from gpusvd.arrays import Array, real_type
from gpusvd.backends import Backend
from gpusvd.operands.inputs import Names, require_finite
from gpusvd.operands.scaling import SAFE_NORM, gain_for, is_safe


class Balanced(NamedTuple):
    """The matrix times its gain, that product's squared Frobenius norm, and the gain if not 1."""

    matrix: Array
    squares: Array
    gain: Array | None = None


def balance(backend: Backend, a: Array, names: Names | None = None) -> Balanced:
    """Scale `a` by a power of two if it needs that. Refuses NaN and infinity."""
    squares = backend.sum_squares(a)
    if a.ndim == 2:
        if SAFE_NORM**-2 < float(squares) < SAFE_NORM**2:
            return Balanced(a, squares)
    elif is_safe(squares**0.5).all():
        return Balanced(a, squares)
    require_finite(backend, a, names)
    peaks = backend.get(abs(a).max(axis=(-2, -1)))
    gain = backend.put(gain_for(peaks, a.dtype).astype(real_type(a.dtype)))[..., None]
    a = a * gain[..., None]
    return Balanced(a, backend.sum_squares(a), gain)
