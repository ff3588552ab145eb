"""A·V, Aᴴ·U and Aᴴ·(A·V) for a sparse block, centred and scaled without filling it in."""

from typing import NamedTuple

import numpy as np

from gpusvd.arrays import Array, DType, conjugate, real_type, slabs, wide_type
from gpusvd.backends import sums
from gpusvd.backends.block import Affine, Block
from gpusvd.backends.sparse import Sparse


class Split(NamedTuple):
    """The block as diag(down)·x·diag(across) + the sum of P·Qᵀ over the `terms` (P, Q)."""

    x: Sparse
    down: Array | None
    across: Array | None
    terms: list[tuple[Array, Array]]

    def transposed(self) -> "Split":
        return Split(self.x.T, self.across, self.down, [(q, p) for p, q in self.terms])


def times(block: Block, right: Array) -> Array:
    """A·right in the block's type."""
    result = np.empty((len(block.data), right.shape[1]), block.dtype)
    _by_strips(block, right, result, None)
    return result


def adjoint_times(block: Block, left: Array) -> Array:
    """Aᴴ·left."""
    result = np.empty((block.data.shape[1], left.shape[1]), wide_type(block.dtype))
    _by_strips(block, None, left, result)
    return result


def normal_times(block: Block, right: Array) -> Array:
    """Aᴴ·(A·right)."""
    result = np.empty(right.shape, wide_type(block.dtype))
    _by_strips(block, right, None, result)
    return result


def _split(block: Block) -> Split:
    x, dtype, affine = block
    if affine is None:
        return Split(x, None, None, [])
    if affine.shift.shape != (1, x.shape[1]):
        return _split(Block(x.T, dtype, affine.transposed())).transposed()
    factors, terms = affine.factor[0].copy(), []
    if affine.shift.any() or affine.remainder.any():
        if len(x.offset.columns):
            terms.append(_offset_term(x, dtype, affine))
            factors[x.offset.columns] = 0
        means = (affine.shift + affine.remainder)[0] * factors
        terms.append((np.ones((len(x), 1), dtype), -means[:, None].astype(dtype)))
    sizes = abs(np.frexp(affine.factor)[1])
    if sizes.max() > np.finfo(dtype).maxexp // 2:  # products with the stored values could overflow
        return Split(x.times_columns(factors, dtype), None, None, terms)
    return Split(x, None, None if (factors == 1).all() else factors.astype(real_type(dtype)), terms)


def _offset_term(x: Sparse, dtype: DType, affine: Affine) -> tuple[Array, Array]:
    from scipy.sparse import csr_array

    columns, dense = x.offset
    own = Affine._make([*(part[:, columns] for part in affine[:3]), affine.only_shifts])
    ones, shape = np.ones(len(columns), dtype), (x.shape[1], len(columns))
    return Block(dense, dtype, own).dense(), csr_array((ones, (columns, range(shape[1]))), shape)


def _by_strips(block: Block, right: Array | None, tall: Array | None, out: Array | None) -> None:
    """Form A·right, or take it from `tall`; put Aᴴ·it in `out`, or else put it in `tall`."""
    split, count = _split(block), next(a.shape[1] for a in (right, tall) if a is not None)
    in_kernels = split.x.suits_kernels and block.dtype.kind == "f"
    for columns in slabs(count, 64 // real_type(block.dtype).itemsize if in_kernels else 16):
        strips = (None if a is None else a[:, columns] for a in (right, tall, out))
        (_by_kernel if in_kernels else _by_scipy)(split, block.dtype, *strips)


def _scaled(factors: Array | None, strip: Array) -> Array:
    return strip if factors is None else factors[:, None] * strip


def _inner(a: Array, b: Array) -> Array:
    """aᵀ·b, where `a` may be a sparse choice of columns."""
    return sums.inner(conjugate(a), b) if isinstance(a, np.ndarray) else a.T @ b


def _by_scipy(
    split: Split, dtype: DType, right: Array | None, tall: Array | None, out: Array | None
) -> None:
    # SciPy's sums are long, so a matrix that is small enough is multiplied in double precision.
    dtype = wide_type(dtype) if split.x.stored < 1 << 20 else dtype

    def multiply(split: Split, strip: Array) -> Array:
        strip = strip.astype(dtype, copy=False)
        product = _scaled(split.down, split.x.whole @ _scaled(split.across, strip))
        for p, q in split.terms:
            product += p @ _inner(q, strip)
        return product

    images = tall if right is None else multiply(split, right)
    if out is not None:
        out[:] = conjugate(multiply(split.transposed(), conjugate(images)))
    elif tall is not None:
        tall[:] = images


def _by_kernel(
    split: Split, dtype: DType, right: Array | None, tall: Array | None, out: Array | None
) -> None:
    from gpusvd.backends.sparse_sweep import Sweep

    count = next(a.shape[1] for a in (right, tall) if a is not None)
    terms = split.terms
    weights = [] if right is None else [_inner(q, right).astype(dtype) for _, q in terms]

    def before(rows: slice, strip: Array) -> None:
        if right is None and tall is not None:
            strip[:, :count] = tall[rows]
        for (p, _), weight in zip(terms, weights, strict=False):
            strip[:, :count] += p[rows].dot(weight)

    def after(rows: slice, strip: Array) -> list[Array]:
        if out is not None:
            return [_inner(p[rows], strip[:, :count]) for p, _ in terms]
        if tall is not None:
            tall[rows] = strip[:, :count]
        return []

    given = None if right is None else _scaled(split.across, right)
    total, parts = Sweep(split.x, dtype, count, split.down, given, out is not None).run(
        before, after
    )
    if out is not None:
        out[:] = total[:, :count]
        if split.across is not None:
            out *= split.across[:, None]
        for (_, q), *pieces in zip(terms, *parts, strict=True):
            out += q.dot(np.sum(pieces, axis=0, dtype=np.float64))
