"""Principal component analysis."""

import numbers
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from gpusvd.analysis.model import PCAModel
from gpusvd.analysis.projection import Projection, named_columns
from gpusvd.analysis.running import Running
from gpusvd.arrays import Array, adjoint, column_norms, epsilon, real_type
from gpusvd.backends import CPU, exchange, home_of, move
from gpusvd.dispatch import How, Report, Request, checked_count, make_request, run
from gpusvd.dispatch.request import memory_budget
from gpusvd.errors import InputError
from gpusvd.operands.chunked import Chunked
from gpusvd.operands.inputs import Input, as_matrix
from gpusvd.operands.scaling import Scaling
from gpusvd.readers.inputs import opened
from gpusvd.solvers import Goal, Solution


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

    `x` may also be a path, a Dask array or data frame, or an iterator of batches of rows.

    `k` is a number of components, or a fraction of the variance to reach, or None for all.
    `scale` divides each column by its standard deviation; `whiten` gives scores unit variance.
    `how` is as for `svd`.

    >>> model = pca([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]], k=1)
    >>> model.components.round(9), model.explained_variance.round(9)
    (array([[0.6, 0.8]]), array([25.]))
    """
    if isinstance(x, Iterator):
        return pca_of_running(_through(x, how), k, center, scale, whiten, how)
    data = as_matrix(opened(x, budget := memory_budget(how.get("memory"))))
    if data.array.shape[0] < data.array.shape[1]:  # in memory it can be solved as its transpose
        data = data.gathered(budget)
    found, report, scaling = run(pca_request(data, k, center, scale, how), data, with_scaling=True)
    assert scaling is not None
    model = _model(data, found, report, scaling, len(data.array))
    if whiten:
        spreads = _whitening(model, partial(_score_norms, model.projection(), data))
        model = replace(model, whitening=_in_double(spreads, data))
    return model


def _through(batches: Iterator[Any], how: How) -> Running:
    running = None
    for batch in batches:
        data = as_batch(named_columns(batch, running.names) if running else batch)
        running = (running or Running.start(data, memory_budget(how.get("memory")))).added(data)
    if running is None:
        raise InputError("the iterator gave no batch")
    return running


def as_batch(x: Any) -> Input:
    """Some rows that are in memory."""
    if (data := as_matrix(x)).is_streamed:
        raise InputError("a batch must be in memory; pass a Dask array to pca or fit as it is")
    return data


def pca_of_running(
    running: Running, k: object, center: bool, scale: bool, whiten: bool, how: How
) -> PCAModel:
    """The PCA of all the batches so far, which is that of their triangular factor."""
    count, columns = running.count, running.columns
    whole = Input(np.broadcast_to(np.zeros((), running.dtype), (count, columns)), running.dtype)
    asked = pca_request(whole, k, center, scale, how)
    summary = running.settled().summary
    assert summary is not None and asked.goal.k is not None
    matrix, scaling = summary.standardised(center, scale, asked.goal.k)
    # In double precision, but to the tolerance of the data's type.
    data = Input(matrix, matrix.dtype, running.names)
    request = make_request("svd", data, asked.goal, {**how, "tol": asked.goal.tol})
    found, report, _ = run(request, data)
    assert found.right is not None
    with np.errstate(over="ignore"):
        values = found.values.astype(real_type(running.dtype))
    if not np.isfinite(values).all():
        raise InputError(f"the input's values are too large: the result overflows {running.dtype}")
    found = found._replace(values=values, right=found.right.astype(running.dtype))
    residual = max(report.residual, summary.residual, epsilon(running.dtype))
    reason = f"the rows were merged into a triangular factor; {report.reason}"
    model = _model(
        data, found, replace(report, residual=residual, passes=1, reason=reason), scaling, count
    )
    if whiten:
        plain = Projection(model.components, np.zeros(columns), np.ones(columns))
        model = replace(model, whitening=_whitening(model, partial(_score_norms, plain, data)))
    return model


def _model(data: Input, found: Solution, report: Report, scaling: Scaling, count: int) -> PCAModel:
    home = home_of(data.array)
    with home.current():
        components = adjoint(found.right)
    shares = home.put(_shares(home.get(found.values), scaling))
    return PCAModel(
        components=data.hand_over(components),
        singular_values=data.hand_over(found.values),
        explained_variance_ratio=data.hand_over(shares),
        mean=_in_double(scaling.mean, data),
        scale=_in_double(scaling.scale, data),
        n_samples=count,
        features=data.names,
        report=report,
    )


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


def _score_norms(projection: Projection, data: Input, components: Array) -> Array:
    """The norm of the data's scores on each of these components."""
    projection = projection._replace(components=components)
    if isinstance(data.array, Chunked):
        scores = projection.forward(data.array.array)
        parts = scores.map_blocks(
            _norms, chunks=(1, len(components)), meta=np.empty((0, 0))
        ).compute()
    else:
        parts = np.concatenate([_norms(scores) for scores in projection.score_blocks(data)])
    return _norms(parts)[0]


def _norms(scores: Array) -> Array:
    """Column norms as a row, without squaring, which could overflow."""
    return np.hypot.reduce(abs(move(scores, CPU)).astype(np.float64), axis=0, initial=0)[None]


def _whitening(model: PCAModel, score_norms: Callable[[Array], Array]) -> Array:
    """Each component's standard deviation, or zero where its scores are only rounding."""
    values = move(model.singular_values, CPU)
    noise, values = 10 * epsilon(values.dtype), values.astype(np.float64)
    top = values[0] or 1
    sure = int((values > 5 * noise * top).sum())
    if sure < len(values):
        # Below the contract's floor a component is real if it lies in columns of small units, so
        # that it stands above their rounding, and its scores bear its value out.
        components = move(model.components, CPU)
        columns = column_norms(components * (values / top)[:, None])
        rounding = noise * column_norms((components[sure:] * columns).T)
        measured = score_norms(components[sure:]) / top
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
