"""LAPACK's divide-and-conquer `syevd`, forming Q on one thread while another solves for T.

On matrices of a few hundred rows `syevd` is mostly scalar work that BLAS threads cannot share.
The routines come from `scipy.linalg.cython_lapack` through ctypes, which releases the GIL.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from gpusvd.arrays import Array, slabs
from gpusvd_kernels import pool

# Smaller matrices do not repay the threads; on larger ones BLAS's own threads do as well.
SIZES = range(128, 800)
# The workspace sets LAPACK's block size; this one is the fastest at these sizes.
BLOCK = 16


def suits(a: Array) -> bool:
    """Whether `eigh` below is the faster way to decompose this Hermitian matrix."""
    fits = a.ndim == 2 and a.dtype.kind == "f" and len(a) in SIZES
    return fits and pool.thread_count() > 1 and _routine("dstedc") is not None


def eigh(a: Array) -> tuple[Array, Array]:
    """(w, V) of a real symmetric matrix. BLAS should be held to one thread."""
    size, dtype = len(a), a.dtype
    q = np.array(a.T if a.flags.c_contiguous else a, order="F")
    d, e, tau = np.zeros((3, size), dtype)
    work = np.empty(size * BLOCK, dtype)
    _call("sytrd", dtype, b"L", size, q, size, d, e, tau, work, len(work))

    z = np.empty((size, size), dtype, order="F")
    spare, indices = np.empty(1 + size * (size + 4), dtype), np.empty(3 + 5 * size, np.intc)
    room = (spare, len(spare), indices, len(indices))
    solve = partial(_call, "stedc", dtype, b"I", size, d, e, z, size, *room)
    form_q = partial(_call, "orgtr", dtype, b"L", size, q, size, tau, work, len(work))
    pool.run(lambda task: task(), [solve, form_q])

    rows = spare[: size * size].reshape(size, size)
    halves = slabs(size, (size + 1) // 2)
    pool.run(lambda half: np.matmul(z.T[half], q.T, out=rows[half]), halves)
    return d, rows.T


def _call(name: str, dtype: Any, *arguments: Any) -> None:
    """Call a routine as Fortran would, with INFO as a further last argument."""
    routine, info = _routine(("s" if dtype == np.float32 else "d") + name), ctypes.c_int()
    assert routine is not None
    routine(*map(_by_reference, arguments), ctypes.byref(info))
    if info.value:
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed with code {info.value}")


def _by_reference(value: Any) -> Any:
    if isinstance(value, int):
        return ctypes.byref(ctypes.c_int(value))
    return value if isinstance(value, bytes) else ctypes.c_void_p(value.ctypes.data)


@cache
def _routine(name: str) -> Callable[..., None] | None:
    """A LAPACK routine, or None if SciPy was built with integers other than C's int."""
    from scipy.linalg import cython_lapack

    capsule, api = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    signature = get_name(capsule)
    if not signature.endswith(b", int *)"):
        return None
    return ctypes.CFUNCTYPE(None)(get_pointer(capsule, signature))
