"""Passes over the lines of a compressed matrix: the rows of CSR, or the columns of CSC.

Dense operands are strips at most a cache line wide, so each stored entry costs one line of each.
"""

from typing import Any, NamedTuple

import numpy as np

from gpusvd_kernels import arithmetic as z
from gpusvd_kernels import vector as v
from gpusvd_kernels.jit import inline, kernel
from gpusvd_kernels.source import Array
from gpusvd_kernels.tile import add_tile

# A long sum of equal terms rounds the same way at every step, so sums are taken in runs.
RUN = 1024
# How far ahead to prefetch: the rows of a strip, in entries; the entries; and lines that lie apart.
ROWS_AHEAD, ENTRIES_AHEAD, LINES_AHEAD = 24, 256, 6
# A strip up to this size stays in the second-level cache, where prefetching only costs time.
CACHED_BYTES = 1 << 19


class Entries(NamedTuple):
    """Line i has the entries from `starts[i]` to `stops[i]`, at places `indices - origin`."""

    starts: Array
    stops: Array
    indices: Array
    values: Array
    origin: int


@kernel
def survey(bounds: Array, indices: Array, counts: Array, seen: Array) -> tuple[bool, bool, bool]:
    """Count each index. Says if all are in range, if they are in order, and if any repeats."""
    in_order, repeats = True, False
    for line in range(len(bounds) - 1):
        last, rising = -1, True
        for j in range(bounds[line], bounds[line + 1]):
            index = indices[j]
            if not 0 <= index < len(counts):
                return False, False, False
            counts[np.uint64(index)] += 1
            last, rising = index, rising & (index > last)
        if not rising:
            in_order = False
            for j in range(bounds[line], bounds[line + 1]):
                repeats |= seen[indices[j]] == line + 1
                seen[indices[j]] = line + 1
    return True, in_order, repeats


@kernel
def find_cuts(bounds: Array, indices: Array, edges: Array, cuts: Array) -> None:
    """cuts[i, line] = the first entry of a sorted line whose index is at least edges[i]."""
    for line in range(len(bounds) - 1):
        j, stop = bounds[line], bounds[line + 1]
        for i in range(len(edges)):
            while j < stop and indices[j] < edges[i]:
                j += 1
            cuts[i, line] = j


@kernel
def add_moments(entries: Entries, first_column: int, table: Array) -> None:
    """Sum (x - shift)·gain and its square by columns. A row of `table` is: shift, gain, the sums.

    In a table of 8 columns follow the peak, and Kahan's compensations for the two sums. Lines are
    the columns from `first_column` on, or rows if that is negative.
    """
    for line in range(len(entries.starts)):
        for j in range(entries.starts[line], entries.stops[line]):
            at = np.uint64(j)
            c = np.uint64(entries.indices[at] if first_column < 0 else first_column + line)
            x = (entries.values[at] - table[c, 0]) * table[c, 1]
            term, square = x, x * x
            if table.shape[1] == 8:
                term, square = term + table[c, 5], square + table[c, 6]
                table[c, 4] = max(table[c, 4], abs(x))
                table[c, 5] = term - ((table[c, 2] + term) - table[c, 2])
                table[c, 6] = square - ((table[c, 3] + square) - table[c, 3])
            table[c, 2] += term
            table[c, 3] += square


@inline
def _place(entries: Entries, j: int, like: Any) -> int:
    return (entries.indices[np.uint64(j)] - entries.origin) * v.lanes(like)  # type: ignore[no-any-return]


@inline
def _add_term(total: Any, entries: Entries, j: int, right: Array) -> Any:
    value = v.splat(entries.values[np.uint64(j)], total)
    return z.fma(value, v.load(right, _place(entries, j, total), total), total)


@inline
def _gather(entries: Entries, start: int, stop: int, horizon: int, right: Array, zero: Any) -> Any:
    """The sum of each entry times its row of `right`. Entries up to `horizon` will be read soon."""
    total = zero
    while start < stop:
        a = b = c = d = zero
        end = min(start + RUN, stop)
        while start + 3 < end:
            if start + ENTRIES_AHEAD < horizon:
                v.prefetch_once(v.address(entries.indices, start + ENTRIES_AHEAD))
                v.prefetch_once(v.address(entries.values, start + ENTRIES_AHEAD))
            a, b = _add_term(a, entries, start, right), _add_term(b, entries, start + 1, right)
            c, d = _add_term(c, entries, start + 2, right), _add_term(d, entries, start + 3, right)
            start += 4
        while start < end:
            a = _add_term(a, entries, start, right)
            start += 1
        total += (a + b) + (c + d)
    return total


@inline
def _scatter(entries: Entries, start: int, stop: int, row: Any, out: Array) -> None:
    """Add each entry times `row` to its row of `out`."""
    far = len(out) * out.itemsize > CACHED_BYTES and stop + ROWS_AHEAD <= len(entries.indices)
    for j in range(start, stop):
        if far:
            v.prefetch_near(v.address(out, _place(entries, j + ROWS_AHEAD, row)))
        at = _place(entries, j, row)
        value = v.splat(entries.values[np.uint64(j)], row)
        v.store(out, at, z.fma(value, row, v.load(out, at, row)))


@inline
def _prefetch_line(entries: Entries, line: int) -> None:
    start = entries.starts[line]
    for j in range(start, min(entries.stops[line], start + 96) + 15, 16):
        v.prefetch_near(v.address(entries.indices, j))
        v.prefetch_near(v.address(entries.values, j))


@inline
def _ends_a_run(start: int, line: int) -> bool:
    """True of one line in 256, in no pattern that the data could share."""
    return (start * 0x9E3779B1 + line * 0x85EBCA6B) >> 20 & 255 == 0


@inline
def _flush(entries: Entries, start: int, stop: int, out: Array, totals: Array, zero: Any) -> None:
    for j in range(start, stop):
        at = _place(entries, j, zero)
        add_tile(totals, at, 0, (v.load(out, at, zero),))
        v.store(out, at, zero)


@kernel
def sweep(
    width: tuple[int, ...],
    entries: Entries,
    factors: Array,
    right: Array,
    tall: Array,
    out: Array,
    totals: Array,
) -> None:
    """tall += diag(factors)·lines·right, and then out += linesᵀ·diag(factors)·tall.

    All are flat strips of `len(width)` columns. An empty `right` or `out` leaves out its step.
    Given `totals`, in double precision, one line in 256 moves there the rows of `out` that it
    touches, to keep sums short.
    """
    zero, lines = v.zeros_as_long(tall, width), len(entries.starts)
    for line in range(lines):
        start, stop = entries.starts[line], entries.stops[line]
        apart = line + LINES_AHEAD < lines and entries.starts[line + 1] != stop
        if apart:
            _prefetch_line(entries, line + LINES_AHEAD)
        row = v.load(tall, line * v.lanes(zero), zero)
        factor = v.splat(factors[line] if len(factors) else 1, zero)
        if len(right):
            horizon = stop if apart else len(entries.indices)
            row = z.fma(_gather(entries, start, stop, horizon, right, zero), factor, row)
            v.store(tall, line * v.lanes(zero), row)
        if len(out):
            _scatter(entries, start, stop, row * factor, out)
            if len(totals) and _ends_a_run(start, line):
                _flush(entries, start, stop, out, totals, zero)


@kernel
def add_pairs(entries: Entries, weights: Array, recent: Array, totals: Array) -> None:
    """Add each product of two entries of a line, times any weight, on one side of the diagonal.

    The sums go to `recent`, and from there to `totals` as in `sweep`.
    """
    indices, values = entries.indices, entries.values
    for line in range(len(entries.starts)):
        start, stop = entries.starts[line], entries.stops[line]
        weight = weights[line] if len(weights) else 1.0
        for j in range(start, stop):
            row, value = np.uint64(indices[j]), values[j] * weight
            for i in range(start, j + 1):
                recent[row, np.uint64(indices[np.uint64(i)])] += value * values[np.uint64(i)]
        for j in range(start, stop if _ends_a_run(start, line) else start):
            for i in range(start, j + 1):
                totals[indices[j], indices[i]] += recent[indices[j], indices[i]]
                recent[indices[j], indices[i]] = 0


@kernel
def fill_outer(width: tuple[int, ...], column: Array, row: Array, tall: Array) -> None:
    """tall = column·row."""
    x = v.load(row, 0, v.zeros_as_long(tall, width))
    for i in range(len(column)):
        v.store(tall, i * len(width), x * column[i])


@kernel
def add_weighted(width: tuple[int, ...], column: Array, tall: Array, total: Array) -> None:
    """total += columnᵀ·tall, in double precision."""
    sums = v.load(total, 0, v.zeros_as_long(total, width))
    for i in range(len(column)):
        sums += v.load(tall, i * len(width), sums) * column[i]
    v.store(total, 0, sums)
