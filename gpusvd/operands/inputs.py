"""Turn what the caller passed into an array, or say why it cannot be decomposed."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from gpusvd import limits
from gpusvd.arrays import Array, DType, slabs
from gpusvd.backends import Backend, cuda, exchange
from gpusvd.backends.exchange import Library
from gpusvd.backends.sparse import Sparse, is_sparse
from gpusvd.errors import InputError, MissingValueError
from gpusvd.operands.chunked import Chunked, is_dask
from gpusvd.operands.frames import column_names, data_names, frame_library, frame_values, is_arrow
from gpusvd.operands.implicit import Implicit, is_operator
from gpusvd.operands.stored import Stored

Names = tuple[str, ...]
Storage = Literal["dense", "sparse", "operator"]


class Input(NamedTuple):
    """The caller's numbers, not copied if they were an array, and their column names."""

    array: Array
    #: The type of the results.
    dtype: DType
    names: Names | None = None
    #: The library that the results go back to, if not NumPy or CuPy.
    library: Library | None = None
    #: The file that it came from, for error messages.
    origin: str | None = None
    #: For PCA, on the host: a positive weight for each row, such that variances divide by rows - 1.
    weights: Array | None = None

    @property
    def storage(self) -> Storage:
        """How the numbers are held."""
        if type(self.array) is np.ndarray:  # the other tests would be felt on a tiny matrix
            return "dense"
        if isinstance(self.array, Sparse) or (
            self.is_streamed and getattr(self.array, "stored", None) is not None
        ):
            return "sparse"
        return "operator" if isinstance(self.array, Implicit) else "dense"

    @property
    def is_streamed(self) -> bool:
        """Whether its rows come in blocks, from a file or on Dask's workers."""
        return type(self.array) is not np.ndarray and isinstance(self.array, Stored | Chunked)

    @property
    def is_plain(self) -> bool:
        """Whether it is a contiguous NumPy array of the results' type, without weights."""
        a = self.array
        is_array = isinstance(a, np.ndarray) and a.dtype == self.dtype and self.weights is None
        return bool(is_array and a.flags.aligned and a.flags.forc)

    def gathered(self, budget: float | None) -> Input:
        """The input, computed into memory if it is a Dask array within half the budget."""
        a = self.array
        if not isinstance(a, Chunked) or 2 * a.size * a.itemsize > (budget or limits.free_bytes()):
            return self
        return self._replace(array=as_input(a.array.compute()).array)

    @contextmanager
    def naming_origin(self) -> Iterator[None]:
        """Have an `InputError` name the file."""
        try:
            yield
        except InputError as error:
            if self.origin is None:
                raise
            raise type(error)(f"{self.origin}: {error}") from error

    def hand_over(self, result: Array) -> Any:
        """A result as the kind of array that the caller passed."""
        return exchange.hand_over(result, self.library)


def as_input(a: Any) -> Input:
    """Accept an array or tensor, a data frame, nested lists, or a sparse matrix or operator."""
    names = library = None
    if type(a) is not np.ndarray:
        if isinstance(a, Input):
            return a
        library, a = exchange.library_of(a), exchange.native(a)
        names = column_names(a)
        if cuda.card_of(a) is None:
            a = _as_array(a)
    if a.ndim < 2:
        raise InputError(f"expected a matrix, but the input has shape {a.shape}")
    return Input(a, result_type(a.dtype), names, library)


def as_matrix(a: Any) -> Input:
    """Like `as_input`, for exactly two dimensions, and entries that can be read."""
    data = as_input(a)
    if data.storage == "operator":
        raise InputError("a LinearOperator serves svd and eigh only; pass the matrix itself")
    if data.array.ndim != 2:
        raise InputError(f"expected rows and columns, but the input has shape {data.array.shape}")
    return data


def result_type(dtype: DType) -> DType:
    """The type in which data of this type is decomposed."""
    if dtype.char in "fdFD":
        return dtype if dtype.isnative else np.dtype(dtype.char)
    if dtype.kind in "biu":
        return np.dtype(np.float64)
    if dtype.char == "e":
        return np.dtype(np.float32)
    raise InputError(f"cannot decompose data of type {dtype}; convert it to float32 or float64")


def has_masked_entries(a: object) -> bool:
    """Whether it is a masked array whose mask hides something, which a conversion would reveal."""
    return "numpy.ma" in sys.modules and isinstance(a, np.ma.MaskedArray) and np.ma.is_masked(a)


def _as_array(a: Any) -> Array:
    if is_sparse(a) or cuda.is_device_sparse(a):
        if a.ndim != 2:
            raise InputError(f"expected a matrix, but the sparse input has shape {a.shape}")
        return Sparse(a) if is_sparse(a) else cuda.DeviceSparse(a)
    if isinstance(a, Stored):
        return a
    if is_dask(a) and a.ndim == 2:
        return Chunked(a)
    if is_operator(a):
        return Implicit(a)
    if hasattr(a, "tocsr"):
        maker = type(a).__module__
        raise InputError(f"sparse input must be SciPy's or CuPy's, not {maker}'s; convert it")
    if has_masked_entries(a):
        raise InputError("the input has masked entries; fill or drop them first")
    if frame_library(a):
        return frame_values(a)
    if is_arrow(a) and len(names := data_names(a.schema)) < a.num_columns:
        a = a.select(names)
    try:
        return np.asarray(a)
    except ValueError as error:
        raise InputError(f"the input is not a rectangular array: {error}") from error


def require_finite(
    backend: Backend, a: Array, names: Sequence[str] | None = None, first_row: int = 0
) -> None:
    """Raise an error that names the first NaN or infinity in `a`, if there is one."""
    if found := _first_not_finite(backend, a.lines.values if isinstance(a, Sparse) else a):
        kind, index = found
        first, *others = a.place_of(index[0]) if isinstance(a, Sparse) else index
        *stack, row, column = (first_row + first, *others)
        place = f"row {row}, column {repr(names[column]) if names else column}"
        matrix = f" of matrix {stack}" if stack else ""
        failure = MissingValueError if kind == "NaN" else InputError
        raise failure(f"the input has {kind} at {place}{matrix} (counting from 0)")


def _first_not_finite(backend: Backend, a: Array) -> tuple[str, tuple[int, ...]] | None:
    xp = backend.xp
    for rows in slabs(len(a), backend.slab_bytes // max(1, math.prod(a.shape[1:]))):
        finite = xp.isfinite(a[rows])
        if not finite.all():
            inside = tuple(map(int, np.unravel_index(int((~finite).argmax()), finite.shape)))
            kind = "NaN" if xp.isnan(a[rows][inside]) else "infinity"
            return kind, (rows.start + inside[0], *inside[1:])
    return None


def match_columns(wanted: Sequence[str], given: Sequence[str]) -> list[int]:
    """Where each wanted name stands among the given ones. Spaces around a name do not count."""
    if len({name.strip() for name in given}) == len(set(given)):
        wanted, given = ([name.strip() for name in names] for names in (wanted, given))
    if list(wanted) == list(given):
        return list(range(len(given)))
    places: dict[str, list[int]] = {}
    for index, name in enumerate(given):
        places.setdefault(name, []).append(index)
    for name in wanted:
        if name not in places:
            raise InputError(f"the input has no column {name!r}, which the model was fitted on")
    found = [places[name][0] for name in wanted]
    if len(set(found)) < len(found) or any(len(places[name]) > 1 for name in wanted):
        raise InputError("column names repeat, so the columns must be exactly those of the model")
    return found
