"""The cost model: the time and memory that each method would take.

Work is counted in flops of a matrix product. Factorizations run far below that rate, so their
constants are measured equivalents, not operation counts.
"""

import math
from typing import NamedTuple

from gpusvd.arrays import epsilon
from gpusvd.backends import CPU, completion, sparse_gram
from gpusvd.backends.cpu import KERNEL_ENTRIES
from gpusvd.backends.cuda import Room
from gpusvd.backends.lapack import SCIPY_WORK
from gpusvd.backends.sparse import is_large_job
from gpusvd.dispatch.machine import Processor
from gpusvd.dispatch.pacing import copied_bytes, pace_for
from gpusvd.dispatch.request import Request
from gpusvd.operands.source import spare_bytes
from gpusvd.operands.stored import BLOCKS_HELD
from gpusvd.solvers import check, direct, gram, krylov, refinement
from gpusvd.solvers.types import Pace, Precision

# Factors of n³ and n², with and without vectors.
SVD_WORK = {True: (24, 9000), False: (14, 3000)}
EIGH_WORK = {True: (10, 5000), False: (6, 2500)}
# Complex data slows gram's factorizations this many times as much as it slows LAPACK's SVD.
COMPLEX_GRAM = 2.5
# For each entry of the eigenvectors, if only a few are computed.
PART_WORK = 20_000
# Factors of n² and n for each row of a tall matrix beyond the n-th, with and without U.
QR_WORK = {True: (11, 2000), False: (4, 1000)}
# How many times longer the QR in NumPy's SVD takes.
SLOW_QR = 1.6
# The factor of n² for making U orthonormal where a square matrix's last values are small.
SQUARE_FINISH = 6000
# The stacked kernels' factors of n³, with and without vectors.
LANE_WORK = {True: 115, False: 75}
# What the planner charges for using them, so that a small job never waits for Numba.
NUMBA_SECONDS = 0.004
# What one call of LAPACK costs at least, with its check, in flops.
MEMBER_WORK = 250_000
# What the results and the check of a slab of members take, in copies of it.
SLAB_COPIES = 8
# On a small complex matrix it takes this share of what four times the arithmetic would.
COMPLEX_MEMBER = 0.65
# The time of the kernels' Gram matrix of 8-bit data, as a share of that in double precision.
BYTE_SHARE = 0.3
# How many times slower than a matrix product the sparse products run.
SPARSE_PENALTY = 3
LEAST_SPARSE_WIDTH = 8
# For each row of a tall sparse matrix: its bounds, its count, and its share of the centring.
# A complex matrix also has some copies of its product with four vectors.
LINE_BYTES, COMPLEX_LINE_BYTES = 30, 260
# What a LinearOperator costs is unknown; it is taken for a sparse matrix with rows this long.
OPERATOR_ENTRIES = 100
# Bytes per second of a product with one vector. In a PCA it has one thread, and is slower.
CACHE_BANDWIDTH = 60e9
# Bytes per second from a file, or through a Dask graph.
FILE_BANDWIDTH = 1.5e9
# How many components a share of the variance is taken to need.
SHARE_GUESS = 64
# From float32's tolerance on, an iteration needs fewer digits, and this share of the steps.
LAX_TOL, LAX_STEPS = 1e-4, 0.6


class Cost(NamedTuple):
    """Seconds, and bytes beyond the input."""

    seconds: float
    memory: int
    #: The seconds of one step, if the method iterates.
    step: float
    #: On a card only.
    room: Room | None = None
    precision: Precision = "own"
    pace: Pace = Pace()


class Model:
    """The costs of one request on the CPU, for the matrix turned tall: m ≥ n."""

    def __init__(self, request: Request, processor: Processor) -> None:
        self.request, self.processor, self.goal = request, processor, request.goal
        *stack, rows, columns = request.shape
        self.members, self.is_streamed = math.prod(stack), request.block_bytes is not None
        self.n, self.m = sorted((max(rows, 1), max(columns, 1)))
        if self.is_streamed:  # it cannot be transposed
            self.m, self.n = max(rows, 1), max(columns, 1)
        self.k = (self.goal.k or self.n) if self.goal.share is None else min(self.n, SHARE_GUESS)
        self.long_vectors = (
            self.goal.left if rows >= columns or self.is_streamed else self.goal.right
        )
        parts = 2 if request.dtype.kind == "c" else 1
        self.size, self.wide_size = request.dtype.itemsize, 8 * parts
        self.double_rate = processor.double_rate / parts**2
        single = epsilon(request.dtype) > 1e-10
        self.rate = processor.single_rate / parts**2 if single else self.double_rate
        pace = pace_for(request, self.m, self.n, self.long_vectors)
        self.width, self.holds, self.kept, self.degree = pace
        #: Whether `gram` multiplies whole numbers, which it cannot if it must scale rows.
        self.sums_bytes = request.itemsize == 1 and not (request.scale and self.m != rows)
        self.input_bytes = math.prod(request.shape) * request.itemsize
        self.stored, self.spare_bytes = None, math.inf
        if request.storage == "sparse":
            self.stored = request.stored
            self.spare_bytes = spare_bytes(request.stored, request.itemsize)
        elif request.storage == "operator":
            self.stored = OPERATOR_ENTRIES * self.m
        size = self.input_bytes if self.stored is None else self.stored * (request.itemsize + 4)
        #: The seconds that a pass waits for its blocks.
        self.fetching = self.is_streamed * size / FILE_BANDWIDTH

    def cost(self, method: str) -> Cost:
        """A method's cost."""
        seconds, memory = getattr(self, f"_{method}")()
        in_lanes = method == "jacobi" and self.request.suits_lanes
        if self.goal.full_matrices and self.m > self.n and not in_lanes:
            extra = self._completion(method)
            seconds, memory = seconds + extra[0], memory + extra[1]
        if self.request.center or self.request.scale:
            memory += 16 * self.request.shape[-1] * self.wide_size
        memory += self._rearranging()
        if self.request.home is not None and self.processor.backend == "cpu":
            size = self.input_bytes if self.stored is None else self.stored * (self.size + 4)
            seconds += size / self.processor.link
            memory += size
        if self.is_streamed and self.processor.backend == "cpu":
            memory += BLOCKS_HELD * (self.request.block_bytes or 0)
        if self.is_streamed and method in ("direct", "jacobi"):
            seconds += 3 * self.fetching
        pace = Pace(self.width, self.holds, self.kept, self.degree)
        return Cost(seconds, int(memory), self.iteration_seconds(), pace=pace)

    def repeated(self, one: Cost) -> Cost:
        """The cost of a stack whose members go one by one, each at this cost."""
        holds_results = self.processor.card is None or self.request.on_card(self.processor.card)
        memory = one.memory + self._results(self.goal.k) * holds_results + self._rearranging()
        seconds, step = one.seconds * self.members, one.step * self.members
        return one._replace(seconds=seconds, memory=memory, step=step)

    def _rearranging(self) -> int:
        """The bytes that any method takes on the host to make the input readable."""
        if self.processor.backend != "cpu" or self.is_streamed:
            return 0
        if self.request.storage == "sparse":
            return self.m * (COMPLEX_LINE_BYTES if self.request.dtype.kind == "c" else LINE_BYTES)
        return self.input_bytes * self.request.must_merge

    def _completion(self, method: str) -> tuple[float, float]:
        """The seconds and bytes of full factors beyond thin ones. `_lapack` counts its own U."""
        m, n, is_direct = self.m, self.n, method == "direct"
        by_product = completion.pays(self.request.shape) if is_direct else self.members == 1
        if self.processor.backend == "cpu" and by_product:
            qr = self._factorization(self._cubic(QR_WORK[False]) * m / n, self.rate)
            seconds = (
                qr + 2 * m * m * n / self.rate + 4 * m * m * self.size / self.processor.bandwidth
            )
            return seconds, (m * m * (not is_direct) + 3 * m * n + 4 * n * n) * self.size
        # A QR completes the basis, which the other methods pay for on top.
        work = 4 * m * m * n + SLOW_QR * self._cubic(QR_WORK[True]) * m / n * (not is_direct)
        seconds = self._factorization(work, self.rate) * self.members
        return seconds, 2 * m * m * self.wide_size * (not is_direct)

    def iteration_seconds(self) -> float:
        """One step of the randomized solver."""
        products = 2 if self.request.task == "svd" else 1
        if self.width == 1 and self.holds:
            reading = products * self.m * self.n * self.size / CACHE_BANDWIDTH
            return reading * (1 + 0.6 * self.request.center) + self.processor.step_seconds / 3
        # A sparse product reads its entries as slowly for a narrower block.
        width = self.width if self.stored is None else max(self.width, LEAST_SPARSE_WIDTH)
        seconds = self._pass(2 * products * width * 1.25) - self._centring() * self.holds
        return self._step(seconds, self.width)

    def _pass(self, flops_per_entry: float) -> float:
        if self.stored is None:
            return self._dense_pass(flops_per_entry)
        entries = self.stored + 16 * (self.m + self.n)
        in_kernel = is_large_job(self.stored, (self.m,))
        penalty = SPARSE_PENALTY * (1 if in_kernel else self.processor.threads)  # SciPy uses one
        return self.fetching + entries * max(flops_per_entry, 2 * self.width) * penalty / self.rate

    def _dense_pass(self, flops_per_entry: float) -> float:
        reading = self.input_bytes / self.processor.bandwidth
        seconds = max(reading, self.m * self.n * flops_per_entry / self.rate) + reading / 4
        return seconds + self.fetching + self._centring()

    def _centring(self) -> float:
        """Centred rows are copied first, which the kernels do faster."""
        reading = self.input_bytes / self.processor.bandwidth * self.request.center
        return reading * (1 if self.m * self.n < KERNEL_ENTRIES else 0.5)

    def _factorization(self, work: float, rate: float) -> float:
        return work * self.processor.factorization_penalty / rate

    def _cubic(self, factors: tuple[int, int]) -> float:
        return (factors[0] * self.n + factors[1]) * self.n**2

    def _step(self, product_seconds: float, width: int) -> float:
        basis = min(self.n, krylov.basis_size(self.k, width))
        work = krylov.basis_work(self.n, basis, width)
        return product_seconds + work / self.double_rate + self.processor.step_seconds

    def _svd_seconds(self, vectors: bool, rate: float) -> float:
        return self._factorization(self._cubic(SVD_WORK[vectors]), rate)

    def _eigh_seconds(self, vectors: bool, rate: float) -> float:
        return self._factorization(self._cubic(EIGH_WORK[vectors]), rate)

    def _qr_seconds(self, with_q: bool, rate: float) -> float:
        return self._factorization(
            self._cubic(QR_WORK[with_q]) * max(self.m - self.n, 0) / self.n, rate
        )

    def _core_seconds(self) -> float:
        """The SVD of the triangular factor that `gram` is left with if some values are small."""
        return self._svd_seconds(True, self.double_rate)

    def _by_blocks(self) -> bool:
        """Whether `direct` reduces the matrix block by block, and so needs no copy of it."""
        leading = self.goal.k is not None and self.members == 1
        return leading and not self.long_vectors and self.m >= 2 * self.n

    def _direct(self) -> tuple[float, float]:
        n, step = self.n, self.processor.step_seconds
        seconds, memory, rate = self._lapack()
        if self.members > 1:  # NumPy's LAPACK, which is always in double precision, on every thread
            work = seconds / self._factorization(1, rate)
            each = 1.4 * work + 300 * memory / self.size + MEMBER_WORK
            each += 400 * (self.m**2 - n * n) * self.goal.full_matrices
            each *= COMPLEX_MEMBER if self.request.dtype.kind == "c" else 1
            seconds = each * self.members / self.double_rate + 0.3 * step
            slabs = SLAB_COPIES * min(self.input_bytes // self.processor.threads, CPU.slab_bytes)
            work_bytes = (memory + slabs) * self.processor.threads
            return seconds, self._results() + max(work_bytes, self._cut())
        if self.goal.k is None:
            return seconds + 0.3 * step, memory
        # The whole is checked, and then the part that is kept.
        checks = 6 * self._pass(16) + 8 * n * n * (self.k + n * self._by_blocks()) / rate
        # If that part misses the contract, it is finished again by products.
        rows, size = (n, self.wide_size) if self._by_blocks() else (self.m, self.size)
        memory += (2 * rows + 4 * self.k) * self.k * size
        return seconds + checks + (2 if n <= check.EXACT_WIDTH else 4) * step, memory

    def _lapack(self) -> tuple[float, float, float]:
        """The seconds and bytes for one matrix, and the rate of its precision."""
        m, n, leading = self.m, self.n, self.goal.k is not None and self.members == 1
        vectors, by_blocks = self.goal.right or leading, self._by_blocks()
        in_double = by_blocks or (leading and self.request.task == "eigh")
        by_numpy = self.processor.backend == "cpu" and self.members == 1 and m * n * n < SCIPY_WORK
        rate = self.double_rate if in_double or by_numpy else self.rate
        size = self.wide_size if in_double else self.size
        if self.request.task == "eigh":
            if leading and self.processor.backend == "cpu" and direct.finds_part(n, self.goal):
                seconds = (
                    self._eigh_seconds(False, self.rate) + PART_WORK * self.k * n / self.double_rate
                )
                return seconds, 4 * n * n * size, self.rate
            return self._eigh_seconds(vectors, rate), (4 if vectors else 1) * n * n * size, rate
        if self.request.task == "eig":  # always in double precision, and mostly complex
            rate = self.double_rate
            return 3 * self._svd_seconds(vectors, rate), (6 if vectors else 1) * n * n * 16, rate
        with_u = vectors and not by_blocks
        reducing = self._qr_seconds(with_u, rate) * (SLOW_QR if by_numpy or self.members > 1 else 1)
        entries = (0 if by_blocks else 2 * m * n) + (8 * n * n) * vectors
        entries += m * m if self.goal.full_matrices else m * n * with_u
        return self._svd_seconds(vectors, rate) + reducing, entries * size, rate

    def _results(self, count: int | None = None) -> int:
        """The bytes of every member's result: its first `count` values, or else all."""
        m, n, k, goal = self.m, self.n, count or self.n, self.goal
        entries = k + goal.right * n * k + goal.left * m * (m if goal.full_matrices else k)
        if goal.right and self.request.dtype.kind == "c":  # Vh is a conjugated copy of V
            columns = self.request.shape[-1]
            entries += columns * (columns if goal.full_matrices else k)
        return entries * self.size * self.members

    def _cut(self) -> int:
        """The bytes of the leading parts, which are copied out of the whole results."""
        return self._results(self.goal.k) if self.goal.k else 0

    def _jacobi(self) -> tuple[float, float]:
        m, n, vectors = self.m, self.n, self.goal.right
        if not self.request.suits_lanes:
            seconds, memory = self._direct()
            return 3 * seconds, memory + 12 * n * n * self.wide_size
        entries = m * (m if self.goal.full_matrices else n)
        work = LANE_WORK[vectors] * n**3 + (m - n) * n * ((15 + 45 * vectors) * n + 200)
        work += (entries - m * n) * (12 * n + 50)
        # Past this size the lanes leave the second-level cache.
        slowing = 1 + min(entries / 5000, 1.5)
        seconds = (work * slowing + 3000) * self.members / self.rate + NUMBA_SECONDS
        is_widened = self.goal.relative and self.size < self.wide_size
        # Each member has a residual, and for relative accuracy its values are looked through.
        checks = self.members * self.size * (2 + 2 * n * self.goal.relative)
        return seconds, (self._results() + checks) * (3 if is_widened else 1) + self._cut()

    def _gram(self) -> tuple[float, float]:
        m, n, k = self.m, self.n, self.k
        seconds = self._dense_pass(self._gram_work()) + 2 * self.processor.step_seconds
        memory = (4 + min(self.processor.threads, 4)) * n * n * self.wide_size
        rate = self.rate if self.long_vectors and k == n else self.double_rate
        solving = self._eigh_seconds((self.goal.k or n) > n // 8, rate)
        if self.processor.backend == "cpu" and self.request.dtype.kind == "c":
            solving *= COMPLEX_GRAM
        if iterates := gram.iterates(n, self.goal.k or n, self.processor.backend):
            width = CPU.width if self.processor.backend == "cpu" else self.width
            steps = 2 * krylov.usual_steps(self.k, width)  # where it is needed, it is slow
            stepping = steps * self._step(n * n * 16 / self.processor.bandwidth, width)
            solving = stepping if n >= gram.LARGE else min(stepping, solving)
        seconds += solving
        if self.long_vectors:
            if k == n and m < 1.1 * n and self.processor.backend == "cpu":
                seconds += SQUARE_FINISH * n * n / self.rate
            return (
                seconds + self._finish() + self.processor.step_seconds,
                memory + self._finish_memory(),
            )
        checks = 0 if iterates and n >= gram.LARGE else (8 * k + n) * n * n / self.double_rate
        seconds += checks + 2 * self.processor.step_seconds
        # The last values of a square matrix are small, and values alone have the full contract.
        refines_all = self.size == self.wide_size and m * n * n < refinement.LEAST_WORK
        if k == n and ((refines_all and m < 1.1 * n) or (self.goal.k is None and m < 6 * n)):
            seconds += self._core_seconds()
        return seconds, memory

    def _gram_work(self) -> float:
        """Flops for each entry, zeros included."""
        if self.stored is None:
            share = BYTE_SHARE if self.sums_bytes and self.m * self.n >= KERNEL_ENTRIES else 1
            return 1.25 * self.n * share + 100
        work = sparse_gram.work_by_slabs(self.m, self.n)
        if self.request.dtype.kind == "f":
            pairs, in_kernel = self.stored**2 / self.m / 2, is_large_job(self.stored, (self.m,))
            by_pairs = sparse_gram.work_by_pairs(self.n, self.stored, pairs, in_kernel)
            work = min(work, by_pairs * self.rate / self.double_rate)
        return work / (self.m * self.n)

    def _randomized(self) -> tuple[float, float]:
        room = krylov.room_for(self.n, self.size, self.spare_bytes)
        basis = min(self.n, krylov.basis_size(self.k, self.width, room))
        size = self.size if self.n * basis > krylov.WIDE_ENTRIES else self.wide_size
        memory = self.n * (basis * size + krylov.STEP_BYTES) + 4 * basis**2 * self.wide_size
        memory += int(self._finish_memory()) + self.holds * copied_bytes(self.request)
        memory += (self.m + self.n) * self.kept * self.size
        # With one vector, the other passes cost about what its steps do.
        others = 8 * self.iteration_seconds() if self.width == 1 else self._pass(4) + self._finish()
        steps = krylov.usual_steps(self.k, self.width) * (
            LAX_STEPS if self.goal.tol >= LAX_TOL else 1
        )
        seconds = (
            steps * self.iteration_seconds()
            + others
            + self._pass(64) * self.request.center  # for the variance that is left out
        )
        return seconds, memory

    def _finish(self) -> float:
        """Forming U and checking the result."""
        m, k = self.m, self.k
        small = 3 * m * k * k / self.rate + k**3 / self.rate + 8000 * k * k / self.double_rate
        return self._pass(2 * k) + 2 * self._pass(16) + small + self.processor.step_seconds

    def _finish_memory(self) -> float:
        copies = 1 if self.goal.k is None or self.request.storage == "sparse" else 3
        copies *= self.long_vectors
        return (copies * self.m * self.size + 4 * self.n * self.wide_size) * self.k
