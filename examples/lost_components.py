"""A covariance matrix squares the condition number, and so loses the small components."""

import numpy as np
from matplotlib import pyplot

import gpusvd

# Centred data whose singular values are known: from 1 down to 1e-12.
rng = np.random.default_rng(0)
truth = np.logspace(0, -12, 25)
noise = rng.standard_normal((5000, 25))
left, right = np.linalg.qr(noise - noise.mean(axis=0)).Q, np.linalg.qr(noise[:25]).Q
x = left * truth @ right.T

# Rounding in XᵀX is about ε·σ₁², which buries every σ below √ε·σ₁.
unguarded = np.sqrt(np.abs(np.linalg.eigvalsh(x.T @ x)))[::-1]
# This route starts from XᵀX too, but measures what that has cost and goes back to the data.
model = gpusvd.pca(x, method="gram")

errors = {
    "Eigenvalues of XᵀX": np.abs(unguarded / truth - 1),
    "gpusvd.pca": np.abs(model.singular_values / truth - 1),
}
for name, error in errors.items():
    print(f"{name}: {np.sum(error < 0.01)} of 25 values are right to 1%")
print(model.report)

figure, ax = pyplot.subplots(figsize=(7, 4), layout="constrained")
numbers = np.arange(1, 26)
ax.semilogy(numbers, truth, color="#999999", label="True")
ax.semilogy(numbers, unguarded, "x", color="#D55E00", markersize=8, label="Eigenvalues of XᵀX")
ax.semilogy(numbers, model.singular_values, "o", color="#0072B2", markersize=4, label="gpusvd.pca")
ax.set(xlabel="Component", ylabel="Singular value")
ax.legend(frameon=False)
pyplot.show()
