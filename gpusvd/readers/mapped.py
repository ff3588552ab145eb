"""Rows of a memory map, copied out a block at a time so that the process does not grow."""

import mmap
from collections.abc import Callable

import numpy as np

from gpusvd.arrays import Array
from gpusvd.operands.stored import Stored


class Mapped(Stored):
    """`open_map` is called for each block. A map made anew notices a file that has shrunk."""

    def __init__(self, name: str, open_map: Callable[[], Array], travels: bool = True) -> None:
        array = open_map()
        super().__init__(name, array.shape, array.dtype)
        self.open_map, self.travels = open_map, travels

    def _read(self, rows: slice) -> Array:
        array = self.open_map()
        block = np.array(array[rows], self.dtype, order="K")
        if (pages := shared_pages(array)) is not None:
            pages.madvise(mmap.MADV_DONTNEED)
        return block


def shared_pages(array: Array) -> mmap.mmap | None:
    """An array's memory map, unless it is private: dropping its pages would then lose changes."""
    if not isinstance(array, np.memmap) or array.mode == "c" or not hasattr(mmap, "MADV_DONTNEED"):
        return None
    base = array.base
    while isinstance(base, np.ndarray):
        base = base.base
    return base if isinstance(base, mmap.mmap) else None


def should_stream(array: Array, budget: float) -> bool:
    """Whether to read a mapped matrix by blocks. A wide one is better used as its transpose."""
    return bool(array.ndim == 2 and len(array) >= array.shape[1] and array.nbytes > budget / 2)
