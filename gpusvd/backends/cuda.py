"""The CUDA backend, over CuPy. No other module imports it."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from gpusvd.arrays import Array, DType, slabs
from gpusvd.backends.base import Backend
from gpusvd.errors import BackendError, RouteError

INSTALL = (
    "with an NVIDIA card and driver, install gpusvd's cuda12 or cuda13 extra, whichever matches "
    "the CUDA version in nvidia-smi: pip install 'cupy-cuda13x[ctk]' (or cupy-cuda12x)"
)
# cuSOLVER's gesvd has given wrong values without an error from 19,000², and its syevd has
# failed from about 25,000².
LARGEST_SVD = 18_000
LARGEST_EIGH = 24_000
# CuPy stages a pageable upload through a pinned copy of the whole array.
UPLOAD_BYTES = 1 << 26


class Card(NamedTuple):
    """A working CUDA device."""

    name: str
    free_bytes: int
    multiprocessors: int
    #: How many times slower float64 is than float32.
    float64_penalty: int


@cache
def why_unavailable() -> str | None:
    """Why CUDA cannot be used, or None if it can. The first call starts CUDA."""
    try:
        import cupy
    except ImportError as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        return "CuPy is not installed" if missing else f"CuPy does not load ({_brief(error)})"
    try:
        if cupy.cuda.runtime.getDeviceCount() == 0:
            return "there is no CUDA device"
        # CuPy imports without the CUDA libraries, so only real work shows that they are there.
        sample = cupy.eye(2)
        cupy.linalg.eigh(sample @ sample + 1)[0].get()
    except Exception as error:  # the driver, NVRTC and the library loader raise unrelated types
        return f"CUDA does not start ({_brief(error)})"
    return None


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


def holds(array: object) -> bool:
    """Whether this is a CuPy array. Does not import CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


class Cuda(Backend):
    """CuPy arrays, on the device of the array `like` or else on the current one."""

    name = "cuda"
    failures = (*Backend.failures, RuntimeError)  # cuSOLVER and CUDA errors are RuntimeErrors
    slab_bytes = 1 << 28

    def __init__(self, like: Array | None = None) -> None:
        if reason := why_unavailable():
            raise BackendError(f"the cuda backend cannot run: {reason}; {INSTALL}")
        import cupy

        self.xp = cupy
        self.device = like.device if holds(like) and like is not None else cupy.cuda.Device()
        self.place = f"cuda:{self.device.id}"

    def card(self) -> Card:
        """The device's name, speed and free memory."""
        runtime, attributes = self.xp.cuda.runtime, self.device.attributes
        with self.device:
            memory = self.xp.get_default_memory_pool()
            free = runtime.memGetInfo()[0] + memory.free_bytes()
            if limit := memory.get_limit():
                free = min(free, limit - memory.used_bytes())
        return Card(
            runtime.getDeviceProperties(self.device.id)["name"].decode(),
            free,
            attributes["MultiProcessorCount"],
            attributes["SingleToDoublePrecisionPerfRatio"],
        )

    @contextmanager
    def session(self, shape: tuple[int, ...]) -> Iterator[None]:
        import cupyx

        # Without this, a failed factorization returns garbage.
        with self.device, cupyx.errstate(linalg="raise"), np.errstate(all="ignore"):
            yield

    def put(self, host: Array) -> Array:
        dtype = host.dtype.newbyteorder("=")
        with self.device:
            if host.nbytes <= UPLOAD_BYTES:
                return self.xp.asarray(host.astype(dtype, copy=False))
            if host.flags.f_contiguous and not host.flags.c_contiguous:
                return self.put(host.T).T
            array = self.xp.empty(host.shape, dtype)
            for rows in slabs(len(host), UPLOAD_BYTES * len(host) // host.nbytes):
                array[rows].set(np.ascontiguousarray(host[rows], dtype))
            return array

    def get(self, array: Array) -> Array:
        return array.get(order="A")

    def krylov_width(self, dtype: DType) -> int:
        return 32

    def svd(self, a: Array, *, full: bool = False, vectors: bool = True, driver: int = 0) -> Any:
        entries = max(a.shape[-2:]) ** 2 if full and vectors else math.prod(a.shape[-2:])
        if min(a.shape[-2:]) > LARGEST_SVD or entries >= 2**31:
            raise RouteError(f"cuSOLVER's SVD is not reliable at shape {a.shape}")
        return self.xp.linalg.svd(a, full_matrices=full, compute_uv=vectors)

    def eigh(self, a: Array, *, vectors: bool = True, driver: int = 0) -> Any:
        if a.shape[-1] > LARGEST_EIGH:
            raise RouteError(f"cuSOLVER's eigh is not reliable at shape {a.shape}")
        return self.xp.linalg.eigh(a) if vectors else self.xp.linalg.eigvalsh(a)

    def qr(self, a: Array, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
        if (len(a) ** 2 if mode == "complete" else a.size) >= 2**31:
            raise RouteError(f"cuSOLVER's QR cannot index a matrix of shape {a.shape}")
        return super().qr(a, mode)

    def invert_upper(self, r: Array) -> Array:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(r, self.xp.eye(len(r), dtype=r.dtype), lower=False)
