"""Paths that only larger or harder matrices reach."""

import numpy as np
import pytest
import scipy.sparse
from threadpoolctl import threadpool_limits

import gpusvd
from bench import families
from bench.trial import Trial, judge
from gpusvd.backends import CPU, split
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import full_errors, leading_errors, standardised
from gpusvd.operands import Dense, Operand
from gpusvd.solvers import SOLVERS, Goal, ritz


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_more_copies_of_a_value_than_the_block_is_wide(on, dtype):
    values = np.concatenate([np.full(40, 2.0), np.linspace(1, 0.1, 460)])
    a = matrices.with_singular_values((600, 500), values, dtype)
    found = on.get(gpusvd.svdvals(on.put(a), k=42, method="randomized"))
    np.testing.assert_allclose(found, values[:42], rtol=1e-5)


def test_one_value_just_above_a_large_cluster(on):
    values = np.concatenate([[1.001], np.ones(599)])
    a = matrices.with_singular_values((600, 600), values, "float32")
    found = on.get(gpusvd.svdvals(on.put(a), k=1, method="randomized"))
    np.testing.assert_allclose(found, [1.001], rtol=1e-5)


@pytest.mark.parametrize(("dtype", "gap"), [("float32", 1e-3), ("float64", 1e-5)])
@pytest.mark.parametrize("solve", [gpusvd.svdvals, gpusvd.eigvalsh])
def test_a_value_above_a_cluster_so_large_that_residuals_barely_show_it(solve, dtype, gap):
    values = np.concatenate([[1 + gap], np.ones(20_000), np.linspace(0, 0.5, 20_000)])
    found = solve(scipy.sparse.diags_array(values.astype(dtype)).tocsr(), k=2, backend="cpu")
    np.testing.assert_allclose(np.sort(found), [1, 1 + gap], rtol=gap / 100)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("lone", [[1], [-1], [5, -3, 1]])
@pytest.mark.parametrize("hidden", [1.001, 1.01, 1.1])
def test_by_magnitude_a_lone_value_does_not_hide_the_other_end(dtype, lone, hidden):
    other = -lone[-1] * np.append(np.linspace(0, 0.99, 400), hidden)
    a, how = (
        np.diag(np.append(lone, other)).astype(dtype),
        {"method": "randomized", "backend": "cpu"},
    )
    for seed in range(6):
        found = gpusvd.eigvalsh(a, k=len(lone), which="magnitude", seed=seed, **how)
        np.testing.assert_allclose(found, np.sort([*lone[:-1], other[-1]]), rtol=1e-5)


@pytest.mark.parametrize("method", ["gram", "randomized"])
@pytest.mark.sampled(2)
def test_flat_spectrum_with_restarts(on, method):
    a = matrices.gaussian((1400, 1250), "float32")
    u, s, vh = on.get(*gpusvd.svd(on.put(a), k=5, method=method))
    assert leading_errors(a, u, s, vh).share_of_contract <= 1
    np.testing.assert_allclose(s, np.linalg.svd(a, compute_uv=False)[:5], rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("spectrum", ["even", "kappa-1e6", "kappa-1e12", "rank-5"])
@pytest.mark.sampled(2)
def test_thin_svd_of_many_columns(on, spectrum, dtype):
    a = matrices.with_singular_values((5500, 200), matrices.spectrum(spectrum, 200), dtype)
    result = on.get(*gpusvd.svd(on.put(a), False, method="gram"))
    assert full_errors(a, *result).share_of_contract <= 1


@pytest.mark.parametrize("method", ["direct", "gram", "randomized"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sorted_one_hot_data_whose_rounding_errors_add_up(on, method, dtype):
    x = np.eye(6, dtype=dtype)[np.sort(np.random.default_rng(0).integers(0, 6, 60_000))] * 0.1
    values = on.get(gpusvd.pca(on.put(x), scale=True, method=method).singular_values)
    shares = x.sum(axis=0, dtype=float) / x.sum(dtype=float)
    odds = np.sqrt(shares / (1 - shares))
    correlations = np.diag(1 + odds**2) - np.outer(odds, odds)
    exact = np.sqrt(np.linalg.eigvalsh(correlations)[:0:-1] * 59_999)
    np.testing.assert_allclose(values[:5], exact, rtol=1e-5 if dtype == "float32" else 1e-9)
    assert values[5] <= 50 * np.finfo(dtype).eps * values[0]


@pytest.mark.parametrize("family", ["one row", "runs of rows"])
def test_equal_rows_do_not_bias_the_triangular_factor(on, family):
    x = families.make(family, (3000, 40), np.dtype(float), np.random.default_rng(0))
    values = on.get(gpusvd.pca(on.put(x), 3, method="direct").singular_values)
    assert values[2] <= 15 * np.finfo(float).eps * values[0]


def test_equal_rows_of_a_sparse_matrix_do_not_fail_the_check_of_that_factor():
    assert judge(
        Trial("pca", "csr", (20_000, 30), "runs of rows", "float64", k=3, method="direct")
    ).passed


@pytest.mark.parametrize("storage", ["csr", "csc"])
def test_weighted_scales_of_a_sparse_matrix_keep_every_digit(storage):
    trial = Trial("pca", storage, (2496, 33), "runs of rows", "float64", k=14, seed=906990451)
    assert judge(trial._replace(offset=1e4, scale=True, weights="counts")).share <= 0.5


def test_probes_send_a_float32_gram_matrix_back_when_it_is_too_rough(on):
    def fit(spectrum):
        x = matrices.with_singular_values((4000, 40), matrices.spectrum(spectrum, 40), "float32")
        model = gpusvd.pca(on.put(x), 30, method="gram")
        found = on.get(model.singular_values, model.components)
        assert leading_errors(standardised(x), None, *found).share_of_contract <= 1
        return model.report.passes

    # The last of the three measures the variance that is left out.
    assert (fit("even"), fit("kappa-1e6")) == (1, 3)


def test_tolerance_trades_passes_for_accuracy(on):
    a = on.put(matrices.with_singular_values((900, 700), matrices.spectrum("harmonic", 700), "f8"))
    loose, tight = (gpusvd.svd(a, k=5, tol=t, method="randomized").report for t in (1e-2, 1e-12))
    assert loose.passes < tight.passes
    assert tight.residual <= 1e-12


@pytest.mark.parametrize("method", ["direct", "gram", "randomized"])
def test_reruns_give_the_same_bits(on, method):
    x = on.put(matrices.gaussian((9000, 60), "float32"))
    first, second = (on.get(gpusvd.pca(x, 3, method=method).components) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("spectrum", ["even", "kappa-1e12", "identity", "repeated"])
def test_two_thread_lapack(spectrum, dtype):
    values = matrices.spectrum(spectrum, 201)
    for a in (matrices.with_eigenvalues(values, dtype), np.diag(values).astype(dtype)):
        with threadpool_limits(1):
            w, v = split.eigh(a)
            for b in (a[::-1].copy(), a[::-1].copy("F"), a[::-1]):
                assert full_errors(b, *split.svd(b)).share_of_contract <= 1
        assert full_errors(a, v, w, v.T).share_of_contract <= 1
        np.testing.assert_allclose(w, values[::-1], atol=50 * np.finfo(dtype).eps)


class Chunked(Dense):
    """A source of several uneven blocks."""

    def blocks(self):
        for rows in (slice(0, 7), slice(7, 8), slice(8, len(self.array))):
            yield rows, self.array[rows]

    def transposed(self):
        return Chunked(self.backend, self.array.T, self.dtype)


@pytest.mark.parametrize("method", ["direct", "gram", "randomized"])
@pytest.mark.parametrize("shape", [(300, 20), (20, 300)])
@pytest.mark.parametrize("scale", [False, True])
def test_solvers_do_not_depend_on_how_rows_are_blocked(method, shape, scale):
    x = matrices.gaussian(shape, "float64") + 1e6
    operand = Operand(Chunked(CPU, x, x.dtype), center=True, scale=scale)
    found = SOLVERS["svd"][method](operand, Goal(k=4, left=False, tol=1e-6))
    truth = np.linalg.svd(standardised(x, scale=scale), compute_uv=False)[:4]
    np.testing.assert_allclose(found.values, truth, rtol=1e-9)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("rows", [(90, 1), (90, 40), (200, 300), (30, 200)])
def test_triangular_factors_merge(rows, dtype):
    a = matrices.gaussian((sum(rows), 90), dtype)
    first, second = (np.linalg.qr(part, "r") for part in np.split(a, rows[:1]))
    merged = CPU.merge_triangular(first, second)
    np.testing.assert_allclose(abs(merged), abs(np.linalg.qr(a, "r")), atol=1e-11)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("zeros", [0, 1, 7])
def test_leading_values_need_no_svd_of_the_rows_within_their_tolerance(
    monkeypatch, on, zeros, dtype
):
    sizes, core_svd = [], ritz._core_svd

    def noted(backend, core, *rest):
        sizes.append(len(core))
        return core_svd(backend, core, *rest)

    monkeypatch.setattr(ritz, "_core_svd", noted)
    values = np.r_[1 / np.arange(1, 121 - zeros), np.zeros(zeros)]
    a = matrices.with_singular_values((400, 120), values, dtype)
    u, s, vh = on.get(*gpusvd.svd(on.put(a), k=120, method="gram"))
    assert leading_errors(a, u, s, vh).share_of_contract <= 1
    np.testing.assert_allclose(s, values, rtol=1e-12, atol=1e-14)
    assert max(sizes, default=0) <= zeros
