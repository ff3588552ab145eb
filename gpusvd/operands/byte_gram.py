"""AᴴA of 8-bit data, from exact sums of whole numbers that are centred and scaled afterwards.

Backends multiply such numbers several times as fast as float64. They are shifted by the whole
number nearest to their mean, and none can be nearer, so centring cancels one bit at most.
"""

from collections.abc import Callable

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends import Affine, Backend
from gpusvd.backends.sums import column_sums
from gpusvd.operands.first_gram import Gram, centred, rescaled
from gpusvd.operands.passes import GramSums
from gpusvd.operands.scaling import Scaling, make_affine

#: One pass, through a map and with these probes.
Sums = Callable[[Affine | None, Array], GramSums]


def upright(backend: Backend, sums: Sums, probes: Array, scaling: Scaling, rows: int) -> Gram:
    """Of a matrix whose columns are centred over `rows` rows, if that is not 0, and scaled."""
    factors = backend.put((scaling.gain / scaling.scale)[:, None])
    matrix, side, _ = sums(_whole_shift(backend, scaling), scaled := probes * factors)
    images = centred(backend, matrix, side, scaled, rows) if rows else side[:, :-1]
    return rescaled(Gram(matrix, scaled, images), factors)


def transposed(backend: Backend, sums: Sums, probes: Array, scaling: Scaling) -> Gram:
    """Of a matrix whose rows are centred, which is a projection of the vectors it multiplies."""
    affine = _whole_shift(backend, scaling)
    matrix, side, _ = sums(affine and affine.transposed(), _less_mean(probes.copy()))
    return Gram(_less_mean(_less_mean(matrix).T).T, probes, _less_mean(side[:, :-1]))


def _whole_shift(backend: Backend, scaling: Scaling) -> Affine | None:
    shift = scaling.mean.round()
    return make_affine(backend, shift, np.zeros(len(shift)), np.ones(len(shift)))


def _less_mean(columns: Array) -> Array:
    columns -= column_sums(columns) / len(columns)
    return columns
