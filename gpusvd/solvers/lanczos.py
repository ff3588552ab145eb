"""A block Lanczos factorization of a Hermitian operator, with full re-orthogonalisation."""

from collections.abc import Callable

import numpy as np

from gpusvd.arrays import TINY, Array, adjoint, squared
from gpusvd.backends import Backend
from gpusvd.errors import RouteError

Operator = Callable[[Array], Array]


class Lanczos:
    """apply(Q) = Q·H + Q₊·B·Eᴴ: the basis Q, its next block Q₊, and E picking Q's last block.

    Q is kept orthogonal to the columns of `locked`. All is in double precision, whatever
    precision `apply` works in.
    """

    def __init__(
        self,
        backend: Backend,
        apply: Operator,
        locked: Array,
        start: Array,
        capacity: int,
        rng: np.random.Generator,
    ) -> None:
        self.backend, self.apply, self.rng = backend, apply, rng
        self.size, self.first = locked.shape
        self.width = start.shape[1]
        self.used = 0
        self._allocate(locked, capacity)
        self._append(start - locked @ (adjoint(locked) @ start))

    def _allocate(self, columns: Array, capacity: int) -> None:
        xp, room = self.backend.xp, self.size - self.first
        # A basis that would nearly span the space may as well do so: it then needs no restart.
        self.capacity = room if capacity + self.width >= room else capacity
        shape = (self.size, self.first + min(room, self.capacity + self.width))
        self.columns = xp.empty(shape, columns.dtype, order="F")
        self.columns[:, : columns.shape[1]] = columns
        self.projected = xp.zeros((self.capacity, self.capacity), columns.dtype)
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

    def step(self) -> None:
        """Take the next block into Q."""
        start, stop = self.used, self.used + self.following
        known = self.columns[:, : self.first + stop]
        image = self.apply(known[:, self.first + start :]).astype(known.dtype, copy=False)
        self.image_squares[start:stop] = squared(image).sum(axis=0)
        weights = self.backend.matmul(adjoint(known), image)
        image = image - self.backend.matmul(known, weights)
        self.projected[:stop, start:stop] = weights[self.first :]
        self.projected[start:stop, :start] = adjoint(weights[self.first : self.first + start])
        self.used = stop
        self.coupling = adjoint(self._append(image)) @ image

    def ritz(self) -> tuple[Array, Array, Array, Array]:
        """Ritz values, their vectors' coordinates in Q, residual norms, and rounding scales."""
        values, weights = self.backend.eigh(self.projected[: self.used, : self.used])
        residuals = squared(self.coupling @ weights[-self.coupling.shape[1] :]).sum(axis=0) ** 0.5
        return (
            values,
            weights,
            residuals,
            (self.image_squares[: self.used] @ squared(weights)) ** 0.5,
        )

    def combine(self, weights: Array) -> Array:
        """The vectors with these coordinates in Q."""
        return self.backend.matmul(self.columns[:, self.first : self.first + self.used], weights)

    def restart(self, values: Array, weights: Array, capacity: int) -> None:
        """Shrink Q to some of its Ritz vectors."""
        xp, end, kept = self.backend.xp, self.first + self.used, len(values)
        image_squares = self.image_squares[: self.used] @ squared(weights)
        following = self.columns[:, end : end + self.following]
        parts = [self.columns[:, : self.first], self.combine(weights), following]
        self._allocate(xp.concatenate(parts, axis=1), capacity)
        self.projected[:kept, :kept] = xp.diag(values)
        self.image_squares[:kept] = image_squares
        self.used = kept

    def _append(self, block: Array) -> Array:
        """Make Q₊ from a block that has been projected off the known columns once."""
        end = self.first + self.used
        self.following = min(self.width, self.size - end)
        block = (
            self._orthonormalise(block, self.columns[:, :end]) if self.following else block[:, :0]
        )
        self.columns[:, end : end + self.following] = block
        return block

    def _orthonormalise(self, block: Array, known: Array) -> Array:
        backend, count = self.backend, self.following
        for attempt in range(12):
            # The matrix is tiny, and a decision hangs on it, so the host does this on any backend.
            gram = backend.get(adjoint(block) @ block)
            if not np.isfinite(gram).all():
                break
            squares, axes = np.linalg.eigh(gram)
            if attempt and squares[0] > 0.25:
                return block @ backend.put((axes / squares**0.5) @ adjoint(axes))
            # Strongest first: a dominant direction, and its large rounding, stays in one column.
            squares, axes = squares[::-1][:count], axes[:, ::-1][:, :count]
            block = block @ backend.put(
                axes / np.maximum(squares, 1e-14 * squares[0] + TINY) ** 0.5
            )
            if attempt:
                # Once the iteration has found an invariant subspace, this grows into a new start.
                block += backend.random(self.rng, block.shape, block.dtype) * (
                    1e-16 / self.size**0.5
                )
            block = block - backend.matmul(known, backend.matmul(adjoint(known), block))
        raise RouteError("the Krylov basis could not be extended")
