"""Figures. Each takes Matplotlib axes as `ax`, or makes some, and returns them."""

from gpusvd.plot.comparison import accuracy_against_time
from gpusvd.plot.pca import scores, scree

__all__ = ["accuracy_against_time", "scores", "scree"]
