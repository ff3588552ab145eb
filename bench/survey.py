"""A wide, quick sweep of what the benchmarks do not time: `python -m bench.survey [WORD ...]`.

Each call is timed beside its peers and beside each of our own methods. Only the cases whose names
hold every WORD run.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import sklearn.decomposition
from scipy.sparse.linalg import eigsh, svds

import gpusvd

#: The planner's choice may take this many times our best method's time.
PLANNER_LIMIT = 1.3
#: The least speed beside a peer that takes longer than `FELT_SECONDS`.
PEER_LIMIT, FELT_SECONDS = 0.85, 0.005
SETTLE_SECONDS = 0.12
#: A method is left out if the planner expects it to take this many times its choice's time.
HOPELESS = 12
SHAPES = (
    *((2, 2), (100, 100), (300, 300), (900, 900), (2000, 30), (20_000, 10), (1_000_000, 3)),
    *((5000, 200), (100_000, 40), (3000, 1000), (40, 20_000), (400, 4000)),
)
DECAYS = {"flat": 0, "decaying": 1.5, "ill": 12}

Call = Callable[[], Any]


class Job(NamedTuple):
    name: str
    ours: partial[Any]
    peers: list[Call]
    methods: tuple[str, ...] = ()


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


def jobs_of(a: np.ndarray) -> Iterator[Job]:
    size, both, all_three = min(a.shape), ("direct", "gram"), ("direct", "gram", "randomized")
    yield Job("svd", partial(gpusvd.svd, a, False), thin(a, True), both)
    yield Job("svdvals", partial(gpusvd.svdvals, a), thin(a, False), both)
    for k in sorted({1, size // 10, size // 2, size} - {0}):
        few = [partial(svds, a + 0.0, k, solver=s, rng=0) for s in ("arpack", "propack")]
        if k < size:
            peers = few if k <= size // 10 else thin(a, True)
            yield Job(f"top-{k}", partial(gpusvd.svd, a, k=k), peers, all_three)
        if a.dtype.kind != "c":
            # Its covariance solver meets the contract only while no value is small.
            solvers = ["full" if k > size // 10 else "arpack"]
            fits = [partial(sklearn.decomposition.PCA(k, svd_solver=s).fit, a) for s in solvers]
            yield Job(f"pca-{k}", partial(gpusvd.pca, a, k), fits, all_three)
    if a.dtype.kind != "c":
        k = max(1, size // 10)
        ours, theirs = gpusvd.PCA(k), sklearn.decomposition.PCA(k)
        yield Job("estimator", partial(ours.fit_transform, a), [partial(theirs.fit_transform, a)])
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


def families() -> Iterator[tuple[str, Callable[[], Iterator[Job]]]]:
    kinds = [("flat", "float64", "C"), ("decaying", "float32", "C"), ("ill", "float64", "F")]
    others = cycle(
        [("decaying", "complex128", "C"), ("flat", "uint8", "C"), ("ill", "float32", "C")]
    )
    for shape, kind in ((shape, kind) for shape in SHAPES for kind in (*kinds, next(others))):
        name = f"{'x'.join(map(str, shape))} {' '.join(kind)}"
        yield name, partial(lambda *a: jobs_of(matrix(*a)), shape, *kind)
    for shape, density in (((5000, 500), 0.02), ((50_000, 2000), 0.01), ((2000, 50_000), 0.005)):
        yield f"{shape[0]}x{shape[1]} sparse", partial(sparse_jobs, shape, density)
    stacks = ((2000, 2, 2), (500, 12, 12), (5000, 40, 3), (20, 100, 100))
    for stack, dtype in product(stacks, ("float64", "float32", "complex128")):
        yield f"{'x'.join(map(str, stack))} stack {dtype}", partial(stack_jobs, stack, dtype)


def seconds(call: Call) -> float:
    """The best of a few calls."""
    times: list[float] = []
    while len(times) < 5 and (sum(times) < 0.15 or (len(times) == 1 and times[0] < 1)):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def best(calls: dict[str, Call]) -> tuple[float, str]:
    found = [(np.inf, "")]
    for name, call in calls.items():
        with suppress(ValueError, TypeError, RuntimeError, MemoryError):  # it refuses this input
            found.append((seconds(call), name))
    return min(found)


def rivals(job: Job) -> tuple[str, dict[str, Call]]:
    """The planner's choice, and our other methods that stand a chance."""
    if not job.methods:
        job.ours()
        return "", {}
    call, a = job.ours, job.ours.args[0]
    k = call.args[1] if call.func is gpusvd.pca else call.keywords.get("k")
    plan = partial(gpusvd.plan, a, call.func.__name__, k=k, full_matrices=False)
    first = plan().routes[0]
    others = (m for m in job.methods if plan(method=m).routes[0].seconds < HOPELESS * first.seconds)
    chosen = getattr(call(), "report", first).method
    return chosen, {method: partial(call, method=method) for method in others if method != chosen}


def main(words: list[str]) -> int:
    counts = np.zeros(4, int)
    for family, jobs in families():
        tasks = [word[1:] for word in words if word.startswith(":")]
        if not all(word in f" {family} " for word in words if not word.startswith(":")):
            continue
        for job in (job for job in jobs() if not tasks or job.name.startswith(tuple(tasks))):
            time.sleep(SETTLE_SECONDS)  # the peers' idle BLAS threads spin for this long
            chosen, others = rivals(job)
            ours, (own, method) = seconds(job.ours), best(others)
            peer, _ = best({str(index): call for index, call in enumerate(job.peers)})
            felt, misplanned = peer > FELT_SECONDS, ours > PLANNER_LIMIT * own
            counts += [1, misplanned, felt, slow := felt and peer / ours < PEER_LIMIT]
            notes = f" PLAN {method} is {ours / own:.2f}× faster" * misplanned + " SLOW" * slow
            print(
                f"{family} {job.name}: {chosen} {ours * 1e3:.3g} ms, {peer / ours:.2f}×{notes}",
                flush=True,
            )
    print("{} calls, {} misplanned; {} take the peer over 5 ms, {} of them slow".format(*counts))
    return int(counts[1] + counts[3] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
