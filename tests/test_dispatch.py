"""Plans, the choice of backend, and the hand-over between routes."""

import numpy as np
import pytest

import gpusvd
from bench.trial import Trial, judge
from gpusvd.backends import lapack
from gpusvd.comparison import matrices
from gpusvd.dispatch import planner
from gpusvd.dispatch.request import parse_bytes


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
        ((5_000, 100), "svd", {}, "gram"),
        ((3, 1_000, 800), "svd", {"k": 20}, "randomized"),
        ((3, 100, 80), "svd", {"k": 2}, "direct"),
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


@pytest.mark.parametrize(("text", "count"), [("2GB", 2e9), ("1.5 MiB", 1572864), (4096, 4096)])
def test_sizes(text, count):
    assert parse_bytes(text) == count


def test_the_environment_sets_the_default_budget(monkeypatch):
    x = shaped(6_000, 6_000)
    monkeypatch.setenv("GPUSVD_MEMORY", "1GB")
    assert gpusvd.plan(x, "pca", k=700, backend="cpu").memory <= 1e9
    assert gpusvd.plan(x, "pca", k=700, backend="cpu", memory="20GB").memory > 1e9
    monkeypatch.setenv("GPUSVD_MEMORY", "plenty")
    with pytest.raises(gpusvd.InputError, match=r"GPUSVD_MEMORY must be.*'plenty'"):
        gpusvd.svd(np.eye(2))


@pytest.mark.parametrize("storage", ["dense", "stack"])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("task", ["svd", "eigh"])
def test_a_failed_lapack_driver_hands_over_to_another(monkeypatch, task, dtype, storage):
    solve = getattr(lapack, task)

    def first_fails(*args):
        if args[-1] == 0:
            raise np.linalg.LinAlgError("did not converge")
        return solve(*args)

    monkeypatch.setattr(lapack, task, first_fails)
    members = 3 if storage == "stack" else 1
    verdict = judge(Trial(task, storage, (7, 7), "uniform", dtype, members=members))
    assert verdict.share <= 1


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


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("k", "method"), [(10, "randomized"), (25, "gram")])
def test_values_in_the_noise_are_handed_over_early(k, method, dtype):
    signal = matrices.with_singular_values((900, 700), np.linspace(400, 200, 10), dtype)
    a = signal + matrices.gaussian(signal.shape, dtype, seed=7)
    assert gpusvd.plan(a, k=k, backend="cpu").method == "randomized"
    result = gpusvd.svd(a, k=k, backend="cpu")
    assert result.report.method == method
    assert result.report.passes < 18
    np.testing.assert_allclose(result.S, np.linalg.svdvals(a)[:k], rtol=1e-5)


@pytest.mark.parametrize(("spectrum", "factorized"), [("harmonic", 0), ("gaussian", 1)])
def test_a_gram_matrix_of_middling_size_is_factorized_only_if_flat(
    monkeypatch, spectrum, factorized
):
    calls, largest_eigh = [], lapack.largest_eigh
    monkeypatch.setattr(lapack, "largest_eigh", lambda *a: calls.append(1) or largest_eigh(*a))
    a = matrices.generated((900, 620), spectrum, "float64")
    found = gpusvd.svdvals(a, k=30, method="gram", backend="cpu")
    np.testing.assert_allclose(found, np.linalg.svdvals(a)[:30], rtol=1e-9)
    assert len(calls) == factorized


@pytest.mark.parametrize("values", [np.arange(1, 701) ** -0.5, np.logspace(0, -12, 700)])
def test_slowly_falling_values_are_not_taken_for_noise(values):
    a = matrices.with_singular_values((900, 700), values, "float64")
    assert gpusvd.svd(a, k=25, backend="cpu").report.abandoned == ()


@pytest.mark.parametrize(("name", "method"), [("harmonic", "gram"), ("kappa-1e12", "direct")])
def test_a_pca_of_many_tiny_values_goes_to_lapack(name, method):
    x = matrices.generated((600, 200), name, "float64")
    model, truth = gpusvd.pca(x, 120, backend="cpu"), np.linalg.svdvals(x - x.mean(axis=0))
    assert model.report.method == method
    np.testing.assert_allclose(model.singular_values, truth[:120], rtol=1e-6, atol=1e-14)
