"""The columns of a CSV or TSV file, parsed by Arrow."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpusvd.arrays import Array
from gpusvd.errors import InputError
from gpusvd.readers.layout import MISSING, find_layout

# Numbers with currency, percent or thousands marks. A column of these is not a column of labels.
DRESSED_NUMBER = r"^[-+−($€£\s]*[.,]?\d[\d.,'’\s\x{a0}\x{202f}]*([eE][-+]?\d+)?[%)$€£\s\x{a0}-]*$"
NOT_TEXT = "it is not UTF-8 text; save it as CSV UTF-8, TSV or .npy"
DOTTED_DATE = r"^\d{1,4}\.\d\d?\.(\d\d?|\d{4})$"


class TextColumns:
    """The whole file in memory."""

    row_names = None
    #: The data rows above those in `_cells`.
    first_row = 0

    def __init__(self, path: Path, header: bool | None) -> None:
        import pyarrow as pa
        from pyarrow import compute

        self._arrow, self._compute = pa, compute
        with self._translating():
            self.layout = layout = find_layout(path, header)
            self.header, self.width, self.description = layout.header, layout.width, str(layout)
            self._cells = self._load(path)

    def _load(self, path: Path) -> list[Any]:
        from pyarrow import csv as arrow_csv

        # A row must fit in a block.
        return self._cleaned(
            arrow_csv.read_csv(path, *self._options(max(1 << 22, 1024 * self.width)))
        )

    def _options(self, block_bytes: int) -> tuple[Any, Any, Any]:
        from pyarrow import csv as arrow_csv

        layout, keys = self.layout, [str(index) for index in range(self.width)]
        return (
            arrow_csv.ReadOptions(
                skip_rows=layout.skip_lines, column_names=keys, block_size=block_bytes
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            # As text, so that labels such as 007 stay as they were written.
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, self._arrow.string())),
        )

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(NOT_TEXT) from error
        except self._arrow.ArrowInvalid as error:
            cause = str(error).replace("Empty CSV file", "the file has no rows")
            place = f"after data row {self.first_row}: " * bool(self.first_row)
            raise InputError(place + (NOT_TEXT if "UTF8" in cause else cause)) from error

    def _cleaned(self, table: Any) -> list[Any]:
        trimmed = [self._compute.utf8_trim_whitespace(column) for column in table.columns]
        return self._without_blank_rows(trimmed)

    def kind(self, index: int) -> str:
        compute, cells = self._compute, self._cells[index]
        step = max(1, len(cells) // 1000)
        sample = self._present(cells.take(self._arrow.array(range(0, len(cells), step), "int64")))
        if len(sample) == 0 and len(sample := self._present(cells)) == 0:
            return "empty"
        numeric = compute.and_not(
            compute.match_substring_regex(sample, DRESSED_NUMBER),
            compute.match_substring_regex(sample, DOTTED_DATE),
        )
        return "numbers" if 2 * compute.sum(numeric).as_py() >= len(sample) else "text"

    def numbers(self, indices: list[int], names: list[str]) -> Array:
        matrix = np.empty((len(self._cells[0]), len(indices)), order="F")
        for place, (index, name) in enumerate(zip(indices, names, strict=True)):
            values = self._parse(self._cells[index])
            if values is None:
                raise self._bad_cell(self._cells[index], name)
            matrix[:, place] = values
        return matrix

    def text(self, index: int) -> Any:
        return list(self._cells[index].to_pylist())

    def _without_blank_rows(self, cells: list[Any]) -> list[Any]:
        """Spreadsheets save an empty row as a line of separators."""
        compute, filled = self._compute, self._compute.not_equal(cells[0], "")
        for column in cells[1:]:
            if compute.all(filled).as_py():
                return cells
            filled = compute.or_(filled, compute.not_equal(column, ""))
        return [column.filter(filled) for column in cells]

    def _present(self, cells: Any) -> Any:
        missing = self._compute.is_in(cells, self._arrow.array(MISSING))
        return cells.filter(self._compute.invert(missing))

    def _parse(self, cells: Any) -> Array | None:
        """The cells as finite numbers, or None if any is something else."""
        if self.layout.decimal_point == ",":
            # A point would then mark thousands; it must not pass for a decimal point.
            cells = self._compute.replace_substring(cells, ".", "?")
            cells = self._compute.replace_substring(cells, ",", ".")
        try:
            values = cells.cast("float64").to_numpy()
        except self._arrow.ArrowInvalid:
            return None
        return values if np.isfinite(values).all() else None

    def _bad_cell(self, cells: Any, name: str) -> InputError:
        start, stop = 0, len(cells)
        while stop - start > 1:
            middle = (start + stop) // 2
            good = self._parse(cells[start:middle]) is not None
            start, stop = (middle, stop) if good else (start, middle)
        cell = cells[start].as_py()
        what = "a missing value" if cell in MISSING else f"{cell!r}, which is not a finite number"
        return InputError(
            f"data row {self.first_row + start + 1}, column {name!r} has {what}; "
            "correct it, or leave the column out with --drop"
        )
