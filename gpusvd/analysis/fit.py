"""Principal component analysis."""

import numbers
from typing import Any, Unpack

import numpy as np

from gpusvd.analysis.model import PCAModel
from gpusvd.arrays import Array, adjoint, epsilon
from gpusvd.backends import home_of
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
    return PCAModel(
        components=adjoint(found.right),
        singular_values=found.values,
        explained_variance_ratio=home.put(_shares(home.get(found.values), scaling)),
        mean=home.put(scaling.mean),
        scale=home.put(scaling.scale),
        n_samples=len(data.array),
        features=data.names,
        whiten=bool(whiten),
        report=report,
    )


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


def _shares(values: Array, scaling: Scaling) -> Array:
    """Each σ² over the whole sum of squares; rounding never takes their sum above 1."""
    squares = (values.astype(np.float64) * scaling.gain) ** 2
    shares = (squares / (max(scaling.norm**2, squares.sum()) or 1)).astype(values.dtype)
    while max(shares.sum(), shares.cumsum()[-1], shares.sum(dtype=np.float64)) > 1:
        shares *= 1 - epsilon(shares.dtype)
    return shares
