"""cuSOLVER's decompositions, at the sizes where they are known to be right.

The second driver works in double precision, and takes a stack's SVD by another algorithm.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpusvd.arrays import Array, DType, real_type, transposed_svd, wide_type
from gpusvd.backends.base import Backend
from gpusvd.backends.cuda import batched
from gpusvd.errors import RouteError

# cuSOLVER's gesvd has given wrong values without an error from 19,000², and has failed above
# 46,000 rows. Its syevd has failed from about 25,000².
LARGEST_SVD = 18_000
LONGEST_SVD = 46_000
LARGEST_EIGH = 24_000


def svd_is_reliable(shape: tuple[int, ...], full: bool) -> bool:
    """Whether cuSOLVER is known to be right at this size."""
    short, long = sorted(shape[-2:])
    return short <= LARGEST_SVD and long * (long if full else short) < 2**31


def eigh_is_reliable(shape: tuple[int, ...]) -> bool:
    """Whether cuSOLVER is known to be right at this size."""
    return shape[-1] <= LARGEST_EIGH


def svd(card: Backend, a: Array, full: bool, vectors: bool, driver: int) -> Any:
    """As `Backend.svd`."""
    if not svd_is_reliable(a.shape, full and vectors):
        raise RouteError(f"cuSOLVER's SVD is not reliable at shape {a.shape}")
    work, longer = _ready(card, a, driver), max(a.shape[-2:])
    if batched.is_batched(a.shape) and (driver or longer > batched.LARGEST_MEMBER):
        found = batched.svd(card, work, full, vectors)
    elif longer > LONGEST_SVD and not (full and vectors):
        found = _each(card, work, partial(_svd_after_qr, card, vectors))
    else:
        found = card.xp.linalg.svd(work, full_matrices=full, compute_uv=vectors)
    return _narrowed(found, a.dtype)


def eigh(card: Backend, a: Array, vectors: bool, driver: int) -> Any:
    """As `Backend.eigh`."""
    if not eigh_is_reliable(a.shape):
        raise RouteError(f"cuSOLVER's eigh is not reliable at shape {a.shape}")
    work, linalg = _ready(card, a, driver), card.xp.linalg
    if batched.is_batched(a.shape):
        return _narrowed(batched.eigh(card, work, vectors), a.dtype)
    return _narrowed(_each(card, work, linalg.eigh if vectors else linalg.eigvalsh), a.dtype)


def eig(card: Backend, a: Array, vectors: bool) -> Any:
    """As `Backend.eig`."""
    # CuPy's own loop over a stack reports only the last member's failure.
    linalg = card.xp.linalg
    return _each(card, _ready(card, a, 0), linalg.eig if vectors else linalg.eigvals)


def _svd_after_qr(card: Backend, vectors: bool, a: Array) -> Any:
    if len(a) < a.shape[1]:
        return transposed_svd(_svd_after_qr(card, vectors, a.T))
    if not vectors:
        return card.xp.linalg.svd(card.qr(a, "r"), compute_uv=False)
    q, r = card.qr(a)
    left, values, rows = card.xp.linalg.svd(r)
    return q @ left, values, rows


def _ready(card: Backend, a: Array, driver: int) -> Array:
    """The matrix in the driver's precision. NaN from an earlier failure could hang cuSOLVER."""
    if not card.xp.isfinite(a).all():
        raise RouteError("an earlier step gave NaN or infinity")
    return a.astype(wide_type(a.dtype), copy=False) if driver else a


def _each(card: Backend, a: Array, solve: Callable[[Array], Any]) -> Any:
    """Apply a solver for one matrix to a matrix, or to each in a stack."""
    if a.ndim == 2:
        return solve(a)
    found = [solve(member) for member in a]
    if isinstance(found[0], tuple):
        return tuple(map(card.xp.stack, zip(*found, strict=True)))
    return card.xp.stack(found)


def _narrowed(found: Any, dtype: DType) -> Any:
    """Factors or values in the precision of `dtype`."""
    if isinstance(found, tuple):
        return tuple(_narrowed(part, dtype) for part in found)
    return found.astype(dtype if found.dtype.kind == "c" else real_type(dtype), copy=False)
