"""The model of rows without gaps, from one decomposition, or from a few if a rule chooses k."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpusvd.analysis import counts, tail
from gpusvd.analysis.model import PCAModel
from gpusvd.analysis.projection import Projection
from gpusvd.analysis.running import Running
from gpusvd.analysis.weights import Sample
from gpusvd.analysis.whitening import score_norms, whitening
from gpusvd.arrays import Array, adjoint, epsilon, real_type
from gpusvd.backends import exchange, home_of
from gpusvd.dispatch import How, Outcome, Request, make_request, run
from gpusvd.errors import InputError
from gpusvd.operands import Operand
from gpusvd.operands.inputs import Input
from gpusvd.operands.scaling import Scaling
from gpusvd.solvers import Goal, Solution


class Settings(NamedTuple):
    """The options of `pca` that hold for each decomposition."""

    center: bool
    scale: bool
    whiten: bool
    how: How


def pca_request(data: Input, k: object, center: bool, scale: bool, how: How) -> Request:
    """The request behind `pca`."""
    shape = data.array.shape
    if shape[0] < 2 or shape[1] < 1:
        raise InputError(f"PCA needs at least 2 rows and 1 column, but the input has shape {shape}")
    goal = counts.goal_for(k, shape)._replace(left=_wants_left(data))
    return make_request("svd", data, goal, how, bool(center), bool(scale))


def _wants_left(data: Input) -> bool:
    """A matrix that is solved as its transpose has its tail measured beside the left vectors."""
    return len(data.array) < data.array.shape[1] and not data.is_streamed


def of_sample(sample: Sample, k: object, settings: Settings) -> PCAModel:
    """The PCA of rows that can be read again."""
    data, (center, scale, _, how) = sample.weighted(), settings

    def fit(count: object) -> PCAModel:
        request = pca_request(data, count, center, scale, how)
        outcome = run(request, data, partial(_measure, request.goal))
        return _model(data, outcome, len(data.array), sample.n_samples, sample.effective_samples)

    model = _counted(fit, k, data.array.shape, how)
    if not settings.whiten:
        return model
    norms = partial(score_norms, model.projection(), data)
    return replace(model, whitening=_in_double(whitening(model, norms, len(data.array)), data))


def of_running(running: Running, k: object, settings: Settings) -> PCAModel:
    """The PCA of all the batches so far, which is that of their triangular factor."""
    (center, scale, _, how), shape = settings, (running.count, running.columns)
    whole = Input(np.broadcast_to(np.zeros((), running.dtype), shape), running.dtype)
    pca_request(whole, k, center, scale, how)
    summary = running.settled().summary
    assert summary is not None
    matrix, scaling = summary.standardised(center, scale, min(shape))
    data = Input(matrix, matrix.dtype, running.names)

    def fit(count: object) -> PCAModel:
        goal = pca_request(whole, count, center, scale, how).goal._replace(left=_wants_left(data))
        # In double precision, but to the tolerance of the data's type.
        request = make_request("svd", data, goal, {**how, "tol": goal.tol})
        found, report, (_, left_out) = run(request, data, partial(_measure, goal))
        assert found.right is not None
        found = found._replace(right=found.right.astype(running.dtype))
        residual = max(report.residual, summary.residual, epsilon(running.dtype))
        reason = f"the rows were merged into a triangular factor; {report.reason}"
        report = replace(report, residual=residual, passes=1, reason=reason)
        return _model(data, Outcome(found, report, (scaling, left_out)), *[running.count] * 3)

    model = _counted(fit, k, shape, how)
    if not settings.whiten:
        return model
    plain = Projection(model.components, np.zeros(shape[1]), np.ones(shape[1]))
    return replace(model, whitening=whitening(model, partial(score_norms, plain, data), shape[0]))


def _counted(
    fit: Callable[[object], PCAModel], k: object, shape: tuple[int, ...], how: How
) -> PCAModel:
    return counts.by_rule(fit, k, shape, how.get("seed", 0)) if isinstance(k, str) else fit(k)


def _measure(goal: Goal, operand: Operand, found: Solution) -> tuple[Scaling, tail.Tail]:
    left_out = tail.measure(operand, goal, found)  # first, while the solver's transpose is kept
    return operand.scaling, left_out


def _model(data: Input, outcome: Outcome, rows: int, count: int, effective: float) -> PCAModel:
    """The model of a matrix of `rows` rows, which stand for `count`."""
    found, report, (scaling, left_out) = outcome
    home, root = home_of(data.array), (rows - 1) ** 0.5
    with home.current():
        components = adjoint(found.right)
    values, dtype = home.get(found.values), real_type(components.dtype)
    with np.errstate(over="ignore"):
        repeated = (values * np.float64((count - 1) / (rows - 1)) ** 0.5).astype(dtype)
    if not np.isfinite(repeated[0]):
        raise InputError(f"the input's values are too large: the result overflows {dtype}")
    left_out = left_out._replace(deviation=left_out.deviation / root)
    return PCAModel(
        components=data.hand_over(components),
        singular_values=data.hand_over(home.put(repeated)),
        explained_variance_ratio=data.hand_over(home.put(_shares(values, scaling, dtype))),
        mean=_in_double(scaling.mean, data),
        scale=_in_double(scaling.scale, data),
        n_samples=count,
        features=data.names,
        report=report,
        measured=tail.Statistics(scaling.columns / root / scaling.gain, left_out, effective),
    )


def _in_double(host: Array, data: Input) -> Any:
    """A host array where the data lives, unless the data's library would round it."""
    if not exchange.holds_doubles(data.library):
        return host
    return data.hand_over(home_of(data.array).put(host))


def _shares(values: Array, scaling: Scaling, dtype: Any) -> Array:
    """Each σ² over the whole sum of squares; rounding never takes their sum above 1."""
    squares = (values.astype(np.float64) * scaling.gain) ** 2
    shares = (squares / (max(scaling.norm**2, squares.sum()) or 1)).astype(dtype)
    while max(shares.sum(), shares.cumsum()[-1], shares.sum(dtype=np.float64)) > 1:
        shares *= 1 - epsilon(shares.dtype)
    return shares
