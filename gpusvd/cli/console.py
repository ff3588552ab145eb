"""Results go to stdout, and notes to stderr."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from gpusvd.arrays import Array
from gpusvd.dispatch import Report


def note(text: str) -> None:
    """One line on stderr. Control characters from a file are shown, not sent to the terminal."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A table of numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(heading, justify="right", overflow="fold") for heading in headings]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False).print(table)


def print_values(heading: str, values: Array, report: Report) -> None:
    """Numbered singular values or eigenvalues, and how they were found."""
    digits = 7 if values.itemsize == 4 else 10
    rows = ((str(number), f"{value:.{digits}g}") for number, value in enumerate(values, 1))
    print_table(["#", heading], rows)
    print(report)


def print_json(report: Report, **fields: Any) -> None:
    """One JSON object with the fields and the report."""
    print(json.dumps({**fields, "report": asdict(report)}, default=lambda array: array.tolist()))
