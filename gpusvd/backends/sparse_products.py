"""A·V, Aᴴ·U and Aᴴ·(A·V) for a sparse block, centred and scaled without filling it in."""

import numpy as np

from gpusvd.arrays import Array, conjugate, slabs, wide_type
from gpusvd.backends.block import Block
from gpusvd.backends.sparse_terms import Terms, terms_of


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


def _by_strips(block: Block, right: Array | None, tall: Array | None, out: Array | None) -> None:
    """Form A·right, or take it from `tall`; put Aᴴ·it in `out`, or else put it in `tall`."""
    terms, count = terms_of(block), next(a.shape[1] for a in (right, tall) if a is not None)
    width, multiply = 16, _by_scipy
    if terms.x.suits_kernels and block.dtype.kind == "f":
        from gpusvd.backends import sparse_sweep

        width, multiply = 64 // block.dtype.itemsize, sparse_sweep.multiply
    for columns in slabs(count, width):
        multiply(terms, *(None if a is None else a[:, columns] for a in (right, tall, out)))


def _by_scipy(terms: Terms, right: Array | None, tall: Array | None, out: Array | None) -> None:
    # SciPy's sums are long, so a matrix that is small enough is multiplied in double precision.
    dtype = wide_type(terms.dtype) if terms.x.stored < 1 << 20 else terms.dtype
    images = tall if right is None else terms.times(right.astype(dtype, copy=False))
    assert images is not None
    if out is not None:
        out[:] = conjugate(terms.transposed().times(conjugate(images).astype(dtype, copy=False)))
    elif tall is not None:
        tall[:] = images
