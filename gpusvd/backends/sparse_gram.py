"""AᵀA of a real sparse block, from the pairs of entries in each row, so that zeros cost nothing.

With A = S + P·Qᵀ, where S is sparse and the rest centres it, only SᵀS needs the pairs.
"""

from collections.abc import Callable

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends import sums
from gpusvd.backends.base import Backend
from gpusvd.backends.block import Block
from gpusvd.backends.sparse import KERNEL_ENTRIES, Sparse
from gpusvd.backends.sparse_terms import Terms, scaled, terms_of
from gpusvd_kernels import pool

# In flops of a matrix product: one pair in the kernel, and in SciPy; and the rest, for each entry.
PAIR_WORK, LIBRARY_PAIR_WORK, ENTRY_WORK = 150, 1500, 1000
# From this many columns on the sums leave the cache, and a pair takes five times as long.
CACHED_COLUMNS = 1500
# SciPy adds a column's terms one by one. More than this are summed in the host's long double.
LONG_COLUMN = 1024
# Each thread has two square arrays of sums. More threads than fit in this do not take part.
SUMS_BYTES = 1 << 27
# Entries are multiplied before they are scaled, which is safe for scales up to two to this power.
MOST_EXPONENT = 200


def work_by_pairs(columns: int, stored: int, pairs: float) -> float:
    """What `gram` costs, in flops of a matrix product."""
    each = PAIR_WORK * (1 + 4 * min(columns / CACHED_COLUMNS, 1))
    return pairs * (each if stored >= KERNEL_ENTRIES else LIBRARY_PAIR_WORK) + ENTRY_WORK * stored


def work_by_slabs(rows: int, columns: int) -> float:
    """What it costs to fill the zeros in instead, a slab at a time."""
    return rows * columns * (2.5 * columns + 1500)


def suits(block: Block) -> bool:
    """Whether the pairs are safe, and the faster way."""
    x: Sparse = block.data
    if block.affine and abs(np.frexp(block.affine.factor)[1]).max() > MOST_EXPONENT:
        return False
    lengths = x.T.column_counts.astype(np.float64)
    work = work_by_pairs(x.shape[1], x.stored, lengths @ lengths / 2)
    return block.dtype.kind == "f" and work < work_by_slabs(*x.shape)


def gram(cpu: Backend, block: Block, probes: Array | None) -> tuple[Array, Array]:
    """As `Backend.gram`. All of it is in double precision."""
    block = block._replace(dtype=np.dtype(np.float64))
    terms, weights = terms_of(cpu, block), None if block.roots is None else block.roots[:, 0] ** 2

    def adjoint_times(left: Array) -> Array:
        left = scaled(weights, left)
        if terms.x.suits_kernels:
            return cpu.adjoint_times(block, left)
        return terms.transposed().times(left.astype(_library_type(terms.x))).astype(np.float64)

    total = _of_sparse_term(terms, weights)
    for tall, across in filter(None, (terms.centring, terms.offset)):
        if isinstance(tall, Sparse):  # in a transpose, the offset term has rows of its own
            total += sums.inner(across.T, across.T)
    column_sums = _add_low_rank(total, terms, weights, adjoint_times)
    if probes is None:
        return total, 0
    if weights is None and terms.x.suits_kernels:
        return total, np.hstack([cpu.normal_times(block, probes), column_sums])
    return total, np.hstack([adjoint_times(cpu.times(block, probes)), column_sums])


def _of_sparse_term(terms: Terms, weights: Array | None) -> Array:
    """SᵀS."""
    if terms.down is not None:
        weights = terms.down**2 * (1 if weights is None else weights)
    total = (_by_kernel if terms.x.suits_kernels else _by_library)(terms.x, weights)
    if terms.across is not None:
        total *= terms.across
        total *= terms.across[:, None]
    return total


def _add_low_rank(
    total: Array, terms: Terms, weights: Array | None, adjoint_times: Callable[[Array], Array]
) -> Array:
    """Add what P·Qᵀ contributes. Returns the sums of A's columns, which share the pass."""
    pairs = [
        pair for pair in (terms.centring, terms.offset) if pair and type(pair[0]) is np.ndarray
    ]
    tall = np.hstack([np.broadcast_to(1.0, (len(terms.x), 1)), *(pair[0] for pair in pairs)])
    images, tall = adjoint_times(tall), tall[:, 1:]
    if pairs:
        across = np.hstack([pair[1].astype(np.float64) for pair in pairs])
        half = (images[:, 1:] - across @ sums.inner(tall, scaled(weights, tall)) / 2) @ across.T
        total += half
        total += half.T
    return images[:, :1]


def _library_type(x: Sparse) -> type:
    return np.longdouble if x.column_counts.max() > LONG_COLUMN else np.float64


def _by_library(x: Sparse, weights: Array | None) -> Array:
    """xᵀ·diag(weights)·x."""
    is_whole = weights is None and not np.modf(x.lines.values * 1.0)[0].any()  # such sums are exact
    matrix = x.whole.astype(np.float64 if is_whole else _library_type(x))
    return (matrix.T @ scaled(weights, matrix)).astype(np.float64).toarray()


def _by_kernel(x: Sparse, weights: Array | None) -> Array:
    size = x.shape[1]
    halves = np.zeros((min(pool.thread_count(), SUMS_BYTES // (16 * size**2) + 1), 2, size, size))
    for rows, piece in x.pieces():
        _add_pairs(piece, np.empty(0) if weights is None else weights[rows], halves)
    half, *others = halves.reshape(-1, size, size)
    for other in others:
        half += other
    whole = half + half.T
    np.fill_diagonal(whole, half.diagonal())
    return whole


def _add_pairs(x: Sparse, weights: Array, halves: Array) -> None:
    """Share out the rows to one thread for each of `halves`."""
    from gpusvd_kernels.sparse import Entries, add_pairs

    bounds, indices, values = x.lines.bounds, x.lines.indices, x.lines.numbers
    edges = [*bounds.searchsorted(len(values) * np.arange(len(halves)) // len(halves)), len(x)]

    def add_share(share: int) -> None:
        rows = slice(edges[share], edges[share + 1])
        entries = Entries(bounds[rows], bounds[1:][rows], indices, values, 0)
        add_pairs(entries, weights[rows], *halves[share])

    pool.run(add_share, range(len(halves)))
