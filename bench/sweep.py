"""Random calls with default arguments, each judged against the accuracy contract."""

import argparse
import sys
import warnings
from collections import Counter
from typing import Any

import numpy as np

from bench import families
from bench.trial import LAYOUTS, WEIGHTS, Trial, Verdict, judge
from gpusvd import InputError

STORAGES = {"dense": 0.45, "csr": 0.1, "csc": 0.1, "stack": 0.17, "file": 0.08, "batches": 0.1}
TASKS = {"stack": ["svd", "eigh"], "file": ["svd", "pca"], "batches": ["pca"]}
TYPES = {"float32": 0.4, "float64": 0.4, "complex64": 0.1, "complex128": 0.1}
#: The ranges of a matrix's sides. The last are large enough for the iteration and the kernels.
SIDES = {
    ((2, 12), (1, 12)): 0.2,
    ((10, 150), (10, 150)): 0.36,
    ((300, 3000), (5, 80)): 0.28,
    ((300, 600), (300, 500)): 0.145,
    ((35_000, 50_000), (60, 70)): 0.01,
    ((900, 1300), (900, 1000)): 0.005,
}
FILE_SIDES = ((6000, 10_000), (10, 30))


def draw(seed: int, index: int) -> Trial:
    """One trial of a sweep. It does not depend on how many the sweep has."""
    rng = np.random.default_rng((seed, index))
    storage, dtype = _weighted(rng, STORAGES), _weighted(rng, TYPES)
    task = _any(rng, TASKS.get(storage, ["svd", "eigh", "pca"]))
    shape, most = _shape(rng, task, storage), families.extreme_exponent(np.dtype(dtype))
    exponent = _any(rng, [0, 0, 0, most, -most, int(rng.integers(-most, most))])
    few = int(rng.integers(min(*shape, 12))) + 1
    counts = [few, few, int(rng.integers(min(*shape, 60))) + 1]
    k = _any(rng, counts + [None, None] * (storage in ("dense", "stack") or task == "pca"))
    if (task, storage) == ("svd", "file"):  # U must fit in a budget that makes the file stream
        k = min(k, shape[1] // 5)
    family, layout = _any(rng, families.ALL), _any(rng, LAYOUTS)
    trial = Trial(task, storage, shape, family, dtype, exponent, layout, k)
    trial = trial._replace(seed=int(rng.integers(1 << 30)))
    if task == "pca":
        offset = _any(rng, [0, 1, 1e4, 1e4 if np.finfo(dtype).bits == 32 else 1e12])
        weights = None if storage == "batches" else _any(rng, [None, None, *WEIGHTS])
        return trial._replace(offset=offset, scale=rng.random() < 0.4, weights=weights)
    return trial._replace(
        vectors=rng.random() < 0.85,
        full_matrices=max(shape) < 500 and rng.random() < 0.4,
        which=_any(rng, ["largest", "smallest", "magnitude"]),
        members=_any(rng, [2, 9, 333, 1001]) if storage == "stack" else 1,
    )


def _any(rng: np.random.Generator, options: Any) -> Any:
    return list(options)[rng.integers(len(options))]


def _weighted(rng: np.random.Generator, chances: dict[Any, float]) -> Any:
    return list(chances)[rng.choice(len(chances), p=list(chances.values()))]


def _shape(rng: np.random.Generator, task: str, storage: str) -> tuple[int, int]:
    sides = {"stack": ((1, 25), (1, 25)), "file": FILE_SIDES}.get(storage) or _weighted(rng, SIDES)
    rows, columns = (int(rng.integers(*side)) for side in sides)
    if task == "eigh":
        return columns, columns
    can_turn = columns > 1 and storage != "file" and (storage != "batches" or rows < 600)
    return (columns, rows) if can_turn and rng.random() < 0.3 else (rows, columns)


def outcome(trial: Trial) -> Verdict | Exception:
    """A trial's verdict, or what it raised. A warning counts as raised."""
    try:
        with warnings.catch_warnings(action="error"):
            return judge(trial)
    except Exception as error:
        return error


def sweep(count: int, seed: int) -> int:
    """Run trials, print those that fail and a summary, and return how many failed."""
    tally, worst = Counter[str](), 0.0
    for index in range(count):
        found = outcome(trial := draw(seed, index))
        tally.update([f"storage {trial.storage}", f"task {trial.task}"])
        if isinstance(found, InputError) and "too little to scale" in str(found):
            tally["refused: a column's deviation is subnormal"] += 1
            continue
        if isinstance(found, Exception) or not found.passed:
            tally["failed"] += 1
            print(f"case {index}: {trial}\n    {found!r}", flush=True)
            continue
        tally[f"route {found.route}"] += 1
        if found.share > 1:
            tally["within LAPACK's own ratio only"] += 1
        else:
            worst = max(worst, found.share)
    for name in sorted(tally.keys() - {"failed"}):
        print(f"{tally[name]:8,} {name}")
    print(f"{tally['failed']:,} of {count:,} failed; the worst share of a limit was {worst:.2f}")
    return tally["failed"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="ci/sweep", description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=10_000)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    sys.exit(sweep(**vars(parser.parse_args())) > 0)
