"""The columns of a file, before it is known which are features."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from gpusvd.arrays import Array
from gpusvd.errors import InputError
from gpusvd.readers import hierarchies, parquet
from gpusvd.readers.matrices import MatrixColumns, MemberColumns, format_of
from gpusvd.readers.spool import SpooledColumns
from gpusvd.readers.text import TextColumns

# Parsing a text file whole takes about this many times its size.
TEXT_COPIES = 5


class Columns(Protocol):
    """A file's columns, by position from 0."""

    header: list[str] | None
    width: int
    #: How the file was read, in words.
    description: str

    @property
    def row_names(self) -> Iterable[str] | None:
        """Names that are stored beside the columns."""

    def kind(self, index: int) -> str:
        """One of "numbers", "text", "index" and "empty". Numbers may have stray text among them."""

    def numbers(self, indices: list[int], names: list[str]) -> Array:
        """These columns as a matrix, which may be `Stored`. `names` are for error messages."""

    def text(self, index: int) -> Iterable[str]:
        """A column as labels. This is asked before `numbers`, and gone through after it."""


def open_columns(path: Path, header: bool | None, budget: float) -> Columns:
    """The columns of a binary file, or else of delimited text."""
    if inside := hierarchies.container_of(path):
        return MemberColumns(*inside, budget)
    if path.exists() and (files := parquet.parts_of(path)):
        return parquet.ParquetColumns(path, files)
    if path.exists() and not path.is_file():
        raise InputError("it is a pipe, or a folder without Parquet files; a file is needed")
    if ending := format_of(path):
        return MatrixColumns(path, ending, budget)
    is_large = TEXT_COPIES * path.stat().st_size > budget
    return (SpooledColumns if is_large else TextColumns)(path, header)
