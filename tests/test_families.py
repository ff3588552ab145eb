"""LAPACK's families of matrices and its test ratios, also near overflow and underflow."""

from functools import cache
from itertools import cycle

import numpy as np
import pytest

import gpusvd
from bench import families
from bench.trial import Trial, judge

DTYPES = ["float32", "float64", "complex64", "complex128"]
SHAPES = [(40, 40), (130, 17), (9, 33), (1, 5)]
SVD_RATIO, EIGH_RATIO = 50, 60


def exponents(dtype):
    """Ordinary; a factor of ε from overflow and underflow; and where squares reach those."""
    most = families.extreme_exponent(np.dtype(dtype))
    return [0, most, -most, np.finfo(dtype).maxexp // 2, np.finfo(dtype).minexp // 2]


@cache
def member(family, shape, dtype, symmetric=False):
    return families.make(family, shape, np.dtype(dtype), np.random.default_rng(0), symmetric)


def cases(dtype, turn):
    """Each family at one shape and one scale. Other types and methods pair them otherwise."""
    turn += DTYPES.index(dtype)
    for i, family in enumerate(families.LAPACK):
        yield family, SHAPES[(i + turn) % 4], 2.0 ** exponents(dtype)[(i + 2 * turn) % 5]


def norm(a):
    return abs(a).sum(axis=0).max()


def wide(*arrays):
    return (a.astype(complex) for a in arrays)


def orthogonality_ratio(q, eps):
    return norm(q.conj().T @ q - np.eye(q.shape[1])) / (len(q) * eps)


def svd_ratio(a, u, s, vh, size):
    """The worst of the ratios for an SVD of a·size. Of a leading part, Uᴴ·A·V must be S."""
    assert (np.diff(s) <= 0).all()
    assert s[-1] >= 0
    eps, count = np.finfo(s.dtype).eps, len(s)
    (a, u, vh), s = wide(a, u, vh), s.astype(float) / size
    if count == min(a.shape):
        error = a - u[:, :count] * s @ vh[:count]
    else:
        error = u.conj().T @ a @ vh.conj().T - np.diag(s)
    residual = norm(error) / ((norm(a) or 1) * max(a.shape) * eps)
    return np.max([residual, orthogonality_ratio(u, eps), orthogonality_ratio(vh.T, eps)])


def eigh_ratio(a, w, v, size):
    assert (np.diff(w) >= 0).all()
    eps = np.finfo(w.dtype).eps
    (a, v), w = wide(a, v), w.astype(float) / size
    residual = norm(a - v * w @ v.conj().T) / ((norm(a) or 1) * len(a) * eps)
    return np.max([residual, orthogonality_ratio(v, eps)])


def values_ratio(alone, values):
    return abs(alone - values).max() / (abs(values).max() or 1) / np.finfo(values.dtype).eps


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("turn", "method"), list(enumerate(["direct", "gram", "randomized", "jacobi"]))
)
def test_svd(on, turn, method, dtype):
    for (family, shape, size), form in zip(cases(dtype, turn), cycle(["full", "thin", "leading"])):
        a = member(family, shape, dtype)
        given, k = on.put(a * size), min(3, *shape) if form == "leading" else None
        u, s, vh = on.get(*gpusvd.svd(given, form == "full", k=k, method=method))
        assert svd_ratio(a, u, s, vh, size) < SVD_RATIO, family
        if form == "thin":
            alone = on.get(gpusvd.svdvals(given, method=method))
            assert values_ratio(alone, s) < SVD_RATIO, family


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("turn", "method"), list(enumerate(["direct", "randomized", "jacobi"])))
def test_eigh(on, turn, method, dtype):
    for family, (_, side), size in cases(dtype, turn):
        a = member(family, (side, side), dtype, True)
        w, v = on.get(*gpusvd.eigh(on.put(a * size), method=method))
        assert eigh_ratio(a, w, v, size) < EIGH_RATIO, family
        alone = on.get(gpusvd.eigvalsh(on.put(a * size), method=method))
        assert values_ratio(alone, w) < EIGH_RATIO, family


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", ["direct", "jacobi"])
def test_every_family_at_every_scale_in_one_stack(on, method, dtype):
    pairs = [
        (member(family, (7, 7), dtype, True), 2.0**exponent)
        for family in families.LAPACK
        for exponent in exponents(dtype)
    ]
    stack = on.put(np.array([a * size for a, size in pairs]))
    svd, eigh = (on.get(*solve(stack, method=method)) for solve in (gpusvd.svd, gpusvd.eigh))
    for i, (a, size) in enumerate(pairs):
        assert svd_ratio(a, *(part[i] for part in svd), size) < SVD_RATIO
        assert eigh_ratio(a, *(part[i] for part in eigh), size) < EIGH_RATIO


@pytest.mark.parametrize(
    ("task", "shape", "k", "route"),
    [
        ("svd", (3000, 70), None, "gram"),
        ("svd", (130, 130), None, "direct"),
        ("pca", (66_000, 32), 3, "gram"),
        ("eigh", (420, 420), 2, "randomized"),
    ],
)
def test_default_calls_at_sizes_that_reach_the_fast_routes(monkeypatch, task, shape, k, route):
    monkeypatch.setenv("GPUSVD_BACKEND", "cpu")
    routes, dtypes = set(), cycle(DTYPES[:2])
    for i, (family, dtype) in enumerate(zip(families.LAPACK, dtypes, strict=False)):
        trial = Trial(task, "dense", shape, family, dtype, exponents(dtype)[i % 3], k=k)
        verdict = judge(trial)
        assert verdict.passed, trial
        routes.add(verdict.route)
    assert route in routes
