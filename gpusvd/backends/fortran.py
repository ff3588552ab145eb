"""LAPACK's routines from `scipy.linalg.cython_lapack`, through ctypes, which releases the GIL."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpusvd.arrays import Array, DType, slabs
from gpusvd_kernels.blas import scipy_linalg

PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}


def available() -> bool:
    """Whether `call` works with this build of SciPy."""
    return _routine("dstedc") is not None


def call(name: str, dtype: Any, *arguments: Any) -> None:
    """Call a routine as Fortran would, with INFO as a further last argument."""
    routine, info = _routine(PREFIXES[dtype.char] + name), ctypes.c_int()
    assert routine is not None
    routine(*map(_by_reference, arguments), ctypes.byref(info))
    if info.value:
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed with code {info.value}")


def by_columns(a: Array, dtype: DType | None = None) -> Array:
    """A copy in Fortran order. NumPy's own transposing copy misses the cache."""
    copy = np.empty(a.shape, dtype or a.dtype, "F")
    for rows in slabs(len(a), len(a) if a.flags.f_contiguous else max(256, 8192 // a.shape[1])):
        copy[rows] = a[rows]
    return copy


def _by_reference(value: Any) -> Any:
    if isinstance(value, int):
        return ctypes.byref(ctypes.c_int(value))
    return value if isinstance(value, bytes) else ctypes.c_void_p(value.ctypes.data)


@cache
def _routine(name: str) -> Callable[..., None] | None:
    """A LAPACK routine, or None if SciPy was built with integers other than C's int."""
    capsule, api = scipy_linalg().cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    signature = get_name(capsule)
    if not signature.endswith(b", int *)"):
        return None
    return ctypes.CFUNCTYPE(None)(get_pointer(capsule, signature))
