"""Eigenvalues and eigenvectors of general matrices, with NumPy's calling conventions."""

from typing import Any, Unpack

import numpy as np

from gpusvd.arrays import Array, real_type
from gpusvd.backends import home_of
from gpusvd.dispatch import How, Request, make_request
from gpusvd.linalg.arguments import dense_input, require_in_range, returned
from gpusvd.linalg.decompositions import outcome_of, require_square
from gpusvd.linalg.results import EigReport, EigResult
from gpusvd.operands.inputs import Input
from gpusvd.solvers import Goal
from gpusvd.solvers.types import Ranked


def eig(a: Any, **how: Unpack[How]) -> EigResult:
    """Eigenvalues `(n,)`, in no set order, and unit right eigenvectors `(n, n)`, in columns.

    `a` is a square matrix or a stack. The results are real if `a` and all its eigenvalues are.
    `report.defective` says that the vectors are no basis. `how` is as for `svd`.

    >>> w, V = eig([[1.0, -1.0], [1.0, 1.0]])
    >>> w.round(9)
    array([1.+1.j, 1.-1.j])
    >>> eig([[1.0, 1.0], [0.0, 1.0]]).report.defective
    True
    """
    return _eig(dense_input(a, how, "eig"), True, how)


def eigvals(a: Any, **how: Unpack[How]) -> Array:
    """The eigenvalues that `eig` gives, without the vectors.

    >>> eigvals([[2.0, 7.0], [0.0, 3.0]])
    array([2., 3.])
    """
    return _eig(dense_input(a, how, "eigvals"), False, how).eigenvalues


def eig_request(data: Input, vectors: bool, how: How) -> Request:
    """The request behind `eig`."""
    require_square(data.array.shape, "eigenvalues need")
    return make_request("eig", data, Goal(left=False, right=vectors), how)


def _eig(data: Input, vectors: bool, how: How) -> EigResult:
    request = eig_request(data, vectors, how)
    found, report, _ = outcome_of(request, data)
    values, right, dtype = found.values, found.right, np.result_type(data.dtype, np.complex64)
    with home_of(values).current():
        if values.size:
            require_in_range(abs(values).max(), dtype)
        if data.dtype.kind != "c" and not (values.dtype.kind == "c" and (values.imag != 0).any()):
            values, dtype = values.real, real_type(dtype)
            right = None if right is None else right.real
    result = EigResult(
        returned(data, values, dtype), returned(data, right, dtype) if vectors else None
    )
    defective = isinstance(found, Ranked) and found.rank < request.shape[-1]
    result.report = EigReport(**vars(report), defective=defective)
    return result
