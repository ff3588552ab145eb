"""Work out from its first lines how a delimited text file is laid out.

The rules rest on what general sniffers cannot assume: that the table is mostly numbers.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from gpusvd.errors import InputError
from gpusvd.readers.cells import MISSING, Notation, is_number, seems_number
from gpusvd.readers.rows import SPACES, Row, fitted, is_comment, split
from gpusvd.readers.selection import Selection
from gpusvd.readers.source import NOT_TEXT
from gpusvd.readers.titles import Line, Opening

# The sample is cut short for very wide tables, and comments do not count towards it.
MOST_LINES, LEAST_LINES, MOST_CHARACTERS = 200, 12, 1 << 18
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
    notation = _notation(sample, given)
    return Layout(delimiter, notation, width, header, start, end if header else start, sample)


def _first_lines(text: Iterable[str], skip: int) -> list[str]:
    lines, count, size = list[str](), 0, 0
    for number, line in enumerate(text):
        if number < skip:
            continue
        lines.append(line)
        count, size = count + (not line.startswith("#")), size + len(line)
        is_enough = count >= MOST_LINES or (count >= LEAST_LINES and size > MOST_CHARACTERS)
        if is_enough or len(lines) > 100 * MOST_LINES:
            break
    if not any(line.strip() for line in lines):
        raise InputError(f"nothing is left after --skip {skip}" if skip else "the file is empty")
    if 200 * sum(len(re.findall("[\0-\x08]", line)) for line in lines) > size + 200:
        raise InputError(NOT_TEXT)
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
    # The last lines of the sample are the likeliest to be part of the table.
    lines = [line for line in lines if line.strip() and not line.startswith("#")] or lines
    text = "".join(lines := lines[len(lines) // 2 :] if len(lines) > 2 * LEAST_LINES else lines)
    marks = [mark for mark in DELIMITERS if mark in text]
    if len(marks) < 2:
        return (marks or [","])[0]
    fits = {mark: _fit(lines, mark) for mark in marks}
    best = max((mark for mark in marks if mark != SPACES), key=fits.__getitem__)
    # Spaces are common inside labels such as "Sample 1", so they must do clearly better.
    spaces, (divides, _, share) = fits.get(SPACES, (False, 0, 0)), fits[best]
    return SPACES if spaces[0] and (not divides or (best == "," and spaces[2] > share)) else best


def _fit(lines: list[str], delimiter: str) -> tuple[bool, int, float]:
    """Whether it divides the lines, how well, and the share of cells that are then numbers."""
    with suppress(InputError):  # the wrong delimiter may leave one huge field
        rows = [row for _, row in split(lines, delimiter)] or [[""]]
        width = _usual_width(rows)
        cells = [cell for row in rows if len(row) == width for cell in row]
        numbers = sum(map(is_number, cells))
        return width > 1, numbers - 2 * sum(map(_is_fragment, cells)), numbers / len(cells)
    return False, 0, 0


def _is_fragment(cell: str) -> bool:
    """Whether a cell shows the wrong delimiter: half a quotation, or digits beside another one."""
    return cell.count('"') % 2 == 1 or re.search(r"\d[;|\t]|[;|\t]\d", cell) is not None


def _usual_width(rows: list[Row]) -> int:
    """The commonest width of rows with numbers, among the later ones if there are many."""
    likely = [row for row in rows if not row[0].startswith("#") and any(map(seems_number, row))]
    later = likely[len(likely) // 2 :] if len(likely) > 2 * LEAST_LINES else likely
    return Counter(map(len, reversed(later or rows))).most_common(1)[0][0]


def _notation(sample: list[Row], given: Selection) -> Notation:
    thousands, decimal = _mark("thousands", given.thousands), given.decimal
    if decimal not in (None, ".", ",") or (decimal and decimal == thousands):
        raise InputError("--decimal must be '.' or ',', and differ from --thousands")
    decimal = decimal or {".": ",", ",": "."}.get(thousands or "") or _decimal_mark(sample)
    return Notation(decimal, thousands, MISSING.union(given.na))


def _decimal_mark(sample: list[Row]) -> str:
    """The commoner one. A cell such as 1,234 shows nothing, and is refused if nothing else does."""
    marked = (cell for row in sample for cell in row if "," in cell or "." in cell)
    cells = [cell for cell in marked if not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell)]
    if not any("," in cell for cell in cells):
        return "."
    return "," if sum(1 if "," in cell else -1 for cell in cells if is_number(cell)) > 0 else "."
