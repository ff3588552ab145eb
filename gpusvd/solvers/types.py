"""What a solver is asked for, and what it gives back."""

import math
from typing import Literal, NamedTuple

from gpusvd.arrays import Array
from gpusvd.backends import Backend, move

Which = Literal["largest", "smallest", "magnitude"]
#: Where a solver's products start: in the data's own precision, or in the one named.
Precision = Literal["own", "single", "double"]


class Pace(NamedTuple):
    """How an iteration is to run."""

    #: How many vectors a pass multiplies.
    width: int = 8
    #: Whether to hold the centred matrix as one array.
    holds: bool = False
    #: How many of the products A·q to keep, to make U from.
    kept: int = 0
    #: The highest degree of a polynomial of the matrix that may be searched instead.
    degree: int = 1


class Goal(NamedTuple):
    """The part of a decomposition that is wanted, and how accurately."""

    #: How many leading values; None for a full decomposition, which has the stricter contract.
    k: int | None = None
    #: Of the leading k, keep only as many as hold this share of the squared norm.
    share: float | None = None
    left: bool = True
    right: bool = True
    full_matrices: bool = False
    which: Which = "largest"
    #: For a stack given to `eigh`: "L" or "U" to read only that triangle.
    triangle: str | None = None
    #: Whether small values are wanted to relative accuracy, as `method="jacobi"` promises.
    relative: bool = False
    #: The relative part of the contract for leading values.
    tol: float = 0.0
    seed: int | None = 0
    #: What the next route would cost, in passes of an iteration. Infinite if there is none.
    patience: float = math.inf
    #: What one such pass is taken to cost, in flops.
    step_work: float = math.inf
    precision: Precision = "own"
    pace: Pace = Pace()

    @property
    def is_last(self) -> bool:
        """Whether no route is left to hand over to."""
        return math.isinf(self.patience)


class Misfit(NamedTuple):
    """What an iteration expects the residuals of its vectors to be: directions·weights."""

    vectors: Array
    #: A few orthonormal columns.
    directions: Array
    weights: Array

    def of(self, backend: Backend, vectors: Array) -> Misfit:
        """The same for combinations of its vectors."""
        return Misfit(vectors, self.directions, self.weights @ backend.inner(self.vectors, vectors))


class Solution(NamedTuple):
    """A ≈ left·diag(values)·rightᴴ. Eigenvectors are `right`; what is not wanted may be None."""

    left: Array | None
    values: Array
    right: Array | None
    #: Filled in by the check; see `Report.residual`.
    residual: float = math.nan

    def on(self, backend: Backend) -> Solution:
        """The same, in a backend's memory."""
        left, values, right = (None if a is None else move(a, backend) for a in self[:3])
        return Solution(left, values, right, self.residual)

    def select(self, columns: slice | Array) -> Solution:
        """Some of the values, with their vectors."""
        left, right = (None if v is None else v[..., columns] for v in (self.left, self.right))
        return Solution(left, self.values[..., columns], right, self.residual)


class Cut(Solution):
    """The leading part of a whole decomposition. A copy by `_replace` forgets the other values."""

    others: Array | None = None


class Ranked(Solution):
    """A solution with a numerical rank: the matrix's for `lstsq`, the eigenvectors' for `eig`."""

    rank: int

    @classmethod
    def of(cls, found: Solution, rank: int) -> Ranked:
        """A solution and its rank together."""
        ranked = cls(*found)
        ranked.rank = rank
        return ranked

    def on(self, backend: Backend) -> Ranked:
        return self.of(super().on(backend), self.rank)
