"""Decompositions of matrices, and what is built on them."""

from gpusvd.linalg.approximation import low_rank
from gpusvd.linalg.conditioning import cond, matrix_rank
from gpusvd.linalg.decompositions import eigh, eigvalsh, svd, svdvals
from gpusvd.linalg.eigen import eig, eigvals
from gpusvd.linalg.fitting import lstsq
from gpusvd.linalg.inverse import pinv
from gpusvd.linalg.results import EighResult, EigReport, EigResult, LowRank, LstsqResult, SVDResult
from gpusvd.linalg.subspace import Subspace, fit_subspace

__all__ = [
    "EigReport",
    "EigResult",
    "EighResult",
    "LowRank",
    "LstsqResult",
    "SVDResult",
    "Subspace",
    "cond",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "fit_subspace",
    "low_rank",
    "lstsq",
    "matrix_rank",
    "pinv",
    "svd",
    "svdvals",
]
