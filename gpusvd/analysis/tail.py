"""The variance that a PCA leaves out, which sets the noise level and the limit for Q."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpusvd.arrays import Array, conjugate, epsilon, squared, wide_type
from gpusvd.operands import Operand
from gpusvd.solvers import Goal, Solution, check, omissions

# Up to this many eigenvalues are computed. Beyond it, random probes estimate their sums.
EXACT_SIZE = 256
SMALL_ENTRIES = 1 << 22
# In units of ε·σ₁²: a smaller tail is lost in the rounding of a Gram matrix.
ROUNDING = 300


class Tail(NamedTuple):
    """The sums θ₁, θ₂, θ₃ of the left-out variances, their squares and cubes, kept in range."""

    #: √θ₁
    deviation: float = 0.0
    #: θ₂/θ₁² and θ₃/θ₁³
    second: float = 1.0
    third: float = 1.0

    def including(self, deviations: Array) -> "Tail":
        """With some more components, which have these standard deviations."""
        if (whole := float(np.hypot.reduce([self.deviation, *deviations]))) == 0:
            return self
        own, more = (self.deviation / whole) ** 2, (deviations / whole) ** 2
        second, third = self.second * own**2 + more @ more, self.third * own**3 + more @ more**2
        return Tail(whole, float(second), float(third))


class Statistics(NamedTuple):
    """What interpreting a model needs beyond its components. All is on the host."""

    #: The standard deviation of each scaled column; without centring, its root mean square.
    columns: Array
    tail: Tail
    #: How many unweighted rows would give estimates as precise.
    effective_samples: float


def measure(operand: Operand, goal: Goal, found: Solution) -> Tail:
    """The tail of the σ² beyond `found`. It takes a pass unless a Gram matrix is at hand."""
    gram, operand.tally.gram = operand.tally.gram, None
    if len(found.values) >= min(operand.shape):
        return Tail()
    right, values = found.right, operand.backend.get(found.values).astype(float) * operand.gain
    if found.left is not None and operand.shape[0] < operand.shape[1]:
        operand, right = operand.transposed(), conjugate(found.left)
    gram = gram if gram is not None and len(gram) == operand.shape[1] else None
    if gram is not None and len(gram) <= EXACT_SIZE:
        tail = _exact(operand.backend.get(gram), len(values), min(operand.shape))
    else:
        tail = _outside(operand, goal, values, right, gram)
    rounding = (ROUNDING * epsilon(operand.dtype)) ** 0.5 * values[0]
    if gram is not None and tail.deviation < rounding:
        tail = _outside(operand, goal, values, right, None)
    return tail._replace(deviation=tail.deviation / operand.gain)


def _exact(gram: Array, first: int, size: int) -> Tail:
    return Tail().including(np.maximum(np.linalg.eigvalsh(gram)[::-1][first:size], 0) ** 0.5)


def _exact_size(entries: int) -> int:
    return EXACT_SIZE if entries <= SMALL_ENTRIES else 32


def _outside(operand: Operand, goal: Goal, values: Array, right: Array, gram: Array | None) -> Tail:
    """The tail from products with vectors that are orthogonal to `right`."""
    backend, (rows, columns), wide = operand.backend, operand.shape, wide_type(operand.dtype)
    outside, squares = partial(omissions.outside, backend, right), values**2
    if columns <= _exact_size(rows * columns):
        z = outside(outside(backend.xp.eye(columns, dtype=operand.dtype)))
        return _exact(backend.get(outside(operand.normal_times(z))), 0, min(rows, columns))
    width = 16 if gram is None and rows * columns > SMALL_ENTRIES else 64
    z = outside(outside(check.probes(backend, goal, columns, operand.dtype, width)))
    images = outside(operand.normal_times(z) if gram is None else gram @ z).astype(wide)
    first = operand.scaling.norm**2 - squares.sum()
    if first < epsilon(operand.dtype) ** 0.5 * squares[0]:  # the difference has cancelled
        first = float((z.conj() * images).real.sum()) / width
    if not first > 0:
        return Tail()
    products = backend.get(backend.inner(images, images)) / first**2
    second = min(max(products.trace().real / width, 1 / min(rows, columns)), 1)
    fourth = (squared(products).sum() - squared(products.diagonal()).sum()) / (width**2 - width)
    # θ₃ lies between θ₂²/θ₁ and √(θ₂θ₄), which are close unless the tail is very uneven.
    least, most = second**2, min((second * max(fourth, 0)) ** 0.5, second**1.5)
    return Tail(math.sqrt(first), float(second), float(max(least, least**0.25 * most**0.75)))
