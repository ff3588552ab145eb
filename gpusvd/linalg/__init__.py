"""Decompositions of matrices."""

from gpusvd.linalg.decompositions import eigh, eigvalsh, svd, svdvals
from gpusvd.linalg.results import EighResult, SVDResult

__all__ = ["EighResult", "SVDResult", "eigh", "eigvalsh", "svd", "svdvals"]
