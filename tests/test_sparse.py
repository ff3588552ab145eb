"""Sparse matrices and operators, against dense LAPACK."""

import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn import decomposition

import gpusvd
from gpusvd.backends import sparse, sparse_sweep
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import leading_errors, standardised
from gpusvd.solvers import krylov
from tests.test_contract import assert_honest, assert_leading_values, assert_sign_rule, true_values

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"]
SHAPES = {"tall": (600, 70), "wide": (60, 400)}


@pytest.fixture(params=["scipy", "kernels"])
def products(request, monkeypatch):
    if request.param == "kernels":
        monkeypatch.setattr(sparse, "KERNEL_ENTRIES", 0)
        monkeypatch.setattr(sparse_sweep, "SLAB_ROWS", 128)
        monkeypatch.setattr(sparse_sweep, "CUT_ENTRIES", 1)
        monkeypatch.setattr(krylov, "WIDE_ENTRIES", 0)


def scattered(shape, dtype="float64"):
    """A dense array of mostly zeros, with empty rows and columns."""
    rng = np.random.default_rng(0)
    a = matrices.gaussian(shape, dtype) * (rng.random(shape) < 0.15)
    a *= np.linspace(0.2, 2, shape[1])
    a[::7], a[:, ::9] = 0, 0
    return a


def frozen(x):
    for name in ("data", "indices", "indptr"):
        getattr(x, name).flags.writeable = False
    return x


def assert_svd(x, a, k, **how):
    result = gpusvd.svd(x, k=k, **how)
    errors, truth = leading_errors(a, *result), true_values(a)
    assert errors.share_of_contract <= 1
    assert_leading_values(result.S, truth[:k], truth[0], "")
    assert_honest(result.report, errors, "")
    assert_sign_rule(result.Vh)


def assert_pca(x, a, k, scale, center=True, **how):
    model, b = gpusvd.pca(x, k, scale=scale, center=center, **how), standardised(a, center, scale)
    values, truth = model.singular_values, true_values(b)
    assert leading_errors(b, None, values, model.components).share_of_contract <= 1
    assert_leading_values(values, truth[:k], truth[0], "")
    shares = truth[:k] ** 2 / (truth**2).sum()
    np.testing.assert_allclose(model.explained_variance_ratio, shares, atol=1e-5)
    # The model keeps one double for each mean, so scores are as exact as the data's last bit.
    last_bit = np.spacing(abs(model.mean) / model.scale).max()
    atol = 30 * np.finfo(values.dtype).eps * abs(b).max() + 2 * last_bit
    np.testing.assert_allclose(model.transform(x), b @ model.components.conj().T, atol=atol, rtol=0)


def assert_eigh(x, a, k, which="largest", **how):
    w, v = gpusvd.eigh(x, k=k, which=which, **how)
    truth = np.linalg.eigvalsh(a.astype(np.result_type(a, float)))
    top = abs(truth).max()
    assert leading_errors(a, v, w, v.conj().T, top).share_of_contract <= 1
    assert_leading_values(w, truth[:k] if which == "smallest" else truth[-k:], top, "")


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("method", ["auto", "direct", "gram", "randomized", "jacobi"])
@pytest.mark.sampled(2)
def test_the_contract(products, method, shape, layout, dtype):
    a = scattered(shape, dtype)
    x = frozen(sp.csr_array(a).asformat(layout))
    for k in (1, 27, min(shape)):
        assert_svd(x, a, k, method=method)
        assert_pca(x, a, k, scale=k == 27, method=method)
    assert_pca(x, a, 3, scale=True, center=False, method=method)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("which", ["largest", "smallest"])
@pytest.mark.parametrize("method", ["auto", "randomized"])
def test_eigenpairs(products, method, which, dtype):
    a = scattered((150, 150), dtype)
    a += a.conj().T
    for x, k in ((sp.csr_array(a), 5), (sp.csc_array(a), 30), (sp.coo_array(a), 150)):
        assert_eigh(x, a, k, which, method=method)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", FORMATS)
def test_every_format_through_every_interface(layout, kind):
    a, make = scattered((90, 40)), getattr(sp, f"{layout}_{kind}")
    x = make(a)
    assert_svd(x, a, 4)
    assert_pca(x, a, 4, scale=True, method="randomized")
    assert_eigh(make(a.T @ a), a.T @ a, 4, method="randomized")
    for ours, theirs in (
        (gpusvd.PCA(3), decomposition.PCA(3)),
        (gpusvd.TruncatedSVD(3), decomposition.TruncatedSVD(3, algorithm="arpack")),
    ):
        np.testing.assert_allclose(
            abs(ours.fit_transform(x)), abs(theirs.fit_transform(a)), atol=1e-5
        )
        np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_)
        np.testing.assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


@pytest.mark.parametrize(
    ("dtype", "index"), [("bool", "int32"), ("uint8", "int32"), ("int64", "int64")]
)
def test_integers_and_wide_indices(products, dtype, index):
    a = abs(3 * scattered((300, 50))).astype(dtype)
    x = sp.csr_array(a)
    x.indices, x.indptr = x.indices.astype(index), x.indptr.astype(index)
    assert gpusvd.svdvals(x, k=1).dtype == "float64"
    assert_pca(frozen(x), a, 5, scale=True, method="randomized")


@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_unsorted_and_duplicate_entries(products, shape, kind, repeats):
    a = scattered(shape)
    x = kind(a)
    lines = np.repeat(np.arange(len(x.indptr) - 1), np.diff(x.indptr) * repeats)
    order = np.lexsort((np.random.default_rng(0).random(len(lines)), lines)) // repeats
    x = frozen(kind((x.data[order] / repeats, x.indices[order], x.indptr * repeats), shape))
    assert_pca(x, a, 5, scale=True, method="randomized")
    assert_svd(x, a, 5, method="gram")
    assert x.nnz == len(lines)


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e5), ("float64", 1e13)])
@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("method", ["gram", "randomized"])
def test_dense_columns_with_a_large_offset(products, method, shape, layout, dtype, offset):
    a = scattered(shape, dtype)
    a[:, 4] += offset
    a[:, 5] = 0.1
    assert_pca(sp.csr_array(a).asformat(layout), a, 6, scale=False, method=method)
    a[1:, 6] -= offset
    assert_pca(sp.csr_array(a).asformat(layout), a, 6, scale=True, method=method)


@pytest.mark.parametrize(("dtype", "size"), [("f8", 1e300), ("f8", 1e-300), ("f4", 1e35)])
def test_sizes_near_overflow_and_underflow(products, dtype, size):
    a = scattered((200, 40), dtype) * size
    assert_svd(sp.csr_array(a), a, 3, method="randomized")
    assert_pca(sp.csc_array(a), a, 3, scale=True, method="randomized")


@pytest.mark.parametrize("order", ["rows", "columns", "none"])
def test_coordinates_in_any_order(products, order):
    a = scattered((90, 40))
    i, j = a.nonzero()
    picks = np.argsort({"rows": i, "columns": j, "none": a[i, j]}[order])
    x = sp.coo_array((a[i, j][picks], (i[picks], j[picks])), a.shape)
    assert_pca(x, a, 4, scale=True, method="randomized")
    assert_svd(x.T, a.T, 4, method="gram")


def test_no_entries_at_all(products):
    x = sp.csr_array((300, 200))
    u, s, vh = gpusvd.svd(x, k=3, method="randomized")
    assert leading_errors(x.toarray(), u, s, vh).share_of_contract <= 1
    model = gpusvd.pca(x, 2, scale=True)
    for zeros in (s, model.transform(x), gpusvd.eigvalsh(x[:200], k=2)):
        assert not zeros.any()


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_long_sums_of_equal_terms(layout):
    sizes = np.array([900_000, 300_000, 100_000, *[10] * 2000])
    columns = np.repeat(np.arange(len(sizes), dtype="int32"), sizes)
    rows = np.arange(len(columns) + 1, dtype="int32")
    x = sp.csr_array((np.full(len(columns), 0.1, "float32"), columns, rows)).asformat(layout)
    np.testing.assert_allclose(gpusvd.svdvals(x, k=3), 0.1 * sizes[:3] ** 0.5, rtol=1e-5)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("shape", [(200_000, 8_000), (3_000, 60_000)])
def test_memory_stays_under_half_the_input(shape, layout):
    rng, length = np.random.default_rng(0), 6_000_000 // shape[0]
    columns = np.arange(length) * (shape[1] // length)
    columns = (columns + rng.integers(0, shape[1] // length, (shape[0], length))).astype("int32")
    values = rng.random(columns.shape, "float32")
    values *= 1 + 30 / (1 + np.float32(columns))
    bounds = np.arange(shape[0] + 1, dtype="int32") * length
    x = sp.csr_array((values.ravel(), columns.ravel(), bounds), shape).asformat(layout)
    gpusvd.pca(x, 9)  # loading the kernels is not part of it
    tracemalloc.start()
    try:
        model = gpusvd.pca(x, 10)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (values.nbytes + columns.nbytes) / 2 + model.components.nbytes


@pytest.mark.parametrize("shape", [(400_000, 40), (40, 400_000)])
@pytest.mark.parametrize("method", ["gram", "randomized"])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_the_budget_counts_many_empty_lines(shape, method, dtype):
    x = sp.random_array(shape, density=0.002, format="csr", dtype=dtype, rng=0)
    gpusvd.svd(x, k=2, method=method)
    budget = gpusvd.plan(x, k=2, method=method, memory="1GB").memory
    tracemalloc.start()
    gpusvd.svd(x, k=2, method=method, memory=budget)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert budget / 3 < peak < 1.1 * budget


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_nan_is_located(products, layout):
    a = scattered((60, 60))
    a[17, 5] = np.nan
    x, model = sp.csr_array(a).asformat(layout), gpusvd.pca(np.eye(60), 2)
    for call in (gpusvd.svd, gpusvd.eigh, gpusvd.pca):
        with pytest.raises(gpusvd.InputError, match="NaN at row 17, column 5"):
            call(x, k=2, method="randomized")
    with pytest.raises(gpusvd.InputError, match="NaN at row 17, column 5"):
        model.transform(x)


@pytest.mark.parametrize(("name", "value"), [("indices", 60), ("indices", -1), ("indptr", 10**6)])
def test_indices_out_of_range_are_refused(products, name, value):
    x = sp.csr_array(scattered((60, 60)))
    getattr(x, name)[30] = value
    with pytest.raises(gpusvd.InputError, match="damaged"):
        gpusvd.pca(x, 2)


def test_eigh_needs_symmetry_or_a_triangle(products):
    a = scattered((80, 80))
    for triangle in "LU":
        values = gpusvd.eigvalsh(sp.csr_array(a), triangle, k=3)
        np.testing.assert_allclose(values, np.linalg.eigvalsh(a, triangle)[-3:])
    a += a.T
    a[70, 3] += 1e-9
    with pytest.raises(gpusvd.InputError, match=r"not Hermitian.*\[3, 70\]"):
        gpusvd.eigh(sp.csr_array(a), k=3)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("method", ["auto", "direct", "randomized"])
def test_operators(method, shape, dtype):
    a = scattered(shape, dtype) * 1e-25
    for k in (2, 30, min(shape)):
        assert_svd(aslinearoperator(a), a, k, method=method)
    a = a[:60, :60] + a[:60, :60].conj().T
    assert_eigh(LinearOperator(a.shape, a.dot, dtype=dtype), a, 30, method=method)


def test_an_operator_written_for_flat_vectors():
    scales = np.arange(1.0, 3001) ** -0.5
    diagonal = LinearOperator((3000, 3000), lambda v: scales * v, lambda v: scales * v)
    np.testing.assert_allclose(gpusvd.svdvals(diagonal, k=4), scales[:4])
    running = LinearOperator((900, 900), lambda v: v.cumsum(-1), lambda v: v[::-1].cumsum(-1)[::-1])
    truth = np.linalg.svdvals(np.tri(900))[:4]
    np.testing.assert_allclose(gpusvd.svdvals(running, k=4, method="randomized"), truth)


EYE, UPPER = sp.eye_array(9), aslinearoperator(np.tri(9))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gpusvd.svd(EYE), "needs k="),
        (lambda: gpusvd.eigvalsh(UPPER), "needs k="),
        (lambda: gpusvd.svd(UPPER, k=2, backend="cuda"), "CPU only"),
        (lambda: gpusvd.svd(sp.coo_array(np.ones(3)), k=1), r"shape \(3,\)"),
        (lambda: gpusvd.pca(UPPER, 2), "svd and eigh only"),
        (lambda: gpusvd.eigh(UPPER, k=2), "operator is not Hermitian"),
        (lambda: gpusvd.eigh(UPPER, "L", k=2), "UPLO"),
        (lambda: gpusvd.svd(LinearOperator((900, 900), abs), k=2), "rmatvec"),
        (lambda: gpusvd.svd(UPPER * np.nan, k=2), "NaN"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises(gpusvd.InputError, match=message):
        call()


def test_the_plan_makes_no_dense_copy():
    for shape, k in (((100_000, 20_000), 50), ((20_000, 3_000), 400), ((1_000_000, 100), 100)):
        x = sp.random_array(shape, density=1e-4, rng=0)
        assert gpusvd.plan(x, "pca", k=k).memory < shape[0] * shape[1] * 8 / 4


def test_illc1850(data):
    x = scipy.io.mmread(data / "illc1850.mtx.gz", spmatrix=False)
    for k in (10, 712):
        assert_svd(x, x.toarray(), k)


@pytest.mark.parametrize("name", ["bcsstk13.mtx", "jagmesh7.mtx"])
@pytest.mark.parametrize("which", ["largest", "smallest"])
def test_symmetric_collections(data, name, which):
    x = scipy.io.mmread(data / name, spmatrix=False)
    assert_eigh(x, x.toarray(), 8, which)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("method", ["auto", "randomized"])
def test_single_cell_counts(data, method, scale):
    cells = scipy.io.mmread(data / "10x" / "matrix.mtx.gz", spmatrix=False).T
    assert_pca(cells, cells.toarray(), 20, scale, method=method)


@pytest.mark.parametrize("k", [1, 5])
def test_an_operator_may_return_one_buffer_again_and_again(k):
    diagonal, buffer = np.random.default_rng(0).standard_normal(500), np.empty(500)

    def times(vector):
        return np.multiply(diagonal, vector.ravel(), out=buffer)

    operator = LinearOperator((500, 500), times, times, dtype=float)
    np.testing.assert_allclose(gpusvd.svd(operator, k=k).S, np.sort(abs(diagonal))[::-1][:k])
    np.testing.assert_allclose(gpusvd.eigvalsh(operator, k=k), np.sort(diagonal)[-k:])
