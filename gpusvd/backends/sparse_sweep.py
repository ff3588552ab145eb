"""Drive the sparse kernel over slabs of rows, whether the matrix is stored by rows or by columns.

By rows, one call forms a slab of X·V and adds Xᵀ times it. By columns, each column is cut at the
slabs' edges, and two calls go through the cuts while the slab of X·V stays in the cache.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusvd.arrays import Array, DType
from gpusvd.backends.sparse import Sparse
from gpusvd_kernels import pool
from gpusvd_kernels import sparse as kernels
from gpusvd_kernels.source import aligned

SLAB_ROWS = 16384
SLAB_ENTRIES = 1 << 20
# The least average length of a column's cut; shorter ones are mostly overhead.
CUT_ENTRIES = 128
# Each thread sums in up to this many bytes for each column.
THREAD_BYTES = 192

#: Is given some rows, and those rows of the strip X·V.
Hook = Callable[[slice, Array], Any]


class Sweep:
    """One pass: T += diag(down)·X·right if that is given, and Xᵀ·diag(down)·T if `summed`."""

    def __init__(
        self,
        x: Sparse,
        dtype: DType,
        count: int,
        down: Array | None,
        right: Array | None,
        summed: bool,
    ) -> None:
        self.x, self.dtype, self.down, self.summed = x, dtype, down, summed
        self.width = (0,) * (8 if count <= 8 else 16)
        self.nothing, self.no_totals = np.empty(0, dtype), np.empty(0)
        self.right = self._strip(0 if right is None else len(right))
        if right is not None:
            self.right[:, : right.shape[1]] = right
        # Threads may take an eighth of the memory that the entries do.
        room = x.stored // (THREAD_BYTES * x.shape[1]) if summed else len(x)
        self.threads = min(pool.thread_count(), max(2, room))
        key = ("slabs", x.flipped, self.threads)
        if key not in x.kept:
            x.kept[key] = _slabs(x, self.threads)
        self.edges, self.cuts = x.kept[key]

    def run(self, before: Hook, after: Hook) -> tuple[Array, list[Any]]:
        """The sum in double precision, and what `after` gave for each slab.

        `before` starts a slab of T from zeros, and `after` sees it when it is complete.
        """
        columns, count = self.x.shape[1] * self.summed, len(self.edges) - 1
        shares = min(self.threads, count)

        def work(share: int) -> tuple[Array, list[Any]]:
            out, results = self._strip(columns), []
            totals = out if self.dtype == np.float64 else np.zeros(out.shape)
            buffer = self._strip(int(np.diff(self.edges).max()))
            for slab in range(count * share // shares, count * (share + 1) // shares):
                rows = slice(*self.edges[slab : slab + 2].tolist())
                strip = buffer[: rows.stop - rows.start]
                strip.fill(0)
                before(rows, strip)
                if self.x.by_columns:
                    self._by_columns(slab, rows, strip, out)
                else:
                    self._by_rows(rows, strip, out, totals)
                results.append(after(rows, strip))
            if totals is not out:
                totals += out
            return totals, results

        (total, results), *others = pool.run(work, range(shares))
        for part, more in others:
            total += part
            results += more
        return total, results

    def _strip(self, rows: int) -> Array:
        return aligned(rows * len(self.width), self.dtype).reshape(rows, len(self.width))

    def _entries(self, starts: Array, stops: Array, origin: int) -> kernels.Entries:
        return kernels.Entries(starts, stops, self.x.lines.indices, self.x.lines.numbers, origin)

    def _by_rows(self, rows: slice, strip: Array, out: Array, totals: Array) -> None:
        bounds = self.x.lines.bounds
        entries = self._entries(bounds[rows], bounds[1:][rows], 0)
        factors = self.nothing if self.down is None else self.down[rows]
        totals = self.no_totals if totals is out else totals
        kernels.sweep(
            self.width, entries, factors, *(a.ravel() for a in (self.right, strip, out, totals))
        )

    def _by_columns(self, slab: int, rows: slice, strip: Array, out: Array) -> None:
        # Unsorted columns cannot be cut. They make one slab, and the threads share the columns.
        shares = 1 if len(self.edges) > 2 else self.threads
        ends = np.linspace(0, self.x.stored, shares + 1)[1:-1]
        edges = [0, *np.searchsorted(self.x.lines.bounds, ends), self.x.shape[1]]
        down = None if self.down is None else self.down[rows, None]

        def call(share: int, gathered: Array, by_line: Array, scattered: Array) -> Array:
            lines = slice(edges[share], edges[share + 1])
            entries = self._entries(self.cuts[slab, lines], self.cuts[slab + 1, lines], rows.start)
            strips = (a.ravel() for a in (gathered, by_line[lines], scattered))
            kernels.sweep(self.width, entries, self.nothing, *strips, self.no_totals)
            return scattered

        def scatter(share: int) -> Array:
            in_place = share == 0 and down is None
            target = strip if in_place else self._strip(len(strip))
            return call(share, self.nothing, self.right, target)

        for part in pool.run(scatter, range(shares)) if len(self.right) else ():
            if down is not None:
                part *= down
            if part is not strip:
                strip += part
        if self.summed:
            scaled = strip
            if down is not None:
                scaled = np.multiply(strip, down, out=self._strip(len(strip)))
            pool.run(lambda share: call(share, scaled, out, self.nothing), range(shares))


def _slabs(x: Sparse, threads: int) -> tuple[Array, Array]:
    """The edges of slabs of about equal work, and where they cut the columns."""
    (rows, columns), lines = x.shape, x.lines
    if x.by_columns and not lines.in_order:
        edges, cuts = np.array([0, rows]), np.stack([lines.bounds[:-1], lines.bounds[1:]])
    else:
        most_rows, most_entries = SLAB_ROWS, SLAB_ENTRIES
        if x.by_columns:
            most_entries = max(most_entries, 4 * CUT_ENTRIES * columns)
            most_rows = max(most_rows, CUT_ENTRIES * x.size // (x.stored + 1))
        counts = x.T.column_counts
        work = np.cumsum(np.maximum(counts / most_entries, 1 / most_rows))
        count = -(-int(work[-1] + 1) // threads) * threads
        inner = np.searchsorted(work, np.linspace(0, work[-1], count + 1)[1:-1])
        edges = np.unique([0, *inner, rows])
        cuts = np.empty((len(edges), columns * x.by_columns), np.int64)
        if x.by_columns:
            kernels.find_cuts(lines.bounds, lines.indices, edges, cuts)
    cuts.flags.writeable = False
    return edges, cuts
