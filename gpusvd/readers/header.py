"""Whether the first row of a table holds names or a sample."""

from itertools import pairwise

from gpusvd.errors import InputError
from gpusvd.readers.cells import MISSING, is_number, value_of
from gpusvd.readers.rows import Row
from gpusvd.readers.selection import some

# With fewer, a sample could be in order and evenly spaced by chance; more so among whole numbers.
LEAST_NUMERIC_NAMES, LEAST_COUNTED_NAMES = 4, 6
# With fewer below it, there is no telling whether a row is unlike the rest.
LEAST_CELLS_BELOW = 40
YEARS = frozenset(range(1900, 2101))


def is_header(first: Row, body: list[Row], numeric: list[int]) -> bool:
    """Whether it has names above the `numeric` columns. It is an error if that is in doubt."""
    if not numeric:
        return not any(map(is_number, first))
    tops = _numbers(first, numeric)
    words = sum(first[index] not in MISSING for index in numeric) - len(tops)
    if words > len(tops) or _has_blank_corner(first, body, numeric):
        return True
    if has_numeric_names(first, body, numeric, even=not words) or _are_years(tops, body, numeric):
        return True
    if words or _stands_out(first, body, numeric) or _alone_is_even(tops, body, numeric):
        raise InputError(
            f"the first row ({some(first, 4)}) could be a header or data; "
            "pass --header or --no-header, or --skip if it is a title"
        )
    return False


def has_numeric_names(row: Row, body: list[Row], numeric: list[int], even: bool = True) -> bool:
    """Whether a row's numbers are plainly years or wavelengths, and not a sample."""
    tops = _numbers(row, numeric)
    is_enough = len(tops) >= LEAST_NUMERIC_NAMES and len(tops) * len(body) >= LEAST_CELLS_BELOW
    return is_enough and (not even or _is_even(tops)) and _stands_out(row, body, numeric)


def holds_numeric_names(row: Row, body: list[Row], even: bool) -> bool:
    """Whether a row of numbers holds years, wavelengths or a count."""
    tops = _numbers(row, numeric := list(range(len(row))))
    is_count = all(b == a + 1 for a, b in pairwise(tops)) and tops[0] in (0, 1)
    if is_count and len(tops) >= LEAST_COUNTED_NAMES:
        return True
    return has_numeric_names(row, body, numeric, even) or _are_years(tops, body, numeric)


def _are_years(tops: list[float], body: list[Row], numeric: list[int]) -> bool:
    """Whether they are years in order, above values that are mostly not."""
    below = [value in YEARS for row in body[:20] for value in _numbers(row, numeric)]
    in_order = _is_ordered(tops) and all(top in YEARS for top in tops)
    return in_order and len(below) >= 6 and 2 * sum(below) < len(below)


def _numbers(row: Row, numeric: list[int]) -> list[float]:
    return [value_of(row[index]) for index in numeric if is_number(row[index])]


def _stands_out(row: Row, body: list[Row], numeric: list[int]) -> bool:
    """Whether its numbers are in order, and most are unlike those below them."""
    tops = _numbers(row, numeric)
    unlike = (is_number(row[index]) and _is_unlike(row, body, index) for index in numeric)
    return _is_ordered(tops) and 2 * sum(unlike) > len(tops)


def _has_blank_corner(first: Row, body: list[Row], numeric: list[int]) -> bool:
    """Whether the first row is empty above row names, or above the row numbers of pandas."""
    named = 0 not in numeric and all(row[0] not in MISSING for row in body)
    counted = len(body) > 2 and [row[0] for row in body] == list(map(str, range(len(body))))
    return first[0] == "" and (named or counted or first[1:] == [*map(str, range(len(first) - 1))])


def _is_ordered(values: list[float]) -> bool:
    return len({a < b for a, b in pairwise(values)}) == 1 and len(set(values)) == len(values)


def _is_even(values: list[float]) -> bool:
    """Whether they go in equal steps, as years and wavelengths do, up to rounding."""
    steps = [abs(b - a) for a, b in pairwise(values)]
    return _is_ordered(values) and max(steps) <= 1.1 * min(steps)


def _is_unlike(first: Row, body: list[Row], index: int) -> bool:
    """Whether a number is far from those below it, or is the only whole one."""
    cells = [row[index] for row in body if is_number(row[index])]
    if len(cells) < 2:
        return False
    below = list(map(value_of, cells))
    spread = max(below) - min(below)
    if not min(below) - 2 * spread <= value_of(first[index]) <= max(below) + 2 * spread:
        return True
    return first[index].isdecimal() and len(cells) > 9 and not any(map(str.isdecimal, cells))


def _alone_is_even(tops: list[float], body: list[Row], numeric: list[int]) -> bool:
    """As the 0, 1, 2, ... of pandas is above counts. A square matrix may well start so."""
    least = LEAST_NUMERIC_NAMES if min(tops, default=0) >= 100 else LEAST_COUNTED_NAMES
    if len(tops) < least or len(body) + 1 == len(tops):
        return False
    return _is_even(tops) and not _is_even(_numbers(body[0], numeric))
