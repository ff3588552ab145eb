"""Labels that stay in a file."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any


class Labels:
    """A column of text, read in runs each time that it is gone through."""

    def __init__(self, runs: Callable[[], Iterable[list[str]]], last: str = "") -> None:
        self.runs = runs
        #: The last cell, if it is known without reading.
        self.last = last

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.runs())


def as_label(value: Any) -> str:
    """A typed cell as text. A whole number has no point, even if it is stored as a float."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str):
        return str(value)
    return "" if value is None else str(value).removesuffix(".0")
