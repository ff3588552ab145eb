"""The columns of a file that holds a matrix rather than a table."""

import gzip
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
from gpusvd.readers.bundles import Loaded
from gpusvd.readers.claims import require_usable
from gpusvd.readers.columns import Columns, Wanted
from gpusvd.readers.labels import Labels, as_label
from gpusvd.readers.mapped import Mapped, should_stream

DAMAGE = (
    ValueError,
    KeyError,
    EOFError,
    OverflowError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def expecting(what: str, *others: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into ours."""
    damage: tuple[type[Exception], ...] = (*DAMAGE, *others)
    try:
        yield
    except InputError:
        raise
    except damage as error:
        raise InputError(f"it is not a whole {what} ({error})") from error


def read_npy(path: Path, budget: float) -> Loaded:
    """The array is mapped rather than read."""
    open_map = partial(np.lib.format.open_memmap, path.resolve(), mode="r")
    if (array := open_map()).dtype.kind not in "biufc":
        raise InputError(f"it holds {array.dtype}, not numbers")
    return Loaded(Mapped(path.name, open_map) if should_stream(array, budget) else array)


class MatrixColumns(Columns):
    """The columns of an array, a sparse matrix or a `Stored` one."""

    def __init__(self, loaded: Loaded) -> None:
        array, part, self.header, self.beside = loaded
        require_usable(array.shape, is_sparse(array))
        self.array: Any = Sparse(array).whole if is_sparse(array) else array
        self.width = array.shape[1]
        entries = self.array.nnz if is_sparse(array) else getattr(array, "stored", None)
        dense, sparse = f"{array.dtype} array", f"sparse {array.dtype}, {entries} entries"
        self.description = (dense if entries is None else sparse) + f", {part}" * bool(part)

    def read(self, wanted: Wanted) -> tuple[Array, list[Iterable[str]]]:
        return self._numbers(wanted), [self._text(index) for index in wanted.texts]

    def _numbers(self, wanted: Wanted) -> Array:
        indices = wanted.numbers
        if isinstance(self.array, Stored):
            return self.array.with_columns(indices)
        if indices == list(range(self.width)):
            return self.array
        run = indices == list(range(indices[0], indices[-1] + 1))
        matrix = self.array[:, slice(indices[0], indices[-1] + 1) if run else indices]
        if matrix.dtype.kind in "fc" and not wanted.gaps:
            # Later, a NaN would be placed by its position among the columns that are left.
            require_finite(CPU, Sparse(matrix) if is_sparse(matrix) else matrix, wanted.names)
        return matrix

    def _text(self, index: int) -> Iterable[str]:
        if isinstance(self.array, Stored):
            return Labels(lambda: map(_as_text, self.array.with_columns([index]).blocks()))
        return _as_text(self.array[:, [index]])


def _as_text(column: Any) -> list[str]:
    values = column.toarray() if is_sparse(column) else column
    return list(map(as_label, values[:, 0]))
