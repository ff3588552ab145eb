"""Lines as rows of cells, for the first lines of a file and for those that Arrow declines."""

import csv
import re
from collections.abc import Iterable, Iterator

from gpusvd.errors import InputError
from gpusvd.readers.cells import MISSING, is_number

SPACES = " "
FIELD = re.compile(r'(?:"[^"]*")+|[^ \t\r\n]+')

Row = list[str]


def split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[tuple[int, Row]]:
    """Each row that is not blank, with the number of its last line.

    A space as the delimiter stands for any run of spaces and tabs.
    """
    if delimiter == SPACES:
        lines = (" ".join(FIELD.findall(line)) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            if any(row := [cell.strip() for cell in cells]):
                yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"a quotation is not closed, or it is no table ({error})") from error


def fitted(row: Row, width: int) -> Row:
    """The row without any spare separators at its end."""
    return row if any(row[width:]) else row[:width]


def is_comment(row: Row, width: int, delimiter: str) -> bool:
    """Whether a row starts with #, and is not a sample with a name such as #1."""
    if not row[0].startswith("#") or row[0] in MISSING:
        return False
    stands_apart = delimiter == SPACES and not row[0].strip("#")
    has_values = any(is_number(cell) or (cell and cell in MISSING) for cell in row[1:])
    return stands_apart or len(row) != width or not has_values
