"""A model of a table, with the choices that its presentation needs."""

from typing import NamedTuple

from gpusvd.analysis import PCAModel, counts
from gpusvd.analysis.rotation import Rotation
from gpusvd.readers import Table

#: The share of the variance beyond which more components need no interpreting.
ENOUGH = 0.99


class Analysis(NamedTuple):
    """What `gpusvd pca` prints and writes."""

    title: str
    model: PCAModel
    table: Table
    #: How the table was read, and what was set aside, in sentences.
    notes: list[str]
    #: The first components, by which rows are judged and which are rotated.
    main: PCAModel
    alpha: float = 0.01
    rotation: Rotation | None = None


def main_components(model: PCAModel) -> PCAModel:
    """If nobody chose a count: those above the noise, and at least the two that are drawn."""
    least = 2 if len(model.mean) > 2 else 1
    enough = 1 + int((model.explained_variance_ratio.cumsum() < ENOUGH).sum())
    count = max(min(counts.counted(model), enough), least)
    return model.leading(min(count, len(model.components)))
