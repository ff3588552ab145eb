"""Go through the rows of any input, measure them, and leave some of them out."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpusvd.arrays import Array, slabs, squared
from gpusvd.backends import CPU, Backend, Block, home_of, move
from gpusvd.backends.sparse import Sparse
from gpusvd.backends.sparse_terms import terms_of
from gpusvd.operands.chunked import Chunked
from gpusvd.operands.inputs import Input, as_input
from gpusvd.operands.stored import Stored

SLAB_ENTRIES = 1 << 20


def row_blocks(data: Input) -> Iterator[tuple[int, Input]]:
    """Each block that is in memory at one time, with the number of its first row."""
    if isinstance(data.array, Stored):
        blocks = ((rows.start, block) for rows, block in data.array.ahead())
    elif isinstance(data.array, Chunked):
        blocks = ((rows.start, block.compute()) for rows, block in data.array.parts)
    else:
        yield 0, data
        return
    for start, block in blocks:
        yield start, as_input(block)._replace(names=data.names)


def rows_with_gaps(data: Input) -> Array:
    """On the host: whether each row has a NaN."""
    return np.concatenate([_gaps_of(block.array) for _, block in row_blocks(data)])


def _gaps_of(a: Array) -> Array:
    if isinstance(a, Sparse):
        entries, found = move(a, CPU).whole.tocoo(), np.zeros(len(a), bool)
        found[entries.row[np.isnan(entries.data)]] = True
        return found
    with (home := home_of(a)).current():
        parts = slabs(len(a), SLAB_ENTRIES // a.shape[1])
        return np.concatenate([home.get(home.xp.isnan(a[rows]).any(axis=1)) for rows in parts])


def row_squares(backend: Backend, block: Block) -> Array:
    """The squared norm of each row."""
    x, dtype, affine, *_ = block
    if not isinstance(x, Sparse):
        return backend.row_squares(block)
    on_host = Block(move(x, CPU), dtype, affine and affine.mapped(backend.get))
    x, _, _, factors, centring, offset = terms_of(CPU, on_host)
    x = x.times_columns(np.ones(x.shape[1]) if factors is None else factors, dtype)
    squares = (abs(x.whole) ** 2).sum(axis=1)
    if centring is not None:
        centre = centring[1][:, 0]
        squares += 2 * x.dot(centre.conj()).real + squared(centre).sum()
    return backend.put(squares if offset is None else squares + squared(offset[0]).sum(axis=1))


def keeping(data: Input, keep: Array) -> Input:
    """The input with only the rows marked in `keep`. What is in memory is copied."""
    if keep.all():
        return data
    a = data.array
    if isinstance(a, Stored):
        return data._replace(array=Kept(a, keep))
    if isinstance(a, Chunked):
        return data._replace(array=_kept_chunks(a, keep))
    return data._replace(array=taken(a, np.flatnonzero(keep)))


def taken(a: Array, index: Array) -> Array:
    """A copy of some rows of a matrix in memory."""
    with (home := home_of(a)).current():
        if isinstance(a, Sparse):
            return home.put(Sparse(move(a, CPU).whole.tocsr()[index]))
        return a[home.put(index)]


def _kept_chunks(a: Chunked, keep: Array) -> Chunked:
    import dask.array

    def part(block: Any, own: Array) -> Any:
        delayed = dask.delayed(partial(_kept_block, own))(block)
        return dask.array.from_delayed(delayed, (own.sum(), a.shape[1]), a.dtype, a.array._meta)

    return Chunked(dask.array.concatenate([part(block, keep[rows]) for rows, block in a.parts]))


def _kept_block(keep: Array, block: Any) -> Any:
    kept = taken(as_input(block).array, np.flatnonzero(keep))
    return kept.given if isinstance(kept, Sparse) else kept


class Kept(Stored):
    """Some rows of a matrix that stays in its file."""

    def __init__(self, whole: Stored, keep: Array) -> None:
        self.whole, self.keep = whole, keep
        super().__init__(whole.name, (int(keep.sum()), whole.shape[1]), whole.dtype)
        self.stored, self.block_bytes = whole.stored, whole.block_bytes
        self.travels = whole.travels

    def _read(self, rows: slice) -> Array:
        from scipy.sparse import vstack

        index = np.flatnonzero(self.keep)[rows]
        # The rows that are left out between them could be far more than a block.
        step = self.whole.pieces()[0].stop
        runs = np.split(index, np.flatnonzero(np.diff(index // step)) + 1)
        parts = [self.whole.read(slice(int(r[0]), int(r[-1]) + 1))[r - r[0]] for r in runs]
        join: Callable[[list[Array]], Array] = np.vstack if self.stored is None else vstack
        return join(parts)

    def blocks(self) -> Iterator[Array]:
        start = 0
        for block in self.whole.blocks():
            own = np.flatnonzero(self.keep[start : (start := start + block.shape[0])])
            if len(own):
                yield block[own]
