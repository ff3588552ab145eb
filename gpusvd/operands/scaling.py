"""How a matrix is centred and scaled, and the column moments that decide it.

This is O(columns) work, so it is done on the host whatever the backend.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusvd.arrays import Array, DType, squared, wide_type
from gpusvd.backends import Affine, Backend
from gpusvd.errors import InputError
from gpusvd.operands.source import Source

# The mean is estimated from this many entries, in 4 to 256 rows.
SAMPLE_ENTRIES = 1 << 15
# Norms between the inverse of this and this can be squared, twice over in float64, without
# overflow or loss to underflow.
SAFE_NORM = 2.0**32


class Scaling(NamedTuple):
    """Passes see gain·(x - shift - remainder) / scale."""

    shift: Array
    remainder: Array
    scale: Array
    #: A power of two that keeps squares in range; 1 for all but extreme data.
    gain: float
    #: The Frobenius norm of what passes see.
    norm: float
    #: The norm of each column of that, if they were measured.
    columns: Array | None = None

    def without_gain(self) -> Scaling:
        """The same for passes that apply no gain."""
        columns = None if self.columns is None else self.columns / self.gain
        return self._replace(gain=1.0, norm=self.norm / self.gain, columns=columns)

    @property
    def mean(self) -> Array:
        """The centre, as closely as one float holds it."""
        return self.shift + self.remainder

    def affine(self, backend: Backend) -> Affine | None:
        """The map for a backend's blocks, or None if it changes nothing."""
        return make_affine(backend, self.shift, self.remainder, self.gain / self.scale)


def make_affine(backend: Backend, shift: Array, remainder: Array, factor: Array) -> Affine | None:
    """The map (x - shift - remainder)·factor on a backend, or None if it changes nothing."""
    scales = bool((factor != 1).any())
    only_shifts = not (scales or remainder.any())
    if only_shifts and not shift.any():
        return None
    # The block's type may be too short for the shift, which then leaves a remainder.
    only_shifts &= bool((shift == shift.real.astype(np.float32)).all())
    shift, remainder, factor = (backend.put(part[None]) for part in (shift, remainder, factor))
    return Affine(shift, remainder, factor, only_shifts, scales)


def gain_for(size: Array, dtype: DType) -> Array:
    """The power of two that brings `size` near 1, as far as `dtype` allows; 1 if it is safe."""
    limit = np.finfo(dtype).maxexp - 2
    exponent = np.clip(-np.frexp(size)[1], -limit, limit)
    return np.where(is_safe(size), 1.0, np.ldexp(1.0, exponent))


def is_safe(size: Array) -> Array:
    """Whether a norm needs no gain. Zero, NaN and infinity are not safe."""
    return (size > 1 / SAFE_NORM) & (size < SAFE_NORM)


def first_shift(source: Source, center: bool) -> Array:
    """A first estimate of the column means, to subtract before anything is squared; or zeros.

    It is exact for a constant column, and is a number of the source's type.
    """
    if not center:
        return np.zeros(source.shape[1], wide_type(source.dtype))
    rows = source.sample(min(256, max(4, SAMPLE_ENTRIES // source.shape[1])))
    sample = rows.astype(wide_type(source.dtype))
    first = sample[0].copy()
    sample -= first
    mean, spread = first + sample.mean(axis=0), abs(sample).max(axis=0)
    if rows.dtype.kind in "iu" and rows.itemsize == 8:
        require_resolved(rows)
    # With few significant bits, subtracting it from counts or zeros is exact. Otherwise every
    # repeat of a value rounds the same way, and the errors add up instead of cancelling.
    unit = np.ldexp(1.0, np.frexp(spread)[1] - 6)
    unit = np.maximum(unit, 1.0) if rows.dtype.kind in "biu" else unit
    rounded = np.round(mean / unit) * unit
    mean = np.where((spread > 0) & np.isfinite(rounded), rounded, first)
    return mean.astype(source.dtype).astype(sample.dtype)


def require_resolved(rows: Array, names: Sequence[str] | None = None) -> None:
    """Refuse integers, such as timestamps, whose differences are lost on the way to float64."""
    first = rows[0].astype(np.float64)
    spread = abs(rows - first).max(axis=0)
    is_close = (abs(first) > 2.0**53) & (spread < 1e7 * np.spacing(abs(first)))
    if (lost := is_close & (rows != rows[0]).any(axis=0)).any():
        column = repr(names[lost.argmax()]) if names else lost.argmax()
        raise InputError(
            f"column {column} holds integers near {first[lost][0]:.3g}, too close together "
            "for float64 to tell apart; subtract an offset first"
        )


def is_off_centre(total: float, moments: tuple[Array, Array, Array], share: float = 0.98) -> bool:
    """Whether a mean is so far from its shift that the variance would lose digits."""
    sums, squares, _ = moments
    return bool((squared(sums) / total > share * squares).any())


def require_scalable(divisor: Array, dtype: DType) -> None:
    """Refuse standard deviations whose inverses overflow."""
    if divisor.min() <= 1 / float(np.finfo(dtype).max):
        raise InputError(
            f"column {divisor.argmin()} varies by only {divisor.min():.1g}, too little to "
            f"scale in {dtype}; multiply it by a large number first"
        )


def from_moments(
    rows: int,
    total: float,
    dtype: DType,
    shift: Array,
    moments: tuple[Array, Array, Array],
    center: bool,
    scale: bool,
) -> Scaling:
    """The scaling, given the sums and sums of squares of (x - shift)·gains, and those gains.

    `total` is the sum of the rows' weights.
    """
    sums, squares, gains = moments
    remainder = sums / total / gains
    spread = np.sqrt(np.maximum(squares - squared(sums) / total, 0)) / gains
    norms = spread if center else np.hypot(spread, abs(shift + remainder) * total**0.5)
    divisor = np.ones(len(shift))
    if scale:
        divisor = np.where(spread > 0, spread / max(rows - 1, 1) ** 0.5, 1.0)
        require_scalable(divisor, dtype)
    gain = float(gain_for((norms / divisor).max(), dtype))
    columns = norms / divisor * gain
    if not center:
        shift = remainder = np.zeros_like(shift)
    return Scaling(shift, remainder, divisor, gain, float(np.linalg.norm(columns)), columns)
