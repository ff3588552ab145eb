"""The accuracy contract, over method × backend × dtype × shape × spectrum."""

from functools import cache

import numpy as np
import pytest

import gpusvd
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import full_errors, leading_errors, standardised

DTYPES = ["float32", "float64", "complex64", "complex128"]
SHAPES = {"tall": (700, 45), "wide": (37, 300), "square": (170, 170)}
KINDS = [*matrices.SPECTRA, "gaussian", "ones", "zero", "empty-columns"]
METHODS = ["auto", "direct", "gram", "randomized", "jacobi"]

grid = [
    pytest.mark.sampled(4),
    pytest.mark.parametrize("dtype", DTYPES),
    pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES),
    pytest.mark.parametrize("method", METHODS),
]


def over_grid(test):
    for mark in grid:
        test = mark(test)
    return test


@cache
def matrix(kind, shape, dtype):
    if kind in matrices.SPECTRA:
        a = matrices.with_singular_values(shape, matrices.spectrum(kind, min(shape)), dtype)
    else:
        a = matrices.gaussian(shape, dtype)
        if kind == "empty-columns":
            a[:, ::3] = 0
        elif kind != "gaussian":
            a[:] = kind == "ones"
    a.flags.writeable = False
    return a


def true_values(a):
    return np.linalg.svd(a.astype(np.result_type(a, np.float64)), compute_uv=False)


@cache
def values_of(kind, shape, dtype):
    return true_values(matrix(kind, shape, dtype))


@cache
def samples(kind, shape, dtype, scale, offset):
    """Rows, their standardised form, and its singular values."""
    x = matrix(kind, shape, dtype) * 30 + offset
    return x, (a := standardised(x, scale=scale)), true_values(a)


def assert_leading_values(values, truth, top, kind):
    eps = np.finfo(values.dtype).eps
    tol = 1e-4 if eps > 1e-10 else 1e-6
    np.testing.assert_allclose(values, truth, rtol=tol, atol=50 * eps * top, err_msg=kind)


def assert_sign_rule(vh):
    sizes = abs(vh)
    near_largest = sizes >= (1 - 2e-4) * sizes.max(axis=1, keepdims=True)
    assert (near_largest & (vh.real > (1 - 1e-5) * sizes)).any(axis=1).all()


def assert_honest(report, errors, kind):
    # The second term is the rounding of the reference, which sums in float64.
    assert errors.residual <= 8 * report.residual + 16 * np.finfo(float).eps, kind


@over_grid
def test_thin_svd(on, method, shape, dtype):
    for kind in KINDS:
        a = matrix(kind, shape, dtype)
        result = gpusvd.svd(on.put(a), full_matrices=False, method=method)
        u, s, vh = on.get(*result)
        assert (u.dtype, s.dtype, vh.dtype) == (a.dtype, a.real.dtype, a.dtype)
        assert u.shape == (shape[0], min(shape))
        assert (np.diff(s) <= 0).all()
        assert s[-1] >= 0
        errors = full_errors(a, u, s, vh)
        assert errors.share_of_contract <= 1, kind
        assert_honest(result.report, errors, kind)
        assert_sign_rule(vh)


@over_grid
def test_singular_values(on, method, shape, dtype):
    for kind in KINDS:
        a = matrix(kind, shape, dtype)
        s, truth = on.get(gpusvd.svdvals(on.put(a), method=method)), values_of(kind, shape, dtype)
        assert abs(s - truth).max() <= 100 * np.finfo(dtype).eps * np.linalg.norm(truth), kind


@over_grid
@pytest.mark.parametrize("k", [1, 6, 25])
def test_leading_triplets(on, method, shape, dtype, k):
    for kind in KINDS:
        a = matrix(kind, shape, dtype)
        result = gpusvd.svd(on.put(a), k=k, method=method)
        u, s, vh = on.get(*result)
        assert (u.shape, vh.shape) == ((shape[0], k), (k, shape[1]))
        errors, truth = leading_errors(a, u, s, vh), values_of(kind, shape, dtype)
        assert errors.share_of_contract <= 1, kind
        assert_leading_values(s, truth[:k], truth[0], kind)
        assert_honest(result.report, errors, kind)
        assert_sign_rule(vh)
        assert method in ("auto", result.report.method)


@over_grid
@pytest.mark.parametrize(
    ("k", "scale", "offset"), [(6, False, 1e4), (25, True, 3), (None, False, 0)]
)
def test_pca(on, method, shape, dtype, k, scale, offset):
    for kind in KINDS:
        x, a, truth = samples(kind, shape, dtype, scale, offset)
        model = gpusvd.pca(on.put(x), k, scale=scale, method=method)
        s, components = on.get(model.singular_values, model.components)
        assert leading_errors(a, None, s, components).share_of_contract <= 1, kind
        assert_leading_values(s, truth[:k], truth[0], kind)
        assert_sign_rule(components)
        shares = on.get(model.explained_variance_ratio)
        np.testing.assert_allclose(shares, truth[:k] ** 2 / ((truth**2).sum() or 1), atol=1e-5)
        assert shares.sum() <= 1


@cache
def hermitian(kind, dtype):
    signs = np.where(np.arange(170) % 4 == 1, -1, 1)
    return matrices.with_eigenvalues(matrices.spectrum(kind, 170) * signs, dtype)


@cache
def eigenvalues_of(kind, dtype):
    return np.linalg.eigvalsh(hermitian(kind, dtype).astype(complex))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", ["auto", "jacobi"])
def test_eigh(on, dtype, method):
    for kind in matrices.SPECTRA:
        a = hermitian(kind, dtype)
        w, v = on.get(*gpusvd.eigh(on.put(a), method=method))
        assert (np.diff(w) >= 0).all()
        assert full_errors(a, v, w, v.conj().T).share_of_contract <= 1, kind
        assert_sign_rule(v.T)
        alone = on.get(gpusvd.eigvalsh(on.put(a), method=method))
        np.testing.assert_allclose(alone, w, rtol=0, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("which", ["largest", "smallest", "magnitude"])
@pytest.mark.parametrize("method", ["auto", "direct", "randomized"])
@pytest.mark.parametrize("k", [2, 24])
@pytest.mark.sampled(3)
def test_leading_eigenpairs(on, method, which, dtype, k):
    for kind in matrices.SPECTRA:
        a = hermitian(kind, dtype)
        w, v = on.get(*gpusvd.eigh(on.put(a), k=k, which=which, method=method))
        assert (np.diff(w) >= 0).all()
        assert leading_errors(a, v, w, v.conj().T, top=1).share_of_contract <= 1, kind
        truth = eigenvalues_of(kind, dtype)
        if which == "magnitude":
            w, truth = np.sort(abs(w)), np.sort(abs(truth))
        assert_leading_values(w, truth[:k] if which == "smallest" else truth[-k:], 1, kind)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_tiny_values_beside_a_cluster_meet_the_floor(dtype):
    """LAPACK's divide and conquer mixes their vectors by more than the floor allows."""
    values = np.r_[1, 1, 1, 1, 0.997, np.linspace(6e-13, 4e-13, 40)]
    for seed in range(60):
        rng = np.random.default_rng(seed)
        noise = rng.standard_normal((2, 45, 45, 2)) @ ([1, 1j] if dtype == "complex128" else [1, 0])
        u, v = np.linalg.qr(noise).Q
        a = (u * values) @ v
        found = gpusvd.svd(a, k=6, method="direct")
        assert leading_errors(a, *found).share_of_contract <= 1, seed


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(6500, 24), (24, 6500)])
@pytest.mark.parametrize("kind", ["gaussian", "ones", "empty-columns", "rank-5"])
def test_a_long_matrix_is_reduced_in_slabs(dtype, shape, kind):
    a = matrix(kind, shape, dtype)
    assert full_errors(a, *gpusvd.svd(a, False, method="direct")).share_of_contract <= 1
    truth = true_values(a)
    error = abs(gpusvd.svdvals(a, method="direct") - truth).max()
    assert error <= 100 * np.finfo(dtype).eps * np.linalg.norm(truth)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(140, 1), (60, 128), (330, 90), (129, 128)])
@pytest.mark.parametrize("method", ["direct", "gram"])
def test_full_factors_are_unitary(dtype, shape, method):
    inputs = [matrix(kind, shape, dtype) for kind in ("gaussian", "ones", "zero", "rank-5")]
    # Columns that are unit vectors already need no reflection.
    for a in (*inputs, np.eye(*shape, dtype=dtype), -np.eye(*shape, dtype=dtype)[::-1]):
        u, s, vh = found = gpusvd.svd(a, method=method)
        assert (u.shape, vh.shape, u.dtype) == ((shape[0],) * 2, (shape[1],) * 2, dtype)
        assert full_errors(a, u, s, vh).share_of_contract <= 1
        assert not found.report.abandoned
        assert_sign_rule(vh)
