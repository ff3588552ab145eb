"""Results that unpack as NumPy's do, and also carry a report."""

from typing import NamedTuple

from gpusvd.arrays import Array
from gpusvd.dispatch import Report


class _Factors(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class _Pairs(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(_Factors):
    """`U, S, Vh` with A = U·diag(S)·Vh and S descending, and a `report`."""

    report: Report


class EighResult(_Pairs):
    """Ascending `eigenvalues`, `eigenvectors` in columns, and a `report`."""

    report: Report
