"""Fast SVD, eigendecomposition and PCA on CPU and CUDA, with every answer checked."""

import importlib
from typing import TYPE_CHECKING, Any

from numpy.linalg import LinAlgError

from gpusvd.analysis import PCAModel, load, pca
from gpusvd.dispatch import Plan, Report
from gpusvd.errors import BackendError, BackendWarning, ConvergenceError, InputError
from gpusvd.linalg import (
    EighResult,
    EigReport,
    EigResult,
    LowRank,
    LstsqResult,
    Subspace,
    SVDResult,
    cond,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    fit_subspace,
    low_rank,
    lstsq,
    matrix_rank,
    pinv,
    svd,
    svdvals,
)
from gpusvd.planning import plan

if TYPE_CHECKING:
    from gpusvd.analysis.estimators import PCA, TruncatedSVD
    from gpusvd.comparison.contest import compare
    from gpusvd.comparison.results import Comparison

__version__ = "0.1.0"
__all__ = [
    "PCA",
    "BackendError",
    "BackendWarning",
    "Comparison",
    "ConvergenceError",
    "EigReport",
    "EigResult",
    "EighResult",
    "InputError",
    "LinAlgError",
    "LowRank",
    "LstsqResult",
    "PCAModel",
    "Plan",
    "Report",
    "SVDResult",
    "Subspace",
    "TruncatedSVD",
    "compare",
    "cond",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "fit_subspace",
    "load",
    "low_rank",
    "lstsq",
    "matrix_rank",
    "pca",
    "pinv",
    "plan",
    "svd",
    "svdvals",
]
# These are imported on first use, since they bring scikit-learn or psutil.
_LATER = {
    "PCA": "analysis.estimators",
    "TruncatedSVD": "analysis.estimators",
    "Comparison": "comparison.results",
    "compare": "comparison.contest",
}


def __getattr__(name: str) -> Any:
    if name in _LATER:
        return getattr(importlib.import_module(f"gpusvd.{_LATER[name]}"), name)
    raise AttributeError(f"module 'gpusvd' has no attribute {name!r}")
