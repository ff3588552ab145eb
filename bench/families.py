"""Families of test matrices: those of LAPACK's own tests, and structures that real data has."""

from collections.abc import Callable

import numpy as np

from gpusvd.arrays import Array
from gpusvd.comparison import matrices

Shape = tuple[int, int]
Family = Callable[[Shape, np.dtype, np.random.Generator], Array]

#: LAPACK's spectra, which fall from 1 to ε, from their count and ε.
SPECTRA: dict[str, Callable[[int, float], Array]] = {
    "arithmetic": lambda count, eps: np.linspace(1, eps, count),
    "geometric": lambda count, eps: np.geomspace(1, eps, count),
    "clustered": lambda count, eps: np.where(np.arange(count) == 0, 1, eps),
}


def _eps(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).eps)


def _spectrum(name: str, count: int, dtype: np.dtype) -> Array:
    if name == "above-cluster":  # one value stands ten tolerances above half of all the others
        values = np.where(np.arange(count) < count / 2, 1, np.linspace(1, 0, count))
        values[0] += 1e-3 if _eps(dtype) > 1e-10 else 1e-5
        return values
    return SPECTRA[name](count, _eps(dtype)) if name in SPECTRA else matrices.spectrum(name, count)


def _diagonal(name: str) -> Family:
    def make(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
        a, count = np.zeros(shape), min(shape)
        np.fill_diagonal(a, _spectrum(name, count, dtype) * rng.choice([-1, 1], count))
        return a

    return make


def _rotated(name: str) -> Family:
    def make(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
        values, seed = _spectrum(name, min(shape), dtype), int(rng.integers(1 << 30))
        if shape[0] != shape[1]:
            return matrices.with_singular_values(shape, values, dtype, seed)
        # Hermitian, so that `hermitian` keeps the spectrum.
        return matrices.with_eigenvalues(values * rng.choice([-1, 1], len(values)), dtype, seed)

    return make


def _uniform(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
    a = rng.uniform(-1, 1, shape)
    return a + 1j * rng.uniform(-1, 1, shape) if dtype.kind == "c" else a


def _band(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
    return np.triu(np.tril(_uniform(shape, dtype, rng), 3), -3)


def _bidiagonal(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
    """Entries that span a factor of ε⁻⁴."""
    return np.triu(np.tril(_eps(dtype) ** rng.uniform(0, 4, shape), 1))


def _graded(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
    return _uniform(shape, dtype, rng) * _eps(dtype) ** rng.random(shape[1])


def _one_hot(shape: Shape, _: np.dtype, rng: np.random.Generator) -> Array:
    return 0.1 * (np.sort(rng.integers(shape[1], size=shape[0]))[:, None] == np.arange(shape[1]))


def _copied_blocks(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
    """Copies of one block down the diagonal, so that every value is repeated many times."""
    copies = np.eye(-(-shape[0] // 3), -(-shape[1] // 3))
    return np.kron(copies, _uniform((3, 3), dtype, rng))[: shape[0], : shape[1]]


def _copied_columns(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
    return _uniform(shape, dtype, rng)[:, rng.integers(shape[1] // 3 + 1, size=shape[1])]


def _outlier(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
    a = _uniform(shape, dtype, rng)
    a[rng.integers(shape[0])] *= 1e6
    return a


def _one_row(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
    """Once it is centred, all rows but one are equal."""
    return _uniform((1, shape[1]), dtype, rng) * (np.arange(shape[0]) == shape[0] // 2)[:, None]


def _runs_of_rows(shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Array:
    return _uniform((3, shape[1]), dtype, rng)[np.sort(rng.integers(3, size=shape[0]))]


LAPACK: dict[str, Family] = {
    "zero": lambda shape, *_: np.zeros(shape),
    "identity": lambda shape, *_: np.eye(*shape),
    **{f"diagonal {name}": _diagonal(name) for name in SPECTRA},
    **{f"rotated {name}": _rotated(name) for name in SPECTRA},
    "uniform": _uniform,
    "band": _band,
    "bidiagonal": _bidiagonal,
}
ALL: dict[str, Family] = {
    **LAPACK,
    **{f"rotated {name}": _rotated(name) for name in [*matrices.SPECTRA, "above-cluster"]},
    "ones": lambda shape, *_: np.ones(shape),
    "binary": lambda shape, _, rng: 1.0 * (rng.random(shape) < 0.1),
    "graded columns": _graded,
    "one-hot": _one_hot,
    "copied blocks": _copied_blocks,
    "copied columns": _copied_columns,
    "outlier": _outlier,
    "one row": _one_row,
    "runs of rows": _runs_of_rows,
}


def hermitian(a: Array) -> Array:
    """The Hermitian matrix that has the upper triangle of `a`."""
    upper = np.triu(a, 1)
    return upper + upper.conj().T + np.diag(a.diagonal().real)


def extreme_exponent(dtype: np.dtype) -> int:
    """The e for which 2^±e is a factor of ε from overflow and from underflow."""
    return int(-np.finfo(dtype).minexp - np.finfo(dtype).nmant)


def make(
    name: str, shape: Shape, dtype: np.dtype, rng: np.random.Generator, symmetric: bool = False
) -> Array:
    """A member of a family, whose largest entry is between 1/2 and 1 unless it is zero."""
    a = ALL[name](shape, dtype, rng)
    a = hermitian(a) if symmetric else a
    return (a * 2.0 ** -int(np.frexp(abs(a).max())[1])).astype(dtype)
