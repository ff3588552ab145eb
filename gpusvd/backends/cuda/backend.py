"""The CUDA backend."""

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, Literal

import numpy as np

from gpusvd.arrays import Array, DType, epsilon, lies_by_columns, slabs, wide_type, with_plain_truth
from gpusvd.backends import sparse_moments, sparse_products, sums
from gpusvd.backends.base import Backend, Moments
from gpusvd.backends.block import Block
from gpusvd.backends.cuda import cards, cusolver, tf32, transfer
from gpusvd.backends.cuda.memory import Room, free_bytes, usual_slab_bytes
from gpusvd.backends.cuda.sparse import DeviceSparse
from gpusvd.backends.sparse import Sparse
from gpusvd.errors import BackendError, RouteError

# The workspace query of the batched solvers overflows on huge batches.
MOST_MEMBERS = 1 << 15
# Each of the two pinned buffers. CuPy would stage an upload through a pinned copy of all of it.
PINNED_BYTES = 1 << 27
# cuBLAS adds a product's terms one by one, so longer sums are taken in runs of this many.
RUN = 4096
# See `Block.holds_bytes`.
EXACT_RUN = 256


class Cuda(Backend):
    """CuPy arrays on one card, by default the current one. Work is queued on its current stream."""

    name = "cuda"
    # cuSOLVER and CUDA errors are RuntimeErrors.
    failures: tuple[type[Exception], ...] = (*Backend.failures, RuntimeError)
    drivers = 2
    queues_work = True
    largest_core = 256

    def __init__(self, index: int | None = None, room: Room | None = None) -> None:
        if reason := cards.why_unavailable(index):
            advice = "" if reason.startswith("the last card") else f"; {cards.INSTALL}"
            raise BackendError(f"the cuda backend cannot run: {reason}{advice}")
        import cupy

        self.xp, self.device = cupy, cupy.cuda.Device(index)
        self.place = f"cuda:{self.device.id}"
        self.slab_bytes, self.kept_bytes, self.width = room or Room()

    def card(self) -> cards.Card:
        """The card's speeds, and its free memory now."""
        with self.device:
            return cards.survey(self.device.id)._replace(free_bytes=free_bytes())

    @contextmanager
    def session(self, shape: tuple[int, ...]) -> Iterator[None]:
        import cupyx

        # Without `errstate`, a failed factorization returns garbage.
        with self.device, cupyx.errstate(linalg="raise"), np.errstate(all="ignore"):  # noqa: SIM117
            with tf32.switched_off(self.xp):
                yield

    def within(self, budget: int | None) -> Cuda:
        with self.device:
            slab_bytes = usual_slab_bytes(min(budget or math.inf, free_bytes()))
        return Cuda(self.device.id, Room(slab_bytes))

    def current(self) -> Any:
        return self.device

    def working_type(self, dtype: DType) -> DType:
        return wide_type(dtype) if cards.survey(self.device.id).rounds_products else dtype

    def put(self, host: Array) -> Array:
        with self.device:
            if isinstance(host, Sparse):
                return DeviceSparse.of(self, host)
            dtype = host.dtype.newbyteorder("=")
            if host.nbytes <= PINNED_BYTES // 16:
                return self.xp.asarray(with_plain_truth(host).astype(dtype, copy=False))
            array = self.xp.empty(host.shape, dtype, "F" if lies_by_columns(host) else "C")
            for rows, block in self.stream(host):
                array[rows] = block
            return array

    def get(self, array: Array) -> Array:
        with self.device:
            return array.on_host() if isinstance(array, DeviceSparse) else array.get(order="A")

    def from_dlpack(self, array: Any) -> Array:
        """Another library's array on this card, without a copy, safe on the current stream."""
        with self.device:
            return self.xp.from_dlpack(array)

    def stream(self, host: Array) -> Iterator[tuple[slice, Array]]:
        size = min(self.slab_bytes, PINNED_BYTES)
        return transfer.stream(host, max(1, size * len(host) // host.nbytes))

    def members_at_once(self, member_bytes: int, results: int) -> int:
        return max(1, min(self.slab_bytes // 2 // member_bytes, MOST_MEMBERS))

    def svd(self, a: Array, *, full: bool = False, vectors: bool = True, driver: int = 0) -> Any:
        return cusolver.svd(self, a, full, vectors, driver)

    def eigh(self, a: Array, *, vectors: bool = True, driver: int = 0) -> Any:
        return cusolver.eigh(self, a, vectors, driver)

    def eig(self, a: Array, *, vectors: bool = True) -> Any:
        return cusolver.eig(self, a, vectors)

    def qr(self, a: Array, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
        if (len(a) ** 2 if mode == "complete" else a.size) >= 2**31:
            raise RouteError(f"cuSOLVER's QR cannot index a matrix of shape {a.shape}")
        import cupyx

        with cupyx.errstate(linalg="ignore"):  # QR cannot fail, so there is nothing to wait for
            return super().qr(a, mode)

    def unchecked_cholesky(self, a: Array) -> Array:
        import cupyx

        with cupyx.errstate(linalg="ignore"):
            return self.cholesky(a)

    def invert_upper(self, r: Array) -> Array:
        return self.solve_upper(r, self.xp.eye(len(r), dtype=r.dtype))

    def solve_upper(self, r: Array, b: Array) -> Array:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(r, b, lower=False)

    def sum_squares(self, a: Array) -> Array:
        if a.ndim > 2 or a.nbytes <= self.slab_bytes:
            return super().sum_squares(a)
        return self.fold(Block.of(a), lambda x, _: Backend.sum_squares(self, x), self.xp.add, 1)

    def moments(self, block: Block) -> Moments:
        if isinstance(block.data, DeviceSparse):
            return sparse_moments.moments(self, block, block.data.stored_moments)
        return super().moments(block)

    def times(self, block: Block, right: Array, out: Array | None = None) -> Array:
        if isinstance(block.data, Sparse):
            return sparse_products.times(self, block, right)
        return super().times(block, right, out)

    def adjoint_times(self, block: Block, left: Array) -> Array:
        if isinstance(block.data, Sparse):
            return sparse_products.adjoint_times(self, block, left)
        return super().adjoint_times(block, left)

    def normal_times(self, block: Block, right: Array, product: Array | None = None) -> Array:
        if isinstance(block.data, Sparse):
            return sparse_products.normal_times(self, block, right)
        return super().normal_times(block, right, product)

    def _slab_rows(self, block: Block, width: int) -> int:
        # Launches cost time, so slabs are as long as memory allows. `_slab_inner` splits sums.
        row_bytes = max(block.data.shape[1], width, 1) * max(
            block.dtype.itemsize, block.data.itemsize
        )
        return int(max(self.slab_bytes // row_bytes, min(width, block.data.shape[1], 2048), 1))

    def _slab_gram(self, block: Block, x: Array) -> Array:
        if not (block.holds_bytes and cards.survey(self.device.id).is_slow_in_double):
            return self._slab_inner(x, x)
        x, runs = x.astype(np.float32), self.slab_bytes // (4 * x.shape[1] ** 2) + 1
        parts = (x[rows] for rows in slabs(len(x), EXACT_RUN * runs))
        return reduce(operator.iadd, (sums.in_runs(a, a, EXACT_RUN, np.float64) for a in parts))

    def _slab_inner(self, a: Array, b: Array) -> Array:
        if len(a) <= 4 * RUN or a.shape[1] * b.shape[1] <= sums.NARROW:
            return sums.inner(a, b)
        return sums.in_runs(a, b, RUN, wide_type(a.dtype))

    def dense(self, block: Block) -> Array:
        # Each step is a trip through the card's memory, so this takes as few as it can.
        data, dtype, affine, *_ = block
        if affine is None:
            return data.astype(dtype, copy=False)
        xp = self.xp
        if not isinstance(data, xp.ndarray):
            data = data.astype(dtype)
        # The operands are in double precision, which holds a single-precision centre whole.
        steps = [(xp.subtract, affine.shift), (xp.subtract, affine.remainder)]
        if affine.only_shifts or epsilon(dtype) > 1e-10:
            steps = [(xp.subtract, affine.shift + affine.remainder)]
        if affine.scales:
            steps.append((xp.multiply, affine.factor))
        result = xp.empty(data.shape, dtype, "F" if lies_by_columns(data) else "C")
        # Wider data may not fit the block's type until it is scaled.
        between = result if np.can_cast(data.dtype, dtype) else None
        for index, (apply, operand) in enumerate(steps, 1):
            data = apply(data, operand, out=result if index == len(steps) else between)
        return result
