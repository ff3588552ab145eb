"""Measure what an approximation leaves of a matrix, in double precision, where the matrix lives."""

import operator
from collections.abc import Iterator

import numpy as np

from gpusvd.arrays import Array, adjoint, conjugate, slabs, wide_type
from gpusvd.backends import Block, home_of
from gpusvd.dispatch import How
from gpusvd.dispatch.request import memory_budget
from gpusvd.operands import operand_of
from gpusvd.operands.inputs import Input
from gpusvd.solvers import Solution
from gpusvd_kernels import pool

# Below this share of ‖A‖², a difference of squared norms has fewer than six digits left.
LEAST_DIFFERENCE = 1e-8
# Multiplications that an exact measurement of a sparse matrix may take.
MOST_EXACT_WORK = 2e10
# These estimate the norm with a standard deviation of 4.4% at worst.
PROBES = 256
PANEL_ENTRIES = 1 << 21


class Remainder:
    """The relative Frobenius error of approximations to one dense or sparse matrix."""

    def __init__(self, data: Input, how: How) -> None:
        self.data, self.dtype, self.wide = data, data.dtype, wide_type(data.dtype)
        self.home = home_of(data.array).within(memory_budget(how.get("memory")))
        with self.home.session(data.array.shape), data.naming_origin():
            self.operand = operand_of(self.home, data._replace(dtype=self.wide))
            #: Both are of the matrix times its gain.
            self.gain, self.norm = self.operand.gain, self.operand.scaling.norm

    def shares(self, values: Array) -> Array:
        """Singular values as shares of ‖A‖_F."""
        return values.astype(np.float64) * self.gain / (self.norm or 1)

    def after(self, found: Solution) -> float:
        """‖A - USVᴴ‖_F / ‖A‖_F."""
        assert found.left is not None and found.right is not None
        if self.norm == 0:
            return 0.0
        with self.home.session(self.operand.shape):
            right = found.right.astype(self.wide) * (found.values.astype(np.float64) * self.gain)
            measure = self._of_dense if self.data.storage == "dense" else self._of_sparse
            return float(measure(found.left, right) ** 0.5 / self.norm)

    def _of_dense(self, left: Array, right: Array) -> float:
        """‖A - left·rightᴴ‖², entry by entry."""
        home, a, across = self.home, self.data.array, adjoint(right)

        def work(start: int, stop: int) -> Array:
            difference = left[start:stop].astype(self.wide, copy=False) @ across
            rows = a[start:stop]
            difference -= rows if self.gain == 1 else rows.astype(self.wide) * self.gain
            return home.sum_squares(difference)

        slab = max(home.slab_bytes // (a.shape[1] * self.wide.itemsize), 32)
        threads = home.threads(Block(a, self.wide), len(across))
        return float(pool.fold(work, operator.add, len(a), slab, threads))

    def _of_sparse(self, left: Array, right: Array) -> float:
        """The same from products, by expanding the square unless too much of it cancels."""
        home, left = self.home, left.astype(self.wide, copy=False)
        cross = (conjugate(left) * self.operand.times(right)).real.sum(axis=0).sum()
        own = (home.inner(left, left) * conjugate(home.inner(right, right))).real.sum()
        if (rest := self.norm**2 - float(2 * cross - own)) > LEAST_DIFFERENCE * self.norm**2:
            return rest
        differences = (
            self.operand.times(panel) - home.matmul(left, home.inner(right, panel))
            for panel in map(home.put, self._panels(left.size))
        )
        return sum(float(home.sum_squares(difference)) for difference in differences)

    def _panels(self, factor_entries: int) -> Iterator[Array]:
        """Columns of the identity; or, if those take too long, random ones that keep norms."""
        size, width = self.operand.shape[1], PANEL_ENTRIES // max(self.operand.shape)
        if size <= PROBES or (self.data.array.stored + factor_entries) * size <= MOST_EXACT_WORK:
            for part in slabs(size, width):
                yield np.eye(size, part.stop - part.start, -part.start, self.wide)
            return
        rng = np.random.default_rng(0)
        for part in slabs(PROBES, width):
            yield (
                rng.standard_normal((size, part.stop - part.start)).astype(self.wide) / PROBES**0.5
            )
