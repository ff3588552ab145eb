"""MATLAB's .mat and NumPy's .npz: a few named arrays, which are loaded whole."""

import math
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpusvd.arrays import Array
from gpusvd.errors import InputError
from gpusvd.readers.claims import require_backed
from gpusvd.readers.labels import as_label
from gpusvd.readers.selection import some

COLUMN_NAMES = ("features", "feature_names", "columns")
NOT_NUMBERS = ("cell", "char", "struct", "object", "function", "opaque", "unknown")


class Loaded(NamedTuple):
    """A matrix, and what its file says about it."""

    array: Any
    #: Which part of the file it is, in words.
    part: str = ""
    header: list[str] | None = None
    beside: Mapping[str, Iterable[str]] = {}


class Entry(NamedTuple):
    """An array that has not been read yet."""

    shape: tuple[int, ...]
    is_numbers: bool
    load: Callable[[], Array]


def read_npz(path: Path, key: str) -> Loaded:
    """A matrix from `numpy.savez` or `scipy.sparse.save_npz`. Arrays of objects are never read."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
        assert stored.zip is not None
        members = [info for info in stored.zip.infolist() if info.filename.endswith(".npy")]
        entries = {info.filename[:-4]: _npz_entry(stored, info) for info in members}
        if "format" in entries and "shape" in entries and not key:
            from scipy.sparse import load_npz

            return Loaded(load_npz(path))
        return _gather({name: entry for name, entry in entries.items() if entry}, key, path)


def _npz_entry(stored: Any, info: zipfile.ZipInfo) -> Entry | None:
    formats = np.lib.format
    with stored.zip.open(info) as member:
        is_first = formats.read_magic(member) == (1, 0)
        read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        shape, _, dtype = read(member)
    require_backed(math.prod(shape) * dtype.itemsize, lambda: info.compress_size)
    if dtype.kind not in "biufcSU":
        return None
    return Entry(shape, dtype.kind in "biufc", lambda: stored[info.filename])


def read_mat(path: Path, key: str) -> Loaded:
    """A matrix from a MATLAB file, up to version 7."""
    from scipy import io

    def entry(name: str, shape: tuple[int, ...], kind: str) -> Entry:
        def load() -> Array:
            if kind != "sparse":
                require_backed(math.prod(shape), lambda: path.stat().st_size)
            return io.loadmat(file, variable_names=[name], spmatrix=False)[name]

        return Entry(shape, kind not in NOT_NUMBERS, load)

    with path.open("rb") as file:
        try:
            found = [v for v in io.whosmat(file) if v[2] not in NOT_NUMBERS[2:]]
            return _gather({name: entry(name, *rest) for name, *rest in found}, key, path)
        except NotImplementedError as error:
            raise InputError("it is of version 7.3; save it with MATLAB's option -v7") from error
        except (io.matlab.MatReadError, OSError, TypeError, IndexError) as error:
            raise ValueError(error) from error


def _gather(entries: dict[str, Entry], key: str, path: Path) -> Loaded:
    """The matrix, with each vector that is as long as it is as a column of labels."""
    key = _choose(entries, key, path)
    rows, columns = entries[key].shape
    header, beside = None, {}
    for name, (shape, is_numbers, load) in entries.items():
        length = math.prod(shape) if name != key and shape and max(shape) == math.prod(shape) else 0
        if name in COLUMN_NAMES and length == columns and not is_numbers:
            header = _as_labels(load())
        elif length == rows > 1 and shape[0] in (rows, 1):
            beside[name] = _as_labels(load())
    return Loaded(entries[key].load(), repr(key), header, beside)


def _choose(entries: dict[str, Entry], key: str, path: Path) -> str:
    """The matrix that was named, or the only one, or X."""
    flat = [name for name, entry in entries.items() if entry.is_numbers and len(entry.shape) == 2]
    names = [name for name in flat if min(entries[name].shape) > 1] or flat
    if (chosen := key or (names[0] if len(names) == 1 else "X")) not in flat:
        raise ask_for_one(names, path)
    return chosen


def ask_for_one(names: list[str], path: Path) -> InputError:
    """The error for a file with these matrices, none of which stands out."""
    if not names:
        return InputError("it holds no matrix of numbers")
    return InputError(f"it holds {some(names, 8)}; name one, as in {path.name}/{names[0]}")


def _as_labels(vector: Any) -> list[str]:
    cells = np.ravel(vector.toarray() if hasattr(vector, "toarray") else vector)
    # Each entry of a MATLAB cell array is an array of its own.
    return [" ".join(map(as_label, np.ravel(cell))).strip() for cell in cells]
