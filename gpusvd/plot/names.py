"""Write names beside points, each where it covers no other."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox

from gpusvd.arrays import Array
from gpusvd.plot.style import shortened

SIZE = 7.5
GAP = 3.0


def name_points(
    ax: Axes, xy: Array, names: Sequence[str], colour: str = "#333333", reach: int = 1
) -> None:
    """Name the points in order. A name moves up to `reach` lines, or else is left out."""
    ax.autoscale_view()
    if (figure := ax.get_figure(root=True)) is not None:
        figure.draw_without_rendering()  # the layout decides how much room there is
    frame, taken, unit = ax.get_window_extent(), list[Bbox](), ax.figure.dpi / 72
    lines = [0, *(sign * step for step in range(1, reach + 1) for sign in (1, -1))]
    for point, name in zip(xy, names, strict=True):
        if not np.isfinite(point).all():
            continue
        text = ax.annotate(shortened(name, 20), point, (0, 0), textcoords="offset points")
        text.set(size=SIZE, color=colour, parse_math=False, va="center", in_layout=False)
        text.set_path_effects([withStroke(linewidth=2, foreground="white", alpha=0.85)])
        box, outward = text.get_window_extent(), 1 if point[0] >= 0 else -1
        offsets = (
            (GAP if side > 0 else -GAP - box.width / unit, line * SIZE * 0.6)
            for side in (outward, -outward)
            for line in lines
        )
        for offset in offsets:
            moved = box.translated(offset[0] * unit, offset[1] * unit)
            if frame.x0 <= moved.x0 and moved.x1 <= frame.x1 and not moved.count_overlaps(taken):
                text.set_position(offset)
                taken.append(moved.padded(1.5 * unit, 0))
                if abs(offset[1]) > SIZE:
                    _lead(ax, point, (np.sign(offset[0]) * GAP, offset[1]), colour)
                break
        else:
            text.remove()


def _lead(ax: Axes, point: Array, offset: tuple[float, float], colour: str) -> None:
    line = {"arrowstyle": "-", "color": colour, "lw": 0.4, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", point, offset, textcoords="offset points", arrowprops=line)
