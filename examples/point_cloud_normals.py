"""The normals of a scanned surface: one plane through each point's neighbours, in one call."""

import numpy as np
from matplotlib import pyplot
from scipy.spatial import KDTree

import gpusvd

# Rolling ground, in map coordinates that are millions of metres from the origin.
rng = np.random.default_rng(0)
x, y = rng.uniform(-3, 3, (2, 2500))
z = 0.6 * np.sin(x) * np.cos(y) + rng.normal(0, 0.003, len(x))
points = np.column_stack([x + 500_000, y + 5_400_000, z])

_, neighbours = KDTree(points).query(points, 12)
normals = gpusvd.fit_subspace(points[neighbours], 2).normals[:, 0]
normals *= np.sign(normals[:, 2:])  # a plane has two sides; take the upper

truth = np.column_stack([-0.6 * np.cos(x) * np.cos(y), 0.6 * np.sin(x) * np.sin(y), 1 + 0 * x])
truth /= np.linalg.norm(truth, axis=1, keepdims=True)
angles = np.degrees(np.arcsin(np.linalg.norm(np.cross(normals, truth), axis=1)))
print(f"{len(points):,} normals, with a median error of {np.median(angles):.1f}°")

figure = pyplot.figure(figsize=(7, 4.4))
ax = figure.add_axes((0, 0, 1, 1), projection="3d", computed_zorder=False)
ax.scatter(x, y, z, s=7, c=z, cmap="Blues", vmin=-1.2, depthshade=False, lw=0, clip_on=False)
starts, arrows = (x[:110], y[:110], z[:110]), normals[:110].T
ax.quiver(*starts, *arrows, length=0.55, color="#D55E00", lw=1, zorder=3, clip_on=False)
ax.set(xlim=(-3, 3), ylim=(-3, 3), zlim=(-1, 1))
ax.set_box_aspect((3, 3, 1), zoom=1.35)
ax.view_init(35, -70)
ax.set_axis_off()
pyplot.show()
