"""A PCA as CSV tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from typing import Any, BinaryIO

import numpy as np

from gpusvd.analysis import PCAModel
from gpusvd.analysis.diagnosis import Diagnosis
from gpusvd.analysis.projection import component_names
from gpusvd.analysis.rotation import Rotation
from gpusvd.arrays import Array, slabs
from gpusvd_kernels import pool

# Text takes many times the room of the numbers.
ROWS_AT_ONCE, MOST_THREADS = 1 << 14, 4
#: The names of computed columns, which a column of labels must not have too.
TAKEN = re.compile(r"^((cos2_|contribution_)?[PR]C\d+|T2|Q|flagged|data_row)$")
MOST_DETAILED = 5
LEADING_FEATURES = 6

#: A name, and labels or numbers.
Column = tuple[str, list[str] | Array]


class Labeller:
    """Hands out a table's labels as its rows go by."""

    def __init__(self, labels: Sequence[tuple[str, Iterable[str]]]) -> None:
        self.cells = [(TAKEN.sub(r"\g<0>_label", name), iter(column)) for name, column in labels]

    def next(self, count: int) -> list[Column]:
        """The labels of the next rows."""
        return [(name, list(islice(cells, count))) for name, cells in self.cells]


def by_component(values: Array, prefix: str = "") -> list[Column]:
    """The columns of a matrix, named PC1, PC2, ... after a prefix."""
    names = component_names(values.shape[1])
    return [(prefix + name, column) for name, column in zip(names, values.T, strict=True)]


def rotated(values: Array) -> list[Column]:
    """The columns of a matrix, named RC1, RC2, ..."""
    return [(f"RC{number}", column) for number, column in enumerate(values.T, 1)]


def selected(table: Sequence[Column], keep: Array) -> list[Column]:
    """The rows marked in `keep`."""
    if keep.all():
        return list(table)
    return [(n, list(compress(c, keep)) if isinstance(c, list) else c[keep]) for n, c in table]


def score_tables(
    blocks: Iterable[Array], labels: Sequence[tuple[str, Iterable[str]]]
) -> Iterator[list[Column]]:
    """For each run of rows: their labels, then their scores."""
    labeller = Labeller(labels)
    for block in blocks:
        for rows in slabs(len(block), ROWS_AT_ONCE):
            yield [*labeller.next(len(block[rows])), *by_component(block[rows])]


def row_table(rows: Diagnosis, weights: Array) -> list[Column]:
    """What is known of each row beyond its scores."""
    return [
        *[("T2", rows.t2), ("Q", rows.q), ("flagged", rows.flagged)],
        *by_component(rows.cos2[:, :MOST_DETAILED], "cos2_"),
        *by_component(rows.contributions[:, :MOST_DETAILED] * weights[:, None], "contribution_"),
    ]


def loading_table(model: PCAModel, features: list[str]) -> list[Column]:
    """One row per feature: its weight in each unit-length component."""
    return [("feature", features), *by_component(model.components.T)]


def variable_table(model: PCAModel, features: list[str]) -> list[Column]:
    """One row per feature: how it relates to the first components."""
    first = model.leading(min(len(model.components), MOST_DETAILED))
    return [
        ("feature", features),
        *by_component(first.correlations.T, "correlation_"),
        *by_component(first.cos2.T, "cos2_"),
        *by_component(first.contributions.T, "contribution_"),
    ]


def variances(model: PCAModel) -> Array:
    """The explained variances in double precision, since they may overflow float32."""
    with np.errstate(over="ignore"):
        return model.deviations**2


def variance_table(model: PCAModel) -> list[Column]:
    """One row per component."""
    return [
        ("component", component_names(len(model.components))),
        ("singular_value", model.singular_values),
        ("explained_variance", variances(model)),
        ("explained_variance_ratio", model.explained_variance_ratio),
        ("cumulative_ratio", model.explained_variance_ratio.cumsum()),
    ]


def variance_rows(model: PCAModel) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of the variances, for reading."""
    shares = model.explained_variance_ratio
    spreads = _aligned(model.deviations), _aligned(variances(model))
    percents = ([f"{share:.1%}" for share in column] for column in (shares, shares.cumsum()))
    rows = zip(component_names(len(shares)), *spreads, *percents, strict=True)
    return ["Component", "Std. dev.", "Variance", "Share", "Cumulative"], list(map(list, rows))


def _aligned(values: Array) -> list[str]:
    """Descending values with 7 digits or more; with equally many decimals if they are alike."""
    if not 1e-4 < values[-1] <= values[0] < min(1e9, 1e5 * values[-1]):
        return [f"{value:#.7g}" for value in values]
    decimals = max(0, 6 - int(np.floor(np.log10(values[-1]))))
    return [f"{value:.{decimals}f}" for value in values]


def rotation_rows(rotation: Rotation, names: list[str]) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of the rotated components, for reading."""
    loadings, _, shares = rotation
    largest = (", ".join(f"{names[j]} {row[j]:+.3g}" for j in leading(row)) for row in loadings)
    rows = [[f"RC{i + 1}", text, f"{shares[i]:.1%}"] for i, text in enumerate(largest)]
    return ["Component", "Largest loadings", "Share"], rows


def leading(weights: Array) -> Array:
    """The features that weigh most."""
    return np.argsort(-abs(weights), kind="stable")[:LEADING_FEATURES]


def write_csv(stream: BinaryIO, parts: Iterable[Sequence[Column]]) -> None:
    """Write the parts of a table as UTF-8 CSV with one header, and numbers in full precision."""
    numbered, threads = enumerate(parts), min(pool.cpu_count(), MOST_THREADS)
    while some := list(islice(numbered, threads)):
        for text in pool.run(lambda part: _as_csv(part[1], with_header=part[0] == 0), some):
            stream.write(text)


def _as_csv(columns: Sequence[Column], with_header: bool) -> Any:
    import pyarrow as pa
    from pyarrow import csv

    arrays = [
        pa.array(list(map(_as_text, values)), pa.string())
        if isinstance(values, list)
        else pa.array(values, from_pandas=True)  # NaN becomes an empty cell
        for _, values in columns
    ]
    table, text = (
        pa.table(arrays, names=[_as_text(name) for name, _ in columns]),
        pa.BufferOutputStream(),
    )
    csv.write_csv(table, text, csv.WriteOptions(include_header=with_header))
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    formula = cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    number = formula and re.fullmatch(r"[-+][\d.,]*(\d[eE][-+]?\d+)?", cell)
    return f"'{cell}" if formula and not number else cell
