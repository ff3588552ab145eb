"""Leading eigenpairs of a Hermitian operator, by block Lanczos from a random start."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpusvd.arrays import TINY, Array, DType, epsilon, squared, wide_type
from gpusvd.backends import Backend, Block
from gpusvd.errors import RouteError
from gpusvd.solvers.chebyshev import Filter, Scout
from gpusvd.solvers.lanczos import Lanczos, Operator
from gpusvd.solvers.looks import Looks
from gpusvd.solvers.types import Misfit, Which

#: The residuals to reach, from the wanted values, the largest magnitude and the rounding scales.
Targets = Callable[[Array, float, Array], Array]
# A dataclass evaluates its annotations, and without this would import `numpy.random` for everyone.
type Random = np.random.Generator

# With the usual 8 vectors or more. A narrower block may take as many products.
MOST_STEPS = 5000
# A hard spectrum needs a longer basis, so it is doubled after this many steps, a few times.
STEPS_PER_GROWTH, SINGLE_STEPS_PER_GROWTH = 96, 384
MOST_GROWTH = 3
# A basis with more entries than this is kept in the operator's precision, not in double.
WIDE_ENTRIES = 1 << 18
# With fewer vectors, a search with one at a time loses most of its progress at each restart.
LEAST_BASIS = 20
# What a step holds beside the basis, for each of its rows, in bytes.
STEP_BYTES = 900
# One eigenvector holds a share of the random start that is 1 on average, and seldom above this.
LONE_SHARE = 4
SAMPLE_WIDTH = 8
# In units of ε·‖A‖: the residual below which rounding keeps a cluster from being searched.
CLUSTER_FLOOR = 8
# One start vector may hold little of the largest value's, which then leaves a faint trace in the
# residual. So it goes on until that is this many times smaller, as far as this floor.
SINGLE_MARGIN, SINGLE_FLOOR = 1000, 1 / 8
# By magnitude, the next value at the other end must be known to this share of its distance from
# the last one wanted. Otherwise a larger one could still come up there.
RIVAL_SHARE = 1 / 16
# A value lies in an even spread unless it is this share of the width beyond it. Finding it then
# takes about this many times the usual steps.
BULK_MARGIN, FLAT_STEPS = 0.03, 3
# A spread that is this small a share of the largest value, as beyond the rank, would slow the
# other routes too. One that lies within the targets needs no resolving at all.
FAINT = 1e-8
# One of a filter's products is taken to cost this share of a step.
PRODUCT_SHARE = 0.25


class Pairs(NamedTuple):
    """Converged pairs, most wanted first. All but the vectors are on the host."""

    values: Array
    vectors: Array
    top: float
    #: The size of the products that each vector was made from; its rounding is ε times this.
    rounding: Array
    targets: Array
    misfit: Misfit


class _Ritz(NamedTuple):
    """What one look sees. All but the weights are on the host."""

    values: Array
    weights: Array
    residuals: Array
    rounding: Array
    #: The places of the values, most wanted first.
    order: Array
    #: By magnitude: how far the last wanted value is ahead of the one that `order` has next.
    lead: float | None = None

    @classmethod
    def of(cls, basis: Lanczos, which: Which) -> _Ritz:
        values, weights, *others = basis.ritz()
        host, residuals, rounding = basis.backend.get(basis.backend.xp.stack([values, *others]))
        return cls(host, weights, residuals, rounding, np.argsort(-merit(host, which)))

    def with_rival_next(self, count: int) -> _Ritz:
        """With the other end's first unwanted value right after the wanted ones."""
        wanted, rest = self.order[:count], self.order[count:]
        last = self.values[wanted[-1]]
        reach = self.values[rest] * (1 if last < 0 else -1)
        place = int(reach.argmax())
        order = np.concatenate([wanted, rest[place : place + 1], np.delete(rest, place)])
        return self._replace(order=order, lead=float(abs(last) - reach[place]))


def basis_size(count: int, width: int, room: float = math.inf) -> int:
    """How many vectors to keep before restarting, if there is room for `room` of them."""
    least = max(count + 4 * width, 3 * count // 2 + 2 * width, LEAST_BASIS)
    extra = max(12 * width, min(40 * width, 96))  # a narrow block takes more steps
    return int(max(least, min(room, max(2 * count + extra, 3 * count))))


def room_for(size: int, itemsize: int, spare_bytes: float) -> float:
    """How many vectors of this length a basis may have."""
    return (spare_bytes / size - STEP_BYTES) / itemsize


def basis_work(size: int, basis: int, width: int) -> float:
    """What a step costs beside the operator, in flops of a matrix product."""
    return 16 * size * basis * width + basis**3


def usual_steps(count: int, width: int) -> float:
    """The steps that a decaying spectrum takes."""
    return 11 + 2.5 * count / width


def merit(values: Array, which: Which) -> Array:
    """The values, changed so that the most wanted is the largest."""
    return {"largest": values, "smallest": -values, "magnitude": abs(values)}[which]


def multiplier(backend: Backend, matrix: Array) -> Operator:
    """A Hermitian matrix as an operator."""
    return lambda vectors: backend.times(Block.of(matrix), vectors)


@dataclass
class Search:
    """An operator on vectors of length `size`, which works in `dtype`."""

    backend: Backend
    apply: Operator
    size: int
    dtype: DType
    #: How many vectors to apply it to at a time.
    width: int
    rng: Random
    #: Whether to take steps without waiting for their results; see `Lanczos`.
    blind: bool = False
    #: What another route would cost, in applications of the operator.
    patience: float = math.inf
    #: What such an application was taken to cost, in flops. A long basis can cost far more.
    step_work: float = math.inf
    #: The memory to keep within, unless the spectrum proves hard.
    spare_bytes: float = math.inf
    #: The highest degree of a polynomial of the operator that may be searched instead.
    most_degree: float = 1
    steps: int = 0
    spent: float = 0

    def basis_type(self, count: int) -> DType:
        """The type in which to search for this many vectors."""
        entries = self.size * basis_size(count, self.width)
        return self.dtype if entries > WIDE_ENTRIES else wide_type(self.dtype)

    def leading(
        self,
        count: int,
        which: Which,
        targets: Targets,
        locked: Array | None = None,
        start: Array | None = None,
    ) -> Pairs:
        """The `count` most wanted pairs that are orthogonal to the columns of `locked`.

        `start` replaces the random start. It must be close to all of them.
        """
        if locked is None:
            locked = self.backend.xp.zeros((self.size, 0), self.basis_type(count))
        width = self.width if start is None else start.shape[1]
        while True:
            pairs = self._converge(count, which, targets, locked, width, start)
            if pairs is None:
                self.blind = False
            elif isinstance(pairs, Filter):
                start, width = self._filtered(pairs, count, which, targets, width), count
            elif _may_hide_copies(pairs, width):
                width = min(4 * width, count)
            else:
                return pairs

    def _filtered(
        self, shape: Filter, count: int, which: Which, targets: Targets, width: int
    ) -> Array:
        """The wanted vectors, from a new search on a polynomial of the operator."""

        def filtered_targets(images: Array, *_: object) -> Array:
            values = shape.sources(images)
            top = max(abs(values).max(), abs(shape.centre) + shape.radius)
            return targets(values, top, abs(values)) * shape.least_slopes(images)

        cost = 1 + PRODUCT_SHARE * shape.degree
        search = replace(self, apply=shape.of(self.apply), width=width, spent=self.spent / cost)
        search.patience, search.most_degree = self.patience / cost, 1
        # Its steps are dear, and the shortest basis would lose many of them at each restart.
        row_bytes = STEP_BYTES + 2 * basis_size(count, width, 0) * self.basis_type(count).itemsize
        search.spare_bytes = max(self.spare_bytes, self.size * row_bytes)
        vectors = search.leading(count, which, filtered_targets).vectors
        self.steps, self.spent = search.steps, search.spent * cost
        return vectors

    def _converge(
        self,
        count: int,
        which: Which,
        targets: Targets,
        locked: Array,
        width: int,
        start: Array | None,
    ) -> Pairs | Filter | None:
        """The pairs; a filter to start again with; or None if a blind step has spoilt the basis."""
        basis, sample, looks = self._begin(count, locked, width, start)
        capacity, scout = basis.capacity, None
        # A filter would magnify what rounding leaves of the locked vectors.
        if self.most_degree > 1 and start is None and not basis.first:
            scout = Scout(count, which, width, self.most_degree, epsilon(self.dtype))
        while True:
            weight = self._step(basis, looks)
            self._require_gap(basis, count, which, targets, looks.steps)
            if not (looks.due or basis.full or basis.exhausted):
                continue
            if basis.is_spoilt():
                return None
            ritz = _Ritz.of(basis, which)
            if scout:
                scout.see(ritz.values[ritz.order], ritz.residuals[ritz.order])
            if which == "magnitude" and start is None and len(ritz.order) > count:
                ritz = ritz.with_rival_next(count)
            verdict = self._verdict(basis, ritz, count, targets, sample)
            if isinstance(verdict, Pairs):
                return verdict
            left = looks.record(verdict)
            if scout and looks.is_slow() and (shape := scout.filter(looks.settling)):
                return shape
            self._require_hope(left * weight, looks.left_at_mean_rate())
            if basis.full:
                self._restart(basis, ritz, count, capacity, looks.steps)

    def _begin(
        self, count: int, locked: Array, width: int, start: Array | None
    ) -> tuple[Lanczos, Array | None, Looks]:
        """A new basis, and some columns of its start if that is random."""
        sample, room, first_look = None, 0.0, 1
        if start is None:
            start = self.backend.random(self.rng, (self.size, width), locked.dtype)
            sample = start[:, :SAMPLE_WIDTH].copy()
            room = room_for(self.size, locked.itemsize, self.spare_bytes) - locked.shape[1]
            # Three steps at least, or a value just above a large cluster could go unseen.
            first_look = max(3, count // width + 2)
        else:
            start = start.astype(locked.dtype)
        capacity = basis_size(count, width, room)
        basis = Lanczos(self.backend, self.apply, locked, start, capacity, self.rng, self.blind)
        return basis, sample, Looks(first_look)

    def _step(self, basis: Lanczos, looks: Looks) -> float:
        """Take a step, and say how many applications of the operator it has cost."""
        basis.step()
        weight = max(1, basis_work(self.size, basis.used, basis.width) / self.step_work)
        self.steps += 1
        self.spent += weight
        looks.steps += 1
        return weight

    def _verdict(
        self, basis: Lanczos, ritz: _Ritz, count: int, targets: Targets, sample: Array | None
    ) -> Pairs | float:
        """The converged pairs, or else how many times its aim the worst residual is."""
        wanted, top = ritz.order[:count], float(abs(ritz.values).max())
        values, residuals = ritz.values[wanted], ritz.residuals[wanted]
        limits = targets(values, top, ritz.rounding[wanted])
        aims, floor = self._aims(limits, top, basis.width)
        excess = _excess(residuals, aims)
        if ritz.lead is not None:
            aim = max(RIVAL_SHARE * ritz.lead, aims[-1])
            excess = max(excess, _excess(ritz.residuals[ritz.order[count]], aim))
        if not excess <= 1:
            return excess
        chosen = ritz.weights[:, self.backend.put(wanted)]
        vectors = self.backend.polish(basis.combine(chosen))
        excess = _excess(residuals, np.maximum(aims / self._dilution(vectors, sample), floor))
        if not excess <= 1:
            return excess
        misfit = basis.misfit(vectors, chosen)
        return Pairs(values, vectors, top, ritz.rounding[wanted], limits, misfit)

    def _restart(self, basis: Lanczos, ritz: _Ritz, count: int, capacity: int, steps: int) -> None:
        kept, put = ritz.order[: count + max(1, (basis.used - count) // 3)], self.backend.put
        period = STEPS_PER_GROWTH if basis.width > 1 else SINGLE_STEPS_PER_GROWTH
        growth = 2 ** min(steps // period, MOST_GROWTH)
        basis.restart(put(ritz.values[kept]), ritz.weights[:, put(kept)], capacity * growth)

    def _aims(self, limits: Array, top: float, width: int) -> tuple[Array, Array]:
        """The residuals to reach, and the least that a cluster may make of them."""
        rounding = (CLUSTER_FLOOR if width > 1 else SINGLE_FLOOR) * epsilon(self.dtype) * top
        floor = np.minimum(limits, rounding)
        return limits if width > 1 else np.maximum(limits / SINGLE_MARGIN, floor), floor

    def _dilution(self, vectors: Array, sample: Array | None) -> Array | float:
        """How many times smaller than usual the trace of a larger value is in each residual.

        A Ritz vector in a cluster of c values blends them all, so a value just above the cluster
        has only 1/√c of its weight. Such a vector gives itself away by its large share of the
        random start, of which `sample` is some columns.
        """
        if sample is None:
            return 1.0
        weights = self.backend.inner(sample, vectors)
        shares = self.backend.get(squared(weights).sum(axis=0)) / len(weights)
        return np.where(shares > LONE_SHARE, LONE_SHARE * shares**0.5, 1.0)

    def _require_hope(self, steps_left: float, left_at_mean_rate: float) -> None:
        # Convergence speeds up as it goes, so the estimate is trusted only when far out.
        hopeless = self.spent > self.patience and steps_left > 4 * self.patience
        hopeless |= self.spent > self.patience / 4 and left_at_mean_rate > 8 * self.patience
        most = MOST_STEPS * max(1, 8 // self.width)
        if hopeless or self.spent > 3 * self.patience or self.steps > most:
            raise RouteError(f"the iteration had not converged after {self.steps} passes")

    def _require_gap(
        self, basis: Lanczos, count: int, which: Which, targets: Targets, steps: int
    ) -> None:
        """Hand over early if the last values lie in noise, and another route would be sooner."""
        is_sooner = FLAT_STEPS * usual_steps(count, basis.width) - steps > self.patience
        if not is_sooner or self.backend.queues_work or (ends := basis.bulk()) is None:
            return
        edge = merit(ends, which).max() + BULK_MARGIN * np.ptp(ends)
        top = float(abs(values := basis.ritz()[0]).max())
        if np.ptp(ends) <= max(targets(ends[::-1], top, 0 * ends).max(), FAINT * top):
            return
        if (merit(values, which) > edge).sum() < count:
            raise RouteError("the last values lie too close together for a few passes")


def _excess(residuals: Array, aims: Array) -> float:
    """How many times its aim the worst residual is."""
    return float((residuals / (aims + TINY)).max())


def _may_hide_copies(pairs: Pairs, width: int) -> bool:
    """Whether a value before the last fills a whole block, which finds no more copies than that."""
    values, count = pairs.values, len(pairs.values) - width
    if count <= 0:
        return False
    # By magnitude, copies of λ and -λ interleave, so neighbours are found by value.
    order = np.argsort(values)
    values, slack = values[order], pairs.targets[order]
    crowded = values[width - 1 :] - values[: count + 1] <= 16 * slack[: count + 1]
    matters = abs(values - pairs.values[-1]) > slack
    return bool((crowded & (matters[: count + 1] | matters[width - 1 :])).any())
