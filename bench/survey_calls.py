"""The calls of the survey that run in this process, each with its peers."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import sklearn.decomposition
import sklearn.preprocessing
from scipy.sparse.linalg import eigsh, svds

import gpusvd
from gpusvd.comparison.accuracy import centred_operator, leading_errors, standardised

SHAPES = (
    *((2, 2), (100, 100), (300, 300), (900, 900), (2000, 30), (20_000, 10), (1_000_000, 3)),
    *((5000, 200), (100_000, 40), (3000, 1000), (40, 20_000), (400, 4000)),
)
#: Too large for a whole decomposition to be timed quickly.
LARGE_SHAPES = ((2500, 2500), (20_000, 1000), (500_000, 20), (200, 100_000))
DECAYS = {"flat": 0, "decaying": 1.5, "ill": 12}

Call = Callable[[], Any]


class Job(NamedTuple):
    name: str
    ours: partial[Any]
    peers: list[Call]
    methods: tuple[str, ...] = ()


#: A name, and what makes its jobs.
Family = tuple[str, Callable[[], Iterator[Job]]]


def matrix(shape: tuple[int, int], spectrum: str, dtype: str, order: str = "C") -> np.ndarray:
    rng, (size, length) = np.random.default_rng(0), sorted(shape)
    x = rng.standard_normal((length, size))
    if DECAYS[spectrum]:
        values = np.logspace(0, -DECAYS[spectrum], size)
        values = values if spectrum == "ill" else 1 / np.arange(1, size + 1)
        x = x * values @ np.linalg.qr(rng.standard_normal((size, size))).Q
    x = x if shape[0] >= shape[1] else x.T
    if dtype.startswith("complex"):
        x = x * np.exp(1j * np.arange(shape[1]))
    return np.asarray(x * 20 + 128 if dtype == "uint8" else x).astype(dtype, order=order)


def thin(a: Any, vectors: bool) -> list[Call]:
    options = {"full_matrices": False, "compute_uv": vectors}
    return [partial(library.svd, a, **options) for library in (np.linalg, scipy.linalg)]


def fitted(estimator: Any, a: Any) -> Any:
    estimator.fit_transform(a)
    return estimator


def meets_contract(job: Job, found: Any) -> bool:
    """Whether a peer's leading values are good enough to count. Its other results always do."""
    if not job.name.startswith(("top-", "pca-", "estimator")):
        return True
    a = job.ours.args[0]
    if isinstance(found, tuple):
        u, s, vh = found
        order = np.argsort(-s)[: job.ours.keywords["k"]]
        factors = u[:, order], s[order], vh[order]
    else:
        a = standardised(a) if isinstance(a, np.ndarray) else centred_operator(a)
        factors = None, found.singular_values_, found.components_
    return leading_errors(a, *factors).share_of_contract <= 1


def jobs_of(a: np.ndarray) -> Iterator[Job]:
    size, both, all_three = min(a.shape), ("direct", "gram"), ("direct", "gram", "randomized")
    yield Job("svd", partial(gpusvd.svd, a, False), thin(a, True), both)
    if size < max(a.shape) <= 5000:
        full = [partial(library.svd, a) for library in (np.linalg, scipy.linalg)]
        yield Job("full-svd", partial(gpusvd.svd, a), full, both)
    yield Job("svdvals", partial(gpusvd.svdvals, a), thin(a, False), both)
    for k in sorted({1, size // 10, size // 2, size} - {0}):
        few = [partial(svds, a + 0.0, k, solver=s, rng=0) for s in ("arpack", "propack")]
        if k < size:
            peers = few if k <= size // 10 else thin(a, True)
            yield Job(f"top-{k}", partial(gpusvd.svd, a, k=k), peers, all_three)
        if a.dtype.kind != "c":
            solvers = ["full" if k > size // 10 else "arpack"]
            fits = [partial(sklearn.decomposition.PCA(k, svd_solver=s).fit, a) for s in solvers]
            yield Job(f"pca-{k}", partial(gpusvd.pca, a, k), fits, all_three)
    if a.dtype.kind != "c":
        k = max(1, size // 10)
        ours, theirs = gpusvd.PCA(k), sklearn.decomposition.PCA(k)
        yield Job("estimator", partial(ours.fit_transform, a), [partial(fitted, theirs, a)])
        yield Job(
            "transform", partial(ours.fit(a).transform, a), [partial(theirs.fit(a).transform, a)]
        )
    if a.shape[0] == a.shape[1]:
        h = a.conj().T @ a
        peers = [partial(np.linalg.eigh, h), partial(scipy.linalg.eigh, h, driver="evd")]
        yield Job("eigh", partial(gpusvd.eigh, h), peers)
        yield Job("eigvalsh", partial(gpusvd.eigvalsh, h), [partial(np.linalg.eigvalsh, h)])
        for k in {1, size // 10} if size > 2 else ():
            part = partial(scipy.linalg.eigh, h, subset_by_index=(size - k, size - 1))
            peers = [part, partial(eigsh, h, k)]
            yield Job(f"eigh-{k}", partial(gpusvd.eigh, h, k=k), peers, ("direct", "randomized"))


def large_jobs(a: np.ndarray) -> Iterator[Job]:
    methods = ("gram", "randomized")
    for k in (2, min(30, min(a.shape) // 2)):
        ours, theirs = gpusvd.PCA(k), sklearn.decomposition.PCA(k, svd_solver="arpack")
        yield Job(f"top-{k}", partial(gpusvd.svd, a, k=k), [partial(svds, a, k, rng=0)], methods)
        yield Job(f"pca-{k}", partial(gpusvd.pca, a, k), [partial(theirs.fit, a)], methods)
    model = ours.fit(a)
    yield Job("transform", partial(model.transform, a), [partial(theirs.fit(a).transform, a)])
    scores = model.transform(a)
    back = [partial(theirs.inverse_transform, scores)]
    yield Job("inverse", partial(model.inverse_transform, scores), back)


def option_jobs(a: np.ndarray) -> Iterator[Job]:
    """PCA's options, beside the few lines that would replace each."""
    weights, k = np.random.default_rng(0).uniform(1, 2, len(a)), 5
    batches, plain = np.array_split(a, 20), sklearn.decomposition.PCA(k)

    def in_batches(estimator: Callable[[int], Any]) -> Any:
        model = estimator(k)
        for batch in batches:
            model.partial_fit(batch)
        return model.components_

    def distances() -> Any:
        return ((a - plain.inverse_transform(plain.transform(a))) ** 2).sum(axis=1)

    by_weight = [lambda: np.linalg.eigh(np.cov(a.T, aweights=weights))]
    yield Job("weights", partial(gpusvd.pca, a, k, weights=weights), by_weight)
    scaled = [lambda: plain.fit(sklearn.preprocessing.scale(a))]
    yield Job("scale", partial(gpusvd.pca, a, k, scale=True), scaled)
    yield Job("share", partial(gpusvd.pca, a, 0.9), [partial(type(plain)(0.9).fit, a)])
    incremental = [partial(in_batches, sklearn.decomposition.IncrementalPCA)]
    yield Job("batches", partial(in_batches, gpusvd.PCA), incremental)
    plain.fit(a)
    yield Job("diagnose", partial(gpusvd.pca(a, k).diagnose, a), [distances])


def sparse_jobs(shape: tuple[int, int], density: float) -> Iterator[Job]:
    rng = np.random.default_rng(0)
    a = scipy.sparse.random_array(shape, density=density, format="csr", rng=rng)
    a = (a * (1 / np.arange(1, shape[1] + 1) ** 0.3)).tocsr()
    for k in (2, 30):
        methods, peer = ("gram", "randomized"), sklearn.decomposition.PCA(k)
        yield Job(f"top-{k}", partial(gpusvd.svd, a, k=k), [partial(svds, a, k, rng=0)], methods)
        yield Job(f"pca-{k}", partial(gpusvd.pca, a, k), [partial(peer.fit, a)], methods)
    yield Job(
        "transform", partial(gpusvd.pca(a, k).transform, a), [partial(peer.fit(a).transform, a)]
    )


def stack_jobs(shape: tuple[int, ...], dtype: str) -> Iterator[Job]:
    a = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    methods = ("direct",)
    yield Job("svd", partial(gpusvd.svd, a, False), [partial(np.linalg.svd, a, False)], methods)
    yield Job("svdvals", partial(gpusvd.svdvals, a), [partial(np.linalg.svdvals, a)], methods)
    h = a.mT @ a
    yield Job("eigh", partial(gpusvd.eigh, h), [partial(np.linalg.eigh, h)], methods)


def families() -> Iterator[Family]:
    kinds = [("flat", "float64", "C"), ("decaying", "float32", "C"), ("ill", "float64", "F")]
    others = cycle(
        [("decaying", "complex128", "C"), ("flat", "uint8", "C"), ("ill", "float32", "C")]
    )
    for shape, kind in ((shape, kind) for shape in SHAPES for kind in (*kinds, next(others))):
        name = f"{'x'.join(map(str, shape))} {' '.join(kind)}"
        yield name, partial(lambda *a: jobs_of(matrix(*a)), shape, *kind)
    for shape, kind in product(LARGE_SHAPES, kinds[:2]):
        name = f"{'x'.join(map(str, shape))} large {' '.join(kind)}"
        yield name, partial(lambda *a: large_jobs(matrix(*a)), shape, *kind)
    for shape in ((1_000_000, 20), (50_000, 300)):
        name = f"{'x'.join(map(str, shape))} options"
        yield name, partial(lambda s: option_jobs(matrix(s, "decaying", "float64")), shape)
    for shape, density in (((5000, 500), 0.02), ((50_000, 2000), 0.01), ((2000, 50_000), 0.005)):
        yield f"{shape[0]}x{shape[1]} sparse", partial(sparse_jobs, shape, density)
    stacks = ((2000, 2, 2), (500, 12, 12), (5000, 40, 3), (20, 100, 100))
    for stack, dtype in product(stacks, ("float64", "float32", "complex128")):
        yield f"{'x'.join(map(str, stack))} stack {dtype}", partial(stack_jobs, stack, dtype)
