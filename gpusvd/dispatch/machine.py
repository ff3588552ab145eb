"""What the planner knows of the hardware.

The rates are nominal, not measured, so that a plan, and with it the result's bits, is the same
from run to run. They only have to rank the routes.
"""

import math
from typing import NamedTuple

from gpusvd.arrays import Array
from gpusvd.backends import cuda
from gpusvd_kernels import pool


class Processor(NamedTuple):
    """The CPU or a CUDA device."""

    backend: str
    #: Of matrix products, in floating-point operations per second.
    single_rate: float
    double_rate: float
    #: Bytes per second from its own memory, and from the host's.
    bandwidth: float
    link: float
    #: How many times slower than on two CPU cores its factorizations are, relative to products.
    factorization_penalty: float
    #: Seconds of Python and launch overhead for one step of a solver.
    step_seconds: float
    free_bytes: float
    threads: int = 1


def cpu(threads: int, free_bytes: float) -> Processor:
    """A CPU of current design. LAPACK and memory gain less from more threads than products do."""
    rate, bandwidth = 80e9 * threads, 15e9 * threads**0.7
    penalty = (threads / 2) ** 0.5
    return Processor("cpu", 2 * rate, rate, bandwidth, math.inf, penalty, 3e-4, free_bytes, threads)


#: Stands for this machine in small jobs, where looking at it would take longer than the work.
ANY_CPU = cpu(2, math.inf)


def this_cpu() -> Processor:
    """The CPU, with the threads and memory that this process can use now."""
    import psutil

    return cpu(pool.thread_count(), psutil.virtual_memory().available)


def gpu(card: cuda.Card) -> Processor:
    """A CUDA device."""
    rate = 300e9 * card.multiprocessors
    bandwidth = 8e9 * card.multiprocessors
    double = rate / card.float64_penalty
    # Factorizations wait on memory, so they lose less than products on a card with slow float64.
    penalty = max(1.0, 16 / card.float64_penalty)
    return Processor("cuda", rate, double, bandwidth, 10e9, penalty, 1e-3, card.free_bytes)


def this_gpu(like: Array | None) -> Processor:
    """The device of `like`, or the current one. Raises `BackendError` if CUDA does not work."""
    return gpu(cuda.Cuda(like).card())
