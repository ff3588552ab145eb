"""The host memory that a call takes. This imports nothing of gpusvd, so it suits any revision."""

import ctypes
import gc
import sys
import threading
import tracemalloc
from collections.abc import Callable

import psutil

SAMPLE_SECONDS = 0.001


def peak_bytes(call: Callable[[], object]) -> int:
    """The most that a call holds at once, its result included.

    Tracing is exact, but blind to what LAPACK's wrappers and PyTorch allocate. The resident size
    sees everything, but can only be sampled. So the larger of the two is taken.
    """
    process, done, was_tracing = psutil.Process(), threading.Event(), tracemalloc.is_tracing()
    _return_free_memory()
    sizes = [process.memory_info().rss] * 2

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            sizes[1] = max(sizes[1], process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        _result = call()
        traced, resident = tracemalloc.get_traced_memory()[1] - before, process.memory_info().rss
    finally:
        done.set()
        sampler.join()
        if not was_tracing:
            tracemalloc.stop()
    return int(max(traced, max(sizes[1], resident) - sizes[0]))


def _return_free_memory() -> None:
    """Memory that the allocator has kept would be used again without the process growing."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
