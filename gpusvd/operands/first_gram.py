"""AᴴA of centred and scaled data, from the same pass that finds the means and the scales.

The pass works about a first estimate of each, and the sums are corrected afterwards.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpusvd.arrays import Array, adjoint, conjugate, slabs
from gpusvd.backends import Affine, Backend
from gpusvd.operands import scaling as scalings
from gpusvd.operands.passes import GramSums
from gpusvd.operands.scaling import Scaling, make_affine
from gpusvd.operands.source import Source

# Enough rows to meet most values that are rare, such as a category's flag.
SCALE_SAMPLE_ENTRIES = 1 << 20
# How unevenly the probes may weigh the columns once the estimated scales are corrected.
MOST_UNEVEN = 16
# The share of a column's squares that may cancel when it is centred afterwards.
MOST_OFF_CENTRE = 0.5


class Gram(NamedTuple):
    """AᴴA, and Aᴴ·(A·probes) from products in double precision, by which to judge it."""

    matrix: Array
    #: Random, with no entry's variance below 1.
    probes: Array
    images: Array


def first_gram(
    source: Source,
    sums: Callable[[Affine | None, Array, bool], GramSums],
    probes: Array,
    center: bool,
    scale: bool,
    weight: float | None,
) -> tuple[Scaling, Gram] | None:
    """The scaling and AᴴA, or None if the data is too extreme to square or an estimate is off.

    `weight` is the sum of the rows' weights, if they have any.
    """
    backend, rows = source.backend, source.shape[0]
    shift = scalings.first_shift(source, center)
    factors = _estimate_factors(source, shift) if scale else np.ones(len(shift))
    affine = make_affine(backend, shift, np.zeros(len(shift)), factors)
    gram, side, exact = sums(affine, probes, scale)
    squares = backend.get(exact[1] if exact else gram.diagonal().real)
    if not scalings.is_safe(np.sqrt(squares.max())):
        return None
    moments = (conjugate(backend.get(side[:, -1])), squares, factors)
    # The sample knows nothing of weights, so the rows that count may lie far from the shift.
    if weight and center and scalings.is_off_centre(weight, moments, MOST_OFF_CENTRE):
        return None
    total = weight or rows
    found = scalings.from_moments(rows, total, source.dtype, shift, moments, center, scale)
    if found.gain != 1:
        return None
    images = centred(backend, gram, side, probes, total) if center else side[:, :-1]
    if not exact:
        return found, Gram(gram, probes, images)
    peaks = backend.get(exact[2])
    corrections = np.where(squares > 0, 1 / (found.scale * factors), 1.0)
    # A column whose squares underflowed is not constant, though its sum of squares is zero.
    if corrections.max() > MOST_UNEVEN * corrections.min() or peaks[squares == 0].any():
        return None
    most = float(corrections.max())  # so that no probe's variance falls below 1
    column = backend.put(corrections[:, None])
    return found, rescaled(Gram(gram, probes * most, images * most), column)


def centred(backend: Backend, gram: Array, side: Array, probes: Array, total: float) -> Array:
    """Take the means out of the results of `Backend.gram`: in place, and as the probes' images."""
    conjugate_sums = side[:, -1:]
    offset = adjoint(conjugate_sums) / total
    for part in slabs(len(gram), backend.slab_bytes // gram[0].nbytes):
        gram[part] -= conjugate_sums[part] * offset
    return side[:, :-1] - conjugate_sums * (offset @ probes)


def _estimate_factors(source: Source, shift: Array) -> Array:
    """Powers of two near the inverse of each column's standard deviation."""
    entries = min(SCALE_SAMPLE_ENTRIES, math.prod(source.shape) // 64)
    sample = source.sample(max(256, entries // source.shape[1])) - shift
    peaks = abs(sample).max(axis=0)
    spreads = peaks * (abs(sample / np.where(peaks > 0, peaks, 1)) ** 2).mean(axis=0) ** 0.5
    return np.ldexp(1.0, -np.frexp(spreads)[1])


def rescaled(gram: Gram, column: Array) -> Gram:
    """The `Gram` of A·diag(column). Overwrites the matrix."""
    matrix = gram.matrix
    matrix *= column
    matrix *= column.T
    return Gram(matrix, gram.probes / column, gram.images * column)
