"""Vector widths, the cache, threads, forks and start-up, in real processes."""

import os
import random
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.sparse
from threadpoolctl import threadpool_info, threadpool_limits

import gpusvd
from gpusvd.backends import Cpu
from gpusvd.comparison import matrices
from gpusvd_kernels import jit, pool

ROOT = Path(__file__).parent.parent
KERNELS = ROOT / "kernels" / "gpusvd_kernels"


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


# Each width takes long to compile, and the other tests run at the machine's own. So without
# --thorough, only the widest of the others runs, and each kernel is compiled for one type.
OTHER_WIDTHS = sorted({128, 256, 512} - {jit.VECTOR_BITS})
QUICK = "not (float64 or complex or float16 or bytes or gap_stays or one_sum)"


@pytest.mark.parametrize("bits", OTHER_WIDTHS)
def test_kernels_at_the_other_widths_with_bounds_checks(bits, pytestconfig):
    if not (is_thorough := pytestconfig.getoption("--thorough")) and bits != max(OTHER_WIDTHS):
        pytest.skip("needs --thorough")
    variables = {"GPUSVD_VECTOR_BITS": str(bits), "NUMBA_BOUNDSCHECK": "1"}
    chosen = "" if is_thorough else QUICK
    assert "passed" in python(
        "-m", "pytest", "-q", "tests/test_kernels.py", "-k", chosen, **variables
    )


SUMS = """
import sys, numpy as np
from gpusvd_kernels import moments, source
for dtype in sys.argv[1:]:
    x = np.arange(12).reshape(4, 3).astype(dtype)
    assert list(moments.column_moments(source.describe(x, "float64", None), 1)[0]) == [18, 22, 26]
stats = moments._sweep_columns.stats
print(len(stats.cache_misses), len(stats.cache_hits))
"""


def test_processes_that_compile_at_once_share_the_cache(tmp_path):
    def sums(dtype):
        return python("-c", SUMS, dtype, NUMBA_CACHE_DIR=str(tmp_path))

    with ThreadPoolExecutor(3) as starters:
        assert set(starters.map(sums, ["float32"] * 3)) <= {"1 0", "0 1"}
    assert sums("float32") == "0 1"


def test_no_cache_folder_is_writable(tmp_path):
    # Nothing can be made below a file, not even by the superuser.
    copy = shutil.copytree(KERNELS, tmp_path / KERNELS.name, ignore=lambda *_: ["__pycache__"])
    (blocked := copy / "__pycache__").touch()
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked / "cache"))
    assert python("-c", SUMS, "float32", PYTHONPATH=str(tmp_path), **folders) == "1 0"
    assert not list(tmp_path.rglob("*.nbi"))


def crossed(folder):
    """What two processes leave if each gives its own types the first file name."""
    first, second = sorted(folder.rglob("*.nbc"))
    shutil.copy(second, first)


def cut_short(pattern):
    def damage(folder):
        for path in folder.rglob(pattern):
            path.write_bytes(path.read_bytes()[:40])

    return damage


def made_unwritable(folder):
    shutil.rmtree(folder)
    folder.touch()


@pytest.mark.parametrize(
    "damage", [crossed, cut_short("*.nbc"), cut_short("*.nbi"), made_unwritable]
)
def test_a_damaged_cache_costs_only_a_compilation(tmp_path, monkeypatch, damage):
    def doubler():
        return jit.kernel(lambda x: 2 * x)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    earlier, later = doubler(), doubler()
    assert (earlier(1.5), earlier(3)) == (3, 6)
    damage(tmp_path / "cache")
    assert (later(1.25), later(4)) == (2.5, 8)


def test_a_small_job_loads_nothing_heavy():
    script = """
import sys, numpy as np, gpusvd
gpusvd.svd(np.eye(3)), gpusvd.eigh(np.eye(3)), gpusvd.pca(np.eye(30, 4))
gpusvd.svd(np.ones((500, 3, 3))), gpusvd.eigh(np.ones((20, 8, 8)))
print([m for m in ("numba", "scipy", "sklearn", "cupy", "pandas") if m in sys.modules])
"""
    assert python("-c", script, GPUSVD_BACKEND="auto") == "[]"


def test_the_import_leaves_slow_parts_of_other_libraries_for_later():
    script = "import sys, gpusvd; print({'numpy.random', 'traceback'} & set(sys.modules))"
    assert python("-c", script) == "set()"


def test_later_processes_load_kernels_without_the_compiler():
    script = """
import sys, numpy as np, gpusvd, scipy.sparse
rng = np.random.default_rng(0)
x = rng.random((30_000, 100))
gpusvd.pca(x, 2).transform(x)
print("scipy.linalg" in sys.modules)
gpusvd.svdvals(rng.random((30_000, 3, 3))), gpusvd.svd(x[:50], False, method="jacobi")
gpusvd.svdvals(scipy.sparse.csr_array(x[:3000]), k=1, method="randomized")
print("numba.np.arraymath" in sys.modules)
"""
    python("-c", script)
    assert python("-c", script).split() == ["False", "False"]


def test_a_blas_that_is_loaded_during_a_call_is_held_too():
    script = """
import numpy
from threadpoolctl import threadpool_info
from gpusvd_kernels import blas, pool
def limits():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}
before = limits()
with blas.single_thread():
    blas.scipy_linalg()
    print(limits(), {pool.thread_count()} == before)
print(limits() == before)
"""
    assert python("-c", script, OPENBLAS_NUM_THREADS="2").split() == ["{1}", "True", "True"]


def test_a_small_sparse_job_does_not_load_numba():
    script = """
import sys, gpusvd, scipy.sparse
x = scipy.sparse.random_array((5000, 3000), density=0.003, rng=0)
print(gpusvd.pca(x, 2).transform(x).shape, "numba" in sys.modules)
"""
    assert python("-c", script) == "(5000, 2) False"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_forked_child_joblib_workers_and_one_cpu():
    script = """
import os, joblib, numpy as np, gpusvd
from gpusvd_kernels import pool
x = np.random.default_rng(0).random((30_000, 100))
def values():
    return np.r_[gpusvd.pca(x, 2).singular_values, gpusvd.svdvals(x[:300], k=2)]
before = values()
if os.fork() == 0:
    os._exit(int((values() != before).any()))
status = os.wait()[1]
others = joblib.Parallel(2)(joblib.delayed(values)() for _ in range(2))
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
truth = np.r_[np.linalg.svdvals(x - x.mean(0))[:2], np.linalg.svdvals(x[:300])[:2]]
np.testing.assert_allclose([before, *others, values()], [truth] * 4, rtol=1e-10)
print(status, pool.thread_count())
"""
    assert python("-c", script, OPENBLAS_NUM_THREADS="2") == "0 1"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_what_cannot_fit_is_refused_at_once_under_a_memory_cap():
    script = """
import resource, time, numpy as np, psutil, scipy.linalg, scipy.sparse, gpusvd
tall, sparse = np.ones((1_000_000, 3)), scipy.sparse.eye_array(2_000_000, 1_000_000, format="csr")
square = sparse[:1_000_000]
gpusvd.plan(tall, "pca", k=1)
cap = psutil.Process().memory_info().vms + 200_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for call in (
    lambda: gpusvd.svd(tall),
    lambda: gpusvd.svd(tall.T),
    lambda: gpusvd.svd(sparse, k=1_000_000),
    lambda: gpusvd.pca(sparse),
    lambda: gpusvd.eigh(square, k=1_000_000),
    lambda: gpusvd.svd(sparse),
):
    start = time.process_time()
    try:
        call()
    except (MemoryError, gpusvd.InputError) as error:
        assert time.process_time() - start < 1
        print(error)
"""
    advice = [r"[\d.]+ TB.*full_matrices=False"] * 2 + [r"[\d.]+ TB.*fewer values with k="] * 3
    advice.append(r"needs k=.*\(2000000, 1000000\)")
    lines = python("-c", script, OPENBLAS_NUM_THREADS="1").splitlines()
    for line, pattern in zip(lines, advice, strict=True):
        assert re.search(pattern, line)


def test_threads_follow_threadpoolctl():
    pool.thread_count()
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert pool.thread_count() == min(limit, pool.cpu_count())


def shared_state():
    threads = [p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"]
    legacy = np.random.get_state()  # noqa: NPY002
    return threads, random.getstate(), legacy[1].tobytes(), legacy[2:], np.geterr()


def test_eight_threads_get_their_own_answers_and_leave_no_trace():
    x = matrices.gaussian((30_000, 100), "float64")
    calls = [
        lambda: gpusvd.pca(x, 3).singular_values,
        lambda: gpusvd.svd(x[:4000], False).S,
        lambda: gpusvd.svdvals(x[:500], k=2, method="randomized", seed=None),
        lambda: gpusvd.eigh(x[:200] @ x[:200].T).eigenvalues[-100:],
        lambda: gpusvd.svd(x.reshape(-1, 4, 4)[:20_000]).S,
        lambda: gpusvd.svdvals(x[:100], method="jacobi"),
        lambda: gpusvd.svdvals(scipy.sparse.csr_array(x[:2000] > 2), k=2),
    ]
    expected = [call() for call in calls]
    with threadpool_limits(2), ThreadPoolExecutor(8) as callers:
        before = shared_state()
        refused = callers.submit(gpusvd.pca, x * np.nan, 3)
        for found, alone in zip(callers.map(lambda f: f(), calls * 2), expected * 2, strict=True):
            np.testing.assert_allclose(found, alone, rtol=1e-9)
        assert isinstance(refused.exception(), gpusvd.InputError)
        assert shared_state() == before


@pytest.mark.parametrize("fault", [KeyboardInterrupt, MemoryError, np.linalg.LinAlgError])
def test_an_exception_inside_a_pass_leaves_no_trace(monkeypatch, fault):
    def failing(*_, **__):
        assert set(shared_state()[0]) == {1}
        raise fault

    monkeypatch.setattr(Cpu, "gram", failing)
    pool.thread_count()
    with threadpool_limits(2):
        before = shared_state()
        with pytest.raises(fault):
            gpusvd.pca(matrices.gaussian((30_000, 100), "float32"), 3, method="gram", backend="cpu")
        assert shared_state() == before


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
