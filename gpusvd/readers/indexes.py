"""Columns that name or number the rows, and so are no features even if they hold numbers."""

import re

from gpusvd.readers.cells import is_number
from gpusvd.readers.columns import Columns
from gpusvd.readers.header import holds_numeric_names

# What R, readr, pandas, Polars and Arrow call the row names that they write or read back.
EXPORTED = re.compile(r"row[ ._]?names?|unnamed: 0(\.\d+)*|\.\.\.1|__index_level_\d+__|#", re.I)
# These might also be measurements, so the cells must bear the name out.
IDENTIFIER = re.compile(r"(?i:(.*[ _.])?id|entrezid|row_nr)|.*[a-z]I[dD]")
INDEX = re.compile(r"index|idx|level_\d", re.I)
COUNTER = re.compile(r"(?i:index|rows?|no\.?|nr\.?|obs|case|sample|subject)|X(\.\d+)?")
# One gap makes pandas write a whole column as floats.
WHOLE = re.compile(r"\d+([.,]0)?")
DATE = re.compile(r"(.*[ _.])?date", re.I)
PACKED_DATE = re.compile(r"(19|20)\d\d(0\d|1[0-2])[0-3]\d")
AXIS = re.compile(r"wave|lambda|freq|raman|energy|mass|(nm|cm|hz|ppm|m/?z|time)\b", re.I)
COMPARED_COLUMNS = 40


def is_index(columns: Columns, index: int, is_first: bool) -> bool:
    """Whether a column's name, and if need be its first cells, mark it as an index or a date."""
    if columns.header is None:
        return False
    name = columns.header[index]
    if EXPORTED.fullmatch(name) or (is_first and not name):
        return True
    if IDENTIFIER.fullmatch(name) or (is_first and INDEX.fullmatch(name)):
        cells = [cell for cell in columns.head(index) if cell not in columns.notation.missing]
        is_whole = bool(cells) and all(map(WHOLE.fullmatch, cells))
        return is_whole and (len(set(cells)) == len(cells) or not INDEX.fullmatch(name))
    if COUNTER.fullmatch(name) and not (name == "X" and "Y" in columns.header):
        return counts_rows(columns, index)
    dates = columns.head(index) if DATE.fullmatch(name) else []
    return bool(dates) and all(map(PACKED_DATE.fullmatch, dates))


def is_axis(columns: Columns) -> bool:
    """Whether the first column holds wavelengths, years or the like, as a header of numbers may."""
    if columns.kind(0) != "numbers":
        return False
    heads = map(columns.head, range(min(columns.width, COMPARED_COLUMNS)))
    rows = [row for row in zip(*heads, strict=True) if is_number(row[0])]  # others hold classes
    if not rows:
        return False
    first, *others = map(list, zip(*rows, strict=True))
    # A sample may rise or fall steadily too, so uneven steps need a name that bears them out.
    is_named = columns.header is not None and AXIS.match(columns.header[0]) is not None
    return holds_numeric_names(first, others, even=not is_named)


def counts_rows(columns: Columns, index: int) -> bool:
    """Whether a column starts 0, 1, 2, ... or 1, 2, 3, ..."""
    cells = [cell.lstrip("0") or "0" for cell in columns.head(index)]
    counts = (list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    return len(cells) > 2 and cells in counts
