"""AᵀA of a real sparse block, from the pairs of entries in each row, so that zeros cost nothing.

With A = S + P·Qᵀ, where S is sparse and the rest centres it, only SᵀS needs the pairs.
"""

import numpy as np

from gpusvd.arrays import Array, slabs
from gpusvd.backends import sums
from gpusvd.backends.base import Backend
from gpusvd.backends.block import Block
from gpusvd.backends.sparse import Sparse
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
# Centring may shrink a column's squares by this factor. Only uneven weights take it further.
MOST_CANCELLED = 100
# The size of a part, whose entries are copied and whose rows each get a few numbers.
PART_ENTRIES, PART_ROWS = 1 << 19, 1 << 15


def work_by_pairs(columns: int, stored: int, pairs: float, in_kernel: bool) -> float:
    """What `gram` costs, in flops of a matrix product."""
    each = PAIR_WORK * (1 + 4 * min(columns / CACHED_COLUMNS, 1))
    return pairs * (each if in_kernel else LIBRARY_PAIR_WORK) + ENTRY_WORK * stored


def work_by_slabs(rows: int, columns: int) -> float:
    """What it costs to fill the zeros in instead, a slab at a time."""
    return rows * columns * (2.5 * columns + 1500)


def parts(x: Sparse) -> list[slice]:
    """Ranges of rows for `gram`. Each costs a few trips through AᵀA, so they grow with that."""
    square = x.shape[1] ** 2
    fitting = max(PART_ENTRIES, square) * len(x) // (x.stored + 1) + 1
    return slabs(len(x), min(fitting, max(PART_ROWS, square // 8)))


def gram(cpu: Backend, block: Block, probes: Array | None) -> tuple[Array, Array] | None:
    """`Backend.gram` of a block that is stored by rows, or None if dense slabs would do better."""
    if not _suits(block):
        return None
    block = block._replace(dtype=np.dtype(np.float64))
    terms, weights = terms_of(cpu, block), None if block.roots is None else block.roots[:, 0] ** 2
    total = _of_sparse_term(terms, weights)
    uncentred = total.diagonal().copy()
    tall, across = _low_rank(terms, total)
    images = [] if probes is None else [cpu.times(block, probes)]
    left = scaled(weights, np.hstack([*images, np.ones((len(tall), 1)), tall]))
    count = left.shape[1] - tall.shape[1]
    side = _adjoint_times(cpu, block, terms, left)
    if tall.size:
        half = (side[:, count:] - across @ sums.inner(tall, left[:, count:]) / 2) @ across.T
        total += half
        total += half.T
    has_cancelled = (uncentred > MOST_CANCELLED * total.diagonal()).any()
    return None if has_cancelled else (total, side[:, :count])


def _suits(block: Block) -> bool:
    x: Sparse = block.data
    if block.affine and abs(np.frexp(block.affine.factor)[1]).max() > MOST_EXPONENT:
        return False
    lengths = np.diff(x.whole.indptr).astype(np.float64)
    work = work_by_pairs(x.shape[1], x.stored, lengths @ lengths / 2, x.suits_kernels)
    return block.dtype.kind == "f" and work < work_by_slabs(*x.shape)


def _of_sparse_term(terms: Terms, weights: Array | None) -> Array:
    """SᵀS."""
    if terms.down is not None:
        weights = terms.down**2 * (1 if weights is None else weights)
    total = (_by_kernel if terms.x.suits_kernels else _by_library)(terms.x, weights)
    if terms.across is not None:
        total *= terms.across
        total *= terms.across[:, None]
    return total


def _low_rank(terms: Terms, total: Array) -> tuple[Array, Array]:
    """P and Q. In a transpose the offset term has rows of its own, so it is added to `total`."""
    pairs = [(np.empty((len(terms.x), 0)), np.empty((len(total), 0)))]
    for tall, across in filter(None, (terms.centring, terms.offset)):
        if isinstance(tall, Sparse):
            total += sums.inner(across.T, across.T)
        else:
            pairs.append((tall, across.astype(np.float64)))
    tall, across = map(np.hstack, zip(*pairs, strict=True))
    return tall, across


def _adjoint_times(cpu: Backend, block: Block, terms: Terms, left: Array) -> Array:
    if terms.x.suits_kernels:
        return cpu.adjoint_times(block, left)
    return terms.transposed().times(left.astype(_library_type(terms.x))).astype(np.float64)


def _library_type(x: Sparse) -> type:
    return np.longdouble if x.column_counts.max() > LONG_COLUMN else np.float64


def _by_library(x: Sparse, weights: Array | None) -> Array:
    """xᵀ·diag(weights)·x."""
    values = x.lines.values.astype(np.float64)
    sums_exactly = weights is None and (values == values.astype(np.int16)).all()
    matrix = x.whole.astype(np.float64 if sums_exactly else _library_type(x))
    return (matrix.T @ scaled(weights, matrix)).astype(np.float64).toarray()


def _by_kernel(x: Sparse, weights: Array | None) -> Array:
    size = x.shape[1]
    halves = np.zeros((min(pool.thread_count(), SUMS_BYTES // (16 * size**2) + 1), 2, size, size))
    _add_pairs(x, np.empty(0) if weights is None else weights, halves)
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
