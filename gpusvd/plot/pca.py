"""The scree plot and the score plot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpusvd.analysis import PCAModel
from gpusvd.backends import CPU, move
from gpusvd.errors import InputError
from gpusvd.plot.points import Points, scatter
from gpusvd.plot.style import COLOURS, prepared

FIRST_TWO = (1, 2)
MOST_BARS = 100


def scree(model: PCAModel, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance, with the cumulative curve."""
    ax = prepared(ax)
    shares = move(model.explained_variance_ratio, CPU)[:MOST_BARS]
    numbers = np.arange(1, len(shares) + 1)
    ax.bar(numbers, shares, color=COLOURS[0], label="Each component")
    marker = "o" if len(shares) <= 50 else ""
    ax.plot(numbers, shares.cumsum(), color=COLOURS[3], marker=marker, ms=4, label="Cumulative")
    left_out = f" (the first {MOST_BARS} of {len(model.components):,})"
    ax.set_xlabel("Component" + left_out * (len(model.components) > MOST_BARS))
    ax.set(ylabel="Share of the variance", ylim=(0, min(1.03, 1.15 * shares.sum()) or 1))
    ax.set_xlim(0.4, len(shares) + 0.6)
    ax.xaxis.set_major_locator(MaxNLocator(13, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color="#E5E5E5")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def scores(
    model: PCAModel,
    values: Any,
    labels: Any = None,
    title: str = "",
    ax: Axes | None = None,
    components: tuple[int, int] = FIRST_TWO,
) -> Axes:
    """Two columns of the scores `values`, coloured by `labels`, which `title` names."""
    return draw_scores(model, Points.of(values, labels, title), ax, components)


def draw_scores(
    model: PCAModel, points: Points, ax: Axes | None, components: tuple[int, int] = FIRST_TWO
) -> Axes:
    """`scores`, of rows that are chosen already. A single component is drawn against the row."""
    alone = points.values.shape[1] == 1
    pair = [index_of(model, components[0])] if alone else pair_of(model, components)
    ax, xy = prepared(ax), points.columns(pair)
    ax.set_xlabel(axis_name(model, pair[0]))
    ax.set_ylabel("Row" if alone else axis_name(model, pair[1]))
    scatter(ax, np.column_stack([xy, points.rows + 1]) if alone else xy, points)
    return ax


def pair_of(model: PCAModel, numbers: tuple[int, int]) -> list[int]:
    """The indices of the components on the two axes."""
    if np.shape(numbers) != (2,):
        raise InputError(f"components must be two numbers, such as (1, 2), not {numbers!r}")
    return [index_of(model, number) for number in numbers]


def index_of(model: PCAModel, number: int) -> int:
    """The index of a component that is given by its number, from 1."""
    if not 1 <= number <= len(model.components):
        raise InputError(f"the model has components 1 to {len(model.components)}, not {number}")
    return number - 1


def axis_name(model: PCAModel, index: int) -> str:
    """A component's name, with its share of the variance."""
    return f"PC{index + 1} ({move(model.explained_variance_ratio, CPU)[index]:.1%})"
