"""LAPACK's divide-and-conquer `syevd`, with its independent stages on two threads.

On matrices of a few hundred rows `syevd` is mostly scalar work that BLAS threads cannot share.
The routines come from `scipy.linalg.cython_lapack` through ctypes, which releases the GIL.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from gpusvd.arrays import Array
from gpusvd_kernels import pool

# Smaller matrices do not repay the threads; on larger ones BLAS's own threads do as well.
SIZES = range(128, 800)
# LAPACK's block size is at most this.
BLOCK = 64


def suits(a: Array) -> bool:
    """Whether `eigh` below is the faster way to decompose this Hermitian matrix."""
    fits = a.ndim == 2 and a.dtype.kind == "f" and len(a) in SIZES
    return fits and pool.thread_count() > 1 and _routine("dlaed1") is not None


def eigh(a: Array) -> tuple[Array, Array]:
    """(w, V) of a real symmetric matrix. BLAS should be held to one thread."""
    size, cut, dtype = len(a), len(a) // 2, a.dtype
    q = np.array(a.T if a.flags.c_contiguous else a, order="F")
    d, e, tau = np.zeros((3, size), dtype)
    work = np.empty(size * BLOCK, dtype)
    _call("sytrd", dtype, b"L", size, q, size, d, e, tau, work, len(work))

    # The merge's deflation test assumes a norm near 1.
    norm = max(abs(d).max(), abs(e).max()) or dtype.type(1)
    d /= norm
    e /= norm
    coupling = e[cut - 1 : cut].copy()
    d[cut - 1 : cut + 1] -= abs(coupling)
    z = np.zeros((size, size), dtype, order="F")
    pool.run(lambda half: _solve_tridiagonal(d[half], e[half], z[half, half]), _halves(size))

    order = np.concatenate([np.arange(cut), np.arange(size - cut)]).astype(np.intc) + 1
    spare, indices = np.empty(size * (size + 4), dtype), np.empty(4 * size, np.intc)
    merge = partial(_call, "laed1", dtype, size, d, z, size, order, coupling, cut, spare, indices)
    form_q = partial(_call, "orgtr", dtype, b"L", size, q, size, tau, work, len(work))
    pool.run(lambda task: task(), [merge, form_q])

    order -= 1
    rows = spare[: size * size].reshape(size, size)
    pool.run(lambda half: np.matmul(z.T[order[half]], q.T, out=rows[half]), _halves(size))
    return d[order] * norm, rows.T


def _halves(size: int) -> list[slice]:
    return [slice(0, size // 2), slice(size // 2, size)]


def _solve_tridiagonal(d: Array, e: Array, z: Array) -> None:
    size, step = len(d), z.strides[1] // z.itemsize
    work, indices = np.empty(1 + size * (size + 4), d.dtype), np.empty(3 + 5 * size, np.intc)
    _call("stedc", d.dtype, b"I", size, d, e, z, step, work, len(work), indices, len(indices))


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
