"""The stand-in's factorizations: silent when they fail, and with signs unlike LAPACK's."""

import contextlib

import numpy as np
import scipy.linalg

from tests.fake_cupy import devices
from tests.fake_cupy.arrays import raw, synchronise, wrap
from tests.fake_cupy.devices import Memory, counts, local

MOST_MEMBERS = 1 << 16
LONGEST_SVD = 46_340


class CUSOLVERError(RuntimeError):
    pass


@contextlib.contextmanager
def errstate(*, linalg):
    outer, local.linalg = getattr(local, "linalg", "ignore"), linalg
    try:
        yield
    finally:
        local.linalg = outer


def _raises():
    return getattr(local, "linalg", "ignore") == "raise"


def _factorable(a, workspace):
    """The matrix, for a routine that waits and needs this many times its size beside the result."""
    if a.dtype.char not in "fdFD":
        raise TypeError(f"cuSOLVER does not take {a.dtype}")
    data = raw(a)
    Memory(workspace * a.nbytes)
    synchronise()
    if not np.isfinite(data).all():
        raise AssertionError("NaN or infinity can hang cuSOLVER")
    if a.ndim > 2 and len(a) > MOST_MEMBERS:
        raise CUSOLVERError("CUSOLVER_STATUS_INVALID_VALUE")
    return data


def _perhaps_wrong(values):
    faults = devices.card().wrong_factorizations
    return values * values.dtype.type(1 + faults.pop(0)) if faults else values


def _flips(count):
    return np.where(np.arange(count) % 3, 1, -1).astype(np.int8)


def svd(a, full_matrices=True, compute_uv=True):
    data = _factorable(a, 1)
    if max(a.shape[-2:]) > LONGEST_SVD:
        raise CUSOLVERError("CUSOLVER_STATUS_INVALID_VALUE")
    counts["largest svd"] = max(counts["largest svd"], min(a.shape[-2:]))
    counts["serial loops"] += len(a) * (a.ndim > 2 and max(a.shape[-2:]) > 32)
    if not compute_uv:
        return wrap(_perhaps_wrong(np.linalg.svd(data, compute_uv=False)))
    u, s, vh = np.linalg.svd(data, full_matrices)
    return wrap((u * _flips(u.shape[-1]), _perhaps_wrong(s), vh * _flips(vh.shape[-2])[:, None]))


def eigh(a):
    w, v = np.linalg.eigh(_factorable(a, 2))
    v = np.ascontiguousarray((v * _flips(v.shape[-1])).swapaxes(-1, -2)).swapaxes(-1, -2)
    return wrap((_perhaps_wrong(w), v))


def eigvalsh(a):
    return wrap(_perhaps_wrong(np.linalg.eigvalsh(_factorable(a, 2))))


def eig(a):
    """Always complex, and not in NumPy's order."""
    data = _factorable(a, 2)
    w, v = (x[..., ::-1].astype(data.dtype.char.upper()) for x in np.linalg.eig(data))
    return wrap((_perhaps_wrong(w), v * _flips(v.shape[-1])))


def eigvals(a):
    return eig(a)[0]


def qr(a, mode="reduced"):
    counts["serial loops"] += len(a) * (a.ndim > 2)
    data = raw(a)
    Memory(a.nbytes)
    if _raises():
        synchronise()
    with np.errstate(all="ignore"):
        found = np.linalg.qr(data, mode)
    return wrap(found if mode == "r" else (np.asfortranarray(found.Q), found.R))


def cholesky(a):
    data = raw(a)
    if _raises():
        synchronise()
    try:
        if not np.isfinite(data).all():
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        return wrap(np.linalg.cholesky(data))
    except np.linalg.LinAlgError:
        if _raises():
            raise
        return wrap(np.tril(data))


def solve_triangular(a, b, lower=False):
    a, b = raw(a), raw(b).astype(a.dtype)
    if not a.diagonal().all():  # cuBLAS divides by the zero
        return wrap(np.full_like(b, np.nan))
    return wrap(scipy.linalg.solve_triangular(a, b, lower=lower, check_finite=False))
