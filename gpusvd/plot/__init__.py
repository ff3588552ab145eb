"""Figures. Each takes Matplotlib axes as `ax`, or makes some, and returns them."""

from gpusvd.plot.comparison import accuracy_against_time
from gpusvd.plot.flags import outliers
from gpusvd.plot.pca import scores, scree
from gpusvd.plot.plane import Motion, cloud, geometry, motion
from gpusvd.plot.variables import biplot, loadings

__all__ = [
    "Motion",
    "accuracy_against_time",
    "biplot",
    "cloud",
    "geometry",
    "loadings",
    "motion",
    "outliers",
    "scores",
    "scree",
]
