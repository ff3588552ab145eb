"""Every matrix is a rotation, a stretch and another rotation; a cloud has axes of its own."""

import numpy as np
from matplotlib import pyplot

import gpusvd.plot

shear, mirroring = [[1, 1], [0, 1]], [[1.2, 1], [1, -0.5]]
figure, rows = pyplot.subplots(2, 4, figsize=(11, 6), layout="constrained")
for matrix, axes in zip((shear, mirroring), rows, strict=True):
    gpusvd.plot.geometry(matrix, ax=axes)
    axes[0].set_ylabel(f"A = {matrix}")
    print(matrix, gpusvd.plot.motion(matrix))

points = np.random.default_rng(0).multivariate_normal([0, 0], [[0.95, 0.44], [0.44, 0.33]], 150)
gpusvd.plot.cloud(points)
pyplot.show()
