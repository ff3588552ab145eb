import contextlib
import gc
import hashlib
import importlib
import os
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from gpusvd.backends import cpu, cuda, sparse
from gpusvd.dispatch import planner
from gpusvd.solvers import krylov
from tests import fake_cupy

PLACES = ["cpu", "kernels", "stand-in", "cuda"]


def pytest_configure():
    gc.set_threshold(100_000)  # Numba makes many objects as it compiles, and few are garbage


def pytest_addoption(parser):
    parser.addoption("--cuda-only", action="store_true", help="run only the tests on real CUDA")
    parser.addoption("--thorough", action="store_true", help="run the slow grids whole")


def pytest_generate_tests(metafunc):
    if "on" in metafunc.fixturenames:
        places = PLACES if cuda.why_unavailable() is None else PLACES[:-1]
        metafunc.parametrize("on", places, indirect=True)
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", ["cpu"] if cuda.why_unavailable() else ["cpu", "cuda"])
    if "gpu" in metafunc.fixturenames:
        places = PLACES[2:] if cuda.why_unavailable() is None else PLACES[2:3]
        metafunc.parametrize("gpu", places, indirect=True)


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if not repeats_another(item)]
    if not config.getoption("--thorough"):
        items[:] = sample_of(items)
    if config.getoption("--cuda-only"):
        items[:] = [item for item in items if is_on_real_cuda(parameters(item))]


def repeats_another(item):
    """Whether a case of a grid runs the code that another has run."""
    place, method, dtype = map(parameters(item).get, ("on", "method", "dtype"))
    in_grid = item.path.name == "test_contract.py" and place != "cuda"
    if place in (None, "cpu"):
        return False
    if method == "jacobi":  # it does the same work wherever its input is
        return True
    # On small matrices "auto" is one of the named methods, and the kernels take no complex data.
    return in_grid and (
        method == "auto" or dtype == "complex128" or (place, dtype) == ("kernels", "complex64")
    )


def sample_of(items):
    """Of each test that is marked `sampled(n)`, one case in n; and all those on real CUDA."""
    grids, spared = defaultdict(list), set()
    for item in items:
        if (mark := item.get_closest_marker("sampled")) and not is_on_real_cuda(parameters(item)):
            grids[item.function, *mark.args].append(item)
    for (_, one_in), cases in grids.items():
        cases.sort(key=lambda item: hashlib.sha256(item.name.encode()).digest())
        spared.update(cases[len(cases) // one_in :])
    return [item for item in items if item not in spared]


def is_on_real_cuda(chosen):
    return "cuda" in [chosen.get(name) for name in ("on", "gpu", "device")]


def parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


class Place:
    """Where a test's arrays live."""

    def __init__(self, name):
        self.name = name
        self.backend = "cpu" if name in ("cpu", "kernels") else "cuda"

    def put(self, a):
        return a if self.backend == "cpu" else sys.modules["cupy"].asarray(a)

    def get(self, *arrays):
        """The arrays on the host, having checked that they were where the input was."""
        kind = np.ndarray if self.backend == "cpu" else sys.modules["cupy"].ndarray
        assert all(type(a) is kind for a in arrays)
        host = [a if self.backend == "cpu" else a.get() for a in arrays]
        return host if len(host) > 1 else host[0]


@contextlib.contextmanager
def cupy_replaced(modules):
    with pytest.MonkeyPatch.context() as patch:
        for name, module in modules.items():
            patch.setitem(sys.modules, name, module)
        forget_cards()
        try:
            yield
        finally:
            forget_cards()


def forget_cards():
    cuda.why_unavailable.cache_clear()
    cuda.cards.survey.cache_clear()


@pytest.fixture
def stand_in():
    modules = fake_cupy.modules()
    with cupy_replaced(modules):
        yield modules["cupy"]
    assert not fake_cupy.problems


class Hider:
    """An import hook that makes a package seem not to be installed."""

    def __init__(self, package, monkeypatch):
        self.package = package
        monkeypatch.delitem(sys.modules, package, raising=False)
        monkeypatch.setattr(sys, "meta_path", [self, *sys.meta_path])

    def find_spec(self, name, *_):
        if name == self.package:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@pytest.fixture
def no_cupy(monkeypatch):
    Hider("cupy", monkeypatch)
    with cupy_replaced({}):
        yield


@pytest.fixture
def no_torch(monkeypatch):
    """PyTorch takes seconds to import, and has tests of its own in `interop`."""
    Hider("torch", monkeypatch)


@pytest.fixture
def on(request, monkeypatch):
    """Runs a test on BLAS, on the compiled kernels, on the stand-in, and on any real CUDA."""
    if request.param == "kernels":
        monkeypatch.setattr(cpu, "KERNEL_ENTRIES", 0)
        monkeypatch.setattr(sparse, "KERNEL_ENTRIES", 0)
        monkeypatch.setattr(krylov, "WIDE_ENTRIES", 0)
        # Plans depend on those sizes, so none may be kept.
        monkeypatch.setattr(planner, "choose", planner.choose.__wrapped__)
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    if request.param in ("cpu", "kernels"):
        monkeypatch.setenv("GPUSVD_BACKEND", "cpu")
    return Place(request.param)


@pytest.fixture
def gpu(request):
    """The module `cupy`: the stand-in, and then the real one if it has a card."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    return importlib.import_module("cupy")


@pytest.fixture
def card(stand_in):
    """The stand-in's first card, started, so that the counts are of the test's work alone."""
    cuda.Cuda().card()
    fake_cupy.counts.clear()
    fake_cupy.cards[0].peak = 0
    return fake_cupy.cards[0]


@pytest.fixture
def slow_float64(gpu, monkeypatch):
    """Makes any card pass for one whose float64 is so slow that small matrices show it."""
    survey = cuda.cards.survey
    slow = survey(gpu.cuda.Device().id)._replace(float64_penalty=10_000)
    monkeypatch.setattr(cuda.cards, "survey", cache(lambda _: slow))


@pytest.fixture(autouse=True)
def default_backend(monkeypatch):
    monkeypatch.delenv("GPUSVD_BACKEND", raising=False)
    monkeypatch.delenv("GPUSVD_MEMORY", raising=False)


@pytest.fixture
def data():
    """The folder of public data sets that are not part of the repository."""
    folder = os.environ.get("GPUSVD_TEST_DATA")
    if not folder:
        pytest.skip("GPUSVD_TEST_DATA is not set")
    return Path(folder)
