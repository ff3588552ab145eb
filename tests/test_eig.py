"""Eigenpairs of general matrices."""

import pickle

import mpmath
import numpy as np
import pytest
import scipy.linalg

import gpusvd
from gpusvd.comparison import matrices
from tests import fake_cupy


def residual(a, w, v):
    a, w, v = (x.astype(complex) for x in (a, w, v))
    lengths = np.linalg.norm(a @ v - v * w[..., None, :], axis=-2)
    return (lengths.max(axis=-1) / np.linalg.norm(a, axis=(-2, -1))).max()


def rotated(a, seed=0):
    q = np.linalg.qr(matrices.gaussian(a.shape, "float64", seed)).Q
    return q @ a @ q.T


def test_a_rotation_has_a_complex_pair(on):
    a = on.put(np.array([[1, -1], [1, 1]]))
    np.testing.assert_allclose(np.sort(on.get(gpusvd.eig(a).eigenvalues)), [1 - 1j, 1 + 1j])
    np.testing.assert_allclose(on.get(gpusvd.svdvals(a)), [2**0.5] * 2)


def test_a_small_matrix_agrees_with_numpy_and_mpmath(on):
    a = np.array([[2, 4, 1], [5, 7, 6], [1, 1, 3]])
    (w, v), (values, vectors) = on.get(*gpusvd.eig(on.put(a))), np.linalg.eig(a)
    ours, theirs = np.argsort(w), np.argsort(values)
    assert w.dtype == v.dtype == np.float64
    np.testing.assert_allclose(w[ours], values[theirs], 1e-13)
    np.testing.assert_allclose(abs((v[:, ours] * vectors[:, theirs]).sum(axis=0)), 1, 1e-13)
    exact = sorted(float(x.real) for x in mpmath.eig(mpmath.matrix(a), right=False))
    np.testing.assert_allclose(w[ours], exact, 1e-13)
    for mine, other in zip(on.get(*gpusvd.svd(on.put(a))), np.linalg.svd(a), strict=True):
        np.testing.assert_allclose(abs(mine), abs(other), 1e-12)


@pytest.mark.parametrize("shape", [(1, 1), (70, 70), (2, 3, 4, 4), (0, 0), (0, 2, 2), (2, 0, 0)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_shapes_types_signs_and_the_report(on, shape, dtype):
    a = matrices.gaussian(shape, dtype)
    found, theirs = gpusvd.eig(on.put(a)), np.linalg.eig(a)
    w, v, alone = on.get(*found, gpusvd.eigvals(on.put(a)))
    kind = theirs[0].dtype if theirs[0].imag.any() else a.dtype
    assert [(x.shape, x.dtype) for x in (w, v, alone)] == [
        (x.shape, kind) for x in (*theirs, theirs[0])
    ]
    assert (found.report.backend, found.report.defective) == (on.backend, False)
    if a.size:
        assert residual(a, w, v) <= 4 * found.report.residual <= 400 * np.finfo(dtype).eps
        np.testing.assert_allclose(np.sort(abs(alone)), np.sort(abs(theirs[0])), 1e-5)
        largest = np.take_along_axis(v, abs(v).argmax(axis=-2, keepdims=True), axis=-2)
        np.testing.assert_allclose(largest, abs(largest), 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [2, 3, 5])
def test_a_defective_matrix_is_flagged(on, dtype, size):
    jordan = np.diag([2.0] * size + [5, 7]) + np.diag([1.0] * (size - 1) + [0, 0], 1)
    for a in (jordan, rotated(jordan), np.eye(size, k=1), np.stack([np.eye(size + 2), jordan])):
        report = gpusvd.eig(on.put(a.astype(dtype))).report
        assert report.defective
    assert "defective" in str(pickle.loads(pickle.dumps(report)))


@pytest.mark.parametrize(
    "a",
    [
        np.zeros((3, 3)),
        np.eye(4),
        np.ones((40, 40)),
        np.outer(np.arange(1.0, 9), np.ones(8)),
        rotated(np.diag([1.0, 1, 1, 2, 2, 0, 0])),
        np.array([[1, 1e8], [0, 2]]),
        np.array([[1, 1], [0, 1 + 1e-9]]),
    ],
)
def test_repeated_or_sensitive_values_are_no_defect(on, a):
    found = gpusvd.eig(on.put(a))
    w, v = on.get(*found)
    assert not found.report.defective
    assert np.linalg.matrix_rank(v) == len(a)
    assert np.linalg.norm(a @ v - v * w) <= 1e-13 * np.linalg.norm(a)


def test_residuals_that_balancing_ruins_are_mended(on):
    a = np.array([[0, 1, 0], [1e-12, 2, 1e-20], [1, 1e-20, 1e-12]])  # LAPACK alone leaves 5e-5
    assert residual(a, *on.get(*gpusvd.eig(on.put(a)))) < 1e-14


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_extreme_scales(on, size):
    a = matrices.gaussian((2, 5, 5), "float64")
    w, v = on.get(*gpusvd.eig(on.put(a * [[[size]], [[1]]])))
    assert residual(a, w / [[size], [1]], v) < 1e-14
    w, v = on.get(*gpusvd.eig(on.put(a[0] * size)))
    assert residual(a[0], w / size, v) < 1e-14


def test_a_long_stack_with_a_late_complex_pair_or_nan():
    a = np.tile(np.diag([1.0, 2]), (20_000, 1, 1))
    a[-1] = [[0, -1], [1, 0]]
    assert residual(a, *gpusvd.eig(a)) < 1e-15
    a[19_000, 1, 0] = np.nan
    with pytest.raises(gpusvd.InputError, match=r"row 1, column 0 of matrix \[19000\]"):
        gpusvd.eigvals(a)


def test_a_cards_wrong_values_are_not_returned(card):
    a = matrices.gaussian((6, 6), "float64")
    fake_cupy.cards[0].wrong_factorizations = [1e-6] * 20
    found, alone = gpusvd.eig(a, backend="cuda"), gpusvd.eigvals(a, backend="cuda")
    assert (found.report.backend, found.report.abandoned[0].backend) == ("cpu", "cuda")
    np.testing.assert_allclose([found.eigenvalues, alone], [np.linalg.eigvals(a)] * 2, 1e-12)


def test_bad_arguments_and_the_plan():
    with pytest.raises(gpusvd.InputError, match="square"):
        gpusvd.eig(np.ones((2, 3)))
    with pytest.raises(gpusvd.InputError, match="method for eig"):
        gpusvd.eig(np.ones((2, 3, 3)), method="jacobi")
    with pytest.raises(MemoryError, match="allow more memory"):
        gpusvd.plan(np.broadcast_to(0.0, (5000, 5000)), "eig", memory="1GB")


@pytest.mark.parametrize(
    "roots", [[1, 10, 100, 1e3, 1e4, 1e5], [-1e7, -1e3, 0.1, 1e5], [-5e4, -1e3, 15, 1e5, 2e5]]
)
def test_mending_vectors_keeps_the_values_of_a_graded_matrix(on, roots):
    a = scipy.linalg.companion(np.poly(roots))
    found = gpusvd.eig(on.put(a))
    w, v = on.get(*found)
    np.testing.assert_allclose(np.sort(w), roots, 1e-10)
    assert residual(a, w, v) < 3e-14
    assert (v.dtype, found.report.defective) == (np.float64, False)


def test_the_flag_agrees_with_exact_arithmetic():
    rng = np.random.default_rng(0)
    for _ in range(300):
        size = rng.integers(2, 5)
        values = np.sort(rng.integers(-2, 3, size))
        links = rng.integers(0, 2, size - 1) * (np.diff(values) == 0)
        lower, upper = rng.integers(-2, 3, (2, size, size))
        turn = (np.tril(lower, -1) + np.eye(size)) @ (np.triu(upper, 1) + np.eye(size))
        a = turn @ (np.diag(values) + np.diag(links, 1)) @ np.linalg.inv(turn).round()
        assert gpusvd.eig(a).report.defective == links.any(), a


def test_a_rounded_low_rank_is_no_defect():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        a = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 100))
        assert not gpusvd.eig(a.astype(np.float32)).report.defective


def test_a_defective_member_leaves_the_others_their_full_sets_of_vectors():
    a = np.random.default_rng(0).integers(0, 2, (400, 4, 4))
    together = gpusvd.eig(a)
    assert together.report.defective
    for member, vectors in zip(a, together.eigenvectors, strict=True):
        if not gpusvd.eig(member).report.defective:
            assert np.linalg.cond(vectors) < 1e6
