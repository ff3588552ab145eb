"""Polynomials that spread one end of a spectrum out, for operators that are cheap to apply.

On a graph or a mesh the wanted values crowd together, and a Lanczos step spends most of its time on
the basis. A step on a Chebyshev polynomial of degree d does the work of nearly d of them.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusvd.arrays import TINY, Array
from gpusvd.solvers.lanczos import Operator
from gpusvd.solvers.types import Which

# The last wanted value becomes at least cosh(LIFT), and what is not wanted stays within ±1.
LIFT = 1.0
# Over the distance from that value to a block further on, the polynomial's acosh grows by this.
# With more, a step would take longer without doing more.
SPREAD = 5.0
# A filter must span the whole spectrum, while plain steps skip its gaps and set outliers aside.
# They are doing so if each has resolved as much as this many degrees would. On a mesh it is 0.7.
MOST_PER_STEP = 2
LEAST_DEGREE = 3
# The largest image is at most ε to minus this power.
HEIGHT = 0.4


class Filter(NamedTuple):
    """T((x - centre) / radius), of odd degree. It keeps the order of values beyond the radius."""

    degree: int
    centre: float
    radius: float

    def of(self, apply: Operator) -> Operator:
        """The polynomial of an operator."""

        def filtered(vectors: Array) -> Array:
            before, now = vectors.copy(), apply(vectors).astype(vectors.dtype, copy=False)
            now -= self.centre * before
            now *= 1 / self.radius
            for _ in range(self.degree - 1):
                after = apply(now).astype(now.dtype, copy=False)
                after -= self.centre * now
                after *= 2 / self.radius
                after -= before
                before, now = now, after
            return now

        return filtered

    def sources(self, images: Array) -> Array:
        """The values beyond the radius that have these images."""
        angles = np.arccosh(np.maximum(abs(images), 1)) / self.degree
        return self.centre + self.radius * np.copysign(np.cosh(angles), images)

    def least_slopes(self, images: Array) -> Array:
        """By at least how much it multiplies the residuals of the pairs with these images."""
        rises = np.maximum(abs(images), math.cosh(LIFT)) - 1
        return rises / (abs(self.sources(images) - self.centre) + self.radius)


class Scout:
    """Watches a search's Ritz values for the filter that would serve it."""

    def __init__(
        self, count: int, which: Which, width: int, most_degree: float, eps: float
    ) -> None:
        self.count, self.which, self.width, self.most_degree = count, which, width, most_degree
        self.most_angle = -HEIGHT * math.log(eps)
        self.values: Array = np.zeros(0)
        #: The ends of the spectrum so far. A restart forgets the one that is not wanted.
        self.low, self.high = math.inf, -math.inf

    def see(self, values: Array, residuals: Array) -> None:
        """Note the Ritz pairs of one look, most wanted first."""
        self.values = values
        # Lanczos sees the ends from inside, and a filter blows up whatever lies beyond them.
        self.low = min(self.low, (values - residuals).min())
        self.high = max(self.high, (values + residuals).max())

    def filter(self, steps: int) -> Filter | None:
        """A filter, if one is worth while. The Ritz values come from at least so many steps.

        Ritz values lie inside the true ones, so every wanted value is beyond its radius.
        """
        values, last = self.values, self.values[self.count - 1]
        far = {"largest": self.low, "smallest": self.high, "magnitude": -last}[self.which]
        centre, reach = (far + last) / 2, abs(last - far) / 2 + TINY
        places = (values - centre) / math.copysign(reach, last - centre)
        spacing = 1 - np.sort(places[self.count :])[-self.width :].min(initial=1)
        useful = SPREAD / ((2 * spacing) ** 0.5 + TINY)
        safe = self.most_angle / (math.acosh(max(abs(places[0]), 1)) + TINY)
        degree = (int(min(useful, safe, self.most_degree)) - 1) // 2 * 2 + 1
        if degree < LEAST_DEGREE or useful > MOST_PER_STEP * steps:
            return None
        stretch = math.cosh(LIFT / degree)
        radius = reach / stretch
        if self.which != "magnitude":  # the far end stays within it
            radius = 2 * reach / (1 + stretch)
            centre = far + math.copysign(radius, last - far)
        return Filter(degree, float(centre), float(radius))
