"""The PCA model, its file, and the estimators."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
from sklearn.datasets import load_wine

import gpusvd
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import leading_errors, standardised

METHODS = ["direct", "gram", "randomized"]
WINE = load_wine(as_frame=True).data


@pytest.mark.parametrize("method", METHODS)
def test_wine(on, method):
    model = gpusvd.pca(on.put(WINE.to_numpy()), 0.89, scale=True, method=method)
    shares, components = on.get(model.explained_variance_ratio, model.components)
    assert (100 * shares[:2]).round(1).tolist() == [36.2, 19.2]
    assert (len(shares), round(100 * shares.sum(), 1)) == (7, 89.3)
    peer = sklearn.decomposition.PCA(7, svd_solver="full").fit(standardised(WINE, scale=True))
    np.testing.assert_allclose(components, peer.components_, atol=1e-9)
    np.testing.assert_allclose(on.get(model.explained_variance), peer.explained_variance_)
    np.testing.assert_allclose(on.get(model.scale), WINE.std(ddof=1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e4), ("float64", 1e13)])
def test_a_large_offset_costs_no_digits(on, method, dtype, offset):
    x = (matrices.gaussian((20_000, 3), "float64") * [3, 2, 1] + offset).astype(dtype)
    model = gpusvd.pca(on.put(x), method=method)
    variances, mean, components = on.get(model.explained_variance, model.mean, model.components)
    exact = np.linalg.svd(standardised(x), compute_uv=False) ** 2 / 19_999
    np.testing.assert_allclose(variances, exact, rtol=100 * np.finfo(dtype).eps)
    assert (variances.dtype, mean.dtype) == (dtype, "float64")
    scores = on.get(model.transform(on.put(x)))
    assert scores.dtype == dtype
    np.testing.assert_allclose(scores, (x - mean) @ components.T, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("center", [True, False])
def test_whitening_and_inverse(on, dtype, center):
    x = matrices.gaussian((200, 6), dtype) * np.arange(1, 7) + 5
    model = gpusvd.pca(on.put(x), center=center, scale=True, whiten=True)
    scores = model.transform(on.put(x))
    host = on.get(scores)
    np.testing.assert_allclose(host.conj().T @ host / 199, np.eye(6), atol=1e-9)
    np.testing.assert_allclose(on.get(model.inverse_transform(scores)), x, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_whitening_leaves_a_null_component_at_zero(on, method):
    x = on.put(matrices.gaussian((6, 10), "float64"))
    scores = on.get(gpusvd.pca(x, 6, whiten=True, method=method).transform(x))
    np.testing.assert_allclose(scores.std(axis=0, ddof=1), [1, 1, 1, 1, 1, 0], atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_constant_columns_and_wild_units(on, method):
    plain = matrices.gaussian((500, 4), "float64")
    x = np.column_stack([plain * [1e-200, 1, 1e200, 1e-9], np.full(500, 0.1)])
    model = gpusvd.pca(on.put(x), scale=True, method=method)
    exact = np.linalg.eigvalsh(np.corrcoef(plain.T))[::-1]
    np.testing.assert_allclose(on.get(model.explained_variance), [*exact, 0], atol=1e-12)
    assert on.get(model.scale)[4] == 1


def test_whitening_keeps_real_components_in_small_units(on):
    x = on.put(matrices.gaussian((5000, 4), "float32") * np.float32([3e6, 1, 1, 0]))
    scores = on.get(gpusvd.pca(x, whiten=True).transform(x))
    np.testing.assert_allclose(scores.std(axis=0, ddof=1), [1, 1, 1, 0], atol=1e-3)


def test_a_fraction_of_a_large_matrix_grows_k_or_hands_over(monkeypatch):
    # With the narrower block of other CPUs, the flat spectrum is given up on before k grows.
    monkeypatch.setattr("gpusvd.dispatch.pacing._has_wide_vectors", lambda: True)
    x = matrices.with_singular_values((2000, 2000), 0.98 ** np.arange(300), "float32")
    model = gpusvd.pca(x, 0.9, center=False, backend="cpu")
    assert (model.report.method, len(model.components)) == ("randomized", 57)  # 0.98**114 < 0.1
    flat = gpusvd.pca(matrices.gaussian((2000, 1500), "float32"), 0.9, backend="cpu")
    guess = int(flat.report.abandoned[0].reason.split("needs about ")[1].split()[0])
    assert 0.5 < guess / len(flat.components) < 2
    assert flat.explained_variance_ratio[:-1].sum() < 0.9 <= flat.explained_variance_ratio.sum()


def test_arrow_tables_are_matched_by_name():
    import pyarrow as pa

    x = np.random.default_rng(0).standard_normal((30, 3))
    table = pa.table(list(x.T), names=["a", "b", "c"])
    model = gpusvd.pca(table, 2)
    assert model.features == ("a", "b", "c")
    np.testing.assert_allclose(model.transform(table.select([2, 0, 1])), model.transform(x))
    indexed = pa.Table.from_pandas(table.to_pandas().set_axis(np.arange(30) ** 2))
    np.testing.assert_allclose(gpusvd.pca(indexed, 2).transform(indexed), model.transform(x))


def test_data_frames_are_matched_by_name():
    model = gpusvd.pca(WINE, 2)
    assert model.features == tuple(WINE.columns)
    shuffled = WINE[WINE.columns[::-1]].assign(note="text")
    np.testing.assert_allclose(model.transform(shuffled), model.transform(WINE.to_numpy()))
    with pytest.raises(gpusvd.InputError, match="no column 'hue'"):
        model.transform(WINE.drop(columns="hue"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gpusvd.pca([[1, 2]]), "at least 2 rows"),
        (lambda: gpusvd.pca(np.ones((2, 3, 4))), "rows and columns"),
        (lambda: gpusvd.pca(np.arange(9)[:, None] + 2**60), "subtract an offset"),
        (lambda: gpusvd.pca(WINE, 14), "from 1 to 13"),
        (lambda: gpusvd.pca(WINE, 1.0), "fraction between 0 and 1"),
        (lambda: gpusvd.pca(WINE.assign(kind="red")), "column 'kind'"),
        (lambda: gpusvd.pca(pd.DataFrame({"n": [1, None, 3]}, dtype="Int64")), "row 1, column 'n'"),
        (lambda: gpusvd.pca(WINE).transform(np.ones((2, 5))), "13 features"),
        (lambda: gpusvd.pca(WINE).transform(WINE.assign(hue=np.inf)), "infinity.*'hue'"),
        (lambda: gpusvd.pca(WINE, 2).inverse_transform(np.ones((2, 5))), "2 components"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(gpusvd.InputError, match=message):
        call()


@pytest.mark.parametrize("method", ["gram", "randomized"])
@pytest.mark.parametrize(
    ("shape", "dtype", "order"),
    [
        ((100_000, 400), "float32", "C"),
        ((100_000, 400), "uint8", "F"),
        ((400, 100_000), "f8", "C"),
        ((200, 100_000), "float32", "F"),
    ],
)
@pytest.mark.sampled(2)
def test_no_copy_of_the_input(method, shape, dtype, order):
    rng = np.random.default_rng(0)
    x = (rng.random((shape[0], 3), "f4") @ rng.random((3, shape[1]), "f4") * 80).astype(
        dtype, order
    )
    gpusvd.pca(x, 2, method=method, backend="cpu")  # the compiler allocates too
    tracemalloc.start()
    try:
        gpusvd.pca(x, 2, method=method, backend="cpu").transform(x)
        gpusvd.svd(x, k=2, method=method, backend="cpu")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 2


def test_large_float16_data_gives_the_result_of_its_float32_copy():
    x = (np.random.default_rng(0).standard_normal((30_000, 75)) / np.arange(1, 76) + 3).astype("f2")
    half, single = (gpusvd.pca(a, 4, backend="cpu") for a in (x, x.astype("f4")))
    np.testing.assert_allclose(half.components, single.components, atol=1e-5)
    np.testing.assert_allclose(half.transform(x), single.transform(x.astype("f4")), atol=1e-4)
    x[12_345, 7] = np.inf
    with pytest.raises(gpusvd.InputError, match="row 12345, column 7"):
        gpusvd.pca(x, 4, backend="cpu")


@pytest.mark.parametrize("order", "CF")
def test_the_columns_of_a_large_wide_matrix_keep_their_own_means_and_scales(order):
    columns = np.arange(1.0, 70_002)
    x = np.asarray(np.random.default_rng(0).random((31, len(columns))) * columns, order=order)
    model = gpusvd.pca(x, 2, scale=True, backend="cpu")
    np.testing.assert_allclose(model.mean, x.mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(model.scale, x.std(axis=0, ddof=1), rtol=1e-13)


def test_a_saved_model_loads_on_the_host(on, tmp_path):
    x = on.put(WINE.to_numpy(np.float32))
    model = gpusvd.pca(x, 3, scale=True, whiten=True)
    model.save(tmp_path / "wine")
    loaded = gpusvd.load(tmp_path / "wine")
    assert (loaded.report, loaded.n_samples, loaded.features) == (model.report, 178, None)
    np.testing.assert_array_equal(loaded.components, on.get(model.components))
    np.testing.assert_array_equal(on.get(loaded.transform(x)), on.get(model.transform(x)))


def test_format_version_1_opens(request):
    model = gpusvd.load(request.path.parent / "fixtures" / "model-v1.npz")
    assert (model.features, model.n_samples) == (("a", "b"), 3)
    np.testing.assert_allclose(model.components, [[0.6, 0.8]])
    np.testing.assert_allclose(model.transform([[6, 8]]), [[1]])


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    def disk_full(stream, **_):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    gpusvd.pca(WINE, 2).save(tmp_path / "model.npz")
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match=r"No space.*model\.npz"):
        gpusvd.pca(WINE, 3).save(tmp_path / "model.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]
    assert len(gpusvd.load(tmp_path / "model.npz").components) == 2


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "model.npz"
    gpusvd.pca(WINE, 2).save(path)
    whole = path.read_bytes()
    with np.load(path) as stored:
        arrays = dict(stored)
    newer = json.dumps({**json.loads(str(arrays["header"])), "version": 2})
    for write, message in [
        (lambda: path.write_bytes(whole[:-40]), "damaged"),
        (lambda: np.savez(path, x=np.ones(3)), "not a gpusvd model"),
        (lambda: np.savez(path, **{**arrays, "mean": np.ones(2)}), "do not fit"),
        (lambda: np.savez(path, **{**arrays, "mean": np.array([object()])}), "allow_pickle"),
        (lambda: np.savez(path, **{**arrays, "header": newer}), "version 2; upgrade"),
    ]:
        write()
        with pytest.raises(gpusvd.InputError, match=message):
            gpusvd.load(path)


@pytest.mark.parametrize(
    ("name", "exact"), [("PCA", {}), ("TruncatedSVD", {"algorithm": "arpack"})]
)
def test_estimators_match_scikit_learn(on, name, exact):
    x = WINE.to_numpy()
    ours, peer = getattr(gpusvd, name)(3), getattr(sklearn.decomposition, name)(3, **exact)
    scores = ours.fit_transform(on.put(x))
    np.testing.assert_allclose(on.get(scores), peer.fit_transform(x), atol=1e-6)
    for attribute in (
        "components_",
        "singular_values_",
        "explained_variance_",
        "explained_variance_ratio_",
    ):
        np.testing.assert_allclose(
            on.get(getattr(ours, attribute)), getattr(peer, attribute), atol=1e-8
        )
    restored = peer.inverse_transform(on.get(scores))
    np.testing.assert_allclose(on.get(ours.inverse_transform(scores)), restored, atol=1e-6)


def test_estimators_keep_column_names():
    fitted = gpusvd.PCA(2, scale=True).set_output(transform="pandas").fit(WINE)
    assert list(fitted.transform(WINE).columns) == ["pca0", "pca1"]
    assert fitted.model_.features == tuple(WINE.columns)


def test_a_deviation_whose_inverse_just_overflows_is_refused_as_such():
    x = np.array([[0, 1], [0, 2], [0, 3], [2.0**-1023, 5]])
    with pytest.raises(gpusvd.InputError, match="too little to scale"):
        gpusvd.pca(x, 1, scale=True)


@pytest.mark.parametrize("shape", [(901, 40), (40, 901)])
@pytest.mark.parametrize(("center", "scale"), [(True, False), (True, True), (False, True)])
@pytest.mark.parametrize("dtype", ["uint8", "bool"])
def test_bytes_are_centred_and_scaled_after_their_exact_sums(on, shape, center, scale, dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(256, size=shape).astype("uint8").astype(dtype)
    x[:, 0], x[:, 1:4], x[7, 1] = x[0, 0], rng.random((shape[0], 3)) < [0, 0.5, 0.97], 1
    model = gpusvd.pca(on.put(x), 30, center=center, scale=scale, method="gram")
    a = standardised(x, center, scale)
    values, components = on.get(model.singular_values, model.components)
    np.testing.assert_allclose(values, np.linalg.svdvals(a)[:30], 1e-10)
    assert leading_errors(a, None, values, components).residual < 1e-13
    assert model.report.passes <= (2 if shape[0] > shape[1] else 5)
