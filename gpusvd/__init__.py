"""Fast SVD, eigendecomposition and PCA on CPU and CUDA, with every answer checked."""

from typing import TYPE_CHECKING, Any

from numpy.linalg import LinAlgError

from gpusvd.analysis import PCAModel, load, pca
from gpusvd.dispatch import Plan, Report
from gpusvd.errors import BackendError, BackendWarning, ConvergenceError, InputError
from gpusvd.linalg import EighResult, SVDResult, eigh, eigvalsh, svd, svdvals
from gpusvd.planning import plan

if TYPE_CHECKING:
    from gpusvd.analysis.estimators import PCA, TruncatedSVD

__version__ = "0.1.0"
__all__ = [
    "PCA",
    "BackendError",
    "BackendWarning",
    "ConvergenceError",
    "EighResult",
    "InputError",
    "LinAlgError",
    "PCAModel",
    "Plan",
    "Report",
    "SVDResult",
    "TruncatedSVD",
    "eigh",
    "eigvalsh",
    "load",
    "pca",
    "plan",
    "svd",
    "svdvals",
]


def __getattr__(name: str) -> Any:
    if name in ("PCA", "TruncatedSVD"):
        from gpusvd.analysis import estimators

        return getattr(estimators, name)
    raise AttributeError(f"module 'gpusvd' has no attribute {name!r}")
