"""Files that hold a matrix rather than a table: .npy, Matrix Market, sparse .npz, HDF5 and Zarr."""

import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends import CPU
from gpusvd.backends.sparse import Sparse, is_sparse
from gpusvd.errors import InputError
from gpusvd.operands.inputs import require_finite
from gpusvd.operands.stored import Stored
from gpusvd.readers.hierarchies import Member
from gpusvd.readers.labels import Labels
from gpusvd.readers.mapped import Mapped, should_stream
from gpusvd.readers.market import read_market

# Every column gets a name, which takes seconds and gigabytes at this many.
MOST_COLUMNS = 1 << 24


def _read_npy(path: Path) -> Array:
    return np.lib.format.open_memmap(path, mode="r")


def _read_npz(path: Path) -> Array:
    from scipy.sparse import load_npz

    with path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
        if "format.npy" not in archive.namelist():
            raise ValueError(f"it holds {', '.join(archive.namelist()[:5])}")
    return load_npz(path)


#: By the ending of the file's name: what it should be, and its reader.
FORMATS: dict[str, tuple[str, Callable[[Path], Array]]] = {
    ".npy": (".npy file of numbers", _read_npy),
    ".mtx": ("Matrix Market file", read_market),
    ".mtx.gz": ("gzipped Matrix Market file", read_market),
    ".npz": ("sparse matrix from scipy.sparse.save_npz", _read_npz),
}
DAMAGE = (
    ValueError,
    KeyError,
    EOFError,
    OverflowError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
)


def format_of(path: Path) -> str | None:
    """The key of `FORMATS` that a file's name ends in."""
    return next((ending for ending in FORMATS if path.name.lower().endswith(ending)), None)


class MatrixColumns:
    """The columns of such a file. A .npy file is mapped rather than read."""

    row_names: Iterable[str] | None = None

    def __init__(self, path: Path, ending: str, budget: float) -> None:
        what, read = FORMATS[ending]
        try:
            array = read(path)
        except InputError:
            raise
        except DAMAGE as error:
            raise InputError(f"it is not a whole {what} ({error})") from error
        if array.ndim != 2:
            raise InputError(f"expected rows and columns, but it has shape {array.shape}")
        if 0 in array.shape or (is_sparse(array) and array.shape[1] > MOST_COLUMNS):
            raise InputError(f"it needs rows, and 1 to {MOST_COLUMNS} columns, not {array.shape}")
        if ending == ".npy" and should_stream(array, budget):
            array = Mapped(path.name, partial(_read_npy, path.resolve()))
        self.sparse = is_sparse(array)
        self.array: Any = Sparse(array).whole if self.sparse else array
        self.header: list[str] | None = None
        self.width: int = array.shape[1]
        self.description = f"{array.dtype} array"
        if self.sparse:
            self.description = f"sparse {array.dtype}, {self.array.nnz} entries"

    def kind(self, index: int) -> str:
        return "numbers"

    def numbers(self, indices: list[int], names: list[str]) -> Array:
        if isinstance(self.array, Stored):
            return self.array.with_columns(indices)
        if indices == list(range(self.width)):
            return self.array
        run = indices == list(range(indices[0], indices[-1] + 1))
        matrix = self.array[:, slice(indices[0], indices[-1] + 1) if run else indices]
        if matrix.dtype.kind in "fc":
            # Later, a NaN would be placed by its position among the columns that are left.
            require_finite(CPU, Sparse(matrix) if self.sparse else matrix, names)
        return matrix

    def text(self, index: int) -> Iterable[str]:
        if isinstance(self.array, Stored):
            return Labels(lambda: map(_as_text, self.array.with_columns([index]).blocks()))
        return _as_text(self.array[:, [index]])


def _as_text(column: Any) -> list[str]:
    values = column.toarray() if is_sparse(column) else column
    return [str(value).removesuffix(".0") for value in values[:, 0]]


class MemberColumns(MatrixColumns):
    """The columns of a matrix in an HDF5, Zarr or .h5ad file."""

    def __init__(self, path: Path, key: str, budget: float) -> None:
        try:
            self.array = member = Member(path, key)
            names, self.row_names = member.names("var"), member.names("obs")
            self.header = None if names is None else list(names)
        except InputError:
            raise
        except (OSError, RuntimeError, TypeError, *DAMAGE) as error:
            raise InputError(f"it is not a whole {path.suffix} file ({error})") from error
        if 0 in member.shape:
            raise InputError(f"it needs rows and columns, not shape {member.shape}")
        if member.format == "csc":  # its rows can only be read all at once
            if 3 * member.nbytes > budget:
                raise InputError("it is stored by columns and too large for memory; save it as CSR")
            self.array = member.read(slice(0, len(member)))
        self.width, self.sparse = member.shape[1], member.format is not None
        kind = (
            f"sparse {member.dtype}, {member.stored} entries"
            if self.sparse
            else f"{member.dtype} array"
        )
        self.description = kind + f" {member.key!r}" * bool(member.key)
