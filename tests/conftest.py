import contextlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from gpusvd.backends import cpu, cuda, sparse
from gpusvd.solvers import krylov
from tests import fake_cupy

PLACES = ["cpu", "kernels", "stand-in", "cuda"]


def pytest_addoption(parser):
    parser.addoption("--cuda-only", action="store_true", help="run only the tests on real CUDA")


def pytest_generate_tests(metafunc):
    if "on" in metafunc.fixturenames:
        places = PLACES if cuda.why_unavailable() is None else PLACES[:-1]
        metafunc.parametrize("on", places, indirect=True)


def pytest_collection_modifyitems(config, items):
    # The jacobi method does the same work wherever its input is, so one place is enough.
    items[:] = [
        item
        for item in items
        if (chosen := parameters(item)).get("method") != "jacobi"
        or chosen.get("on", "cpu") == "cpu"
    ]
    if config.getoption("--cuda-only"):
        items[:] = [item for item in items if parameters(item).get("on") == "cuda"]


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
        cuda.why_unavailable.cache_clear()
        try:
            yield
        finally:
            cuda.why_unavailable.cache_clear()


@pytest.fixture
def stand_in():
    modules = fake_cupy.modules()
    with cupy_replaced(modules):
        yield modules["cupy"]


@pytest.fixture
def no_cupy():
    with cupy_replaced({"cupy": None}):
        yield


@pytest.fixture
def on(request, monkeypatch):
    """Runs a test on BLAS, on the compiled kernels, on the stand-in, and on any real CUDA."""
    if request.param == "kernels":
        monkeypatch.setattr(cpu, "KERNEL_ENTRIES", 0)
        monkeypatch.setattr(sparse, "KERNEL_ENTRIES", 0)
        monkeypatch.setattr(krylov, "WIDE_ENTRIES", 0)
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    if request.param in ("cpu", "kernels"):
        monkeypatch.setenv("GPUSVD_BACKEND", "cpu")
    return Place(request.param)


@pytest.fixture(autouse=True)
def default_backend(monkeypatch):
    monkeypatch.delenv("GPUSVD_BACKEND", raising=False)


@pytest.fixture
def data():
    """The folder of public data sets that are not part of the repository."""
    folder = os.environ.get("GPUSVD_TEST_DATA")
    if not folder:
        pytest.skip("GPUSVD_TEST_DATA is not set")
    return Path(folder)
