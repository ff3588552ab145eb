"""The pseudo-inverse, from the SVD in double precision, as NumPy computes it."""

from enum import Enum
from typing import Any, Unpack

import numpy as np

from gpusvd.arrays import Array, DType, adjoint, conjugate, epsilon
from gpusvd.backends import Block, home_of
from gpusvd.dispatch import How
from gpusvd.errors import InputError
from gpusvd.linalg import arguments
from gpusvd.linalg.decompositions import svd
from gpusvd.linalg.results import SVDResult
from gpusvd.operands.inputs import Input
from gpusvd.solvers.hermitian import from_triangle

#: `rtol=None` has a meaning of its own.
Missing = Enum("Missing", "MISSING")
DEFAULT_RCOND = 1e-15
# Columns whose sizes differ by more than this factor are brought to one size first.
MOST_UNEVEN = 32
# In units of ε·σ₁: the largest that a value of zero can come out.
MOST_NOISE = 1000


def pinv(
    a: Any,
    rcond: Any = None,
    hermitian: bool = False,
    *,
    rtol: Any = Missing.MISSING,
    **how: Unpack[How],
) -> Array:
    """The pseudo-inverse `(..., n, m)` of a matrix or a stack `(..., m, n)`.

    Singular values up to `rcond`·σ₁ count as zero. `rtol` is another name for it, except that
    `rtol=None` means max(m, n)·ε. `hermitian` and `how` are as for `svd`.

    >>> pinv([[2.0, 0.0], [0.0, 0.0], [0.0, 4.0]]).round(9) + 0
    array([[0.5 , 0.  , 0.  ],
           [0.  , 0.  , 0.25]])
    """
    data = arguments.dense_input(a, how, "pinv")
    *stack, rows, columns = data.array.shape
    cutoff = _cutoff(data, rcond, rtol)
    if data.array.size == 0:
        arguments.check_options(data, how)
        empty = home_of(data.array).put(np.zeros((*stack, columns, rows), data.dtype))
        return data.hand_over(empty)
    wide = arguments.in_double(data)
    if stack or hermitian or np.ndim(cutoff) > 1:
        factors = svd(wide, False, True, hermitian, **how)
        with (home := home_of(data.array)).session(data.array.shape):
            _correct_noise(data.array, factors, hermitian)
            inverse = home.matmul(_core_inverse(factors, cutoff, data.dtype), adjoint(factors.U))
    else:
        inverse = _of_matrix(wide, cutoff, data.dtype, how)
    return arguments.returned(data, inverse, data.dtype)


def _cutoff(data: Input, rcond: Any, rtol: Any) -> Array:
    if rtol is Missing.MISSING:
        return DEFAULT_RCOND if rcond is None else arguments.threshold(rcond, "rcond", data)
    if rcond is not None:
        raise InputError("`rtol` and `rcond` can't be both set.")  # code may match NumPy's words
    if rtol is None:
        return max(data.array.shape[-2:]) * epsilon(data.dtype)
    return arguments.threshold(rtol, "rtol", data)


def _core_inverse(factors: SVDResult, cutoff: Array, dtype: DType) -> Array:
    """V·S⁺, which the result's `dtype` must be able to hold."""
    xp, values = home_of(factors.S).xp, factors.S
    inverses = xp.where((values > cutoff * values[..., :1]) & (values > 0), 1 / values, 0)
    arguments.require_in_range(inverses.max(), dtype)
    return adjoint(factors.Vh) * inverses[..., None, :]


def _of_matrix(data: Input, cutoff: Array, dtype: DType, how: How) -> Array:
    """The pseudo-inverse of one matrix, in the memory that its U took."""
    home, is_wide = home_of(data.array), data.array.shape[0] < data.array.shape[1]
    tall = data.array.T if is_wide else data.array
    with home.session(tall.shape):
        sizes = home.moments(Block(tall, data.dtype))
        arguments.refuse_if_not_finite(data, sizes[0])
        units = _units(home.get(sizes[2]))
        tall = tall if units is None else tall / home.put(np.where(units > 0, units, 1))
    factors = svd(Input(tall, data.dtype), full_matrices=False, **how)
    with home.session(tall.shape):
        _correct_noise(tall, factors)
    if units is None:
        with home.session(factors.Vh.shape):
            core = _core_inverse(factors, cutoff, dtype)
    else:
        core = _unscaled_inverse(factors, home.put(units), cutoff, dtype, how)
    with home.session(tall.shape):
        inverse = adjoint(home.times(Block.of(factors.U), adjoint(core), out=factors.U))
    return inverse.T if is_wide else inverse


def _correct_noise(a: Array, factors: SVDResult, hermitian: bool = False) -> None:
    """Replace, in place, the tiny values that uᴴ·A·v shows to be mostly the SVD's own rounding.

    On very regular matrices that rounding is above the default cutoff, and would be inverted.
    """
    (left, values, rows), home = factors, home_of(a)
    shares = home.get(values / values[..., :1]) / epsilon(values.dtype)
    doubtful = (shares > 1) & (shares <= MOST_NOISE)
    if not len(places := np.nonzero(doubtful)[-1]):
        return
    some = slice(int(places.min()), int(places.max()) + 1)
    a = from_triangle(home, a, lower=True) if hermitian else a
    images = home.matmul(a, adjoint(rows[..., some, :]))
    measured = abs((conjugate(left[..., some]) * images).sum(axis=-2))
    is_noise = home.put(doubtful[..., some]) & (2 * measured < values[..., some])
    values[..., some] = home.xp.where(is_noise, measured, values[..., some])


def _units(peaks: Array) -> Array | None:
    """A power of two near each column's size, or None if those are much the same."""
    if not peaks.max() > MOST_UNEVEN * peaks.min(initial=np.inf, where=peaks > 0):
        return None
    return np.ldexp(1.0, np.maximum(np.frexp(peaks)[1] - 1, -1000)) * (peaks > 0)


def _unscaled_inverse(
    factors: SVDResult, units: Array, cutoff: Array, dtype: DType, how: How
) -> Array:
    """The pseudo-inverse of S·Vh·diag(units), which has the singular values of the matrix."""
    home = home_of(units)
    with home.session(factors.Vh.shape):
        core = factors.S[:, None] * factors.Vh * units
    unscaled = svd(core, **how)
    with home.session(core.shape):
        inverse = _core_inverse(unscaled, cutoff, dtype)
        if not ((cutoff * unscaled.S[0] < unscaled.S).all() and units.all() and factors.S.all()):
            return home.matmul(inverse, adjoint(unscaled.U))
        # Nothing is cut off, so the units come out again exactly.
        return adjoint(factors.Vh) / factors.S / units[:, None]
