"""The best approximation of a given rank, or the smallest rank within a given error."""

import math
import numbers
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from gpusvd.arrays import adjoint, epsilon, real_type, wide_type
from gpusvd.backends import home_of
from gpusvd.dispatch import How, Report, checked_count, make_request, run
from gpusvd.errors import ConvergenceError, InputError
from gpusvd.linalg import arguments
from gpusvd.linalg.decompositions import empty_outcome
from gpusvd.linalg.remainder import Remainder
from gpusvd.linalg.results import LowRank
from gpusvd.operands.inputs import Input, as_matrix
from gpusvd.solvers import Goal, Solution, contract
from gpusvd.solvers.randomized import FIRST_GUESS

# The vectors' own errors add to the approximation's in squares, so this share of it is harmless.
HARMLESS = 1e-2
# In units of ε: how far a sum of σ² may be from the truth, as a share of ‖A‖².
SHARE_ROUNDING = 100


class _Attempt(NamedTuple):
    found: Solution
    report: Report
    #: ‖A - USVᴴ‖_F / ‖A‖_F, as measured.
    error: float


def low_rank(
    a: Any, k: int | None = None, *, error: float | None = None, **how: Unpack[How]
) -> LowRank:
    """The closest matrix of rank `k` to a dense or sparse `a`, as `U (m, k)`, `S` and `Vh (k, n)`.

    With `error` instead, k is the smallest rank at which ‖A - USVᴴ‖_F ≤ error·‖A‖_F. The result
    also has `rank`, the `error` achieved, and `reconstruct()`. `how` is as for `svd`.

    >>> best = low_rank([[4.0, 0.0], [0.0, 3.0]], error=0.7)
    >>> best.rank, round(best.error, 9)
    (1, 0.6)
    """
    started, data = time.perf_counter(), _checked_input(a, k, error, how)
    if data.array.size == 0:
        request = make_request("svd", data, Goal(0), how)
        attempts = [_Attempt(*empty_outcome(request, data)[:2], 0.0)]
    elif error is None:
        attempts = _of_rank(data, checked_count(k, data.array.shape), how)
    else:
        attempts = _within(data, float(error), how)
    (left, values, right, _), report, achieved = attempts[-1]
    with home_of(values).current():
        result = LowRank(*(arguments.returned(data, x) for x in (left, values, adjoint(right))))
    # Each attempt is measured in a pass of its own.
    passes = sum(attempt.report.passes + 1 for attempt in attempts)
    result.report = replace(report, passes=passes, seconds=time.perf_counter() - started)
    result.error = achieved
    return result


def _checked_input(a: Any, k: object, error: object, how: How) -> Input:
    if (k is None) == (error is None):
        raise InputError("give either k, the rank, or error, the relative error to stay within")
    if error is not None and not (isinstance(error, numbers.Real) and 0 <= float(error) <= 1):
        raise InputError(f"error must be a share of the norm, from 0 to 1, not {error!r}")
    data = as_matrix(arguments.whole_input(a, how))
    if data.is_streamed:
        raise InputError("low_rank needs the matrix in memory; svd(a, k=) takes a larger one")
    checked_count(k, data.array.shape)
    return data


def _attempt(data: Input, remainder: Remainder, goal: Goal, how: How) -> _Attempt:
    """Leading triplets of `data`, in the result's type, and what they leave."""
    (left, values, right, _), report, _ = run(make_request("svd", data, goal, how), data)
    assert left is not None and right is not None
    dtype = remainder.dtype
    with home_of(values).current():
        arguments.require_in_range(values[0], dtype)
        left, right = left.astype(dtype, copy=False), right.astype(dtype, copy=False)
        found = Solution(left, values.astype(real_type(dtype), copy=False), right)
    return _Attempt(found, report, remainder.after(found))


def _of_rank(data: Input, k: int | None, how: How) -> list[_Attempt]:
    remainder = Remainder(data, how)
    first = _attempt(data, remainder, Goal(k), how)
    # Where little is left, the usual tolerance could be most of it.
    harmless = max(HARMLESS * first.error, contract.FLOOR * epsilon(data.dtype))
    if first.report.residual > harmless and how.get("tol") is None:
        with suppress(ConvergenceError):  # the first is within the contract all the same
            return [first, _attempt(data, remainder, Goal(k), {**how, "tol": 0.0})]
    return [first]


def _within(data: Input, error: float, how: How) -> list[_Attempt]:
    """Take more and more triplets until they are enough, and then drop those that are spare."""
    remainder, most = Remainder(data, how), min(data.array.shape)
    target = max(error, 2 * epsilon(data.dtype), contract.FULL * epsilon(wide_type(data.dtype)))
    if target < 10 * contract.FULL * epsilon(data.dtype):
        data = data._replace(dtype=wide_type(data.dtype))
    if how.get("tol") is None:
        how = {**how, "tol": min(contract.default_tol(data.dtype), HARMLESS * target)}
    # The solvers can aim at a share of ‖A‖², unless what it leaves is lost in its rounding.
    rest = target**2 - SHARE_ROUNDING * epsilon(data.dtype)
    goal = Goal(most, 1 - rest) if 2 * rest > target**2 else Goal(min(most, FIRST_GUESS))
    attempts = [_attempt(data, remainder, goal, how)]
    while (last := attempts[-1]).error > target and len(last.found.values) < most:
        # What has been factorized whole once had better not be again and again.
        count = most if last.report.method == "direct" else min(most, _next_count(last, target))
        attempts.append(_attempt(data, remainder, Goal(count), how))
    return [*attempts[:-1], _trimmed(last, remainder, target)]


def _next_count(attempt: _Attempt, target: float) -> int:
    """Four times as many triplets, or fewer if the decay so far says that those will do."""
    values = home_of(attempt.found.values).get(attempt.found.values).astype(np.float64)
    count, more = len(values), 3 * len(values)
    if count >= 8 and values[count // 2] > values[-1] > 0:
        decay = math.log(values[count // 2] / values[-1]) / (count - 1 - count // 2)
        more = min(more, max(count // 4, int(1.2 * math.log(attempt.error / target) / decay)))
    return count + more + 4


def _trimmed(attempt: _Attempt, remainder: Remainder, target: float) -> _Attempt:
    """The fewest triplets within the target. Dropping one adds its σ², and nothing cancels."""
    found, home = attempt.found, home_of(attempt.found.values)
    squares = remainder.shares(home.get(found.values)) ** 2
    errors = np.sqrt(np.cumsum(np.append(attempt.error**2, squares[::-1]))[::-1])
    errors[0] = math.ceil(errors[0] / 2)  # with no triplets exactly 1, or 0 for a zero matrix
    count = int((errors[:-1] > target).sum())
    if count == len(squares):
        return attempt
    with home.current():
        left, values, right, _ = found.select(slice(count))
        assert left is not None and right is not None
        found = Solution(left.copy(), values.copy(), right.copy())
    return _Attempt(found, attempt.report, float(errors[count]))
