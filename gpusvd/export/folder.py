"""Write results into a folder."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpusvd.analysis import PCAModel
from gpusvd.arrays import Array
from gpusvd.export import tables
from gpusvd.files import write_atomically
from gpusvd.readers import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusvd.comparison.results import Comparison

PCA_FILES = ("scores.csv", "loadings.csv", "variances.csv", "model.npz", "scree.png", "scores.png")
COMPARISON_FILES = ("comparison.json", "comparison.png")


def write_pca(folder: Path, model: PCAModel, table: Table) -> None:
    """Write `PCA_FILES` for a model of the table."""
    from gpusvd import plot

    folder.mkdir(parents=True, exist_ok=True)
    scores = model.transform(table.values)
    contents = {
        "scores.csv": tables.score_table(scores, table.labels),
        "loadings.csv": tables.loading_table(model, table.features),
        "variances.csv": tables.variance_table(model),
    }
    for name, columns in contents.items():
        with write_atomically(folder / name) as stream:
            tables.write_csv(stream, columns)
    model.save(folder / "model.npz")
    title, labels = table.label or ("", None)
    write_figure(folder / "scree.png", lambda ax: plot.scree(model, ax))
    write_figure(folder / "scores.png", lambda ax: plot.scores(model, scores, labels, title, ax))


def write_comparison(folder: Path, comparison: "Comparison") -> None:
    """Write `COMPARISON_FILES`."""
    from gpusvd import plot

    folder.mkdir(parents=True, exist_ok=True)
    comparison.save(folder / "comparison.json")
    draw = partial(plot.accuracy_against_time, comparison)
    write_figure(folder / "comparison.png", draw, (8.5, 5))


def write_arrays(folder: Path, arrays: dict[str, Array]) -> None:
    """Write each array to the .npy file of that name."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        with write_atomically(folder / name) as stream:
            np.save(stream, array)


def write_figure(
    path: Path, draw: Callable[["Axes"], object], inches: tuple[float, float] = (7, 4.8)
) -> None:
    """Draw a figure into a PNG file."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=inches, layout="constrained")
    draw(figure.subplots())
    with write_atomically(path) as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(stream, format="png", dpi=150)
