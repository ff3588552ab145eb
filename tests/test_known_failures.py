"""Cases on which other libraries have been reported to fail."""

import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose

import gpusvd
from gpusvd.comparison.accuracy import full_errors

every_method = pytest.mark.parametrize("method", ["auto", "direct", "gram", "randomized", "jacobi"])


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def assert_orthonormal(rows):
    assert_allclose(rows @ rows.T, np.eye(len(rows)), atol=100 * np.finfo(rows.dtype).eps)


@every_method
def test_float32_with_an_offset(on, method):
    x = (normal(2000, 3) * [3, 2, 1] + 10_000).astype(np.float32)
    variances = on.get(gpusvd.PCA(method=method).fit(on.put(x)).explained_variance_)
    assert_allclose(variances, [9, 4, 1], 0.1)
    assert_allclose(variances, np.linalg.eigvalsh(np.cov(x.T.astype(float)))[::-1], 1e-5)


@every_method
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whitening_a_null_component(on, method, dtype):
    x, fresh = on.put(normal(12, 10).astype(dtype).reshape(2, 6, 10))
    fitted = gpusvd.PCA(6, whiten=True, method=method).fit(x)
    assert_allclose(on.get(fitted.transform(x)).std(axis=0, ddof=1), [1] * 5 + [0], atol=1e-4)
    assert abs(on.get(fitted.transform(fresh))).max() < 20


@every_method
def test_a_flat_spectrum(on, method):
    x = normal(600, 100)
    components = on.get(gpusvd.pca(on.put(x), 5, method=method).components)
    cosines = components @ np.linalg.svd(x - x.mean(axis=0), full_matrices=False).Vh[:5].T
    assert_allclose(abs(cosines), np.eye(5), atol=1e-4)


@every_method
@pytest.mark.parametrize("shape", [(80, 12), (12, 80)])
@pytest.mark.parametrize("name", ["PCA", "TruncatedSVD"])
def test_fit_transform_is_fit_and_transform(on, method, shape, name):
    x, make = on.put(normal(*shape) + 3), getattr(gpusvd, name)
    scores = on.get(make(4, method=method).fit_transform(x))
    assert (scores == on.get(make(4, method=method).fit(x).transform(x))).all()
    assert_allclose(scores, on.get(make(4, method="direct").fit_transform(x)), atol=1e-4)


@every_method
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ratios_stay_within_the_scaled_total(on, method, dtype):
    x = (normal(90, 7) * np.geomspace(1, 1e5, 7)).astype(dtype)
    for k in (2, 7):
        model = gpusvd.pca(on.put(x), k, scale=True, method=method)
        shares = on.get(model.explained_variance_ratio)
        assert_allclose(shares, np.linalg.eigvalsh(np.corrcoef(x.T))[::-1][:k] / 7, 1e-4)
        assert shares.sum() <= 1


@every_method
@pytest.mark.parametrize(
    "x",
    [
        np.full((9, 4), 2.5),
        np.zeros((9, 4)),
        np.zeros((4, 9)),
        normal(9, 1),
        normal(4, 9),
        np.eye(5),
    ],
    ids=["constant", "zero", "wide zero", "one column", "wide", "identity"],
)
def test_degenerate_data(on, method, x):
    k = min(x.shape)
    model = gpusvd.pca(on.put(x), k, scale=True, whiten=True, method=method)
    assert_orthonormal(on.get(model.components))
    found = on.get(model.transform(on.put(x)), model.explained_variance_ratio, model.correlations)
    assert all(np.isfinite(a).all() for a in found)
    for matrix in (x, x.T):
        u, s, vh = on.get(*gpusvd.svd(on.put(matrix), k=k, method=method))
        assert_orthonormal(u.T)
        assert_orthonormal(vh)
        assert_allclose(u * s @ vh, matrix, atol=1e-12)
    with pytest.raises(gpusvd.InputError, match="at least 2 rows"):
        gpusvd.pca(on.put(x[:1]), method=method)


@every_method
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_empty_and_constant_sparse_columns(on, method, layout):
    x = np.maximum(normal(70, 9) - 1, 0)
    x[:, 2], x[:, 5] = 0, 0.1
    matrix, how = sp.csr_array(x).asformat(layout), {"method": method, "backend": on.backend}
    model = gpusvd.pca(matrix, 3, scale=True, **how)
    exact = np.linalg.eigvalsh(np.corrcoef(np.delete(x, [2, 5], axis=1).T))[:-4:-1]
    assert_allclose(model.explained_variance, exact)
    assert_allclose(model.transform(matrix).var(axis=0, ddof=1), exact)


@every_method
@pytest.mark.parametrize("values", [[2] * 5 + [0] * 145, [5] * 40 + [*np.linspace(4, 1, 110)]])
def test_every_copy_of_a_repeated_value(on, method, values):
    k, basis = values.count(values[0]) + 1, np.linalg.qr(normal(150, 150)).Q
    a = on.put(basis * values @ basis.T)
    assert_allclose(on.get(gpusvd.svd(a, k=k, method=method).S), values[:k], atol=1e-8)
    if method != "gram":
        found = on.get(gpusvd.eigh(a, k=k, method=method).eigenvalues)
        assert_allclose(found[::-1], values[:k], atol=1e-8)


@every_method
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_placed(on, method, value, word):
    a = np.eye(40)
    a[7, 7] = value
    calls = [gpusvd.svd, gpusvd.svdvals, gpusvd.pca, *[gpusvd.eigh] * (method != "gram")]
    for call in calls:
        for k in (None, 2):
            with pytest.raises(gpusvd.InputError, match=f"{word} at row 7, column 7"):
                call(on.put(a), k=k, method=method)


@pytest.mark.parametrize("shape", [(9, 6), (6, 9), (3, 5, 5), (130, 120)])
def test_another_driver_takes_over_from_gesdd(monkeypatch, shape):
    a, real, used = normal(*shape), scipy.linalg.svd, []

    def failing(*arguments, lapack_driver="gesdd", **options):
        used.append(lapack_driver)
        if lapack_driver == "gesdd":
            raise np.linalg.LinAlgError("SVD did not converge")
        return real(*arguments, lapack_driver=lapack_driver, **options)

    monkeypatch.setattr(np.linalg, "svd", failing)
    monkeypatch.setattr(scipy.linalg, "svd", failing)
    monkeypatch.setattr("gpusvd.backends.split.svd", failing)
    assert_allclose(gpusvd.svd(a, method="direct").reconstruct(), a, atol=1e-12)
    assert list(dict.fromkeys(used)) == ["gesdd", "gesvd"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("k", [0, 1, 2, 4, None])
@pytest.mark.parametrize(("shape", "rank"), [((40, 6), 2), ((5, 9), 2), ((8, 4), 0)])
def test_the_score_of_rank_deficient_data(on, dtype, k, shape, rank):
    x = on.put((normal(shape[0], rank) @ normal(rank, shape[1])).astype(dtype))
    fitted = gpusvd.PCA(k).fit(x)
    assert np.isfinite([fitted.score(x), fitted.score(x + 1), fitted.noise_variance_]).all()
    assert np.isfinite(fitted.get_precision()).all()
    assert fitted.transform(x).shape == (shape[0], min(shape) if k is None else k)


@pytest.mark.parametrize("shape", [(60_000, 100), (100, 60_000)])
@pytest.mark.parametrize("mapped", [False, True])
def test_read_only_input_is_not_copied(tmp_path, shape, mapped):
    x = normal(*shape) + normal(shape[0], 3) @ normal(3, shape[1])
    np.save(tmp_path / "x.npy", x)
    given = np.load(tmp_path / "x.npy", mmap_mode="r" if mapped else None)
    given.flags.writeable = False

    def work():
        gpusvd.PCA(3, scale=True, whiten=True).fit(given).score(given)
        gpusvd.TruncatedSVD(3).fit_transform(given)
        gpusvd.svd(given, k=3)

    work()  # loading the kernels takes memory too
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2
    assert (given == x).all()


@pytest.mark.parametrize("method", ["gram", "randomized"])
def test_a_gap_in_a_wide_matrix_is_placed_as_the_caller_sees_it(method):
    a = normal(30, 400)
    a[7, 300] = a[20, 2] = np.nan
    with pytest.raises(gpusvd.InputError, match="NaN at row 7, column 300"):
        gpusvd.svd(a, k=2, method=method)


@pytest.mark.parametrize("order", "CF")
def test_scores_of_very_long_rows(order):
    x = np.asarray(normal(110, 20_000) + 1e4, np.float32, order)
    model = gpusvd.pca(x, 3, scale=True)
    truth = (x - model.mean) / model.scale @ model.components.T
    np.testing.assert_allclose(model.transform(x), truth, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("shape", [(3000, 30), (600, 70), (130, 260), (400, 200), (300, 300)])
@pytest.mark.parametrize("blocks", [[[1, 1], [1, 1]], [[1, 2], [3, 0.5]]])
def test_constant_blocks_meet_the_full_contract(blocks, shape, dtype):
    a = np.kron(blocks, np.ones((shape[0] // 2, shape[1] // 2))).astype(dtype)
    assert full_errors(a, *gpusvd.svd(a, full_matrices=False)).share_of_contract <= 1


@pytest.mark.parametrize("layout", [np.asarray, np.transpose, lambda x: x[:, ::2], "sparse"])
def test_any_true_byte_is_one(on, layout):
    """Pillow's 1-bit images hold 255, and NumPy reads that as 1."""
    ones = np.random.default_rng(0).random((300, 42)) < 0.4
    if layout == "sparse":
        x = scipy.sparse.csr_array(ones)
        x.data = (x.data * np.uint8(255)).view(bool)
    else:
        x, ones = layout((ones * np.uint8(255)).view(bool)), layout(ones)
    truth = np.linalg.svdvals(ones - ones.mean(axis=0))[:3]
    for method in ("gram", "randomized"):
        model = gpusvd.pca(x, 3, method=method, backend=on.backend)
        np.testing.assert_allclose(model.singular_values, truth, 1e-9)
    np.testing.assert_allclose(np.linalg.norm(model.transform(x), axis=0), truth, 1e-9)
