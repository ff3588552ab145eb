"""Principal component analysis."""

import numbers
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from gpusvd.analysis.model import PCAModel
from gpusvd.arrays import Array, adjoint, column_norms, epsilon
from gpusvd.backends import CPU, exchange, home_of, move
from gpusvd.dispatch import How, Request, checked_count, make_request, run
from gpusvd.errors import InputError
from gpusvd.operands.inputs import Input, as_matrix
from gpusvd.operands.scaling import Scaling
from gpusvd.solvers import Goal


def pca(
    x: Any,
    k: float | None = None,
    *,
    center: bool = True,
    scale: bool = False,
    whiten: bool = False,
    **how: Unpack[How],
) -> PCAModel:
    """Fit principal components to `x`, of shape (samples, features).

    `k` is a number of components, or a fraction of the variance to reach, or None for all.
    `scale` divides each column by its standard deviation; `whiten` gives scores unit variance.
    `how` is as for `svd`.

    >>> model = pca([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]], k=1)
    >>> model.components.round(9), model.explained_variance.round(9)
    (array([[0.6, 0.8]]), array([25.]))
    """
    data = as_matrix(x)
    found, report, scaling = run(pca_request(data, k, center, scale, how), data, with_scaling=True)
    assert scaling is not None
    home = home_of(data.array)
    with home.current():
        components = adjoint(found.right)
    shares = home.put(_shares(home.get(found.values), scaling))
    model = PCAModel(
        components=data.hand_over(components),
        singular_values=data.hand_over(found.values),
        explained_variance_ratio=data.hand_over(shares),
        mean=_in_double(scaling.mean, data),
        scale=_in_double(scaling.scale, data),
        n_samples=len(data.array),
        features=data.names,
        report=report,
    )
    return replace(model, whitening=_in_double(_whitening(model, data), data)) if whiten else model


def _in_double(host: Array, data: Input) -> Any:
    """A host array where the data lives, unless the data's library would round it."""
    if not exchange.holds_doubles(data.library):
        return host
    return data.hand_over(home_of(data.array).put(host))


def pca_request(data: Input, k: object, center: bool, scale: bool, how: How) -> Request:
    """The request behind `pca`."""
    shape = data.array.shape
    if shape[0] < 2 or shape[1] < 1:
        raise InputError(f"PCA needs at least 2 rows and 1 column, but the input has shape {shape}")
    share = None
    if isinstance(k, numbers.Real) and not isinstance(k, numbers.Integral):
        share, k = float(k), None
        if not 0 < share < 1:
            raise InputError(
                f"k must be a whole number, or a fraction between 0 and 1, not {share}"
            )
    goal = Goal(checked_count(k, shape) or min(shape), share, left=False)
    return make_request("svd", data, goal, how, bool(center), bool(scale))


def _whitening(model: PCAModel, data: Input) -> Array:
    """Each component's standard deviation, or zero where its scores are only rounding."""
    values = move(model.singular_values, CPU).astype(np.float64)
    top, noise = values[0] or 1, 10 * epsilon(data.dtype)
    sure = int((values > 5 * noise * top).sum())
    if sure < len(values):
        # Below the contract's floor a component is real if it lies in columns of small units, so
        # that it stands above their rounding, and its scores bear its value out.
        components = move(model.components, CPU)
        columns = column_norms(components * (values / top)[:, None])
        rounding = noise * column_norms((components[sure:] * columns).T)
        scores = model.projection()._replace(components=components[sure:]).scores(data)
        measured = column_norms(move(scores, CPU) / np.float64(top))
        small = values[sure:] / top
        values[sure:] *= (small > rounding) & (abs(measured - small) <= 1e-3 * small)
    return values / (model.n_samples - 1) ** 0.5


def _shares(values: Array, scaling: Scaling) -> Array:
    """Each σ² over the whole sum of squares; rounding never takes their sum above 1."""
    squares = (values.astype(np.float64) * scaling.gain) ** 2
    shares = (squares / (max(scaling.norm**2, squares.sum()) or 1)).astype(values.dtype)
    while max(shares.sum(), shares.cumsum()[-1], shares.sum(dtype=np.float64)) > 1:
        shares *= 1 - epsilon(shares.dtype)
    return shares
