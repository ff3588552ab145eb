"""The normal distribution that a PCA implies (Tipping and Bishop, 1999), on the host."""

from typing import Any

import numpy as np

from gpusvd.analysis.model import PCAModel
from gpusvd.arrays import Array, conjugate, epsilon, squared, wide_type
from gpusvd.backends import CPU, move
from gpusvd.solvers import contract


def noise_deviation(model: PCAModel) -> float:
    """The root of the mean variance of the components that were left out."""
    left_out = min(model.n_samples, len(model.mean)) - len(model.components)
    return float(model.statistics().tail.deviation / max(left_out, 1) ** 0.5)


def covariance(model: PCAModel) -> Array:
    """In the data's own units."""
    return _matrix(model, model.deviations, noise_deviation(model), 1)


def precision(model: PCAModel) -> Array:
    """The inverse of `covariance`."""
    return _matrix(model, *_positive(model), -1)


def log_likelihoods(model: PCAModel, x: Any) -> Array:
    """The logarithm of the density at each row."""
    (deviations, noise), rows = _positive(model), model.diagnose(x)
    scale = move(model.scale, CPU)
    distances = squared(rows.scores / deviations).sum(axis=1)
    volume = np.log(deviations).sum() + np.log(scale).sum()
    if outside := len(scale) - len(deviations):
        distances += (rows.q**0.5 * rows.unit / noise) ** 2
        volume += outside * np.log(noise)
    return -distances / 2 - volume - len(scale) / 2 * np.log(2 * np.pi)


def _positive(model: PCAModel) -> tuple[Array, float]:
    """The standard deviations of the components and of the noise, no lower than rounding."""
    deviations, eps = model.deviations, epsilon(move(model.singular_values, CPU).dtype)
    floor = contract.FLOOR * eps * (deviations.max(initial=0) or 1)
    return np.maximum(deviations, floor), max(noise_deviation(model), floor)


def _matrix(model: PCAModel, deviations: Array, noise: float, power: int) -> Array:
    components = move(model.components, CPU)
    rows, scale = components.astype(wide_type(components.dtype)), move(model.scale, CPU) ** power
    level = noise ** (2 * power) if len(rows) < len(scale) else 0
    matrix = (rows.T * (deviations ** (2 * power) - level)) @ conjugate(rows)
    matrix[np.diag_indices(len(scale))] += level
    return matrix * np.outer(scale, scale)
