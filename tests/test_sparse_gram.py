"""AᵀA of a sparse matrix from the pairs of its entries, against long double arithmetic."""

import numpy as np
import pytest
import scipy.sparse as sp

import gpusvd
from gpusvd.backends import CPU, Block, sparse_gram
from gpusvd.backends.sparse import Sparse
from gpusvd.comparison import matrices
from gpusvd.operands.scaling import make_affine
from tests.test_sparse import assert_pca, frozen, products, scattered  # noqa: F401

pytestmark = pytest.mark.usefixtures("products")
EPS = np.finfo(float).eps


def unsorted(a):
    x = sp.csr_array(a[:, ::-1])
    return sp.csr_array((x.data, a.shape[1] - 1 - x.indices, x.indptr), a.shape)


def assert_gram(block, exact, limit):
    probes = matrices.gaussian((exact.shape[1], 4), "float64")
    assert sparse_gram.suits(block)
    gram, side = CPU.gram(block, probes)
    ones = np.ones((len(exact), 1)) if block.roots is None else block.roots
    for found, right in ((gram, exact), (side, np.hstack([exact @ probes, ones]))):
        truth = exact.T @ right
        assert abs(found - truth).max() <= limit * EPS * abs(truth).max()


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array, unsorted])
@pytest.mark.parametrize("kind", ["plain", "standardised", "weighted", "transposed"])
def test_each_term(layout, kind):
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
