"""Parse some whole rows of a text table: with Arrow, or cell by cell if they are irregular."""

import io
import math
import re
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gpusvd.arrays import Array
from gpusvd.errors import InputError
from gpusvd.readers.cells import FLAGS, Tally, complaint
from gpusvd.readers.columns import Wanted
from gpusvd.readers.layout import Layout
from gpusvd.readers.rows import SPACES, Row, fitted, is_comment, split
from gpusvd.readers.source import has_open_quote, not_in


class Piece(NamedTuple):
    """The wanted columns of some rows."""

    numbers: Array
    texts: list[list[str]]
    comments: int = 0
    #: The rows that were skipped for having nothing but separators.
    blanks: int = 0
    #: The rows of words that were taken out.
    text_rows: Sequence[Row] = ()
    #: About how much of the file has been read, with these rows.
    share: float = 1


class BadRow(Exception):
    """A row of a piece, counted from 0, that cannot be used; and the column to blame, if any."""

    def __init__(self, row: int, cause: str, column: int | None = None) -> None:
        self.row, self.cause, self.column = row, cause, column


class Parser:
    """Several threads may use one at a time."""

    def __init__(self, layout: Layout, wanted: Wanted, allows_text_rows: bool) -> None:
        self.layout, self.wanted, self.allows_text_rows = layout, wanted, allows_text_rows
        self._keys = [str(index) for index in range(layout.width)]
        words = layout.notation.missing if wanted.gaps else ()  # else Arrow may fail on them
        self._missing = [(pad + word).encode() for word in words for pad in ("", " ")]
        self._holds_flags = cache(partial(_holds_flags, layout))
        self._conversion = lru_cache(4)(partial(_conversion, wanted, layout.notation.decimal))

    def parse(self, text: bytes, share: float) -> Piece:
        """The piece, or `BadRow`."""
        if piece := self._quickly(text):
            return piece._replace(share=share)
        text, blanks = _without_blank_rows(text, self.layout)
        piece = (self._quickly(text) if blanks else None) or self._carefully(text)
        return piece._replace(blanks=blanks, share=share)

    def _quickly(self, text: bytes) -> Piece | None:
        """Numbers go straight to float64. None if there is anything to look into."""
        if (table := self._table(text)) is None or len(table) == 0:
            return None
        count = len(self.wanted.numbers)
        numbers = np.empty((len(table), 0))
        if count:
            # Unlike `to_numpy`, a tensor is filled in one step and does not import pandas.
            (batch,) = table.select(range(count)).combine_chunks().to_batches()
            numbers = np.asarray(batch.to_tensor(null_to_nan=True))
        if sentinels := self.layout.notation.sentinels:
            numbers = np.where(np.isin(numbers, sentinels), np.nan, numbers)
        if not np.isfinite(numbers).all():
            may_be_blank = np.isnan(numbers).all(axis=1).any()
            if may_be_blank or not self.wanted.gaps or np.isinf(numbers).any():
                return None
        texts = [list(map(str.strip, column.to_pylist())) for column in table.columns[count:]]
        return Piece(numbers, texts)

    def _table(self, text: bytes) -> Any:
        from pyarrow import ArrowInvalid, csv

        delimiter, has_quotes = self.layout.delimiter, b'"' in text
        if _may_have_comments(text) or (has_quotes and _has_odd_quotes(text, delimiter)):
            return None
        if delimiter == SPACES and not has_quotes:
            text = b"\n".join([b" ".join(line.split()) for line in text.splitlines()])
        reading = csv.ReadOptions(
            column_names=self._keys, use_threads=False, block_size=len(text) + 1
        )
        parsing = csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_quotes)
        # Each word for a missing value costs Arrow time for every cell and memory for every column.
        occurs = cache(text.__contains__)
        missing = tuple(word for word in self._missing if all(map(occurs, word)))
        try:
            return csv.read_csv(_buffer(text), reading, parsing, self._conversion(missing))
        except ArrowInvalid:
            return None

    def _carefully(self, text: bytes) -> Piece:
        layout, comments = self.layout, 0
        rows, numbers, text_rows = list[Row](), list[list[float]](), list[Row]()
        try:
            lines = io.StringIO(text.decode("utf-8-sig"), newline="")
        except UnicodeDecodeError as error:
            raise InputError(not_in("utf-8")) from error
        for _, cells in split(lines, layout.delimiter, strict=has_open_quote(text)):
            row = fitted(cells, layout.width)
            if is_comment(row, layout.width, layout.delimiter):
                comments += 1
            elif self.allows_text_rows and self._is_text(row):
                text_rows.append(row)
            else:
                numbers.append(self._numbers(row, len(rows) + len(text_rows)))
                rows.append(row)
        matrix = np.array(numbers, float).reshape(len(rows), len(self.wanted.numbers))
        texts = [[row[index] for row in rows] for index in self.wanted.texts]
        return Piece(matrix, texts, comments, text_rows=text_rows)

    def _is_text(self, row: Row) -> bool:
        if len(row) != self.layout.width:
            return False
        cells = [row[index] for index in self.wanted.numbers]
        return Tally(self.layout.notation.missing).add(cells).kind == "text"

    def _numbers(self, row: Row, number: int) -> list[float]:
        layout, values = self.layout, []
        if len(row) != layout.width:
            start = layout.delimiter.join(row)[:40]
            raise BadRow(
                number,
                f"which starts {start!r}, has {len(row)} fields where most rows have "
                f"{layout.width}; correct it, or pass --delimiter",
            )
        for index, name in zip(self.wanted.numbers, self.wanted.names, strict=True):
            value = layout.notation.read(row[index])
            if value is None and self._holds_flags(index):
                value = FLAGS.get(row[index].lower())
            if value is None or (math.isnan(value) and not self.wanted.gaps):
                cause = complaint(name, row[index], layout.notation)
                if len(self.wanted.numbers) > 2 and self._is_text(row):
                    cause = f"column {name!r} has {row[index]!r}, in a row of words; remove the row"
                raise BadRow(number, cause, index)
            values.append(value)
        return values


def _without_blank_rows(text: bytes, layout: Layout) -> tuple[bytes, int]:
    """A spreadsheet writes an empty row as separators alone. Returns their count too."""
    row = re.escape(layout.delimiter) + f"{{{max(layout.width - 1, 1)},}}"
    # A quotation is matched too, and put back, since a label may have such a line.
    quoted = '("[^"]*")|' if b'"' in text else "()"
    rest = re.sub(rf"{quoted}\n{row}\r?(?=\n|\Z)".encode(), rb"\1", b"\n" + text)
    return rest[1:], text.count(b"\n") + 1 - rest.count(b"\n")


def _holds_flags(layout: Layout, index: int) -> bool:
    """Whether a column is of TRUE and FALSE. It is read as numbers only if a model asks for it."""
    cells = {row[index] for row in layout.sample} - layout.notation.missing
    return bool(cells) and all(cell.lower() in FLAGS for cell in cells)


def _may_have_comments(text: bytes) -> bool:
    return b"#" in text and (text.startswith(b"#") or b"\n#" in text or b"\r#" in text)


def _has_odd_quotes(text: bytes, delimiter: str) -> bool:
    """Arrow lets a quotation stay open, and takes a mark after a space for any other character."""
    if has_open_quote(text):
        return True
    if delimiter == SPACES:  # runs of them cannot be shortened, since some may be quoted
        return any(run in text for run in (b"  ", b"\t", b"\n "))
    return b" " in text and any(start in text for start in (f'{delimiter} "'.encode(), b'  "'))


def _conversion(wanted: Wanted, decimal: str, missing: tuple[bytes, ...]) -> Any:
    import pyarrow as pa
    from pyarrow import csv

    types = dict.fromkeys(map(str, wanted.numbers), pa.float64())
    # As text, so that labels such as 007 stay as they were written.
    types |= dict.fromkeys(map(str, wanted.texts), pa.string())
    return csv.ConvertOptions(
        column_types=types,
        include_columns=list(types),
        null_values=missing,
        true_values=[],
        false_values=[],
        decimal_point=decimal,
    )


def _buffer(text: bytes) -> Any:
    """A copy that Arrow owns. Its threads would need Python's lock to let go of Python's bytes."""
    import pyarrow as pa

    buffer = pa.allocate_buffer(len(text))
    memoryview(buffer).cast("B")[:] = text
    return pa.BufferReader(buffer)
