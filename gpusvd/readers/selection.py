"""What the user says about a file."""

from collections.abc import Sequence
from typing import NamedTuple

from gpusvd.errors import InputError


class Selection(NamedTuple):
    """A column is a name or a position from 1. What is left as None is found out from the file."""

    label: str | None = None
    drop: Sequence[str] = ()
    header: bool | None = None
    #: Take exactly these features, by name, as a model needs.
    features: Sequence[str] | None = None
    #: Whether a missing cell is read as NaN, rather than refused.
    gaps: bool = False
    #: The column that becomes `Table.weights`.
    weights: str | None = None
    #: Whether the file has a row for each feature, and a column for each sample.
    transpose: bool = False
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    #: More ways to write a missing cell.
    na: Sequence[str] = ()
    encoding: str | None = None
    #: The lines above the header, or above the first row if there is no header.
    skip: int | None = None
    sheet: str | None = None

    @property
    def decimal_mark(self) -> str | None:
        """The one that is given, or that the mark for thousands leaves."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")

    def refuse(self, fields: Sequence[str], kind: str) -> None:
        """Raise an error if one of these is given, since it means nothing for this kind of file."""
        for field in fields:
            if getattr(self, field) not in (None, (), []):
                raise InputError(f"--{field} does not apply to {kind}")


def locate(column: str, names: Sequence[str]) -> int:
    """The index of a column that is given by name or by position."""
    copies = names.count(column)
    if copies == 1:
        return names.index(column)
    if copies > 1:
        raise InputError(f"{copies} columns are named {column!r}; give a position instead")
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    raise InputError(
        f"no column {column!r}; give a position from 1 to {len(names)} or one of {some(names)}"
    )


def some(names: Sequence[str], most: int = 12) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)
