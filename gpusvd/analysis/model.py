"""A fitted PCA."""

import html
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

from gpusvd.analysis import archive, diagnosis, rotation
from gpusvd.analysis.diagnosis import Diagnosis
from gpusvd.analysis.gaps import Gaps
from gpusvd.analysis.projection import Projection, component_names, named_columns
from gpusvd.analysis.tail import Statistics
from gpusvd.arrays import Array, adjoint, epsilon, squared, wide_type
from gpusvd.backends import CPU, exchange, home_of, move
from gpusvd.dispatch import Report, checked_count
from gpusvd.errors import InputError
from gpusvd.files import write_atomically
from gpusvd.operands.frames import frame_library, framed
from gpusvd.operands.inputs import Input, Names
from gpusvd.solvers import contract

SHOWN_COMPONENTS = 10
SHOWN_FEATURES = 3


@dataclass(frozen=True, eq=False, repr=False)
class PCAModel:
    """Principal components. The arrays are of the training data's kind, and live where it lived.

    The centred and scaled data is approximately `scores @ components`.
    """

    #: (k, n): one unit vector per row, by descending variance.
    components: Array
    singular_values: Array
    #: Each component's share of the whole variance, not only of the part that is kept.
    explained_variance_ratio: Array
    #: (n,), in double precision. Zeros without `center`, and ones without `scale`.
    mean: Array
    scale: Array
    n_samples: int
    #: The training data's column names, if it had any.
    features: Names | None
    report: Report
    #: What `whiten` divides the scores by, or None. A zero gives zero scores.
    whitening: Array | None = None
    gaps: Gaps = Gaps()  # noqa: RUF009
    #: None in a model from a file that does not hold them.
    measured: Statistics | None = None

    @property
    def explained_variance(self) -> Array:
        """The variance of each component's scores, with divisor n_samples - 1."""
        dtype = exchange.native(self.singular_values).dtype
        with np.errstate(over="ignore"):
            return self._like_values((self.deviations**2).astype(dtype))

    @property
    def deviations(self) -> Array:
        """The roots of `explained_variance`, on the host in double precision."""
        return move(self.singular_values, CPU).astype(np.float64) / (self.n_samples - 1.0) ** 0.5

    @property
    def correlations(self) -> Array:
        """(k, n): between each component's scores and each feature; zero for a constant one."""
        return self._like_values(self._correlations())

    @property
    def cos2(self) -> Array:
        """(k, n): the share of each feature's variance that each component holds."""
        return self._like_values(squared(self._correlations()))

    @property
    def contributions(self) -> Array:
        """(k, n): each feature's share of each component. A row sums to 1."""
        return self._like_values(squared(move(self.components, CPU)))

    def transform(self, x: Any) -> Any:
        """The scores (rows, k) of `x`, where `x` lives. Named columns are matched by name."""
        scores = self.projection().forward(x)
        return framed(scores, x, self._names()) if frame_library(x) else scores

    def inverse_transform(self, scores: Any) -> Any:
        """The rows that have these scores, in the data's original units."""
        if frame_library(scores) and set(scores.columns) >= set(self._names()):
            scores = named_columns(scores, tuple(self._names()))
        return framed(self.projection().backward(scores), scores, self.features)

    def fill(self, x: Any) -> Any:
        """A copy of `x` with its NaN imputed, for a model fitted with `missing="impute"`."""
        if self.gaps.filler is None:
            raise InputError("the model cannot fill gaps; fit it with missing='impute'")
        return self.projection().filled(x)

    def diagnose(self, x: Any, alpha: float = 0.01, *, new: bool = False) -> Diagnosis:
        """T² and Q of the training rows, or of `new` ones, with limits for a share `alpha`."""
        return diagnosis.joined(self.diagnosis_blocks(self.projection().input(x), alpha, new))

    def diagnosis_blocks(self, data: Input, alpha: float, new: bool) -> Iterator[Diagnosis]:
        """`diagnose` a block at a time, for exactly the model's columns."""
        diagnosis.require_share(alpha)
        components, unit = move(self.components, CPU), diagnosis.unit_for(self._total())
        deviations, floor = self.deviations / unit, contract.FLOOR * epsilon(components.dtype)
        real = deviations[deviations > floor * deviations.max(initial=0)]
        limits = self._limits(len(real), unit, floor, alpha, new)
        totals = deviations**2 * (self.n_samples - 1.0)
        exact = adjoint(CPU.polish(adjoint(components).astype(wide_type(components.dtype))))
        scale = move(self.scale, CPU) * unit
        projection = Projection(exact, self.mean, scale, None, None, self.gaps, True, False)
        for block in projection.score_blocks(data):
            scores, q = (found := move(block, CPU))[:, :-1], found[:, -1].real
            t2 = squared(scores[:, : len(real)]) @ real**-2 + 0 * q
            yield Diagnosis(scores * unit, t2, q, *limits, alpha, totals, unit)

    def _limits(
        self, count: int, unit: float, floor: float, alpha: float, new: bool
    ) -> tuple[float, float]:
        _, tail, rows = self.statistics()
        parts = 2 if exchange.native(self.components).dtype.kind == "c" else 1
        share = diagnosis.q_limit(tail, count, rows, alpha, new, parts) if tail.deviation else 0
        # Below this, what seems to be left out may be rounding.
        least = (max(floor, 1e-6) * self._total() / unit) ** 2
        q_limit = max(share * (tail.deviation / unit) ** 2, least)
        return diagnosis.t2_limit(count, rows, alpha, new, parts), q_limit

    def varimax(self, normalize: bool = True) -> rotation.Rotation:
        """The components after varimax rotation. `normalize` gives all features an equal say."""
        components = move(self.components, CPU)
        if components.dtype.kind == "c":
            raise InputError("varimax needs real components, but these are complex")
        return rotation.varimax(components * self.deviations[:, None], self._total(), normalize)

    def leading(self, k: int) -> PCAModel:
        """The model with only its first `k` components."""
        checked_count(k or None, (len(self.components),) * 2)
        measured = self.measured and self.measured._replace(
            tail=self.measured.tail.including(self.deviations[k:])
        )
        return replace(
            self,
            components=self.components[:k],
            singular_values=self.singular_values[:k],
            explained_variance_ratio=self.explained_variance_ratio[:k],
            whitening=None if self.whitening is None else self.whitening[:k],
            measured=measured,
        )

    def statistics(self) -> Statistics:
        """`measured`, for what cannot do without it."""
        if self.measured is None:
            raise InputError("this model's file does not hold the columns' variances; fit it again")
        return self.measured

    def projection(self) -> Projection:
        """The map between rows and scores."""
        spreads = None if self.whitening is None else move(self.whitening, CPU)
        return Projection(self.components, self.mean, self.scale, self.features, spreads, self.gaps)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to exactly this path, as one `.npz` file that `gpusvd.load` reads."""
        with write_atomically(path) as stream:
            self.write(stream)

    def write(self, stream: BinaryIO) -> None:
        """`save`, to an open binary file."""
        archive.write(stream, vars(self))

    def _names(self) -> list[str]:
        return component_names(len(self.components))

    def _total(self) -> float:
        """The root of the whole variance."""
        return self.statistics().tail.including(self.deviations).deviation

    def _correlations(self) -> Array:
        components = move(self.components, CPU)
        found = diagnosis.shares(components * self.deviations[:, None], self.statistics().columns)
        return (found / np.maximum(abs(found), 1)).astype(components.dtype)

    def _like_values(self, host: Array) -> Array:
        values = self.singular_values
        there = home_of(exchange.native(values)).put(host)
        return exchange.hand_over(there, exchange.library_of(values))

    def _summary(self) -> str:
        count, columns = self.components.shape
        share = move(self.explained_variance_ratio, CPU).sum()
        return (
            f"PCAModel: {count} components of {self.n_samples} rows × {columns} features, "
            f"{share:.1%} of the variance"
        )

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def _repr_html_(self) -> str:
        shares = move(self.explained_variance_ratio, CPU)[:SHOWN_COMPONENTS]
        rows = ["<tr><th><th>Std. dev.<th>Share<th>Cumulative<th>Largest loadings"]
        for index, name in enumerate(component_names(len(shares))):
            weights = move(self.components[index], CPU)
            largest = ", ".join(
                f"{self.features[j] if self.features else f'x{j + 1}'} {weights[j]:+.2f}"
                for j in np.argsort(-abs(weights))[:SHOWN_FEATURES]
            )
            rows.append(
                f"<tr><th>{name}<td>{self.deviations[index]:.4g}<td>{shares[index]:.1%}"
                f"<td>{shares[: index + 1].sum():.1%}<td>{html.escape(largest)}"
            )
        # The classes keep a notebook from typesetting names such as $x_1$.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{self._summary()}</b>'
            f"<table>{''.join(rows)}</table><small>{html.escape(str(self.report))}</small></div>"
        )


def load(path: str | os.PathLike[str]) -> PCAModel:
    """Read a model that `PCAModel.save` wrote, onto the host. Nothing is unpickled."""
    return PCAModel(**archive.read(path))
