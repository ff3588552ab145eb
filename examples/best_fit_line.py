"""With noise in both coordinates, regression flattens the slope. The closest line does not."""

import numpy as np
from matplotlib import pyplot
from matplotlib.collections import LineCollection

import gpusvd

rng = np.random.default_rng(0)
points = np.outer(rng.uniform(0, 6, 250), [1, 1]) + rng.normal(0, 0.9, (250, 2))
x, y = points.T

design = np.column_stack([np.ones_like(x), x])
intercept, regression_slope = gpusvd.lstsq(design, y).x
on_regression = np.column_stack([x, intercept + regression_slope * x])

line = gpusvd.fit_subspace(points, 1)
closest_slope = line.basis[0, 1] / line.basis[0, 0]
on_closest = line.center + (points - line.center) @ line.basis.T @ line.basis

print(f"true slope 1, regression {regression_slope:.2f}, closest line {closest_slope:.2f}")

figure, axes = pyplot.subplots(1, 2, figsize=(8.5, 4.8), sharey=True, layout="constrained")
panels = {
    f"lstsq: vertical distances, slope {regression_slope:.2f}": on_regression,
    f"fit_subspace: perpendicular, slope {closest_slope:.2f}": on_closest,
}
for ax, (title, feet) in zip(axes, panels.items(), strict=True):
    ax.add_collection(LineCollection(np.stack([points, feet], 1), colors="#BBBBBB", lw=0.7))
    ax.scatter(x, y, s=9, color="#0072B2", zorder=3)
    ax.axline((0, 0), slope=1, color="#444444", linestyle=":", label="True line")
    ax.axline(feet[0], feet[1], color="#D55E00", label="Fit")
    ax.set(title=title, aspect="equal", xlim=(-3, 9), ylim=(-3, 9))
axes[0].legend(frameon=False)
pyplot.show()
