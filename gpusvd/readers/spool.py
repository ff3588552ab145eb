"""Collect a parsed table in memory, or in temporary binary files once it is too large."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from gpusvd.arrays import Array
from gpusvd.readers.labels import LAST_CELLS, Labels
from gpusvd.readers.mapped import Mapped
from gpusvd.readers.pieces import Piece
from gpusvd.readers.scratch import Scratch

# What Python takes for a string in a list, beside its characters.
LABEL_BYTES = 60
# Later rows may be shorter than those so far, so there is room for this many times the estimate.
SPARE = 1.25


class Spool:
    """Rows so far. They move to files when they take more than `room` bytes."""

    def __init__(self, width: int, text_columns: int, room: float) -> None:
        self.width, self.room, self.rows = width, room, 0
        self._numbers = np.empty((0, width))
        self._texts: list[list[str]] = [[] for _ in range(text_columns)]
        self._lasts = [deque[str](maxlen=LAST_CELLS) for _ in range(text_columns)]
        self._files: list[Scratch] = []

    @property
    def is_in_files(self) -> bool:
        """Whether the rows have outgrown their room."""
        return bool(self._files)

    def add(self, piece: Piece) -> None:
        """Append some rows."""
        if len(piece.numbers) == 0:
            return
        start, self.rows = self.rows, self.rows + len(piece.numbers)
        self.room -= piece.numbers.nbytes
        for held, last, cells in zip(self._texts, self._lasts, piece.texts, strict=True):
            held += cells
            last += cells[-LAST_CELLS:]
            self.room -= LABEL_BYTES * len(cells) + sum(map(len, cells))
        earlier, grows = self._numbers[:start], self.rows > len(self._numbers)
        if self._files or self.room < grows * earlier.nbytes:
            self._write(earlier, piece.numbers)
            return
        if grows:
            self._numbers = np.empty((self._likely_rows(piece.share), self.width))
            self._numbers[:start] = earlier
        self._numbers[start : self.rows] = piece.numbers

    def _likely_rows(self, share: float) -> int:
        """Allocated at once, the array gets huge pages, and those that stay empty cost nothing."""
        fitting = self.rows + self.room / (8 * max(self.width, 1))
        return int(min(SPARE * self.rows / share, fitting))

    def _write(self, *numbers: Array) -> None:
        self._files = self._files or [Scratch() for _ in range(1 + len(self._texts))]
        for rows in numbers:
            self._files[0].write(rows)
        self._numbers = np.empty((0, self.width))
        for file, held in zip(self._files[1:], self._texts, strict=True):
            # A line is read back whole, so it must be short.
            for start in range(0, len(held), 1 << 14):
                file.write(json.dumps(held[start : start + (1 << 14)]).encode() + b"\n")
            held.clear()

    def result(self, name: str) -> tuple[Array, list[Iterable[str]]]:
        """The numbers, and the columns of text."""
        shape = (self.rows, self.width)
        if not self._files:
            return self._numbers[: self.rows], [*self._texts]
        numbers, *texts = self._files
        rows = Mapped(name, lambda: np.memmap(numbers.file, float, "r", shape=shape), travels=False)
        pairs = zip(texts, self._lasts, strict=True)
        return rows, [Labels(partial(_runs, file), last) for file, last in pairs]


def _runs(file: Scratch) -> Iterator[list[str]]:
    """Each reader keeps its own place, since several may go through the file at once."""
    place = 0
    while True:
        with file.open() as lines:
            lines.seek(place)
            line, place = lines.readline(), lines.tell()
        if not line:
            return
        yield json.loads(line)
