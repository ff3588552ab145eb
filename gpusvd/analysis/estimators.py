"""scikit-learn estimators over `pca` and `svd`."""

import numbers
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gpusvd.analysis import likelihood
from gpusvd.analysis.fit import of_batches, pca, screen_frame, with_batch
from gpusvd.analysis.gaps import Missing
from gpusvd.analysis.model import PCAModel
from gpusvd.analysis.projection import Projection
from gpusvd.analysis.running import Running
from gpusvd.analysis.solve import Settings
from gpusvd.arrays import Array, adjoint, conjugate
from gpusvd.backends import cuda, exchange, home_of
from gpusvd.dispatch import How, run
from gpusvd.errors import InputError
from gpusvd.linalg.decompositions import svd_request
from gpusvd.operands import operand_of
from gpusvd.operands.chunked import is_dask
from gpusvd.operands.inputs import as_matrix, has_masked_entries

RandomState = int | np.random.RandomState | None
EXACT_TOL = 1e-12
#: What `PCA` takes from its model.
FITTED = (
    *("_map", "model_", "report_", "components_", "singular_values_", "explained_variance_"),
    *("explained_variance_ratio_", "mean_", "scale_", "n_components_", "n_samples_"),
    "noise_variance_",
)


def _is_beyond_sklearn(x: Any) -> bool:
    """Whether scikit-learn's checks would refuse this input, or copy it, or drop its mask."""
    on_card = cuda.card_of(x) is not None or cuda.is_device_sparse(x)
    return on_card or is_dask(x) or exchange.is_foreign(x) or has_masked_entries(x)


class _Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What the two estimators share. Each sets `components_` and `_map` when it is fitted."""

    method: str
    backend: str
    tol: float | None
    random_state: RandomState
    memory: int | str | None
    components_: Array
    _map: Projection
    #: The argument by which scikit-learn chooses a solver, and its values.
    _solvers: tuple[str, tuple[str, ...]]

    def transform(self, X: Any) -> Array:
        """The scores of X, with shape (rows, n_components)."""
        check_is_fitted(self)
        return self._map.forward(self._validated(X, reset=False))

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have the scores X."""
        check_is_fitted(self)
        scores = X if _is_beyond_sklearn(X) else check_array(X, ensure_all_finite=False)
        return self._map.backward(scores)

    @contextmanager
    def _unless_it_fails(self) -> Iterator[None]:
        """Validation replaces the feature names, which the old model must then get back."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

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

    def _asks_for_exact(self) -> bool:
        """Whether the caller has named one of scikit-learn's solvers that run to full precision."""
        name, choices = self._solvers
        if (solver := getattr(self, name)) not in choices:
            raise InputError(f"{name} must be one of {list(choices)}, not {solver!r}")
        return solver not in ("auto", "randomized")

    def _how(self) -> How:
        seed = self.random_state
        if seed is not None and not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        return How(
            method=self.method,
            backend=self.backend,
            tol=EXACT_TOL if self.tol is None and self._asks_for_exact() else self.tol,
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

    The fitted `model_` is the `PCAModel`, and `report_` its report. The arguments from `copy` on
    steer scikit-learn's solvers. Naming an exact one tightens `tol`; the others have no effect.

    >>> PCA(1).fit([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]]).components_.round(9)
    array([[0.6, 0.8]])
    """

    _solvers = ("svd_solver", ("auto", "full", "covariance_eigh", "arpack", "randomized"))

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        whiten: bool = False,
        scale: bool = False,
        missing: Missing = "raise",
        method: str = "auto",
        backend: str = "auto",
        tol: float | None = None,
        random_state: RandomState = None,
        memory: int | str | None = None,
        copy: bool = True,
        svd_solver: str = "auto",
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
    ) -> None:
        self.copy, self.svd_solver, self.iterated_power = copy, svd_solver, iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.n_components = n_components
        self.whiten = whiten
        self.scale = scale
        self.missing = missing
        self.method = method
        self.backend = backend
        self.tol = tol
        self.random_state = random_state
        self.memory = memory

    def fit(self, X: Any, y: object = None, weights: Any = None) -> Self:
        """Fit the components to X, of shape (samples, features), with a weight for each row."""
        self._fit(X, weights)
        return self

    def fit_transform(self, X: Any, y: object = None, weights: Any = None) -> Array:
        """Fit to X and return its scores. A data frame or a list is converted only once."""
        x = self._fit(X, weights)
        return self._map.forward(x)

    def _fit(self, X: Any, weights: Any) -> Array:
        """Returns X as it was fitted."""
        screen_frame(X, weights)
        with self._unless_it_fails():
            x = self._validated(X, reset=True, least_rows=2)
            model = pca(
                x,
                self._count,
                scale=self.scale,
                whiten=self.whiten,
                weights=weights,
                missing=self.missing,
                **self._how(),
            )
        self.__dict__.pop("_running", None)
        self._adopt(model)
        return x

    def partial_fit(self, X: Any, y: object = None) -> Self:
        """Add rows. The fitted attributes are then those of `fit` on all rows given so far."""
        running: Running | None = vars(self).get("_running")
        if running is None and "model_" in vars(self):
            self._validated(X, reset=False)
            warnings.warn("fit keeps nothing of its rows, so partial_fit starts anew", stacklevel=2)
        with self._unless_it_fails():
            batch = self._validated(X, reset=running is None, least_rows=0)
            self._running = with_batch(running, batch, self.missing, self._how())
        for name in FITTED:
            self.__dict__.pop(name, None)
        return self

    def score_samples(self, X: Any) -> Array:
        """Each row's log-likelihood under probabilistic PCA."""
        check_is_fitted(self)
        plain = replace(self.model_, features=None)
        return likelihood.log_likelihoods(plain, self._validated(X, reset=False))

    def score(self, X: Any, y: object = None) -> float:
        """The mean of `score_samples`, over the rows that have scores."""
        return float(np.nanmean(self.score_samples(X)))

    def get_covariance(self) -> Array:
        """The covariance that the components and the noise imply, in the data's own units."""
        check_is_fitted(self)
        return likelihood.covariance(self.model_)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        check_is_fitted(self)
        return likelihood.precision(self.model_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags

    def __getattr__(self, name: str) -> Any:
        # After `partial_fit`, the decomposition waits until someone asks for it.
        if name not in FITTED or "_running" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        settings = Settings(True, self.scale, self.whiten, self._how())
        try:
            self._adopt(of_batches(self._running, self._count, settings, self.missing))
        except InputError as error:
            raise NotFittedError(f"the rows so far give no model: {error}") from error
        return vars(self)[name]

    @property
    def _count(self) -> float | str | None:
        """`k`. scikit-learn allows no components at all, as a baseline for `score`."""
        return 1 if self._wants_none() else self.n_components

    def _wants_none(self) -> bool:
        return isinstance(self.n_components, numbers.Integral) and str(self.n_components) == "0"

    def _adopt(self, model: PCAModel) -> None:
        model = model.leading(0) if self._wants_none() else model
        self._map = model.projection()
        if hasattr(self, "feature_names_in_"):
            model = replace(model, features=tuple(self.feature_names_in_))
        self.model_, self.report_ = model, model.report
        self.components_, self.singular_values_ = model.components, model.singular_values
        self.explained_variance_ = model.explained_variance
        self.explained_variance_ratio_ = model.explained_variance_ratio
        self.mean_, self.scale_ = model.mean, model.scale
        self.n_components_, self.n_samples_ = len(model.components), model.n_samples
        self.noise_variance_ = (noise := likelihood.noise_deviation(model)) * noise


class TruncatedSVD(_Decomposition):
    """The leading singular vectors of uncentred data, with scikit-learn's attributes.

    The arguments from `algorithm` on steer scikit-learn's solvers, and are treated as in `PCA`.

    >>> TruncatedSVD(1).fit([[3.0, 4.0], [6.0, 8.0]]).components_.round(9)
    array([[0.6, 0.8]])
    """

    _solvers = ("algorithm", ("arpack", "randomized"))

    def __init__(
        self,
        n_components: int = 2,
        *,
        method: str = "auto",
        backend: str = "auto",
        tol: float | None = None,
        random_state: RandomState = None,
        memory: int | str | None = None,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
    ) -> None:
        self.algorithm, self.n_iter, self.n_oversamples = algorithm, n_iter, n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.n_components = n_components
        self.method = method
        self.backend = backend
        self.tol = tol
        self.random_state = random_state
        self.memory = memory

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit the components to X, of shape (samples, features)."""
        with self._unless_it_fails():
            return self._fit(self._validated(X, reset=True))

    def fit_transform(self, X: Any, y: object = None) -> Array:
        """Fit to X and return its scores. A data frame or a list is converted only once."""
        with self._unless_it_fails():
            self._fit(x := self._validated(X, reset=True))
        return self._map.forward(x)

    def _fit(self, x: Array) -> Self:
        data = as_matrix(x)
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
