"""PCA of the Wine data twice: by the SVD of the data, and by the eigenvectors of its covariance."""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_wine

import gpusvd

x, cultivars = load_wine(return_X_y=True)
z = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)

U, S, Vh = gpusvd.svd(z, k=2)
by_svd, variances = U * S, S**2 / (len(z) - 1)

w, V = gpusvd.eigh(z.T @ z / (len(z) - 1), k=2)
by_eigh, eigenvalues = z @ V[:, ::-1], w[::-1]  # eigh ascends

print("σ²/(n-1):   ", variances.round(6))
print("eigenvalues:", eigenvalues.round(6))
# One sign rule holds for every routine, so the scores agree without flipping any.
print(f"the scores differ by at most {np.abs(by_svd - by_eigh).max():.0e}")

figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
panels = {"SVD of the data": by_svd, "Eigenvectors of the covariance": by_eigh}
for ax, (title, scores) in zip(axes, panels.items(), strict=True):
    for cultivar, marker in enumerate("os^"):
        ax.scatter(*scores[cultivars == cultivar].T, s=18, marker=marker, label=cultivar + 1)
    ax.set(title=title, xlabel=f"PC1 ({variances[0] / z.shape[1]:.1%})")
axes[0].set_ylabel(f"PC2 ({variances[1] / z.shape[1]:.1%})")
axes[1].legend(title="Cultivar", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
pyplot.show()
