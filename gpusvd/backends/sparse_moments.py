"""The column moments of a sparse block."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gpusvd.arrays import Array, slabs, squared, wide_type
from gpusvd.backends.base import Backend, Moments
from gpusvd.backends.block import Block
from gpusvd.backends.sparse import Sparse
from gpusvd_kernels import pool

SLAB_ENTRIES = 1 << 18
# A smaller share of the weights has lost too many digits if it is found as a difference.
LEAST_ABSENT = 1e-3


#: The moments of (value - shift)·gain over the stored values alone, on the host.
OfStored = Callable[[Backend, Array, Array], Moments]


def moments(backend: Backend, block: Block, of_stored: OfStored | None = None) -> Moments:
    """Each column's sum, sum of squared magnitudes, and largest magnitude or a bound on it."""
    x: Sparse = block.data
    shift, gain = _shift_and_gain(backend.get, block)
    of_stored = of_stored or partial(_by_kernel if x.suits_kernels else _by_numpy, x)
    sums, squares, peaks = of_stored(backend, shift, gain)
    missing = len(x) - x.column_counts
    gap = np.where(missing > 0, -shift * gain, 0)
    sums, squares = sums + missing * gap, squares + missing * squared(gap)
    return backend.put(sums), backend.put(squares), backend.put(np.maximum(peaks, abs(gap)))


def weighted(block: Block, weights: Array) -> Moments:
    """`moments` of a block on the host, with each row counted by its weight."""
    x, (shift, gain) = block.data, _shift_and_gain(np.asarray, block)
    # The weight of a column's zeros is a difference, so it needs more digits than the data has.
    weights = weights.astype(np.longdouble)
    totals = np.zeros((3, x.shape[1]), np.result_type(block.dtype, weights))
    peaks = np.zeros(x.shape[1])
    for rows in slabs(len(x), _slab_rows(x)):
        part = x.whole[rows].tocsc()
        counts = np.diff(part.indptr)
        values, own = _deviations(part, shift, gain), weights[rows][part.indices]
        for total, terms in zip(totals, (values, squared(values), 1), strict=True):
            total += _by_column(np.add, own * terms, counts)
        peaks = np.maximum(peaks, _by_column(np.maximum, abs(values), counts))
    gap = np.where(x.column_counts < len(x), -shift * gain, 0)
    absent = _weight_of_zeros(x, weights, totals[2].real, gap != 0)
    sums, squares = totals[0] + absent * gap, totals[1].real + absent * squared(gap)
    return sums.astype(block.dtype), squares.astype(np.float64), np.maximum(peaks, abs(gap))


def _weight_of_zeros(x: Sparse, weights: Array, present: Array, matters: Array) -> Array:
    """Each column's, as a difference; or as a sum of its own where that would cancel."""
    absent = (total := weights.sum()) - present
    doubtful = np.flatnonzero(matters & (absent < LEAST_ABSENT * total))
    chosen = x.whole[:, doubtful].tocsc()
    for column, (start, stop) in zip(doubtful, pairwise(chosen.indptr), strict=True):
        absent[column] = np.delete(weights, chosen.indices[start:stop]).sum()
    return absent


def _shift_and_gain(get: Callable[[Array], Array], block: Block) -> tuple[Array, Array]:
    if block.affine is None:
        return np.zeros(block.data.shape[1]), np.ones(block.data.shape[1])
    affine = block.affine.mapped(get)
    return (affine.shift + affine.remainder)[0], affine.factor[0]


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
    def work(start: int, stop: int) -> Moments:
        part = x.whole[start:stop].tocsc()
        counts, values = np.diff(part.indptr), _deviations(part, shift, gain)
        sums, squares = (_by_column(np.add, terms, counts) for terms in (values, squared(values)))
        return sums, squares, _by_column(np.maximum, abs(values), counts)

    return pool.fold(work, cpu.merge_moments, len(x), _slab_rows(x), 1)


def _slab_rows(x: Sparse) -> int:
    return max(len(x) // 32, len(x) * SLAB_ENTRIES // (x.stored + 1), 1)


def _deviations(csc: Any, shift: Array, gain: Array) -> Array:
    counts, wide = np.diff(csc.indptr), wide_type(np.result_type(csc.dtype, np.float32))
    return (csc.data.astype(wide) - np.repeat(shift, counts)) * np.repeat(gain, counts)


def _by_column(how: np.ufunc, terms: Array, counts: Array) -> Array:
    """Reduce terms that lie column after column, so many in each."""
    totals = np.zeros(len(counts), terms.dtype)
    totals[counts > 0] = how.reduceat(terms, (counts.cumsum() - counts)[counts > 0])
    return totals
