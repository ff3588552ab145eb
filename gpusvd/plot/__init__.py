"""Figures of a PCA. Each takes Matplotlib axes as `ax`, or makes some, and returns them."""

from gpusvd.plot.pca import scores, scree

__all__ = ["scores", "scree"]
