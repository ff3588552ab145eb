"""The polynomial filter, on meshes whose spectra are known."""

import numpy as np
import pytest
import scipy.sparse
from numpy.polynomial import Chebyshev

import gpusvd
from gpusvd.comparison.accuracy import leading_errors
from gpusvd.solvers import krylov
from gpusvd.solvers.chebyshev import LIFT, Filter, Scout
from tests.test_contract import assert_leading_values


def mesh(*sides):
    """A grid's Laplacian, and its eigenvalues in ascending order. A square has many twice."""
    lines = [
        scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)) for n in sides
    ]
    values = [4 * np.sin(np.arange(1, n + 1) * np.pi / (2 * n + 2)) ** 2 for n in sides]
    return scipy.sparse.kronsum(*lines, "csr"), np.sort(np.add.outer(*values).ravel())


@pytest.fixture
def filters(monkeypatch):
    used, of = [], Filter.of
    monkeypatch.setattr(Filter, "of", lambda self, apply: used.append(self) or of(self, apply))
    return used


def test_a_filter_is_a_chebyshev_polynomial():
    x, shape = np.linspace(-1.2, 7.5, 50), Filter(9, 3, 4)
    images = shape.of(lambda vectors: x[:, None] * vectors)(np.ones((50, 1)))[:, 0]
    np.testing.assert_allclose(images, Chebyshev.basis(9, [-1, 7])(x), atol=1e-12)
    beyond = abs(images) > np.cosh(LIFT)
    np.testing.assert_allclose(shape.sources(images[beyond]), x[beyond])
    for value, image in zip(x[beyond], images[beyond], strict=True):
        assert (abs(image - images) >= shape.least_slopes(image) * abs(value - x)).all()


@pytest.mark.parametrize("which", ["largest", "smallest", "magnitude"])
def test_a_filter_spans_the_far_end_though_it_was_only_glimpsed(which):
    values = np.linspace(-3, 5, 400)
    ordered = values[np.argsort(-krylov.merit(values, which))]
    scout = Scout(4, which, 4, 60, np.finfo(float).eps)
    scout.see(ordered[:-20], np.r_[np.zeros(379), 0.5])
    scout.see(ordered[:100], np.zeros(100))
    images = scout.filter(30).of(lambda v: ordered * v)(np.ones(400))
    assert (np.diff(krylov.merit(images[:5], which)) < 0).all()
    assert abs(images[3]) == pytest.approx(np.cosh(LIFT))
    assert abs(images[10:]).max() <= 1 + 1e-9


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize(("which", "k"), [("largest", 1), ("smallest", 6), ("magnitude", 9)])
def test_eigenpairs_of_a_mesh(filters, which, k, dtype):
    a, truth = mesh(60, 60)
    if which == "magnitude":  # both ends then count, but no value has a twin of the other sign
        a, truth = a - 4.001 * scipy.sparse.eye_array(3600), truth - 4.001
    w, v = gpusvd.eigh(a := a.astype(dtype), k=k, which=which)
    assert len(filters) == 1
    top, wanted = abs(truth).max(), truth[np.argsort(-krylov.merit(truth, which))[:k]]
    assert_leading_values(w, np.sort(wanted), top, which)
    assert leading_errors(a, v, w, v.conj().T, top=top).share_of_contract <= 1


def test_more_copies_than_the_block_is_wide(filters):
    a, truth = mesh(120, 2)
    w, _ = gpusvd.eigh(scipy.sparse.block_diag([a] * 7), k=9, method="randomized")
    assert filters
    np.testing.assert_allclose(w, np.repeat(truth, 7)[-9:], 1e-9)


@pytest.mark.parametrize("memory", [None, "1GB"])
def test_singular_values_are_filtered_unless_there_is_a_budget(filters, memory):
    a, truth = mesh(70, 50)
    found = gpusvd.svd(a, k=5, method="randomized", memory=memory)
    assert len(filters) == (memory is None)
    np.testing.assert_allclose(found.S, truth[::-1][:5], 1e-9)
    assert leading_errors(a, *found).share_of_contract <= 1


@pytest.mark.parametrize(("penalty", "shift"), [([1e8], 0), (range(999, 1099), 0), ([0], 1024)])
def test_a_bulk_that_is_a_sliver_of_the_range_takes_plain_steps(filters, penalty, shift):
    a = mesh(50, 50)[0] + scipy.sparse.diags_array(
        shift + np.r_[penalty, np.zeros(2500 - len(penalty))]
    )
    found = gpusvd.eigh(a, k=5, which="magnitude" if shift else "smallest", method="randomized")
    assert (filters, found.report.passes < 500) == ([], True)


def test_one_vector_keeps_a_useful_basis_where_memory_is_short(filters, monkeypatch):
    """As on a graph of over 20,000 nodes."""
    monkeypatch.setattr(krylov, "room_for", lambda *_: 0)
    a, truth = mesh(60, 50)
    found = gpusvd.eigh(a, k=1, which="smallest", method="randomized")
    assert found.eigenvalues == pytest.approx(truth[:1], 1e-9)
    assert found.report.passes < 60 * filters[0].degree
