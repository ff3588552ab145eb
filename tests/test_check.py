"""The check itself: each solver's output is corrupted, and must not be returned."""

import numpy as np
import pytest

import gpusvd
from gpusvd.backends import Cpu, jacobi, lapack
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import full_errors, leading_errors
from gpusvd.solvers import gram, krylov, randomized

SHAPE, K = (900, 60), 5


def wrong_value(values, vectors):
    return values * (1 + 1e-3 * (np.arange(len(values)) == 2)), vectors


def bad_vector(values, vectors):
    """Two vectors are turned in their plane, so they stay orthonormal."""
    vectors = vectors.copy()
    vectors[:, 2:4] = vectors[:, 2:4] @ [[0.96, 0.28], [-0.28, 0.96]]
    return values, vectors


def missed(values, vectors, place=0):
    """Every pair that is left is right."""
    return np.delete(values, place), np.delete(vectors, place, axis=1)


def missed_last(values, vectors):
    return missed(values, vectors, K - 1)


FAULTS = [wrong_value, bad_vector, missed, missed_last]


def corrupt(monkeypatch, owner, name, damage):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: damage(original(*args, **kwargs)))


def padded(fault, values, vectors):
    """The fault in a whole decomposition. A missed direction comes last, with the value zero."""
    found, basis = fault(values, vectors)
    if len(found) < len(values):
        lost = vectors[:, abs(basis.T @ vectors).max(axis=0) < 0.5]
        found, basis = np.append(found, 0), np.hstack([basis, lost])
    return found.astype(values.dtype), basis.astype(vectors.dtype)


def in_lapack(monkeypatch, fault):
    def svd(found):
        (s, u), (_, v) = (padded(fault, found[1], side) for side in (found[0], found[2].T))
        return u, s, v.T

    def eigh(found):
        w, v = padded(fault, found[0][::-1], found[1][:, ::-1])
        return w[::-1], v[:, ::-1]

    corrupt(monkeypatch, lapack, "svd", svd)
    corrupt(monkeypatch, lapack, "eigh", eigh)


def in_jacobi(monkeypatch, fault):
    def svd(found):
        (s, u), (_, v) = (padded(fault, found[1], side) for side in (found[0], found[2]))
        return u, s, v

    corrupt(monkeypatch, jacobi, "svd", svd)


def in_gram(monkeypatch, fault):
    def leading_pairs(operand, goal, matrix, solve=gram._leading_pairs):
        values, vectors = fault(*solve(operand, goal._replace(k=goal.k + 1), matrix))
        return values[: goal.k], vectors[:, : goal.k]

    monkeypatch.setattr(gram, "_leading_pairs", leading_pairs)


def in_iteration(monkeypatch, fault):
    def leading(search, count, *args, solve=krylov.Search.leading, **options):
        pairs = solve(search, count + 1, *args, **options)
        values, vectors = fault(pairs.values, pairs.vectors)
        rounding = pairs.rounding[:count]
        return pairs._replace(values=values[:count], vectors=vectors[:, :count], rounding=rounding)

    monkeypatch.setattr(krylov.Search, "leading", leading)


SABOTAGE = {"direct": in_lapack, "jacobi": in_jacobi, "gram": in_gram, "randomized": in_iteration}


def sample(task, dtype):
    values = matrices.spectrum("harmonic", SHAPE[1])
    if task == "eigh":
        return matrices.with_eigenvalues(values, dtype), values
    return matrices.with_singular_values(SHAPE, values, dtype), values


def leading(task, a, **how):
    """(U or None, values in descending order, Vh), and the report."""
    how["backend"] = "cpu"
    if task == "pca":
        model = gpusvd.pca(a, K, center=False, **how)
        return (None, model.singular_values, model.components), model.report
    if task == "svd":
        return (result := gpusvd.svd(a, k=K, **how)), result.report
    w, v = result = gpusvd.eigh(a, k=K, **how)
    return (v[:, ::-1], w[::-1], v[:, ::-1].T), result.report


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("task", "method"),
    [
        (task, name)
        for task in ("svd", "pca", "eigh")
        for name in SABOTAGE
        if task + name != "eighgram"
    ],
)
def test_a_fault_in_leading_values_is_refused_or_mended(monkeypatch, task, method, fault, dtype):
    a, truth = sample(task, dtype)
    SABOTAGE[method](monkeypatch, fault)
    # Within the right span, refinement can mend a fault. Nothing brings back a lost direction.
    if fault in (missed, missed_last) or method == "jacobi" or task == "eigh":
        with pytest.raises(gpusvd.ConvergenceError):
            leading(task, a, method=method)
        return
    try:
        found, _ = leading(task, a, method=method)
    except gpusvd.ConvergenceError:
        return
    assert leading_errors(a, *found).share_of_contract <= 1
    np.testing.assert_allclose(found[1], truth[:K], rtol=1e-5)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("method", ["direct", "jacobi"])
@pytest.mark.parametrize("solve", [gpusvd.svd, gpusvd.eigh])
def test_a_fault_in_a_whole_decomposition_is_not_returned(monkeypatch, solve, method, fault):
    SABOTAGE[method](monkeypatch, fault)
    a = sample("eigh", "float64")[0]
    # Where V still spans the space, the SVD is finished from it.
    if (solve, method) == (gpusvd.svd, "direct") and fault in (wrong_value, missed_last):
        assert full_errors(a, *solve(a, method=method, backend="cpu")).share_of_contract <= 1
        return
    with pytest.raises(gpusvd.ConvergenceError):
        solve(a, method=method, backend="cpu")


@pytest.mark.parametrize("place", [0, -1])
@pytest.mark.parametrize("solve", [gpusvd.svdvals, gpusvd.eigvalsh])
@pytest.mark.parametrize("members", [(), (3,)])
def test_a_wrong_value_without_vectors_is_refused(monkeypatch, solve, place, members):
    def damage(values):
        values[..., place] *= 1 + 1e-6
        return values

    for name in ("svd", "eigh"):
        corrupt(monkeypatch, lapack, name, damage)
    with pytest.raises(gpusvd.ConvergenceError):
        solve(np.tile(sample("eigh", "float64")[0], (*members, 1, 1)), method="direct")


def test_values_out_of_order_are_refused(monkeypatch):
    corrupt(
        monkeypatch, lapack, "svd", lambda f: (f[0][..., ::-1], f[1][..., ::-1], f[2][..., ::-1, :])
    )
    a = sample("svd", "float64")[0]
    for given in (a, np.stack([a, a])):
        with pytest.raises(gpusvd.ConvergenceError, match="out of order"):
            gpusvd.svd(given, k=K, method="direct", backend="cpu")


def test_the_next_route_finds_what_one_missed(monkeypatch):
    in_gram(monkeypatch, missed_last)
    a, truth = sample("pca", "float64")
    found, report = leading("pca", np.tile(a, (4, 1)) / 2)
    assert "left out" in report.abandoned[0].reason
    np.testing.assert_allclose(found[1], truth[:K])


def test_a_gram_matrix_that_is_too_large_to_factorize_is_probed(monkeypatch):
    monkeypatch.setattr(gram, "iterates", lambda *_: True)
    monkeypatch.setattr(gram, "LARGE", 0)
    in_gram(monkeypatch, missed_last)
    with pytest.raises(gpusvd.ConvergenceError, match="left out"):
        leading("pca", sample("pca", "float64")[0], method="gram")


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("shift", [0, -5])
@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_a_fault_in_a_part_of_the_eigenpairs_is_mended_by_the_whole(
    monkeypatch, fault, shift, dtype
):
    truth, wholes = matrices.spectrum("harmonic", 160) + shift, []

    def part(a, count, solve=lapack.largest_eigh):
        w, v = solve(a, count + 1)
        w, v = fault(w[::-1], v[:, ::-1]) if fault else (w[::-1], v[:, ::-1])
        return w[:count][::-1].astype(a.real.dtype), v[:, :count][:, ::-1].astype(a.dtype)

    monkeypatch.setattr(lapack, "largest_eigh", part)
    corrupt(monkeypatch, lapack, "eigh", lambda found: wholes.append(1) or found)
    w = gpusvd.eigvalsh(
        matrices.with_eigenvalues(truth, dtype), k=K, method="direct", backend="cpu"
    )
    np.testing.assert_allclose(w[::-1], truth[:K], rtol=1e-5)
    assert len(wholes) == (fault is not None)


def test_a_large_matrix_is_guarded_without_another_pass(monkeypatch):
    a, _ = sample("svd", "float32")
    passes = leading("svd", a, method="randomized")[1].passes
    monkeypatch.setattr(randomized, "LARGE_ENTRIES", 0)
    assert leading("svd", a, method="randomized")[1].passes == passes - randomized.GUARD_STEPS
    in_iteration(monkeypatch, missed)
    with pytest.raises(gpusvd.ConvergenceError, match="left out"):
        leading("svd", a, method="randomized")


def test_a_wrong_triangular_factor_is_refused(monkeypatch):
    corrupt(monkeypatch, Cpu, "triangular", lambda r: r + 1e-9 * np.eye(len(r)))
    with pytest.raises(gpusvd.ConvergenceError, match="triangular factor"):
        leading("pca", sample("pca", "float64")[0], method="direct")


def shifted(matrix):
    matrix += 1e-4 * matrix.diagonal().max()


def deflated(matrix):
    """The other eigenpairs stay exactly right."""
    values, vectors = np.linalg.eigh(matrix)
    matrix -= values[-1] * np.outer(vectors[:, -1], vectors[:, -1])


@pytest.mark.parametrize("task", ["svd", "pca"])
@pytest.mark.parametrize("fault", [shifted, deflated])
def test_a_wrong_gram_matrix_is_refused(monkeypatch, task, fault):
    def damage(result):
        if len(result[0]) == SHAPE[1]:
            fault(result[0])
        return result

    corrupt(monkeypatch, Cpu, "gram", damage)
    a, truth = sample(task, "float64")
    a = np.tile(a, (4, 1)) / 2
    with pytest.raises(gpusvd.ConvergenceError, match="gram on cpu"):
        leading(task, a, method="gram")
    found, report = leading(task, a)
    assert report.abandoned[0].method == "gram"
    np.testing.assert_allclose(found[1], truth[:K])
