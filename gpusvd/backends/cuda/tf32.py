"""Keep float32 products at full precision when the user has switched TF32 on."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

# CuPy's COMPUTE_TYPE_DEFAULT.
FULL_PRECISION = 1


class _Hold:
    """CuPy's setting is process-wide, so the last caller to leave puts it back."""

    lock = threading.Lock()
    holders = 0
    saved = FULL_PRECISION


@contextmanager
def switched_off(cupy: Any) -> Iterator[None]:
    """Hold CuPy's float32 and complex64 products to full precision."""
    # CuPy has no public switch. Without this one, `products_are_rounded` still notices TF32.
    core: Any = getattr(cupy, "_core", None)
    if not hasattr(core, "set_compute_type"):
        yield
        return
    with _Hold.lock:
        if _Hold.holders == 0:
            _Hold.saved = core.get_compute_type(np.float32)
            core.set_compute_type(np.float32, FULL_PRECISION)
        _Hold.holders += 1
    try:
        yield
    finally:
        with _Hold.lock:
            _Hold.holders -= 1
            if _Hold.holders == 0:
                core.set_compute_type(np.float32, _Hold.saved)


def products_are_rounded(cupy: Any) -> bool:
    """Whether float32 products lose digits even so, as an override in the driver can make them."""
    # TF32 keeps 10 bits, and cuBLAS uses it only on matrices of some size.
    sample = cupy.full((64, 64), 1 + 2.0**-12, np.float32)
    with switched_off(cupy):
        return bool(((sample @ cupy.eye(64, dtype=np.float32)) != sample).any())
