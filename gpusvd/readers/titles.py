"""Find where a table starts, below any titles and comments."""

import re
from collections.abc import Callable
from typing import NamedTuple

from gpusvd.errors import InputError
from gpusvd.readers.cells import Tally, is_number, seems_number
from gpusvd.readers.header import has_numeric_names, is_header
from gpusvd.readers.rows import SPACES, Row, is_comment
from gpusvd.readers.selection import Selection


class Line(NamedTuple):
    """A row, and how many lines there are above it and down to its end."""

    start: int
    end: int
    row: Row


class Opening:
    """The first rows of a file whose table is `width` cells wide."""

    def __init__(
        self, lines: list[Line], width: int, delimiter: str, missing: frozenset[str]
    ) -> None:
        self.lines, self.width, self.delimiter, self.missing = lines, width, delimiter, missing
        #: By their place in `lines`, the rows that could be part of the table.
        self.full = {
            place: row
            for place, (*_, row) in enumerate(lines)
            if len(row) == width and not is_comment(row, width, delimiter)
        }
        rows = list(self.full.values())
        self.numeric = [
            index
            for index, cells in enumerate(zip(*(rows[1:] or rows), strict=True))
            if any(map(seems_number, cells)) and Tally(missing).add(cells).kind == "numbers"
        ]

    def top(self, given: Selection) -> tuple[int, Row | None]:
        """The place of the table's first row, and its names if it is a header."""
        top = self._climb() if given.skip is None else 0
        body = [row for place, row in self.full.items() if place > top]
        first = self._as_names(self.lines[top].row, body)
        if not (self._is_header(first, body) if given.header is None else given.header):
            self._require_titles(top)
            return top, None
        line = self.lines[top].start + 1
        if len(first) != self.width:
            raise InputError(
                f"the header on line {line} has {len(first)} fields, but most rows have "
                f"{self.width}; pass --skip if it is a title, or --delimiter"
            )
        if given.header is None and body and has_numeric_names(body[0], body[1:], self.numeric):
            raise InputError(
                f"line {line} and the row below could each be the header; pass --header for the "
                f"first, or --skip {self.lines[top].end} for the second"
            )
        return top, first

    def _is_header(self, first: Row, body: list[Row]) -> bool:
        if len(first) != self.width:  # it will be refused either way
            return not any(map(is_number, first))
        return is_header(first, body, self.numeric if body else [])

    def _climb(self) -> int:
        """Go up from the first row of numbers for as long as the rows belong to the table."""
        numbers = (place for place, row in self.full.items() if self._mostly(seems_number, row))
        top, is_named = next(numbers, min(self.full, default=0)), False
        for place in reversed(range(top)):
            row = self.lines[place].row
            names = self._as_names(row, [self.lines[top].row])
            if is_named and self._is_above_header(place, top):
                break
            if self._is_aside(row, names):
                continue
            is_long = len(names) > self.width
            if len(names) < self.width or (is_long and not self._is_miscounted_header(names)):
                break
            top, is_named = place, is_named or self._mostly(self._is_word, names)
        return top

    def _mostly(self, test: Callable[[str], bool], row: Row) -> bool:
        return 2 * sum(test(row[index]) for index in self.numeric) > len(self.numeric)

    def _is_word(self, cell: str) -> bool:
        return cell not in self.missing and not seems_number(cell)

    def _is_above_header(self, place: int, top: int) -> bool:
        """Only a second full row of names, directly above the first, could be the real header."""
        is_apart = self.lines[place].end < self.lines[top].start
        return is_apart or place not in self.full or not self._mostly(bool, self.full[place])

    def _is_aside(self, row: Row, names: Row) -> bool:
        """A comment, or a lone word: a title, unless there is a header further up."""
        if is_comment(row, self.width, self.delimiter):
            is_remark = any(is_number(name) or name.endswith(":") for name in names)
            return is_remark or names is row or len(names) != self.width
        return len(row) == self.width > 2 and not any(row[1:]) and not is_number(row[0])

    def _is_miscounted_header(self, names: Row) -> bool:
        """Between spaces, too many words are only a sentence."""
        return self.delimiter != SPACES and not any(map(is_number, names))

    def _as_names(self, row: Row, body: list[Row]) -> Row:
        """A row as a header, in the forms that NumPy, NIST and R give it."""
        width, has_numbers = self.width, any(map(is_number, row))
        if self.delimiter == SPACES and len(row) == width + 1 and row[0].endswith(("#", ":")):
            return row[1:]
        if is_comment(row, width, self.delimiter):
            if len(row) != width or not all(row[1:]) or (self.delimiter, row[0]) == (SPACES, "#"):
                return row
            is_marked = re.match(r"#\s*\w", row[0])
            return [row[0][1:].strip() if is_marked else row[0], *row[1:]]
        if len(row) != width - 1 or (len(row) == 1 and has_numbers):
            return row
        if not any(cells[-1] for cells in body):  # only the samples end in a separator
            return [*row, ""]
        above_names = all(map(is_number, row)) and not any(is_number(cells[0]) for cells in body)
        # R leaves out the cell above the row names.
        return ["", *row] if len(row) > 1 and (above_names or not has_numbers) else row

    def _require_titles(self, top: int) -> None:
        """Above a table without a header, a line that may be a damaged part of it is no title."""
        for start, _, row in self.lines[:top]:
            is_like = len(row) == self.width or any(map(is_number, row))
            if is_like and any(row[1:]) and not row[0].startswith("#"):
                raise InputError(
                    f"line {start + 1} could be a title or part of the table, whose rows should "
                    f"all have {self.width} fields; correct the rows that do not, or pass --skip"
                )
