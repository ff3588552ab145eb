"""Matrices with known spectra."""

import numbers
import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from gpusvd import limits
from gpusvd.arrays import Array
from gpusvd.errors import InputError

TYPES = ("float32", "float64", "complex64", "complex128")
# Making a matrix, and finding its true values, takes about this many arrays of its size in float64.
COPIES = 6

#: Descending values with the largest at 1, from their positions 0, 1, ..., count - 1.
SPECTRA: dict[str, Callable[[Array], Array]] = {
    "even": lambda i: 1 - i / len(i),
    "harmonic": lambda i: 1 / (1 + i),
    "kappa-1e3": lambda i: 1e-3 ** (i / max(i[-1], 1)),
    "kappa-1e6": lambda i: 1e-6 ** (i / max(i[-1], 1)),
    "kappa-1e12": lambda i: 1e-12 ** (i / max(i[-1], 1)),
    "steep": lambda i: 0.1**i,
    "rank-5": lambda i: np.where(i < 5, 1.0, 0.0),
    "identity": lambda i: np.ones(len(i)),
    "repeated": lambda i: np.where(i < 20, 1.0, 0.5 / (1 + i / 20)),
}


def spectrum(name: str, count: int) -> Array:
    """The values of one of `SPECTRA`, or of "kappa-" and any condition number."""
    places = np.arange(count, dtype=np.float64)
    if name in SPECTRA:
        return SPECTRA[name](places)
    match = re.fullmatch(r"kappa-([0-9]+\.?[0-9]*(e\+?[0-9]+)?)", name)
    if match and 1 <= float(match[1]) < np.inf:
        return float(match[1]) ** -(places / max(count - 1, 1))
    names = ", ".join(["gaussian", *(known for known in SPECTRA if "kappa" not in known)])
    raise InputError(f"spectrum must be {names}, or like kappa-1e10, not {name!r}")


def generated(shape: Sequence[int], name: str, dtype: DTypeLike) -> Array:
    """A matrix that a user has described: "gaussian", or with a `spectrum`."""
    if len(shape) != 2 or not all(isinstance(n, numbers.Integral) and n > 0 for n in shape):
        raise InputError(f"shape must be two whole numbers from 1 up, not {shape!r}")
    if not any(dtype in (known, np.dtype(known).type) for known in TYPES):
        raise InputError(f"dtype must be one of {', '.join(TYPES)}, not {dtype!r}")
    rows, columns = map(int, shape)
    if COPIES * 8 * rows * columns > limits.free_bytes():
        raise MemoryError(f"a {rows:,}×{columns:,} matrix and {COPIES} copies do not fit in memory")
    if name == "gaussian":
        return gaussian((rows, columns), dtype)
    return with_singular_values((rows, columns), spectrum(name, min(rows, columns)), dtype)


def gaussian(shape: tuple[int, ...], dtype: DTypeLike, seed: int = 0) -> Array:
    """Standard normal entries, whose leading singular values lie close together."""
    rng = np.random.default_rng(seed)
    a = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        return (a + 1j * rng.standard_normal(shape)).astype(dtype)
    return a.astype(dtype, copy=False)


def with_singular_values(
    shape: tuple[int, int], values: Array, dtype: DTypeLike, seed: int = 0
) -> Array:
    """A matrix with these singular values, up to its own rounding, and random vectors."""
    left, right = (_basis(size, len(values), dtype, seed + i) for i, size in enumerate(shape))
    return (left @ (right * values).conj().T).astype(dtype, copy=False)


def with_eigenvalues(values: Array, dtype: DTypeLike, seed: int = 0) -> Array:
    """An exactly Hermitian matrix with these eigenvalues, up to its own rounding."""
    vectors = _basis(len(values), len(values), dtype, seed)
    a = (vectors * values) @ vectors.conj().T
    return ((a + a.conj().T) / 2).astype(dtype, copy=False)


def _basis(size: int, count: int, dtype: DTypeLike, seed: int) -> Array:
    return np.linalg.qr(gaussian((size, count), np.result_type(dtype, np.float64), seed)).Q
