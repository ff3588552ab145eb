"""The iteration's ways to save work: one vector, a narrow block, a held copy, kept products."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import LaplacianNd

import gpusvd
from gpusvd.backends import cpu
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import leading_errors, standardised
from gpusvd.dispatch import pacing, planner
from gpusvd.errors import RouteError
from gpusvd.solvers import direct, keeping, krylov
from gpusvd_kernels import pool
from tests.test_check import corrupt, in_iteration, missed

HOW = {"method": "randomized", "backend": "cpu"}
HARMONIC = matrices.spectrum("harmonic", 300)


def pace_of(a, task="svd", **how):
    return gpusvd.plan(a, task, **HOW, **how).routes[0].pace


@pytest.fixture
def as_if_large(monkeypatch):
    """Small matrices get the narrow block, the kept products and the kernels of large ones."""
    for name, value in {"CACHED_ENTRIES": 0, "LONG_PASS_BYTES": 0, "KEPT_SHARE": 2}.items():
        monkeypatch.setattr(pacing, name, value)
    monkeypatch.setattr(pacing, "_has_wide_vectors", lambda: False)
    for name, value in {"KERNEL_ENTRIES": 0, "MANY_COLUMNS": 0, "TURNED_ROWS": 150}.items():
        monkeypatch.setattr(cpu, name, value)
    planner.choose.cache_clear()
    yield
    planner.choose.cache_clear()


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("layout", [np.asarray, np.transpose, lambda a: a[::-1, ::-1]])
@pytest.mark.parametrize("size", [1, 1e-30, 1e30])
def test_one_vector_finds_the_first_triplet(dtype, layout, size):
    a = layout(matrices.with_singular_values((400, 300), HARMONIC * size, dtype))
    assert pace_of(a, k=1).width == 1
    found = gpusvd.svd(a, k=1, **HOW)
    assert leading_errors(a, *found).share_of_contract <= 1
    np.testing.assert_allclose(found.S, [size], rtol=1e-5)


@pytest.mark.parametrize(("which", "value"), [("largest", 1), ("smallest", -2), ("magnitude", -2)])
def test_one_vector_finds_either_end(which, value):
    a = matrices.with_eigenvalues(np.linspace(-2, 1, 200), "float64")
    assert pace_of(a, "eigh", k=1).width == 1
    np.testing.assert_allclose(gpusvd.eigvalsh(a, k=1, which=which, **HOW), [value])


@pytest.mark.parametrize(("dtype", "gap"), [("float32", 3e-4), ("float64", 3e-6)])
@pytest.mark.parametrize("ties", [1, 100])
def test_one_vector_tells_a_near_tie_whatever_its_start(dtype, gap, ties):
    values = np.concatenate([[1 + gap], np.ones(ties), HARMONIC[1 : 150 - ties]])
    a = matrices.with_singular_values((150, 150), values, dtype)
    found = [gpusvd.svdvals(a, k=1, seed=seed, **HOW)[0] for seed in range(60)]
    np.testing.assert_allclose(found, 1 + gap, rtol=gap / 10)


@pytest.mark.parametrize("solve", [gpusvd.svd, gpusvd.eigh])
def test_one_vector_is_guarded_too(monkeypatch, solve):
    in_iteration(monkeypatch, missed)
    with pytest.raises(gpusvd.ConvergenceError, match="left out"):
        solve(matrices.with_eigenvalues(HARMONIC, "float64"), k=1, **HOW)


def test_a_tolerance_that_long_sums_would_miss_takes_a_block():
    a = np.full((5000, 40), 0.1, "float32")
    assert pace_of(a, k=1, tol=1e-7).width > 1
    for tol in (1e-7, None):
        assert leading_errors(a, *gpusvd.svd(a, k=1, tol=tol, **HOW)).share_of_contract <= 1


@pytest.mark.parametrize("k", [1, 4])
@pytest.mark.parametrize("shape", [(400, 300), (300, 400)])
def test_a_held_copy_is_centred_and_scaled(k, shape):
    x = matrices.with_singular_values(shape, 100 * HARMONIC, "float32") + np.float32(1e3)
    assert pace_of(x, "pca", k=k).holds
    model = gpusvd.pca(x, k, scale=True, **HOW)
    exact = standardised(x)
    exact /= exact.std(axis=0, ddof=1)
    np.testing.assert_allclose(model.singular_values, np.linalg.svdvals(exact)[:k], rtol=1e-5)


def test_a_gap_is_named_where_it_lies_in_a_held_matrix():
    a = np.ones((30, 50))
    a[3, 41] = np.nan
    with pytest.raises(gpusvd.InputError, match="row 3, column 41"):
        gpusvd.svd(a, k=1, **HOW)


def peak_of(call):
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("k", [1, 3])
def test_a_budget_forbids_the_copy_and_long_slabs(k):
    x = (matrices.gaussian((2000, 500), "float64") * 0.9 ** np.arange(500).clip(0, 60)).astype("f")
    assert peak_of(lambda: gpusvd.pca(x, k, memory="3.5MB", **HOW)) < 3.5e6 < x.nbytes


@pytest.mark.parametrize(
    "change",
    [lambda a: a[::-1], lambda a: a.astype("i8"), lambda a: a.astype(">f8"), lambda a: a * 1e-200],
)
def test_no_large_copy_is_made_for_one_vector(change):
    a = change(np.random.default_rng(0).random((2200, 1000)) * 9)
    assert peak_of(lambda: gpusvd.svd(a, k=1, **HOW)) < a.nbytes / 2


def test_a_block_takes_over_where_one_vector_stalls():
    found = gpusvd.eigvalsh(np.diag(np.logspace(0, -9, 200)), k=1, which="smallest", **HOW)
    np.testing.assert_allclose(found, [1e-9], rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("order", "CF")
def test_kept_products_save_a_pass(as_if_large, monkeypatch, dtype, order):
    a = np.asarray(matrices.with_singular_values((400, 300), HARMONIC, dtype), order=order)
    found = gpusvd.svd(a, k=12, **HOW)
    assert leading_errors(a, *found).share_of_contract <= 1
    np.testing.assert_allclose(found.S, HARMONIC[:12], rtol=1e-5)
    monkeypatch.setattr(keeping, "STRAY", 0)
    assert gpusvd.svd(a, k=12, **HOW).report.passes == found.report.passes + 1


@pytest.mark.parametrize("spectrum", ["even", "kappa-1e12", "rank-5", "repeated"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_kept_products_on_spectra_that_restart_or_deflate(as_if_large, spectrum, dtype):
    values = matrices.spectrum(spectrum, 300)
    a = matrices.with_singular_values((300, 400), values, dtype)
    found = gpusvd.svd(a, k=30, **HOW)
    assert leading_errors(a, *found).share_of_contract <= 1
    np.testing.assert_allclose(found.S, values[:30], rtol=1e-5, atol=50 * np.finfo(dtype).eps)


def test_kept_products_of_a_wide_weighted_pca(as_if_large):
    x = matrices.with_singular_values((300, 400), HARMONIC, "float64") + 5
    weights = np.arange(300) % 3 + 1
    assert pace_of(x, "pca", k=5).kept
    exact = np.linalg.svdvals(standardised(np.repeat(x, weights, axis=0)))[:5]
    np.testing.assert_allclose(gpusvd.pca(x, 5, weights=weights, **HOW).singular_values, exact)


def test_a_narrow_block_finds_a_value_above_a_cluster(as_if_large):
    values = np.concatenate([[2, 1 + 1e-5], np.ones(200), HARMONIC[2:100]])
    a = matrices.with_singular_values((300, 300), values, "float64")
    assert pace_of(a, k=2).width == 4
    found = [gpusvd.svdvals(a, k=2, seed=seed, **HOW)[1] for seed in range(20)]
    np.testing.assert_allclose(found, values[1], rtol=1e-7)


@pytest.mark.parametrize("solve", [gpusvd.svd, gpusvd.eigh])
def test_expected_residuals_are_measured_and_not_trusted(monkeypatch, solve):
    a = matrices.with_eigenvalues(HARMONIC, "float64")

    def turned(pairs):
        vectors = pairs.vectors.copy()
        vectors[:, -1] += 1e-4 * np.linalg.eigh(a).eigenvectors[:, 0]
        return pairs._replace(vectors=vectors)

    corrupt(monkeypatch, krylov.Search, "leading", turned)
    with pytest.raises(gpusvd.ConvergenceError, match="residual"):
        solve(a, k=20, **HOW)


def test_a_part_that_is_finished_again_stays_within_the_planned_memory(monkeypatch):
    def refuse(*_):
        raise RouteError("the first result is refused")

    monkeypatch.setattr(direct, "check_svd", refuse)
    monkeypatch.setattr(pool, "thread_count", lambda: 2)
    values = np.r_[1, 1e-13 * np.linspace(1, 0.5, 299)]
    a, how = matrices.with_singular_values((300, 300), values, "float64"), {"method": "direct"}
    planned = gpusvd.plan(a, "svd", k=295, **how).routes[0].memory
    assert peak_of(lambda: gpusvd.svd(a, k=295, memory=planned, **how)) <= planned


@pytest.mark.parametrize(("k", "width"), [(1, 1), (6, 4)])
def test_a_narrow_block_finds_the_repeated_values_of_a_grid(k, width):
    grid = LaplacianNd((30, 30), boundary_conditions="dirichlet", dtype=float)
    a = grid.tosparse()
    assert pace_of(a, "eigh", k=k).width == width
    np.testing.assert_allclose(gpusvd.eigvalsh(a, k=k, **HOW), grid.eigenvalues(k), rtol=1e-8)


@pytest.mark.parametrize("solve", [gpusvd.svd, gpusvd.eigh])
@pytest.mark.parametrize("k", [1, 5])
def test_a_narrow_block_on_a_sparse_matrix_is_guarded(monkeypatch, solve, k):
    in_iteration(monkeypatch, missed)
    with pytest.raises(gpusvd.ConvergenceError, match="left out"):
        solve(scipy.sparse.diags_array(HARMONIC), k=k, **HOW)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_beyond_the_rank_do_not_end_the_iteration(dtype):
    values = np.concatenate([HARMONIC[:8], np.zeros(12)])
    found = gpusvd.svd(matrices.with_singular_values((3000, 1200), values, dtype), k=20)
    assert (found.report.method, found.report.abandoned) == ("randomized", ())
    np.testing.assert_allclose(found.S, values, rtol=1e-5, atol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_the_smallest_eigenpairs_need_no_whole_decomposition(monkeypatch, dtype):
    monkeypatch.delattr(direct, "_leading_eigh")
    values = np.concatenate([np.linspace(-0.1, 1, 199), [50]])
    a = matrices.with_eigenvalues(values, dtype)
    w, v = gpusvd.eigh(a, k=4, which="smallest", method="direct", backend="cpu")
    assert leading_errors(a, v, w, v.conj().T, 50).share_of_contract <= 1
    np.testing.assert_allclose(w, values[:4], atol=2500 * np.finfo(dtype).eps)
