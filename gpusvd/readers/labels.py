"""Labels that stay in a file."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain


class Labels:
    """A column of text, read in runs each time that it is gone through."""

    def __init__(self, runs: Callable[[], Iterable[list[str]]]) -> None:
        self.runs = runs
        #: The last cell, if it is known without reading.
        self.last = ""

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.runs())
