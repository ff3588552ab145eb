"""How each row relates to the components: Hotelling's T², the residual Q, and their limits."""

import math
import numbers
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpusvd.analysis.tail import Tail
from gpusvd.arrays import Array, squared
from gpusvd.errors import InputError


class Diagnosis(NamedTuple):
    """NumPy arrays with an entry or a row for each row; NaN for one that has no scores."""

    #: (rows, k), not whitened.
    scores: Array
    #: The squared distance from the centre within the components, in their standard deviations.
    t2: Array
    #: The squared distance from the components, in the units of the scaled data.
    q: Array
    #: What a share `alpha` of clean, normally distributed rows would exceed.
    t2_limit: float
    q_limit: float
    alpha: float
    #: Each component's sum of squared scores over the training rows.
    totals: Array
    #: `q`, its limit and `totals` are in squares of this. It is 1 unless squares overflow.
    unit: float = 1.0

    @property
    def flagged(self) -> Array:
        """Whether a row is beyond either limit."""
        return (self.t2 > self.t2_limit) | (self.q > self.q_limit)

    @property
    def excess(self) -> Array:
        """The larger of T² and Q, each over its limit."""
        return np.maximum(shares(self.t2, self.t2_limit), shares(self.q, self.q_limit))

    @property
    def cos2(self) -> Array:
        """(rows, k): the share of a row's squared distance from the centre on each component."""
        squares = squared(self.scores / self.unit)
        return shares(squares, (squares.sum(axis=1) + self.q)[:, None])

    @property
    def contributions(self) -> Array:
        """(rows, k): a training row's share of each component's variance, per unit of weight."""
        return shares(squared(self.scores / self.unit), self.totals)

    def select(self, rows: Array) -> Diagnosis:
        """Some of the rows."""
        return self._replace(scores=self.scores[rows], t2=self.t2[rows], q=self.q[rows])


def joined(parts: Iterable[Diagnosis]) -> Diagnosis:
    """The rows of all the parts."""
    parts = list(parts)
    scores, t2, q = (np.concatenate([part[field] for part in parts]) for field in range(3))
    return parts[0]._replace(scores=scores, t2=t2, q=q)


def shares(parts: Array, wholes: Array) -> Array:
    """parts / wholes, and zero where a whole is zero."""
    return parts / np.where(wholes == 0, np.inf, wholes)


def unit_for(size: float) -> float:
    """`Diagnosis.unit`, for data whose variances sum to size²."""
    return 10.0 ** round(math.log10(size)) if size and not 1e-100 < size < 1e100 else 1.0


def require_share(alpha: object) -> None:
    """Refuse an `alpha` that is no share."""
    if not isinstance(alpha, numbers.Real) or not 0 < float(alpha) < 1:
        raise InputError(f"alpha must be between 0 and 1, such as 0.01, not {alpha!r}")


def t2_limit(count: int, rows: float, alpha: float, new: bool, parts: int) -> float:
    """For `count` components fitted to `rows` rows: by the F law if new, else by the beta law.

    Each number has so many independent `parts`: two if it is complex.
    """
    from scipy import special

    if count == 0 or rows - count - (not new) <= 0:  # the components go through every row
        return math.inf
    if new:
        share = special.betainccinv(count * parts / 2, (rows - count) * parts / 2, alpha)
        return float((rows - 1 / rows) * share / (1 - share)) if share < 1 else math.inf
    share = special.betainccinv(count * parts / 2, (rows - count - 1) * parts / 2, alpha)
    return float((rows - 1) ** 2 / rows * share)


def q_limit(tail: Tail, count: int, rows: float, alpha: float, new: bool, parts: int) -> float:
    """As a multiple of θ₁: from the χ² law that has Q's first three moments.

    This agrees with Jackson and Mudholkar's limit, and holds for the uneven tails where that fails.
    """
    from scipy import special

    freedom = max(rows - 1 - count, 1)
    # Sample eigenvalues are more spread than the true ones, the more so the fewer the rows.
    second = max(tail.second - 1 / freedom, 0) * freedom / (freedom + 2)
    third = tail.third - 3 * tail.second / freedom + 2 / freedom**2
    mean = (rows - 1) / rows
    if new:  # the components fit the training rows better than any others
        mean = (rows - 1) / freedom * (1 + 1 / rows + count / max(freedom - 1, 1))
        second *= (1 + 4 / freedom) * (1 + 1 / freedom)
        third *= (1 + 5 / freedom) ** 3
    second += count / freedom**2
    if second == 0:
        return math.inf
    degrees = parts * second**3 / min(max(third, second**2), second**1.5) ** 2
    excess = special.chdtri(degrees, alpha) - degrees
    return float(mean * (1 + excess * (second / parts / degrees) ** 0.5))
