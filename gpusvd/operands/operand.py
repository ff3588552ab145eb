"""The passes over a matrix that solvers are written in."""

import copy
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from gpusvd.arrays import Array, DType, wide_type
from gpusvd.backends import Affine, Backend, Block
from gpusvd.errors import InputError
from gpusvd.operands import byte_gram, passes
from gpusvd.operands import scaling as scalings
from gpusvd.operands.first_gram import Gram, first_gram
from gpusvd.operands.passes import Work
from gpusvd.operands.scaling import Scaling, make_affine
from gpusvd.operands.source import Dense, Source, SparseSource
from gpusvd.operands.weighting import Weighting


@dataclass
class Tally:
    """Counts passes, across an operand, its transpose and the routes tried.

    It also keeps what a route has seen of the values that were not asked for.
    """

    passes: int = 0
    gram: Array | None = None
    #: AᴴA times some random orthonormal vectors.
    sketch: Array | None = None
    #: Those singular values themselves, without the gain.
    others: Array | None = None

    def forget(self) -> None:
        """Let go of what was seen."""
        self.gram = self.sketch = self.others = None


class Operand:
    """A source's matrix, centred, scaled and weighted while it is read, and never copied.

    Below, A is that matrix times `gain`. Each pass maps the backend's work over the row
    blocks and merges the results in order. The first pass refuses NaN and infinity.
    """

    #: Whether the caller has set a memory budget.
    is_tight = False
    #: Whether the centring and scaling apply to the rows.
    _is_transpose = False

    def __init__(
        self,
        source: Source,
        center: bool = False,
        scale: bool = False,
        tally: Tally | None = None,
        weights: Array | None = None,
    ) -> None:
        self.source, self.center, self.scale = source, center, scale
        self.backend, self.shape, self.dtype = source.backend, source.shape, source.dtype
        self.tally = tally or Tally()
        self.weighting = None if weights is None else Weighting(weights[:, None] ** 0.5)
        #: The source as the caller knows it, in the transpose too.
        self._given = source
        self._scaling: Scaling | None = None
        self._needs_no_gain = False
        #: The transpose, which may hold the data on a card, until this is read again itself.
        self._flipped: Operand | None = None

    @classmethod
    def of_safe(cls, backend: Backend, matrix: Array, norm: float) -> Operand:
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

    def transposed(self) -> Operand:
        """Aᵀ, with the same centring and scaling, which now apply to its rows."""
        if self._flipped is not None:
            return self._flipped
        # Where only the gain is to be found, the transpose's first pass can do that.
        in_memory = type(self.source) in (Dense, SparseSource)
        is_plain = in_memory and not (self.center or self.scale or self.weighting)
        affine = None if (waits := is_plain and self._scaling is None) else self._affine
        flipped = copy.copy(self)
        flipped.source, flipped.shape = self.source.transposed(), self.shape[::-1]
        flipped._is_transpose = not self._is_transpose
        if not waits:
            flipped._affine = affine and affine.transposed()
        flipped.weighting = self.weighting and Weighting(self.weighting.roots.T)
        self._flipped = flipped
        return flipped

    def in_single(self) -> Operand:
        """A, with its products in single precision."""
        affine, rough = self._affine, copy.copy(self)
        rough.dtype = np.dtype(np.complex64 if self.dtype.kind == "c" else np.float32)
        rough._affine = affine
        return rough

    def whole(self, dtype: DType) -> tuple[Array, float]:
        """The matrix as one array, and the gain in it. The caller must not write to it."""
        plain = not (self.center or self.scale)
        matrix = self._stack(passes.dense, None if plain else self._affine, dtype)
        return matrix, 1.0 if plain else self.scaling.gain

    def times(self, right: Array) -> Array:
        """A·right."""
        return self._stack(passes.times, self._affine, self.dtype, right)

    def adjoint_times(self, left: Array) -> Array:
        """Aᴴ·left."""
        return self._fold(passes.adjoint_times, operator.iadd, self._affine, self.dtype, left)

    def normal_times(self, right: Array, product: Array | None = None) -> Array:
        """Aᴴ·(A·right), in one pass. From a dense array in memory, `product` can take A·right."""
        arrays = (right,) if product is None else (right, product)
        if not (self.center or self.scale or self._scaling or self._needs_no_gain):
            # A first product of ordinary size shows that the data is finite and needs no gain,
            # which saves the pass that would measure it.
            result = self._fold(passes.normal_times, operator.iadd, None, self.dtype, *arrays)
            self._needs_no_gain = bool(scalings.is_safe(float(abs(result).max()) ** 0.5))
            if self._needs_no_gain:
                return result
        return self._fold(passes.normal_times, operator.iadd, self._affine, self.dtype, *arrays)

    def triangular(self) -> Array:
        """The R of A = QR, in double precision."""
        return self._fold(
            passes.triangular, self.backend.merge_triangular, self._affine, self.dtype
        )

    def gram(self, probes: Array, dtype: DType) -> Gram:
        """AᴴA from products in `dtype`."""

        def sums(affine: Affine | None, z: Array, with_moments: bool = False) -> passes.GramSums:
            work = passes.gram_and_moments if with_moments else passes.gram
            found: passes.GramSums = self._fold(
                work, partial(passes.merge_grams, self.backend), affine, dtype, z
            )
            return found

        # Scaling in the same pass takes more arithmetic, so it pays only if passes are slow.
        at_once = not self.scale or (self.center and self.source.is_slow and not self.weighting)
        options = (self.center, self.scale, self.weighting.total if self.weighting else None)
        if (
            at_once
            and self._scaling is None
            and (found := first_gram(self.source, sums, probes, *options))
        ):
            self._scaling, gram = found
        else:
            gram = self._gram_once_measured(sums, probes)
        self.tally.gram = gram.matrix
        return gram

    def _gram_once_measured(self, sums: byte_gram.Sums, probes: Array) -> Gram:
        affine, source = self._affine, self.source
        if affine and source.array.itemsize == 1 and not (source.is_sparse or self.weighting):
            if not self._is_transpose:
                rows = self.shape[0] * self.center
                return byte_gram.upright(self.backend, sums, probes, self.scaling, rows)
            if not affine.scales:
                return byte_gram.transposed(self.backend, sums, probes, self.scaling)
        matrix, side, _ = sums(affine, probes)
        return Gram(matrix, probes, side[:, :-1])

    def gram_of_product(self, right: Array) -> Array:
        """(A·right)ᴴ·(A·right) in double precision, without storing A·right."""
        wide = wide_type(self.dtype)
        return self._fold(passes.gram_of_product, operator.iadd, self._affine, wide, right)

    def require_finite(self) -> None:
        """Raise an error that names the first NaN or infinity, if there is one."""
        upright = copy.copy(self)
        upright.source = self._given
        work = partial(passes.require_finite, self._given.names)
        upright._fold(work, lambda *_: None, None, self.dtype)

    def _fold(
        self,
        work: Work,
        merge: Callable[[Any, Any], Any],
        affine: Affine | None,
        dtype: DType,
        *arrays: Array,
    ) -> Any:
        """One pass: the work on each block, merged in order."""
        return reduce(merge, (part for _, part in self._each(work, affine, dtype, arrays)))

    def _stack(self, work: Work, affine: Affine | None, dtype: DType, *arrays: Array) -> Array:
        """One pass: the rows that each block gives, as one array."""
        result = None
        for rows, part in self._each(work, affine, dtype, arrays):
            if len(part) == self.shape[0]:
                result = part
            else:
                if result is None:
                    result = self.backend.xp.empty((self.shape[0], part.shape[1]), part.dtype)
                result[rows] = part
        return result

    def _each(
        self, work: Work, affine: Affine | None, dtype: DType, arrays: tuple[Array, ...]
    ) -> Iterator[tuple[slice, Any]]:
        work = self._begin(work)
        for rows, data in self.source.blocks():
            block = Block(data, dtype, affine and affine.rows(rows), rows.start * self.shape[1])
            yield rows, work(self.backend, block._replace(is_tight=self.is_tight), rows, *arrays)

    def _begin(self, work: Work) -> Work:
        """Count a pass, and give the work that it does on each block."""
        self.tally.passes += 1
        self._flipped = None
        return work if self.weighting is None else self.weighting.of(work)

    def _measure(self) -> Scaling:
        shift = scalings.first_shift(self.source, self.center or self.scale)
        rows, moments = self.shape[0], self._moments_in_range(shift)
        total = rows if self.weighting is None else self.weighting.total
        # The sample knows nothing of weights, so the rows that count may lie far from the shift.
        if (
            self.weighting
            and (self.center or self.scale)
            and scalings.is_off_centre(total, moments)
        ):
            shift = shift + moments[0] / total / moments[2]
            moments = self._moments_in_range(shift)
        found = scalings.from_moments(
            rows, total, self.dtype, shift, moments, self.center, self.scale
        )
        if not np.isfinite(found.norm):
            raise InputError(f"the input's values are too large: its norm overflows {self.dtype}")
        return found.without_gain() if self._needs_no_gain else found

    def _moments_in_range(self, shift: Array) -> tuple[Array, Array, Array]:
        gains = np.ones(len(shift))
        sums, squares, peaks = self._moments(shift, gains)
        if not np.isfinite(squares).all():
            self.require_finite()
        if ((peaks > 1e140) | ((peaks > 0) & (peaks < 1e-140))).any():
            gains = scalings.gain_for(peaks, wide_type(self.dtype))
            sums, squares, _ = self._moments(shift, gains)
        return sums, squares, gains

    def _moments(self, shift: Array, gains: Array) -> list[Array]:
        backend = self.backend
        affine = make_affine(backend, shift, 0 * gains, gains)
        totals = self._fold(passes.moments, backend.merge_moments, affine, self.dtype)
        return [backend.get(total) for total in totals]
