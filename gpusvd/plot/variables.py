"""The biplot and the loadings plot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpusvd.analysis import PCAModel
from gpusvd.arrays import Array
from gpusvd.backends import CPU, move
from gpusvd.plot.names import name_points
from gpusvd.plot.pca import FIRST_TWO, axis_name, index_of, pair_of
from gpusvd.plot.points import Points, scatter
from gpusvd.plot.style import COLOURS, prepared, shortened

MOST_ARROWS = 10
MOST_BARS = 16
INK = "#222222"


def biplot(
    model: PCAModel,
    values: Any,
    labels: Any = None,
    title: str = "",
    ax: Axes | None = None,
    components: tuple[int, int] = FIRST_TWO,
) -> Axes:
    """The scores `values` at unit variance, with arrows for the variables that vary most there."""
    return draw_biplot(model, Points.of(values, labels, title), ax, components)


def draw_biplot(
    model: PCAModel, points: Points, ax: Axes | None, components: tuple[int, int] = FIRST_TWO
) -> Axes:
    """`biplot`, of rows that are chosen already."""
    pair = pair_of(model, components)
    ax, deviations = prepared(ax), model.deviations[pair]
    spreads = np.where(deviations > 0, deviations, 1) if model.whitening is None else 1
    scatter(ax, xy := points.columns(pair) / spreads, points, strength=0.55, named=False)
    arrows = move(model.components, CPU).real[pair].T * deviations
    lengths = np.hypot(*arrows.T)
    longest = np.argsort(-lengths, kind="stable")[: min(MOST_ARROWS, (lengths > 0).sum())]
    reach = max(float(np.nanquantile(abs(xy), 0.99)), 0.6 * float(np.nanmax(abs(xy))))
    tips = arrows[longest] * (reach / (lengths.max() or 1))
    for tip in tips:
        style = {"arrowstyle": "->", "color": INK, "lw": 0.9, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tip, (0, 0), arrowprops=style)
    ax.update_datalim(np.vstack([tips * [1, 1.1], tips + np.sign(tips) * [reach, 0], [0, 0]]))
    ax.set_aspect("equal", "datalim")
    ax.set_xlabel(f"{axis_name(model, pair[0])}, standardised")
    ax.set_ylabel(f"{axis_name(model, pair[1])}, standardised")
    name_points(ax, tips, _names(model, longest), INK, reach=10)
    return ax


def loadings(model: PCAModel, component: int = 1, ax: Axes | None = None) -> Axes:
    """A component's largest weights as bars, or all as a curve if features have numeric names."""
    ax, index = prepared(ax), index_of(model, component)
    weights, label = (
        move(model.components, CPU).real[index],
        f"Loading on {axis_name(model, index)}",
    )
    if len(weights) > MOST_BARS and (places := _positions(model)) is not None:
        ax.axhline(0, color=INK, lw=0.6)
        ax.plot(places, weights, color=COLOURS[0])
        ax.set(xlabel="Variable", ylabel=label)
        return ax
    largest = np.argsort(-abs(weights), kind="stable")[:MOST_BARS]
    order = largest[np.argsort(weights[largest])]
    colours = [COLOURS[0] if weight > 0 else COLOURS[3] for weight in weights[order]]
    ax.barh(range(len(order)), weights[order], color=colours)
    names = [shortened(name, 24) for name in _names(model, order)]
    ax.set_yticks(range(len(order)), names, parse_math=False)
    ax.axvline(0, color=INK, lw=0.6)
    ax.locator_params("x", nbins=5)
    ax.set_xlabel(label)
    if len(order) < len(weights):
        ax.set_title(f"Largest {len(order)} of {len(weights):,}", loc="right", fontsize="small")
    return ax


def _names(model: PCAModel, columns: Array) -> list[str]:
    return [model.features[j] if model.features else f"x{j + 1}" for j in columns]


def _positions(model: PCAModel) -> Array | None:
    """The features' names as numbers, if they are in order, as wavelengths or years are."""
    try:
        places = np.array(model.features or ["none"], float)
    except ValueError:
        return None
    return places if abs(np.sign(np.diff(places)).sum()) == len(places) - 1 else None
