"""A sparse matrix on the card. The caller's arrays are never written to.

Values are held and multiplied in double precision. cuSPARSE waits on memory, not on arithmetic,
and it adds a line's terms one by one, which single precision could not bear on long lines.
"""

import sys
from typing import Any

import numpy as np

from gpusvd.arrays import Array, DType, slabs, squared, wide_type
from gpusvd.backends.base import Backend, Moments
from gpusvd.backends.sparse import FULL, Lines, Offset, Sparse, check_bounds, check_indices


def is_device_sparse(a: object) -> bool:
    """Whether this is a CuPy sparse matrix. Does not import CuPy."""
    module = sys.modules.get("cupyx.scipy.sparse")
    return module is not None and bool(module.issparse(a))


class DeviceSparse(Sparse):
    """A CuPy sparse matrix. In its `lines`, the bounds and counts are on the host."""

    @property
    def repays_kernels(self) -> bool:
        return False

    @classmethod
    def of(cls, backend: Backend, host: Sparse) -> DeviceSparse:
        """A copy of a matrix on the host. Its values cross the link in their own type."""
        lines = host.lines
        small = max(len(lines.values), *host.shape) < 2**31
        bounds = lines.bounds.astype(np.int32 if small else np.int64)
        values, indices, bounds = map(backend.put, (lines.values, lines.indices, bounds))
        matrix = _by_rows(values, indices, bounds, (len(bounds) - 1, len(lines.counts)))
        return cls(matrix.T if host.by_columns else matrix, kept={"host": host})

    @property
    def card(self) -> int:
        """The index of its card."""
        return int(self.given.data.device.id)

    def on_host(self) -> Sparse:
        """A copy on the host."""
        indices, values = self.lines.indices.get(), self.lines.values.get()
        matrix = self.lines._replace(indices=indices).matrix(values.astype(self.dtype))
        return Sparse(matrix.T if self.by_columns else matrix)

    @property
    def whole(self) -> Any:
        return self.kept["rows"].T if self.by_columns else self.kept["rows"]

    def _compress(self) -> tuple[Lines, bool]:
        import cupy

        x = self.given if self.given.format in ("csr", "csc") else self.given.tocsr()
        shape = x.shape[:: -1 if x.format == "csc" else 1]
        stored = check_bounds(x.indptr.get(), min(len(x.data), len(x.indices)), shape[0])
        check_indices(x.indices[:stored], shape[1])
        rows = _by_rows(x.data[:stored], x.indices[:stored], x.indptr, shape)
        if not rows.has_canonical_format:  # CuPy's products would sort it where it lies
            rows = rows.copy()
            rows.sum_duplicates()
        counts = cupy.zeros(shape[1], np.int32)
        cupy.add.at(counts, rows.indices, 1)
        self.kept["rows"] = rows
        bounds = rows.indptr.get().astype(np.int64)
        return Lines(bounds, rows.indices, rows.data, counts.get(), True), x.format == "csc"

    def __getitem__(self, rows: slice) -> Any:
        wanted = range(len(self))[rows]
        return self if len(wanted) == len(self) else _Rows(self, wanted)

    def astype(self, dtype: DType, copy: bool = True) -> Array:
        return _Rows(self, range(len(self))).astype(dtype)

    def by_rows(self) -> DeviceSparse:
        """The matrix stored by rows, which is a copy if it is stored by columns."""
        if not self.by_columns:
            return self
        if "by rows" not in self.kept:
            self.kept["by rows"] = DeviceSparse(self.whole.tocsr())
        copy: DeviceSparse = self.kept["by rows"]
        return copy

    def times_columns(self, factors: Array, dtype: DType) -> DeviceSparse:
        import cupy

        _, columns = self.places(slice(0, len(self.lines.values)))
        rows, values = self.kept["rows"], self.lines.values * cupy.asarray(factors)[columns]
        matrix = _by_rows(values, rows.indices, rows.indptr, rows.shape)
        return DeviceSparse(matrix.T if self.by_columns else matrix)

    def places(self, entries: slice) -> tuple[Array, Array]:
        """The rows and columns of some of the stored values."""
        import cupy

        indices, bounds = self.lines.indices[entries], self.kept["rows"].indptr
        numbers = cupy.arange(entries.start, entries.stop, dtype=bounds.dtype)
        lines = cupy.searchsorted(bounds[1:], numbers, side="right")
        return (indices, lines) if self.by_columns else (lines, indices)

    def _find_offset(self) -> Offset:
        if host := self.kept.get("host"):
            offset: Offset = (host.T if self.flipped else host).offset
            return offset
        # Such columns are rare, and finding them takes decisions, so the host does it.
        if (self.column_counts >= FULL * len(self)).any():
            return self._full_columns().offset
        return Offset(np.zeros(0, int), np.empty((len(self), 0), self.dtype))

    def _full_columns(self) -> Sparse:
        """On the host: the matrix without the columns that have many zeros."""
        import cupy
        from scipy.sparse import csc_array

        is_full, found = cupy.asarray(self.column_counts >= FULL * len(self)), []
        for entries in slabs(len(self.lines.values), 1 << 22):
            rows, columns = self.places(entries)
            chosen = cupy.flatnonzero(is_full[columns])
            found.append([a[chosen].get() for a in (self.lines.values[entries], rows, columns)])
        values, *places = map(np.concatenate, zip(*found, strict=True))
        return Sparse(csc_array((values.astype(self.dtype), places), self.shape))

    def stored_moments(self, backend: Backend, shift: Array, gain: Array) -> Moments:
        """On the host: the column moments of (value - shift)·gain, over the stored values alone."""
        xp, values = backend.xp, self.lines.values
        shift, gain = backend.put(shift), backend.put(gain)
        real, imaginary, squares, peaks = totals = xp.zeros((4, self.shape[1]))
        for entries in slabs(len(values), backend.slab_bytes // values.itemsize):
            _, columns = self.places(entries)
            terms = (values[entries] - shift[columns]) * gain[columns]
            xp.add.at(real, columns, terms.real)
            if terms.dtype.kind == "c":
                xp.add.at(imaginary, columns, terms.imag)
            xp.add.at(squares, columns, squared(terms))
            xp.maximum.at(peaks, columns, abs(terms))
        real, imaginary, squares, peaks = backend.get(totals)
        return real + 1j * imaginary if values.dtype.kind == "c" else real, squares, peaks


class _Rows:
    """Some rows of a `DeviceSparse`, which can be made dense. CuPy's `toarray` would sort them."""

    def __init__(self, x: DeviceSparse, rows: range) -> None:
        self.x, self.rows = x.by_rows(), rows
        self.shape, self.itemsize = (len(rows), x.shape[1]), x.itemsize

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> _Rows:
        return _Rows(self.x, self.rows[rows])

    def astype(self, dtype: DType, copy: bool = True) -> Array:
        import cupy

        lines, dense = self.x.lines, cupy.zeros(self.shape, dtype)
        first, last = lines.bounds[[self.rows.start, self.rows.stop]].tolist()
        for part in slabs(last - first, max(dense.size // 8, 1 << 16)):
            entries = slice(first + part.start, first + part.stop)
            rows, columns = self.x.places(entries)
            dense[rows - self.rows.start, columns] = lines.values[entries].astype(dtype)
        return dense


def _by_rows(values: Array, indices: Array, bounds: Array, shape: tuple[int, int]) -> Any:
    from cupyx.scipy.sparse import csr_matrix

    return csr_matrix((values.astype(wide_type(values.dtype), copy=False), indices, bounds), shape)
