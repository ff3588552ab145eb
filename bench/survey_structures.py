"""The calls of the survey on data with a structure: categories, graphs, and a low rank."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import LaplacianNd, aslinearoperator, eigsh, svds
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph

import gpusvd
from bench import data
from bench.survey_calls import Family, Job

ONE_HOT = {
    1_000_000: (2, 3, 4, 5, 7, 12, 12, 24, 31, 50, 50, 100),
    20_000: (5, 8, 10, 20, 50, 100) * 2,
}


def one_hot(rows: int, categories: tuple[int, ...]) -> Any:
    """A column for each category of each variable. The variables share a hidden cause."""
    rng = np.random.default_rng(0)
    cause, parts = rng.random(rows), []
    for count in categories:
        codes = np.where(rng.random(rows) < 0.3, cause, rng.random(rows)) ** 2 * count
        entries = (np.ones(rows), (np.arange(rows, dtype=np.int32), codes.astype(np.int32)))
        parts.append(scipy.sparse.csr_array(entries, (rows, count)))
    return scipy.sparse.hstack(parts, format="csr")


def pca_jobs(a: Any, counts: tuple[float | None, ...]) -> Iterator[Job]:
    for k in counts:
        solvers = ("covariance_eigh", "arpack") if isinstance(k, int) else ("covariance_eigh",)
        peers = [partial(PCA(k, svd_solver=solver).fit, a) for solver in solvers]
        methods = ("gram", "randomized") if k else ()
        yield Job(f"pca-{k or 'all'}", partial(gpusvd.pca, a, k), peers, methods)


def graph(kind: str) -> Any:
    if kind == "grid":
        return LaplacianNd((100, 120), boundary_conditions="dirichlet", dtype=float).tosparse()
    if kind == "neighbours":
        points = np.random.default_rng(0).standard_normal((30_000, 3))
        edges = scipy.sparse.csr_array(kneighbors_graph(points, 10))
        return laplacian(edges + edges.T, normed=True)
    rng, size = np.random.default_rng(0), 100_000
    ends = (rng.random((2, 8 * size)) ** [[1], [3]] * size).astype(np.int32)
    edges = scipy.sparse.csr_array((np.ones(8 * size), ends), (size, size))
    return edges + edges.T


def graph_jobs(kind: str) -> Iterator[Job]:
    a = graph(kind).tocsr()
    which, end = ("smallest", "SA") if kind == "neighbours" else ("largest", "LA")
    for k in (1, 6):
        ours = partial(gpusvd.eigh, a, k=k, which=which)
        yield Job(f"eigh-{k}", ours, [partial(eigsh, a, k, which=end)])


def text_jobs() -> Iterator[Job]:
    a = data.sparse_counts((20_000, 8_000), 1_000_000, 30).astype(np.float64)
    for k in (1, 6, 100):
        yield Job(f"top-{k}", partial(gpusvd.svd, a, k=k), [partial(svds, a, k, rng=0)])
    operator = aslinearoperator(a)
    yield Job("operator", partial(gpusvd.svd, operator, k=6), [partial(svds, operator, 6, rng=0)])


def low_rank_jobs() -> Iterator[Job]:
    rng = np.random.default_rng(0)
    a = rng.standard_normal((20_000, 8)) @ rng.standard_normal((8, 2000))
    yield Job("top-20", partial(gpusvd.svd, a, k=20), [partial(svds, a, 20, rng=0)])


def kernel_jobs() -> Iterator[Job]:
    size = 2000
    points = np.random.default_rng(0).standard_normal((size, 10))
    a = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 20)
    for which, k in (("largest", 20), ("largest", 150), ("smallest", 5)):
        ends = (0, k - 1) if which == "smallest" else (size - k, size - 1)
        peers = [partial(scipy.linalg.eigh, a, subset_by_index=ends)]
        peers += [partial(eigsh, a, k)] * (which == "largest")
        yield Job(f"{which}-{k}", partial(gpusvd.eigh, a, k=k, which=which), peers)


def families() -> Iterator[Family]:
    def of_categories(rows: int) -> Iterator[Job]:
        return pca_jobs(one_hot(rows, ONE_HOT[rows]), (10, 0.9, None))

    def of_shares() -> Iterator[Job]:
        return pca_jobs(data.mixed_features((6000, 1500), 0.6), (0.5, 0.95, None))

    for rows in ONE_HOT:
        yield f"structured one-hot {rows}", partial(of_categories, rows)
    for kind in ("grid", "network", "neighbours"):
        yield f"structured graph {kind}", partial(graph_jobs, kind)
    yield "structured shares", of_shares
    yield "structured text", text_jobs
    yield "structured rank-8", low_rank_jobs
    yield "structured kernel", kernel_jobs
