"""Drive the sparse kernel over slabs of rows, whether the matrix is stored by rows or by columns.

By rows, one call forms a slab of A·V and adds Aᵀ times it. By columns, each column is cut at the
slabs' edges, and two calls go through the cuts while the slab of A·V stays in the cache.
"""

from typing import NamedTuple

import numpy as np

from gpusvd.arrays import Array, slabs
from gpusvd.backends.sparse import Sparse
from gpusvd.backends.sparse_terms import Terms, scaled, transpose_times
from gpusvd_kernels import pool
from gpusvd_kernels import sparse as kernels
from gpusvd_kernels.source import aligned

SLAB_ROWS = 16384
# The least average length of a column's cut; shorter ones are mostly overhead.
CUT_ENTRIES = 256
# Each thread sums in up to this many bytes for each column.
THREAD_BYTES = 192
NO_TOTALS = np.empty(0)


class Sums(NamedTuple):
    """One thread's share of Aᵀ·T, term by term. `recent` is moved to `totals` now and then."""

    recent: Array
    totals: Array
    centring: Array
    offset: Array


def multiply(terms: Terms, right: Array | None, tall: Array | None, out: Array | None) -> None:
    """Form T = A·right, or take it from `tall`; put Aᵀ·T in `out`, or else put T in `tall`."""
    first, *others = _Sweep(terms, right, tall, out is not None, terms.x.lines.numbers).run()
    if out is None:
        return
    for share in others:
        for total, part in zip(first[1:], share[1:], strict=True):
            total += part
    count = out.shape[1]
    out[:] = scaled(terms.across, first.totals[:, :count])
    for pair, weights in ((terms.centring, first.centring), (terms.offset, first.offset)):
        if pair:
            out += pair[1].dot(weights[:, :count])


def complex_dot(x: Sparse, right: Array) -> Array:
    """x·right in double precision, as the real part of x times right, and then the imaginary."""
    halves = np.ascontiguousarray(right, np.complex128).view(np.float64)
    first, second = products = [np.empty((len(x), halves.shape[1])) for _ in range(2)]
    terms, values = Terms(x, halves.dtype), x.lines.values
    for strip in slabs(halves.shape[1], 64 // halves.itemsize):
        for product, part in zip(products, (values.real, values.imag), strict=True):
            _Sweep(terms, halves[:, strip], product[:, strip], False, part).run()
    first[:, ::2] -= second[:, 1::2]
    first[:, 1::2] += second[:, ::2]
    return first.view(np.complex128)


class _Sweep:
    def __init__(
        self, terms: Terms, right: Array | None, tall: Array | None, summed: bool, values: Array
    ) -> None:
        self.terms, self.tall, self.summed, self.values = terms, tall, summed, values
        x, self.nothing = terms.x, np.empty(0, terms.dtype)
        self.count = next(a.shape[1] for a in (right, tall) if a is not None)
        self.width = (0,) * (4 if self.count <= 4 else 8 if self.count <= 8 else 16)
        self.right, self.centring, self.offset = self.nothing, None, None
        if right is not None:
            self.right = self._padded(scaled(terms.across, right))
            self.centring, self.offset = (
                pair and self._padded(transpose_times(pair[1], right))
                for pair in (terms.centring, terms.offset)
            )
        # Threads may take an eighth of the memory that the entries do.
        room = x.stored // (THREAD_BYTES * x.shape[1]) if summed else len(x)
        self.threads = min(pool.thread_count(), max(2, room))
        key = ("slabs", x.flipped, self.threads)
        if key not in x.kept:
            x.kept[key] = _slabs(x, self.threads)
        self.edges, self.cuts = x.kept[key]

    def run(self) -> list[Sums]:
        slabs = np.arange(len(self.edges) - 1)
        return pool.run(self._share, np.array_split(slabs, min(self.threads, len(slabs))))

    def _share(self, slabs: Array) -> Sums:
        terms, width = self.terms, len(self.width)
        recent = self._strip(terms.x.shape[1] * self.summed)
        totals = np.zeros(recent.shape)
        offsets = terms.offset[0].shape[1] if terms.offset else 0
        sums = Sums(recent, totals, np.zeros((1, width)), np.zeros((offsets, width)))
        buffer = self._strip(int(np.diff(self.edges).max()))
        for slab in slabs:
            rows = slice(*self.edges[slab : slab + 2].tolist())
            strip = buffer[: rows.stop - rows.start]
            self._begin(rows, strip)
            if terms.x.by_columns:
                self._by_columns(slab, rows, strip, recent)
            else:
                self._by_rows(rows, strip, sums)
            self._end(rows, strip, sums)
        totals += recent
        return sums

    def _begin(self, rows: slice, strip: Array) -> None:
        """Fill a slab of T with all but the sparse term."""
        centring, offset = self.terms.centring, self.terms.offset
        if centring and self.centring is not None:
            column = centring[0][rows].ravel()
            kernels.fill_outer(self.width, column, self.centring.ravel(), strip.ravel())
        else:
            strip.fill(0)
        if offset and self.offset is not None:
            strip += offset[0][rows].dot(self.offset)
        if self.tall is not None and self.summed:
            strip[:, : self.count] = self.tall[rows]

    def _end(self, rows: slice, strip: Array, sums: Sums) -> None:
        centring, offset = self.terms.centring, self.terms.offset
        if self.tall is not None and not self.summed:
            self.tall[rows] = strip[:, : self.count]
            return
        if centring:
            column = centring[0][rows].ravel()
            kernels.add_weighted(self.width, column, strip.ravel(), sums.centring.ravel())
        if offset:
            sums.offset[:] += transpose_times(offset[0][rows], strip)

    def _by_rows(self, rows: slice, strip: Array, sums: Sums) -> None:
        bounds, down = self.terms.x.lines.bounds, self.terms.down
        entries = self._entries(bounds[rows], bounds[1:][rows], 0)
        strips = (a.ravel() for a in (self.right, strip, sums.recent, sums.totals))
        kernels.sweep(self.width, entries, self.nothing if down is None else down[rows], *strips)

    def _by_columns(self, slab: int, rows: slice, strip: Array, out: Array) -> None:
        x, down = self.terms.x, None if self.terms.down is None else self.terms.down[rows]
        # Unsorted columns cannot be cut. They make one slab, and the threads share the columns.
        shares = 1 if len(self.edges) > 2 else self.threads
        ends = (x.lines.bounds.searchsorted(x.stored * i // shares) for i in range(1, shares))
        edges = [0, *ends, x.shape[1]]

        def call(share: int, gathered: Array, by_line: Array, scattered: Array) -> Array:
            lines = slice(edges[share], edges[share + 1])
            entries = self._entries(self.cuts[slab, lines], self.cuts[slab + 1, lines], rows.start)
            strips = (a.ravel() for a in (gathered, by_line[lines], scattered))
            kernels.sweep(self.width, entries, self.nothing, *strips, NO_TOTALS)
            return scattered

        def scatter(share: int) -> Array:
            target = strip if share == 0 and down is None else self._strip(len(strip))
            return call(share, self.nothing, self.right, target)

        for part in pool.run(scatter, range(shares)) if len(self.right) else ():
            if part is not strip:
                strip += scaled(down, part)
        if self.summed:
            source = strip if down is None else self._padded(scaled(down, strip))
            pool.run(lambda share: call(share, source, out, self.nothing), range(shares))

    def _strip(self, rows: int) -> Array:
        return aligned(rows * len(self.width), self.terms.dtype).reshape(rows, len(self.width))

    def _padded(self, matrix: Array) -> Array:
        strip = self._strip(len(matrix))
        strip[:, : matrix.shape[1]] = matrix
        return strip

    def _entries(self, starts: Array, stops: Array, origin: int) -> kernels.Entries:
        return kernels.Entries(starts, stops, self.terms.x.lines.indices, self.values, origin)


def _slabs(x: Sparse, threads: int) -> tuple[Array, Array]:
    """The edges of slabs of about equal work, and where they cut the columns."""
    (rows, columns), lines = x.shape, x.lines
    if x.by_columns and not lines.in_order:
        edges, cuts = np.array([0, rows]), np.stack([lines.bounds[:-1], lines.bounds[1:]])
    else:
        usual = max(SLAB_ROWS, CUT_ENTRIES * x.size // (x.stored + 1) * x.by_columns)
        count = -(-rows // (usual * threads)) * threads
        # A row costs about as much as a few entries, and a run of empty rows must not fill a slab.
        work = np.cumsum(x.T.column_counts + max(8, x.stored // (16 * rows)))
        edges = np.unique(
            [0, *np.searchsorted(work, work[-1] * np.arange(1, count) // count), rows]
        )
        cuts = np.empty((len(edges), columns * x.by_columns), np.int64)
        if x.by_columns:
            kernels.find_cuts(lines.bounds, lines.indices, edges, cuts)
    cuts.flags.writeable = False
    return edges, cuts
