"""Rules for how many components stand above the noise. Each may answer 0."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpusvd.arrays import Array

# The 95th percentile of the Tracy-Widom law for real matrices.
TRACY_WIDOM = 0.98
# Noise that is sparse or has heavy tails reaches a little further than the law says.
LEAST_EXCESS = 1.1
# One component may fail if the next passes: signal that is still in the columns looks like noise.
LOOKAHEAD = 1
CLIFF = 20
SIMULATIONS = 40


class Spectrum(NamedTuple):
    """What a rule may look at, on the host and in units in which no square overflows."""

    #: Of the leading components, or of all for a rule that is not in `LEADING_ONLY`.
    variances: Array
    components: Array
    #: The variance of each column.
    columns: Array
    #: The degrees of freedom: one less than the rows.
    freedom: int
    #: Variances up to this are rounding.
    rounding: float
    seed: int | None = 0

    @property
    def size(self) -> int:
        """How many components can have any variance."""
        return min(self.freedom, len(self.columns))

    @property
    def rank(self) -> int:
        """How many of those at hand have."""
        return int((self.variances[: self.size] > self.rounding).sum())


def noise_edge(s: Spectrum) -> int:
    """Keep the components that independent noise in the columns would rarely give.

    The noise in each column is what the components before have left of it. So its level may
    differ from column to column, and a strong component does not hide a weak one.
    """
    left, share, kept = s.columns.copy(), np.ones(len(s.columns)), 0
    for index in range(min(s.rank, s.size - 1)):
        noisy = (left > s.rounding) & (share > 1e-9)
        if not noisy.any() or index - kept > LOOKAHEAD:
            break
        levels = _noise_levels(left[noisy], share[noisy])
        if s.variances[index] > _edge(levels, share[noisy], s.freedom - index):
            kept = index + 1
        weights = abs(s.components[index]).astype(float) ** 2
        left, share = left - s.variances[index] * weights, share - weights
    return max(kept, _last_cliff(s))


def _last_cliff(s: Spectrum) -> int:
    """The count after which variances drop to a floor far below every column's own; or 0.

    With nearly as many components as columns, that alone tells them from unequal noise.
    """
    values, varying = s.variances[: min(s.rank, s.size - 1)], s.columns[s.columns > s.rounding]
    low = values[1:] < varying.min(initial=np.inf) / CLIFF
    for count in np.flatnonzero(low & (values[:-1] > CLIFF * values[1:]))[::-1] + 1:
        # A few near copies among the columns leave such a floor too, but only in those columns.
        share = 1 - (abs(s.components[:count][:, s.columns > s.rounding]) ** 2).sum(axis=0)
        if 3 * share.sum() ** 2 > len(share) * (share @ share):
            return int(count)
    return 0


def _noise_levels(left: Array, share: Array) -> Array:
    """Each column's noise, given its variance and its share of the space outside the components."""
    levels, mean = left / share, left.sum() / share.sum()
    # Taking components out mixes the columns, which pulls the high levels towards the mean.
    return levels + np.maximum(levels - mean, 0) * (1 / np.maximum(share, 0.5) - 1)


def _edge(levels: Array, share: Array, freedom: int) -> float:
    """A bound on the largest eigenvalue of noise with these variances (El Karoui, 2007)."""

    def moment(z: float, power: int) -> float:
        return float(share @ (levels / (z - levels)) ** power) / freedom

    low = float(levels.max())
    high = low * (2 + (len(levels) / freedom) ** 0.5)
    for _ in range(24):
        z = (low + high) / 2
        low, high = (z, high) if moment(z, 2) > 1 else (low, z)
    spread = (1 + moment(high, 3)) ** (1 / 3) / freedom ** (2 / 3)
    edge = 1 + moment(high, 1)
    return float(high * max(edge + TRACY_WIDOM * spread, edge * LEAST_EXCESS))


def kaiser(s: Spectrum) -> int:
    """Keep the components with more variance than the average column that varies."""
    average = s.columns.sum() / max(1, (s.columns > 0).sum())
    return int((s.variances > average * (1 + s.rounding**0.5)).sum())


def gavish_donoho(s: Spectrum) -> int:
    """Keep the singular values above a multiple of their median, as is best for white noise."""
    size, length = sorted((s.freedom, max(1, int((s.columns > 0).sum()))))
    shape = size / length
    multiple = 0.56 * shape**3 - 0.95 * shape**2 + 1.82 * shape + 1.43
    values = s.variances[:size] ** 0.5
    return min(s.rank, int((values > multiple * np.median(values)).sum()))


def parallel(s: Spectrum) -> int:
    """Horn's rule: keep components while they beat 95% of those of simulated, unrelated columns."""
    rng, size = np.random.default_rng(s.seed), s.size

    def simulated() -> Array:
        # The triangular factor of Gaussian rows, which Bartlett's decomposition draws directly.
        factor = np.triu(rng.standard_normal((size, len(s.columns))), 1)
        factor[range(size), range(size)] = rng.chisquare(s.freedom - np.arange(size)) ** 0.5
        factor *= s.columns**0.5 / np.linalg.norm(factor, axis=0)
        return np.linalg.eigvalsh(factor @ factor.T)[::-1]

    bounds = np.quantile([simulated() for _ in range(SIMULATIONS)], 0.95, axis=0)
    return int(np.append(s.variances[:size] > bounds, False).argmin())


def mle(s: Spectrum) -> int:
    """Minka's rule: the count with the most evidence under probabilistic PCA."""
    if s.rank < len(s.variances):  # then the noise is zero, and the evidence has no bound
        return s.rank
    rows, values, size = s.freedom + 1, s.variances, len(s.variances)
    evidence, prior, among = [-rows * size / 2 * math.log(values.mean())], 0.0, 0.0
    for count in range(1, size):
        kept, last, noise = values[:count], values[count - 1], values[count:].mean()
        half = (size - count + 1) / 2
        prior += math.lgamma(half) - half * math.log(math.pi) - math.log(2)
        among += _logs(last - values[count:]) + _logs(1 / last - 1 / kept[:-1])
        angles = size * count - count * (count + 1) / 2
        curvature = among + (size - count) * _logs(1 / noise - 1 / kept) + angles * math.log(rows)
        fit = -rows / 2 * (_logs(kept) + (size - count) * math.log(noise))
        volume = (angles + count) / 2 * math.log(2 * math.pi) - count / 2 * math.log(rows)
        evidence.append(prior + fit + volume - curvature / 2)
    return int(np.argmax(evidence))


def _logs(values: Array) -> float:
    """The sum of logarithms. Tied eigenvalues count as just apart."""
    return float(np.log(np.maximum(values, 1e-8 * abs(values).max(initial=1e-8))).sum())


RULES: dict[str, Callable[[Spectrum], int]] = {
    "auto": noise_edge,
    "parallel": parallel,
    "gavish-donoho": gavish_donoho,
    "mle": mle,
    "kaiser": kaiser,
}
#: The rules that need only the components up to the first that they reject.
LEADING_ONLY = ("auto", "kaiser")
