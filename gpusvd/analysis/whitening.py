"""What to divide scores by for unit variance, without blowing up those that are only rounding."""

from collections.abc import Callable

import numpy as np

from gpusvd.analysis.model import PCAModel
from gpusvd.analysis.projection import Projection
from gpusvd.arrays import Array, column_norms, epsilon
from gpusvd.backends import CPU, move
from gpusvd.operands.chunked import Chunked
from gpusvd.operands.inputs import Input


def whitening(model: PCAModel, norms_on: Callable[[Array], Array], rows: int) -> Array:
    """Each component's standard deviation, or zero where its scores are only rounding.

    `norms_on` gives the norms of the scores, on some components, of a matrix with this many rows.
    """
    noise, values = 10 * epsilon(move(model.singular_values, CPU).dtype), model.deviations
    top = values[0] or 1
    sure = int((values > 5 * noise * top).sum())
    if sure < len(values):
        # Below the contract's floor a component is real if it lies in columns of small units, so
        # that it stands above their rounding, and its scores bear its value out.
        components = move(model.components, CPU)
        columns = column_norms(components * (values / top)[:, None])
        rounding = noise * column_norms((components[sure:] * columns).T)
        measured = norms_on(components[sure:]) / (rows - 1) ** 0.5 / top
        small = values[sure:] / top
        values[sure:] *= (small > rounding) & (abs(measured - small) <= 1e-3 * small)
    return values


def score_norms(projection: Projection, data: Input, components: Array) -> Array:
    """The norm of the data's weighted scores on each of these components."""
    projection, parts, start = projection._replace(components=components), [], 0
    if isinstance(data.array, Chunked) and data.weights is None:
        scores = projection.forward(data.array.array)
        shape = {"chunks": (1, len(components)), "meta": np.empty((0, 0))}
        return _norms(scores.map_blocks(_norms, **shape).compute())[0]
    for scores in projection.score_blocks(data):
        rows = slice(start, start := start + len(scores))
        roots = 1 if data.weights is None else data.weights[rows, None] ** 0.5
        parts.append(_norms(move(scores, CPU) * roots))
    return _norms(np.concatenate(parts))[0]


def _norms(scores: Array) -> Array:
    """Column norms as a row, without squaring, which could overflow."""
    return np.hypot.reduce(abs(move(scores, CPU)).astype(np.float64), axis=0, initial=0)[None]
