"""Weights, missing values and the choice of k."""

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn.decomposition
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

import gpusvd
from gpusvd.analysis import ranks

METHODS = ["direct", "gram", "randomized"]
WINE = load_wine(as_frame=True).data


def planted(rows, columns, rank, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns))
    return signal + noise * rng.standard_normal((rows, columns))


def hide(x, share, seed=1):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def assert_same(model, expected, get=lambda a: a, rtol=1e-8):
    assert model.n_samples == expected.n_samples
    for name in ("singular_values", "explained_variance_ratio", "mean", "scale"):
        assert_allclose(get(getattr(model, name)), getattr(expected, name), rtol, rtol)
    for name in ("components", "correlations"):
        assert_allclose(get(getattr(model, name)), getattr(expected, name), atol=1e3 * rtol)
    assert_allclose(model.measured.tail, expected.measured.tail, 1e3 * rtol)


@pytest.mark.parametrize("method", [*METHODS, "jacobi"])
@pytest.mark.parametrize("shape", [(90, 12), (14, 60)])
@pytest.mark.parametrize(("center", "scale"), [(True, False), (True, True), (False, False)])
def test_whole_weights_are_repeated_rows(on, method, shape, center, scale):
    x, w = planted(*shape, 4) + 50, np.random.default_rng(0).integers(0, 5, shape[0])
    expected = gpusvd.pca(np.repeat(x, w, axis=0), 3, center=center, scale=scale, backend="cpu")
    x[w == 0] = np.nan
    options = {"center": center, "scale": scale, "method": method}
    assert_same(gpusvd.pca(on.put(x), 3, weights=on.put(w), **options), expected, on.get)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("far", [False, True])
def test_weights_take_no_pass_unless_they_move_the_mean(on, dtype, order, far):
    x, w = planted(3000, 21, 4) * 3 + 60, np.random.default_rng(0).uniform(1, 2, 3000)
    if far:
        x[:100], w[100:] = x[:100] + 150, 1e-9
    x = x.astype(dtype, order=order)
    model = gpusvd.pca(on.put(x), 3, weights=on.put(w), method="gram")
    variances = np.linalg.eigvalsh(np.cov(x.T.astype(float), aweights=w))[::-1]
    assert_allclose(
        on.get(model.explained_variance), variances[:3], 1e-5 if "32" in dtype else 1e-11
    )
    assert_allclose(on.get(model.mean), np.average(x, 0, w), 1e-6 if "32" in dtype else 1e-13)
    assert (model.report.passes > 1) == far


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_sparse_weights_and_gaps(on, method, layout, shape):
    x = np.maximum(planted(*shape, 3) - 1, 0)
    x[:, 0], x[:, 1], x[:, 2] = 1e7 + x[:, 0], 0, 3
    w = np.arange(len(x)) % 4
    expected = gpusvd.pca(np.repeat(x[2:], w[2:], axis=0), 3, scale=True, backend="cpu")
    x[1, 5] = np.nan
    matrix, how = sp.csr_array(x).asformat(layout), {"method": method, "backend": on.backend}
    model = gpusvd.pca(matrix, 3, scale=True, weights=w, missing="drop", **how)
    assert_same(model, expected)
    assert_allclose(model.diagnose(matrix).q, model.diagnose(x).q, 1e-7)
    assert np.isnan(model.transform(matrix)).any(axis=1).nonzero()[0].tolist() == [1]


@pytest.mark.parametrize("kind", ["file", "dask", "card"])
@pytest.mark.parametrize("method", METHODS)
def test_weights_and_gaps_in_streams(tmp_path, request, kind, method):
    x, w = hide(planted(3000, 10, 3) + 9, 0.01), np.arange(3000) % 3
    x[100:900, 0] = np.nan
    whole = ~np.isnan(x).any(axis=1)
    expected = gpusvd.pca(np.repeat(x[whole], w[whole], axis=0), 3, whiten=True)
    np.save(path := tmp_path / "x.npy", x)
    source, how = dask.array.from_array(x, (400, -1)), {"method": method}
    if kind == "file":
        source, how["memory"] = path, "400kB"
    if kind == "card":
        request.getfixturevalue("stand_in")
        source, how["backend"] = x, "cuda"
    model = gpusvd.pca(source, 3, whiten=True, weights=w, missing="drop", **how)
    assert_same(model, expected)
    scores = np.asarray(model.transform(source))
    assert_allclose(scores[whole], expected.transform(x[whole]), atol=1e-6)
    assert np.isnan(scores[~whole]).all()


@pytest.mark.parametrize("factor", [1e-200, 1, 1e200])
def test_other_weights_are_relative(factor):
    x, w = planted(50, 6, 3), np.random.default_rng(0).dirichlet(np.ones(50))
    model = gpusvd.PCA(whiten=True).fit(x, weights=w * factor)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(x.T, aweights=w))[::-1])
    assert_allclose(np.cov(model.transform(x).T, aweights=w), np.eye(6), atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_light_rows_far_away_cost_no_digits(method):
    x, w = planted(400, 4, 2).astype(np.float32), np.where(np.arange(400) % 50 == 7, 0.5, 1e-20)
    x[w < 0.1] += 1e6
    exact = np.linalg.eigvalsh(np.cov(x.T.astype(float), aweights=w))[::-1]
    assert_allclose(gpusvd.pca(x, weights=w, method=method).explained_variance, exact, 1e-4)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "each of 3 rows"),
        ([1, -1, 2], "row 1 .* has -1"),
        ([1, np.nan, 2], "row 1 .* has nan"),
        ([0, 0, 5], "2 of 3 have weight zero"),
        (["a", "b", "c"], "real numbers"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(gpusvd.InputError, match=message):
        gpusvd.pca(np.eye(3), weights=weights)


def test_a_gap_is_refused_by_default_with_its_column():
    frame = WINE.copy()
    frame.loc[5, "ash"] = None
    with pytest.raises(gpusvd.InputError, match=r"row 5, column 'ash'.*'drop' or 'impute'"):
        gpusvd.pca(frame)
    with pytest.raises(gpusvd.InputError, match=r"only dense data.*missing='drop'$"):
        gpusvd.pca(sp.csr_array(frame), 2, missing="impute")
    with pytest.raises(gpusvd.InputError, match="column 'hue' has no value"):
        gpusvd.pca(frame.assign(hue=np.nan), missing="impute")
    frame.loc[9, "hue"] = np.inf
    with pytest.raises(gpusvd.InputError, match="infinity at row 9, column 'hue'"):
        gpusvd.pca(frame, missing="impute")


def test_batches_can_drop_rows():
    x = hide(planted(300, 5, 2), 0.05)
    model = gpusvd.pca(iter(np.split(x, 6)), "auto", missing="drop")
    assert_same(model, gpusvd.pca(x[~np.isnan(x).any(axis=1)], 2))
    assert model.gaps.rows + model.n_samples == 300


@pytest.mark.parametrize("k", [None, 0.9])
def test_imputing_recovers_hidden_cells_far_better_than_means(on, k):
    truth = planted(260, 16, 3, noise=0.1) * np.geomspace(1, 1e4, 16) + 1e5
    x = hide(truth, 0.2)
    model = gpusvd.pca(on.put(x[:200]), k, missing="impute")
    assert model.gaps.cells == np.isnan(x[:200]).sum()
    for rows in (slice(200), slice(200, None)):
        filled, gap = on.get(model.fill(on.put(x[rows]))), np.isnan(x[rows])
        errors = [(guess - truth[rows]) / truth.std(0) for guess in (filled, np.nanmean(x, axis=0))]
        assert np.linalg.norm(errors[0][gap]) < 0.2 * np.linalg.norm(errors[1][gap])
        assert (filled[~gap] == x[rows][~gap]).all()
        scores = on.get(model.transform(on.put(x[rows])), model.transform(on.put(filled)))
        assert_allclose(*scores, atol=1e-6)
    again = gpusvd.pca(on.get(model.fill(on.put(x[:200]))), len(model.components), backend="cpu")
    assert_same(model, again, on.get, 1e-6)


@pytest.mark.parametrize("kind", [float, complex])
def test_imputing_completes_an_exact_low_rank(kind):
    truth = planted(80, 20, 3, noise=0) * (np.exp(1j * np.arange(20)) if kind is complex else 1)
    x = hide(truth, 0.3)
    assert_allclose(gpusvd.pca(x, missing="impute").fill(x), truth, atol=1e-4)


def test_imputing_stops_at_the_fixed_point_of_the_plain_iteration():
    x = hide(WINE.to_numpy(), 0.1)
    model = gpusvd.pca(x, scale=True, missing="impute")
    gap, rank = np.isnan(x), len(model.gaps.filler.basis)
    z = (model.fill(x) - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)
    u, s, vh = np.linalg.svd(z - z.mean(axis=0), full_matrices=False)
    noise = (s[rank:] ** 2).sum() / np.maximum((~gap).sum(axis=1) - rank, 0).mean()
    rebuilt = z.mean(axis=0) + u[:, :rank] * (s - noise / s)[:rank] @ vh[:rank]
    assert_allclose(z[gap], rebuilt[gap], atol=1e-6)


def test_a_saved_model_fills_gaps_although_it_met_none(tmp_path):
    truth = planted(300, 12, 2, noise=0.05).astype(np.float32)
    gpusvd.pca(truth[:200], 2, missing="impute").save(tmp_path / "m.npz")
    filled = gpusvd.load(tmp_path / "m.npz").fill(hide(truth[200:], 0.1))
    assert filled.dtype == np.float32
    assert abs(filled - truth[200:]).max() < 0.5


@pytest.mark.parametrize("center", [True, False])
def test_a_model_of_complete_rows_fills_columns_in_any_units(center):
    x = WINE.to_numpy()
    gappy = hide(x[1::2], 0.1)
    filled = gpusvd.pca(x[::2], center=center, missing="impute").fill(gappy)
    assert np.mean(((filled - x[1::2]) / x.std(axis=0))[np.isnan(gappy)] ** 2) < (
        0.65 if center else 0.8
    )


def test_imputing_with_weights_is_imputing_repeated_rows_in_any_order():
    x, w = hide(WINE.to_numpy(), 0.1), np.arange(178) % 4
    repeated = gpusvd.pca(np.repeat(x, w, axis=0)[::-1], 3, scale=True, missing="impute")
    assert_same(gpusvd.pca(x, 3, scale=True, missing="impute", weights=w), repeated, rtol=1e-6)


@pytest.mark.parametrize(("columns", "rank"), [(6, 4), (20, 15), (5, 3)])
@pytest.mark.parametrize("seed", range(4))
def test_auto_finds_a_rank_near_the_number_of_columns(columns, rank, seed):
    assert len(gpusvd.pca(planted(2000, columns, rank, 0.01, seed), "auto").components) == rank


def test_the_estimator_imputes_in_a_pipeline():
    x = hide(WINE.to_numpy(), 0.05)
    x[3] = np.nan
    estimator = gpusvd.PCA(2, scale=True, missing="impute")
    assert np.isfinite(estimator.fit_transform(x)).all()
    assert estimator.n_samples_ == 177
    assert np.isfinite(estimator.score(x))


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("uneven", [False, True])
def test_auto_finds_planted_ranks(scale, uneven):
    hits = []
    for seed, (rows, columns, rank) in enumerate(
        [(200, 10, 2), (500, 20, 6), (1000, 50, 5), (60, 300, 4), (400, 150, 30), (500, 30, 0)] * 4
    ):
        noise = np.geomspace(0.1, 1, columns) if uneven else 0.5
        model = gpusvd.pca(planted(rows, columns, rank, noise, seed), "auto", scale=scale)
        hits.append(len(model.components) == max(rank, 1))
        assert rank or "no component stands above the noise" in model.report.reason
    assert np.mean(hits) > 0.9


@pytest.mark.parametrize("rule", ranks.RULES)
def test_every_rule_finds_a_clear_rank(on, rule):
    x = planted(400, 30, 4)
    assert_same(gpusvd.pca(on.put(x), rule), gpusvd.pca(x, 4, backend="cpu"), on.get)
    assert len(gpusvd.pca(on.put(np.ones((9, 4))), rule).components) == 1


@pytest.mark.parametrize("seed", range(6))
def test_mle_agrees_with_scikit_learn(seed):
    x = planted(60, 20, 8, seed=seed) * np.geomspace(1, 1 + seed, 20)
    expected = sklearn.decomposition.PCA("mle").fit(x).n_components_
    assert gpusvd.PCA("mle").fit(x).n_components_ == expected


@pytest.mark.parametrize("k", [0.5, "auto"])
def test_a_large_matrix_is_not_decomposed_whole(k):
    groups, rng = np.arange(6000) % 6, np.random.default_rng(0)
    columns = groups[:, None] * 10 + np.arange(10)
    blocks = sp.csr_array((np.ones(60_000), columns.ravel(), np.arange(6001) * 10), (6000, 5000))
    model = gpusvd.pca(blocks + sp.random_array((6000, 5000), density=1e-3, rng=rng), k)
    assert model.report.method == "randomized"
    assert len(model.components) == (5 if k == "auto" else 3)


def test_frames_keep_their_names():
    frame = WINE.set_axis([f"wine {row}" for row in range(178)])
    model = gpusvd.pca(frame, scale=True)
    scores = model.transform(frame[frame.columns[::-1]].assign(note="text"))
    assert list(scores.columns[:2]) == ["PC1", "PC2"]
    pd.testing.assert_frame_equal(model.inverse_transform(scores.iloc[:, ::-1]), frame)
    polars = pl.DataFrame({name: WINE[name].to_numpy() for name in WINE.columns[::-1]})
    again = model.transform(polars.with_columns(note=pl.lit("text")))
    assert again.columns == list(scores.columns)
    assert_allclose(again.to_numpy(), scores, atol=1e-12)
    assert model.inverse_transform(again).columns == list(WINE.columns)


def test_polars_nulls_are_gaps_and_text_is_named():
    frame = pl.DataFrame({"a": [1, None, 3, 5], "b": [1.0, 2.0, 4.0, 3.0]})
    assert gpusvd.pca(frame, missing="drop").n_samples == 3
    with pytest.raises(gpusvd.InputError, match="column 'c' holds String"):
        gpusvd.pca(frame.with_columns(c=pl.lit("x")))


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("unit", [1, 1e-15])
@pytest.mark.parametrize("method", ["direct", "gram", "randomized"])
@pytest.mark.parametrize(
    ("shape", "rtol"), [((500, 60), 1e-3), ((60, 500), 1e-3), ((400, 300), 0.2)]
)
@pytest.mark.parametrize("strength", [3, 1e3])
def test_the_left_out_variances_are_those_of_lapack(strength, shape, rtol, method, unit, center):
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((shape[0], 3)) @ rng.standard_normal((3, shape[1]))
    x = ((strength * signal + rng.standard_normal(shape)) * unit).astype(np.float32)
    exact = x.astype(float)
    rest = np.linalg.svdvals(exact - center * exact.mean(axis=0))[3:] ** 2 / (len(x) - 1)
    shares = rest / rest.sum()
    tail = gpusvd.pca(x, 3, center=center, method=method).statistics().tail
    np.testing.assert_allclose(tail, [rest.sum() ** 0.5, shares @ shares, shares @ shares**2], rtol)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(30, 600), (300, 900), (60, 61)])
def test_wide_batches_leave_out_what_the_whole_does(shape, method):
    x = planted(*shape, 3)
    model, values = (
        gpusvd.pca(iter(np.split(x, 3)), 3, method=method),
        np.linalg.svdvals(x - x.mean(0)),
    )
    assert_allclose(model.singular_values, values[:3])
    assert_allclose(model.measured.tail.deviation, np.linalg.norm(values[3:]) / (len(x) - 1) ** 0.5)
