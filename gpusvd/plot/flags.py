"""The outlier plot."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpusvd.analysis.diagnosis import Diagnosis
from gpusvd.plot.names import name_points
from gpusvd.plot.points import dot_style, note_sample, rows_to_draw
from gpusvd.plot.style import COLOURS, prepared

MOST_WORST = 200
MOST_NAMED = 8


def outliers(diagnosis: Diagnosis, names: Any = None, ax: Axes | None = None) -> Axes:
    """Each row's T² against its Q, with the limits. The worst rows are always drawn, and named."""
    excess, total = diagnosis.excess, len(diagnosis.q)
    rows = [row for row in np.argsort(-excess)[:MOST_WORST] if excess[row] > 1]
    called = rows if names is None else np.asarray(names)[rows]
    worst = [(diagnosis.t2[r], diagnosis.q[r], str(n)) for r, n in zip(rows, called, strict=True)]
    return draw_outliers(diagnosis.select(rows_to_draw(total)), total, worst, ax)


def draw_outliers(
    sample: Diagnosis, total: int, worst: Sequence[tuple[float, float, str]], ax: Axes | None
) -> Axes:
    """`outliers`, given a sample of `total` rows, and the T², Q and name of the worst."""
    ax, flagged, style = prepared(ax), sample.flagged, dot_style(len(sample.q))
    note_sample(ax, len(sample.q), total)
    xy, far = np.column_stack([sample.t2, sample.q]), np.reshape([w[:2] for w in worst], (-1, 2))
    ax.scatter(*xy[~flagged].T, color=COLOURS[0], **style)
    beyond = np.unique(np.vstack([xy[flagged], far]), axis=0)
    style |= {"s": max(style["s"], 8), "alpha": 1}
    ax.scatter(*beyond.T, color=COLOURS[3], marker="^", **style)
    ends = np.nanmax(np.vstack([xy, far, [0, 0]]), axis=0)
    for limit, end, line, set_scale, set_range in (
        (sample.t2_limit, ends[0], ax.axvline, ax.set_xscale, ax.set_xlim),
        (sample.q_limit, ends[1], ax.axhline, ax.set_yscale, ax.set_ylim),
    ):
        if 0 < limit < math.inf:
            line(limit, color="#555555", ls="--", lw=0.9)
            if end > 8 * limit:  # one wild row would press all the others into the corner
                set_scale("symlog", linthresh=10 ** math.ceil(math.log10(limit)))
            set_range(0, max(end, limit) * (1.6 if end > 8 * limit else 1.1))
    ax.set(xlabel="Hotelling's T²", ylabel="Q, the squared residual")
    ax.set_title(
        f"Limits for {100 * sample.alpha:.3g}% of clean rows", loc="left", fontsize="small"
    )
    name_points(ax, far[:MOST_NAMED], [name for *_, name in worst[:MOST_NAMED]])
    return ax
