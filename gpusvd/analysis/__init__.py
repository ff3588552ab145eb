"""PCA. The estimators are not imported here, because scikit-learn takes a second to load."""

from gpusvd.analysis.fit import pca
from gpusvd.analysis.model import PCAModel, load

__all__ = ["PCAModel", "load", "pca"]
