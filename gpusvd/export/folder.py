"""Write results into a folder."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from gpusvd.analysis import PCAModel
from gpusvd.arrays import Array
from gpusvd.backends import CPU, move
from gpusvd.export import tables
from gpusvd.files import Writer, write_together
from gpusvd.operands.chunked import is_dask
from gpusvd.readers import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusvd.comparison.results import Comparison

PCA_FILES = ("scores.csv", "loadings.csv", "variances.csv", "model.npz", "scree.png", "scores.png")
COMPARISON_FILES = ("comparison.json", "comparison.png")


def write_pca(folder: Path, model: PCAModel, table: Table) -> None:
    """Write `PCA_FILES` for a model of the table. The scores go out a block at a time."""
    from gpusvd import plot

    rows, shown = plot.pca.rows_to_draw(model.n_samples), []

    def blocks() -> Iterator[Array]:
        start = 0
        for scores in model.projection().score_blocks(table.input):
            first, last = rows.searchsorted([start, start + len(scores)])
            shown.append(scores[rows[first:last] - start, :2])
            start += len(scores)
            yield scores

    def draw_scores(ax: "Axes") -> None:
        (title, labels), wanted = table.label or ("", None), set(rows.tolist())
        some = labels and [label for row, label in enumerate(labels) if row in wanted]
        plot.pca.sampled_scores(
            model, np.concatenate(shown), rows, model.n_samples, some, title, ax
        )

    writers: tuple[Writer, ...] = (
        lambda stream: tables.write_csv(stream, tables.score_tables(blocks(), table.labels)),
        lambda stream: tables.write_csv(stream, [tables.loading_table(model, table.features)]),
        lambda stream: tables.write_csv(stream, [tables.variance_table(model)]),
        model.write,
        figure_writer(partial(plot.scree, model)),
        figure_writer(draw_scores),
    )
    write_together(folder, dict(zip(PCA_FILES, writers, strict=True)))


def write_comparison(folder: Path, comparison: "Comparison") -> None:
    """Write `COMPARISON_FILES`."""
    from gpusvd import plot

    writers: tuple[Writer, ...] = (
        lambda stream: stream.write(comparison.to_json().encode() + b"\n"),
        figure_writer(partial(plot.accuracy_against_time, comparison), (8.5, 5)),
    )
    write_together(folder, dict(zip(COMPARISON_FILES, writers, strict=True)))


def write_arrays(folder: Path, arrays: dict[str, Array]) -> None:
    """Write each array to the .npy file of that name."""
    write_together(folder, {name: partial(_write_array, array) for name, array in arrays.items()})


def _write_array(array: Array, stream: BinaryIO) -> None:
    if not is_dask(array):
        np.save(stream, array)
        return
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(stream, header)
    # The blocks depend on each other, so they are computed together and fetched one by one.
    held = array.persist()
    for block in held.to_delayed().ravel():
        stream.write(move(block.compute(), CPU).tobytes())


def figure_writer(
    draw: Callable[["Axes"], object], inches: tuple[float, float] = (7, 4.8)
) -> Writer:
    """Writes a figure as PNG."""

    def write(stream: BinaryIO) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=inches, layout="constrained")
        draw(figure.subplots())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure.savefig(stream, format="png", dpi=150)

    return write
