"""The passes over a matrix whose rows are weighted, written over the plain passes.

A product takes the weights through its vectors, so that it keeps its kernel and a sparse block
stays sparse. Sums over the rows take them with the block. Other work gets weighted copies of a
few rows at a time.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

from gpusvd.arrays import Array, real_type, slabs, squared, wide_type
from gpusvd.backends import CPU, Backend, Block, move, sparse_moments
from gpusvd.backends.base import Moments
from gpusvd.backends.sparse import Sparse
from gpusvd.operands import passes
from gpusvd.operands.passes import Work

# Enough for the kernels to take a copy.
COPY_ENTRIES = 9 << 18


class Weighting(NamedTuple):
    """The square roots of the weights, on the host: a column, or a row for the transpose."""

    roots: Array

    @property
    def total(self) -> float:
        """The sum of the weights."""
        return float(squared(self.roots).sum())

    def of(self, work: Work) -> Work:
        """The work of a pass, done on the weighted matrix."""
        return partial(_with_roots, WEIGHTED[work], self.roots) if work in WEIGHTED else work


def _with_roots(
    weighted: Work, roots: Array, backend: Backend, block: Block, rows: slice, *arrays: Array
) -> Any:
    own = backend.put(roots if roots.shape[1] > 1 else roots[rows])
    return weighted(own, backend, block, rows, *arrays)


def _sides(roots: Array) -> tuple[Array, Array]:
    """What multiplies vectors that run down the rows, and those that run across the columns."""
    return (1, roots.T) if roots.shape[1] > 1 else (roots, 1)


def _times(roots: Array, backend: Backend, block: Block, _: slice, right: Array) -> Array:
    down, across = _sides(roots)
    product = backend.times(block, right * across)
    product *= down
    return product


def _adjoint_times(roots: Array, backend: Backend, block: Block, rows: slice, left: Array) -> Array:
    down, across = _sides(roots)
    return backend.adjoint_times(block, (left[rows] * down).astype(block.dtype)) * across


def _normal_times(
    roots: Array, backend: Backend, block: Block, rows: slice, right: Array, *product: Array
) -> Array:
    if roots.shape[1] > 1:
        return passes.normal_times(backend, block, rows, right * roots.T, *product) * roots.T
    assert not product, "only a wide matrix with weights has its long vectors formed"
    return backend.adjoint_times(block, _times(roots**2, backend, block, rows, right))


def _dense(roots: Array, backend: Backend, block: Block, _: slice) -> Array:
    roots = roots.astype(real_type(block.dtype))
    copy = backend.xp.empty(block.data.shape, block.dtype)

    def fill(x: Array, rows: slice) -> None:
        backend.xp.multiply(x, roots if roots.shape[1] > 1 else roots[rows], out=copy[rows])

    backend.fold(block, fill, lambda *_: None, 1)
    return copy


def _copies(roots: Array, backend: Backend, block: Block) -> Iterator[Block]:
    """The weighted rows of each slab."""
    entries = backend.slab_bytes // 16 if backend.queues_work else COPY_ENTRIES
    for rows in slabs(len(block.data), entries // block.data.shape[1]):
        own = roots if roots.shape[1] > 1 else roots[rows]
        yield Block.of(_dense(own, backend, block.rows(rows), rows))


def _on_copies(
    work: Work,
    merge: Callable[[Backend, Any, Any], Any],
    roots: Array,
    backend: Backend,
    block: Block,
    rows: slice,
    *arrays: Array,
) -> Any:
    parts = (work(backend, copy, rows, *arrays) for copy in _copies(roots, backend, block))
    return reduce(partial(merge, backend), parts)


def _gram(roots: Array, backend: Backend, block: Block, rows: slice, probes: Array) -> Any:
    if roots.shape[1] > 1:
        return _on_copies(passes.gram, passes.merge_grams, roots, backend, block, rows, probes)
    return passes.gram(backend, block._replace(roots=roots), rows, probes)


def _triangular(roots: Array, backend: Backend, block: Block, _: slice) -> Array:
    assert roots.shape[1] == 1, "a transpose is factorized whole"
    return backend.triangular(block._replace(roots=roots))


def _moments(roots: Array, backend: Backend, block: Block, _: slice) -> Moments:
    if isinstance(block.data, Sparse):
        return _sparse_moments(roots, backend, block._replace(dtype=wide_type(block.dtype)))
    return backend.moments(block._replace(roots=roots))


def _sparse_moments(roots: Array, backend: Backend, block: Block) -> Moments:
    affine = block.affine and block.affine.mapped(backend.get)
    on_host = Block(move(block.data, CPU), block.dtype, affine)
    found = sparse_moments.weighted(on_host, backend.get(roots)[:, 0] ** 2)
    return backend.put(found[0]), backend.put(found[1]), backend.put(found[2])


def _add(_: Backend, a: Array, b: Array) -> Array:
    return a + b


WEIGHTED: dict[Work, Work] = {
    passes.dense: _dense,
    passes.moments: _moments,
    passes.times: _times,
    passes.adjoint_times: _adjoint_times,
    passes.normal_times: _normal_times,
    passes.triangular: _triangular,
    passes.gram: _gram,
    passes.gram_of_product: partial(_on_copies, passes.gram_of_product, _add),
}
