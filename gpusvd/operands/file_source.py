"""A `Stored` matrix as a source of blocks."""

import math
from collections.abc import Iterator

import numpy as np

from gpusvd.arrays import Array, DType
from gpusvd.backends import Backend
from gpusvd.backends.sparse import Sparse
from gpusvd.operands.inputs import Names
from gpusvd.operands.source import Source
from gpusvd.operands.stored import MOST_BLOCK_BYTES, Stored

# While reading sets a pass's time, more vectors cost little and save passes.
SLOW_WIDTH = 64


def slow_width(usual: int, columns: int, block_bytes: int = MOST_BLOCK_BYTES) -> int:
    """How many vectors to multiply by a matrix that is slow to read."""
    # The basis has about 12 times as many. It should take the room of two blocks at most.
    fitting = min(block_bytes // (48 * columns), columns // 16)
    return max(usual, min(SLOW_WIDTH, fitting // 16 * 16))


class FileSource:
    """Every pass reads the file again."""

    spare_bytes = math.inf
    is_slow = True
    can_transpose = False

    def __init__(
        self, backend: Backend, array: Stored, dtype: DType, names: Names | None = None
    ) -> None:
        self.backend, self.array, self.dtype, self.names = backend, array, dtype, names
        self.shape = array.shape

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        for rows, block in self.array.ahead():
            if self.array.stored is not None:
                yield rows, Sparse(block)
                continue
            for part, there in self.backend.stream(block):
                yield slice(rows.start + part.start, rows.start + part.stop), there

    def sample(self, count: int) -> Array:
        runs = self.array.samples(count)
        return np.concatenate(runs if self.array.stored is None else [r.toarray() for r in runs])

    def krylov_width(self) -> int:
        usual = self.backend.krylov_width(self.dtype)
        if self.backend.queues_work:
            return usual
        return slow_width(usual, self.shape[1], self.array.block_bytes)

    def transposed(self) -> Source:
        raise NotImplementedError("see `can_transpose`")
