"""Errors in extended precision. In double precision, a long sum of equal terms is 100ε off."""

import numpy as np

from gpusvd.arrays import Array
from gpusvd.comparison.accuracy import Errors, allowed_residual


def widened(a: Array) -> Array:
    """The array in long double."""
    return a.astype(np.result_type(a, np.longdouble))


def _lengths(columns: Array) -> Array:
    return np.sqrt((abs(columns) ** 2).sum(axis=0))


def _basis(columns: Array) -> Array:
    """Gram-Schmidt, twice over. A column that is dependent up to rounding becomes zero."""
    q = np.zeros_like(columns)
    for i, column in enumerate(columns.T):
        for _ in range(2):
            column = column - q[:, :i] @ (column @ q[:, :i].conj())
            length = _lengths(column)
            column = column / (length or 1)
        q[:, i] = column * (length > 0.5)
    return q


def true_values(a: Array, hermitian: bool) -> Array:
    """LAPACK's values, improved by their Rayleigh quotients."""
    if hermitian:
        v = widened(np.linalg.eigh(a).eigenvectors)
        return np.sort(((v.conj() * (a @ v)).sum(axis=0).real / _lengths(v) ** 2).astype(float))
    u, _, vh = map(widened, np.linalg.svd(a, full_matrices=False))
    u, v = u / _lengths(u), vh.conj().T / _lengths(vh.T)
    return np.sort(abs((u.conj() * (a @ v)).sum(axis=0)).astype(float))[::-1]


def leading_errors(a: Array, u: Array | None, s: Array, vh: Array, top: float) -> Errors:
    """As `accuracy.leading_errors`."""
    a, v = widened(a) / top, widened(vh).conj().T
    bases, images = [v] if u is None else [v, widened(u)], a @ v
    u, shares = _basis(images) if u is None else bases[1], widened(s) / top
    residuals = np.maximum(_lengths(images - u * shares), _lengths(a.conj().T @ u - v * shares))
    orthogonality = max(abs(q.conj().T @ q - np.eye(len(s))).max() for q in bases)
    share = (residuals / allowed_residual(shares, s.dtype)).max()
    share = np.max([share, orthogonality / (100 * np.finfo(s.dtype).eps)])
    return Errors(float(residuals.max()), float(orthogonality), float(share))
