"""Correlations, rotation, outliers and likelihoods, against definitions and published values."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn.decomposition
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

import gpusvd
from gpusvd.analysis import ranks
from gpusvd.comparison import matrices
from tests.test_statistics import METHODS, WINE, planted


def assert_printed(values, printed, decimals=7):
    assert_allclose(values, printed, rtol=0, atol=0.5 * 10.0**-decimals)


def test_usarrests_matches_prcomp(data):
    x = pd.read_csv(data / "usarrests.csv", index_col=0)
    model = gpusvd.pca(x, scale=True)
    assert_printed(model.deviations, [1.5748783, 0.9948694, 0.5971291, 0.4164494])
    assert_printed(model.components[0], [0.5358995, 0.5831836, 0.2781909, 0.5434321])
    assert_printed(gpusvd.pca(x).deviations, [83.732400, 14.212402, 6.489426, 2.482790], 6)


def test_decathlon_matches_factominer(data):
    model = gpusvd.pca(pd.read_csv(data / "decathlon.csv", index_col=0).iloc[:, :10], scale=True)
    first = [3.2719055, 1.7371310, 1.4049167, 1.0568504, 0.6847735]
    last = [0.5992687, 0.4512353, 0.3968766, 0.2148149, 0.1822275]
    assert_printed(model.explained_variance, first + last)
    assert_printed(100 * model.explained_variance_ratio, np.multiply(first + last, 10), 6)


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_penguins_match_prcomp(data, missing):
    x = pd.read_csv(data / "penguins.csv").iloc[:, 2:6]
    model = gpusvd.pca(x, scale=True, missing=missing)
    assert model.n_samples == 342
    assert_printed(model.deviations, [1.6594442, 0.8789293, 0.6043475, 0.3293816])
    assert_printed(model.explained_variance_ratio[2:], [0.09130898, 0.02712305], 8)
    assert_printed(model.components[0], [0.4552503, -0.4003347, 0.5760133, 0.5483502])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [False, True])
def test_variables_and_rows_by_their_definitions(on, method, scale):
    x = np.column_stack([WINE.to_numpy(), np.full(178, 7.0)])
    model = gpusvd.pca(on.put(x), 3, scale=scale, whiten=True, method=method)
    correlations, cos2, shares = on.get(model.correlations, model.cos2, model.contributions)
    rows = model.diagnose(on.put(x))
    assert_allclose(correlations[:, :13], np.corrcoef(rows.scores.T, WINE.T)[:3, 3:], atol=1e-6)
    assert (correlations[:, 13] == 0).all()
    assert_allclose(cos2, correlations**2)
    assert_allclose([*shares.sum(axis=1), *rows.contributions.sum(axis=0)], 1)
    z = (x - x.mean(axis=0)) / on.get(model.scale)
    residuals = z - rows.scores @ on.get(model.components)
    assert_allclose(rows.q, (residuals**2).sum(axis=1), 1e-7)
    assert_allclose(rows.t2, (on.get(model.transform(on.put(x))) ** 2).sum(axis=1))
    assert_allclose(rows.cos2, rows.scores**2 / (z**2).sum(axis=1)[:, None], atol=1e-12)


@pytest.mark.parametrize(
    ("rows", "columns", "decay", "method"),
    [
        (30, 6, 0.7, "auto"),
        (40, 300, 0, "auto"),
        (400, 300, 1, "gram"),
        (400, 300, 1, "randomized"),
    ],
)
def test_limits_flag_the_stated_share_of_clean_rows(rows, columns, decay, method):
    rng, spreads = np.random.default_rng(0), np.r_[30, 20, 1 / np.arange(1, columns - 1) ** decay]
    found = []
    for _ in range(4000 // rows):
        x, fresh = rng.standard_normal((2, rows, columns)) * spreads
        model = gpusvd.pca(x, 2, method=method)
        both = model.diagnose(x, 0.05), model.diagnose(fresh, 0.05, new=True)
        found.append([[np.mean(d.t2 > d.t2_limit), np.mean(d.q > d.q_limit)] for d in both])
    assert_allclose(np.mean(found, axis=0), 0.05, atol=0.015)


def test_limits_agree_with_the_textbook_formulas():
    x = planted(5000, 12, 3)
    model, tail = gpusvd.pca(x, 3), np.linalg.eigvalsh(np.cov(x.T))[:9]
    old, new = model.diagnose(x), model.diagnose(x, new=True)
    assert_allclose(old.t2_limit, 4999**2 / 5000 * scipy.stats.beta.ppf(0.99, 1.5, 4996 / 2))
    assert_allclose(
        new.t2_limit, 3 * (5000**2 - 1) / 5000 / 4997 * scipy.stats.f.ppf(0.99, 3, 4997)
    )
    one, two, three = (np.sum(tail**power) for power in (1, 2, 3))
    h = 1 - 2 * one * three / (3 * two**2)
    base = 1 + 2.326348 * h * (2 * two) ** 0.5 / one + two * h * (h - 1) / one**2
    assert_allclose(old.q_limit, one * base ** (1 / h), 0.01)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_planted_outliers_are_flagged_and_rounding_is_not(dtype):
    x = planted(300, 8, 2, noise=0).astype(dtype)
    model = gpusvd.pca(x, 2)
    assert not ((rows := model.diagnose(x)).q > rows.q_limit).any()
    x[0] *= 30
    x[1, 0] += 1
    rows = model.diagnose(x[:2], new=True)
    assert (rows.t2 > rows.t2_limit).tolist() == [True, False]
    assert (rows.q > rows.q_limit).tolist() == [False, True]


@pytest.mark.parametrize("normalize", [False, True])
def test_varimax_reaches_the_best_angle(normalize):
    model = gpusvd.pca(WINE, 2, scale=True)
    turned = model.varimax(normalize)
    assert_allclose(turned.matrix.T @ model.correlations, turned.loadings, atol=1e-12)
    assert_allclose(turned.explained_variance_ratio.sum(), model.explained_variance_ratio.sum())

    def criterion(angle):
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        lengths = np.linalg.norm(turned.loadings, axis=0) if normalize else 1
        return ((turn @ turned.loadings / lengths) ** 2).var(axis=1).sum()

    assert criterion(0) > max(map(criterion, np.linspace(1e-5, np.pi / 2 - 1e-5, 500)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("factor", "dtype"), [(1, "float32"), (1e170, float), (1e-170, float)])
def test_the_same_rows_are_flagged_in_any_type_and_units(method, factor, dtype):
    x = load_breast_cancer().data
    expected, x = gpusvd.pca(x, 10).diagnose(x), (x * factor).astype(dtype)
    found = gpusvd.pca(x, 10, method=method).diagnose(x)
    assert_allclose(found.excess, expected.excess, 0.01)
    assert_allclose(found.cos2, expected.cos2, atol=1e-3)


def test_varimax_recovers_groups_of_variables():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.standard_normal((2000, 3)), 4, axis=1) + 0.2 * rng.standard_normal((2000, 12))
    loadings = gpusvd.pca(x, 3, scale=True).varimax().loadings
    assert_allclose(np.sort(abs(loadings), axis=0).T, [[0, 0, 0.98]] * 12, atol=0.05)


@pytest.mark.parametrize(("shape", "k"), [((100, 8), 3), ((100, 8), 8), ((20, 50), 4)])
def test_the_estimator_scores_as_scikit_learn_does(shape, k):
    x = planted(*shape, 4)
    ours, peer = gpusvd.PCA(k).fit(x), sklearn.decomposition.PCA(k, svd_solver="full").fit(x)
    assert_allclose(ours.noise_variance_, peer.noise_variance_)
    assert_allclose(ours.get_covariance(), peer.get_covariance())
    assert_allclose(ours.get_precision(), peer.get_precision())
    assert_allclose(ours.score_samples(x[::-1] + 1), peer.score_samples(x[::-1] + 1))


def test_the_likelihood_is_in_the_data_s_own_units():
    fitted = gpusvd.PCA(3, scale=True, whiten=True).fit(WINE)
    law = scipy.stats.multivariate_normal(fitted.mean_, fitted.get_covariance())
    assert_allclose(fitted.score(WINE), law.logpdf(WINE).mean())
    assert_allclose(fitted.get_covariance() @ fitted.get_precision(), np.eye(13), atol=1e-9)


def test_a_saved_model_keeps_its_statistics(tmp_path):
    model = gpusvd.pca(WINE, 3)
    model.save(tmp_path / "m.npz")
    loaded = gpusvd.load(tmp_path / "m.npz")
    assert (loaded.correlations == model.correlations).all()
    assert loaded.diagnose(WINE).q_limit == model.diagnose(WINE).q_limit
    with pytest.raises(gpusvd.InputError, match="fit it again"):
        gpusvd.load(Path(__file__).parent / "fixtures/model-v1.npz").varimax()


def test_the_notebook_summary_escapes_names():
    page = gpusvd.pca(WINE.rename(columns={"proline": "<script>"}), 2)._repr_html_()
    assert "&lt;script&gt; +1.00" in page
    assert "99.8%" in page


@pytest.mark.parametrize("shape", [(300, 280), (280, 300), (700, 270)])
@pytest.mark.parametrize("size", [1, 1e200])
def test_a_whole_decomposition_gives_the_left_out_variance_exactly(shape, size):
    x = planted(*shape, 3)
    rest = np.linalg.svdvals(x - x.mean(axis=0))[5:] ** 2 / (len(x) - 1)
    one, two, three = (np.sum(rest**power) for power in (1, 2, 3))
    found = gpusvd.pca(x * size, 5, method="direct").measured.tail
    assert_allclose(found, [one**0.5 * size, two / one**2, three / one**3], 1e-10)


@pytest.mark.parametrize("new", [False, True])
def test_complex_limits_flag_their_share(new):
    mixing, scores, noise = (
        matrices.gaussian(shape, "complex128", seed)
        for seed, shape in enumerate([(2, 6), (40_000, 2), (40_000, 6)])
    )
    fitted, others = np.split(scores @ mixing + noise, 2)
    found = gpusvd.pca(fitted, 2).diagnose(others if new else fitted, 0.05, new=new)
    shares = [(found.t2 > found.t2_limit).mean(), (found.q > found.q_limit).mean()]
    assert shares == pytest.approx([0.05, 0.05], abs=0.005)


def test_constant_columns_and_ties_do_not_raise_the_count():
    rng = np.random.default_rng(0)
    x = 2 * rng.standard_normal((500, 3)) @ rng.standard_normal((3, 20))
    x = np.c_[x + rng.standard_normal(x.shape), np.zeros(x.shape)]
    assert len(gpusvd.pca(x, "gavish-donoho").components) == 3
    design = np.array(list(itertools.product([-1.0, 1.0], repeat=6))) @ np.linalg.qr(x[:6, :6]).Q
    assert "no component stands" in gpusvd.pca(design, "kaiser").report.reason


def test_kaisers_bound_holds_far_below_the_first_variance():
    size = 100_000
    average = 1 / size
    variances, columns = np.array([1, 1.2 * average, 0.8 * average]), np.full(size, average)
    rounding = (50 * np.finfo("float32").eps) ** 2
    assert ranks.kaiser(ranks.Spectrum(variances, None, columns, 3, rounding)) == 2
