"""The columns of a file, before it is known which are features."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from gpusvd.arrays import Array
from gpusvd.readers.cells import Kind, Notation


class Wanted(NamedTuple):
    """The columns to read, by position from 0."""

    numbers: list[int]
    #: The names of those, for error messages.
    names: list[str]
    texts: list[int]
    #: Whether a missing number is NaN, rather than an error.
    gaps: bool


class Misjudged(Exception):
    """The first rows misled about a column. `Columns.kind` now knows better, so choose again."""


class Columns(ABC):
    """A file's columns, by position from 0."""

    header: list[str] | None = None
    width: int
    #: How the file was read, in words.
    description: str
    notation = Notation()
    #: Labels that are stored beside the columns, by name. Any row names come first.
    beside: Mapping[str, Iterable[str]] = MappingProxyType({})
    #: After `read`, in a file that is to be transposed: the rows that hold labels, by name.
    text_rows: Mapping[str, Iterable[str]] = MappingProxyType({})

    def kind(self, index: int) -> Kind:
        """What a column holds."""
        return "numbers"

    def head(self, index: int) -> list[str]:
        """A column's first cells, if it might be something other than a measurement."""
        return []

    @abstractmethod
    def read(self, wanted: Wanted) -> tuple[Array, list[Iterable[str]]]:
        """The numbers as a matrix, which may be `Stored`, and the cells of each column of text."""
