"""HDF5, Zarr, AnnData's .h5ad and 10x Genomics' .h5: named arrays in groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpusvd.arrays import Array, slabs
from gpusvd.errors import InputError, optional_module
from gpusvd.operands.stored import Stored
from gpusvd.readers.bundles import Loaded, ask_for_one
from gpusvd.readers.claims import require_backed, require_usable
from gpusvd.readers.labels import Labels, as_label
from gpusvd.readers.packing import Packing
from gpusvd.readers.tenx import CELLS_AS_ROWS, gene_names

# Where versions 3 and 2 of 10x's format keep the names.
TENX_NAMES = {
    "obs": ("barcodes",),
    "var": ("features/name", "gene_names"),
    "ids": ("features/id", "genes"),
}
# Beside X, the matrices in these groups of AnnData have its rows, or its columns.
ALIGNED = {"obs": ("layers/", "obsm/"), "var": ("layers/",)}


def read_member(path: Path, key: str, budget: float) -> Loaded:
    """The matrix, which stays in the file if it can be read by rows, and its names."""
    array = member = Member(path, key)
    names, rows = member.names("var"), member.names("obs")
    header = None if names is None else list(names)
    if member.is_tenx:
        header = gene_names(list(member.names("ids") or ()), header or [])
    if header is not None and len(header) != member.shape[1]:
        raise ValueError(f"it names {len(header)} of its {member.shape[1]} columns")
    if member.format == "csc":  # its rows can only be read all at once
        if 3 * member.nbytes > budget:
            raise InputError("it is stored by columns and too large for memory; save it as CSR")
        array = member.read(slice(0, len(member)))
    part = CELLS_AS_ROWS if member.is_tenx else repr(member.key) * bool(member.key)
    beside = {} if rows is None else {"barcode" if member.is_tenx else "row": rows}
    return Loaded(array, part, header, beside)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if path.suffix.lower() != ".zarr":
        import h5py

        with h5py.File(path, "r") as file:
            yield file
        return
    zarr = optional_module("zarr", "reading .zarr needs zarr: install gpusvd's formats extra")
    yield zarr.open(path, mode="r")


def _is_tenx(node: Any) -> bool:
    return hasattr(node, "keys") and all(key in node for key in ("barcodes", "indptr", "shape"))


def _sparse_format(node: Any) -> str | None:
    """ "csr" or "csc" for a sparse matrix as AnnData or 10x stores it."""
    if _is_tenx(node):  # genes by cells in columns, which is cells by genes in rows
        return "csr"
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
    raise ask_for_one(names, path)


class Member(Stored):
    """A dense or sparse matrix in such a file."""

    def __init__(self, path: Path, key: str) -> None:
        with _opened(path) as root:
            self.path, self.key = path, _choose(root, key, path)
            node = root[self.key] if self.key else root
            self.format = None if hasattr(node, "dtype") else _sparse_format(node)
            self.is_tenx = _is_tenx(node)
            if self.format is None:
                self.packing, dtype = Packing.of(node.attrs), np.dtype(node.dtype)
                dtype = dtype if self.packing is None else self.packing.dtype(dtype)
                super().__init__(path.name, tuple(node.shape), dtype)
                self.chunk_rows = (node.chunks or (1,))[0]
            else:
                shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
                shape = node["shape"][:][::-1] if self.is_tenx else shape
                super().__init__(path.name, tuple(map(int, shape)), np.dtype(node["data"].dtype))
                self.stored = int(node["data"].shape[0])
            require_usable(self.shape)
            # Such a data set is made of other files.
            if not (getattr(node, "is_virtual", False) or getattr(node, "external", None)):
                require_backed(self.nbytes, lambda: _bytes_in(path))

    def _read(self, rows: slice) -> Array:
        with _opened(self.path) as root:
            node = root[self.key] if self.key else root
            if self.format is None:
                block = node[rows] if self.packing is None else self.packing.unpacked(node[rows])
                return np.asarray(block, self.dtype)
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
        """The names of the rows ("obs") or the columns ("var"), if this matrix has any."""
        places = [f"raw/{axis}" if self.key.startswith("raw/") and axis == "var" else axis]
        if self.is_tenx:
            places = [f"{self.key}/{place}" for place in TENX_NAMES[axis]]
        elif self.key not in ("X", "raw/X") and not self.key.startswith(ALIGNED[axis]):
            return None
        with _opened(self.path) as root:
            place = next((place for place in places if place in root), None)

        def runs() -> Iterator[list[str]]:
            with _opened(self.path) as root:
                for rows in slabs(len(self) if axis == "obs" else self._row_entries, 1 << 16):
                    yield list(map(as_label, _index(root[place], rows)))

        return None if place is None else Labels(runs)


def _bytes_in(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _index(table: Any, rows: slice) -> Any:
    if hasattr(table, "dtype"):  # AnnData's first format has an array of records
        return table[rows][table.dtype.names[0]] if table.dtype.names else table[rows]
    column = table[table.attrs["_index"]]
    return (column if hasattr(column, "dtype") else column["values"])[rows]
