"""The gram solver's further passes, which measure only the small values if those are few."""

import numpy as np
import pytest

import gpusvd
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import leading_errors
from gpusvd.operands import Operand
from gpusvd.solvers import refinement
from tests.test_check import corrupt
from tests.test_contract import assert_honest, assert_leading_values

SIZE, HEAD = 60, np.logspace(0, -2, 55)
ENDS = {
    "zeros": np.zeros(5),
    "graded": np.logspace(-5, -15, 5),
    "equal": np.full(5, 1e-9),
    "no gap": np.array([3e-3, 1e-3, 3e-4, 1e-4, 0]),
}


@pytest.fixture
def widths(monkeypatch):
    """How many vectors each second Gram matrix had. Small matrices count as long ones."""
    seen, original = [], Operand.gram_of_product
    monkeypatch.setattr(refinement, "LEAST_WORK", 0)
    monkeypatch.setattr(
        Operand, "gram_of_product", lambda *a: seen.append(a[1].shape[1]) or original(*a)
    )
    return seen


def assert_fits(on, values, k, dtype="float64"):
    a = matrices.with_singular_values((700, SIZE), values, dtype)
    model = gpusvd.pca(on.put(a), k, center=False, method="gram")
    found, components = on.get(model.singular_values, model.components)
    errors = leading_errors(a, None, found, components)
    assert errors.share_of_contract <= 1
    assert_leading_values(found, values[:k], 1, "")
    assert_honest(model.report, errors, "")


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize(("k", "dtype"), [(SIZE, "float64"), (SIZE, "complex128"), (59, "float64")])
def test_only_the_last_values_are_measured_again(on, widths, end, k, dtype):
    assert_fits(on, np.concatenate([HEAD, ENDS[end]]), k, dtype)
    assert all(width <= 6 for width in widths)
    assert widths or (end, k) == ("no gap", 59)


def test_many_small_values_are_measured_with_all_the_others(on, widths):
    assert_fits(on, np.logspace(0, -12, SIZE), SIZE)
    assert set(widths) == {SIZE}


def test_a_wrong_turn_is_seen(on, widths, monkeypatch):
    corrupt(monkeypatch, Operand, "normal_times", lambda images: images * 30)
    assert_fits(on, np.concatenate([HEAD, ENDS["zeros"]]), SIZE)
    assert widths[-1] == SIZE
