"""Other libraries' arrays on a card, and models that outlive the card."""

import subprocess
import sys
import types

import numpy as np
import pytest

import gpusvd
from gpusvd.backends import cuda
from gpusvd.comparison.accuracy import full_errors
from tests.cuda.support import assert_pca, sample
from tests.fake_cupy import counts

A = sample((3_000, 12))


class Foreign:
    """An array of a library that works on a stream of its own, and speaks DLPack."""

    requires_grad, dtype = False, "float64"

    def __init__(self, array, stream):
        self.array, self.stream = array, stream

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream):
        with self.stream:
            return self.array.__dlpack__(stream=stream)

    def read(self):
        with self.stream:
            return self.array.get()


class Tensor(Foreign):
    detach = resolve_conj = resolve_neg = lambda self: self


@pytest.fixture
def tensor(stand_in, monkeypatch):
    """`A` as the tensor of a stand-in for PyTorch, with work on it still queued on card 1."""
    with stand_in.cuda.Device(1), stand_in.cuda.Stream(non_blocking=True) as stream:
        x = Tensor(stand_in.asarray(A), stream)
    torch = types.SimpleNamespace(Tensor=Tensor, bfloat16=None)
    torch.from_dlpack = lambda array: Tensor(array.__dlpack__(stream=stream), stream)
    monkeypatch.setitem(sys.modules, "torch", torch)
    cuda.Cuda(1).card()
    counts.clear()
    return x


def test_tensors_come_and_go_on_their_card_and_stream(tensor):
    result, model = gpusvd.svd(tensor, False), gpusvd.pca(tensor, 3)
    scores = model.transform(tensor)
    rows = model.inverse_transform(scores)
    assert counts["uploaded"] + counts["downloaded"] < 0.2 * A.nbytes
    for found in (*result, model.components, model.mean, model.explained_variance, scores, rows):
        assert (type(found), found.__dlpack_device__()) == (Tensor, (2, 1))
    assert full_errors(A, *(part.read() for part in result)).share_of_contract <= 1
    cpu = gpusvd.pca(A, 3, backend="cpu")
    np.testing.assert_allclose(rows.read(), cpu.inverse_transform(cpu.transform(A)), atol=1e-6)
    assert_pca(model, A)


def test_any_other_dlpack_array_gives_cupy_arrays(tensor, stand_in):
    values = gpusvd.svdvals(Foreign(tensor.array, tensor.stream))
    assert (type(values), values.device.id) == (stand_in.ndarray, 1)
    np.testing.assert_allclose(values.get(), np.linalg.svdvals(A))


def test_an_array_on_a_card_needs_cupy(no_cupy):
    x = Foreign(types.SimpleNamespace(__dlpack_device__=lambda: (2, 0)), None)
    with pytest.raises(gpusvd.BackendError, match="CuPy is not installed"):
        gpusvd.svd(x)


def test_a_model_from_a_card_works_without_one(gpu, tmp_path):
    x = gpu.asarray(A)
    model = gpusvd.PCA(3, scale=True, whiten=True).fit(x).model_
    model.save(tmp_path / "model.npz")
    np.save(tmp_path / "x.npy", A)
    code = f"""
import os, sys
sys.modules["cupy"] = None
import numpy as np, gpusvd
os.chdir({str(tmp_path)!r})
model = gpusvd.load("model.npz")
assert model.report.backend == "cuda"
np.save("scores.npy", model.transform(np.load("x.npy")))
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "scores.npy"), model.transform(x).get(), atol=1e-12
    )
