"""SciPy's and CuPy's sparse matrices on a card."""

import importlib

import numpy as np
import pytest
import scipy.sparse as sp

import gpusvd
from gpusvd.backends import cuda
from gpusvd.comparison.accuracy import leading_errors, standardised
from tests.cuda.support import assert_pca, assert_same_vectors, host
from tests.fake_cupy import counts
from tests.test_contract import assert_leading_values, true_values
from tests.test_sparse import SHAPES, scattered


def on_card(x, layout="csr"):
    return getattr(importlib.import_module("cupyx.scipy.sparse"), f"{layout}_matrix")(x)


@pytest.fixture(params=["scipy csr", "scipy csc", "cupy csr", "cupy csc", "cupy coo"])
def make(request, gpu):
    library, layout = request.param.split()
    if library == "scipy":
        return lambda a: sp.csr_array(a).asformat(layout)
    return lambda a: on_card(sp.csr_matrix(a), layout)


def assert_svd(x, a, k, **how):
    result = gpusvd.svd(x, k=k, backend="cuda", **how)
    assert result.report.backend == "cuda"
    assert (cuda.card_of(result.U) is None) == sp.issparse(x)
    (u, s, vh), truth = host(*result), true_values(a)
    assert leading_errors(a, u, s, vh).share_of_contract <= 1
    assert_leading_values(s, truth[:k], truth[0], "")
    return vh


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("method", ["direct", "gram", "randomized"])
@pytest.mark.sampled(3)
def test_the_contract_and_the_cpus_results(make, method, shape, dtype):
    a = scattered(shape, dtype)
    x = make(a)
    assert_same_vectors(assert_svd(x, a, 3, method=method), gpusvd.svd(a, k=3, backend="cpu").Vh)
    assert_svd(x, a, min(shape), method=method)
    for center, scale in ((True, False), (True, True), (False, True)):
        model = gpusvd.pca(x, 3, center=center, scale=scale, method=method, backend="cuda")
        assert_pca(model, a, scale, center)
        scores, components = host(model.transform(x), model.components)
        truth = standardised(a, center, scale) @ components.conj().T
        np.testing.assert_allclose(scores, truth, atol=300 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e5), ("float64", 1e13)])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("method", ["gram", "randomized"])
def test_dense_columns_with_a_large_offset(make, method, shape, dtype, offset):
    a = scattered(shape, dtype)
    a[:, 4] += offset
    a[:, 5] = 0.1
    for scale in (False, True):
        assert_pca(gpusvd.pca(make(a), 3, scale=scale, method=method, backend="cuda"), a, scale)


@pytest.mark.parametrize(
    ("dtype", "size"), [("f8", 1e300), ("f8", 1e-300), ("f4", 1e35), ("f4", 0)]
)
def test_extreme_sizes_and_no_entries(make, dtype, size):
    a = scattered((200, 40), dtype) * size
    for method in ("randomized", "gram"):
        assert_svd(make(a), a, 3, method=method)
    model = gpusvd.pca(make(a), 3, scale=True, backend="cuda", method="randomized")
    truth = true_values(standardised(a, scale=True))
    assert_leading_values(*host(model.singular_values), truth[:3], truth[0], "")


def test_dense_slabs_under_a_budget(make):
    a = scattered((9_000, 30), "float32")
    assert_pca(gpusvd.pca(make(a), 3, method="gram", backend="cuda", memory="12MB"), a)


def test_one_hot_rows_are_refined_in_slabs(make):
    a = np.eye(20)[np.random.default_rng(0).integers(0, 20, 30_000)]
    model = gpusvd.pca(make(a), backend="cuda", method="gram", memory="5MB")
    assert model.report.passes > 1
    truth = true_values(standardised(a))
    assert_leading_values(*host(model.singular_values), truth, truth[0], "")


def test_long_vectors_go_fewer_at_a_time_under_a_budget(make):
    a = scattered((20_000, 100), "float32")
    model = gpusvd.pca(make(a), 3, method="randomized", backend="cuda", memory="15MB")
    assert not model.report.abandoned
    assert_pca(model, a)


def test_eigenpairs_and_triangles(make):
    a = scattered((150, 150))
    w = gpusvd.eigvalsh(make(a), "U", k=3, backend="cuda", method="randomized")
    assert (cuda.card_of(w) is None) == sp.issparse(make(a))
    np.testing.assert_allclose(*host(w), np.linalg.eigvalsh(a, "U")[-3:])
    a += a.T
    w, _ = host(*gpusvd.eigh(make(a), k=3, which="smallest", backend="cuda"))
    np.testing.assert_allclose(w, np.linalg.eigvalsh(a)[:3])
    a[70, 3] += 1e-9
    with pytest.raises(gpusvd.InputError, match=r"not Hermitian.*\[3, 70\]"):
        gpusvd.eigh(make(a), k=3, backend="cuda")


def test_estimators_and_the_cpu_backend(make):
    a = scattered((90, 40))
    for kind in (gpusvd.PCA, gpusvd.TruncatedSVD):
        for backend in ("cuda", "cpu"):
            ours, dense = kind(3, backend=backend), kind(3, backend="cpu")
            scores = ours.fit_transform(make(a))
            assert ours.report_.backend == backend
            np.testing.assert_allclose(*host(scores), dense.fit_transform(a), atol=1e-4)
            np.testing.assert_allclose(*host(ours.explained_variance_), dense.explained_variance_)


def test_nan_is_located(make):
    a = scattered((60, 60))
    a[17, 5] = np.nan
    for call in (gpusvd.svd, gpusvd.eigh, gpusvd.pca):
        with pytest.raises(gpusvd.InputError, match="NaN at row 17, column 5"):
            call(make(a), k=2, method="randomized", backend="cuda")


def test_unsorted_and_duplicate_entries_are_left_as_they_are(gpu):
    a = scattered((90, 40))
    x = sp.csr_array(a[:, ::-1])
    parts = (np.repeat(x.data / 2, 2), np.repeat(39 - x.indices, 2), 2 * x.indptr)
    there = tuple(map(gpu.asarray, parts))
    x = importlib.import_module("cupyx.scipy.sparse").csr_matrix(there, shape=a.shape)
    assert_pca(gpusvd.pca(x, 3, scale=True, method="randomized"), a, scale=True)
    for now, before in zip((x.data, x.indices, x.indptr), parts, strict=True):
        np.testing.assert_array_equal(now.get(), before)


@pytest.mark.parametrize(("name", "value"), [("indices", 60), ("indices", -1), ("indptr", 10**6)])
def test_indices_out_of_range_are_refused(gpu, name, value):
    x = on_card(sp.csr_matrix(scattered((60, 60))))
    getattr(x, name)[30] = value
    with pytest.raises(gpusvd.InputError, match="damaged"):
        gpusvd.pca(x, 2)


def test_long_sums_of_equal_terms(gpu):
    sizes = np.array([90_000, 30_000, 10_000, *[10] * 200])
    columns = np.repeat(np.arange(len(sizes), dtype="int32"), sizes)
    x = sp.csr_array((np.full(len(columns), 0.1, "f4"), columns, np.arange(len(columns) + 1)))
    values = gpusvd.svdvals(x, k=3, backend="cuda", method="randomized")
    np.testing.assert_allclose(values, 0.1 * sizes[:3] ** 0.5, rtol=1e-6)


def test_it_crosses_once_narrow_is_never_filled_in_and_steps_do_not_wait(card):
    x = (sp.random_array((20_000, 3_000), density=0.01, rng=0, format="csr") * 99).astype("u1")
    report = gpusvd.pca(x, 5, scale=True, backend="cuda").report
    assert report.method == "randomized"
    assert counts["sparse products"] >= 2 * (report.passes - 1) > 30
    assert counts["uploaded"] < 1.6 * (x.data.nbytes + x.indices.nbytes + x.indptr.nbytes)
    assert counts["syncs"] < 35 + 2 * report.passes
    assert card.peak < 20_000 * 3_000 * 8 / 8
    assert card.used == 0
