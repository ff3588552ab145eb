"""Plans, the choice of backend, and the hand-over between routes."""

import numpy as np
import pytest

import gpusvd
from gpusvd.backends import Cpu, cuda, lapack
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import full_errors, leading_errors
from gpusvd.dispatch import machine, planner
from gpusvd.dispatch.request import parse_bytes
from gpusvd.linalg.decompositions import svd_request
from gpusvd.operands.inputs import as_input
from tests import fake_cupy


def shaped(*shape, dtype="float64"):
    return np.broadcast_to(np.zeros((), dtype), shape)


@pytest.mark.parametrize(
    ("shape", "task", "options", "method"),
    [
        ((3, 3), "svd", {}, "direct"),
        ((0, 3), "svd", {}, "direct"),
        ((1_000_000, 100), "pca", {"k": 10}, "gram"),
        ((100, 1_000_000), "pca", {"k": 10}, "gram"),
        ((20_000, 4_000), "svd", {"k": 20}, "randomized"),
        ((20_000, 512), "svd", {"full_matrices": False}, "gram"),
        ((5_000, 100), "svd", {}, "direct"),
        ((5_000, 5_000), "eigh", {"k": 5}, "randomized"),
        ((5_000, 5_000), "eigh", {}, "direct"),
    ],
)
def test_planner_choices(shape, task, options, method):
    plan = gpusvd.plan(shaped(*shape), task, backend="cpu", memory="20GB", **options)
    assert plan.method == method
    assert (plan.routes[-1].backend, plan.routes[-1].method) == ("cpu", "direct")
    assert plan.reason in str(plan)


def test_the_plan_is_what_runs():
    x = matrices.gaussian((3000, 40), "float64")
    plan, report = gpusvd.plan(x, "pca", k=3), gpusvd.pca(x, 3).report
    assert (plan.backend, plan.method, plan.reason) == (
        report.backend,
        report.method,
        report.reason,
    )


def test_memory_budget_changes_the_route():
    x = shaped(200_000, 3_000)
    assert gpusvd.plan(x, "pca", k=300, backend="cpu", memory="20GB").method == "gram"
    plan = gpusvd.plan(shaped(6_000, 6_000), "pca", k=700, backend="cpu", memory="1GB")
    assert plan.method == "randomized"
    assert plan.memory <= 1e9
    assert "does not fit" in plan.reason


def test_what_cannot_fit_is_refused_with_advice():
    with pytest.raises(MemoryError, match=r"TB.*full_matrices=False"):
        gpusvd.svd(shaped(1_000_000, 3))


@pytest.mark.parametrize(("text", "count"), [("2GB", 2e9), ("1.5 MiB", 1572864), (4096, 4096)])
def test_sizes(text, count):
    assert parse_bytes(text) == count


def test_a_gpu_is_chosen_only_if_it_repays_the_transfer():
    def backend(shape, card):
        request = svd_request(as_input(shaped(*shape)), None, True, False, {})
        return planner.choose(request, machine.cpu(16, 1e12), machine.gpu(card)).backend

    fast = cuda.Card("fast", 80 << 30, 132, 2)
    assert backend((200_000, 2_000), fast) == "cuda"
    assert backend((100_000_000, 4), fast) == "cpu"
    assert backend((200_000, 2_000), fast._replace(free_bytes=1 << 30)) == "cpu"
    assert backend((200_000, 2_000), cuda.Card("slow float64", 8 << 30, 24, 64)) == "cpu"


def test_without_cuda(no_cupy, monkeypatch):
    assert gpusvd.plan(shaped(200_000, 2_000), k=500, memory="50GB").backend == "cpu"
    with pytest.raises(gpusvd.BackendError, match=r"CuPy is not installed.*cuda12 or cuda13"):
        gpusvd.svd(np.eye(2), backend="cuda")
    monkeypatch.setenv("GPUSVD_BACKEND", "cuda")
    with pytest.raises(gpusvd.BackendError):
        gpusvd.svd(np.eye(2))
    assert gpusvd.svd(np.eye(2), backend="cpu").report.backend == "cpu"


def test_cupy_without_a_driver(stand_in, monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(stand_in.cuda.runtime, "getDeviceCount", fail)
    assert gpusvd.plan(shaped(200_000, 2_000), k=500, memory="50GB").backend == "cpu"
    with pytest.raises(gpusvd.BackendError, match="InsufficientDriver"):
        gpusvd.svd(np.eye(2), backend="cuda")


def test_auto_stays_on_the_cpu_once_cuda_breaks(stand_in, monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInitializationError")

    monkeypatch.setattr(stand_in.cuda.runtime, "memGetInfo", fail)
    assert gpusvd.plan(shaped(200_000, 2_000), k=500, memory="50GB").backend == "cpu"


def test_auto_takes_the_gpu_for_a_large_job_only(stand_in):
    assert gpusvd.plan(shaped(200_000, 4_000), k=1000).backend == "cuda"
    assert gpusvd.plan(shaped(2_000, 40), k=5).backend == "cpu"


def test_results_live_where_the_input_lived(stand_in):
    a = matrices.gaussian((50, 8), "float64")
    there, back = gpusvd.svd(stand_in.asarray(a), backend="cpu"), gpusvd.svd(a, backend="cuda")
    assert (there.report.backend, back.report.backend) == ("cpu", "cuda")
    assert (type(there.S), type(back.S)) == (stand_in.ndarray, np.ndarray)
    np.testing.assert_allclose(there.Vh.get(), back.Vh, atol=1e-12)


def test_the_inputs_device_is_used(stand_in):
    with stand_in.cuda.Device(1):
        x = stand_in.asarray(matrices.gaussian((500, 8), "float64"))
    model = gpusvd.pca(x, 2, whiten=True)
    assert model.components.device.id == model.transform(x).device.id == 1
    assert model.explained_variance.device.id == 1


@pytest.mark.parametrize("order", "CF")
def test_host_data_crosses_once_narrow_and_in_chunks(stand_in, monkeypatch, order):
    monkeypatch.setattr(cuda, "UPLOAD_BYTES", 100_000)
    x = np.random.default_rng(0).integers(0, 255, (30_000, 20), np.uint8).copy(order)
    fake_cupy.counts.clear()
    model = gpusvd.pca(x, 2, backend="cuda")
    assert x.nbytes <= fake_cupy.counts["uploaded"] < 1.05 * x.nbytes
    assert fake_cupy.counts["downloaded"] < 0.05 * x.nbytes
    np.testing.assert_allclose(
        model.components, gpusvd.pca(x, 2, backend="cpu").components, atol=1e-9
    )


def corrupt(monkeypatch, owner, name, damage):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: damage(original(*args, **kwargs)))


def test_a_silently_wrong_cusolver_hands_over(stand_in, monkeypatch):
    corrupt(monkeypatch, stand_in.linalg, "eigh", lambda pairs: (pairs[0] * (1 + 1e-10), pairs[1]))
    a = matrices.with_eigenvalues(matrices.spectrum("even", 40), "float64")
    w, v = result = gpusvd.eigh(stand_in.asarray(a))
    assert result.report.backend == "cpu"
    assert [(r.backend, r.method) for r in result.report.abandoned] == [("cuda", "direct")]
    assert full_errors(a, v.get(), w.get(), v.get().T).share_of_contract <= 1


@pytest.mark.parametrize("left", [True, False])
def test_a_wrong_gram_matrix_is_caught(monkeypatch, left):
    def damage(result):
        result[0][:] += 1e-4 * np.diag(result[0]).max() * (len(result[0]) == 40)
        return result

    corrupt(monkeypatch, Cpu, "gram", damage)
    a = matrices.gaussian((4000, 40), "float64")
    call = (
        (lambda **how: gpusvd.svd(a, k=3, **how))
        if left
        else (lambda **how: gpusvd.pca(a, 3, center=False, **how))
    )
    result = call()
    assert result.report.abandoned[0].method == "gram"
    found = result if left else (None, result.singular_values, result.components)
    assert leading_errors(a, *found).share_of_contract <= 1
    with pytest.raises(gpusvd.ConvergenceError, match="gram on cpu"):
        call(method="gram")


def test_a_failed_lapack_driver_hands_over_to_another(monkeypatch):
    def first_fails(a, full, vectors, driver, svd=lapack.svd):
        if driver == 0:
            raise np.linalg.LinAlgError("SVD did not converge")
        return svd(a, full, vectors, driver)

    monkeypatch.setattr(lapack, "svd", first_fails)
    a = matrices.gaussian((9, 7), "float64")
    assert full_errors(a, *gpusvd.svd(a)).share_of_contract <= 1


@pytest.mark.parametrize("part", range(3))
def test_nothing_wrong_is_returned(monkeypatch, part):
    def damage(factors):
        factors[part][..., -1] += 1e-8
        return factors

    corrupt(monkeypatch, lapack, "svd", damage)
    with pytest.raises(gpusvd.ConvergenceError):
        gpusvd.svd(matrices.gaussian((90, 90), "float64"), method="direct")


def test_a_graded_square_matrix_goes_straight_to_lapack(monkeypatch):
    a = matrices.with_singular_values((300, 300), matrices.spectrum("kappa-1e12", 300), "float64")
    routes = (planner.Route("cpu", "gram", 1, 0, 10), planner.Route("cpu", "direct", 2, 0))
    monkeypatch.setattr(planner, "choose", lambda *_: planner.Plan(routes, ""))
    report = gpusvd.svd(a).report
    assert report.method == "direct"
    assert "singular values are large" in report.abandoned[0].reason


def test_a_slow_iteration_hands_over():
    a = matrices.with_eigenvalues(matrices.spectrum("kappa-1e6", 900), "float64")
    result = gpusvd.eigh(a, k=2, which="smallest", backend="cpu")
    assert [route.method for route in result.report.abandoned] == ["randomized"]
    np.testing.assert_allclose(result.eigenvalues, matrices.spectrum("kappa-1e6", 900)[:-3:-1])
