"""Vector widths, the cache, threads, forks and start-up, in real processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gpusvd
from gpusvd.comparison import matrices
from gpusvd_kernels import pool

ROOT = Path(__file__).parent.parent


def python(*arguments, **variables):
    path = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    environment = {**os.environ, "PYTHONPATH": path, "GPUSVD_BACKEND": "cpu", **variables}
    done = subprocess.run(
        [sys.executable, *arguments],
        env=environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("bits", ["128", "256", "512"])
def test_kernels_at_every_width_with_bounds_checks(bits):
    variables = {"GPUSVD_VECTOR_BITS": bits, "NUMBA_BOUNDSCHECK": "1"}
    assert "passed" in python("-m", "pytest", "-q", "tests/test_kernels.py", **variables)


def test_kernels_are_cached_on_disk(tmp_path):
    script = """
import numpy as np, gpusvd
from gpusvd_kernels.moments import _sweep_gram
gpusvd.pca(np.random.default_rng(0).random((30_000, 100)), 2)
print(len(_sweep_gram.stats.cache_misses), len(_sweep_gram.stats.cache_hits))
"""
    runs = [python("-c", script, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert runs == ["1 0", "0 1"]


def test_a_small_job_loads_nothing_heavy():
    script = """
import sys, numpy as np, gpusvd
gpusvd.svd(np.eye(3)), gpusvd.eigh(np.eye(3)), gpusvd.pca(np.eye(30, 4))
gpusvd.svd(np.ones((500, 3, 3))), gpusvd.eigh(np.ones((20, 8, 8)))
print([m for m in ("numba", "scipy", "sklearn", "cupy", "pandas") if m in sys.modules])
"""
    assert python("-c", script, GPUSVD_BACKEND="auto") == "[]"


def test_a_small_sparse_job_does_not_load_numba():
    script = """
import sys, gpusvd, scipy.sparse
x = scipy.sparse.random_array((5000, 3000), density=0.003, rng=0)
print(gpusvd.pca(x, 2).transform(x).shape, "numba" in sys.modules)
"""
    assert python("-c", script) == "(5000, 2) False"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_threads_follow_affinity_and_survive_a_fork():
    script = """
import os, numpy as np, gpusvd
from gpusvd_kernels import pool
x = np.random.default_rng(0).random((30_000, 100))
before = gpusvd.pca(x, 2).components
if os.fork() == 0:
    os._exit(int((gpusvd.pca(x, 2).components != before).any()))
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
print(os.wait()[1], pool.thread_count())
"""
    assert python("-c", script, OPENBLAS_NUM_THREADS="2") == "0 1"


def test_threads_follow_threadpoolctl():
    pool.thread_count()
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert pool.thread_count() == min(limit, pool.cpu_count())


def test_concurrent_callers_leave_blas_as_it_was():
    x = matrices.gaussian((30_000, 100), "float64")
    expected = gpusvd.pca(x, 3).singular_values
    with threadpool_limits(2), ThreadPoolExecutor(8) as callers:
        for model in callers.map(lambda _: gpusvd.pca(x, 3), range(16)):
            np.testing.assert_allclose(model.singular_values, expected, rtol=1e-12)
        with pytest.raises(gpusvd.InputError):
            gpusvd.pca(x * np.nan, 3)
        assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {2}


def test_nested_work_does_not_wait_for_a_free_worker():
    script = """
import time
from gpusvd_kernels import pool
inner = lambda i: time.sleep(0.01) or sum(pool.run(abs, range(i + 1)))
print(pool.run(inner, range(200))[-1])
"""
    assert python("-c", script) == "19900"


@pytest.mark.parametrize(("rows", "slab", "threads"), [(1, 5, 4), (10_000, 3, 3), (64, 2, 1)])
def test_fold_covers_every_row_in_order(rows, slab, threads):
    parts = pool.fold(lambda a, b: [range(a, b)], list.__add__, rows, slab, threads)
    assert [row for part in parts for row in part] == list(range(rows))
    assert max(map(len, parts)) <= slab
