"""The scree plot and the score plot."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpusvd.analysis import PCAModel
from gpusvd.arrays import Array
from gpusvd.backends import CPU, move
from gpusvd.plot.style import COLOURS, prepared

MARKERS = "os^Dv"
GREY = "#BBBBBB"
MOST_CLASSES = 12
MOST_POINTS = 50_000
MOST_NAMES = 60


def scree(model: PCAModel, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance, with the cumulative curve."""
    ax = prepared(ax)
    shares = move(model.explained_variance_ratio, CPU)
    numbers = np.arange(1, len(shares) + 1)
    ax.bar(numbers, shares, color=COLOURS[0], label="Each component")
    marker = "o" if len(shares) <= 50 else ""
    ax.plot(numbers, shares.cumsum(), color=COLOURS[3], marker=marker, ms=4, label="Cumulative")
    ax.set(xlabel="Component", ylabel="Share of the variance", ylim=(0, 1.03))
    ax.set_xlim(0.4, len(shares) + 0.6)
    ax.xaxis.set_major_locator(MaxNLocator(15, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(axis="y", color="#E5E5E5")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def scores(
    model: PCAModel,
    values: Array,
    labels: Sequence[object] | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """The first two columns of the scores `values`, coloured by `labels`, which `title` names."""
    rows = rows_to_draw(len(values))
    some = None if labels is None else np.asarray(labels, object)[rows]
    return sampled_scores(model, move(values, CPU)[rows], rows, len(values), some, title, ax)


def rows_to_draw(count: int) -> Array:
    """All rows, or a random sample in order."""
    if count <= MOST_POINTS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, MOST_POINTS, replace=False))


def sampled_scores(
    model: PCAModel,
    values: Array,
    rows: Array,
    count: int,
    labels: Iterable[object] | None,
    title: str,
    ax: Axes | None,
) -> Axes:
    """`scores`, given the values and labels of only these rows, of `count` in all."""
    ax, shares = prepared(ax), move(model.explained_variance_ratio, CPU)
    if len(rows) < count:
        ax.set_title(f"{len(rows):,} of {count:,} rows", loc="right", fontsize="small")
    second = values.shape[1] > 1
    points = np.column_stack([values[:, 0], values[:, 1] if second else rows + 1])
    ax.set_xlabel(f"PC1 ({shares[0]:.1%})")
    ax.set_ylabel(f"PC2 ({shares[1]:.1%})" if second else "Row")
    _scatter(ax, points, None if labels is None else list(map(str, labels)), title)
    return ax


def _scatter(ax: Axes, points: Array, labels: list[str] | None, title: str) -> None:
    size = float(np.clip(8000 / len(points), 3, 28))
    classes, (x, y) = Counter(labels or []), points.T
    if labels is not None and len(classes) > MOST_CLASSES:
        if (numbers := _as_numbers(labels)) is not None:
            dots = ax.scatter(x, y, s=size, c=numbers, linewidths=0, plotnonfinite=True)
            dots.set_cmap(dots.get_cmap().with_extremes(bad=GREY))
            ax.figure.colorbar(dots, ax=ax).set_label(_short(title), parse_math=False)
            return
        if len(points) <= MOST_NAMES:
            for point, label in zip(points, labels, strict=True):
                offset = {"xytext": (3, 3), "textcoords": "offset points"}
                ax.annotate(_short(label), point, fontsize=7, parse_math=False, **offset)  # type: ignore[arg-type]
            labels = None
    if labels is None:
        ax.scatter(x, y, s=size, color=COLOURS[0], alpha=0.8, linewidths=0)
        return
    shown = [label for label, _ in classes.most_common(MOST_CLASSES)]
    _scatter_classes(ax, points, np.array(labels, object), _in_order(shown), size, title)


def _scatter_classes(
    ax: Axes, points: Array, labels: Array, shown: list[str], size: float, title: str
) -> None:
    handles, names = [], [_short(label) or "(empty)" for label in shown]
    for index, label in enumerate(shown):
        colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
        x, y = points[labels == label].T
        handles.append(ax.scatter(x, y, size, colour, marker=marker, alpha=0.8, linewidths=0))
    if (rest := ~np.isin(labels, shown)).any():
        x, y = points[rest].T
        handles.append(ax.scatter(x, y, s=size, color=GREY, linewidths=0, zorder=0.9))
        names.append("(others)")
    legend = ax.legend(
        handles,
        names,
        title=_short(title),
        markerscale=(28 / size) ** 0.5,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    for text in (*legend.get_texts(), legend.get_title()):
        text.set_parse_math(False)


def _as_numbers(labels: list[str]) -> Array | None:
    try:
        return np.array([float(label if label not in ("", "NA") else "nan") for label in labels])
    except ValueError:
        return None


def _in_order(labels: list[str]) -> list[str]:
    numbers = _as_numbers(labels)
    return sorted(labels) if numbers is None else [labels[i] for i in np.argsort(numbers)]


def _short(label: str) -> str:
    return label if len(label) <= 28 else label[:27] + "…"
