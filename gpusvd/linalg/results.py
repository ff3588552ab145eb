"""Results that unpack as NumPy's do, and also carry a report."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from gpusvd.arrays import Array
from gpusvd.backends import exchange, home_of
from gpusvd.dispatch import Report


class _Factors(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class _Pairs(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class _Fit(NamedTuple):
    x: Array
    residuals: Array
    rank: Any
    s: Array


class SVDResult(_Factors):
    """`U, S, Vh` with A = U·diag(S)·Vh and S descending, and a `report`."""

    report: Report

    @property
    def Sigma(self) -> Array:
        """S on the diagonal of a matrix, which is shaped for `U @ Sigma @ Vh`."""
        values = exchange.native(self.S)
        home, shape = home_of(values), (self.U.shape[-1], self.Vh.shape[-2])
        with home.current():
            matrix = home.xp.zeros((*values.shape[:-1], *shape), values.dtype)
            places = home.xp.arange(values.shape[-1])
            matrix[..., places, places] = values
        return exchange.hand_over(matrix, exchange.library_of(self.S))

    def reconstruct(self) -> Array:
        """U·Σ·Vh: the matrix itself, or its best approximation if only k values were computed."""
        left, values, rows = map(exchange.native, self)
        count = values.shape[-1]
        with home_of(values).session((count,)):
            product = left[..., :count] @ (values[..., None] * rows[..., :count, :])
        return exchange.hand_over(product, exchange.library_of(self.S))


class LowRank(SVDResult):
    """The thin factors of an approximation, with the `error` ‖A - USVᴴ‖_F / ‖A‖_F."""

    error: float

    @property
    def rank(self) -> int:
        """The number of values."""
        return len(self.S)


class EighResult(_Pairs):
    """Ascending `eigenvalues`, `eigenvectors` in columns, and a `report`."""

    report: Report


@dataclass(frozen=True)
class EigReport(Report):
    """The report of `eig`. Its residual is the largest ‖Av - λv‖ / ‖A‖_F."""

    #: Whether the matrix, or any in a stack, lacks a full set of eigenvectors, up to rounding.
    defective: bool = False

    def __str__(self) -> str:
        return super().__str__() + "; defective: the eigenvectors are no basis" * self.defective


class EigResult(_Pairs):
    """`eigenvalues`, right `eigenvectors` in columns, and a `report`."""

    report: EigReport


class LstsqResult(_Fit):
    """`x`, the sums of squared `residuals`, the `rank`, the singular values `s`, and a `report`."""

    report: Report
