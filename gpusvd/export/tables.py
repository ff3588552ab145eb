"""A PCA as CSV tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import BinaryIO

from gpusvd.analysis import PCAModel
from gpusvd.arrays import Array, slabs

ROWS_AT_ONCE = 1 << 15

#: A name, and labels or numbers.
Column = tuple[str, list[str] | Array]


def component_names(count: int) -> list[str]:
    """PC1, PC2, ..."""
    return [f"PC{number}" for number in range(1, count + 1)]


def score_table(scores: Array, labels: Sequence[Column]) -> list[Column]:
    """One row per sample: its labels, then its scores."""
    return [*labels, *zip(component_names(scores.shape[1]), scores.T, strict=True)]


def score_tables(
    blocks: Iterable[Array], labels: Sequence[tuple[str, Iterable[str]]]
) -> Iterator[list[Column]]:
    """`score_table` of each block of scores."""
    cells = [(name, iter(column)) for name, column in labels]
    for block in blocks:
        # Text takes many times the room of the numbers.
        for rows in slabs(len(block), ROWS_AT_ONCE):
            scores = block[rows]
            yield score_table(scores, [(name, list(islice(c, len(scores)))) for name, c in cells])


def loading_table(model: PCAModel, features: list[str]) -> list[Column]:
    """One row per feature: its weight in each unit-length component."""
    return score_table(model.components.T, [("feature", features)])


def variances(model: PCAModel) -> Array:
    """The explained variances in double precision, since they may overflow float32."""
    return (model.singular_values.astype(float) / (model.n_samples - 1) ** 0.5) ** 2


def variance_table(model: PCAModel) -> list[Column]:
    """One row per component."""
    return [
        ("component", component_names(len(model.components))),
        ("singular_value", model.singular_values),
        ("explained_variance", variances(model)),
        ("explained_variance_ratio", model.explained_variance_ratio),
        ("cumulative_ratio", model.explained_variance_ratio.cumsum()),
    ]


def write_csv(stream: BinaryIO, parts: Iterable[Sequence[Column]]) -> None:
    """Write the parts of a table as UTF-8 CSV with one header, and numbers in full precision."""
    import pyarrow as pa
    from pyarrow import csv

    for index, columns in enumerate(parts):
        arrays = [
            pa.array(list(map(_as_text, values)), pa.string())
            if isinstance(values, list)
            else values
            for _, values in columns
        ]
        table = pa.table(arrays, names=[_as_text(name) for name, _ in columns])
        csv.write_csv(table, stream, csv.WriteOptions(include_header=index == 0))


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    formula = cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    number = formula and re.fullmatch(r"[-+][\d.,]*(\d[eE][-+]?\d+)?", cell)
    return f"'{cell}" if formula and not number else cell
