"""AᵀA of a sparse matrix from the pairs of its entries, against long double arithmetic."""

import numpy as np
import pytest
import scipy.sparse as sp

import gpusvd
from gpusvd.arrays import slabs
from gpusvd.backends import CPU, Backend, Block, sparse_gram
from gpusvd.backends.sparse import Sparse
from gpusvd.comparison import matrices
from gpusvd.operands.scaling import make_affine
from tests.test_pacing import peak_of
from tests.test_sparse import assert_pca, frozen, products, scattered  # noqa: F401

pytestmark = pytest.mark.usefixtures("products")
EPS = np.finfo(float).eps


def unsorted(a):
    x = sp.csr_array(a[:, ::-1])
    return sp.csr_array((x.data, a.shape[1] - 1 - x.indices, x.indptr), a.shape)


def assert_gram(block, exact, limit):
    probes = matrices.gaussian((exact.shape[1], 4), "float64")
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Backend, "gram")  # so no dense slab can stand in
        patch.setattr(sparse_gram, "work_by_slabs", lambda *_: np.inf)
        gram, side = CPU.gram(block, probes)
    ones = np.ones((len(exact), 1)) if block.roots is None else block.roots
    for found, right in ((gram, exact), (side, np.hstack([exact @ probes, ones]))):
        truth = exact.T @ right
        assert abs(found - truth).max() <= limit * EPS * abs(truth).max()


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array, unsorted])
@pytest.mark.parametrize("kind", ["plain", "standardised", "weighted", "transposed"])
def test_each_term(monkeypatch, layout, kind):
    monkeypatch.setattr(sparse_gram, "parts", lambda x: slabs(len(x), 160))
    a = scattered((70, 300) if kind == "transposed" else (300, 70))
    if kind != "plain":
        a[:, 4:6] += 1e6 + matrices.gaussian((len(a), 2), "float64")
    mean, factor = a.mean(axis=0), np.linspace(0.5, 3, a.shape[1])
    block, exact = Block(Sparse(frozen(layout(a))), a.dtype), a.astype(np.longdouble)
    if kind != "plain":
        block = block._replace(affine=make_affine(CPU, mean, 0 * mean, factor))
        exact = (exact - mean) * factor
    if kind == "weighted":
        block = block._replace(roots=np.linspace(0.1, 2, len(a))[:, None])
        exact *= block.roots
    if kind == "transposed":
        block, exact = block.transposed(), exact.T
    assert_gram(block, exact, 30)


@pytest.mark.skipif(np.finfo(np.longdouble).eps == EPS, reason="needs a wider long double")
def test_long_sums_of_equal_terms():
    a = np.tile(0.1 * np.eye(2, 8) + 0.7 * np.eye(2, 8, 1), (50_000, 1))
    assert_gram(Block(Sparse(sp.csr_array(a)), a.dtype), a.astype(np.longdouble), 100)


@pytest.mark.parametrize("size", [2.0**-510, 2.0**510])
def test_entries_whose_products_leave_the_range(size):
    a = scattered((300, 40))
    found = gpusvd.svdvals(sp.csr_array(a * size), k=5, method="gram")
    np.testing.assert_allclose(found / size, np.linalg.svdvals(a)[:5], rtol=1e-9)


def test_a_share_of_one_hot_data_takes_one_pass():
    codes = np.random.default_rng(0).geometric(0.1, (20_000, 4)).clip(1, 50) - 1
    a = np.eye(50)[codes].reshape(len(codes), -1)
    model = gpusvd.pca(x := sp.csr_array(a), 0.9)
    assert (model.report.method, model.report.passes) == ("gram", 1)
    assert_pca(x, a, len(model.components), scale=False)


@pytest.mark.parametrize("method", ["auto", "gram"])
@pytest.mark.parametrize(("offset", "scale"), [(1e6, False), (1.7e9, True), (1e13, True)])
@pytest.mark.parametrize("light", [1e-12, 1e-20, 1e-30])
def test_a_column_whose_zeros_have_hardly_any_weight(method, offset, scale, light):
    a, weights = scattered((1000, 40)), np.tile([1, light], 500)
    a[::2, 1], a[1::2, 1] = offset + matrices.gaussian((500, 1), "float64")[:, 0], 0
    how = {"weights": weights, "scale": scale}
    model, dense = gpusvd.pca(sp.csr_array(a), 5, method=method, **how), gpusvd.pca(a, 5, **how)
    w, x = weights.astype(np.longdouble), a[:, 1].astype(np.longdouble) - offset
    variance = w @ (x - w @ x / w.sum()) ** 2 / (w.sum() - w @ w / w.sum())
    np.testing.assert_allclose(model.scale[1], float(variance) ** 0.5 if scale else 1, rtol=1e-10)
    np.testing.assert_allclose(model.singular_values, dense.singular_values, rtol=1e-9)
    np.testing.assert_allclose(model.components, dense.components, atol=1e-4)


@pytest.mark.parametrize("products", ["scipy"], indirect=True)  # the usual sizes
@pytest.mark.parametrize("method", ["gram", "randomized"])
def test_mostly_empty_rows_take_little_memory(method):
    x = sp.random_array((600_000, 30), density=0.002, rng=0, format="csr")
    assert peak_of(lambda: gpusvd.pca(x, 3, method=method, backend="cpu")) < 50 * x.shape[0]
