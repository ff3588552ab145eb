"""Singular values that are more exact than any contestant's, by which to judge them all."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpusvd.arrays import Array, slabs, wide_type
from gpusvd.comparison.accuracy import (
    Errors,
    allowed_residual,
    centred_operator,
    full_errors,
    largest_beyond,
    leading_errors,
    standardised,
)

# A sparse matrix with no more places than this is judged as a dense one.
DENSE_ENTRIES = 1 << 24
# Rows of this many entries at a time keep the temporary arrays small.
SLAB_ENTRIES = 1 << 20


class Verdict(NamedTuple):
    """How good a result is."""

    errors: Errors
    #: The largest relative error among the values that are `resolved`.
    value_error: float
    within_contract: bool


def resolved(values: Array, dtype: DTypeLike) -> Array:
    """The descending values that stand above the contract's floor. The rest are as good as zero."""
    return values[values > 50 * np.finfo(dtype).eps * values[0]]


class Truth:
    """A matrix, centred or not, and its leading singular values."""

    def __init__(self, x: Any, k: int | None, center: bool, by_lapack: bool) -> None:
        self.is_whole, count = k is None and not center, k or min(x.shape)
        is_sparse = not isinstance(x, np.ndarray)
        if is_sparse and (x.shape[0] * x.shape[1] <= DENSE_ENTRIES or count == min(x.shape)):
            x, is_sparse = x.toarray(), False
        x = x.astype(wide_type(x.dtype), copy=False)
        if is_sparse:
            self.matrix = centred_operator(x) if center else x
        else:
            self.matrix = standardised(x) if center else x
        by_lapack = not is_sparse and (by_lapack or count == min(x.shape))
        self.source = "LAPACK" if by_lapack else "ARPACK"
        self.source += " in float64" + (not is_sparse) * ", refined by exact products"
        size = float(abs(x).max()) or 1
        right = (
            _by_lapack(self.matrix, count) if by_lapack else _by_arpack(self.matrix, count, size)
        )
        if is_sparse:
            lengths = np.linalg.norm(self.matrix @ right / size, axis=0) * size
        else:
            lengths = _exact_lengths(x, right, center)
        self.values = np.sort(lengths)[::-1]

    def judge(self, u: Array | None, s: Array, vh: Array) -> Verdict:
        """The errors of factors on the host, with descending values."""
        eps, truth = float(np.finfo(s.dtype).eps), self.values
        top = truth[0] or 1
        misses = abs(s / top - truth / top)
        with np.errstate(all="ignore"):
            if not all(np.isfinite(part).all() for part in (s, vh, 0 if u is None else u)):
                return Verdict(Errors(np.inf, np.inf, np.inf), np.inf, False)
            if self.is_whole and u is not None:
                errors = full_errors(self.matrix, u, s, vh)
                allowed = 100 * eps * max(float(np.linalg.norm(truth / top)), 1)
            else:
                errors = leading_errors(self.matrix, u, s, vh)
                allowed = allowed_residual(truth / top, s.dtype)
        counted = resolved(truth, s.dtype)
        value_error = float((misses[: len(counted)] / (counted / top)).max(initial=0))
        within = errors.share_of_contract <= 1 and (misses <= allowed).all()
        return Verdict(errors, value_error, bool(within))


def _by_lapack(a: Array, count: int) -> Array:
    reduced = np.linalg.qr(a, "r") if len(a) > 2 * a.shape[1] else a
    return np.linalg.svd(reduced, full_matrices=False).Vh[:count].conj().T


def _by_arpack(a: Any, count: int, size: float) -> Array:
    """One run can miss copies of a repeated value, so it is repeated until none is left."""
    right = np.zeros((a.shape[1], 0), a.dtype)
    _, more = largest_beyond(a, right, size, 0, count)
    for seed in range(1, count + 2):
        span = np.linalg.qr(np.column_stack([right, more])).Q
        _, values, rows = np.linalg.svd(a @ span, full_matrices=False)
        right = span @ rows[:count].conj().T
        # A rough look is enough to show that the next value is clearly smaller, as it mostly is.
        if largest_beyond(a, right, size, 1e-2, seed=seed)[0] < 0.999 * values[count - 1]:
            break
        beyond, more = largest_beyond(a, right, size, 0, seed=seed)
        if beyond <= values[count - 1] + 1e-13 * values[0]:
            break
    return right


def _without_offsets(x: Array) -> Array:
    """Columns less their first entry, where they are so close to it that nothing is rounded."""
    if x.dtype.kind == "c":
        return _without_offsets(x.real) + 1j * _without_offsets(x.imag)
    return x - np.where((abs(x - x[0]) <= abs(x[0]) / 2).all(axis=0), x[0], 0)


def _exact_lengths(x: Array, right: Array, center: bool) -> Array:
    """‖A·v‖ for each v, to about six more digits than a product in float64 gives.

    The vectors' own errors count only squared, so the smallest values keep their digits.
    """
    if center:
        x = _without_offsets(x)
    unit = np.ldexp(1.0, np.frexp(abs(x).max())[1] - 1)
    # Products of such short numbers, and their sums, need no rounding.
    bits = (50 - x.shape[1].bit_length()) // 2
    heads = np.round(right * 2.0**bits) / 2.0**bits
    images = np.empty((len(x), right.shape[1]), np.result_type(x, np.longdouble))
    for rows in slabs(len(x), SLAB_ENTRIES // x.shape[1]):
        part = x[rows] / unit
        head = np.round(part * 2.0**bits) / 2.0**bits
        images[rows] = head @ heads
        images[rows] += head @ (right - heads) + (part - head) @ right
    if center:
        images -= images.mean(axis=0)
    squares = np.array([(abs(column) ** 2).sum() for column in images.T])
    return (np.sqrt(squares / (abs(right) ** 2).sum(axis=0)) * unit).astype(np.float64)
