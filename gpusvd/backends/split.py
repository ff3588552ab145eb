"""LAPACK's `syevd` and `gesdd`, with their independent stages on two threads.

Both reduce the matrix to a band, solve that, and transform back. At a few hundred rows the middle
stage is scalar work that BLAS threads cannot share, so the other thread forms the back
transformation meanwhile. BLAS should be held to one thread.
"""

from functools import partial
from typing import Any

import numpy as np

from gpusvd.arrays import Array, slabs, transposed_svd
from gpusvd.backends.fortran import available, call
from gpusvd_kernels import pool

# Smaller matrices do not repay the threads; on larger ones BLAS's own threads do as well.
SVD_SIZES, EIGH_SIZES = range(128, 800), range(128, 600)
# The workspace sets LAPACK's block size; this one is the fastest at these sizes.
BLOCK = 16


def suits(a: Array, sizes: range) -> bool:
    """Whether this module is the faster way to decompose a matrix."""
    fits = a.dtype.kind == "f" and a.shape == (len(a), len(a)) and len(a) in sizes
    return fits and pool.thread_count() > 1 and available()


def eigh(a: Array) -> tuple[Array, Array]:
    """(w, V) of a real symmetric matrix."""
    size, dtype = len(a), a.dtype
    q = np.array(a.T if a.flags.c_contiguous else a, order="F")
    d, e, tau = np.zeros((3, size), dtype)
    work = np.empty(size * BLOCK, dtype)
    call("sytrd", dtype, b"L", size, q, size, d, e, tau, work, len(work))

    z = np.empty((size, size), dtype, order="F")
    spare, indices = np.empty(1 + size * (size + 4), dtype), np.empty(3 + 5 * size, np.intc)
    room = (spare, len(spare), indices, len(indices))
    work = np.empty(2 * size * BLOCK, dtype)
    pool.together(
        partial(call, "stedc", dtype, b"I", size, d, e, z, size, *room),
        partial(call, "orgtr", dtype, b"L", size, q, size, tau, work, len(work)),
    )
    rows = spare[: size * size].reshape(size, size)
    halves = slabs(size, (size + 1) // 2)
    pool.run(lambda half: np.matmul(z.T[half], q.T, out=rows[half]), halves)
    return d, rows.T


def svd(a: Array) -> Any:
    """(U, S, Vh) of a real square matrix."""
    if a.flags.c_contiguous:  # then the transpose is in Fortran order
        return transposed_svd(svd(a.T))
    size, dtype = len(a), a.dtype
    q = np.array(a, order="F")
    d, e, tau_q, tau_p = np.zeros((4, size), dtype)
    work = np.empty(2 * size * BLOCK, dtype)
    call("gebrd", dtype, size, size, q, size, d, e, tau_q, tau_p, work, len(work))

    u, vh, p = (np.empty((size, size), dtype, order="F") for _ in range(3))
    spare, indices = np.empty(size * (3 * size + 4), dtype), np.empty(8 * size, np.intc)
    room = (spare, indices) * 2  # the first pair is for a compact form that is not asked for

    def form_both() -> None:
        p[:] = q
        for side, reflectors, tau in ((b"Q", q, tau_q), (b"P", p, tau_p)):
            call("orgbr", dtype, side, size, size, size, reflectors, size, tau, work, len(work))

    solve = partial(call, "bdsdc", dtype, b"U", b"I", size, d, e, u, size, vh, size, *room)
    pool.together(solve, form_both)
    left, right = pool.together(partial(np.matmul, q, u), partial(np.matmul, vh, p))
    return left, d, right
