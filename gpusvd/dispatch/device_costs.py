"""The cost model on a card, and how each route shares out the card's memory.

cuSOLVER's factorizations wait on memory and on launches, not on arithmetic. Their constants are
fitted to times that others have published for the A100 and the A40.
"""

import copy
import math

from gpusvd.backends.cuda import Room, batched
from gpusvd.backends.cuda.memory import LEAST_SLAB_BYTES, SLABS, usual_slab_bytes
from gpusvd.dispatch.costs import Cost, Model
from gpusvd.dispatch.machine import Processor
from gpusvd.dispatch.request import Request
from gpusvd.solvers import krylov, randomized
from gpusvd.solvers.types import Pace

# The share of the budget left over that goes to the input's rows; the estimates are rough.
KEPT_SHARE = 0.9
# While the link sets a pass's time, more vectors cost nothing and save passes.
STREAMED_WIDTHS = (128, 64)
# A sparse product holds its long vectors whole, so fewer at a time save memory.
NARROW_WIDTH = 8
# In units of n³: entries moved and flops; then seconds for each of n² and of n.
SVD_WORK = {True: (7, 27, 2e-7, 0), False: (1.5, 3, 2e-8, 3e-5)}
EIGH_WORK = {True: (0.35, 5, 0, 2.5e-5), False: (0.35, 2, 0, 2e-5)}
# The batched solvers' time for one member, in flops of a float32 product: for n³, and at least.
BATCHED_WORK = (1000, 3e6)
POLAR_STEPS = 40
# Passes in double precision after a search in single precision.
FINISHING_STEPS = 3


class DeviceModel(Model):
    """The costs of one request on a card, within a budget of bytes."""

    def __init__(self, request: Request, processor: Processor, budget: float) -> None:
        super().__init__(request, processor)
        self.budget = budget
        self.width, self.holds, self.kept, self.degree = Pace(Room().width)
        #: The bytes that cross the link on every pass.
        self.streamed: float = 0

    def cost(self, method: str) -> Cost:
        """A method's cost with the input on the card if it fits, and otherwise streamed."""
        if self.is_streamed:
            return self._streamed(method, self.width)
        cost = self._placed(method, self._bytes_to_upload())
        if cost.memory > self.budget and self.stored is not None:
            narrow = copy.copy(self)
            narrow.width = NARROW_WIDTH
            return narrow._placed(method, self._bytes_to_upload())
        if cost.memory <= self.budget or not self._can_stream():
            return cost
        for width in STREAMED_WIDTHS if method == "randomized" else ():
            if (
                16 * width <= self.n
                and (cost := self._streamed(method, width)).memory <= self.budget
            ):
                return cost
        return self._streamed(method, self.width)

    def _streamed(self, method: str, width: int) -> Cost:
        model, size = copy.copy(self), self.input_bytes
        model.width, model.streamed = width, size
        spare = self.budget - model._placed(method, 0).memory
        kept = 0 if self.is_streamed else min(max(0, int(KEPT_SHARE * spare)), size - 1)
        model.streamed = size - kept
        return model._placed(method, kept)

    def _bytes_to_upload(self) -> int:
        if self.request.on_card(self.processor.card):
            return 0
        return (
            self.input_bytes if self.stored is None else self.stored * (self.request.itemsize + 4)
        )

    def _can_stream(self) -> bool:
        return self.members == 1 and self._bytes_to_upload() > 0

    def _placed(self, method: str, kept: int) -> Cost:
        """The cost when this many of the input's bytes are brought to the card to stay."""
        if len(self.request.shape) > 2:
            return self._stack()
        cost = self._work(method)
        # Long vectors are checked against probes as long, and get their signs from a copy.
        held = cost.memory + kept + self.long_vectors * self.m * (32 + self.k) * self.size
        if self.stored is not None:
            held += self._sparse_bytes(method)
        elif method == "direct" and kept and not self._by_blocks():
            held += self.m * self.n * self.size
        room = Room(self._slab_bytes(held), kept if self.streamed else math.inf, self.width)
        entries = (
            self.stored if self.stored is not None and method == "randomized" else self.m * self.n
        )
        memory = held + SLABS * min(room.slab_bytes, entries * self.wide_size)
        seconds = cost.seconds + (kept + self._bytes_to_download()) / self.processor.link
        return cost._replace(seconds=seconds, memory=int(memory), room=room)

    def _sparse_bytes(self, method: str) -> int:
        """Its values in double precision; its copy by rows, if it needs one; and long vectors."""
        assert self.stored is not None
        converted = self._bytes_to_upload() > 0 or self.request.itemsize != self.wide_size
        entry = converted * self.wide_size + (method != "randomized") * (self.wide_size + 4)
        vectors = self.width if method == "randomized" or self.long_vectors else 0
        return self.stored * entry + (3 * vectors + 2) * self.m * self.wide_size

    def _slab_bytes(self, held: float) -> int:
        """Slabs as large as is useful, or as the budget leaves room for."""
        usual = usual_slab_bytes(self.budget)
        # With slabs much smaller than that, launches would take more time than streaming does.
        fitting = max(min(usual, (self.budget - held) / SLABS), usual / 8)
        row = max(self.request.shape[-1], self.n) * self.wide_size
        return int(max(fitting, row, LEAST_SLAB_BYTES))

    def _bytes_to_download(self) -> int:
        if self.request.on_card(self.processor.card):
            return 0
        # A copy into pageable memory runs at a fraction of the link's speed.
        return 3 * (self.m * self.long_vectors + self.n) * self.k * self.size * self.members

    def _work(self, method: str) -> Cost:
        cost = super().cost(method)
        if method == "direct":  # passes to measure, to read and to check
            seconds = cost.seconds + 3 * (self._dense_pass(16) + self.processor.step_seconds)
            return cost._replace(seconds=seconds)
        if method == "gram" and self.size < self.wide_size:
            # If the link hides the cost, double precision spares the risk of a second pass.
            work = 2 * self.m * self.n**2 / self.double_rate
            if work < 0.5 * self.streamed / self.processor.link:
                return cost._replace(precision="double")
        if method == "randomized" and self.size == self.wide_size and self.stored is None:
            return min(cost, self._single_first(cost), key=lambda option: option.seconds)
        return cost

    def _single_first(self, plain: Cost) -> Cost:
        rough, fine = copy.copy(self), copy.copy(self)
        fine.width = rough.k = self.k + randomized.EXTRA_PAIRS
        rough.rate *= self.processor.single_rate / self.processor.double_rate
        # Each pass also writes the block in single precision, and reads that.
        step = rough.iteration_seconds() + self.input_bytes / self.processor.bandwidth
        seconds = krylov.usual_steps(rough.k, self.width) * step
        seconds += FINISHING_STEPS * fine.iteration_seconds() + self._pass(4) + self._finish()
        basis = self.n * krylov.basis_size(self.k, fine.width, 0) * self.size
        return Cost(seconds, plain.memory + basis, step, precision="single", pace=plain.pace)

    def _stack(self) -> Cost:
        """Members go through the card a slab at a time, and the results go where the stack is."""
        m, n, is_svd = self.m, self.n, self.request.task == "svd"
        member = (m * m if self.goal.full_matrices else m * n) * self.size
        if batched.is_batched((self.members, m, n)):
            work = BATCHED_WORK[0] * n**3 * (1 + is_svd) + BATCHED_WORK[1]
            seconds = work / (self.rate * self.processor.single_rate) ** 0.5
            if is_svd and m > batched.LARGEST_MEMBER:
                moved = 8 * member / self.processor.bandwidth
                seconds += POLAR_STEPS * (8 * member / self.size * n / self.rate + moved)
        else:
            factorize = self._svd_seconds if is_svd else self._eigh_seconds
            seconds = factorize(self.goal.right, self.rate)
        here = self.request.on_card(self.processor.card)
        held = self._results() * here
        room = Room(self._slab_bytes(held))
        slabs = self.members * member / room.slab_bytes + 1
        seconds = seconds * self.members + 4 * slabs * self.processor.step_seconds
        seconds += (not here) * (self.input_bytes + 3 * self._results()) / self.processor.link
        memory = held + SLABS * max(min(room.slab_bytes, 2 * self.members * member), 2 * member)
        return Cost(seconds, int(memory), seconds, room)

    def _pass(self, flops_per_entry: float) -> float:
        if self.stored is None:
            return self._dense_pass(flops_per_entry)
        # cuSPARSE fetches one number for each multiplication.
        flops = (self.stored + 8 * (self.m + self.n)) * flops_per_entry
        return flops * (self.wide_size / 2 / self.processor.bandwidth + 1 / self.double_rate)

    def _dense_pass(self, flops_per_entry: float) -> float:
        converted = self.request.center or self.request.scale or self.request.itemsize != self.size
        entries = self.m * self.n
        moved = entries * (2 * self.size + converted * (self.size + self.request.itemsize))
        seconds = moved / self.processor.bandwidth + entries * flops_per_entry / self.rate
        return max(seconds, self.streamed / self.processor.link) + self.fetching

    def _gram_work(self) -> float:
        rate = self.processor.single_rate if self.sums_bytes else self.rate
        return (2 * self.n / rate + 32 / self.double_rate) * self.rate

    def _svd_seconds(self, vectors: bool, rate: float) -> float:
        return self._cusolver(SVD_WORK[vectors], rate)

    def _eigh_seconds(self, vectors: bool, rate: float) -> float:
        return self._cusolver(EIGH_WORK[vectors], rate)

    def _qr_seconds(self, with_q: bool, rate: float) -> float:
        rows, n = max(self.m - self.n, 0), self.n
        panels = 30 * rows * n * self.size / self.processor.bandwidth + 2e-5 * n * (rows > 0)
        return (1 + with_q) * (panels + 6 * rows * n * n / rate)

    def _core_seconds(self) -> float:
        # `ritz` reduces a large core by products and `eigh`.
        return 2 * self._eigh_seconds(True, self.double_rate) + 8 * self.n**3 / self.double_rate

    def _cusolver(self, factors: tuple[float, float, float, float], rate: float) -> float:
        moved, flops, per_entry, per_row = factors
        size = self.wide_size if rate == self.double_rate else self.size
        cubic = moved * size / self.processor.bandwidth + flops / rate
        return ((cubic * self.n + per_entry) * self.n + per_row) * self.n
