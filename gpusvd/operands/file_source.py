"""A `Stored` matrix as a source of blocks."""

from collections.abc import Iterator

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends.sparse import Sparse
from gpusvd.operands.source import Source
from gpusvd.operands.stored import Stored


class FileSource(Source):
    """Every pass reads the file again."""

    array: Stored
    is_slow = True
    can_transpose = False

    @property
    def is_sparse(self) -> bool:  # type: ignore[override]
        return self.array.stored is not None

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        for rows, block in self.array.ahead():
            if self.is_sparse:
                yield rows, Sparse(block)
                continue
            for part, there in self.backend.stream(block):
                yield slice(rows.start + part.start, rows.start + part.stop), there

    def sample(self, count: int) -> Array:
        runs = self.array.samples(count)
        return np.concatenate([r.toarray() for r in runs] if self.is_sparse else runs)
