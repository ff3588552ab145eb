"""The calls of the survey that read a file: streamed, and whole processes from a cold start."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.decomposition

import gpusvd
from bench.command import python
from bench.survey_calls import Family, Job, matrix

SHAPES = ((200, 10), (20_000, 60), (400_000, 100))
LOAD = "import sys, numpy as np; a = np.load(sys.argv[1]); "
FRAME = "import sys, pandas as pd; a = pd.read_parquet(sys.argv[1]); "
FIT = "from sklearn.decomposition import PCA; model = PCA(5).fit(a); "
SAVE = "import pandas as pd; pd.DataFrame(model.transform(a)).to_csv(sys.argv[2]); "
DRAW = (
    "import matplotlib.pyplot as p; p.scatter(*model.transform(a[:20_000]).T[:2]); "
    "p.savefig(sys.argv[2] + '.png')"
)


def file_jobs(shape: tuple[int, int]) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as name:
        a, folder = matrix(shape, "decaying", "float64"), Path(name)
        np.save(array := folder / "a.npy", a)
        pd.DataFrame(a).add_prefix("x").to_parquet(frame := folder / "a.parquet")
        if a.nbytes > 1e8:
            for path, read in ((array, np.load), (frame, pd.read_parquet)):
                peer = partial(lambda p, r: sklearn.decomposition.PCA(5).fit(r(p)), path, read)
                ours = partial(gpusvd.pca, path, 5, memory=a.nbytes // 5)
                yield Job(f"streamed{path.suffix}", ours, [peer])
        yield from process_jobs(array, frame, folder)


def process_jobs(array: Path, frame: Path, folder: Path) -> Iterator[Job]:
    def script(code: str, path: Path = array) -> partial[bytes]:
        return partial(python, "-c", code, path, folder / "theirs.csv")

    command, fit = partial(partial, python, "-m", "gpusvd"), script(LOAD + FIT)
    thin, values = (script(f"{LOAD}np.linalg.svd(a, False, {uv})") for uv in (True, False))
    yield Job("cold-svd", script(LOAD + "import gpusvd; gpusvd.svd(a, False)"), [thin])
    yield Job("cold-pca", script(LOAD + "import gpusvd; gpusvd.pca(a, 5)"), [fit])
    yield Job("cold-estimator", script(LOAD + "import gpusvd; gpusvd.PCA(5).fit(a)"), [fit])
    yield Job("command-svd", command("svd", array), [values])
    yield Job("command-pca.npy", command("pca", array, "-k", 5), [fit])
    yield Job("command-pca.parquet", command("pca", frame, "-k", 5), [script(FRAME + FIT, frame)])
    scores, drawn = [script(LOAD + FIT + SAVE)], [script(LOAD + FIT + SAVE + DRAW)]
    yield Job("command-out", command("pca", array, "-k", 5, "--out", folder / "out"), drawn)
    gpusvd.pca(array, 5).save(model := folder / "model.npz")
    yield Job("command-transform", command("transform", model, array), scores)


def families() -> Iterator[Family]:
    for shape in SHAPES:
        yield f"{shape[0]}x{shape[1]} file", partial(file_jobs, shape)
