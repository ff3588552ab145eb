"""A `Stored` matrix as a source of blocks."""

from collections.abc import Iterator

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends.sparse import Sparse
from gpusvd.operands.source import Source
from gpusvd.operands.stored import MOST_BLOCK_BYTES, Stored

# While reading sets a pass's time, more vectors cost little and save passes.
SLOW_WIDTH = 64


def slow_width(usual: int, columns: int, block_bytes: int = MOST_BLOCK_BYTES) -> int:
    """How many vectors to multiply by a matrix that is slow to read."""
    # The basis has about 12 times as many. It should take the room of two blocks at most.
    fitting = min(block_bytes // (48 * columns), columns // 16)
    return max(usual, min(SLOW_WIDTH, fitting // 16 * 16))


class FileSource(Source):
    """Every pass reads the file again."""

    array: Stored
    is_slow = True
    can_transpose = False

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
        usual = super().krylov_width()
        if self.backend.queues_work:
            return usual
        return slow_width(usual, self.shape[1], self.array.block_bytes)
