"""What PCA needs of rows that can be read only once: their count, mean and triangular factor.

A covariance matrix would lose the small components, and no second pass could win them back.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpusvd import limits
from gpusvd.arrays import Array, DType, wide_type
from gpusvd.backends import CPU, home_of, move
from gpusvd.errors import ConvergenceError, InputError, RouteError
from gpusvd.limits import format_bytes
from gpusvd.operands import operand_of
from gpusvd.operands.inputs import Input, Names, require_finite
from gpusvd.operands.scaling import Scaling, gain_for, require_scalable
from gpusvd.solvers import Goal, check

# Smaller batches wait for more, since a merge costs as much as a few rows for each column.
LEAST_ROWS = 1024
# The factor, the rows that wait, and the work of a merge and of the SVD, in n×n matrices.
SQUARES = 12


@dataclass(frozen=True)
class Summary:
    """Rows whose centred matrix is Q·factor. The mean is shift + remainder, in double precision."""

    count: int
    shift: Array
    remainder: Array
    factor: Array
    residual: float

    @classmethod
    def of(cls, data: Input) -> Summary:
        """Of one batch, on whichever backend holds it."""
        with (home := home_of(data.array).within(None)).session(data.array.shape):
            operand = operand_of(home, data._replace(dtype=wide_type(data.dtype)), center=True)
            factor, scaling = operand.triangular(), operand.scaling
            try:
                error = check.triangular(operand, Goal(), factor)
            except RouteError as failure:
                raise ConvergenceError(
                    f"a batch missed the accuracy contract ({failure})"
                ) from None
        return cls(
            len(data.array),
            scaling.shift,
            scaling.remainder,
            home.get(factor) / scaling.gain,
            error,
        )

    def merged(self, other: Summary) -> Summary:
        """Of both sets of rows, by Chan, Golub and LeVeque's formula."""
        count = self.count + other.count
        gap = (other.shift - self.shift) + (other.remainder - self.remainder)
        between = gap * (self.count * other.count / count) ** 0.5
        with CPU.session(self.factor.shape):
            factor = CPU.merge_triangular(self.factor, np.vstack([between, other.factor]))
        # The shift follows the mean, so that the remainder stays small and keeps its digits.
        step = self.remainder + gap * (other.count / count)
        shift = self.shift + step
        return Summary(
            count, shift, step - (shift - self.shift), factor, max(self.residual, other.residual)
        )

    def standardised(self, center: bool, scale: bool, least_rows: int) -> tuple[Array, Scaling]:
        """A small matrix with the data's singular values and right vectors, and the scaling."""
        spreads = np.hypot.reduce(abs(self.factor), axis=0, initial=0) / (self.count - 1) ** 0.5
        divisor, mean = np.where(scale & (spreads > 0), spreads, 1.0), self.shift + self.remainder
        require_scalable(divisor, self.factor.dtype)
        padding = np.zeros((max(least_rows - len(self.factor), 0), len(mean)))
        matrix = np.vstack([self.factor, (not center) * self.count**0.5 * mean, padding]) / divisor
        columns = np.hypot.reduce(abs(matrix), axis=0, initial=0)
        gain = float(gain_for(norm := np.hypot.reduce(columns), matrix.dtype))
        centre = (center * self.shift, center * self.remainder)
        return matrix, Scaling(*centre, divisor, gain, norm * gain, columns * gain)


@dataclass(frozen=True)
class Running:
    """The batches so far. Adding one gives a new record, so a bad batch changes nothing."""

    columns: int
    dtype: DType
    names: Names | None
    summary: Summary | None = None
    waiting: tuple[Array, ...] = ()
    count: int = 0
    #: The rows that were left out for a missing value.
    dropped: int = 0

    @classmethod
    def start(cls, first: Input, budget: int | None) -> Running:
        """An empty record for batches like this one, if its factor will fit in memory."""
        columns = first.array.shape[1]
        needed = SQUARES * columns**2 * wide_type(first.dtype).itemsize
        if needed > (budget := budget or limits.free_bytes()):
            raise MemoryError(
                f"rows that come only once need about {format_bytes(needed)} for {columns} "
                f"features, but {format_bytes(budget)} is available; pass a source that can be "
                "read again, such as a file or a Dask array"
            )
        return cls(columns, first.dtype, first.names)

    def added(self, batch: Input) -> Running:
        """The record with one more batch."""
        (rows, columns), array = batch.array.shape, batch.array
        if columns != self.columns:
            raise InputError(f"a batch has {columns} features, but the first had {self.columns}")
        if rows == 0:
            return self
        with (home := home_of(array)).session(array.shape):
            require_finite(home, array, self.names, self.count)
        dtype = np.result_type(self.dtype, batch.dtype)
        grown = replace(self, count=self.count + rows, dtype=dtype)
        if rows >= (least := max(LEAST_ROWS, columns)):
            return grown._with(batch._replace(dtype=dtype))
        # It is copied, since the caller may fill the same array again.
        host = move(array, CPU)
        waiting = (
            *self.waiting,
            host.astype(host.dtype) if batch.storage == "sparse" else np.array(host),
        )
        grown = replace(grown, waiting=waiting)
        return (
            grown.settled()
            if grown.count - (self.summary.count if self.summary else 0) >= least
            else grown
        )

    def settled(self) -> Running:
        """The record with no rows waiting."""
        if not self.waiting:
            return self
        return replace(self, waiting=())._with(Input(np.concatenate(self.waiting), self.dtype))

    def _with(self, batch: Input) -> Running:
        more = Summary.of(batch)
        return replace(self, summary=more if self.summary is None else self.summary.merged(more))
