"""A SciPy sparse matrix as the CPU backend reads it. The caller's arrays are never written to."""

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gpusvd.arrays import Array, DType, slabs, with_plain_truth
from gpusvd.errors import InputError
from gpusvd_kernels import pool

# With fewer entries, rows and columns SciPy's products serve, so a small job never waits for Numba.
KERNEL_ENTRIES = 1 << 18
# Only a column that is this full can have a mean of over 7 standard deviations.
FULL = 0.98
DAMAGED = "the sparse matrix is damaged: its indices do not fit its shape"


def is_sparse(a: object) -> bool:
    """Whether this is a SciPy sparse array or matrix. Does not import SciPy."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(a))


def is_large_job(stored: int, shape: tuple[int, ...]) -> bool:
    """Whether to wait for the kernels. SciPy's products would hold long vectors whole."""
    return max(stored, *shape) >= KERNEL_ENTRIES


def check_bounds(bounds: Array, room: int, lines: int) -> int:
    """How many entries these line bounds cover, if they are valid."""
    ends = len(bounds) == lines + 1 and bounds[0] == 0
    if not ends or bounds[-1] > room or (np.diff(bounds) < 0).any():
        raise InputError(DAMAGED)
    return int(bounds[-1])


def check_indices(indices: Array, size: int) -> None:
    """Refuse indices outside `range(size)`."""
    if len(indices) and not 0 <= int(indices.min()) <= int(indices.max()) < size:
        raise InputError(DAMAGED)


class Lines(NamedTuple):
    """The rows of a valid CSR matrix without duplicates. The arrays are read-only."""

    bounds: Array
    indices: Array
    values: Array
    #: The entries in each of its columns.
    counts: Array
    in_order: bool

    @classmethod
    def of(cls, values: Array, indices: Array, bounds: Array, shape: tuple[int, int]) -> Lines:
        """Check the three arrays of CSR. They are copied only if small, or to sum duplicates."""
        stored = check_bounds(bounds, min(len(values), len(indices)), shape[0])
        values, indices = (
            _read_only(with_plain_truth(values[:stored])),
            _read_only(indices[:stored]),
        )
        if len(values) >= KERNEL_ENTRIES:
            wide = _read_only(bounds.astype(np.int64))
            counts, usable, in_order = _survey(wide, indices, shape[1])
            if usable:
                return cls(wide, indices, values, counts, in_order)
        check_indices(indices, shape[1])
        copy = _scipy().csr_array((values, indices, bounds), shape, copy=True)
        copy.sum_duplicates()
        if copy.nnz >= KERNEL_ENTRIES:
            return cls.of(copy.data, copy.indices, copy.indptr, shape)
        arrays = map(_read_only, (copy.indptr.astype(np.int64), copy.indices, copy.data))
        return cls._make((*arrays, np.bincount(copy.indices, minlength=shape[1]), True))

    @property
    def numbers(self) -> Array:
        """The values in a type that the kernels read."""
        return self.values.view(np.uint8) if self.values.dtype == bool else self.values

    def matrix(self, values: Array | None = None) -> Any:
        """The lines as a SciPy array that shares their memory, perhaps with other values."""
        bounds = self.bounds.astype(self.indices.dtype) if len(self.values) < 2**31 else self.bounds
        arrays = (self.values if values is None else values, self.indices, bounds)
        return _scipy().csr_array(arrays, (len(bounds) - 1, len(self.counts)))


class Offset(NamedTuple):
    """The columns that lie far from zero, which must be centred before they are multiplied."""

    columns: Array
    #: Those columns as an array. They are all but full, so it is smaller than their entries were.
    dense: Array


class Sparse:
    """A sparse matrix with the few array operations that blocks need.

    Nothing is read or converted until it is used. `kept` is shared with the transpose.
    """

    ndim = 2

    def __init__(self, matrix: Any, flipped: bool = False, kept: dict[Any, Any] | None = None):
        self.given, self.flipped, self.kept = matrix, flipped, {} if kept is None else kept
        self.shape: tuple[int, int] = matrix.shape[::-1] if flipped else matrix.shape
        self.dtype: DType = matrix.dtype
        self.itemsize, self.size = self.dtype.itemsize, self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def stored(self) -> int:
        """How many entries it holds."""
        return int(self.given.nnz)

    @property
    def T(self) -> Self:
        """The transpose."""
        return type(self)(self.given, not self.flipped, self.kept)

    @property
    def by_columns(self) -> bool:
        """Whether its lines are columns."""
        return self._compressed[1] != self.flipped

    @property
    def lines(self) -> Lines:
        """Its rows, or its columns if `by_columns`."""
        return self._compressed[0]

    @property
    def _compressed(self) -> tuple[Lines, bool]:
        if "lines" not in self.kept:
            self.kept["lines"] = self._compress()
        found: tuple[Lines, bool] = self.kept["lines"]
        return found

    def _compress(self) -> tuple[Lines, bool]:
        return _compress(self.given)

    @property
    def repays_kernels(self) -> bool:
        """Whether it is on the host, and it or the matrix that it was cut from is large enough."""
        return bool(self.kept.get("from large") or is_large_job(self.stored, self.shape))

    @property
    def suits_kernels(self) -> bool:
        """Whether they take all its passes. Of a complex matrix they take only `dot`."""
        return self.repays_kernels and self.dtype.kind != "c"

    @property
    def column_counts(self) -> Array:
        """The entries in each column."""
        return np.diff(self.lines.bounds) if self.by_columns else self.lines.counts

    @property
    def whole(self) -> Any:
        """A valid SciPy array that shares its memory."""
        if "whole" not in self.kept:
            matrix = self.lines.matrix()
            self.kept["whole"] = matrix.T if self._compressed[1] else matrix
        return self.kept["whole"].T if self.flipped else self.kept["whole"]

    def dot(self, right: Array) -> Array:
        """The product with a dense matrix."""
        if self.dtype.kind == "c" and self.repays_kernels:
            from gpusvd.backends.sparse_sweep import complex_dot

            return complex_dot(self, right)
        return self.whole @ right

    def __getitem__(self, rows: slice) -> Sparse:
        everything = rows.indices(len(self)) == (0, len(self), 1)
        return self if everything else self._part(self.whole[rows])

    def astype(self, dtype: DType, copy: bool = True) -> Array:
        """The matrix as a dense array."""
        return self.whole.toarray().astype(dtype, copy=False)

    def pieces(self) -> Iterator[tuple[slice, Sparse]]:
        """A few ranges of rows, each as a matrix whose own rows are cheap to slice."""
        if self.whole.format == "csr":
            yield slice(0, len(self)), self
            return
        for rows in slabs(len(self), -(-len(self) // min(16, self.stored // 50_000 + 1))):
            yield rows, self._part(self.whole[rows].tocsr())

    def _part(self, matrix: Any) -> Sparse:
        return Sparse(matrix, kept={"whole": matrix, "from large": self.repays_kernels})

    def place_of(self, entry: int) -> tuple[int, int]:
        """The row and column of one of the stored values."""
        line = int(np.searchsorted(self.lines.bounds, entry, side="right")) - 1
        index = int(self.lines.indices[entry])
        return (index, line) if self.by_columns else (line, index)

    def times_columns(self, factors: Array, dtype: DType) -> Sparse:
        """A copy in which each column is multiplied by its factor."""
        lines = self.lines
        each = np.repeat(factors, self.column_counts) if self.by_columns else factors[lines.indices]
        matrix = lines.matrix((lines.values * each).astype(dtype))
        return Sparse(matrix.T if self.by_columns else matrix)

    @property
    def offset(self) -> Offset:
        """Its columns with a large offset. The others lose a digit at most if centred later."""
        key = ("offset", self.flipped)
        if key not in self.kept:
            self.kept[key] = self._find_offset()
        offset: Offset = self.kept[key]
        return offset

    def _find_offset(self) -> Offset:
        columns = np.flatnonzero(self.column_counts >= FULL * len(self))
        if len(columns):
            sample = self.whole[:: len(self) // 32 | 1][:, columns].toarray() * 1.0
            centres = np.median(sample, axis=0)
            columns = columns[8 * np.median(abs(sample - centres), axis=0) < abs(centres)]
        if len(columns) == 0:
            return Offset(columns, np.empty((len(self), 0), self.dtype))
        return Offset(columns, self.whole[:, columns].toarray())


def _survey(bounds: Array, indices: Array, size: int) -> tuple[Array, bool, bool]:
    """The count of each index, whether all are valid and distinct, and whether in order."""
    from gpusvd_kernels.sparse import survey

    def work(start: int, stop: int) -> tuple[Array, bool, bool]:
        counts, seen = np.zeros(size, int), np.zeros(size, int)
        in_range, in_order, repeats = survey(bounds[start : stop + 1], indices, counts, seen)
        return counts, in_range and not repeats, in_order

    def merge(a: Any, b: Any) -> tuple[Array, bool, bool]:
        return a[0] + b[0], a[1] and b[1], a[2] and b[2]

    lines, threads = len(bounds) - 1, min(pool.thread_count(), len(indices) // (64 * size + 1) + 1)
    found: tuple[Array, bool, bool] = pool.fold(work, merge, lines, lines, threads)
    return found


def _compress(x: Any) -> tuple[Lines, bool]:
    """A matrix's lines, and whether they are its columns."""
    for axis in (0, 1) if x.format == "coo" else ():
        places, others = x.coords[axis], x.coords[1 - axis]
        if (places[1:] >= places[:-1]).all():  # then the entries can stay where they are
            bounds = places.searchsorted(np.arange(x.shape[axis] + 1, dtype=places.dtype))
            shape = (x.shape[axis], x.shape[1 - axis])
            return Lines.of(x.data, others, bounds, shape), bool(axis)
    if x.format not in ("csr", "csc"):
        x = x.asformat("csc" if x.shape[0] < x.shape[1] else "csr")
    by_columns = x.format == "csc"
    return Lines.of(x.data, x.indices, x.indptr, x.shape[:: -1 if by_columns else 1]), by_columns


def _read_only(array: Array) -> Array:
    view = np.require(array, array.dtype.newbyteorder("="), ["C", "A"]).view()
    view.flags.writeable = False
    return view


def _scipy() -> Any:
    import scipy.sparse

    return scipy.sparse
