"""What each pass does with one block. These functions may be sent to other machines."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from gpusvd.arrays import Array, slabs
from gpusvd.backends import Backend, Block
from gpusvd.backends.base import Moments, add_pairs
from gpusvd.operands import inputs

#: Takes a backend, a block, its rows in the matrix, and the pass's own arrays.
Work = Callable[..., Any]
#: The two results of `Backend.gram`, and perhaps the moments.
GramSums = tuple[Array, Array, Moments | None]

# Entries of A·V that `gram_of_product` holds at a time on the CPU.
PRODUCT_ENTRIES = 5 << 19


def dense(backend: Backend, block: Block, _: slice) -> Array:
    return backend.dense(block)


def moments(backend: Backend, block: Block, _: slice) -> Moments:
    return backend.moments(block)


def times(backend: Backend, block: Block, _: slice, right: Array) -> Array:
    return backend.times(block, right)


def adjoint_times(backend: Backend, block: Block, rows: slice, left: Array) -> Array:
    return backend.adjoint_times(block, left[rows])


def normal_times(
    backend: Backend, block: Block, rows: slice, right: Array, product: Array | None = None
) -> Array:
    return backend.normal_times(block, right, None if product is None else product[rows])


def triangular(backend: Backend, block: Block, _: slice) -> Array:
    return backend.triangular(block)


def gram(backend: Backend, block: Block, _: slice, probes: Array) -> GramSums:
    return *backend.gram(block, probes), None


def gram_and_moments(backend: Backend, block: Block, _: slice, probes: Array) -> GramSums:
    return *backend.gram(block, probes), backend.moments(block)


def merge_grams(backend: Backend, a: GramSums, b: GramSums) -> GramSums:
    return *add_pairs(a[:2], b[:2]), backend.merge_moments(a[2], b[2]) if a[2] and b[2] else None


def gram_of_product(backend: Backend, block: Block, _: slice, right: Array) -> Array:
    entries = backend.slab_bytes // 16 if backend.queues_work else PRODUCT_ENTRIES
    parts = (
        backend.gram(Block.of(backend.times(block.rows(rows), right)))[0]
        for rows in slabs(len(block.data), entries // right.shape[1])
    )
    return reduce(operator.iadd, parts)


def require_finite(names: inputs.Names | None, backend: Backend, block: Block, rows: slice) -> None:
    inputs.require_finite(backend, block.data, names, rows.start)
