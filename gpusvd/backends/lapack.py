"""LAPACK on the CPU: through NumPy for small matrices and stacks, otherwise mostly SciPy.

NumPy is loaded already and has less overhead per call, but it computes float32 in float64.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np

from gpusvd.arrays import Array, adjoint, transposed_svd, wide_type
from gpusvd.backends import fortran, split, tsqr
from gpusvd.backends.fortran import by_columns
from gpusvd_kernels import blas
from gpusvd_kernels.blas import scipy_linalg

SMALL_WORK = 64**3
# Below this, SciPy would save a millisecond at most, and take far longer to import.
SCIPY_WORK = 128**3
# Below this, waking BLAS's threads costs more than they give.
THREADED_WORK = 600**3
# The same for triangles, which take less work. Once woken, the threads spin for 0.1 s, and slow
# the pool and NumPy's own BLAS.
TRIANGLE_WORK = 2000**3
# A complex matrix repays the threads as a real one of twice its size does.
COMPLEX_WORK = 8
# On fewer columns, a blocked QR gains nothing.
BLOCKED_COLUMNS, PANEL = 24, 32
# The most reflectors that LAPACK applies at once.
MOST_BLOCK = 64

SVD_DRIVERS = ("gesdd", "gesvd")
EIGH_DRIVERS = ("evd", "ev")


def work_of(shape: tuple[int, ...]) -> int:
    """The size of a factorization: m·n·min(m, n), for each matrix of a stack."""
    return math.prod(shape) * min(shape[-2:])


def _by_numpy(a: Array) -> bool:
    return a.ndim > 2 or work_of(a.shape) < SCIPY_WORK


def _threads_for(a: Array, least: int = THREADED_WORK) -> AbstractContextManager[None]:
    is_heavier = a.dtype.kind == "c" and a.ndim == 2  # a stack's members have the pool's threads
    if work_of(a.shape[-2:]) * (COMPLEX_WORK if is_heavier else 1) < least:
        return nullcontext()
    return blas.single_thread(held=False)


def svd(a: Array, full: bool, vectors: bool, driver: int) -> Any:
    """(U, S, Vh), or S alone."""
    is_long = max(a.shape) >= 2 * min(a.shape) and not _by_numpy(a)
    if is_long and driver == 0 and not (full and vectors):
        return _svd_after_qr(a, vectors)
    return _svd_by_driver(a, full, vectors, driver)


def _svd_by_driver(a: Array, full: bool, vectors: bool, driver: int) -> Any:
    if vectors and driver == 0 and split.suits(a, split.SVD_SIZES):
        return split.svd(a)
    with _threads_for(a):
        if driver == 0 and _by_numpy(a):
            return np.linalg.svd(a, full) if vectors else np.linalg.svd(a, compute_uv=False)
        options = {"check_finite": False, "lapack_driver": SVD_DRIVERS[driver]}
        if not (vectors and a.ndim == 2 and a.shape[0] <= a.shape[1] and a.flags.c_contiguous):
            return scipy_linalg().svd(a, full, vectors, **options)
        # The transpose is in Fortran order already, and LAPACK is faster on tall than on wide.
        return transposed_svd(scipy_linalg().svd(a.T, full, **options))


def _svd_after_qr(a: Array, vectors: bool) -> Any:
    """What `gesdd` does with a long matrix, but by a QR that is about twice as fast as its own."""
    if len(a) < a.shape[1]:
        return transposed_svd(_svd_after_qr(a.T, vectors))
    factor, expand = tsqr.factorize(a) if tsqr.has_slabs(a) else _whole_qr(a)
    if not vectors:
        return _svd_by_driver(factor, False, False, 0)
    left, values, rows = _svd_by_driver(factor, False, True, 0)
    return expand(left), values, rows


def _whole_qr(a: Array) -> tuple[Array, Callable[[Array], Array]]:
    """As `tsqr.factorize`, in one piece."""
    (reflectors, mixers), size = _blocked_qr(a), a.shape[1]

    def expand(small: Array) -> Array:
        padded = np.zeros(a.shape, a.dtype, "F")
        padded[:size] = small
        return _reflected(reflectors, mixers, padded)

    return np.triu(reflectors[:size]), expand


def eigh(a: Array, vectors: bool, driver: int) -> Any:
    """(w, V), or w alone."""
    if vectors and driver == 0 and split.suits(a, split.EIGH_SIZES):
        return split.eigh(a)
    with _threads_for(a):
        if driver == 0 and vectors and a.dtype.kind == "c" and not _by_numpy(a):
            return _complex_eigh(a)
        # NumPy needs no conversion in double precision, and measures as fast as SciPy.
        if driver == 0 and (_by_numpy(a) or a.dtype.char in "dD"):
            return np.linalg.eigh(a) if vectors else np.linalg.eigvalsh(a)
        options = {"check_finite": False, "driver": EIGH_DRIVERS[driver]}
        return scipy_linalg().eigh(_hermitian_by_columns(a), eigvals_only=not vectors, **options)


def _complex_eigh(a: Array) -> tuple[Array, Array]:
    """heevd asks for too little workspace to transform back in blocks, which doubles its time."""
    size, solve = len(a), scipy_linalg().get_lapack_funcs("heevd", (a,))
    room = size * (size + 2) + MOST_BLOCK * (size + MOST_BLOCK + 1)
    values, vectors, info = solve(by_columns(a), lower=True, lwork=room, overwrite_a=True)
    if info:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return values, vectors


def eig(a: Array, vectors: bool) -> Any:
    """(w, V), or w alone, of a general matrix."""
    with _threads_for(a):
        if not vectors:
            return np.linalg.eigvals(a)
        values, right = np.linalg.eig(a)
    if a.dtype.kind == "c" or values.imag.any():
        return values, right
    return values.real, right.real.copy()  # the check is then a quarter of the work


def finds_part(size: int, count: int) -> bool:
    """Whether so many eigenpairs come sooner than all of them."""
    return size**3 >= SCIPY_WORK and count <= size // 5


def largest_eigh(a: Array, count: int) -> Any:
    """The last `count` pairs of `eigh`, or None if computing all is the better way."""
    size = len(a)
    if not finds_part(size, count):
        return None
    with _threads_for(a):
        wanted = (size - count, size - 1)
        pairs = scipy_linalg().eigh(
            _hermitian_by_columns(a), subset_by_index=wanted, check_finite=False
        )
    # Bisection can return too few values from a tight cluster.
    return pairs if len(pairs[0]) == count else None


def _hermitian_by_columns(hermitian: Array) -> Array:
    """The same matrices in Fortran order where that is free, which saves a transposing copy."""
    is_free = hermitian.flags.c_contiguous and hermitian.dtype.kind != "c"
    return hermitian.mT if is_free else hermitian


def qr(a: Array, mode: Literal["reduced", "complete", "r"]) -> Any:
    """Householder QR, as `numpy.linalg.qr`."""
    if mode == "r":  # this is asked for inside the pool, whose threads must not wake BLAS's
        is_small = a.ndim > 2 or work_of(a.shape) <= SMALL_WORK or a.shape[1] < BLOCKED_COLUMNS
        return np.linalg.qr(a, "r") if is_small or not fortran.available() else _r_alone(a)
    with _threads_for(a):
        return np.linalg.qr(a, mode)


def _r_alone(a: Array) -> Array:
    """By geqrt, which is about three times as fast as NumPy's geqrf on a slab."""
    (rows, columns), work = a.shape, by_columns(a, wide_type(a.dtype))
    panel = min(rows, columns, PANEL if columns < 256 else 2 * PANEL)
    mixers, spare = np.empty((2, panel * columns), work.dtype)
    fortran.call("geqrt", work.dtype, rows, columns, panel, work, rows, mixers, panel, spare)
    return np.triu(work[:columns]).astype(a.dtype, copy=False)


def merged_factor(a: Array, b: Array) -> Array | None:
    """The R of two such factors on top of each other, or None if a plain QR is as good.

    tpqrt skips the zeros, which saves four fifths of the work. `b` may have one full row on top.
    """
    (rows, size), dtype = b.shape, np.result_type(a, b)
    if len(a) != size or work_of(a.shape) <= SMALL_WORK or not fortran.available():
        return None
    upper, lower = (by_columns(part, dtype) for part in (a, b))
    mixers, spare = np.empty((2, PANEL * size), dtype)
    fortran.call(
        "tpqrt", dtype, rows, size, rows - 1, PANEL, upper, size, lower, rows, mixers, PANEL, spare
    )
    return upper


def pivoted_qr(a: Array) -> tuple[Callable[[], Array], Array, Array]:
    """A function that forms the thin Q, and R and the order, with a[:, order] = Q·R."""
    with _threads_for(a):
        (q, factors), r, order = scipy_linalg().qr(a, mode="raw", pivoting=True, check_finite=False)

    def form_q() -> Array:
        (rows, size), name = q.shape, "ungqr" if q.dtype.kind == "c" else "orgqr"
        work = np.empty(64 * size, q.dtype)
        with _threads_for(q):
            if not fortran.available():
                return scipy_linalg().get_lapack_funcs(name, (q,))(q, factors, len(work))[0]
            fortran.call(name, q.dtype, rows, size, size, q, rows, factors, work, len(work))
        return q

    return form_q, r, order


def upper_factor(a: Array) -> Array:
    """The R of a tall a = Q·R."""
    return np.triu(_blocked_qr(a)[0][: a.shape[1]])


def reflectors(a: Array) -> tuple[Array, Array]:
    """The Householder vectors of a tall matrix's QR, below a new array's diagonal, and their τ."""
    if _by_numpy(a):
        vectors, factors = np.linalg.qr(a, "raw")
        return vectors.T, factors
    (vectors, mixers), places = _blocked_qr(a), np.arange(a.shape[1])
    return vectors, mixers[places % len(mixers), places]


def positive_basis(a: Array) -> Array:
    """The square Q of a tall a = Q·R in which no diagonal entry of R is negative."""
    reflectors, mixers = _blocked_qr(a)
    signs = np.eye(len(a), dtype=a.dtype, order="F")
    places = np.arange(a.shape[1])
    signs[places, places] = np.copysign(1, reflectors.diagonal().real)
    return _reflected(reflectors, mixers, signs)


def _reflected(reflectors: Array, mixers: Array, matrix: Array) -> Array:
    """Q·matrix, in place, for the Q of `_blocked_qr`."""
    with _threads_for(matrix):
        multiply = scipy_linalg().get_lapack_funcs("gemqrt", (matrix,))
        return multiply(reflectors, mixers, matrix, overwrite_c=True)[0]


def _blocked_qr(a: Array) -> Any:
    # geqrt is twice as fast as the usual geqrf at a few hundred columns.
    with _threads_for(a):
        return scipy_linalg().get_lapack_funcs("geqrt", (a,))(
            min(48, a.shape[1]), by_columns(a), True
        )[:2]


def solve_upper(r: Array, b: Array) -> Array:
    """The x with r·x = b, for upper triangular r."""
    if _by_numpy(r):  # its pivoting finds nothing to exchange, so this is back substitution
        return np.linalg.solve(r, b)
    with _threads_for(r, TRIANGLE_WORK):
        return scipy_linalg().solve_triangular(r, b, check_finite=False)


def cholesky(a: Array) -> Array:
    """The upper triangular R with RᴴR = a."""
    if _by_numpy(a):
        return adjoint(np.linalg.cholesky(a))
    with _threads_for(a, TRIANGLE_WORK):
        return scipy_linalg().cholesky(_hermitian_by_columns(a), check_finite=False)


def invert_upper(r: Array) -> Array:
    """The inverse of an upper triangular matrix."""
    if _by_numpy(r):
        return np.linalg.inv(r)
    with _threads_for(r, TRIANGLE_WORK):
        inverse, info = scipy_linalg().get_lapack_funcs("trtri", (r,))(r)
    if info:
        raise np.linalg.LinAlgError("a triangular factor is singular")
    return inverse
