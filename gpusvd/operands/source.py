"""Where an operand's row blocks come from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from gpusvd.arrays import Array, DType
from gpusvd.backends import Backend
from gpusvd.operands.inputs import Names

LEAST_SPARE_BYTES = 1 << 24


class Source(ABC):
    """Row blocks on one backend. A new kind of input extends this and nothing else."""

    #: What a solver should take at most beyond its result, in bytes.
    spare_bytes = math.inf
    #: Whether fetching the blocks takes longer than a pass's arithmetic.
    is_slow = False
    #: If not, a wide matrix is solved as it is, and `transposed` is never called.
    can_transpose = True
    is_sparse = False

    def __init__(
        self, backend: Backend, array: Array, dtype: DType, names: Names | None = None
    ) -> None:
        """`dtype` is the type to compute in; blocks may be stored in a narrower one."""
        self.backend, self.array, self.dtype, self.names = backend, array, dtype, names
        self.shape: tuple[int, ...] = array.shape

    @abstractmethod
    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Each block with the rows that it covers, in order. One is valid until the next comes."""

    @abstractmethod
    def sample(self, count: int) -> Array:
        """About `count` rows from all over the matrix, on the host."""

    def transposed(self) -> Source:
        """The source of the transpose."""
        return type(self)(self.backend, self.array.T, self.dtype)


class Dense(Source):
    """An array in the backend's memory. It is one block, which the backend shares out."""

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        yield slice(0, len(self.array)), self.array

    def sample(self, count: int) -> Array:
        return self.backend.get(spread_rows(self.array, count))


class SparseSource(Dense):
    """A `Sparse` matrix, which is one block too."""

    is_sparse = True

    def __init__(
        self, backend: Backend, array: Array, dtype: DType, names: Names | None = None
    ) -> None:
        super().__init__(backend, array, dtype, names)
        self.spare_bytes = spare_bytes(array.stored, array.itemsize)

    def sample(self, count: int) -> Array:
        # Zero is centre enough for the other columns, and subtracting it fills nothing in.
        columns, dense = self.array.offset
        rows = spread_rows(dense, count)
        sample = np.zeros((len(rows), self.shape[1]), dense.dtype)
        sample[:, columns] = rows
        return sample


def spread_rows(array: Array, count: int) -> Array:
    """About `count` rows, evenly spaced."""
    # An odd step does not fall in with alternating rows.
    return array[:: len(array) // count | 1]


def spare_bytes(entries: int, itemsize: int) -> float:
    """What a solver should take on a sparse matrix: half its size, unless that is little."""
    return max(entries * (itemsize + 4) / 2, LEAST_SPARE_BYTES)
