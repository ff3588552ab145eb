"""The CPU cases: which inputs, and the floor for each."""

import numpy as np

from bench import command, data, kinds, large, linalg
from bench.case import FLOATS, Builder, Case, cases
from gpusvd.comparison import matrices

DECAYS = {"harmonic": ("σ ∝ 1/i", 1, 4), "slow": ("σ ∝ 1/√i", 0.5, 4), "flat": ("flat", 0, 2.5)}
SQUARES = ((256, 1000, 4000), ("gaussian", "kappa-1e12"), FLOATS)
# By the size of the members: how many there are, and the floors for the SVD and for eigh.
STACKS = {3: (200_000, 15, 8), 8: (40_000, 12, 4), 16: (10_000, 7, 2), 32: (2_000, 2.5, 0)}
# The shape, the draws, the topics and the layouts.
SPARSE = {
    "tall": ((100_000, 20_000), 16_000_000, 20, ("csr", "csc")),
    "rich": ((100_000, 20_000), 16_000_000, 60, ("csr",)),
    "noise": ((100_000, 20_000), 20_000_000, 1, ("csr",)),
    "long": ((500_000, 3_000), 52_000_000, 20, ("csr", "csc")),
    "wide": ((20_000, 100_000), 25_000_000, 20, ("csr",)),
}


def pca_tall(dtype: str, shrink: int) -> Case:
    x = data.mixed_features((1_000_000 // shrink**2, 100), 0.5) + 1
    return kinds.pca(x.astype(dtype), 10, 1.5)


def pca_images(dtype: str, shrink: int) -> Case:
    images = data.fashion_mnist()[::shrink]
    return kinds.pca(images if dtype == "uint8" else images.astype(dtype) / 255, 50, 1.1)


def embedding(work: str, shrink: int) -> Case:
    a = np.ascontiguousarray(data.gpt2_embedding()[::shrink])
    if work == "svd":
        return kinds.thin_svd(a, None)
    return (kinds.pca if work == "pca" else kinds.leading)(a, 50, None)


def leading(spectrum: str, dtype: str, k: int, shrink: int) -> Case:
    note, decay, floor = DECAYS[spectrum]
    a = data.mixed_features((20_000 // shrink, 4_000 // shrink), decay)
    return kinds.leading(a.astype(dtype), k, floor, note)


def thin(columns: int, spectrum: str, dtype: str, shrink: int) -> Case:
    rows = {512: 20_000 // shrink, 100: 500_000 // shrink**2}[columns]
    return kinds.thin_svd(
        data.with_spectrum((rows, columns), spectrum).astype(dtype), 1.5, spectrum
    )


def full(columns: int, dtype: str, shrink: int) -> Case:
    a = data.with_spectrum((4000 // shrink, -(-columns // shrink)), "gaussian")
    return kinds.full_svd(a.astype(dtype))


def square_svd(size: int, spectrum: str, dtype: str, shrink: int) -> Case:
    a = data.with_spectrum((size // shrink, size // shrink), spectrum)
    return kinds.thin_svd(a.astype(dtype), 0.85, spectrum)


def square_eigh(size: int, spectrum: str, dtype: str, shrink: int) -> Case:
    return kinds.eigh(data.symmetric(size // shrink, spectrum).astype(dtype), 0.85, spectrum)


def sparse_pca(kind: str, layout: str, shrink: int) -> Case:
    (rows, columns), entries, topics, _ = SPARSE[kind]
    shape = (rows // shrink**2 + 1000 * (shrink > 1), columns // shrink)
    x = data.sparse_counts(shape, entries // shrink**2, topics)
    note = f"{x.nnz / 1e6:.0f}M entries, {topics} topic{'s' * (topics > 1)}"
    return kinds.pca(x.asformat(layout), 50, 7, layout.upper(), note)


def stacked_svd(size: int, dtype: str, shrink: int) -> Case:
    count, floor, _ = STACKS[size]
    a = matrices.gaussian((count // shrink, size, size), dtype)
    return kinds.stacked_svd(a, floor if dtype in FLOATS else None)


def stacked_eigh(size: int, dtype: str, shrink: int) -> Case:
    count, _, floor = STACKS[size]
    noise = matrices.gaussian((count // shrink, size, size), np.result_type(dtype, float))
    a = (noise + noise.conj().mT).astype(dtype)
    return kinds.stacked_eigh(a, floor if dtype in FLOATS else None)


def jacobi(columns: int, spectrum: str, dtype: str, shrink: int) -> Case:
    rows = 20_000 if columns == 200 else columns
    a = matrices.gaussian((rows // shrink, columns // shrink), "float64")
    if spectrum == "graded":
        digits = 10 if dtype == "float32" else 20
        a *= np.random.default_rng(0).permutation(np.logspace(0, -digits, a.shape[1]))
        spectrum = f"columns 1 to 1e-{digits}"
    return kinds.jacobi(a.astype(dtype), 1, spectrum)


def small(work: str, size: int, _: int) -> Case:
    if work == "eigh":
        return kinds.eigh(data.symmetric(size, "gaussian"), None)
    if work == "svd":
        return kinds.thin_svd(data.with_spectrum((size, size), "gaussian"), None)
    return kinds.pca(data.mixed_features((size, 20), 0.5), 5, None)


GROUPS: dict[str, dict[str, Builder]] = {
    "pca-tall": cases(pca_tall, FLOATS),
    "pca-images": cases(pca_images, ("uint8", *FLOATS)),
    "embedding": cases(embedding, ("pca", "top", "svd")),
    "leading": cases(leading, tuple(DECAYS), FLOATS, (20, 50)),
    "thin": cases(thin, (512, 100), ("gaussian", "kappa-1e6"), FLOATS),
    "full": cases(full, (3, 100, 600), FLOATS),
    "square-svd": cases(square_svd, *SQUARES),
    "square-eigh": cases(square_eigh, *SQUARES),
    "sparse-pca": {
        name: build
        for kind, (*_, layouts) in SPARSE.items()
        for name, build in cases(sparse_pca, (kind,), layouts).items()
    },
    "stacked-svd": cases(stacked_svd, tuple(STACKS), (*FLOATS, "complex128")),
    "stacked-eigh": cases(stacked_eigh, (3, 8, 16), (*FLOATS, "complex128")),
    "jacobi": cases(jacobi, (256, 1000, 200), ("gaussian", "graded"), FLOATS),
    **large.GROUPS,
    **command.GROUPS,
    **linalg.GROUPS,
    "small": cases(small, ("svd", "eigh"), (3, 64)) | cases(small, ("pca",), (200, 20_000)),
}
