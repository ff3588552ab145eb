"""What the tests of the CUDA backend share."""

from functools import cache

import numpy as np

import gpusvd
from gpusvd.backends import CPU, move
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import leading_errors, standardised
from tests.test_contract import assert_leading_values, true_values


def host(*arrays):
    return [move(a, CPU) for a in arrays]


def shaped(*shape, dtype="float64"):
    return np.broadcast_to(np.zeros((), dtype), shape)


@cache
def sample(shape, dtype="float64", spectrum="harmonic"):
    """Data whose leading values are well apart, so that their vectors are well determined."""
    values = matrices.spectrum(spectrum, min(shape)) * max(shape) ** 0.5
    a = matrices.with_singular_values(shape, values, dtype)
    a.flags.writeable = False
    return a


def assert_pca(model, x, scale=False, center=True):
    """The model is within the contract, and is the CPU's, signs included."""
    values, components, mean = host(model.singular_values, model.components, model.mean)
    a, k = standardised(x, center, scale), len(values)
    assert leading_errors(a, None, values, components).share_of_contract <= 1
    truth = true_values(a)
    assert_leading_values(values, truth[:k], truth[0], "")
    cpu = gpusvd.pca(x, k, scale=scale, center=center, backend="cpu", memory="4GB")
    assert components.dtype == cpu.components.dtype
    assert_same_vectors(components, cpu.components)
    np.testing.assert_allclose(mean, cpu.mean, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(*host(model.scale, cpu.scale), rtol=1e-9)
    shares = host(model.explained_variance_ratio, cpu.explained_variance_ratio)
    np.testing.assert_allclose(*shares, atol=1e-5)


def assert_same_vectors(rows, others):
    distances = np.linalg.norm(rows - others, axis=-1)
    assert distances.max() < (2e-2 if np.finfo(rows.dtype).bits == 32 else 2e-4)
