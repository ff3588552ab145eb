"""What a cell of text is: a number, a word or a missing value."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

MISSING = frozenset(
    {"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NAN"}
    | {"NULL", "null", "None", "\\N"}
)
NUMBER = re.compile(r"[-+−]?((\d+(\.\d*)?|\d*[.,]\d+)(e[-+]?\d+|d[-+]\d+)?|inf(inity)?)", re.I)
# Numbers with currency, percent or thousands marks, several in one cell, or a bound such as <0.1.
# A column of these is not a column of labels.
DRESSED_NUMBER = re.compile(
    r"[-+−($€£\s]*[.,]?\d([\d.,'’\s]|(?<= )-\d)*([eE][-+]?\d+)?[%)$€£\s-]*|[<>] ?\d*[.,]\d+"
)
# What stands in for a number that was not measured. Many of these do not make a column of labels.
NO_NUMBER = re.compile(r"[-–—.?*]+|n\.?[dam]\.?|b[dq]l|[<>] ?(\d+|lo[dq])|#\S+[!?]|missing", re.I)
DOTTED_DATE = re.compile(r"\d{1,4}\.\d\d?\.(\d\d?|\d{4})")
# Its mark could stand for decimals or for thousands.
EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# The usual numbers, joined. One match takes far less time than one for each cell.
PLAIN_RUN = re.compile(r"(?:-?\d++(?:[.,]\d++)?+(?:\0|\Z))++")
FLAGS = {"true": 1.0, "false": 0.0}
PLAIN_SIGNS = str.maketrans(",−dD", ".-ee")
SAMPLE_CELLS = 100

#: Numbers may have stray words among them. An index holds row names or row numbers.
Kind = Literal["numbers", "text", "index", "empty"]


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return NUMBER.fullmatch(cell) is not None


def value_of(number: str) -> float:
    """The value of a cell that `is_number`."""
    try:
        return float(number.replace(",", "."))
    except ValueError:  # translating every cell would take several times as long
        return float(number.translate(PLAIN_SIGNS))


def seems_number(cell: str) -> bool:
    """Whether a cell was meant as a number, though it may not be readable as one."""
    return is_number(cell) or bool(
        DRESSED_NUMBER.fullmatch(cell) and not DOTTED_DATE.fullmatch(cell)
    )


class Notation(NamedTuple):
    """How a file writes its numbers."""

    decimal: str = "."
    thousands: str | None = None
    missing: frozenset[str] = MISSING
    #: Numbers such as -999 that stand for a missing value, however they are written.
    sentinels: tuple[float, ...] = ()

    def with_missing(self, words: Sequence[str]) -> Notation:
        """With more ways to write a missing value."""
        new = [word for word in words if word not in self.missing]
        # A number on the command line may have a point, whatever the file has.
        values = (self.read(word) or Notation().read(word) for word in new)
        sentinels = tuple(value for value in values if value is not None)
        return self._replace(missing=self.missing.union(words), sentinels=sentinels)

    def read(self, cell: str) -> float | None:
        """A finite number, NaN for a missing value, or None for anything else."""
        if cell in self.missing:
            return math.nan
        if self.thousands:
            cell = _between_thousands(self.thousands).sub("", cell)
        # The other mark would stand between thousands, and must not pass for a decimal mark.
        if ("," if self.decimal == "." else ".") in cell or not is_number(cell):
            return None
        if (value := value_of(cell)) in self.sentinels:
            return math.nan
        return value if math.isfinite(value) else None


@cache
def _between_thousands(mark: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=\d){r'\s' if mark == ' ' else re.escape(mark)}(?=\d{{3}}\b)")


def _vote(cell: str) -> float:
    """How much a cell speaks for a column of numbers."""
    return 1 if seems_number(cell) else -0.02 if NO_NUMBER.fullmatch(cell) else -1


class Tally:
    """Finds the kind of a column from its cells, which may come in runs."""

    def __init__(self, missing: frozenset[str] = MISSING) -> None:
        self.missing, self.is_blank = missing, True
        #: By about how many cells the numbers outnumber the words.
        self.lead = 0.0

    def add(self, cells: Sequence[str]) -> Tally:
        """Count some more cells."""
        self.is_blank = self.is_blank and not any(cells)
        if not self.missing.isdisjoint(cells):
            cells = [cell for cell in cells if cell not in self.missing]
        # One run can hardly overturn a long lead, so a few of its cells may speak for it.
        count = SAMPLE_CELLS // (8 if abs(self.lead) > 4 * len(cells) > SAMPLE_CELLS else 1)
        if sample := cells[:: len(cells) // count | 1]:
            votes = (
                len(sample) if PLAIN_RUN.fullmatch("\0".join(sample)) else sum(map(_vote, sample))
            )
            self.lead += len(cells) * votes / len(sample)
        return self

    @property
    def kind(self) -> Kind:
        """What most of the cells are."""
        return "empty" if self.is_blank else "numbers" if self.lead >= 0 else "text"


def complaint(column: str, cell: str, notation: Notation) -> str:
    """What is wrong with a cell in a column of numbers, and what to do about it."""
    what, remedy = f"{cell!r}, which is not a finite number", "correct it"
    if notation.read(cell) is not None:
        what = "a missing value"
    elif EITHER_MARK.fullmatch(cell):
        what = f"{cell!r}, whose mark could stand for decimals or thousands"
        remedy = "pass --decimal or --thousands"
    elif re.fullmatch(r"[-+]?[\d.,'’\s]*\d", cell):
        remedy = "correct it, pass --decimal, --thousands or --delimiter"
    elif not re.search(r"\d", cell):
        remedy = "correct it, pass it to --na if it stands for a missing value"
    return f"column {column!r} has {what}; {remedy}, or leave the column out with --drop"
