"""HDF5, Zarr and AnnData's .h5ad: named arrays in groups. Their libraries are an extra."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpusvd.arrays import Array, slabs
from gpusvd.errors import InputError
from gpusvd.operands.stored import Stored
from gpusvd.readers.labels import Labels

LIBRARIES = {".h5": "h5py", ".hdf5": "h5py", ".h5ad": "h5py", ".zarr": "zarr"}


def container_of(path: Path) -> tuple[Path, str] | None:
    """The file that a path such as data.h5 or data.h5/group/name is in, and the name within it."""
    for outer in (*reversed(path.parents), path):
        ending = outer.suffix.lower()
        if ending in LIBRARIES and (outer.is_dir() if ending == ".zarr" else outer.is_file()):
            return outer.resolve(), "/".join(path.relative_to(outer).parts)
    return None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    name = LIBRARIES[path.suffix.lower()]
    try:
        library = importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"reading {path.suffix} needs {name}: install gpusvd's formats extra"
        ) from error
    if name == "zarr":
        yield library.open(path, mode="r")
        return
    with library.File(path, "r") as file:
        yield file


def _sparse_format(node: Any) -> str | None:
    """ "csr" or "csc" for a sparse matrix as AnnData stores it."""
    kind = str(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", "")))
    return kind[:3] if kind[:3] in ("csr", "csc") else None


def _is_matrix(node: Any) -> bool:
    if hasattr(node, "dtype"):
        return len(getattr(node, "shape", None) or ()) == 2 and node.dtype.kind in "biufc"
    return node is not None and _sparse_format(node) is not None


def _matrices(node: Any, name: str = "", depth: int = 4) -> Iterator[str]:
    if _is_matrix(node):
        yield name
    elif depth and hasattr(node, "keys"):
        for key in sorted(node.keys()):  # `get` gives None for a link that leads nowhere
            yield from _matrices(node.get(key), f"{name}/{key}".lstrip("/"), depth - 1)


def _choose(root: Any, key: str, path: Path) -> str:
    """The matrix that was named, or AnnData's X, or the only one."""
    is_group = hasattr(root, "keys")
    wanted = key or "X" * (is_group and "obs" in root)
    if wanted and is_group and _is_matrix(root.get(wanted)):
        return wanted
    names = list(_matrices(root))
    if not wanted and len(names) == 1:
        return names[0]
    if not names:
        raise InputError("it holds no matrix of numbers")
    shown = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
    raise InputError(f"it holds {shown}; name one, as in {path.name}/{names[0]}")


class Member(Stored):
    """A dense or sparse matrix in such a file."""

    def __init__(self, path: Path, key: str) -> None:
        with _opened(path) as root:
            self.path, self.key = path, _choose(root, key, path)
            node = root[self.key] if self.key else root
            self.format = None if hasattr(node, "dtype") else _sparse_format(node)
            if self.format is None:
                super().__init__(path.name, tuple(node.shape), np.dtype(node.dtype))
                self.chunk_rows = (node.chunks or (1,))[0]
            else:
                shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
                super().__init__(path.name, tuple(map(int, shape)), np.dtype(node["data"].dtype))
                self.stored = int(node["data"].shape[0])

    def _read(self, rows: slice) -> Array:
        with _opened(self.path) as root:
            node = root[self.key] if self.key else root
            if self.format is None:
                return np.asarray(node[rows], self.dtype)
            return self._sparse_rows(node, rows)

    def _sparse_rows(self, node: Any, rows: slice) -> Any:
        from scipy import sparse

        dtype = np.float32 if self.dtype == np.float16 else self.dtype
        if self.format == "csc":
            arrays = (node["data"][:].astype(dtype), node["indices"][:], node["indptr"][:])
            whole = sparse.csc_array(arrays, (len(self), self._row_entries))
            whole.check_format()
            return whole.tocsr()[rows]
        bounds = node["indptr"][rows.start : rows.stop + 1]
        entries = slice(int(bounds[0]), int(bounds[-1]))
        arrays = (
            node["data"][entries].astype(dtype, copy=False),
            node["indices"][entries],
            bounds - bounds[0],
        )
        block = sparse.csr_array(arrays, (len(bounds) - 1, self._row_entries))
        block.check_format()
        return block

    def names(self, axis: str) -> Labels | None:
        """AnnData's names for the rows ("obs") or the columns ("var"), if this matrix has any."""
        beside = f"raw/{axis}" if self.key.startswith("raw/") and axis == "var" else axis
        is_annotated = self.key in ("X", "raw/X") or self.key.startswith("layers/")
        length = len(self) if axis == "obs" else self._row_entries

        def runs() -> Iterator[list[str]]:
            with _opened(self.path) as root:
                for rows in slabs(length, 1 << 16):
                    cells = _index(root[beside], rows)
                    yield [c.decode() if isinstance(c, bytes) else str(c) for c in cells]

        with _opened(self.path) as root:
            return Labels(runs) if is_annotated and beside in root else None


def _index(table: Any, rows: slice) -> Any:
    if hasattr(table, "dtype"):  # AnnData's first format, an array of records
        return table[rows][table.dtype.names[0]]
    column = table[table.attrs["_index"]]
    return (column if hasattr(column, "dtype") else column["values"])[rows]
