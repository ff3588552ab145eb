"""Columns that name or number the rows, and so are no features even if they hold numbers."""

import re

from gpusvd.readers.columns import Columns

# What R, readr, pandas, Polars and Arrow call the row names that they write or read back.
EXPORTED = re.compile(r"row[ ._]?names?|unnamed: 0(\.\d+)*|\.\.\.1|__index_level_\d+__|#", re.I)
# These might also be measurements, so the cells must bear the name out.
IDENTIFIER = re.compile(r"(?i:(.*[ _.])?id|entrezid|row_nr)|.*[a-z]I[dD]")
INDEX = re.compile(r"index|idx|level_\d", re.I)
COUNTER = re.compile(r"(?i:index|rows?|no\.?|nr\.?|obs|case|sample|subject)|X(\.\d+)?")
DATE = re.compile(r"(.*[ _.])?date", re.I)
PACKED_DATE = re.compile(r"(19|20)\d\d(0\d|1[0-2])[0-3]\d")


def is_index(columns: Columns, index: int, is_first: bool) -> bool:
    """Whether a column's name, and if need be its first cells, mark it as an index or a date."""
    if columns.header is None:
        return False
    name = columns.header[index]
    if EXPORTED.fullmatch(name) or (is_first and not name):
        return True
    if IDENTIFIER.fullmatch(name) or (is_first and INDEX.fullmatch(name)):
        cells = columns.head(index)
        is_whole = bool(cells) and all(map(str.isdecimal, cells))
        return is_whole and (len(set(cells)) == len(cells) or not INDEX.fullmatch(name))
    if COUNTER.fullmatch(name) and not (name == "X" and "Y" in columns.header):
        return counts_rows(columns, index)
    dates = columns.head(index) if DATE.fullmatch(name) else []
    return bool(dates) and all(map(PACKED_DATE.fullmatch, dates))


def counts_rows(columns: Columns, index: int) -> bool:
    """Whether a column starts 0, 1, 2, ... or 1, 2, 3, ..."""
    cells = [cell.lstrip("0") or "0" for cell in columns.head(index)]
    counts = (list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    return len(cells) > 2 and cells in counts
