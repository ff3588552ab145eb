"""The passes over a matrix that can only be multiplied."""

from collections.abc import Iterator

import numpy as np

from gpusvd.arrays import Array
from gpusvd.operands.operand import Operand
from gpusvd.operands.scaling import Scaling, gain_for
from gpusvd.operands.source import Dense


class ImplicitSource(Dense):
    """An `Implicit`. Its entries are formed only for a solver that needs them all."""

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        rows, columns = self.shape
        tall = self.array if rows >= columns else self.array.T
        entries = tall.times(np.eye(min(rows, columns), dtype=self.dtype))
        yield slice(0, rows), entries if rows >= columns else entries.T


class ImplicitOperand(Operand):
    """An operand over an `ImplicitSource`. It cannot be centred, and its norm is an estimate."""

    source: ImplicitSource

    def times(self, right: Array) -> Array:
        return self._product(right, False)

    def adjoint_times(self, left: Array) -> Array:
        return self._product(left, True)

    def normal_times(self, right: Array, product: Array | None = None) -> Array:
        return self.adjoint_times(self.times(right))

    def _product(self, vectors: Array, adjoint: bool) -> Array:
        self.tally.passes += 1
        return self.source.array.times(vectors.astype(self.dtype, copy=False), adjoint) * self.gain

    def _measure(self) -> Scaling:
        zeros = np.zeros(self.shape[1])
        probes = np.random.default_rng(0).standard_normal((len(zeros), 2)).astype(self.dtype)
        images = self.source.array.times(probes)
        gain = float(gain_for(abs(images).max(), self.dtype))
        return Scaling(zeros, zeros, zeros + 1, gain, float(np.linalg.norm(images * gain)) / 2**0.5)
