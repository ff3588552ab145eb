"""What the planner knows of the hardware.

The CPU's rates are nominal, not measured, so that a plan, and with it the result's bits, is the
same from run to run. They only have to rank the routes. A card's rates come from the card.
"""

import math
from typing import NamedTuple

from gpusvd import limits
from gpusvd.backends import cuda
from gpusvd_kernels import pool


class Processor(NamedTuple):
    """The CPU or a CUDA device."""

    backend: str
    #: Of matrix products, in floating-point operations per second.
    single_rate: float
    double_rate: float
    #: Bytes per second from its own memory, and between a card and pageable host memory.
    bandwidth: float
    link: float
    #: How many times slower than on two CPU cores its factorizations are, relative to products.
    factorization_penalty: float
    #: Seconds of Python and launch overhead for one step of a solver.
    step_seconds: float
    free_bytes: float
    threads: int = 1
    #: Which card it is.
    card: int | None = None


def cpu(threads: int, free_bytes: float) -> Processor:
    """A CPU of current design. LAPACK and memory gain less from more threads than products do."""
    rate, bandwidth = 80e9 * threads, 15e9 * threads**0.7
    penalty = (threads / 2) ** 0.5
    return Processor("cpu", 2 * rate, rate, bandwidth, 10e9, penalty, 3e-4, free_bytes, threads)


#: Stands for this machine in small jobs, where looking at it would take longer than the work.
ANY_CPU = cpu(2, math.inf)


def this_cpu() -> Processor:
    """The CPU, with the threads and memory that this process can use now."""
    return cpu(pool.thread_count(), limits.free_bytes())


def gpu(card: cuda.Card, threads: int) -> Processor:
    """A card, which this many host threads feed."""
    rate, bandwidth = 0.7 * card.single_rate, 0.8 * card.bandwidth
    # Host data is copied to pinned memory first.
    link = min(card.link, 6e9 * threads**0.8)
    double, free = rate / card.float64_penalty, card.free_bytes
    return Processor("cuda", rate, double, bandwidth, link, 2, 1e-3, free, card=card.number)


def this_gpu(index: int | None) -> Processor:
    """A card, or else the current one. Raises `BackendError` if it does not work."""
    return gpu(cuda.Cuda(index).card(), pool.thread_count())
