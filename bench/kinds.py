"""Each kind of work on the CPU, as a case with its peers and its errors."""

from functools import cache, partial
from typing import Any

import numpy as np
import scipy.linalg

import gpusvd
from bench.case import Case, label
from gpusvd.arrays import Array
from gpusvd.comparison import peers
from gpusvd.comparison.accuracy import (
    Errors,
    centred_operator,
    full_errors,
    standardised,
    with_omissions,
)
from gpusvd.comparison.contestants import factors_of


def pca(x: Array, k: int, floor: float | None, *notes: str) -> Case:
    centred = cache(lambda: standardised(x) if isinstance(x, np.ndarray) else centred_operator(x))

    def errors(result: Any) -> Errors:
        return with_omissions(centred(), *factors_of(result))

    ours, peer = partial(gpusvd.pca, x, k, backend="cpu"), partial(peers.sklearn_pca, "auto", x, k)
    return Case(label(x, f"PCA k={k}", *notes), floor, ours, {"scikit-learn": peer}, errors)


def thin_svd(a: Array, floor: float | None, *notes: str) -> Case:
    others = {"NumPy": partial(peers.numpy_svd, a), "SciPy": partial(peers.scipy_svd, a)}
    ours = partial(gpusvd.svd, a, full_matrices=False, backend="cpu")
    return Case(label(a, "SVD", *notes), floor, ours, others, lambda usv: full_errors(a, *usv))


def full_svd(a: Array) -> Case:
    others = {
        "NumPy": partial(np.linalg.svd, a),
        "SciPy": partial(scipy.linalg.svd, a, check_finite=False),
    }
    ours = partial(gpusvd.svd, a, backend="cpu")
    return Case(label(a, "full SVD"), None, ours, others, lambda usv: full_errors(a, *usv))


def leading(a: Array, k: int, floor: float | None, *notes: str) -> Case:
    others = {name.upper(): partial(peers.scipy_svds, name, a, k) for name in ("arpack", "propack")}
    ours, name = partial(gpusvd.svd, a, k=k, backend="cpu"), label(a, f"top {k}", *notes)
    return Case(name, floor, ours, others, lambda usv: with_omissions(a, *usv))


def eigh(a: Array, floor: float | None, *notes: str) -> Case:
    def errors(pairs: Any) -> Errors:
        return full_errors(a, pairs[1], pairs[0], pairs[1].T)

    others = {
        "NumPy": partial(np.linalg.eigh, a),
        "SciPy evd": partial(scipy.linalg.eigh, a, driver="evd", check_finite=False),
    }
    ours = partial(gpusvd.eigh, a, backend="cpu")
    return Case(label(a, "eigh", *notes), floor, ours, others, errors)


def stacked_svd(a: Array, floor: float | None) -> Case:
    ours, others = partial(gpusvd.svd, a, backend="cpu"), {"NumPy": partial(np.linalg.svd, a)}
    return Case(label(a), floor, ours, others, lambda usv: _worst_of_some(a, *usv))


def stacked_eigh(a: Array, floor: float | None) -> Case:
    ours, others = partial(gpusvd.eigh, a, backend="cpu"), {"NumPy": partial(np.linalg.eigh, a)}
    return Case(
        label(a), floor, ours, others, lambda r: _worst_of_some(a, r[1], r[0], r[1].conj().mT)
    )


def jacobi(a: Array, floor: float, note: str) -> Case:
    ours = partial(gpusvd.svd, a, full_matrices=False, method="jacobi")
    others = {"gejsv": partial(_gejsv, a)}
    return Case(label(a, note), floor, ours, others, lambda usv: full_errors(a, *usv))


def _worst_of_some(*stacks: Array) -> Errors:
    """The errors of the worst of about 500 members, given A, U, S and Vh."""
    step = len(stacks[0]) // 500 + 1
    members = zip(*(stack[::step] for stack in stacks), strict=True)
    return max((full_errors(*member) for member in members), key=lambda e: e.share_of_contract)


def _gejsv(a: Array) -> Any:
    """LAPACK's Jacobi SVD, in its mode for scaled columns, which is accurate as ours is."""
    values, u, v, work, _, _ = scipy.linalg.get_lapack_funcs("gejsv", (a,))(a, joba=0)
    return u, values * (work[0] / work[1]), v.T
