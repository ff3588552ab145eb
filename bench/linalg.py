"""The functions that are built on the decompositions, each beside NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpusvd
from bench import data
from bench.case import Builder, Case, cases, label
from gpusvd.arrays import Array
from gpusvd.comparison import matrices
from gpusvd.comparison.accuracy import Errors

LIMIT = 100 * float(np.finfo(np.float64).eps)
SHAPES = {
    "small": (20, 3),
    "tall": (200_000, 100),
    "narrow": (1_000_000, 10),
    "broad": (20_000, 512),
}
SQUARES = {"small": 3, "large": 600}
norm = np.linalg.norm


def _case(
    name: str,
    arguments: tuple[Any, ...],
    error: Callable[[Any], float],
    *notes: str,
    floor: float | None = None,
    peer: Callable[[], Any] | None = None,
) -> Case:
    """`error` measures a result in a way for which the contract allows 100ε."""

    def errors(result: Any) -> Errors:
        size = float(error(result))
        return Errors(size, 0.0, size / LIMIT)

    ours = partial(getattr(gpusvd, name), *arguments, backend="cpu")
    theirs = peer or partial(getattr(np.linalg, name), *arguments)
    return Case(label(arguments[0], name, *notes), floor, ours, {"NumPy": theirs}, errors)


def _matrix(size: str, spectrum: str, shrink: int) -> Array:
    rows, columns = SHAPES[size]
    return data.with_spectrum((max(rows // shrink, 20), max(columns // shrink, 3)), spectrum)


def lstsq(size: str, spectrum: str, shrink: int) -> Case:
    a = _matrix(size, spectrum, shrink)
    b = a.sum(axis=1) + matrices.gaussian(a.shape[:1], "float64", 1) * a.std()

    def error(result: Any) -> float:
        x, top = result[0], result[3][0]
        return norm((b - a @ x) @ a) / (top * (top * norm(x) + norm(b)))

    return _case("lstsq", (a, b), error, spectrum, floor=None if size == "small" else 2)


def pinv(size: str, spectrum: str, shrink: int) -> Case:
    a = _matrix(size, spectrum, shrink)

    def error(inverse: Array) -> float:
        return norm(inverse @ a - np.eye(a.shape[1])) / (norm(a) * norm(inverse))

    return _case("pinv", (a,), error, spectrum, floor=None if size == "small" else 2)


def eig(name: str, size: str, shrink: int) -> Case:
    a = matrices.gaussian((max(SQUARES[size] // shrink, 3),) * 2, "float64")

    def error(result: Any) -> float:
        if name == "eigvals":
            return abs((result**2).sum() - (a * a.T).sum()) / (2 * norm(a) ** 2)
        return norm(a @ result[1] - result[1] * result[0], axis=0).max() / norm(a)

    return _case(name, (a,), error)


def cond(size: str, shrink: int) -> Case:
    return _case("cond", (_matrix(size, "kappa-1e3", shrink),), lambda c: abs(1 / c - 1e-3))


def matrix_rank(size: str, shrink: int) -> Case:
    a = _matrix(size, "kappa-1e3", shrink)
    return _case("matrix_rank", (a,), lambda rank: abs(rank - a.shape[1]))


def low_rank(size: str, shrink: int) -> Case:
    rows, columns = (64, 64) if size == "small" else (4000 // shrink, 1000 // shrink)
    values, wanted = 0.9 ** np.arange(columns), 0.01
    a = matrices.with_singular_values((rows, columns), values, "float64")

    def rank_for(values: Array) -> int:
        return int((np.cumsum(values[::-1] ** 2) > (wanted * norm(values)) ** 2).sum())

    def cut_svd() -> Any:
        u, s, vh = np.linalg.svd(a, full_matrices=False)
        return u[:, : (rank := rank_for(s))], s[:rank], vh[:rank]

    def error(result: Any) -> float:
        u, s, vh = result
        return abs(norm(a - u * s @ vh) - norm(values[rank_for(values) :])) / norm(a)

    case = _case("low_rank", (a,), error, f"error={wanted}", peer=cut_svd)
    case.ours = partial(case.ours, error=wanted)
    return case


def fit_subspace(size: str, shrink: int) -> Case:
    shape = (20, 3) if size == "small" else (100_000 // shrink, 16, 3)
    points = matrices.gaussian(shape, "float64") * [1, 1, 0.01]

    def by_svd() -> Array:
        centred = points - points.mean(axis=-2, keepdims=True)
        return abs(centred @ np.linalg.svd(centred, full_matrices=False).Vh[..., 2, :, None])[
            ..., 0
        ]

    def error(result: Any) -> float:
        values = np.linalg.svdvals(points - points.mean(axis=-2, keepdims=True))
        lengths = norm(getattr(result, "distances", result), axis=-1)
        return (abs(lengths - values[..., 2]) / values[..., 0]).max()

    return _case("fit_subspace", (points, 2), error, "planes", peer=by_svd)


def _named(name: str, group: dict[str, Builder]) -> dict[str, Builder]:
    return {f"{name}-{choices}": build for choices, build in group.items()}


GROUPS = {
    "linalg": {
        **_named("lstsq", cases(lstsq, ("small", "narrow"), ("gaussian",))),
        **_named("lstsq", cases(lstsq, ("tall", "broad"), ("gaussian", "kappa-1e6"))),
        **_named("pinv", cases(pinv, ("small", "broad"), ("gaussian",))),
        **_named("pinv", cases(pinv, ("tall",), ("kappa-1e6",))),
        **cases(eig, ("eig", "eigvals"), tuple(SQUARES)),
        **_named("cond", cases(cond, ("small", "tall"))),
        **_named("matrix-rank", cases(matrix_rank, ("small", "tall"))),
        **_named("low-rank", cases(low_rank, ("small", "large"))),
        **_named("fit-subspace", cases(fit_subspace, ("small", "stack"))),
    }
}
