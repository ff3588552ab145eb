"""scikit-learn estimators over `pca` and `svd`."""

import numbers
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gpusvd.analysis.fit import as_batch, pca, pca_of_running
from gpusvd.analysis.model import PCAModel
from gpusvd.analysis.projection import Projection
from gpusvd.analysis.running import Running
from gpusvd.arrays import Array, adjoint, conjugate
from gpusvd.backends import cuda, exchange, home_of
from gpusvd.dispatch import How, run
from gpusvd.dispatch.request import memory_budget
from gpusvd.errors import InputError
from gpusvd.linalg.decompositions import svd_request
from gpusvd.operands import operand_of
from gpusvd.operands.chunked import is_dask
from gpusvd.operands.inputs import as_matrix

RandomState = int | np.random.RandomState | None
#: What `PCA` takes from its model.
FITTED = (
    *("_map", "model_", "report_", "components_", "singular_values_", "explained_variance_"),
    *("explained_variance_ratio_", "mean_", "scale_", "n_components_", "n_samples_"),
)


def _is_beyond_sklearn(x: Any) -> bool:
    """Whether scikit-learn's checks would refuse this input, or copy it to a NumPy array."""
    on_card = cuda.card_of(x) is not None or cuda.is_device_sparse(x)
    return on_card or is_dask(x) or exchange.is_foreign(x)


class _Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What the two estimators share. Each sets `components_` and `_map` when it is fitted."""

    method: str
    backend: str
    tol: float | None
    random_state: RandomState
    memory: int | str | None
    components_: Array
    _map: Projection

    def transform(self, X: Any) -> Array:
        """The scores of X, with shape (rows, n_components)."""
        check_is_fitted(self)
        return self._map.forward(self._validated(X, reset=False))

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have the scores X."""
        check_is_fitted(self)
        return self._map.backward(X if _is_beyond_sklearn(X) else check_array(X))

    def _validated(self, X: Any, reset: bool, least_rows: int = 1) -> Array:
        if _is_beyond_sklearn(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        # The engine finds NaN and infinity during its own first pass.
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse=True,
            ensure_all_finite=False,
            ensure_min_samples=least_rows,
        )

    def _how(self) -> How:
        seed = self.random_state
        if seed is not None and not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        return How(
            method=self.method,
            backend=self.backend,
            tol=self.tol,
            seed=int(seed or 0),
            memory=self.memory,
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags


class PCA(_Decomposition):
    """Principal component analysis, with scikit-learn's attributes and `gpusvd.pca`'s options.

    The fitted `model_` is the `PCAModel`, and `report_` its report.

    >>> PCA(1).fit([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]]).components_.round(9)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        scale: bool = False,
        method: str = "auto",
        backend: str = "auto",
        tol: float | None = None,
        random_state: RandomState = None,
        memory: int | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.scale = scale
        self.method = method
        self.backend = backend
        self.tol = tol
        self.random_state = random_state
        self.memory = memory

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit the components to X, of shape (samples, features)."""
        X = self._validated(X, reset=True, least_rows=2)
        model = pca(X, self.n_components, scale=self.scale, whiten=self.whiten, **self._how())
        self.__dict__.pop("_running", None)
        self._adopt(model)
        return self

    def partial_fit(self, X: Any, y: object = None) -> Self:
        """Add rows. The fitted attributes are then those of `fit` on all rows given so far."""
        before = dict(vars(self))
        running: Running | None = before.get("_running")
        if running is None and "model_" in before:
            self._validated(X, reset=False)
            warnings.warn("fit keeps nothing of its rows, so partial_fit starts anew", stacklevel=2)
        try:
            batch = as_batch(self._validated(X, reset=running is None, least_rows=0))
            running = running or Running.start(batch, memory_budget(self.memory))
            self._running = running.added(batch)
        except BaseException:
            self.__dict__ = before  # validation may have replaced the feature names
            raise
        for name in FITTED:
            self.__dict__.pop(name, None)
        return self

    def __getattr__(self, name: str) -> Any:
        # After `partial_fit`, the decomposition waits until someone asks for it.
        if name not in FITTED or "_running" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        options = (self.n_components, True, self.scale, self.whiten, self._how())
        try:
            self._adopt(pca_of_running(self._running, *options))
        except InputError as error:
            raise NotFittedError(f"the rows so far give no model: {error}") from error
        return vars(self)[name]

    def _adopt(self, model: PCAModel) -> None:
        self._map = model.projection()
        if hasattr(self, "feature_names_in_"):
            model = replace(model, features=tuple(self.feature_names_in_))
        self.model_, self.report_ = model, model.report
        self.components_, self.singular_values_ = model.components, model.singular_values
        self.explained_variance_ = model.explained_variance
        self.explained_variance_ratio_ = model.explained_variance_ratio
        self.mean_, self.scale_ = model.mean, model.scale
        self.n_components_, self.n_samples_ = len(model.components), model.n_samples


class TruncatedSVD(_Decomposition):
    """The leading singular vectors of uncentred data, with scikit-learn's attributes.

    >>> TruncatedSVD(1).fit([[3.0, 4.0], [6.0, 8.0]]).components_.round(9)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        method: str = "auto",
        backend: str = "auto",
        tol: float | None = None,
        random_state: RandomState = None,
        memory: int | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.backend = backend
        self.tol = tol
        self.random_state = random_state
        self.memory = memory

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit the components to X, of shape (samples, features)."""
        data = as_matrix(self._validated(X, reset=True))
        request = svd_request(data, self.n_components, True, False, self._how())
        found, self.report_, _ = run(request._replace(goal=request.goal._replace(left=False)), data)
        home, columns = home_of(data.array).within(request.memory), data.array.shape[1]
        # As in scikit-learn, these are variances about the mean, with divisor n.
        with home.session(data.array.shape):
            centred, dtype = operand_of(home, data, center=True), found.values.dtype
            images = centred.normal_times(found.right)
            images *= conjugate(found.right)
            squares = abs(images.sum(axis=0))
            spreads = (squares / len(data.array)) ** 0.5 / centred.gain
            shares = squares / (centred.scaling.norm**2 or 1)
            self.components_ = data.hand_over(adjoint(found.right))
            self.singular_values_ = data.hand_over(found.values)
            self.explained_variance_ = data.hand_over((spreads**2).astype(dtype))
            self.explained_variance_ratio_ = data.hand_over(shares.astype(dtype))
        self._map = Projection(self.components_, np.zeros(columns), np.ones(columns))
        return self
