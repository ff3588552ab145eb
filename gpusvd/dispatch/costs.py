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

# Factors of n³ and n², with and without vectors.
SVD_WORK = {True: (24, 9000), False: (14, 3000)}
EIGH_WORK = {True: (10, 5000), False: (6, 2500)}
# Factors of n² and n for each row of a tall matrix beyond the n-th, with and without U.
QR_WORK = {True: (20, 3000), False: (8, 1600)}
# How many components a share of the variance is taken to need.
SHARE_GUESS = 64


class Cost(NamedTuple):
    """Seconds, and bytes beyond the input."""

    seconds: float
    memory: int


class Model:
    """The costs of one request on one processor, for the matrix turned tall: m ≥ n."""

    def __init__(self, request: Request, processor: Processor) -> None:
        self.request, self.processor, self.goal = request, processor, request.goal
        *stack, rows, columns = request.shape
        self.members = math.prod(stack)
        self.n, self.m = sorted((max(rows, 1), max(columns, 1)))
        self.k = (self.goal.k or self.n) if self.goal.share is None else min(self.n, SHARE_GUESS)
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
        if self.goal.full_matrices and self.m > self.n:
            # Only LAPACK's QR completes a basis, so the other methods pay for that on top.
            work = 4 * self.m**2 * self.n + self._cubic(QR_WORK[True]) * self.m / self.n * (
                method != "direct"
            )
            seconds += self._factorization(work, self.rate) * self.members
            memory += 2 * self.m**2 * self.wide_size * (method != "direct")
        if self.request.center or self.request.scale:
            memory += 16 * self.request.shape[-1] * self.wide_size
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

    def _cubic(self, factors: tuple[int, int]) -> float:
        return (factors[0] * self.n + factors[1]) * self.n**2

    def _step(self, product_seconds: float) -> float:
        basis = min(self.n, krylov.basis_size(self.k, self.width))
        work = 32 * self.n * basis * self.width + basis**3
        return product_seconds + work / self.double_rate + self.processor.step_seconds

    def _direct(self) -> tuple[float, float]:
        m, n, leading = self.m, self.n, self.goal.k is not None and self.members == 1
        vectors = self.goal.right or leading
        by_blocks = leading and not self.long_vectors and m >= 2 * n
        in_double = by_blocks or (leading and self.request.task == "eigh")
        rate, size = (self.double_rate, self.wide_size) if in_double else (self.rate, self.size)
        if self.request.task == "eigh":
            work, entries = self._cubic(EIGH_WORK[vectors]), (4 if vectors else 1) * n * n
        else:
            with_u = vectors and not by_blocks
            work = self._cubic(SVD_WORK[vectors]) + self._cubic(QR_WORK[with_u]) * (m - n) / n
            entries = (0 if by_blocks else 2 * m * n) + (8 * n * n) * vectors
            entries += m * m if self.goal.full_matrices else m * n * with_u
        overhead = self.processor.step_seconds * (1 if leading else 0.3)
        seconds = self._factorization(work, rate) * self.members + overhead
        return seconds, entries * size * self.members

    def _gram(self) -> tuple[float, float]:
        m, n, k = self.m, self.n, self.k
        seconds = self._pass(1.25 * n + 100) + 2 * self.processor.step_seconds
        memory = (4 + min(self.processor.threads, 4)) * n * n * self.wide_size
        if gram.iterates(n, self.goal.k or n):
            seconds += krylov.usual_steps(self.k, self.width) * self._step(
                n * n * 16 / self.processor.bandwidth
            )
        else:
            rate = self.rate if self.long_vectors and k == n else self.double_rate
            seconds += self._factorization(
                self._cubic(EIGH_WORK[(self.goal.k or n) > n // 8]), rate
            )
        if self.long_vectors:
            return seconds + self._finish(), memory + self._finish_memory()
        # The last values of a square matrix are small, and values alone have the full contract.
        if k == n and (m < 1.1 * n or (self.goal.k is None and m < 4 * n)):
            seconds += self._factorization(self._cubic(SVD_WORK[True]), self.double_rate)
        return seconds, memory

    def _randomized(self) -> tuple[float, float]:
        basis = min(self.n, krylov.basis_size(self.k, self.width))
        memory = (2 * self.n + 4 * basis) * basis * self.wide_size + self._finish_memory()
        seconds = (
            self._pass(4)
            + krylov.usual_steps(self.k, self.width) * self.iteration_seconds()
            + self._finish()
        )
        return seconds, memory

    def _finish(self) -> float:
        """Forming U and checking the result."""
        m, k = self.m, self.k
        small = 3 * m * k * k / self.rate + k**3 / self.rate + 8000 * k * k / self.double_rate
        return self._pass(2 * k) + 2 * self._pass(16) + small + self.processor.step_seconds

    def _finish_memory(self) -> float:
        copies = 1 if self.goal.k is None else 3
        return (copies * self.m * self.size + 4 * self.n * self.wide_size) * self.k
