"""A Parquet file, or a folder of them."""

import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from gpusvd.arrays import Array, DType
from gpusvd.errors import InputError
from gpusvd.operands.frames import data_names
from gpusvd.operands.stored import SAMPLE_PLACES, Stored
from gpusvd.readers.cells import MISSING, SAMPLE_CELLS, Kind, Tally, complaint, seems_number
from gpusvd.readers.claims import require_backed
from gpusvd.readers.columns import Columns, Wanted
from gpusvd.readers.indexes import IDENTIFIER
from gpusvd.readers.labels import LAST_CELLS, Labels, as_label
from gpusvd.readers.matrices import expecting

# Without a buffer, Arrow reads a column's whole row group at once.
BUFFER_BYTES = 1 << 16


def parts_of(path: Path, endings: tuple[str, ...]) -> list[Path]:
    """The Parquet files of a path, with part.2 before part.10. Hidden ones are no data."""
    if not path.is_dir():
        return [path] * path.name.lower().endswith(endings)
    if (path / "_delta_log").exists():
        raise InputError("a Delta table keeps files of deleted rows; export it as plain Parquet")
    inside = (p.relative_to(path) for p in path.rglob("*") if p.is_file())
    shown = [p for p in inside if not any(part.startswith((".", "_")) for part in p.parts)]
    named = [p for p in shown if p.name.lower().endswith(endings)]
    # Spark and Hive also write parts without an ending.
    chosen = named or shown * path.name.lower().endswith(endings)
    return [path / p for p in sorted(chosen, key=_natural)]


def _natural(path: Path) -> list[Any]:
    return [int(s) if i % 2 else s for i, s in enumerate(re.split("([0-9]+)", path.as_posix()))]


def _open(path: Path) -> Any:
    from pyarrow import ArrowException, parquet

    try:
        return parquet.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False)
    except (ArrowException, OSError) as error:
        raise InputError(f"{path.name} is not a whole Parquet file ({error})") from error


class ParquetColumns(Columns):
    """Its columns. The index that pandas stores is no feature."""

    header: list[str]

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.name, self.schemas = path.name, []
        #: Each row group that has rows: its file, its number there, and its rows.
        self.groups: list[tuple[Path, int, int]] = []
        for file in files:
            with _open(file) as opened:
                self.schemas.append(opened.schema_arrow)
                sizes = (
                    opened.metadata.row_group(i).num_rows for i in range(opened.num_row_groups)
                )
                self.groups += [(file.resolve(), i, size) for i, size in enumerate(sizes) if size]
            if sorted(data_names(self.schemas[-1])) != sorted(data_names(self.schemas[0])):
                raise InputError(f"{file.name} has other columns than {files[0].name}")
        # pandas stores no index for a file whose rows are simply numbered.
        shared = [n for n in self.schemas[0].names if all(n in s.names for s in self.schemas)]
        self.header, self.width = shared, len(shared)
        if not self.groups or len(set(shared)) < self.width:
            raise InputError("it needs rows, and columns with different names")
        cells = self.width * sum(size for *_, size in self.groups)
        require_backed(cells, lambda: sum(file.stat().st_size for file in files))
        self.index = set(shared) - set(data_names(self.schemas[0]))
        described = (self.schemas[0].pandas_metadata or {}).get("columns", [])
        #: Parquet itself forgets that a column of numbers was categorical.
        self.categories = {c["name"] for c in described if c["pandas_type"] == "categorical"}
        self.description = "Parquet" + f" in {len(files)} files" * (len(files) > 1)

    def kind(self, index: int) -> Kind:
        name = self.header[index]
        types = [schema.field(name).type for schema in self.schemas]
        numeric = [_dtype(kind) is not None for kind in types if kind != "null"]
        if any(numeric) and not all(numeric):
            raise InputError(f"column {name!r} holds numbers in only some of the files")
        if name in self.index:
            return "index"
        if name in self.categories:
            return "text"
        if not all(numeric):
            self._refuse_stray_word(index)
        return "numbers" if all(numeric) else "text"

    def _refuse_stray_word(self, index: int) -> None:
        """One word among numbers makes the program that writes the file store them all as text."""
        if Tally().add(self.head(index)).lead > 0 and not IDENTIFIER.fullmatch(self.header[index]):
            for row, cell in enumerate(self._text(index), 1):
                if cell not in MISSING and not seems_number(cell):
                    cause = complaint(self.header[index], cell, self.notation)
                    raise InputError(f"data row {row}, {cause}")

    def head(self, index: int) -> list[str]:
        with closing(self._runs(index, SAMPLE_CELLS)) as runs:
            return next(runs)

    def read(self, wanted: Wanted) -> tuple[Stored, list[Iterable[str]]]:
        chosen = [self.header[index] for index in wanted.numbers]
        types = {name: {_dtype(s.field(name).type) for s in self.schemas} for name in chosen}
        if wrong := [name for name in chosen if None in types[name]]:
            raise InputError(f"column {wrong[0]!r} does not hold numbers")
        dtype = np.result_type(*set().union(*types.values()))
        rows = ParquetRows(self.name, self.groups, chosen, dtype)
        return rows, [self._text(index) for index in wanted.texts]

    def _text(self, index: int) -> Labels:
        with expecting("Parquet file", OSError):
            batches = deque(_batches(self.groups[-1], [self.header[index]], 1 << 16), maxlen=2)
        last = [cell for batch in batches for cell in batch[0][-LAST_CELLS:].to_pylist()]
        return Labels(lambda: self._runs(index, 1 << 16), list(map(as_label, last[-LAST_CELLS:])))

    def _runs(self, index: int, rows: int) -> Generator[list[str]]:
        with expecting("Parquet file", OSError):
            for group in self.groups:
                for batch in _batches(group, [self.header[index]], rows):
                    yield list(map(as_label, batch[0].to_pylist()))


def _dtype(kind: Any) -> DType | None:
    """The type in which to hold a column, or None if it is not of numbers."""
    from pyarrow import types

    if types.is_null(kind):
        return np.dtype(np.float32)  # the narrowest, so that the other columns decide
    if types.is_floating(kind):
        return np.dtype(np.float32 if kind.bit_width < 64 else np.float64)
    is_number = types.is_integer(kind) or types.is_boolean(kind) or types.is_decimal(kind)
    return np.dtype(np.float64) if is_number else None


def _batches(group: tuple[Path, int, int], names: list[str], rows: int) -> Iterator[Any]:
    with _open(group[0]) as file:
        yield from file.iter_batches(rows, [group[1]], names, use_threads=False)


class ParquetRows(Stored):
    """Some of its columns. A null is read as NaN."""

    order = "F"

    def __init__(
        self, name: str, groups: list[tuple[Path, int, int]], names: list[str], dtype: DType
    ) -> None:
        self.groups, self.names = groups, names
        self.stops = list(accumulate(size for *_, size in groups))
        super().__init__(name, (self.stops[-1], len(names)), dtype)
        self.chunk_rows = groups[0][2]

    def _runs(self, rows: slice) -> Iterator[Any]:
        """Arrow's batches that make up these rows."""
        at_once = max(
            1, min(self.block_bytes // 4 * len(self) // self.nbytes, rows.stop - rows.start)
        )
        for group, stop in zip(self.groups, self.stops, strict=True):
            if stop <= rows.start or (start := stop - group[2]) >= rows.stop:
                continue
            for batch in _batches(group, self.names, at_once):
                if start + len(batch) > rows.start:
                    skipped = max(rows.start - start, 0)
                    yield batch.slice(skipped, rows.stop - start - skipped)
                if (start := start + len(batch)) >= rows.stop:
                    break

    def _gather(self, runs: Iterator[Any], count: int, left: list[Any]) -> Array:
        """The next `count` rows. `left` holds what remains of a batch from one call to the next."""
        block, filled = np.empty((count, len(self.names)), self.dtype, self.order), 0
        while filled < count:
            if (batch := left.pop() if left else next(runs, None)) is None:
                raise ValueError("it ends too soon")
            left += [batch.slice(count - filled)] * (len(batch) > count - filled)
            batch = batch.slice(0, count - filled)
            block[filled : filled + len(batch)] = self._numbers(batch)
            filled += len(batch)
        return block

    @cached_property
    def _schema(self) -> Any:
        import pyarrow as pa

        return pa.schema(dict.fromkeys(self.names, pa.from_numpy_dtype(self.dtype)))

    def _numbers(self, batch: Any) -> Array:
        if not batch.schema.equals(self._schema):
            batch = batch.select(self.names).cast(self._schema, safe=False)
        # Unlike `to_numpy`, a tensor is filled in one step and does not import pandas.
        return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))

    def _read(self, rows: slice) -> Array:
        return self._gather(self._runs(rows), rows.stop - rows.start, [])

    def blocks(self) -> Iterator[Array]:
        # A row group can be read only from its start, so one reader goes through all of it.
        runs, left = self._runs(slice(0, len(self))), list[Any]()
        for rows in self.pieces():
            with self._locating(rows):
                block = self._gather(runs, rows.stop - rows.start, left)
            yield block

    def samples(self, count: int) -> list[Array]:
        starts = [0, *self.stops[:-1]][:: -(-len(self.stops) // SAMPLE_PLACES)]
        run = max(1, count // len(starts))
        return [self.read(slice(start, min(start + run, len(self)))) for start in starts]
