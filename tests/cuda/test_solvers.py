"""What the solvers do differently on a card: cores, blind steps, precision, and stacks."""

import threading

import numpy as np
import pytest

import gpusvd
from gpusvd.backends import cuda
from gpusvd.backends.cuda import tf32
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import full_errors, leading_errors
from gpusvd.solvers import lanczos
from tests.cuda.support import assert_pca, assert_same_vectors, host, sample
from tests.fake_cupy import arrays, counts
from tests.test_contract import KINDS, assert_leading_values, assert_sign_rule, matrix, true_values

TF32 = 7


def mixed(shape, dtype):
    """Every kind of member, each at an ordinary, a huge and a tiny scale."""
    size = 1e300 if np.finfo(dtype).bits == 64 else 1e22
    return np.array([matrix(kind, shape, dtype) * s for kind in KINDS for s in (1, size, 1 / size)])


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("shape", [(170, 170), (700, 45)])
def test_cores_are_reduced_by_products_and_eigh(gpu, monkeypatch, shape, dtype):
    monkeypatch.setattr(cuda.Cuda, "largest_core", 8)
    for kind in KINDS:
        a = matrix(kind, shape, dtype)
        result = gpusvd.svd(a, False, backend="cuda", method="gram")
        assert full_errors(a, *result).share_of_contract <= 1, kind
        values, truth = gpusvd.svdvals(a, backend="cuda", method="gram"), true_values(a)
        assert abs(values - truth).max() <= 100 * np.finfo(dtype).eps * np.linalg.norm(truth), kind


@pytest.mark.parametrize("spectrum", ["even", "kappa-1e6", "kappa-1e12"])
def test_cusolvers_svd_gets_only_a_small_core(card, spectrum):
    a = sample((700, 700), spectrum=spectrum)
    result = gpusvd.svd(a, backend="cuda")
    assert (result.report.method, result.report.abandoned) == ("gram", ())
    assert counts["largest svd"] <= 256
    assert full_errors(a, *result).share_of_contract <= 1


@pytest.mark.parametrize("shape", [(47_000, 4), (4, 47_000), (2, 47_000, 3)])
def test_direct_on_more_rows_than_gesvd_takes(gpu, shape):
    a = matrices.gaussian(shape, "complex64")
    u, s, vh = gpusvd.svd(a, False, backend="cuda", method="direct")
    np.testing.assert_allclose(u * s[..., None, :] @ vh, a, atol=1e-3)
    np.testing.assert_allclose(gpusvd.svdvals(a, backend="cuda", method="direct"), s, rtol=1e-5)


def test_long_slabs_are_summed_in_runs(gpu):
    x = sample((20_000, 70), "float32")
    assert_pca(gpusvd.pca(gpu.asarray(x), 5, method="gram"), x)


@pytest.mark.parametrize("center", [False, True])
def test_steps_of_the_iteration_do_not_wait(card, stand_in, monkeypatch, center):
    during, step = [], lanczos.Lanczos.step

    def counted(self):
        before = counts["syncs"]
        step(self)
        during.append(counts["syncs"] - before)

    monkeypatch.setattr(lanczos.Lanczos, "step", counted)
    x = stand_in.asarray(matrices.gaussian((3_000, 1_200), "float32"))
    counts.clear()
    gpusvd.pca(x, 10, center=center, method="randomized", memory="20MB")
    assert len(during) > 12
    assert not any(during[1:]), "only the first step, which measures the matrix, may wait"
    assert counts["syncs"] <= 25 + 2 * len(during)
    assert counts["uploaded"] + counts["downloaded"] < 0.08 * x.nbytes


@pytest.mark.parametrize(
    ("call", "most"),
    [
        (lambda x: gpusvd.pca(x, 5, method="gram"), 19),
        (lambda x: gpusvd.svd(x, False, method="gram"), 30),
        (lambda x: gpusvd.svd(x, False, method="direct"), 15),
        (lambda x: gpusvd.svd(x.reshape(-1, 4, 24)), 12),
    ],
)
def test_syncs_and_transfers_of_data_on_the_card(card, stand_in, call, most):
    x = stand_in.asarray(sample((40_000, 24)))
    counts.clear()
    call(x)
    assert counts["syncs"] <= most
    assert counts["uploaded"] + counts["downloaded"] < 0.01 * x.nbytes


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("size", [1, 1e200])
def test_slow_float64_meets_the_float64_contract(gpu, slow_float64, dtype, size):
    for kind in KINDS:
        a = matrix(kind, (400, 170), dtype) * size
        result = gpusvd.svd(gpu.asarray(a), k=6, method="randomized")
        assert "float32 products first" in result.report.reason
        (u, s, vh), truth = host(*result), true_values(a)
        assert leading_errors(a, u, s, vh).share_of_contract <= 1, kind
        assert_leading_values(s, truth[:6], truth[0], kind)


@pytest.mark.parametrize("scale", [False, True])
def test_slow_float64_with_an_offset_that_float32_cannot_hold(gpu, slow_float64, scale):
    x = sample((2_000, 300)) + 1e9
    model = gpusvd.pca(x, 5, scale=scale, backend="cuda", method="randomized")
    assert "float32 products first" in model.report.reason
    assert_pca(model, x, scale)


@pytest.mark.parametrize("which", ["largest", "smallest", "magnitude"])
def test_slow_float64_eigenpairs(gpu, slow_float64, which):
    values = matrices.spectrum("harmonic", 1000) * (-1) ** np.arange(1000)
    a = matrices.with_eigenvalues(values, "float64")
    w, v = result = gpusvd.eigh(a, k=4, which=which, backend="cuda", method="randomized")
    assert "float32 products first" in result.report.reason
    picks = {"largest": [0, 2, 4, 6], "smallest": [1, 3, 5, 7], "magnitude": [0, 1, 2, 3]}[which]
    np.testing.assert_allclose(w, np.sort(values[picks]), rtol=1e-10)
    assert leading_errors(a, v, w, v.T, 1).share_of_contract <= 1


def test_values_that_float32_cannot_tell_apart_are_not_missed(gpu, slow_float64):
    values = np.concatenate([[1.0], 1e-3 * (1 + 1e-5 * np.arange(60)), np.full(939, 1e-5)])
    found = gpusvd.eigh(np.diag(values), k=3, backend="cuda", method="randomized")
    assert "float32 products first" in found.report.reason
    np.testing.assert_allclose(found.eigenvalues, np.sort(values)[-3:], rtol=1e-6)


@pytest.mark.parametrize("kind", ["harmonic", "gaussian", "bytes"])
@pytest.mark.sampled(3)
def test_slow_float64_is_spared(card, kind):
    x = matrix(kind.replace("bytes", "harmonic"), (3_000, 1_000), "float64")
    x, method = (
        ((x * 4e4 + 99).clip(0, 255).astype("u1"), "gram") if kind == "bytes" else (x, "randomized")
    )
    spent = []
    for card.float64_penalty in (2, 10_000):
        cuda.cards.survey.cache_clear()
        counts.clear()
        model = gpusvd.pca(x, 10, backend="cuda", method=method)
        spent.append(counts["double flops"])
    assert spent[1] < 0.6 * spent[0]
    assert_pca(model, x)


def test_bytes_are_summed_exactly_in_float32(gpu, slow_float64):
    x = np.random.default_rng(0).choice(np.array([0, 255], "uint8"), (5_000, 70))
    model = gpusvd.pca(x, 3, center=False, backend="cuda", method="gram")
    assert model.report.passes == 1
    np.testing.assert_allclose(model.singular_values, true_values(x)[:3], rtol=1e-13)


def assert_float32_contract(gpu):
    a = sample((2_000, 128), "float32")
    x = gpu.asarray(a)
    for method in ("gram", "randomized", "direct"):
        model = gpusvd.pca(x, 5, method=method)
        assert_pca(model, a)
        result = gpusvd.svd(x, False, method=method)
        assert (result.report.backend, result.U.dtype) == ("cuda", "float32")
        assert full_errors(a, *host(*result)).share_of_contract <= 1
    scores, components, mean = host(model.transform(x), model.components, model.mean)
    np.testing.assert_allclose(scores, (a - mean) @ components.T, atol=1e-5)
    rows = model.inverse_transform(gpu.asarray(scores)).get()
    np.testing.assert_allclose(rows, scores @ components + mean, atol=1e-6)
    stack = gpusvd.svd(x.reshape(-1, 100, 128), False)
    assert (stack.report.backend, scores.dtype, rows.dtype, stack.S.dtype) == ("cuda", *["f4"] * 3)


def test_tf32_is_held_off_and_put_back(gpu):
    before = gpu._core.get_compute_type(np.float32)
    gpu._core.set_compute_type(np.float32, TF32)
    try:
        chosen = gpu._core.get_compute_type(np.float32)
        assert_float32_contract(gpu)
        assert gpu._core.get_compute_type(np.float32) == chosen
    finally:
        gpu._core.set_compute_type(np.float32, before)


def test_tf32_that_cannot_be_switched_off(card, stand_in):
    card.forces_tf32 = True
    cuda.cards.survey.cache_clear()
    assert_float32_contract(stand_in)


def test_tf32_stays_off_until_the_last_caller_leaves(stand_in):
    inside, leave = threading.Event(), threading.Event()

    def other_caller():
        with tf32.switched_off(stand_in):
            inside.set()
            leave.wait()

    with tf32.switched_off(stand_in):
        (thread := threading.Thread(target=other_caller)).start()
        inside.wait()
    held = arrays.settings["compute type"]
    leave.set()
    thread.join()
    assert (held, arrays.settings["compute type"]) == (tf32.FULL_PRECISION, TF32)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(1, 5), (3, 3), (32, 32), (60, 3), (3, 60), (40, 40), (35, 70)])
def test_stacked_svd(gpu, shape, dtype):
    a = mixed(shape, dtype)
    for full in (True, False):
        result = gpusvd.svd(gpu.asarray(a), full)
        u, s, vh = host(*result)
        assert result.report.backend == "cuda"
        assert [(x.shape, x.dtype) for x in (u, s, vh)] == [
            (x.shape, x.dtype) for x in np.linalg.svd(a, full)
        ]
        assert max(full_errors(*m).share_of_contract for m in zip(a, u, s, vh, strict=True)) <= 1
        assert (np.diff(s) <= 0).all()
        assert_sign_rule(np.concatenate(vh))
    values, truth = gpusvd.svdvals(a, backend="cuda"), true_values(a)
    assert (abs(values - truth) <= 50 * np.finfo(dtype).eps * truth[:, :1]).all()


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", [(3, 3), (40, 40)])
def test_stacked_eigh(gpu, shape, dtype):
    a = mixed(shape, dtype)
    a = a + a.conj().mT
    w, v = result = gpusvd.eigh(a, backend="cuda")
    assert result.report.backend == "cuda"
    assert (
        max(full_errors(*m).share_of_contract for m in zip(a, v, w, v.conj().mT, strict=True)) <= 1
    )


@pytest.mark.parametrize("shape", [(70_000, 2, 2), (3, 7, 50, 40), (200, 100, 3), (2, 150, 150)])
def test_stacks_match_the_cpu(gpu, shape):
    a = matrices.gaussian(shape, "float64")
    ours, cpu = (gpusvd.svd(a, k=2, backend=backend) for backend in ("cuda", "cpu"))
    assert ours.report.backend == "cuda"
    np.testing.assert_allclose(ours.S, cpu.S, atol=1e-12)
    assert_same_vectors(ours.Vh, cpu.Vh)
    square = a.mT @ a
    ours, cpu = (gpusvd.eigh(square, "L", k=2, backend=backend) for backend in ("cuda", "cpu"))
    assert_same_vectors(ours.eigenvectors.mT, cpu.eigenvectors.mT)


def test_stacks_take_no_serial_loop_and_stream_under_a_budget(card):
    a = matrices.gaussian((600, 48, 40), "float32")
    result = gpusvd.svd(a, backend="cuda", memory=a.nbytes)
    assert (result.report.backend, result.report.abandoned) == ("cuda", ())
    assert counts["serial loops"] == 0
    assert card.peak <= a.nbytes
    np.testing.assert_allclose(result.S, np.linalg.svdvals(a), atol=1e-4)


def test_a_bad_member_of_a_stack_is_named(gpu):
    a = np.ones((4, 300, 3, 3))
    a[3, 250, 1, 2] = np.inf
    for x in (a, gpu.asarray(a)):
        with pytest.raises(gpusvd.InputError, match=r"row 1, column 2 of matrix \[3, 250\]"):
            gpusvd.svd(x, backend="cuda", memory="600kB")
