"""The passes over a matrix that solvers are written in."""

import copy
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from gpusvd.arrays import Array, DType, slabs, wide_type
from gpusvd.backends import Affine, Backend, Block
from gpusvd.backends.base import add_pairs
from gpusvd.errors import InputError
from gpusvd.operands import scaling as scalings
from gpusvd.operands.first_gram import Gram, first_gram
from gpusvd.operands.inputs import require_finite
from gpusvd.operands.scaling import Scaling, make_affine
from gpusvd.operands.source import Dense, Source

# Entries of A·V that `gram_of_product` holds at a time on the CPU.
PRODUCT_ENTRIES = 5 << 19


@dataclass
class Tally:
    """Counts passes, across an operand, its transpose and the routes tried."""

    passes: int = 0


class Operand:
    """A source's matrix, centred and scaled while it is read, and never copied.

    Below, A is that matrix times `gain`. Each pass maps the backend's work over the row
    blocks and merges the results in order. The first pass refuses NaN and infinity.
    """

    def __init__(
        self, source: Source, center: bool = False, scale: bool = False, tally: Tally | None = None
    ) -> None:
        self.source, self.center, self.scale = source, center, scale
        self.backend, self.shape, self.dtype = source.backend, source.shape, source.dtype
        self.tally = tally or Tally()
        self._scaling: Scaling | None = None
        self._needs_no_gain = False

    @classmethod
    def of_safe(cls, backend: Backend, matrix: Array, norm: float) -> "Operand":
        """A floating-point matrix that is known to be finite and to need no gain."""
        operand, zeros = cls(Dense(backend, matrix, matrix.dtype)), np.zeros(matrix.shape[1])
        operand._scaling = Scaling(zeros, zeros, zeros + 1, 1.0, norm)
        return operand

    @property
    def scaling(self) -> Scaling:
        """The means, scales and norm. Costs a pass unless `gram` has found them already."""
        if self._scaling is None:
            self._scaling = self._measure()
        return self._scaling

    @cached_property
    def _affine(self) -> Affine | None:
        return None if self._needs_no_gain else self.scaling.affine(self.backend)

    @property
    def gain(self) -> float:
        """The power of two by which A is scaled to keep its squares in range."""
        return 1.0 if self._needs_no_gain else self.scaling.gain

    def transposed(self) -> "Operand":
        """Aᵀ, with the same centring and scaling, which now apply to its rows."""
        affine = self._affine
        flipped = copy.copy(self)
        flipped.source, flipped.shape = self.source.transposed(), self.shape[::-1]
        flipped._affine = affine and affine.transposed()
        return flipped

    def in_single(self) -> "Operand":
        """A, with its products in single precision."""
        affine, rough = self._affine, copy.copy(self)
        rough.dtype = np.dtype(np.complex64 if self.dtype.kind == "c" else np.float32)
        rough._affine = affine
        return rough

    def whole(self, dtype: DType) -> tuple[Array, float]:
        """The matrix as one array, and the gain in it. The caller must not write to it."""
        plain = not (self.center or self.scale)
        blocks = self._blocks(None if plain else self._affine, dtype)
        matrix = self._stack(blocks, self.backend.dense)
        return matrix, 1.0 if plain else self.scaling.gain

    def times(self, right: Array) -> Array:
        """A·right."""
        return self._stack(self._scaled(), lambda block: self.backend.times(block, right))

    def adjoint_times(self, left: Array) -> Array:
        """Aᴴ·left."""
        parts = (self.backend.adjoint_times(block, left[rows]) for rows, block in self._scaled())
        return reduce(operator.iadd, parts)

    def normal_times(self, right: Array) -> Array:
        """Aᴴ·(A·right), in one pass."""

        def over(blocks: Iterator[tuple[slice, Block]]) -> Array:
            return reduce(operator.iadd, (self.backend.normal_times(b, right) for _, b in blocks))

        if not (self.center or self.scale or self._scaling or self._needs_no_gain):
            # A first product of ordinary size shows that the data is finite and needs no gain,
            # which saves the pass that would measure it.
            result = over(self._blocks(None, self.dtype))
            self._needs_no_gain = bool(scalings.is_safe(float(abs(result).max()) ** 0.5))
            if self._needs_no_gain:
                return result
        return over(self._scaled())

    def triangular(self) -> Array:
        """The R of A = QR, in double precision."""
        parts = (self.backend.triangular(block) for _, block in self._scaled())
        return reduce(self.backend.merge_triangular, parts)

    def gram(self, probes: Array, dtype: DType) -> Gram:
        """AᴴA from products in `dtype`."""

        def blocks(affine: Affine | None) -> Iterator[Block]:
            return (block for _, block in self._blocks(affine, dtype))

        # Scaling in the same pass takes more arithmetic, so it pays only if passes are slow.
        at_once = not self.scale or (self.center and self.source.is_slow)
        at_once &= self._scaling is None
        if at_once and (found := first_gram(self.source, blocks, probes, self.center, self.scale)):
            self._scaling = found[0]
            return found[1]
        gram, side = reduce(add_pairs, (self.backend.gram(b, probes) for b in blocks(self._affine)))
        return Gram(gram, probes, side[:, :-1])

    def gram_of_product(self, right: Array) -> Array:
        """(A·right)ᴴ·(A·right) in double precision, without storing A·right."""
        backend = self.backend
        entries = backend.slab_bytes // 16 if backend.queues_work else PRODUCT_ENTRIES
        parts = (
            backend.gram(Block.of(backend.times(block.rows(rows), right)))[0]
            for _, block in self._blocks(self._affine, wide_type(self.dtype))
            for rows in slabs(len(block.data), entries // right.shape[1])
        )
        return reduce(operator.iadd, parts)

    def require_finite(self) -> None:
        """Raise an error that names the first NaN or infinity, if there is one."""
        for rows, data in self.source.blocks():
            require_finite(self.backend, data, self.source.names, rows.start)

    def _blocks(self, affine: Affine | None, dtype: DType) -> Iterator[tuple[slice, Block]]:
        self.tally.passes += 1
        for rows, data in self.source.blocks():
            yield rows, Block(data, dtype, affine and affine.rows(rows))

    def _scaled(self) -> Iterator[tuple[slice, Block]]:
        return self._blocks(self._affine, self.dtype)

    def _stack(
        self, blocks: Iterator[tuple[slice, Block]], work: Callable[[Block], Array]
    ) -> Array:
        """The rows that each block gives, as one array."""
        result = None
        for rows, block in blocks:
            part = work(block)
            if len(part) == self.shape[0]:
                result = part
            else:
                if result is None:
                    result = self.backend.xp.empty((self.shape[0], part.shape[1]), part.dtype)
                result[rows] = part
        return result

    def _measure(self) -> Scaling:
        shift = scalings.first_shift(self.source, self.center or self.scale)
        gains = np.ones(len(shift))
        sums, squares, peaks = self._moments(shift, gains)
        if not np.isfinite(squares).all():
            self.require_finite()
        if ((peaks > 1e140) | ((peaks > 0) & (peaks < 1e-140))).any():
            gains = scalings.gain_for(peaks, wide_type(self.dtype))
            sums, squares, _ = self._moments(shift, gains)
        moments = (sums, squares, gains)
        found = scalings.from_moments(
            self.shape[0], self.dtype, shift, moments, self.center, self.scale
        )
        if not np.isfinite(found.norm):
            raise InputError(f"the input's values are too large: its norm overflows {self.dtype}")
        return (
            found._replace(gain=1.0, norm=found.norm / found.gain) if self._needs_no_gain else found
        )

    def _moments(self, shift: Array, gains: Array) -> list[Array]:
        backend = self.backend
        blocks = self._blocks(make_affine(backend, shift, 0 * gains, gains), self.dtype)
        totals = reduce(backend.merge_moments, (backend.moments(block) for _, block in blocks))
        return [backend.get(total) for total in totals]
