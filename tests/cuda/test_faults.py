"""A card that runs out of memory, gives wrong results, or is lost."""

import numpy as np
import pytest
import scipy.sparse

import gpusvd
from gpusvd.backends import cuda
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import full_errors
from gpusvd.dispatch import machine, planner
from tests import fake_cupy
from tests.cuda.support import assert_pca, host, sample, shaped
from tests.test_contract import true_values

X = sample((20_000, 24))


@pytest.fixture
def eager(monkeypatch):
    """Makes `auto` send small jobs to the card."""
    slow = machine.cpu(2, 1e12)._replace(single_rate=1e6, double_rate=1e6)
    monkeypatch.setattr(planner, "SMALL_ENTRIES", 0)
    monkeypatch.setattr(planner, "QUICK_ENTRIES", 0)
    monkeypatch.setattr(machine, "this_cpu", lambda: slow)


@pytest.mark.parametrize("after", [0, 3, 6, 9, 20, 70, 200])
@pytest.mark.parametrize("method", ["gram", "randomized"])
def test_out_of_memory_at_any_moment_shrinks_the_blocks(card, method, after):
    card.total, card.taken_then, card.out_of_memory_after = 6_000_000, 4_500_000, after
    model = gpusvd.pca(X, 4, backend="cuda", method=method)
    assert model.report.backend == "cuda"
    assert "ran out of memory, so blocks shrank" in model.report.abandoned[0].reason
    assert card.used == 0
    assert_pca(model, X)


def test_memory_that_goes_after_planning(gpu, monkeypatch):
    x, pool = sample((40_000, 100)), gpu.get_default_memory_pool()
    monkeypatch.setattr(cuda.backend, "free_bytes", lambda: 1 << 33)
    cuda.Cuda().card()
    pool.free_all_blocks()
    pool.set_limit(size=pool.used_bytes() + x.nbytes // 2)
    try:
        model = gpusvd.pca(x, 4, backend="cuda")
    finally:
        pool.set_limit(size=0)
    assert model.report.backend == "cuda"
    assert "blocks shrank" in model.report.abandoned[0].reason
    assert_pca(model, x)


def test_a_stack_goes_on_in_smaller_slabs(card):
    a = matrices.gaussian((2_000, 8, 8), "float32")
    card.taken_then, card.out_of_memory_after = card.total - 2 * a.nbytes, 5
    result = gpusvd.svd(a, backend="cuda")
    assert result.report.backend == "cuda"
    np.testing.assert_allclose(result.S, np.linalg.svdvals(a), atol=1e-5)


def test_the_budget_holds_where_the_estimate_is_too_low(gpu, monkeypatch):
    monkeypatch.setattr("gpusvd.dispatch.device_costs.SLABS", 0.25)
    model = gpusvd.pca(X, 4, backend="cuda", memory=1_234_567)
    assert "blocks shrank" in model.report.abandoned[0].reason
    assert_pca(model, X)


def test_a_card_with_no_memory_left_hands_over(card, eager):
    card.taken_then, card.out_of_memory_after = card.total, 2
    with pytest.warns(gpusvd.BackendWarning, match="out of memory; the CPU took over"):
        model = gpusvd.pca(X, 4)
    assert model.report.backend == "cpu"
    assert_pca(model, X)


def test_a_named_route_with_no_memory_left(card):
    card.taken_then, card.out_of_memory_after = card.total, 2
    with pytest.raises(MemoryError, match="every route ran out of memory"):
        gpusvd.pca(X, 4, backend="cuda", method="gram")


@pytest.mark.parametrize("after", [1, 5, 30, 100])
@pytest.mark.parametrize("method", ["auto", "randomized"])
def test_a_lost_card_hands_over_to_the_cpu(card, eager, method, after):
    card.lost_after = after
    with pytest.warns(gpusvd.BackendWarning, match="cuda:0 stopped working.*CPU took") as warned:
        model = gpusvd.pca(X, 4, method=method, memory="4MB")
    assert warned[0].filename == __file__
    (lost,) = model.report.abandoned
    assert (lost.backend, model.report.backend) == ("cuda", "cpu")
    assert "cudaErrorLaunchFailure" in lost.reason
    assert method in ("auto", model.report.method)
    assert_pca(model, X)
    assert gpusvd.plan(shaped(200_000, 2_000), k=500, memory="50GB").backend == "cpu"


def test_a_lost_card_is_an_error_if_it_was_asked_for(card):
    card.lost_after = 10
    with pytest.raises(gpusvd.BackendError, match=r"stopped working.*backend='cpu'"):
        gpusvd.pca(X, 4, backend="cuda")


def test_a_lost_card_is_an_error_if_the_input_is_on_it(card, stand_in):
    x = stand_in.asarray(X)
    card.lost_after = 10
    with pytest.raises(gpusvd.BackendError, match="the input is on it"):
        gpusvd.pca(x, 4)


def test_a_wrong_factorization_is_done_again(card, stand_in):
    a = matrices.with_eigenvalues(matrices.spectrum("even", 40), "float32")
    card.wrong_factorizations = [1e-3]
    result = gpusvd.eigh(stand_in.asarray(a))
    assert result.report.backend == "cuda"
    w, v = host(*result)
    assert full_errors(a, v, w, v.T).share_of_contract <= 1


@pytest.mark.parametrize("error", [1e-10, 0.5, np.nan])
@pytest.mark.parametrize("shape", [(40, 40), (6, 8, 8), (6, 40, 40)])
def test_a_silently_wrong_cusolver_hands_over(card, stand_in, shape, error):
    a = matrices.gaussian(shape, "float64")
    a = a + a.mT
    card.wrong_factorizations = [error] * 1000
    x, truth = stand_in.asarray(a), np.linalg.eigvalsh(a)
    result = gpusvd.eigh(x)
    assert result.report.backend == "cpu"
    assert [(r.backend, r.method) for r in result.report.abandoned] == [("cuda", "direct")]
    for values in (result.eigenvalues, gpusvd.eigvalsh(x)):
        np.testing.assert_allclose(values.get(), truth, atol=1e-13)
    for values in (gpusvd.svd(x).S, gpusvd.svdvals(x)):
        np.testing.assert_allclose(values.get(), np.linalg.svdvals(a), atol=2e-13)


@pytest.mark.parametrize("error", [1e-4, -0.5])
def test_pca_on_a_silently_wrong_cusolver(card, error):
    card.wrong_factorizations = [error] * 10_000
    assert_pca(gpusvd.pca(X, 4, backend="cuda"), X)


@pytest.fixture
def flushing(gpu):
    for card in fake_cupy.cards:
        card.flushes = True


@pytest.mark.parametrize("size", [1e-28, 1e-36, 1e-41])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_entries_that_the_card_takes_for_zero(gpu, flushing, dtype, size):
    a = (matrices.gaussian((600, 30), dtype) * np.float64(size)).astype(dtype)
    truth, stack = true_values(a), np.stack([a, np.ones_like(a)])
    for x in (a, gpu.asarray(a), scipy.sparse.csr_array(a)):
        result = gpusvd.svd(x, k=3, backend="cuda")
        assert result.report.backend == ("cuda" if size == 1e-28 else "cpu")
        np.testing.assert_allclose(*host(result.S), truth[:3], rtol=1e-5)
    for x in (stack, gpu.asarray(stack)):
        np.testing.assert_allclose(host(gpusvd.svdvals(x, backend="cuda"))[0][0], truth, rtol=2e-5)


@pytest.mark.parametrize(("size", "backend"), [(1e-36, "cpu"), (0, "cuda")])
def test_a_scaled_column_that_the_card_takes_for_zero(gpu, flushing, size, backend):
    x = X.astype("float32")
    x[:, 3], x[5, 7] = X[:, 3] * size, 1e-42
    model = gpusvd.pca(x, 4, scale=True, backend="cuda")
    assert model.report.backend == backend
    assert_pca(model, x, scale=True)
    x[:, 3] = X[:, 3] * 1e-41
    with pytest.raises(gpusvd.InputError, match=r"column 3 varies by only.*float32"):
        gpusvd.pca(x, 4, scale=True, backend="cuda")


def test_work_outside_a_plan_suits_a_nearly_full_card(card, stand_in):
    square = sample((300, 1000)).T @ sample((300, 1000))
    square[3, 900] *= 1 + 2e-16
    x, a = stand_in.asarray(X), stand_in.asarray(square)
    card.total = card.used + X.nbytes // 2
    model = gpusvd.pca(x, 2)
    scores, components, mean = host(model.transform(x), model.components, model.mean)
    np.testing.assert_allclose(scores, (X - mean) @ components.T, atol=1e-12)
    assert gpusvd.TruncatedSVD(2).fit(x).report_.backend == "cuda"
    np.testing.assert_allclose(gpusvd.eigvalsh(a, k=1).get(), 1000)


def test_memory_is_released_after_a_handover_and_an_error(card, monkeypatch):
    monkeypatch.setattr(cuda.memory, "IDLE_BYTES", 1000)
    card.wrong_factorizations = [0.5] * 10
    assert gpusvd.eigh(np.eye(50), backend="cuda").report.backend == "cpu"
    assert card.idle == 0
    with pytest.raises(gpusvd.InputError, match="NaN"):
        gpusvd.pca(X * np.nan, 2, backend="cuda")
    assert card.idle == 0
