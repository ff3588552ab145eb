"""A centred and scaled sparse block as a sum of terms, none of which fills it in."""

from typing import NamedTuple

import numpy as np

from gpusvd.arrays import Array, DType, conjugate, real_type
from gpusvd.backends import sums
from gpusvd.backends.block import Affine, Block
from gpusvd.backends.sparse import Sparse

#: P and Q, for the term P·Qᵀ.
Pair = tuple[Array, Array]


class Terms(NamedTuple):
    """diag(down)·x·diag(across) + centring + offset. What is None is left out."""

    x: Sparse
    dtype: DType
    down: Array | None = None
    across: Array | None = None
    #: Of rank one: ones, and minus the means.
    centring: Pair | None = None
    #: The columns with a large offset, centred as an array, and a sparse matrix that places them.
    offset: Pair | None = None

    def transposed(self) -> "Terms":
        """The terms of the transpose."""
        pairs = (pair and (pair[1], pair[0]) for pair in (self.centring, self.offset))
        return Terms(self.x.T, self.dtype, self.across, self.down, *pairs)

    def times(self, right: Array) -> Array:
        """The sum times `right`, through SciPy."""
        product = scaled(self.down, self.x.whole @ scaled(self.across, right))
        for p, q in filter(None, (self.centring, self.offset)):
            product += p.dot(transpose_times(q, right))
        return product


def scaled(factors: Array | None, strip: Array) -> Array:
    """diag(factors)·strip."""
    return strip if factors is None else factors[:, None] * strip


def transpose_times(part: Array, strip: Array) -> Array:
    """partᵀ·strip, for either part of a pair."""
    return sums.inner(conjugate(part), strip) if isinstance(part, np.ndarray) else part.T @ strip


def terms_of(block: Block) -> Terms:
    """The terms of a block whose data is `Sparse`."""
    x, dtype, affine = block
    if affine is None:
        return Terms(x, dtype)
    if affine.shift.shape != (1, x.shape[1]):
        return terms_of(Block(x.T, dtype, affine.transposed())).transposed()
    factors, centring, offset = affine.factor[0].copy(), None, None
    if affine.shift.any() or affine.remainder.any():
        if len(x.offset.columns):
            offset = _offset_pair(x, dtype, affine)
            factors[x.offset.columns] = 0
        means = (affine.shift + affine.remainder)[0] * factors
        centring = (np.ones((len(x), 1), dtype), -means[:, None].astype(dtype))
    across = None if (factors == 1).all() else factors.astype(real_type(dtype))
    # Products with stored values this large or small could leave the range of the type.
    if abs(np.frexp(affine.factor)[1]).max() > np.finfo(dtype).maxexp // 2:
        x, across = x.times_columns(factors, dtype), None
    return Terms(x, dtype, None, across, centring, offset)


def _offset_pair(x: Sparse, dtype: DType, affine: Affine) -> Pair:
    from scipy.sparse import csr_array

    columns, dense = x.offset
    own = Affine._make([*(part[:, columns] for part in affine[:3]), affine.only_shifts])
    ones, shape = np.ones(len(columns), dtype), (x.shape[1], len(columns))
    return Block(dense, dtype, own).dense(), csr_array((ones, (columns, range(shape[1]))), shape)
