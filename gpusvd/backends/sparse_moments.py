"""The column moments of a sparse block."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpusvd.arrays import Array, squared, wide_type
from gpusvd.backends.base import Backend, Moments
from gpusvd.backends.block import Block
from gpusvd.backends.sparse import Sparse
from gpusvd_kernels import pool

SLAB_ENTRIES = 1 << 18


#: The moments of (value - shift)·gain over the stored values alone, on the host.
OfStored = Callable[[Backend, Array, Array], Moments]


def moments(backend: Backend, block: Block, of_stored: OfStored | None = None) -> Moments:
    """Each column's sum, sum of squared magnitudes, and largest magnitude or a bound on it."""
    x: Sparse = block.data
    shift, gain = np.zeros(x.shape[1]), np.ones(x.shape[1])
    if block.affine is not None:
        affine = block.affine.mapped(backend.get)
        shift, gain = (affine.shift + affine.remainder)[0], affine.factor[0]
    of_stored = of_stored or partial(_by_kernel if x.suits_kernels else _by_numpy, x)
    sums, squares, peaks = of_stored(backend, shift, gain)
    missing = len(x) - x.column_counts
    gap = np.where(missing > 0, -shift * gain, 0)
    sums, squares = sums + missing * gap, squares + missing * squared(gap)
    return backend.put(sums), backend.put(squares), backend.put(np.maximum(peaks, abs(gap)))


def _by_kernel(x: Sparse, cpu: Backend, shift: Array, gain: Array) -> Moments:
    from gpusvd_kernels.sparse import Entries, add_moments

    bounds, indices, values = x.lines.bounds, x.lines.indices, x.lines.numbers
    # Narrower values sum all but exactly in double precision, and their squares stay in range.
    careful = x.dtype == np.float64

    def work(start: int, stop: int) -> Moments:
        table = np.zeros((x.shape[1], 8 if careful else 4))
        table[:, 0], table[:, 1] = shift, gain
        entries = Entries(bounds[start:stop], bounds[start + 1 : stop + 1], indices, values, 0)
        add_moments(entries, start if x.by_columns else -1, table)
        return table[:, 2], table[:, 3], table[:, 4] if careful else table[:, 3] ** 0.5

    lines, threads = len(bounds) - 1, min(pool.thread_count(), x.stored // (100 * x.shape[1]) + 1)
    return pool.fold(work, cpu.merge_moments, lines, lines, threads)


def _by_numpy(x: Sparse, cpu: Backend, shift: Array, gain: Array) -> Moments:
    whole, wide = x.whole, wide_type(np.result_type(x.dtype, np.float32))

    def work(start: int, stop: int) -> Moments:
        part = whole[start:stop].tocsc()
        counts = np.diff(part.indptr)
        values = (part.data.astype(wide) - np.repeat(shift, counts)) * np.repeat(gain, counts)

        def by_column(how: np.ufunc, terms: Array) -> Array:
            totals = np.zeros(len(counts), terms.dtype)
            totals[counts > 0] = how.reduceat(terms, part.indptr[:-1][counts > 0])
            return totals

        sums, squares = by_column(np.add, values), by_column(np.add, squared(values))
        return sums, squares, by_column(np.maximum, abs(values))

    slab = max(len(x) // 32, len(x) * SLAB_ENTRIES // (x.stored + 1), 1)
    return pool.fold(work, cpu.merge_moments, len(x), slab, 1)
