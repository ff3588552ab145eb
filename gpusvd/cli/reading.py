"""The options that say how to read a file, for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from gpusvd.cli.console import note
from gpusvd.limits import format_bytes
from gpusvd.operands.stored import Stored
from gpusvd.readers import Selection, Table, read_table
from gpusvd.readers.selection import some

Result = TypeVar("Result")


def _option(kind: Any, text: str, *flags: str, metavar: str | None = None) -> Any:
    panel = "Reading the file"
    return Annotated[kind, typer.Option(*flags, metavar=metavar, help=text, rich_help_panel=panel)]


#: By the field of `Selection` that each one sets.
OPTIONS = {
    "drop": _option(list[str] | None, "A column to leave out. May be repeated.", metavar="COL"),
    "header": _option(bool | None, "Whether the first row holds names.", "--header/--no-header"),
    "transpose": _option(bool | None, "The file has a row for each feature.", "--transpose"),
    "delimiter": _option(str | None, "What separates cells; also tab or space.", metavar="MARK"),
    "decimal": _option(str | None, "The decimal mark: '.' or ','.", metavar="MARK"),
    "thousands": _option(str | None, "What stands between thousands.", metavar="MARK"),
    "na": _option(list[str] | None, "Text for a missing cell. May be repeated.", metavar="TEXT"),
    "encoding": _option(str | None, "Of the text, such as cp1251.", metavar="NAME"),
    "skip": _option(int | None, "How many lines are above the table.", metavar="N"),
    "sheet": _option(str | None, "Of a workbook, by name or position from 1.", metavar="NAME"),
}


def with_options(command: Callable[..., Result]) -> Callable[..., Result]:
    """Give a command `OPTIONS`, whose values reach it as its parameter `selection`."""

    @functools.wraps(command)
    def call(**arguments: Any) -> Result:
        given = {field: value for field in OPTIONS if (value := arguments.pop(field)) is not None}
        return command(selection=Selection(**given), **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "selection"]
    parameters = own + [
        inspect.Parameter(field, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for field, option in OPTIONS.items()
    ]
    # Typer reads both.
    call.__dict__["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def read(path: Path, selection: Selection, budget: float | None) -> Table:
    """Read a table, and say on stderr how it was read."""
    table = read_table(path, selection, budget)
    rows, columns = table.values.shape
    name = Path(table.origin or path).name
    note(f"{name}: {rows} rows × {columns} columns of numbers ({table.description})")
    if isinstance(table.values, Stored):
        note(f"its {format_bytes(table.values.nbytes)} are read in blocks")
    if table.labels:
        note(f"set aside as labels: {some([name for name, _ in table.labels], 50)}")
    if table.counter is not None and selection.features is None:
        note(f"column {table.counter!r} counts the rows; if it is an index, pass --drop 1")
    return table
