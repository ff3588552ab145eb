"""Calling conventions, layouts, extreme scales and bad input."""

import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusvd
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import full_errors, leading_errors

SMALL = [[1, 2, 2], [4, 5, 9], [7, 8, 10]]
METHODS = ["direct", "gram", "randomized", "jacobi"]
LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(np.repeat(a, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda a: a.astype(">f8"),
}


@pytest.mark.parametrize("method", METHODS)
def test_known_singular_values(method):
    exact = [float(s) for s in mpmath.svd_r(mpmath.matrix(SMALL), compute_uv=False)]
    values = gpusvd.svd(SMALL, method=method).S
    np.testing.assert_allclose(values, [18.45494908, 1.76319494, 0.5531709], atol=5e-9)
    np.testing.assert_allclose(values, exact, rtol=1e-13)


def test_results_unpack_pickle_and_report():
    result = pickle.loads(pickle.dumps(gpusvd.svd(SMALL)))
    u, s, vh = result
    assert (u is result.U, s is result.S, vh is result.Vh) == (True, True, True)
    assert (result.report.backend, result.report.method) == ("cpu", "direct")
    assert 0 < result.report.residual < 1e-14
    w, v = pairs = gpusvd.eigh([[2, 1], [1, 2]])
    assert (w is pairs.eigenvalues, v is pairs.eigenvectors) == (True, True)


@pytest.mark.parametrize(
    "shape", [(0, 3), (3, 0), (0, 0), (0, 3, 2), (2, 0, 4), (2, 3, 12, 4), (1, 1)]
)
@pytest.mark.parametrize("full", [True, False])
def test_shapes_are_numpys(on, shape, full):
    a = matrices.gaussian(shape, "float32")
    ours, theirs = on.get(*gpusvd.svd(on.put(a), full)), np.linalg.svd(a, full)
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
    np.testing.assert_allclose(ours[1], theirs.S, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(60, 9), (9, 60), (1, 5), (5, 1)])
def test_full_matrices_by_every_method(on, method, shape):
    a = matrices.gaussian(shape, "complex128")
    u, s, vh = on.get(*gpusvd.svd(on.put(a), method=method))
    assert (u.shape, vh.shape) == ((shape[0],) * 2, (shape[1],) * 2)
    assert full_errors(a, u, s, vh).share_of_contract <= 1


def test_stack_with_zero_and_badly_scaled_members(on):
    a = matrices.gaussian((4, 12, 12), "float64") * np.array([1, 0, 1e300, 1e-300])[:, None, None]
    for member, *factors in zip(a, *on.get(*gpusvd.svd(on.put(a))), strict=True):
        assert full_errors(member, *factors).share_of_contract <= 1
    a = a + a.swapaxes(1, 2)
    w, v = on.get(*gpusvd.eigh(on.put(a), k=3, which="magnitude"))
    np.testing.assert_allclose(np.sort(abs(w)), np.sort(abs(np.linalg.eigvalsh(a)))[:, -3:])
    np.testing.assert_allclose(a[0] @ v[0], v[0] * w[0], atol=1e-13)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(301, 43), (43, 301)])
def test_layout_and_backend_change_nothing(on, method, layout, shape):
    a = matrices.with_singular_values(shape, matrices.spectrum("harmonic", 43), "float64") + 0.01
    stored = LAYOUTS[layout](a)
    stored.flags.writeable = False
    how = {"method": method, "backend": on.backend}
    expected = gpusvd.svd(a, k=4, method="direct", backend="cpu")
    for ours, theirs in zip(gpusvd.svd(stored, k=4, **how), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    components = gpusvd.pca(a, 4, scale=True, method="direct", backend="cpu").components
    np.testing.assert_allclose(
        gpusvd.pca(stored, 4, scale=True, **how).components, components, atol=1e-5
    )
    np.testing.assert_array_equal(stored, a)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int64", "float16"])
def test_other_types(on, method, dtype):
    a = np.random.default_rng(0).integers(-300, 300, (900, 21))
    a = a > 0 if dtype == "bool" else a.astype(dtype)
    values = on.get(gpusvd.svdvals(on.put(a), k=3, method=method))
    assert values.dtype == ("float32" if dtype == "float16" else "float64")
    truth = np.linalg.svd(a.astype(float), compute_uv=False)[:3]
    np.testing.assert_allclose(values, truth, rtol=1e-5 if dtype == "float16" else 1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("dtype", "size"), [("f8", 1e292), ("f8", 1e-292), ("f4", 1e31), ("c8", 1e-31)]
)
def test_sizes_near_overflow_and_underflow(on, method, dtype, size):
    a = matrices.with_singular_values((90, 30), matrices.spectrum("even", 30) * size, dtype)
    thin = on.get(*gpusvd.svd(on.put(a), False, method=method))
    assert full_errors(a, *thin).share_of_contract <= 1
    leading = on.get(*gpusvd.svd(on.put(a), k=3, method=method))
    assert leading_errors(a, *leading).share_of_contract <= 1


def test_a_result_that_overflows_is_refused():
    with pytest.raises(gpusvd.InputError, match="too large"):
        gpusvd.svd(np.full((4, 4), 3e38, np.float32))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_nan_and_infinity_are_located(on, method, bad, word, shape):
    a = matrices.gaussian(shape, "float32")
    a[17, 5] = bad
    for call in (gpusvd.svd, gpusvd.pca):
        with pytest.raises(np.linalg.LinAlgError, match=f"{word} at row 17, column 5"):
            call(on.put(a), k=2, method=method)


def test_nan_in_a_stack_and_in_eigh(on):
    a = np.ones((3, 4, 4))
    a[2, 1, 0] = np.nan
    for call in (gpusvd.svd, gpusvd.eigh):
        with pytest.raises(gpusvd.InputError, match=r"row 1, column 0 of matrix \[2\]"):
            call(on.put(a))


def test_eigh_refuses_only_real_asymmetry(on):
    x = matrices.gaussian((300, 300), "float64")
    a = (x * np.arange(300)) @ x.T
    assert (a != a.T).any()
    np.testing.assert_allclose(on.get(gpusvd.eigvalsh(on.put(a))), np.linalg.eigvalsh(a), atol=1e-8)
    a[250, 3] += 1e-4
    with pytest.raises(np.linalg.LinAlgError, match=r"not Hermitian.*\[3, 250\].*eig"):
        gpusvd.eigh(on.put(a))


@pytest.mark.parametrize("triangle", "LU")
@pytest.mark.parametrize("shape", [(300, 300), (2, 140, 140)])
def test_a_large_triangle_is_mirrored_in_tiles(triangle, shape):
    a = matrices.gaussian(shape, "complex128")
    expected = np.linalg.eigvalsh(a, triangle)
    a[..., (-1, 0)[triangle == "L"], (0, -1)[triangle == "L"]] = np.nan
    np.testing.assert_allclose(gpusvd.eigvalsh(a, triangle), expected, atol=1e-11)


@pytest.mark.parametrize("count", [(), (3,), (9000,)])
@pytest.mark.parametrize(("triangle", "row", "column"), [("L", 2, 1), ("U", 1, 2)])
def test_a_bad_entry_is_named_in_the_triangle_that_is_read(on, count, triangle, row, column):
    a = np.ones((*count, 3, 3))
    a[..., row, column] = np.inf
    with pytest.raises(gpusvd.InputError, match=f"row {row}, column {column}"):
        gpusvd.eigh(on.put(a), triangle)


@pytest.mark.parametrize("triangle", "LU")
def test_eigh_reads_one_triangle(on, triangle):
    a = matrices.gaussian((7, 7), "complex128")
    expected = np.linalg.eigvalsh(a, triangle)
    a[(0, 6) if triangle == "L" else (6, 0)] = np.nan
    np.testing.assert_allclose(on.get(gpusvd.eigvalsh(on.put(a), triangle)), expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_near_tie_goes_to_the_first_entry(on, method):
    a = np.outer([1.0, 2, 3], [-1, 1 + 1e-12, 0.5])
    vh = on.get(gpusvd.svd(on.put(a), k=1, method=method).Vh)
    np.testing.assert_allclose(vh, [[2 / 3, -2 / 3, -1 / 3]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gpusvd.svd([1, 2]), "expected a matrix"),
        (lambda: gpusvd.svd([[1, 2], [3]]), "rectangular"),
        (lambda: gpusvd.svd([["a"]]), "type <U1"),
        (lambda: gpusvd.svd(np.ma.masked_equal(SMALL, 2)), "masked"),
        (lambda: gpusvd.svd(SMALL, k=4), "from 1 to 3"),
        (lambda: gpusvd.svd(SMALL, k=1.5), "whole number"),
        (lambda: gpusvd.svd(SMALL, method="fast"), "randomized"),
        (lambda: gpusvd.svd(SMALL, backend="tpu"), "'tpu'"),
        (lambda: gpusvd.svd(SMALL, tol=-1), "tol"),
        (lambda: gpusvd.svd(SMALL, seed=-1), "seed"),
        (lambda: gpusvd.svd(SMALL, memory="lots"), "2GB"),
        (lambda: gpusvd.eigh([np.eye(2)], method="gram"), "method for eigh"),
        (lambda: gpusvd.eigh(np.ones((2, 3))), "square"),
        (lambda: gpusvd.eigh(np.eye(2), method="gram"), "method for eigh"),
        (lambda: gpusvd.eigh(np.eye(2), "X"), "UPLO"),
        (lambda: gpusvd.eigh(np.eye(2), which="LM"), "magnitude"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises(gpusvd.InputError, match=message):
        call()


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="methd"):
        gpusvd.svd(SMALL, methd="gram")


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    spectrum=st.sampled_from(list(matrices.SPECTRA)),
    dtype=st.sampled_from("fdFD"),
    method=st.sampled_from(METHODS),
    k=st.integers(1, 70),
)
def test_any_small_shape(shape, spectrum, dtype, method, k):
    a = matrices.with_singular_values(shape, matrices.spectrum(spectrum, min(shape)), dtype)
    assert leading_errors(a, *gpusvd.svd(a, k=min(k, *shape), method=method)).share_of_contract <= 1
