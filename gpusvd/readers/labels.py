"""Labels that stay in a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

#: How many cells a reader keeps as `Labels.last`.
LAST_CELLS = 40


class Labels:
    """A column of text, read in runs each time that it is gone through."""

    def __init__(self, runs: Callable[[], Iterable[list[str]]], last: Sequence[str] = ()) -> None:
        self.runs = runs
        #: The last few cells, if they are known without reading.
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
