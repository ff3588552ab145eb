"""The CUDA backend."""

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, Literal

import numpy as np

from gpusvd.arrays import Array, DType, epsilon, real_type, slabs, wide_type
from gpusvd.backends import sparse_moments, sparse_products, sums
from gpusvd.backends.base import Backend, Moments
from gpusvd.backends.block import Block
from gpusvd.backends.cuda import batched, cards, tf32, transfer
from gpusvd.backends.cuda.memory import Room, free_bytes, usual_slab_bytes
from gpusvd.backends.cuda.sparse import DeviceSparse
from gpusvd.backends.sparse import Sparse
from gpusvd.errors import BackendError, RouteError

# cuSOLVER's gesvd has given wrong values without an error from 19,000², and has failed above
# 46,000 rows. Its syevd has failed from about 25,000².
LARGEST_SVD = 18_000
LONGEST_SVD = 46_000
LARGEST_EIGH = 24_000
# The workspace query of the batched solvers overflows on huge batches.
MOST_MEMBERS = 1 << 15
# Each of the two pinned buffers. CuPy would stage an upload through a pinned copy of all of it.
PINNED_BYTES = 1 << 27
# cuBLAS adds a product's terms one by one, so longer sums are taken in runs of this many.
RUN = 4096
# See `Block.holds_bytes`.
EXACT_RUN = 256


def svd_is_reliable(shape: tuple[int, ...], full: bool) -> bool:
    """Whether cuSOLVER is known to be right at this size."""
    short, long = sorted(shape[-2:])
    return short <= LARGEST_SVD and long * (long if full else short) < 2**31


def eigh_is_reliable(shape: tuple[int, ...]) -> bool:
    """Whether cuSOLVER is known to be right at this size."""
    return shape[-1] <= LARGEST_EIGH


class Cuda(Backend):
    """CuPy arrays on one card, by default the current one. Work is queued on its current stream.

    The second driver works in double precision, and takes a stack's SVD by another algorithm.
    """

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

    def within(self, budget: int | None) -> "Cuda":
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
                return self.xp.asarray(host.astype(dtype, copy=False))
            array = self.xp.empty(host.shape, dtype, "F" if transfer.lies_by_columns(host) else "C")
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

    def krylov_width(self, dtype: DType) -> int:
        return self.width

    def members_at_once(self, member_bytes: int) -> int:
        return max(1, min(self.slab_bytes // 2 // member_bytes, MOST_MEMBERS))

    def svd(self, a: Array, *, full: bool = False, vectors: bool = True, driver: int = 0) -> Any:
        if not svd_is_reliable(a.shape, full and vectors):
            raise RouteError(f"cuSOLVER's SVD is not reliable at shape {a.shape}")
        work = self._ready(a, driver)
        rows, columns = a.shape[-2:]
        if batched.is_batched(a.shape) and (driver or max(rows, columns) > batched.LARGEST_MEMBER):
            found = batched.svd(self, work, full, vectors)
        elif max(rows, columns) > LONGEST_SVD and not (full and vectors):
            found = self._each(work, lambda x: self._svd_through_qr(x, vectors))
        else:
            found = self.xp.linalg.svd(work, full_matrices=full, compute_uv=vectors)
        return _narrowed(found, a.dtype)

    def _svd_through_qr(self, a: Array, vectors: bool) -> Any:
        if len(a) < a.shape[1]:
            found = self._svd_through_qr(a.T, vectors)
            return (found[2].T, found[1], found[0].T) if vectors else found
        if not vectors:
            return self.xp.linalg.svd(self.qr(a, "r"), compute_uv=False)
        q, r = self.qr(a)
        left, values, rows = self.xp.linalg.svd(r)
        return q @ left, values, rows

    def eigh(self, a: Array, *, vectors: bool = True, driver: int = 0) -> Any:
        if not eigh_is_reliable(a.shape):
            raise RouteError(f"cuSOLVER's eigh is not reliable at shape {a.shape}")
        work, linalg = self._ready(a, driver), self.xp.linalg
        if batched.is_batched(a.shape):
            return _narrowed(batched.eigh(self, work, vectors), a.dtype)
        return _narrowed(self._each(work, linalg.eigh if vectors else linalg.eigvalsh), a.dtype)

    def eig(self, a: Array, *, vectors: bool = True) -> Any:
        # CuPy's own loop over a stack reports only the last member's failure.
        linalg = self.xp.linalg
        return self._each(self._ready(a, 0), linalg.eig if vectors else linalg.eigvals)

    def _ready(self, a: Array, driver: int) -> Array:
        """The matrix in the driver's precision. NaN from an earlier failure could hang cuSOLVER."""
        if not self.xp.isfinite(a).all():
            raise RouteError("an earlier step gave NaN or infinity")
        return a.astype(wide_type(a.dtype), copy=False) if driver else a

    def _each(self, a: Array, solve: Any) -> Any:
        """Apply a solver for one matrix to a matrix, or to each in a stack."""
        if a.ndim == 2:
            return solve(a)
        found = [solve(member) for member in a]
        if isinstance(found[0], tuple):
            return tuple(map(self.xp.stack, zip(*found, strict=True)))
        return self.xp.stack(found)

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

    def normal_times(self, block: Block, right: Array) -> Array:
        if isinstance(block.data, Sparse):
            return sparse_products.normal_times(self, block, right)
        return super().normal_times(block, right)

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
        data, dtype, affine = block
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
        result = xp.empty(data.shape, dtype, "F" if transfer.lies_by_columns(data) else "C")
        # Wider data may not fit the block's type until it is scaled.
        between = result if np.can_cast(data.dtype, dtype) else None
        for index, (apply, operand) in enumerate(steps, 1):
            data = apply(data, operand, out=result if index == len(steps) else between)
        return result


def _narrowed(found: Any, dtype: DType) -> Any:
    """Factors or values in the precision of `dtype`."""
    if isinstance(found, tuple):
        return tuple(_narrowed(part, dtype) for part in found)
    return found.astype(dtype if found.dtype.kind == "c" else real_type(dtype), copy=False)
