"""A block Lanczos factorization of a Hermitian operator, with full re-orthogonalisation."""

from collections.abc import Callable

import numpy as np

from gpusvd.arrays import (
    TINY,
    Array,
    adjoint,
    column_norms,
    conjugate,
    epsilon,
    slabs,
    squared,
    wide_type,
)
from gpusvd.backends import Backend, Block
from gpusvd.errors import RouteError
from gpusvd.solvers.types import Misfit

Operator = Callable[[Array], Array]

# A block whose squared lengths lie within this factor stays orthogonal to Q when normalised.
SPREAD = 64
# Within this factor one round makes it orthonormal, even if its Gram matrix has no digits to spare.
EVEN = 4
# Values that fall off by a lower power of their rank than this count as an even spread.
LEAST_DECAY = 0.35


class Lanczos:
    """apply(Q) = Q·H + Q₊·B·Eᴴ: the basis Q, its next block Q₊, and E picking Q's last block.

    Q is kept orthogonal to the columns of `locked`. It has their type; the small matrices are in
    double precision.

    A `blind` step reads nothing on the host, so a device is never left idle. It cannot cope with
    a block of dependent columns, and `is_spoilt` tells afterwards whether it has met one.
    """

    def __init__(
        self,
        backend: Backend,
        apply: Operator,
        locked: Array,
        start: Array,
        capacity: int,
        rng: np.random.Generator,
        blind: bool = False,
    ) -> None:
        self.backend, self.apply, self.rng = backend, apply, rng
        #: After blind steps: the furthest that a block was from orthonormal before its last round.
        self.blind, self.strain = blind, backend.xp.zeros(())
        self.size, self.first = locked.shape
        self.width = start.shape[1]
        #: The size of Q, and where its part starts that the next block's image leans on most.
        self.used = self.recent = 0
        self.columns = locked
        self._allocate(capacity)
        self._project(start, locked)
        self._append(start, None)

    def _allocate(self, capacity: int) -> None:
        xp, room, old = self.backend.xp, self.size - self.first, self.columns
        # A basis that would nearly span the space may as well do so: it then needs no restart.
        self.capacity = room if capacity + self.width >= room else capacity
        shape = (self.size, self.first + min(room, self.capacity + self.width))
        if shape[1] > old.shape[1]:
            self.columns = xp.empty(shape, old.dtype, order="F")
            self.columns[:, : old.shape[1]] = old
        self.projected = xp.zeros((self.capacity, self.capacity), wide_type(old.dtype))
        #: ‖apply(q)‖² for each q in Q; the operator's rounding errors are in proportion.
        self.image_squares = xp.zeros(self.capacity)

    @property
    def exhausted(self) -> bool:
        """Whether Q spans the whole space."""
        return bool(self.following == 0)

    @property
    def full(self) -> bool:
        """Whether the next step needs a restart first."""
        return bool(self.used + self.following > self.capacity)

    def is_spoilt(self) -> bool:
        """Whether a blind step has failed."""
        return self.blind and not float(self.strain) <= 0.25

    def step(self) -> None:
        """Take the next block into Q."""
        start, stop = self.used, self.used + self.following
        known = self.columns[:, : self.first + stop]
        image = self.apply(known[:, self.first + start :]).astype(known.dtype, copy=False)
        # Only rounding ties the image to the older columns, so one projection off them will do.
        near = self._project(image, known[:, self.first + self.recent :])
        weights = self._project(image, known)
        removed = squared(weights).sum()
        weights[self.first + self.recent :] += near
        self.projected[:stop, start:stop] = weights[self.first :]
        self.projected[start:stop, :start] = adjoint(weights[self.first : self.first + start])
        self.used, self.recent = stop, start
        self.coupling = self._append(image, removed)
        squares = squared(weights).sum(axis=0) + squared(self.coupling).sum(axis=0)
        self.image_squares[start:stop] = squares

    def ritz(self) -> tuple[Array, Array, Array, Array]:
        """Ritz values, their vectors' coordinates in Q, residual norms, and rounding scales."""
        values, weights = self.backend.eigh(self.projected[: self.used, : self.used])
        residuals = column_norms(self._spill(weights))
        return (
            values,
            weights,
            residuals,
            (self.image_squares[: self.used] @ squared(weights)) ** 0.5,
        )

    def misfit(self, vectors: Array, weights: Array) -> Misfit:
        """The residuals of the Ritz vectors that have these coordinates."""
        return Misfit(vectors, self._following().copy(), self._spill(weights))

    def bulk(self) -> Array | None:
        """The ends of an even spread of values, if that is all that the last steps have met.

        On a decaying spectrum each block's coupling to the next is smaller than the one before.
        In a spread it stays at a quarter of the width, and the diagonal at the middle.
        """
        width, (steps, spare) = self.width, divmod(self.used, self.width)
        if spare or self.recent < 3 * width or self.following < width:
            return None
        recent, older = slice(self.recent, self.used), slice(self.recent - width, self.recent)
        coupling, before = (
            float(squared(c).sum()) ** 0.5 for c in (self.coupling, self.projected[recent, older])
        )
        diagonal, radius = self.projected.diagonal().real, 2 * coupling / width**0.5
        middle, mean = float(diagonal[recent].mean()), float(diagonal[:width].mean())
        # Values that crowd towards one end pull the mean of the whole spectrum there.
        if coupling < before * (1 - 1 / steps) ** LEAST_DECAY or mean < middle - 0.6 * radius:
            return None
        return np.array([middle - radius, middle + radius])

    def combine(self, weights: Array) -> Array:
        """The vectors with these coordinates in Q."""
        return self.backend.matmul(self._basis(), weights.astype(self.columns.dtype))

    def restart(self, values: Array, weights: Array, capacity: int) -> None:
        """Shrink Q to some of its Ritz vectors, in place."""
        kept, basis = len(values), self._basis()
        image_squares = self.image_squares[: self.used] @ squared(weights)
        self.backend.times(Block.of(basis), weights, out=basis[:, :kept])
        following = self._following().copy()
        self.columns[:, self.first + kept : self.first + kept + self.following] = following
        self._allocate(capacity)
        self.projected[:kept, :kept] = self.backend.xp.diag(values)
        self.image_squares[:kept] = image_squares
        self.used, self.recent = kept, 0

    def _basis(self) -> Array:
        return self.columns[:, self.first : self.first + self.used]

    def _following(self) -> Array:
        return self.columns[:, self.first + self.used :][:, : self.following]

    def _spill(self, weights: Array) -> Array:
        """The coordinates in Q₊ of the images of the vectors with these coordinates in Q."""
        return self.coupling @ weights[-self.coupling.shape[1] :]

    def _project(self, block: Array, known: Array) -> Array:
        """Take the known columns out of a block, in place, and return their weights."""
        # The adjoint of a complex basis would be a copy of it.
        weights = conjugate(self.backend.matmul(known.T, conjugate(block)))
        block -= self.backend.matmul(known, weights)
        return weights.astype(wide_type(block.dtype), copy=False)

    def _append(self, block: Array, removed: Array | None) -> Array:
        """Make Q₊ from a block, whose projection off the known columns `removed` this much.

        Returns the block's coordinates in Q₊.
        """
        backend, end = self.backend, self.first + self.used
        self.following = min(self.width, self.size - end)
        if self.following == 0:
            return backend.xp.zeros((0, block.shape[1]), self.projected.dtype)
        known = self.columns[:, :end]
        if self.blind and self.following == block.shape[1]:
            new, coordinates = self._orthonormalise_blindly(block, known), None
        elif self.is_spoilt():  # the block may hold NaN, and the basis is about to be dropped
            new, coordinates = block[:, : self.following], None
        else:
            new, coordinates = self._orthonormalise(block, known, removed)
        for rows in slabs(self.size, backend.slab_bytes // 256):  # a transposing copy
            self.columns[rows, end : end + self.following] = new[rows]
        if coordinates is None:
            return backend.inner(new, block).astype(self.projected.dtype, copy=False)
        return backend.put(coordinates)

    def _orthonormalise_blindly(self, block: Array, known: Array) -> Array:
        """A basis of the block, by two rounds of Cholesky QR."""
        backend, xp = self.backend, self.backend.xp

        def normalised(block: Array, gram: Array) -> Array:
            inverse = backend.invert_upper(backend.unchecked_cholesky(gram))
            return block @ inverse.astype(block.dtype, copy=False)

        block = normalised(block, backend.inner(block, block, exact=True))
        self._project(block, known)
        gram = backend.inner(block, block, exact=True)
        self.strain = xp.maximum(self.strain, backend.sum_squares(gram - xp.eye(len(gram))))
        return normalised(block, gram)

    def _orthonormalise(
        self, block: Array, known: Array, removed: Array | None
    ) -> tuple[Array, Array | None]:
        """A basis of the block, and the block's coordinates in it if they came at no cost."""
        backend, count, dtype = self.backend, self.following, block.dtype
        if block.shape[1] == 1 and removed is not None:
            length = backend.get(adjoint(block) @ block).real ** 0.5
            if removed + TINY**0.5 < length[0, 0] ** 2 < np.inf:
                return block / length[0, 0], length
        coordinates = None
        for attempt in range(12):
            # The matrix is tiny, and a decision hangs on it, so the host does this on any backend.
            gram = backend.get(backend.inner(block, block, exact=True))
            if not np.isfinite(gram).all():
                break
            squares, axes = np.linalg.eigh(gram)
            if attempt and squares[0] > 0.25:
                step, back = ((axes * squares**power) @ adjoint(axes) for power in (-0.5, 0.5))
                coordinates = None if coordinates is None else back @ coordinates
                return block @ backend.put(step.astype(dtype)), coordinates
            # Strongest first: a dominant direction, and its large rounding, stays in one column.
            squares, axes = squares[::-1][:count], axes[:, ::-1][:, :count]
            least = 1e-14 * squares[0] + max(float(np.finfo(dtype).tiny) ** 2, TINY)
            block = block @ backend.put((axes / np.maximum(squares, least) ** 0.5).astype(dtype))
            if attempt:
                # Once the iteration has found an invariant subspace, this grows into a new start.
                noise = backend.random(self.rng, block.shape, dtype)
                block += noise * (epsilon(dtype) / 2 / self.size**0.5)
            if attempt or removed is None or not squares[0] + float(removed) < SPREAD * squares[-1]:
                self._project(block, known)
                coordinates = None
            elif squares[-1] > least:
                coordinates = adjoint(axes * squares**0.5)
                if dtype != gram.dtype or squares[0] < EVEN * squares[-1]:
                    return block, coordinates
        raise RouteError("the Krylov basis could not be extended")
