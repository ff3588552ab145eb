"""A·V, Aᴴ·U and Aᴴ·(A·V) for a sparse block, centred and scaled without filling it in."""

from gpusvd.arrays import Array, conjugate, slabs, wide_type
from gpusvd.backends.base import Backend
from gpusvd.backends.block import Block
from gpusvd.backends.sparse_terms import Terms, terms_of


def times(backend: Backend, block: Block, right: Array) -> Array:
    """A·right in the block's type."""
    result = backend.xp.empty((len(block.data), right.shape[1]), block.dtype)
    _by_strips(backend, block, right, result, None)
    return result


def adjoint_times(backend: Backend, block: Block, left: Array) -> Array:
    """Aᴴ·left."""
    result = backend.xp.empty((block.data.shape[1], left.shape[1]), wide_type(block.dtype))
    _by_strips(backend, block, None, left, result)
    return result


def normal_times(backend: Backend, block: Block, right: Array) -> Array:
    """Aᴴ·(A·right)."""
    result = backend.xp.empty(right.shape, wide_type(block.dtype))
    _by_strips(backend, block, right, None, result)
    return result


def _by_strips(
    backend: Backend, block: Block, right: Array | None, tall: Array | None, out: Array | None
) -> None:
    """Form A·right, or take it from `tall`; put Aᴴ·it in `out`, or else put it in `tall`."""
    terms, count = (
        terms_of(backend, block),
        next(a.shape[1] for a in (right, tall) if a is not None),
    )
    width, multiply = backend.width if backend.queues_work else 16, _by_library
    if terms.x.repays_kernels and block.dtype.kind == "c":
        width = 4  # as many as the kernel takes, since their products are held whole
    elif terms.x.suits_kernels:
        from gpusvd.backends import sparse_sweep

        width, multiply = 64 // block.dtype.itemsize, sparse_sweep.multiply
    for columns in slabs(count, width):
        multiply(terms, *(None if a is None else a[:, columns] for a in (right, tall, out)))


def _by_library(terms: Terms, right: Array | None, tall: Array | None, out: Array | None) -> None:
    # The sums are long, so they are taken in double precision unless that needs a large copy.
    cheap = terms.x.stored < 1 << 20 or terms.x.lines.values.dtype == wide_type(terms.dtype)
    dtype = wide_type(terms.dtype) if cheap else terms.dtype
    images = tall if right is None else terms.times(right.astype(dtype, copy=False))
    assert images is not None
    if out is not None:
        out[:] = conjugate(terms.transposed().times(conjugate(images).astype(dtype, copy=False)))
    elif tall is not None:
        tall[:] = images
