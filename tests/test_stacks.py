"""Stacks of small matrices: the contract for every member, whatever its neighbours are."""

import tracemalloc

import numpy as np
import pytest

import gpusvd
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import full_errors, leading_errors
from gpusvd.dispatch import costs, planner
from gpusvd_kernels import members, stack_eigh, stack_svd
from tests.test_contract import (
    DTYPES,
    KINDS,
    assert_leading_values,
    assert_sign_rule,
    matrix,
    true_values,
)

SHAPES = [(1, 1), (1, 5), (2, 2), (3, 3), (60, 3), (3, 60), (8, 8), (9, 14), (32, 32)]


@pytest.fixture(params=["lanes", "jacobi", "direct"])
def how(request, monkeypatch):
    """The kernels as the planner runs them, the kernels by name, and LAPACK."""
    if request.param != "lanes":
        yield {"method": request.param}
        return
    monkeypatch.setattr(costs, "NUMBA_SECONDS", -1e9)
    planner.choose.cache_clear()
    yield {}
    planner.choose.cache_clear()


def mixed(shape, dtype):
    """Every kind of member, each at an ordinary, a huge and a tiny scale."""
    size = 1e300 if np.finfo(dtype).bits == 64 else 1e30
    members = [matrix(kind, shape, dtype) for kind in KINDS]
    return np.array([member * scale for member in members for scale in (1, size, 1 / size)])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.sampled(2)
def test_svd_of_mixed_members(how, shape, dtype):
    a, eps = mixed(shape, dtype), np.finfo(dtype).eps
    for full in (True, False):
        result = gpusvd.svd(a, full, **how)
        assert result.report.method == how.get("method", "jacobi")
        assert [(x.shape, x.dtype) for x in result] == [
            (x.shape, x.dtype) for x in np.linalg.svd(a, full)
        ]
        errors = [full_errors(*member) for member in zip(a, *result, strict=True)]
        assert max(e.share_of_contract for e in errors) <= 1
        assert max(e.residual for e in errors) <= 3 * result.report.residual
        assert (np.diff(result.S) <= 0).all()
        assert_sign_rule(np.concatenate(result.Vh))
    truth = np.linalg.svdvals(a.astype(complex))
    assert (abs(gpusvd.svdvals(a, **how) - truth) <= 30 * eps * truth[:, :1]).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [1, 2, 3, 8, 17, 32])
def test_eigh_of_mixed_members(how, size, dtype):
    x, eps = mixed((size, size), dtype), np.finfo(dtype).eps
    tied = matrices.with_eigenvalues(np.arange(size) % 3 - 1.0, dtype)
    a = np.concatenate([x + x.conj().mT, [tied, -np.eye(size, dtype=dtype)]])
    w, v = result = gpusvd.eigh(a, **how)
    assert result.report.method == how.get("method", "jacobi")
    assert (w.dtype, v.dtype) == (a.real.dtype, dtype)
    factors = zip(a, v, w, v.conj().mT, strict=True)
    assert max(full_errors(*member).share_of_contract for member in factors) <= 1
    assert_sign_rule(np.concatenate(v.mT))
    truth = np.linalg.eigvalsh(a.astype(complex))
    for values in (w, gpusvd.eigvalsh(a, **how)):
        assert (abs(values - truth) <= 50 * eps * abs(truth).max(axis=1, keepdims=True)).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (4, 3), (3, 7), (5, 5), (9, 9)])
@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.sampled(2)
def test_the_kernels_alone_serve_members_with_zeros_and_ties(shape, dtype, relative):
    rng, eps = np.random.default_rng(0), np.finfo(dtype).eps
    a = rng.integers(-2, 3, (9000, *shape)).astype(dtype)
    a[:3000] = a[:3000] > 0
    if a.dtype.kind == "c":
        a *= rng.choice([1, 1, 1j, 1 - 1j], a.shape)
    a[6000:] *= rng.random(a[6000:].shape)
    job = members.Job(a.dtype, False, relative, 1e-6, 80 * eps, 2)
    residuals, s, _, _ = stack_svd.svd(a, job, False)
    np.testing.assert_allclose(s, np.linalg.svdvals(a), atol=100 * eps)
    a = a[:, : min(shape), : min(shape)]
    others, w, _ = stack_eigh.eigh(a, job, "L")
    np.testing.assert_allclose(w, np.linalg.eigvalsh(a), atol=100 * eps)
    assert max(residuals.max(), others.max()) < 30 * eps


def test_a_member_that_the_kernels_fail_is_done_again():
    a = np.stack([matrices.gaussian((5000, 4), "float64"), np.full((5000, 4), 1.1)])
    for member in zip(a, *gpusvd.svd(a, False, method="jacobi"), strict=True):
        assert full_errors(*member).share_of_contract <= 1
    a = np.full((2, 96, 96), 1.3)
    w, v = gpusvd.eigh(a, method="jacobi")
    assert full_errors(a[1], v[1], w[1], v[1].T).share_of_contract <= 1


@pytest.mark.parametrize("entries", [[[1, 1j], [1j, 1]], [[1, 0], [0, 1 + 1e-9j]]])
def test_a_complex_member_must_be_hermitian(how, entries):
    a = np.tile(np.eye(2, dtype=complex), (3000, 1, 1))
    a[77] = entries
    with pytest.raises(gpusvd.InputError, match=r"not Hermitian.*\[77, "):
        gpusvd.eigh(a, **how)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_the_kernels_take_the_phase_of_a_subnormal_entry(dtype):
    a, info = matrices.gaussian((400, 5, 4), dtype), np.finfo(dtype)
    a[:, 0, 0] *= np.geomspace(info.smallest_subnormal * 8, info.eps, 400)
    job = members.Job(a.dtype, True, False, 1e-6, 80 * info.eps, 1)
    _, s, u, vh = stack_svd.svd(a, job, True)
    assert max(full_errors(*m).share_of_contract for m in zip(a, u, s, vh, strict=True)) < 0.2


def test_batch_axes_layouts_integers_and_k(how):
    a = np.random.default_rng(0).integers(-9, 9, (3, 5, 7, 8, 4))[:, ::-1, :, ::2].mT
    before, (u, s, vh) = a.copy(), gpusvd.svd(a, k=2, **how)
    np.testing.assert_allclose(s, np.linalg.svdvals(a)[..., :2])
    np.testing.assert_allclose(a @ vh.mT, u * s[..., None, :], atol=1e-12)
    np.testing.assert_array_equal(a, before)
    w, v = gpusvd.eigh(a + a.mT, k=1, which="smallest", **how)
    np.testing.assert_allclose(w, np.linalg.eigvalsh(a + a.mT)[..., :1])
    np.testing.assert_allclose((a + a.mT) @ v, v * w[..., None], atol=1e-12)


@pytest.mark.parametrize("triangle", "LU")
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_one_triangle_is_read(how, triangle, dtype):
    a = matrices.gaussian((50, 4, 4), dtype)
    expected = np.linalg.eigvalsh(a, triangle)
    a[(7, 0, 3) if triangle == "L" else (7, 3, 0)] = np.nan
    np.testing.assert_allclose(gpusvd.eigvalsh(a, triangle, **how), expected, atol=1e-14)


@pytest.mark.parametrize("vectors", [True, False])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_members_are_named(how, bad, vectors):
    a = np.ones((4, 5000, 3, 3))
    a[3, 4321, 2, 0] = 1.001
    eigh = gpusvd.eigh if vectors else gpusvd.eigvalsh
    with pytest.raises(gpusvd.InputError, match=r"not Hermitian.*\[3, 4321, 0, 2\]"):
        eigh(a, **how)
    a[3, 4321, 2, 0] = bad
    for call in (eigh, gpusvd.svd if vectors else gpusvd.svdvals):
        with pytest.raises(gpusvd.InputError, match=r"row 2, column 0 of matrix \[3, 4321\]"):
            call(a, **how)


def test_a_member_does_not_depend_on_its_neighbours():
    a = mixed((6, 6), "float64")
    for call, stack in ((gpusvd.svd, a), (gpusvd.eigh, a + a.mT)):
        together = call(stack, method="jacobi")
        for index in (0, 6, 27):
            for alone, among in zip(call(stack[[index]], method="jacobi"), together, strict=True):
                np.testing.assert_array_equal(alone[0], among[index])


def test_the_kernel_notices_unfinished_sweeps_and_lapack_takes_over(monkeypatch):
    limits = members.Limits
    monkeypatch.setattr(members, "Limits", lambda _, *others: limits(1e-4, *others))
    a = matrices.gaussian((20_000, 4, 4), "float64")
    np.testing.assert_allclose(gpusvd.svdvals(a), np.linalg.svdvals(a), atol=1e-14)
    np.testing.assert_allclose(gpusvd.eigvalsh(a, "L"), np.linalg.eigvalsh(a), atol=1e-13)
    for call, stack in ((gpusvd.svd, a), (gpusvd.eigh, a + a.mT)):
        report = call(stack).report
        assert (report.method, report.abandoned[0].method) == ("direct", "jacobi")
        assert "residual" in report.abandoned[0].reason


@pytest.mark.parametrize(
    ("shape", "dtype", "method"),
    [
        ((100, 3, 3), "float64", "direct"),
        ((100_000, 3, 3), "float64", "jacobi"),
        ((20_000, 60, 3), "float32", "jacobi"),
        ((2_000, 32, 32), "float64", "jacobi"),
        ((100_000, 3, 3), "complex64", "jacobi"),
        ((500, 64, 64), "complex128", "direct"),
        ((5_000, 60, 3), "float64", "jacobi"),
        ((500, 90, 90), "float64", "direct"),
    ],
)
def test_the_plan(shape, dtype, method):
    assert gpusvd.plan(np.broadcast_to(np.zeros((), dtype), shape), backend="cpu").method == method


def test_lapack_on_many_slabs(on):
    a = matrices.gaussian((700, 12, 10), "complex128")
    u, s, vh = on.get(*gpusvd.svd(on.put(a), False))
    np.testing.assert_allclose(u * s[:, None] @ vh, a, atol=1e-13)
    assert_sign_rule(np.concatenate(vh))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", [(150, 20), (12, 40)])
@pytest.mark.parametrize(("method", "k"), [("gram", None), ("gram", 3), ("randomized", 3)])
def test_members_one_by_one(on, method, k, shape, dtype):
    a = mixed(shape, dtype)[::5].reshape(2, 4, *shape)
    result = gpusvd.svd(on.put(a), k=k, method=method)
    u, s, vh = on.get(*result)
    assert (result.report.method, u.dtype, s.shape) == (method, dtype, (2, 4, k or min(shape)))
    for index in np.ndindex(2, 4):
        size = abs(a[index]).max() or 1
        found = (a[index] / size, u[index], s[index] / size, vh[index])
        assert (leading_errors if k else full_errors)(*found).share_of_contract <= 1
        truth = true_values(found[0])
        assert_leading_values(found[2], truth[:k], truth[0], index)
        assert_sign_rule(vh[index])


def test_leading_values_of_large_members_are_iterated(on):
    spectrum = 1 / np.arange(1, 401)
    a = np.stack([matrices.with_eigenvalues(spectrum * size, "float64") for size in (1, 7)])
    truth, how = (
        np.outer([1, 7], spectrum[:3]),
        {"method": "randomized"} if on.name != "cpu" else {},
    )
    found = gpusvd.svd(on.put(a), k=3, **how)
    assert (found.report.method, found.report.passes > 3) == ("randomized", True)
    np.testing.assert_allclose(on.get(found.S), truth, 1e-9)
    w, v = on.get(*gpusvd.eigh(on.put(np.tril(a)), "L", k=3, **how))
    np.testing.assert_allclose(w, truth[:, ::-1], 1e-9)
    np.testing.assert_allclose(a @ v, v * w[:, None], atol=1e-5)
    a[1, 2, 5] += 1
    with pytest.raises(gpusvd.InputError, match=r"\[1, 2, 5\] and \[1, 5, 2\]"):
        gpusvd.eigh(on.put(a), k=3, **how)
    a[1, 2, 5] = np.nan
    with pytest.raises(gpusvd.InputError, match=r"row 2, column 5 of matrix \[1\]"):
        gpusvd.svd(on.put(a), k=3, **how)


def test_members_one_by_one_keep_to_a_budget():
    a = matrices.gaussian((12, 8000, 20), "float64")
    gpusvd.svd(a[:1], k=5)
    tracemalloc.start()
    found = gpusvd.svd(a, k=5, memory="6.5MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.report.method, peak < 6.5e6) == ("gram", True)


def test_the_plan_counts_the_copy_that_merges_batch_axes():
    a = np.zeros((40, 50, 1, 6, 6))
    plain, thinned, crossed = (gpusvd.plan(x).memory for x in (a, a[..., ::-1], a.swapaxes(0, 1)))
    assert (thinned - plain, crossed - plain) == (0, a.nbytes)


@pytest.mark.parametrize("k", [None, 1])
def test_the_estimate_covers_what_grows_with_the_stack(k):
    a = matrices.gaussian((100_000, 3, 3), "float64")
    gpusvd.svd(a[:1], k=k, method="jacobi")  # the compiler allocates too
    tracemalloc.start()
    try:
        gpusvd.svd(a, k=k, method="jacobi")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < gpusvd.plan(a, k=k, method="jacobi").memory + 200_000
