"""A photograph at the smallest ranks that stay within three errors."""

from matplotlib import pyplot
from sklearn.datasets import load_sample_image

import gpusvd

grey = load_sample_image("china.jpg") @ [0.299, 0.587, 0.114]

panels = {}
for error in (0.2, 0.13, 0.08):
    best = gpusvd.low_rank(grey, error=error)
    kept = best.rank * (sum(grey.shape) + 1) / grey.size
    title = f"Rank {best.rank}: {kept:.1%} of the numbers, error {best.error:.1%}"
    panels[title] = best.reconstruct()
    print(title)
panels["Original"] = grey

figure, axes = pyplot.subplots(2, 2, figsize=(6.4, 4.7), layout="constrained")
for ax, (title, picture) in zip(axes.flat, panels.items(), strict=True):
    ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
    ax.set_title(title, fontsize=9)
    ax.set_axis_off()
pyplot.show()
