"""How kernels are compiled: for which vector width, and with what cache."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.codegen import get_host_cpu_features

from gpusvd_kernels.cache import ForgivingCache


def _features() -> list[str]:
    forced = numba.config.CPU_FEATURES
    return str(get_host_cpu_features() if forced is None else forced).split(",")


_FEATURES = _features()
#: Whether the CPU converts float16. Otherwise LLVM would call a library that is not there.
READS_HALVES = "+f16c" in _FEATURES or "+fp-armv8" in _FEATURES


def _vector_bits() -> int:
    forced = os.environ.get("GPUSVD_VECTOR_BITS")
    if forced:
        if forced not in ("128", "256", "512"):
            raise ValueError(f"GPUSVD_VECTOR_BITS must be 128, 256 or 512, not {forced!r}")
        return int(forced)
    return 512 if "+avx512f" in _FEATURES else 256 if "+avx" in _FEATURES else 128


VECTOR_BITS = _vector_bits()


def _cache_tag() -> str:
    # Numba's cache sees neither edits to callees in other files nor these settings.
    digest = hashlib.sha256(f"{VECTOR_BITS} {numba.config.BOUNDSCHECK}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:10]


_CACHE_TAG = _cache_tag()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an entry point: serial, without the GIL, cached on disk where that is writable."""
    function.__qualname__ += f"_{_CACHE_TAG}"
    compiled: Callable[..., Any] = numba.njit(
        function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
    )
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = ForgivingCache(function)  # type: ignore[attr-defined]
    return compiled


def _piece(function: Callable[..., Any], inlined: bool) -> Callable[..., Any]:
    compiled: Callable[..., Any] = numba.njit(
        function,
        error_model="numpy",
        forceinline=inlined,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,  # kernels allocate nothing, and counting references costs atomic operations
    )
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a piece of a kernel. It is inlined, so that its vectors stay in registers."""
    return _piece(function, True)


def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a long piece of a kernel, which would only take longer to compile if inlined."""
    return _piece(function, False)
