"""lstsq, pinv, cond and matrix_rank."""

import inspect

import mpmath
import numpy as np
import pytest
import scipy.sparse

import gpusvd
from gpusvd.comparison import matrices
from tests import fake_cupy

EPS = np.finfo(np.float64).eps
METHODS = ["direct", "gram"]


@pytest.mark.parametrize("name", ["svd", "eig", "eigvals", "pinv", "lstsq", "cond", "matrix_rank"])
def test_signatures_start_as_numpys(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (gpusvd, np.linalg))
    assert [(p.name, p.kind) for p in ours.values()][: len(theirs)] == [
        (p.name, p.kind) for p in theirs.values()
    ]


@pytest.mark.parametrize(("name", "degree", "digits"), [("filip", 10, 7), ("wampler1", 5, 9)])
def test_nist_certified_values(on, data, name, degree, digits):
    lines = (data / f"{name}.dat").read_text().splitlines()
    certified = np.array([float(line.split()[1]) for line in lines[30 : 31 + degree]])
    y, x = np.loadtxt(lines[60:]).T
    a = np.vander(x, degree + 1, increasing=True)
    found, theirs = gpusvd.lstsq(on.put(a), on.put(y)), np.linalg.lstsq(a, y)
    errors = [max(abs(x / certified - 1).max(), EPS) for x in (on.get(found.x), theirs[0])]
    print(name, "digits of gpusvd and NumPy:", (-np.log10(errors)).round(1))
    assert errors[0] <= 10.0**-digits
    assert found.rank == degree + 1
    np.testing.assert_allclose(on.get(found.s), theirs[3], atol=100 * EPS * theirs[3][0])
    np.testing.assert_allclose(
        on.get(found.residuals), [0.795851382172941e-3 * (name == "filip")], 1e-6, 1e-15
    )


def assert_as_numpy(on, a, b, *rcond, rtol=1e-10, **how):
    found = gpusvd.lstsq(on.put(a), on.put(b), *rcond, **how)
    x, residuals, rank, s = np.linalg.lstsq(a, b, *rcond)
    assert found.rank == rank
    for ours, theirs in zip(
        on.get(found.x, found.residuals, found.s), (x, residuals, s), strict=True
    ):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, atol=rtol * abs(theirs).max(initial=0), rtol=0)
    return found


@pytest.mark.parametrize("shape", [(40, 5), (5, 5), (5, 40), (0, 3), (3, 0), (0, 0)])
def test_lstsq_shapes_and_types(on, shape):
    for types in ("dd", "ff", "fd", "dD", "Ff"):
        for sides in ((), (2,), (0,), (20,)):
            a, b = (
                matrices.gaussian(shape, types[0]),
                matrices.gaussian(shape[:1] + sides, types[1], 1),
            )
            assert_as_numpy(on, a, b, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("condition", [3, 1e5])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_lstsq_does_not_depend_on_units(on, method, condition, dtype):
    plain = matrices.with_singular_values((3000, 30), np.geomspace(1, 1 / condition, 30), dtype)
    units, b = 2.0 ** np.linspace(-22, 22, 30).round(), matrices.gaussian((3000,), dtype, 5)
    found = gpusvd.lstsq(on.put(plain * units), b, method=method)
    x, residuals, _, _ = np.linalg.lstsq(plain, b)
    assert np.linalg.lstsq(plain * units, b)[2] < found.rank == 30
    assert np.linalg.norm(on.get(found.x) * units - x) <= 100 * condition * EPS * np.linalg.norm(x)
    np.testing.assert_allclose(on.get(found.residuals), residuals, 1e-10)
    values = np.linalg.svdvals(plain * units)
    np.testing.assert_allclose(on.get(found.s), values, 0, 100 * EPS * values[0])
    assert (found.report.method, found.report.backend) == (method, on.backend)


def test_lstsq_hands_over_what_cannot_be_squared(on):
    a = matrices.generated((20_000, 40), "kappa-1e9", "float64")
    found = gpusvd.lstsq(on.put(a), a.sum(axis=1))
    assert (found.report.method, found.report.abandoned[0].method) == ("direct", "gram")
    np.testing.assert_allclose(on.get(found.x), 1, 1e9 * 20 * EPS)
    assert gpusvd.plan(a, "lstsq").method == "gram"


def test_lstsq_gives_the_shortest_solution_of_the_unscaled_matrix(on):
    a, b = matrices.gaussian((50, 4), "float64"), matrices.gaussian((50,), "float64", 1)
    assert assert_as_numpy(on, np.c_[a, 1000 * a[:, 0]], b).rank == 4
    assert assert_as_numpy(on, a * [1, 1, 1, 1e-16], b).rank == 3
    assert assert_as_numpy(on, a * 0, b).rank == 0
    for method in METHODS:
        assert assert_as_numpy(on, a * [1, 1, 1e-3, 1e-7], b, 1e-5, method=method).rank == 3
    assert assert_as_numpy(on, a, b, -1).rank == 4
    assert assert_as_numpy(on, np.arange(1.0, 10).reshape(3, 3), b[:3]).rank == 2


@pytest.mark.parametrize("size", [1e-290, 1e290])
def test_extreme_scales(on, size):
    a, b = matrices.gaussian((30, 4), "float64"), matrices.gaussian((30, 2), "float64", 1)
    x, large = np.linalg.lstsq(a, b)[0], on.put(a * size)
    for method in METHODS:
        found = gpusvd.lstsq(large, b * [1, size], method=method)
        np.testing.assert_allclose(on.get(found.x) * [size, 1], x, 1e-12)
    np.testing.assert_allclose(on.get(gpusvd.pinv(large)) * size, np.linalg.pinv(a), 0, 1e-14)
    assert float(gpusvd.cond(large[:4], "fro")) == pytest.approx(np.linalg.cond(a[:4], "fro"))
    assert int(gpusvd.matrix_rank(large)) == 4
    with pytest.raises(gpusvd.InputError, match="overflows"):
        gpusvd.lstsq(on.put(a * 1e-290), b * 1e290)


def test_lstsq_streams_to_a_card_and_notices_its_faults(card):
    a, b = matrices.gaussian((40_000, 20), "float64"), matrices.gaussian((40_000,), "float64", 1)
    x = np.linalg.lstsq(a, b)[0]
    for method in METHODS:
        found = gpusvd.lstsq(a, b, method=method, backend="cuda", memory="5MB")
        np.testing.assert_allclose(found.x, x, 1e-11)
        assert "streams" in found.report.reason
    fake_cupy.cards[0].wrong_factorizations = [1e-6] * 20
    found = gpusvd.lstsq(a, b, backend="cuda")
    assert found.report.backend == "cpu"
    np.testing.assert_allclose(found.s, np.linalg.svdvals(a), 1e-13)


@pytest.mark.parametrize("shape", [(30, 4), (4, 30), (2, 3, 5, 4), (0, 3), (2, 3, 0), (0, 2, 2)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_pinv_and_rank_are_numpys(on, shape, dtype):
    a = matrices.gaussian(shape, dtype)
    for options in ({}, {"rtol": None}, {"rtol": np.full(shape[:-2], 0.6)}):
        ours, theirs = on.get(gpusvd.pinv(on.put(a), **options)), np.linalg.pinv(a, **options)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, atol=100 * np.finfo(dtype).eps)
        if a.size:
            rank = gpusvd.matrix_rank(on.put(a), **options)
            rank = rank if on.backend == "cpu" else rank.get()
            np.testing.assert_array_equal(rank, np.linalg.matrix_rank(a, **options), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pinv_of_an_exactly_deficient_matrix(on, dtype):
    rng = np.random.default_rng(0)
    a = (rng.integers(-3, 4, (3000, 5)) @ rng.integers(-3, 4, (5, 30))).astype(dtype)
    for matrix in (a, a * np.tile([1, 256], 15).astype(dtype)):
        theirs = np.linalg.pinv(matrix.astype(float), 1e-12)
        atol = 1000 * np.finfo(dtype).eps * abs(theirs).max()
        np.testing.assert_allclose(on.get(gpusvd.pinv(on.put(matrix))), theirs, 0, atol)
    assert int(gpusvd.matrix_rank(on.put(a))) == 5


@pytest.mark.parametrize("shape", [(20, 484), (1479, 11)])
def test_pinv_does_not_invert_rounding(on, shape):
    inverse = on.get(gpusvd.pinv(on.put(np.ones(shape))))
    np.testing.assert_allclose(inverse, 1 / np.prod(shape), 1e-11)


def test_pinv_is_accurate_in_every_unit(on):
    plain, units = matrices.gaussian((2000, 20), "float64"), 2.0 ** np.arange(-20, 20, 2)
    truth = np.linalg.pinv(plain)
    tall, wide = (on.get(gpusvd.pinv(on.put(a))) for a in (plain * units, (plain * units).T))
    for ours in (tall, wide.T):
        np.testing.assert_allclose(ours * units[:, None], truth, 0, 100 * EPS * abs(truth).max())


def test_hermitian_reads_the_lower_triangle(on):
    a = matrices.gaussian((2, 5, 5), "complex128")
    whole = np.tril(a, -1) + np.tril(a, -1).mT.conj() + a.real * np.eye(5)
    found = gpusvd.svd(on.put(a), True, True, True)
    np.testing.assert_allclose(on.get(found.reconstruct()), whole, atol=1e-13)
    np.testing.assert_allclose(on.get(found.S), np.linalg.svdvals(whole), 1e-12)
    leading = gpusvd.svd(on.put(a[0]), compute_uv=False, hermitian=True, k=2)
    np.testing.assert_allclose(on.get(leading), np.linalg.svdvals(whole[0])[:2], 1e-12)
    inverse = gpusvd.pinv(on.put(a), None, True)
    np.testing.assert_allclose(on.get(inverse), np.linalg.inv(whole), atol=1e-11)
    assert int(gpusvd.matrix_rank(on.put(np.tril(np.ones((4, 4)))), None, True)) == 1


@pytest.mark.parametrize("p", [None, 2, -2, 1, -1, np.inf, -np.inf, "fro", "nuc"])
def test_cond(on, p):
    a = matrices.gaussian((3, 4, 4), "complex64")
    a[1] = 0
    ours = on.get(gpusvd.cond(on.put(a), p))
    np.testing.assert_allclose(ours[::2], np.linalg.cond(a[::2], p), 1e-5, strict=True)
    assert ours[1] == np.inf
    assert type(gpusvd.cond(a[0], p)) is np.float32


def test_cond_of_a_badly_scaled_matrix():
    a = matrices.gaussian((5, 5), "float64") * np.outer(*[np.logspace(0, -20, 5)] * 2)
    with mpmath.workdps(100):
        exact = mpmath.matrix(a)
        truth = float(mpmath.mnorm(exact, 1) * mpmath.mnorm(exact**-1, 1))
    assert gpusvd.cond(a, 1) == pytest.approx(truth, 1e-8)
    assert gpusvd.cond(np.ones((3, 3)), 1) == np.inf


def test_rank_of_vectors_and_with_a_tolerance():
    assert [gpusvd.matrix_rank(x) for x in (0, 3, [0, 0], [0, 1], np.zeros((0, 3)))] == [
        0,
        1,
        0,
        1,
        0,
    ]
    assert gpusvd.matrix_rank(np.diag([100, 3, 1]), 2) == 2
    assert list(gpusvd.matrix_rank(np.diag([100, 3, 1]), [0.5, 50])) == [3, 1]


@pytest.mark.parametrize("shape", [(6, 6), (6, 9), (3000, 30)])
def test_nan_is_refused_with_its_place(on, shape):
    a, b = np.ones(shape), np.ones(shape[0])
    a[4, 2] = np.nan
    calls = [gpusvd.pinv, gpusvd.cond, gpusvd.matrix_rank, lambda a: gpusvd.lstsq(a, b)]
    calls += [lambda a: gpusvd.low_rank(a, 1), lambda a: gpusvd.fit_subspace(a, 1)]
    calls += [gpusvd.eig, gpusvd.eigvals, lambda a: gpusvd.cond(a, 1)] * (shape == (6, 6))
    for call in calls:
        with pytest.raises(gpusvd.InputError, match="NaN at row 4, column 2"):
            call(on.put(a))
    with pytest.raises(gpusvd.InputError, match=r"b: .* NaN at row 4"):
        gpusvd.lstsq(on.put(np.ones(shape)), a[:, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: gpusvd.lstsq(a, [1, 2]), "Incompatible dimensions"),
        (lambda a: gpusvd.lstsq(a[None], [1, 2, 3]), "one matrix"),
        (lambda a: gpusvd.lstsq(a, [1, 2, 3], "small"), "rcond must be"),
        (lambda a: gpusvd.lstsq(a, [1, 2, 3], method="jacobi"), "method for lstsq"),
        (lambda a: gpusvd.lstsq(scipy.sparse.csr_array(a), [1, 2, 3]), "dense array"),
        (lambda a: gpusvd.pinv(a, 0.1, rtol=0.1), "both"),
        (lambda a: gpusvd.pinv(a, np.nan), "rcond must be"),
        (lambda a: gpusvd.pinv(np.stack([a, a]), [1, 2, 3]), "rcond has shape"),
        (lambda a: gpusvd.pinv(np.eye(2) * 1e-310), "overflows"),
        (lambda a: gpusvd.matrix_rank(a, 1, rtol=1), "both"),
        (lambda a: gpusvd.cond(a, 3), "p must be"),
        (lambda a: gpusvd.cond(a, 1), "square"),
        (lambda a: gpusvd.cond(a[:0]), "empty"),
        (lambda a: gpusvd.svd(a, hermitian=True), "square"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(gpusvd.InputError, match=message):
        call(np.ones((3, 2)))


def test_cond_beyond_the_reach_of_singular_values(on):
    a = np.stack([np.eye(60) - np.triu(np.ones((60, 60)), 1), np.eye(60)])
    np.testing.assert_allclose(on.get(gpusvd.cond(on.put(a), 1)), [60 * 2.0**59, 1])


def test_no_kind_of_pinv_inverts_rounding(on):
    np.testing.assert_allclose(on.get(gpusvd.pinv(on.put(np.ones((1, 5000, 7))))), 1 / 35_000)
    lower = on.put(np.tril(np.ones((100, 100))))
    np.testing.assert_allclose(on.get(gpusvd.pinv(lower, hermitian=True)), 1e-4)


def test_a_column_of_cancellation_counts_as_zero():
    x, z, y = np.random.default_rng(0).normal(size=(3, 200))
    assert gpusvd.lstsq(np.c_[np.ones(200), x, (z + 100) - 100 - z], y)[2] == 2


@pytest.mark.parametrize("p", [1, -np.inf, "fro"])
def test_cond_of_matrices_that_are_inverted_by_elimination(p):
    a = matrices.gaussian((2, 20, 20), "float64") * np.logspace(0, -20, 20)
    with mpmath.workdps(60):
        inverses = [np.array((mpmath.matrix(one) ** -1).tolist(), float) for one in a]
    truth = np.linalg.matrix_norm(a, ord=p) * np.linalg.matrix_norm(inverses, ord=p)
    np.testing.assert_allclose(gpusvd.cond(a, p), truth, 1e-9)
    a[1] = 1
    np.testing.assert_allclose(gpusvd.cond(a, p), [truth[0], np.inf], 1e-9)
    with pytest.raises(MemoryError):
        gpusvd.cond(a, p, memory=1000)
    # Elimination doubles the last column's entries at each step, and loses all their digits.
    growing = np.eye(70) - np.tril(np.ones((70, 70)), -1)
    growing[:, -1] = np.random.default_rng(0).uniform(0.5, 1, 70)
    q, r = np.linalg.qr(growing)
    truth = np.linalg.norm(growing, p) * np.linalg.norm(np.linalg.solve(r, q.T), p)
    assert gpusvd.cond(growing, p) == pytest.approx(truth, 1e-9)
