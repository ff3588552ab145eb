"""Go through a table's rows in blocks, keeping only the few that figures and the report show."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpusvd.analysis.diagnosis import Diagnosis, joined
from gpusvd.arrays import Array, slabs
from gpusvd.export import tables
from gpusvd.export.analysis import Analysis
from gpusvd.export.tables import Column
from gpusvd.plot.points import rows_to_draw

MOST_LISTED = 20


class Flagged(NamedTuple):
    """A row beyond a limit."""

    excess: float
    #: From 1.
    number: int
    labels: list[str]
    t2: float
    q: float


class Digest:
    """Its attributes are complete once both kinds of table have been gone through."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.table = analysis, analysis.table
        self.sample = rows_to_draw(self.table.values.shape[0])
        #: Of the sampled rows: their first two scores, and their diagnoses.
        self.scores: list[Array] = []
        self.diagnoses: list[Diagnosis] = []
        self.worst: list[Flagged] = []
        #: How many rows are beyond the limit of T², of Q, and of either.
        self.counts = np.zeros(3, int)
        given = self.table.weights
        self.weights = np.broadcast_to(1.0, self.table.values.shape[0]) if given is None else given
        #: The weight of the rows that were fitted.
        self.total = 0.0
        self.leaves_out = bool(analysis.model.gaps.rows) or not self.weights.all()

    @property
    def diagnosis(self) -> Diagnosis:
        """Of the sampled rows."""
        return joined(self.diagnoses)

    def sampled(self, cells: Iterable[str]) -> list[str]:
        """A column's labels in the sampled rows."""
        wanted = set(self.sample.tolist())
        return [cell for row, cell in enumerate(cells) if row in wanted]

    def score_tables(self) -> Iterator[list[Column]]:
        """The labels and scores of the rows that the model was fitted to."""
        model, rotation = self.analysis.model, self.analysis.rotation
        labeller, start = tables.Labeller(self.table.labels), 0
        for block in model.projection()._replace(fills_empty=False).score_blocks(self.table.input):
            for part in slabs(len(block), tables.ROWS_AT_ONCE):
                scores, rows = block[part], np.arange(start + part.start, start + part.stop)
                scores[self.weights[rows] == 0] = np.nan
                self.total += self.weights[rows] @ ~np.isnan(scores[:, 0])
                self.scores.append(scores[self._drawn(rows), :2])
                columns = tables.by_component(scores)
                if rotation is not None:
                    columns += tables.rotated(self._whitened(scores) @ rotation.matrix)
                yield self._labelled(labeller.next(len(rows)), rows, columns)
            start += len(block)

    def row_tables(self) -> Iterator[list[Column]]:
        """The same rows' labels and diagnoses."""
        main, labeller, start = self.analysis.main, tables.Labeller(self.table.labels), 0
        # Relative weights are scaled as the fit scaled them; this leaves whole ones as they are.
        factor = (main.n_samples - 1) / self.total / (1 - 1 / main.statistics().effective_samples)
        for block in main.diagnosis_blocks(self.table.input, self.analysis.alpha, False):
            for part in slabs(len(block.q), tables.ROWS_AT_ONCE):
                found, rows = block.select(part), np.arange(start + part.start, start + part.stop)
                labels, weights = labeller.next(len(rows)), self.weights[rows] * factor
                found.t2[weights == 0] = found.q[weights == 0] = np.nan
                self._keep(found, rows, labels)
                yield self._labelled(labels, rows, tables.row_table(found, weights))
            start += len(block.q)

    def _drawn(self, rows: Array) -> Array:
        """The places of the sampled rows among these consecutive ones."""
        return self.sample[slice(*self.sample.searchsorted([rows[0], rows[-1] + 1]))] - rows[0]

    def _whitened(self, scores: Array) -> Array:
        main = self.analysis.main
        spreads = main.deviations if main.whitening is None else 1
        return scores[:, : len(main.components)] / np.where(spreads, spreads, np.inf)

    def _labelled(self, labels: list[Column], rows: Array, columns: list[Column]) -> list[Column]:
        # Once rows are left out, a line's place no longer says which row it is.
        numbers = [("data_row", rows + 1)] * self.leaves_out
        return tables.selected([*labels, *numbers, *columns], ~np.isnan(columns[0][1]))

    def _keep(self, found: Diagnosis, rows: Array, labels: list[Column]) -> None:
        drawn = found.select(self._drawn(rows))
        self.diagnoses.append(drawn._replace(scores=drawn.scores[:, :0]))
        beyond = (found.t2 > found.t2_limit, found.q > found.q_limit, found.flagged)
        self.counts += [flags.sum() for flags in beyond]
        flagged = np.flatnonzero((excess := found.excess) > 1)
        more = [
            Flagged(excess[i], rows[i] + 1, [c[i] for _, c in labels], found.t2[i], found.q[i])
            for i in flagged[np.argsort(-excess[flagged])[:MOST_LISTED]]
        ]
        self.worst = sorted([*self.worst, *more], reverse=True)[:MOST_LISTED]
