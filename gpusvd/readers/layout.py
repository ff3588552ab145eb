"""Work out from its first lines how a delimited text file is laid out."""

import csv
import re
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from gpusvd.errors import InputError

SAMPLE_LINES = 200
DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"]
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)

Row = list[str]


class Layout(NamedTuple):
    """How to read a text table."""

    delimiter: str
    decimal_point: str
    width: int
    header: Row | None
    #: Lines above the header or the first row, and lines above the first row.
    title_lines: int
    skip_lines: int

    def __str__(self) -> str:
        parts = [f"separated by {DELIMITERS[self.delimiter]}"]
        parts += ["decimal commas"] * (self.decimal_point == ",")
        parts += [f"starting on line {self.title_lines + 1}"] * bool(self.title_lines)
        return ", ".join([*parts, "with a header" if self.header else "no header"])


def find_layout(path: Path, header: bool | None) -> Layout:
    """The layout of a UTF-8 file. `header` says if it has one, or is None to find out."""
    with path.open(encoding="utf-8-sig") as text:
        lines = list(islice(text, SAMPLE_LINES))
    if not any(line.strip() for line in lines):
        raise InputError("the file is empty")
    delimiter = max(DELIMITERS, key=lambda candidate: _fit(_split(lines, candidate)))
    parsed = _split(lines, delimiter)
    width = _usual_width(parsed)
    parsed = [(end, row) for end, row in parsed if any(row)]
    while len(parsed) > 1 and _is_title(parsed[0][1], width):
        del parsed[0]
    if not parsed:
        raise InputError("the file has no values")
    (end, first), body = parsed[0], [row for _, row in parsed[1:] if len(row) == width]
    title_lines = end - 1 - sum(cell.count("\n") for cell in first)
    if any(cell.startswith('"') and cell.count('"') == 1 for row in body for cell in row):
        raise InputError("a quoted field has a space before it, so its delimiters would count")
    if len(first) == width - 1 and not any(map(_is_number, first)):
        # Either R's header, which leaves out the row names, or rows that end in a separator.
        first = ["", *first] if any(row[-1] for row in body) else [*first, ""]
    if header is None:
        header = _is_header(first, body)
    if header and len(first) != width:
        raise InputError(f"the header has {len(first)} fields, but most rows have {width}")
    point = _decimal_point(delimiter, body if header else [first, *body])
    names = first if header else None
    return Layout(delimiter, point, width, names, title_lines, end if header else title_lines)


def _split(lines: list[str], delimiter: str) -> list[tuple[int, Row]]:
    """Each row, with the number of its last line."""
    reader = csv.reader(lines, delimiter=delimiter)
    return [(reader.line_num, [cell.strip() for cell in row]) for row in reader if row]


def _usual_width(parsed: list[tuple[int, Row]]) -> int:
    return Counter(len(row) for _, row in reversed(parsed)).most_common(1)[0][0]


def _fit(parsed: list[tuple[int, Row]]) -> tuple[bool, float]:
    """How well a delimiter suits: it should divide the lines, and leave cells that are numbers."""
    width = _usual_width(parsed)
    cells = [cell for _, row in parsed if len(row) == width for cell in row]
    return width > 1, sum(map(_is_number, cells)) - 2 * sum(map(_is_fragment, cells))


def _is_fragment(cell: str) -> bool:
    """Whether a cell shows the wrong delimiter: half a quotation, or digits beside another one."""
    return cell.count('"') % 2 == 1 or re.search(r"\d[;|\t]|[;|\t]\d", cell) is not None


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _is_title(row: Row, width: int) -> bool:
    filled = [cell for cell in row if cell]
    if any(map(_is_number, filled)):
        return False
    alone = len(filled) == 1 and bool(row[0]) and (width > 2 or len(row) < width)
    return alone or len(row) < width - 1


def _is_header(first: Row, body: list[Row]) -> bool:
    """Whether the first row has words above the columns of numbers."""
    columns = zip(first, zip(*body, strict=True), strict=False)
    above = [top for top, cells in columns if 2 * sum(map(_is_number, cells)) > len(cells)]
    if not above:
        return not any(map(_is_number, first))
    numbers = [top for top in above if _is_number(top)]
    words = [top for top in above if top not in MISSING and not _is_number(top)]
    if len(words) > len(numbers) or _has_blank_corner(first, body):
        return True
    if words or _like_numeric_names(first, body):
        raise InputError(
            f"the first row ({', '.join(first[:4])}{', ...' * (len(first) > 4)}) could be a "
            "header or data; pass --header or --no-header"
        )
    return False


def _has_blank_corner(first: Row, body: list[Row]) -> bool:
    """Whether the first row is empty above row names, or above the row numbers of pandas."""
    named = all(row[0] not in MISSING and not _is_number(row[0]) for row in body)
    return first[0] == "" and (named or first[1:] == list(map(str, range(len(first) - 1))))


def _like_numeric_names(first: Row, body: list[Row]) -> bool:
    """Numbers in order, such as years or wavelengths, that are unlike the columns below them."""
    tops, unlike = [], 0
    for top, column in zip(first, zip(*body, strict=True), strict=False):
        cells = [cell for cell in column if _is_number(cell)]
        if _is_number(top) and len(cells) > 1:
            value, *below = (float(cell.replace(",", ".")) for cell in (top, *cells))
            spread = max(below) - min(below)
            far = not min(below) - 2 * spread <= value <= max(below) + 2 * spread
            unlike += far or (
                top.isdecimal() and len(cells) > 9 and not any(map(str.isdecimal, cells))
            )
            tops.append(value)
    ordered = len({a < b for a, b in pairwise(tops)}) == 1 and len(set(tops)) == len(tops)
    return ordered and 2 * unlike > len(tops)


def _decimal_point(delimiter: str, rows: list[Row]) -> str:
    commas = [cell for row in rows for cell in row if "," in cell and _is_number(cell)]
    if delimiter == "," or not commas:
        return "."
    if all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise InputError(
            f"the comma in {commas[0]!r} could mark decimals or thousands; save the file with "
            "decimal points and no thousands separators"
        )
    return ","
