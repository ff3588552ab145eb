"""The estimators inside scikit-learn's machinery."""

import pickle

import numpy as np
import pytest
import sklearn
import sklearn.decomposition
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import gpusvd

X, Y = load_wine(return_X_y=True, as_frame=True)
both = pytest.mark.parametrize("name", ["PCA", "TruncatedSVD"])


@estimator_checks.parametrize_with_checks(
    [gpusvd.PCA(), gpusvd.TruncatedSVD(), gpusvd.PCA("auto", scale=True, missing="impute")]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@both
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_the_checks_of_names_and_output(name, check):
    check(name, getattr(gpusvd, name)())


@both
def test_every_argument_of_scikit_learn_is_taken(name):
    arguments = getattr(sklearn.decomposition, name)().get_params()
    ours = clone(getattr(gpusvd, name)(**arguments))
    assert arguments.items() <= ours.get_params().items()
    peer = getattr(sklearn.decomposition, name)(**arguments).fit(X)
    assert_allclose(ours.fit(X).singular_values_, peer.singular_values_, 1e-6)
    public = {key for key in vars(peer) if key.endswith("_") and not key.startswith("_")}
    assert public <= vars(ours).keys()


def test_a_grid_search_on_two_processes():
    def search(library, jobs):
        steps = make_pipeline(StandardScaler(), library.PCA(), LogisticRegression())
        grid = [
            {"pca": [library.PCA(), library.TruncatedSVD()], "pca__n_components": [1, 2, 5]},
        ]
        return GridSearchCV(steps, grid, cv=3, n_jobs=jobs, error_score="raise").fit(X, Y)

    ours, theirs = search(gpusvd, 2), search(sklearn.decomposition, 1)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@both
def test_pickling(name):
    fitted = getattr(gpusvd, name)(3).set_output(transform="pandas").fit(X)
    again = pickle.loads(pickle.dumps(fitted))
    assert again.transform(X).equals(fitted.transform(X))
    assert again.report_ == fitted.report_


def test_weights_reach_it_through_a_pipeline():
    w = np.arange(178) % 3
    expected = gpusvd.pca(X, 2, weights=w).explained_variance
    plain = make_pipeline(gpusvd.PCA(2), LogisticRegression()).fit(X, Y, pca__weights=w)
    with sklearn.config_context(enable_metadata_routing=True):
        step = gpusvd.PCA(2).set_fit_request(weights=True)
        make_pipeline(step, LogisticRegression()).fit(X, Y, weights=w)
    assert_allclose([plain[0].explained_variance_, step.explained_variance_], [expected] * 2)


@both
@pytest.mark.parametrize("call", ["fit", "fit_transform"])
def test_a_failed_fit_leaves_the_earlier_model_whole(name, call):
    estimator = getattr(gpusvd, name)(2)
    scores = estimator.fit_transform(X)
    with pytest.raises(gpusvd.InputError, match="NaN"):
        getattr(estimator, call)(X.iloc[:, ::-1] * np.nan)
    assert_allclose(estimator.transform(X), scores)


@both
def test_a_mask_is_not_dropped(name):
    hiding, estimator = np.ma.masked_greater(X.to_numpy(), 1500), getattr(gpusvd, name)(2)
    for call in (estimator.fit, clone(estimator).fit(hiding.data).transform):
        with pytest.raises(gpusvd.InputError, match="masked entries"):
            call(hiding)


@pytest.mark.parametrize("fit", [gpusvd.pca, gpusvd.PCA().fit])
def test_what_a_conversion_would_hide_is_refused(fit):
    with pytest.raises(gpusvd.InputError, match="in another order"):
        fit(X.sort_values("hue"), weights=Y + 1)
    with pytest.raises(gpusvd.InputError, match="masked entries"):
        fit(X, weights=np.ma.masked_equal(Y, 2))
    with pytest.raises(gpusvd.InputError, match="column 'time' holds integers near"):
        fit(X.assign(time=17 * 10**17 + np.arange(len(X))))


def test_a_row_without_scores_comes_back_without_values():
    x = X.to_numpy(copy=True)
    x[3, 1] = np.nan
    estimator = gpusvd.PCA(missing="drop").fit(x)
    restored = estimator.inverse_transform(estimator.transform(x))
    x[3] = np.nan
    assert_allclose(restored, x)
