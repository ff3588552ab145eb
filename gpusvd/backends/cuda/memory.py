"""The card's memory: what is free, how a route shares it out, and a cap on what it may take."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

# The work on a block, and the two buffers that it arrives in, take up to this many slabs.
SLABS = 8
LEAST_SLAB_BYTES = 1 << 15
# What CuPy's pool may keep for later when the caller's arrays are not CuPy's.
IDLE_BYTES = 1 << 30


class Room(NamedTuple):
    """How a route uses the card's memory, beside the solver's own arrays."""

    #: The size of a block. The work on one takes a few arrays of this size.
    slab_bytes: int = 1 << 28
    #: How much of a host matrix stays on the card between passes.
    kept_bytes: float = math.inf
    #: How many vectors an iteration multiplies at a time.
    width: int = 32


def usual_slab_bytes(budget: float) -> int:
    """Slabs as large as is useful, if the work on one takes no more than half the budget."""
    return int(max(min(Room().slab_bytes, budget / (2 * SLABS)), LEAST_SLAB_BYTES))


def free_bytes() -> int:
    """What can still be allocated on the current card."""
    import cupy

    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    if limit := pool.get_limit():
        free = min(free, limit - pool.used_bytes())
    return max(int(free), 0)


def is_out_of_memory(error: Exception) -> bool:
    """Whether CuPy's pool, or a CUDA library that allocates for itself, found no memory."""
    signs = ("ALLOC_FAILED", "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def release(index: int | None) -> None:
    """Give much idle memory back to the driver, where other libraries can have it."""
    import cupy

    with cupy.cuda.Device(index):
        if (pool := cupy.get_default_memory_pool()).free_bytes() > IDLE_BYTES:
            pool.free_all_blocks()


class Cap:
    """Holds the use of the current card's pool to a budget above what it is now."""

    def __init__(self, budget: float) -> None:
        import cupy

        self.cuda, self.pool = cupy.cuda, cupy.get_default_memory_pool()
        self.start, self.budget, self.outer = (
            self.pool.used_bytes(),
            budget,
            cupy.cuda.get_allocator(),
        )
        #: The most of the budget that has been in use at once.
        self.peak = 0

    def enforced(self) -> AbstractContextManager[Any]:
        """The context in which this thread's allocations beyond the budget are refused."""
        context: AbstractContextManager[Any] = self.cuda.using_allocator(self._allocate)
        return context

    def _allocate(self, size: int) -> Any:
        if (taken := self.pool.used_bytes() + size - self.start) > self.budget:
            raise MemoryError("the memory budget is spent")
        self.peak = max(self.peak, taken)
        return self.outer(size)


def peak_bytes(call: Callable[[], object]) -> int:
    """The most that a call holds at once in the current card's pool."""
    with (cap := Cap(math.inf)).enforced():
        call()
    return cap.peak
