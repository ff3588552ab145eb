"""High relative accuracy, against mpmath."""

import mpmath
import numpy as np
import pytest

import gpusvd
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import full_errors


def exact_values(a, digits=60):
    """From the eigenvalues of the Gram matrix, with digits to spare for the squaring."""
    with mpmath.workdps(2 * digits):
        x = mpmath.matrix((a if len(a) >= a.shape[1] else a.T).tolist())
        squares = mpmath.eigh(x.H * x, eigvals_only=True)
        return np.array(sorted((float(mpmath.sqrt(abs(s))) for s in squares), reverse=True))


def graded(shape, dtype="float64", top=0, bottom=-20, seed=0):
    scales = np.random.default_rng(seed).permutation(np.logspace(top, bottom, shape[1]))
    return (matrices.gaussian(shape, dtype, seed) * scales).astype(dtype)


@pytest.mark.parametrize("dtype", ["float64", "complex128", "float32", "complex64"])
@pytest.mark.parametrize("shape", [(20, 20), (30, 21), (150, 12), (5, 3)])
def test_scaled_columns_and_their_transpose(shape, dtype):
    a = graded(shape, dtype)
    truth, rtol = exact_values(a), 1e-13 if np.finfo(dtype).bits == 64 else 2e-5
    for x in (a, a.T):
        u, s, vh = gpusvd.svd(x, method="jacobi")
        assert full_errors(x, u, s, vh).share_of_contract <= 1
        stacked = gpusvd.svdvals([x, x], method="jacobi")[1]
        for values in (s, gpusvd.svd(x, k=len(s), method="jacobi").S, stacked):
            np.testing.assert_allclose(values, truth, rtol=rtol)
        np.testing.assert_allclose(gpusvd.svdvals(x, method="jacobi"), truth, rtol=rtol)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("shape", [(3, 2), (7, 4), (40, 5)])
def test_long_members_with_scaled_rows(shape, dtype):
    units = np.r_[np.full(shape[0] - 1, 1e-20), 1][:, None]
    members = [matrices.gaussian(shape, dtype, seed) * units for seed in range(2)]
    members.append(graded(shape[::-1], dtype, bottom=-40 if shape[0] < 40 else -200).T)
    truth = [exact_values(member) for member in members]
    for stack in (np.array(members), np.array(members).mT):
        np.testing.assert_allclose(gpusvd.svdvals(stack, method="jacobi"), truth, rtol=1e-12)
        np.testing.assert_allclose(gpusvd.svd(stack, method="jacobi").S, truth, rtol=1e-12)


def test_lapack_loses_those_digits():
    a = graded((40, 40))
    assert abs(np.linalg.svd(a).S / exact_values(a) - 1).max() > 1


@pytest.mark.parametrize(("top", "bottom"), [(150, -150), (300, 100), (0, -280), (250, -250)])
def test_the_whole_range_of_the_type(top, bottom):
    a = graded((14, 9), "float64", top, bottom)
    truth = exact_values(a, top - bottom + 30)
    for x in (a, a.T, a[None]):
        np.testing.assert_allclose(gpusvd.svd(x, method="jacobi").S.ravel(), truth, rtol=1e-13)
    truth = exact_values(a[:9], top - bottom + 30)
    for x in (a[:9], a[:9].T):
        np.testing.assert_allclose(gpusvd.svd(x, method="jacobi").S, truth, rtol=1e-13)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("shape", [(300, 300), (5000, 120)])
def test_large_matrices_with_known_values(shape, dtype):
    # Orthogonal columns of known lengths, with pairs of equal length mixed by a rotation.
    values = np.repeat(np.logspace(0, -20, shape[1] // 2), 2) * np.tile([1, 0.9], shape[1] // 2)
    basis = np.linalg.qr(matrices.gaussian(shape, dtype)).Q
    a = (basis * values) @ np.kron(np.eye(shape[1] // 2), [[0.6, 0.8], [-0.8, 0.6]])
    a = a[:, np.random.default_rng(0).permutation(shape[1])]
    for x in (a, a.T):
        np.testing.assert_allclose(gpusvd.svdvals(x, method="jacobi"), values, rtol=1e-13)
    u = gpusvd.svd(a, False, method="jacobi").U
    np.testing.assert_allclose(abs((u.conj() * basis).sum(axis=0)), 1, rtol=1e-12)


def test_the_determinant_of_a_large_graded_matrix():
    b, scales = matrices.gaussian((400, 400), "float64"), np.logspace(-20, 0, 400)
    for a in (b * scales, (b * scales).T):
        total = np.log(gpusvd.svdvals(a, method="jacobi")[::-1] / scales).sum()
        assert total == pytest.approx(np.linalg.slogdet(b).logabsdet, abs=1e-11)


def test_heavily_weighted_rows_of_a_tall_matrix():
    a = graded((6, 40), bottom=-150).T
    np.testing.assert_allclose(gpusvd.svdvals(a, method="jacobi"), exact_values(a), rtol=1e-13)


@pytest.mark.parametrize("shape", [(20_000, 30), (500, 500)])
def test_equal_entries_get_no_exemption(shape):
    a = np.full(shape, 0.1)
    assert full_errors(a, *gpusvd.svd(a, False, method="jacobi")).share_of_contract <= 1
    top = gpusvd.svdvals(a.T.astype("float32"), method="jacobi")[0]
    assert top == pytest.approx(0.1 * a.size**0.5, rel=1e-6)


def test_an_indefinite_matrix_with_one_huge_pair_of_values():
    a = matrices.gaussian((600, 600), "float64")
    a[3, 77] = 1e10
    w, v = gpusvd.eigh(a + a.T, method="jacobi")
    assert full_errors(a + a.T, v, w, v.T).share_of_contract <= 0.5


def test_the_bidiagonal_that_broke_gesdd(data):
    _, diagonal, above = np.loadtxt(data / "bidiag-bug316.dat", skiprows=1).T
    a = np.diag(diagonal) + np.diag(above[:-1], 1)
    u, s, vh = gpusvd.svd(a, method="jacobi")
    assert full_errors(a, u, s, vh).share_of_contract <= 1
    np.testing.assert_allclose(s, exact_values(a, 100), rtol=1e-13)


@pytest.mark.parametrize("shape", [(400, 8), (14, 8)])
def test_pca_of_features_in_very_different_units(shape):
    mixed = matrices.gaussian(shape, "float64") @ (np.eye(8) + 0.3) + 5
    x = mixed * np.random.default_rng(0).permutation(np.logspace(10, -10, 8))
    model = gpusvd.pca(x, method="jacobi", whiten=True)
    truth = exact_values(x - x.mean(axis=0))
    np.testing.assert_allclose(model.singular_values, truth, rtol=1e-13)
    # The scores of the small components are right too, not swamped by the large features.
    np.testing.assert_allclose(np.cov(model.transform(x).T), np.eye(8), atol=1e-11)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_small_eigenvalues_of_a_positive_definite_matrix(dtype):
    x = graded((40, 10), dtype)
    a, truth = x.conj().T @ x, exact_values(x)[::-1] ** 2
    for values in (gpusvd.eigh(a, method="jacobi")[0], gpusvd.eigvalsh([a], method="jacobi")[0]):
        np.testing.assert_allclose(values, truth, rtol=1e-13)


def test_device_input_is_served_by_the_cpu(stand_in):
    a = graded((9, 5))
    result = gpusvd.svd(stand_in.asarray(a), method="jacobi")
    assert result.report.backend == "cpu"
    np.testing.assert_allclose(result.S.get(), exact_values(a), rtol=1e-13)
    with pytest.raises(gpusvd.InputError, match="CPU only"):
        gpusvd.svd(a, method="jacobi", backend="cuda")
