"""`partial_fit`, and `pca` of an iterator: rows that come only once."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

import gpusvd
from gpusvd.analysis import running
from gpusvd.comparison.accuracy import leading_errors, standardised
from tests.cuda.support import assert_pca, sample
from tests.large.support import frame
from tests.test_contract import KINDS, assert_leading_values, matrix, true_values

X = sample((3_000, 12))
CUTS = {"one": [], "rows": range(1, 3_000), "uneven": [0, 1, 1, 9, 1_500, 1_503, 2_999]}


@pytest.mark.parametrize(
    ("dtype", "offset"), [("float32", 1e4), ("float64", 1e12), ("complex128", 5j)]
)
@pytest.mark.parametrize("cuts", CUTS)
def test_any_batches_give_the_result_of_all_rows(cuts, dtype, offset):
    x = (X + np.linspace(0, 3, 3_000)[:, None] + offset).astype(dtype)
    for center, scale in ((True, False), (True, True), (False, True))[: 2 + (offset == 5j)]:
        model = gpusvd.pca(iter(np.split(x, CUTS[cuts])), 4, center=center, scale=scale)
        assert (model.n_samples, model.report.passes) == (3_000, 1)
        assert_pca(model, x, scale, center)


@pytest.mark.parametrize("shape", [(700, 45), (37, 300)])
@pytest.mark.parametrize("size", [1, 1e200, 1e-200])
def test_every_component_keeps_the_contract(monkeypatch, shape, size):
    monkeypatch.setattr(running, "LEAST_ROWS", 1)
    for kind in KINDS:
        x = matrix(kind, shape, "float64") * size
        model, a = gpusvd.pca(iter(np.array_split(x, 9))), standardised(x)
        assert (
            leading_errors(a, None, model.singular_values, model.components).share_of_contract <= 1
        ), kind
        truth = true_values(a)
        assert_leading_values(model.singular_values, truth, truth[0], kind)


@pytest.mark.parametrize("options", [{"n_components": 0.9}, {"whiten": True, "scale": True}])
def test_partial_fit_equals_fit_after_every_batch(options):
    x = np.column_stack([X, np.full(3_000, 0.1)])
    growing, buffer = gpusvd.PCA(**options), np.empty((500, 13))
    for stop in range(500, 3_001, 500):
        buffer[:] = x[stop - 500 : stop]
        growing = pickle.loads(pickle.dumps(growing.partial_fit(buffer)))
        whole = gpusvd.PCA(**options).fit(x[:stop])
        assert growing.n_samples_ == stop
        for name in ("explained_variance_", "explained_variance_ratio_", "mean_", "scale_"):
            np.testing.assert_allclose(getattr(growing, name), getattr(whole, name), atol=1e-12)
        np.testing.assert_allclose(growing.transform(x), whole.transform(x), atol=1e-7)


def test_frames_sparse_batches_and_a_card(stand_in):
    parts = np.split(X, [5, 2_000])
    batches = [frame(parts[0]), frame(parts[1]).iloc[:, ::-1], frame(parts[2]).assign(note="x")]
    model = gpusvd.pca(iter(batches), 3)
    assert model.features == tuple(batches[0].columns)
    assert_pca(model, X)
    assert_pca(gpusvd.pca(map(sp.csr_array, parts), 3), X)
    assert_pca(gpusvd.pca(map(stand_in.asarray, parts), 3), X)


def test_a_bad_batch_changes_nothing():
    estimator, bad = gpusvd.PCA(3).partial_fit(X[:1]), X[:5].copy()
    with pytest.raises(NotFittedError, match="at least 2 rows"):
        estimator.transform(X)
    bad[2, 7] = np.inf
    with pytest.raises(gpusvd.InputError, match="infinity at row 3, column 7"):
        estimator.partial_fit(bad)
    with pytest.raises(ValueError, match="11 features"):
        estimator.partial_fit(X[:5, 1:])
    assert_pca(estimator.partial_fit(X[1:]).model_, X)


def test_fit_and_partial_fit_each_start_anew():
    estimator = gpusvd.PCA(3).partial_fit(X + 5).fit(X[:100])
    assert estimator.n_samples_ == 100
    named = gpusvd.PCA(3).fit(frame(X))
    with pytest.warns(UserWarning, match="names|anew"), pytest.raises(gpusvd.InputError):
        named.partial_fit(X * np.nan)
    assert len(named.feature_names_in_) == 12
    with pytest.warns(UserWarning, match="partial_fit starts anew"):
        assert estimator.partial_fit(X[:70]).n_samples_ == 70


def test_more_rows_than_int32_counts():
    estimator = gpusvd.PCA(3).partial_fit(X)
    record = estimator._running
    for _ in range(21):
        record = replace(
            record, count=2 * record.count, summary=record.summary.merged(record.summary)
        )
    estimator._running = record
    whole = gpusvd.pca(X, 3)
    assert estimator.partial_fit(X[:0]).n_samples_ == 3_000 * 2**21 > 2**32
    np.testing.assert_allclose(
        estimator.explained_variance_, whole.explained_variance * 2_999 / 3_000
    )
    np.testing.assert_allclose(estimator.components_, whole.components, atol=1e-12)


def test_a_factor_that_would_not_fit_is_refused_at_the_first_batch():
    def batches():
        yield np.ones((2, 5_000))
        pytest.fail("it went on reading")

    with pytest.raises(MemoryError, match="read again, such as a file"):
        gpusvd.pca(batches(), 2, memory="100MB")
    with pytest.raises(gpusvd.InputError, match="no batch"):
        gpusvd.pca(iter([]))
