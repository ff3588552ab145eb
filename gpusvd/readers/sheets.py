"""A sheet of a workbook, read by calamine and then treated like any table of text."""

import csv
import io
from typing import Any, BinaryIO

from gpusvd.errors import InputError
from gpusvd.readers.cells import seems_number
from gpusvd.readers.labels import as_label
from gpusvd.readers.layout import MOST_LINES
from gpusvd.readers.rows import Row
from gpusvd.readers.selection import Selection, some
from gpusvd.readers.source import Source
from gpusvd.readers.text import TextColumns

# The limit of calamine, which counts only from the first cell in use.
MOST_CELLS = 10**8


def open_sheet(name: str, file: BinaryIO, given: Selection, budget: float) -> TextColumns:
    """The sheet that was asked for, or else the first with a table of numbers."""
    from python_calamine import CalamineError, CalamineWorkbook

    given.refuse(("delimiter", "encoding"), "a workbook")
    file.seek(0)
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            sheet, others = _choose(book, given.sheet)
            rows = _rows(book, sheet, given.decimal_mark or ".")
    except CalamineError as error:
        raise InputError(f"it is an archive, but no whole workbook ({error})") from error
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    content = text.getvalue().encode()
    source = Source(lambda: io.BytesIO(content), "utf-8")
    columns = TextColumns(name, source, given._replace(delimiter=","), budget)
    # In place of the delimiter, which is not the file's own.
    columns.notes[0] = f"sheet {sheet!r}" + f"; --sheet takes {some(others, 5)}" * bool(others)
    return columns


def _choose(book: Any, asked: str | None) -> tuple[str, list[str]]:
    """The sheet, and any others that the user might have meant."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = list(book.sheet_names)
    if asked is not None:
        positions = {str(number): name for number, name in enumerate(names, 1)}
        if asked not in names and asked not in positions:
            raise InputError(f"no sheet {asked!r}; give a position or one of {some(names)}")
        return asked if asked in names else positions[asked], []
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    ]
    tables = [name for name in shown if _has_table(_rows(book, name, ".", MOST_LINES))]
    if not (tables or shown):
        raise InputError("it has no visible sheet; pass --sheet")
    return (tables or shown)[0], tables[1:]


def _has_table(rows: list[Row]) -> bool:
    return sum(sum(map(seems_number, row)) > 1 for row in rows) > 1


def _rows(book: Any, name: str, decimal: str, most: int | None = None) -> list[Row]:
    """From cell A1, so that lines and positions are those on the screen."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MOST_CELLS:
        raise InputError(f"sheet {name!r} spans over {MOST_CELLS} cells; clear the stray ones")
    rows = sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
    return [[_as_text(cell, decimal) for cell in row] for row in rows]


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return as_label(cell).replace(".", decimal)
    return as_label(getattr(cell, "value", cell))  # an error such as #DIV/0! has a `value`
