"""The cost model: the time and memory that each method would take.

Work is counted in flops of a matrix product. Factorizations run far below that rate, so their
constants are measured equivalents, not operation counts.
"""

import math
from typing import NamedTuple

from gpusvd.arrays import epsilon
from gpusvd.dispatch.machine import Processor
from gpusvd.dispatch.request import Request
from gpusvd.solvers import gram, krylov

# Times n³, with and without vectors.
SVD_WORK = {True: 30, False: 16}
EIGH_WORK = {True: 12, False: 7}
# Panels of a factorization run at memory speed: this many flops' worth per entry.
PANEL_WORK = 3000


class Cost(NamedTuple):
    """Seconds, and bytes beyond the input."""

    seconds: float
    memory: int


class Model:
    """The costs of one request on one processor, for the matrix turned tall: m ≥ n."""

    def __init__(self, request: Request, processor: Processor) -> None:
        self.request, self.processor, self.goal = request, processor, request.goal
        *stack, rows, columns = request.shape
        self.members, self.m, self.n = math.prod(stack), max(rows, columns), min(rows, columns)
        self.k = self.goal.k or self.n
        self.long_vectors = self.goal.left if rows >= columns else self.goal.right
        parts = 2 if request.dtype.kind == "c" else 1
        self.size, self.wide_size = request.dtype.itemsize, 8 * parts
        self.double_rate = processor.double_rate / parts**2
        single = epsilon(request.dtype) > 1e-10
        self.rate = processor.single_rate / parts**2 if single else self.double_rate
        self.width = 32 if processor.backend == "cuda" else 16 if self.size == 4 else 8
        self.input_bytes = math.prod(request.shape) * request.itemsize

    def cost(self, method: str) -> Cost:
        """A method's cost, with the transfer of the input if it lives elsewhere."""
        seconds, memory = getattr(self, f"_{method}")()
        if self.goal.full_matrices and method != "direct":
            seconds += self._factorization(8 * self.m**2 * self.n, self.rate) * (self.m > self.n)
            memory += 2 * self.m**2 * self.size
        if self.request.on_device != (self.processor.backend == "cuda"):
            seconds += self.input_bytes / self.processor.link
            memory += self.input_bytes
        return Cost(seconds, int(memory))

    def iteration_seconds(self) -> float:
        """One step of the randomized solver."""
        products = 2 if self.request.task == "svd" else 1
        return self._step(self._pass(2 * products * self.width * 1.25))

    def _pass(self, flops_per_entry: float) -> float:
        reading = self.input_bytes / self.processor.bandwidth
        return max(reading, self.m * self.n * flops_per_entry / self.rate) + reading / 4

    def _factorization(self, work: float, rate: float) -> float:
        return work * self.processor.factorization_penalty / rate

    def _step(self, product_seconds: float) -> float:
        basis = min(self.n, krylov.basis_size(self.k, self.width))
        work = 12 * self.n * basis * self.width + basis**3
        return product_seconds + work / self.double_rate + self.processor.step_seconds

    def _steps(self) -> float:
        """For a decaying spectrum. On a flat one the solver may hand over."""
        return 9 + 2.2 * self.k / self.width

    def _direct(self) -> tuple[float, float]:
        m, n, leading = self.m, self.n, self.goal.k is not None and self.members == 1
        vectors = self.goal.right or leading
        rate, size = (self.double_rate, self.wide_size) if leading else (self.rate, self.size)
        panels = m * n * min(PANEL_WORK, 40 * n) * (1 + self.long_vectors) / 2
        if self.request.task == "eigh":
            work, entries = EIGH_WORK[vectors] * n**3 + panels, (4 if vectors else 1) * n * n
        else:
            long = m * m if self.goal.full_matrices else m * n * self.long_vectors
            work = SVD_WORK[vectors] * n**3 + (m - n) * (6 * n * n + 10 * long * n / m) + panels
            by_blocks = leading and not self.long_vectors
            entries = (0 if by_blocks else 2 * m * n) + long + 8 * n * n * vectors
        overhead = self.processor.step_seconds * (2 if leading else 0.2)
        return self._factorization(
            work, rate
        ) * self.members + overhead, entries * size * self.members

    def _gram(self) -> tuple[float, float]:
        m, n, k = self.m, self.n, self.k
        seconds = self._pass(1.15 * n + 40) + self.processor.step_seconds
        memory = (4 + min(self.processor.threads, 4)) * n * n * self.wide_size
        if self.long_vectors and k == n:
            seconds += self._factorization(EIGH_WORK[True] * n**3 + n * n * PANEL_WORK, self.rate)
        elif n >= gram.ITERATE_FROM and k <= n // 16:
            seconds += 2 * self._steps() * self._step(n * n * 8 / self.processor.bandwidth)
        else:
            work = EIGH_WORK[k > n // 8] * n**3 + n * n * PANEL_WORK / 2
            seconds += self._factorization(work, self.double_rate)
        if self.long_vectors:
            return seconds + self._finish(), memory + self._finish_memory()
        if self.goal.k is None:  # all values, to the full contract, usually take a second pass
            seconds += (3 * m * n * n + 4 * n**3) / self.double_rate
        return seconds, memory

    def _randomized(self) -> tuple[float, float]:
        basis = min(self.n, krylov.basis_size(self.k, self.width))
        memory = (2 * self.n + 4 * basis) * basis * self.wide_size + self._finish_memory()
        seconds = self._pass(4) + self._steps() * self.iteration_seconds() + self._finish()
        return seconds, memory

    def _finish(self) -> float:
        """Forming U and checking the result."""
        m, k = self.m, self.k
        small = 3 * m * k * k / self.rate + (3 * k**3 + 1500 * k * k) / self.double_rate
        return self._pass(2 * k) + 2 * self._pass(16) + small + 2 * self.processor.step_seconds

    def _finish_memory(self) -> float:
        copies = 1 if self.goal.k is None else 3
        return (copies * self.m * self.size + 4 * self.n * self.wide_size) * self.k
