"""A text table that is too large for memory, parsed once into temporary binary files."""

import json
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpusvd.arrays import Array
from gpusvd.errors import InputError
from gpusvd.files import naming
from gpusvd.progress import progress
from gpusvd.readers.labels import Labels
from gpusvd.readers.mapped import Mapped
from gpusvd.readers.text import TextColumns

# Arrow keeps a few dozen blocks in its queue.
BLOCK_BYTES = 1 << 20


class SpooledColumns(TextColumns):
    """The columns' kinds are judged from the first block of the file, and confirmed by the rest."""

    def _load(self, path: Path) -> list[Any]:
        from pyarrow import csv

        self.path, self.labels, self.empty = path, dict[int, tuple[Labels, _Scratch]](), set[int]()
        #: For each column that seemed text: by how many rows its numbers outnumber its words.
        self.leads: dict[int, int] = {}
        self.block_bytes = max(BLOCK_BYTES, 1024 * self.width)
        self.batches = csv.open_csv(path, *self._options(self.block_bytes))
        self.description += "; parsed into a temporary file"
        return self._cleaned(self.batches.read_next_batch())

    def kind(self, index: int) -> str:
        kind = super().kind(index)
        if kind == "empty" and not (self.header and self.header[index]):
            self.empty.add(index)
        elif kind != "numbers":  # a column of notes may be empty at first
            self.leads[index], kind = 0, "text"
        return kind

    def text(self, index: int) -> Labels:
        scratch = _Scratch()
        self.labels[index] = (Labels(scratch.runs), scratch)
        return self.labels[index][0]

    def numbers(self, indices: list[int], names: list[str]) -> Mapped:
        scratch, unread = _Scratch(), self.empty - set(indices) - self.labels.keys()
        blocks = self.path.stat().st_size / self.block_bytes
        with progress(self.path.name) as show:
            for done, _ in enumerate(self._each_batch(), 1):
                self._require_still_empty(unread)
                scratch.write(np.ascontiguousarray(super().numbers(indices, names)).data)
                for index, (labels, file) in self.labels.items():
                    if run := super().text(index):
                        labels.last = run[-1]
                        file.write(json.dumps(run).encode() + b"\n")
                for index in self.leads:
                    sign = 1 if super().kind(index) == "numbers" else -1
                    self.leads[index] += sign * len(self._present(self._cells[index]))
                self.first_row += len(self._cells[0])
                show(min(1, done / blocks))
        if late := [index for index, lead in self.leads.items() if lead > 0]:
            raise InputError(
                f"column {late[0] + 1} holds mostly numbers, but none in its first rows; "
                "correct it, or leave the column out with --drop"
            )
        shape = (self.first_row, len(indices))
        return Mapped(self.path.name, lambda: scratch.map(shape), travels=False)

    def _each_batch(self) -> Iterator[None]:
        """Put each batch in turn into `_cells`."""
        yield
        with self._translating():
            for batch in self.batches:
                self._cells = self._cleaned(batch)
                yield

    def _require_still_empty(self, indices: set[int]) -> None:
        for index in indices:
            if len(self._present(self._cells[index])):
                raise InputError(
                    f"column {index + 1} is empty at first, but not after data row "
                    f"{self.first_row}; correct it, or leave the column out with --drop"
                )


class _Scratch:
    """A temporary file that has no name, so that nothing is left of it however the process ends."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def write(self, data: Any) -> None:
        view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")
        with naming(f"a temporary file in {tempfile.gettempdir()} (set TMPDIR to move it)"):
            while view:
                view = view[self.file.write(view) :]

    def map(self, shape: tuple[int, int]) -> Array:
        return np.memmap(self.file, np.float64, "r", shape=shape)

    def runs(self) -> Iterator[list[str]]:
        with open(self.file.fileno(), "rb", closefd=False) as lines:
            lines.seek(0)
            yield from map(json.loads, lines)
