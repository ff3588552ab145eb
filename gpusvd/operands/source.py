"""Where an operand's row blocks come from."""

from collections.abc import Iterator
from typing import Protocol

from gpusvd.arrays import Array, DType
from gpusvd.backends import Backend
from gpusvd.operands.inputs import Names


class Source(Protocol):
    """Row blocks on one backend. A new kind of input implements this and nothing else."""

    backend: Backend
    shape: tuple[int, ...]
    #: The type to compute in; blocks may be stored in a narrower one.
    dtype: DType
    names: Names | None

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Each block with the rows that it covers, always in the same order."""

    def sample(self, count: int) -> Array:
        """About `count` rows from all over the matrix."""

    def transposed(self) -> "Source":
        """The source of the transpose."""


class Dense:
    """An array in the backend's memory. It is one block, which the backend shares out."""

    def __init__(
        self, backend: Backend, array: Array, dtype: DType, names: Names | None = None
    ) -> None:
        self.backend, self.array, self.dtype, self.names = backend, array, dtype, names
        self.shape: tuple[int, ...] = array.shape

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        yield slice(0, len(self.array)), self.array

    def sample(self, count: int) -> Array:
        # An odd step does not fall in with alternating rows.
        return self.array[:: len(self.array) // count | 1]

    def transposed(self) -> "Dense":
        return Dense(self.backend, self.array.T, self.dtype)
