"""One call, judged from the matrix with NumPy alone."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import gpusvd
from bench import extended, families
from gpusvd.arrays import Array
from gpusvd.comparison.accuracy import (
    allowed_residual,
    full_errors,
    leading_errors,
    standardised,
)

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "gaps": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "backwards": lambda x: np.ascontiguousarray(x[..., ::-1, ::-1])[..., ::-1, ::-1],
}
SPARSE = {"csr": scipy.sparse.csr_array, "csc": scipy.sparse.csc_array}
WEIGHTS = {
    "counts": lambda rng, rows: 1.0 + rng.integers(5, size=rows),
    "relative": lambda rng, rows: rng.lognormal(0, 2, rows),
}
# A stack repeats this many matrices, and the last copy of each is judged.
JUDGED_MEMBERS = 11
# A reported residual may be this many times below the true one, beyond the judge's own rounding.
MOST_UNDERSTATED = 8
JUDGE_ROUNDING = 16 * np.finfo(float).eps


class Trial(NamedTuple):
    """A call, described so that it can be run again."""

    task: str  # "svd", "eigh" or "pca"
    storage: str  # "dense", "csr", "csc", "stack", "file" or "batches"
    shape: tuple[int, int]
    family: str
    dtype: str
    #: The data is multiplied by two to this power.
    exponent: int = 0
    layout: str = "rows"
    k: int | None = None
    vectors: bool = True
    full_matrices: bool = False
    which: str = "largest"
    offset: float = 0
    scale: bool = False
    weights: str | None = None
    members: int = 1
    seed: int = 0
    method: str = "auto"


class Verdict(NamedTuple):
    """How a call did."""

    route: str
    #: The worst error over what the contract allows it.
    share: float
    #: The true residual over the reported one.
    understated: float = 0
    #: The share that this call may take: above 1 for a whole decomposition by LAPACK.
    allowed: float = 1

    @property
    def passed(self) -> bool:
        """Whether the result is inside the contract, and its report honest."""
        return self.share <= self.allowed and self.understated <= MOST_UNDERSTATED


def judge(trial: Trial) -> Verdict:
    """Make the data, make the call, and measure the result."""
    rng = np.random.default_rng(trial.seed)
    stack = np.array([_member(trial, rng) for _ in range(min(trial.members, JUDGED_MEMBERS))])
    stack = np.resize(stack, (trial.members, *trial.shape))
    weights = WEIGHTS[trial.weights](rng, trial.shape[0]) if trial.weights else None
    with tempfile.TemporaryDirectory() as folder:
        given, how = _stored(trial, stack, Path(folder))
        result = _call(trial, given, weights, {"method": trial.method, **how})
    # A power of two, so that the judge can square the data without changing a digit of it.
    gain = 2.0**-trial.exponent
    stack = stack[-JUDGED_MEMBERS:].astype(np.result_type(stack, np.float64)) * gain
    if trial.task == "pca":
        a, gain = _standardised(stack[0], trial, weights), 1 if trial.scale else gain
        values = result.singular_values * result.singular_values.dtype.type(gain)
        return _verdict(trial, [(a, None, values, result.components)], result.report)
    u, s, vh = (_as_stack(trial, part) for part in _factors(trial, result))
    s = s * s.dtype.type(gain)
    return _verdict(trial, list(zip(stack, u, s, vh, strict=True)), getattr(result, "report", None))


def _member(trial: Trial, rng: np.random.Generator) -> Array:
    dtype = np.dtype(trial.dtype)
    a = families.make(trial.family, trial.shape, dtype, rng, trial.task == "eigh")
    # A sparse matrix stays sparse but for a few columns.
    shifted = rng.random(trial.shape[1]) < (0.1 if trial.storage in SPARSE else 1)
    offsets = trial.offset * rng.uniform(-1, 1, trial.shape[1]) * shifted
    return ((a + offsets) * 2.0**trial.exponent).astype(dtype)


def _stored(trial: Trial, stack: Array, folder: Path) -> tuple[Any, dict[str, Any]]:
    """The input, and the memory budget that makes a file stream."""
    a = LAYOUTS[trial.layout](stack if trial.storage == "stack" else stack[0])
    a.flags.writeable = False
    if trial.storage in SPARSE:
        return SPARSE[trial.storage](a), {}
    if trial.storage == "batches":
        return iter(np.array_split(a, min(len(a), 7))), {}
    if trial.storage == "file":
        np.save(folder / "a.npy", a)
        return folder / "a.npy", {"memory": 2 * a.nbytes}
    return a, {}


def _call(trial: Trial, a: Any, weights: Array | None, how: dict[str, Any]) -> Any:
    if trial.task == "pca":
        return gpusvd.pca(a, trial.k, scale=trial.scale, weights=weights, **how)
    if trial.task == "svd":
        return gpusvd.svd(a, trial.full_matrices, trial.vectors, k=trial.k, **how)
    solve = gpusvd.eigh if trial.vectors else gpusvd.eigvalsh
    return solve(a, k=trial.k, which=trial.which, **how)


def _factors(trial: Trial, result: Any) -> tuple[Any, Array, Any]:
    if not trial.vectors:
        return None, result, None
    return result if trial.task == "svd" else (result[1], result[0], result[1].conj().mT)


def _as_stack(trial: Trial, part: Array | None) -> Any:
    if part is None:
        return [None] * min(trial.members, JUDGED_MEMBERS)
    return part[-JUDGED_MEMBERS:] if trial.storage == "stack" else part[None]


def _standardised(x: Array, trial: Trial, weights: Array | None) -> Array:
    """The matrix whose singular values a model reports."""
    if weights is None:
        return standardised(x, scale=trial.scale)
    w, x = weights.astype(np.longdouble), extended.widened(x)
    x = x - x[0]
    a = (x - w @ x / w.sum()) * np.sqrt(w)[:, None]
    if trial.weights == "counts":
        count = w.sum()
    else:
        count = len(w)
        a *= np.sqrt((count - 1) / (w.sum() - w @ w / w.sum()))
    if trial.scale:
        deviations = np.sqrt((abs(a) ** 2).sum(axis=0) / (count - 1))
        a /= np.where(deviations > 0, deviations, 1)
    return a.astype(complex if a.dtype.kind == "c" else float)


def _verdict(trial: Trial, members: list[tuple[Any, ...]], report: Any) -> Verdict:
    """The verdict in double precision, or in extended precision if that was against the call."""
    quick = _measured(trial, members, report, False)
    return quick if quick.passed else _measured(trial, members, report, True)


def _measured(trial: Trial, members: list[tuple[Any, ...]], report: Any, exact: bool) -> Verdict:
    share, residual = np.max([_errors(trial, exact, *member) for member in members], axis=0)
    if report is None:
        return Verdict("values only", share)
    by_lapack = report.method == "direct" and trial.k is None and trial.task != "pca"
    allowed = max(1, max(trial.shape) / 2) if by_lapack else 1
    return Verdict(report.method, share, (residual - JUDGE_ROUNDING) / report.residual, allowed)


def _errors(trial: Trial, exact: bool, a: Array, u: Any, s: Array, vh: Any) -> tuple[float, float]:
    """The worst share of the contract, and the residual as a report would give it."""
    if exact:
        truth = extended.true_values(a, trial.task == "eigh")
    else:
        truth = np.linalg.eigvalsh(a) if trial.task == "eigh" else np.linalg.svdvals(a)
    top, is_whole = abs(truth).max() or 1, trial.k is None and trial.task != "pca"
    if is_whole:
        limit = 100 * np.finfo(s.dtype).eps * (np.linalg.norm(truth / top) or 1)
        wrong = abs(s - truth).max() / top / limit
    else:
        found, truth = _comparable(trial, s, truth)
        wrong = (abs(found - truth) / top / allowed_residual(truth / top, s.dtype)).max()
    if vh is None:
        return wrong, 0
    leading = extended.leading_errors if exact else leading_errors
    errors = full_errors(a, u, s, vh) if is_whole else leading(a, u, s, vh, top)
    return np.max([wrong, errors.share_of_contract]), errors.residual


def _comparable(trial: Trial, found: Array, truth: Array) -> tuple[Array, Array]:
    """The values found and the true ones that were asked for, in the same order."""
    count = trial.k or len(truth)
    if trial.task != "eigh" or trial.which == "smallest":
        return found, truth[:count]
    if trial.which == "magnitude":
        found, truth = np.sort(abs(found)), np.sort(abs(truth))
    return found, truth[-count:]
