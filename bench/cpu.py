"""The CPU cases. Each group takes a divisor for its sizes, which is 1 except in tests."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import svds
from sklearn.decomposition import PCA

import gpusvd
from bench import data, jacobi
from bench.case import FLOATS, Case, label
from gpusvd.arrays import Array
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import (
    Errors,
    centred_operator,
    full_errors,
    leading_errors,
    standardised,
)


def with_spectrum(shape: tuple[int, int], spectrum: str) -> Array:
    if spectrum == "gaussian":
        return matrices.gaussian(shape, "float64")
    return matrices.with_singular_values(shape, matrices.spectrum(spectrum, min(shape)), "float64")


def pca_case(x: Array, k: int, floor: float, *notes: str) -> Case:
    def errors(fit: Any) -> Errors:
        ours = isinstance(fit, gpusvd.PCAModel)
        values = fit.singular_values if ours else fit.singular_values_
        a = standardised(x) if isinstance(x, np.ndarray) else centred_operator(x)
        return leading_errors(a, None, values, fit.components if ours else fit.components_)

    ours, peers = partial(gpusvd.pca, x, k, backend="cpu"), {"scikit-learn": lambda: PCA(k).fit(x)}
    return Case(label(x, f"k={k}", *notes), floor, ours, peers, errors)


def svd_case(a: Array, floor: float, spectrum: str) -> Case:
    peers = {
        "NumPy": partial(np.linalg.svd, a, full_matrices=False),
        "SciPy": partial(scipy.linalg.svd, a, full_matrices=False, check_finite=False),
    }
    ours = partial(gpusvd.svd, a, full_matrices=False, backend="cpu")
    return Case(label(a, spectrum), floor, ours, peers, lambda usv: full_errors(a, *usv))


def leading_case(a: Array, k: int, floor: float, spectrum: str) -> Case:
    peers = {
        name.upper(): partial(svds, a, k, solver=name, rng=0) for name in ("arpack", "propack")
    }
    # PROPACK's default basis of 10k vectors is too short for a flat spectrum.
    peers["PROPACK"] = partial(peers["PROPACK"], maxiter=min(*a.shape, 40 * k))
    ours = partial(gpusvd.svd, a, k=k, backend="cpu")
    return Case(label(a, f"k={k}", spectrum), floor, ours, peers, lambda r: leading_errors(a, *r))


def eigh_case(a: Array, spectrum: str) -> Case:
    def errors(pairs: Any) -> Errors:
        return full_errors(a, pairs[1], pairs[0], pairs[1].T)

    peers = {
        "NumPy": partial(np.linalg.eigh, a),
        "SciPy evd": partial(scipy.linalg.eigh, a, driver="evd", check_finite=False),
    }
    return Case(label(a, spectrum), 0.85, partial(gpusvd.eigh, a, backend="cpu"), peers, errors)


def pca_tall(shrink: int) -> Iterator[Case]:
    x = data.mixed_features((1_000_000 // shrink**2, 100), 0.5) + 1
    return (pca_case(x.astype(dtype), 10, 1.5) for dtype in FLOATS)


def pca_images(shrink: int) -> Iterator[Case]:
    if (images := data.fashion_mnist()) is None:
        print("no Fashion-MNIST: install Debian's dataset-fashion-mnist", file=sys.stderr)
        return
    images = images[::shrink]
    yield pca_case(images, 50, 1.1, "Fashion-MNIST")
    for dtype in FLOATS:
        yield pca_case(images.astype(dtype) / 255, 50, 1.1, "Fashion-MNIST")


def leading(shrink: int) -> Iterator[Case]:
    for spectrum, decay, floor in (("σ ∝ 1/i", 1, 4), ("σ ∝ 1/√i", 0.5, 4), ("flat", 0, 2.5)):
        a = data.mixed_features((20_000 // shrink, 4_000 // shrink), decay)
        for dtype in FLOATS:
            yield from (leading_case(a.astype(dtype), k, floor, spectrum) for k in (20, 50))


def thin(shrink: int) -> Iterator[Case]:
    for rows, columns in ((20_000 // shrink, 512), (500_000 // shrink**2, 100)):
        for spectrum in ("gaussian", "kappa-1e6"):
            a = with_spectrum((rows, columns), spectrum)
            yield from (svd_case(a.astype(dtype), 1.5, spectrum) for dtype in FLOATS)


def square_svd(shrink: int) -> Iterator[Case]:
    for size in (256, 1000, 4000):
        for spectrum in ("gaussian", "kappa-1e12"):
            a = with_spectrum((size // shrink, size // shrink), spectrum)
            yield from (svd_case(a.astype(dtype), 0.85, spectrum) for dtype in FLOATS)


def square_eigh(shrink: int) -> Iterator[Case]:
    for size in (256 // shrink, 1000 // shrink, 4000 // shrink):
        noise = matrices.gaussian((size, size), "float64")
        graded = matrices.with_eigenvalues(matrices.spectrum("kappa-1e12", size), "float64")
        for spectrum, a in (("gaussian", noise + noise.T), ("kappa-1e12", graded)):
            yield from (eigh_case(a.astype(dtype), spectrum) for dtype in FLOATS)


def sparse_pca(shrink: int) -> Iterator[Case]:
    for shape, entries, topics, layouts in (
        ((100_000, 20_000), 16_000_000, 20, ("csr", "csc")),
        ((100_000, 20_000), 16_000_000, 60, ("csr",)),
        ((100_000, 20_000), 20_000_000, 1, ("csr",)),
        ((500_000, 3_000), 52_000_000, 20, ("csr", "csc")),
        ((20_000, 100_000), 25_000_000, 20, ("csr",)),
    ):
        small = (shape[0] // shrink**2 + 1000 * (shrink > 1), shape[1] // shrink)
        x = data.sparse_counts(small, entries // shrink**2, topics)
        note = f"{x.nnz / 1e6:.0f}M entries, {topics} topic{'s' * (topics > 1)}"
        yield from (pca_case(x.asformat(f), 50, 7, f.upper(), note) for f in layouts)


GROUPS = {
    "pca-tall": pca_tall,
    "pca-images": pca_images,
    "leading": leading,
    "thin": thin,
    "square-svd": square_svd,
    "square-eigh": square_eigh,
    "sparse-pca": sparse_pca,
    "stacked-svd": jacobi.stacked_svd,
    "stacked-eigh": jacobi.stacked_eigh,
    "jacobi": jacobi.one_matrix,
}
