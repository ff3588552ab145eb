"""Work out from its first lines how a delimited text file is laid out.

The rules rest on what general sniffers cannot assume: that the table is mostly numbers.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from gpusvd.errors import InputError
from gpusvd.readers.cells import EITHER_MARK, MISSING, Notation, is_number, seems_number
from gpusvd.readers.rows import SPACES, Row, fitted, is_comment, split
from gpusvd.readers.selection import Selection
from gpusvd.readers.source import not_in
from gpusvd.readers.titles import Line, Opening

# The sample is cut short for very wide tables, and comments do not count towards it.
MOST_LINES, LEAST_LINES, LONG_LINE = 200, 12, 2000
TELLING_CELLS = 20_000
DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", SPACES: "spaces"}
SPELLED = {"tab": "\t", "\\t": "\t", "space": SPACES}


class Layout(NamedTuple):
    """How to read a text table."""

    delimiter: str
    notation: Notation
    width: int
    header: Row | None
    #: Lines above the header or the first row, and lines above the first row.
    title_lines: int
    skip_lines: int
    #: The first rows.
    sample: list[Row]

    def notes(self) -> list[str]:
        """The layout in words, starting with the delimiter."""
        return [
            f"separated by {DELIMITERS.get(self.delimiter, repr(self.delimiter))}",
            *["decimal commas"] * (self.notation.decimal == ","),
            *[f"starting on line {self.title_lines + 1}"] * bool(self.title_lines),
            "with a header" if self.header else "no header",
        ]


def find_layout(text: Iterable[str], given: Selection) -> Layout:
    """The layout, as far as the user has not given it."""
    if (skip := given.skip or 0) < 0:
        raise InputError(f"--skip must be a number of lines, not {skip}")
    lines = _first_lines(text, skip)
    delimiter = _mark("delimiter", given.delimiter) or _delimiter(lines)
    found = [
        Line(skip + end - 1 - sum(cell.count("\n") for cell in row), skip + end, row)
        for end, row in split(lines, delimiter)
    ]
    if not found:
        raise InputError("the file has no values")
    width = _usual_width([line.row for line in found])
    found = [line._replace(row=fitted(line.row, width)) for line in found]
    top, header = Opening(found, width, delimiter, MISSING.union(given.na)).top(given)
    rows = [line.row for line in found[top + bool(header) :]]
    sample = [row for row in rows if len(row) == width and not is_comment(row, width, delimiter)]
    start, end, _ = found[top]
    notation = _notation(sample, delimiter, given)
    return Layout(delimiter, notation, width, header, start, end if header else start, sample)


def _first_lines(text: Iterable[str], skip: int) -> list[str]:
    lines, count, long = list[str](), 0, 0
    for number, line in enumerate(text):
        if number < skip:
            continue
        lines.append(line)
        if not line.startswith("#"):
            count, long = count + 1, long + (len(line) > LONG_LINE)
        is_large = long >= LEAST_LINES and sum(map(len, lines)) > MOST_LINES * LONG_LINE
        if count >= MOST_LINES or is_large or len(lines) > 100 * MOST_LINES:
            break
    if not any(line.strip() for line in lines):
        raise InputError(f"nothing is left after --skip {skip}" if skip else "the file is empty")
    if 20 * sum(line.count("\0") for line in lines) > sum(map(len, lines)):
        raise InputError(not_in("readable"))
    return lines


def _mark(flag: str, text: str | None) -> str | None:
    mark = None if text is None else SPELLED.get(text, text)
    if mark is not None and (len(mark) != 1 or mark.isalnum() or mark in '"\r\n'):
        raise InputError(f"--{flag} must be one mark, 'tab' or 'space', not {text!r}")
    if flag == "delimiter" and mark and not mark.isascii():
        raise InputError(f"--delimiter must be an ASCII mark, not {text!r}")
    return mark


def _delimiter(lines: list[str]) -> str:
    """The one that divides the lines, and leaves the most cells that are numbers."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")] or lines
    text = "".join(lines)
    marks = [mark for mark in DELIMITERS if mark in text]
    if len(marks) < 2:
        return (marks or [","])[0]
    fits = {mark: _fit(_later(lines), mark) for mark in marks}
    best = max((mark for mark in marks if mark != SPACES), key=fits.__getitem__)
    # Spaces are common inside labels such as "Sample 1", so they come last.
    is_open = not fits[best][0] or (best == "," and _has_only_decimal_commas(lines))
    return SPACES if is_open and SPACES in fits and fits[SPACES][0] else best


def _later[Item](items: list[Item]) -> list[Item]:
    """Those that are the likeliest to be part of the table, and not of what is above it."""
    return items[len(items) // 2 :] if len(items) > 2 * LEAST_LINES else items


def _has_only_decimal_commas(lines: list[str]) -> bool:
    """As in 1,5 2,25 3."""
    spaced = sum(re.search(r",\d+ +-?\d", line) is not None for line in lines)
    words = (word for line in lines for word in line.split() if "," in word)
    return 2 * spaced > len(lines) and all(map(is_number, words))


def _fit(lines: list[str], delimiter: str) -> tuple[bool, int]:
    """Whether it divides the lines, and how well."""
    with suppress(InputError):  # the wrong delimiter may leave one huge field
        rows = [row for _, row in split(lines, delimiter)] or [[""]]
        width = _usual_width(rows)
        cells = [cell for row in rows if len(row) == width for cell in row]
        return width > 1, sum(map(is_number, cells)) - 2 * sum(map(_is_fragment, cells))
    return False, 0


def _is_fragment(cell: str) -> bool:
    """Whether a cell shows the wrong delimiter: half a quotation, or digits beside another one."""
    return cell.count('"') % 2 == 1 or re.search(r"\d[;|\t]|[;|\t]\d", cell) is not None


def _usual_width(rows: list[Row]) -> int:
    """The commonest width of rows with numbers, among the later ones if there are many."""
    likely = [row for row in rows if not row[0].startswith("#") and any(map(seems_number, row))]
    return Counter(map(len, reversed(_later(likely) or rows))).most_common(1)[0][0]


def _notation(sample: list[Row], delimiter: str, given: Selection) -> Notation:
    thousands, decimal = _mark("thousands", given.thousands), given.decimal
    if decimal not in (None, ".", ",") or (decimal and decimal == thousands):
        raise InputError("--decimal must be '.' or ',', and differ from --thousands")
    decimal = given.decimal_mark or _decimal_mark(sample, delimiter)
    return Notation(decimal, thousands).with_missing(given.na)


def _decimal_mark(sample: list[Row], delimiter: str) -> str:
    """The commoner one. A cell such as 1,234 shows nothing, and is refused if nothing else does."""
    marked = (cell for row in sample for cell in row if "," in cell or "." in cell)
    clear = (cell for cell in marked if not EITHER_MARK.fullmatch(cell) and is_number(cell))
    telling = list(islice(clear, TELLING_CELLS))
    if not telling and delimiter != ",":
        for cells in zip(*sample, strict=True):
            _refuse_pointed_counts(cells)
    return "," if 2 * sum("," in cell for cell in telling) > len(telling) else "."


def _refuse_pointed_counts(cells: Sequence[str]) -> None:
    """Where commas mark decimals, 4.664 among numbers such as 92 and 161 is a whole number too."""
    pointed = [cell for cell in cells if "." in cell and EITHER_MARK.fullmatch(cell)]
    if pointed and sum(len(cell) < 4 and cell.isdecimal() for cell in cells) > 2:
        raise InputError(
            f"the point in {pointed[0]!r} could mark decimals or thousands; "
            "pass --decimal . or --thousands ."
        )
