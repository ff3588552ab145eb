"""The SVD and the Hermitian eigendecomposition, with NumPy's calling conventions."""

import math
from typing import Any, Literal, Unpack, get_args, overload

import numpy as np

from gpusvd.arrays import Array, adjoint, real_type
from gpusvd.backends import home_of
from gpusvd.dispatch import How, Outcome, Report, Request, checked_count, make_request, run
from gpusvd.dispatch.planner import plan_here
from gpusvd.dispatch.request import memory_budget
from gpusvd.errors import InputError
from gpusvd.linalg import lazy_svd
from gpusvd.linalg.arguments import whole_input
from gpusvd.linalg.results import EighResult, SVDResult
from gpusvd.operands.chunked import Chunked
from gpusvd.operands.inputs import Input, as_input
from gpusvd.readers.inputs import opened
from gpusvd.solvers import Goal, Solution, Which
from gpusvd.solvers.hermitian import checked as checked_hermitian


@overload
def svd(
    a: Any,
    full_matrices: bool = ...,
    compute_uv: Literal[True] = ...,
    hermitian: bool = ...,
    *,
    k: int | None = ...,
    **how: Unpack[How],
) -> SVDResult: ...
@overload
def svd(
    a: Any,
    full_matrices: bool = ...,
    compute_uv: bool = ...,
    hermitian: bool = ...,
    *,
    k: int | None = ...,
    **how: Unpack[How],
) -> Array: ...
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    *,
    k: int | None = None,
    **how: Unpack[How],
) -> SVDResult | Array:
    """The singular value decomposition of a matrix or a stack `(..., m, n)`.

    With p = min(m, n), the shapes are `U (m, m)`, `S (p,)` and `Vh (n, n)`, or `(m, p)` and
    `(p, n)` without `full_matrices`. `k` gives the leading k: `(m, k)`, `(k,)` and `(k, n)`.
    `compute_uv=False` gives S alone. `hermitian` reads only the lower triangle, and uses `eigh`.
    `how` is `method`, `backend`, `tol`, `seed` and `memory`.

    >>> U, S, Vh = svd([[3.0, 0.0], [4.0, 5.0]])
    >>> (S**2).round(9)
    array([45.,  5.])
    """
    if hermitian:
        return _hermitian_svd(whole_input(a, how), k, bool(compute_uv), how)
    result = checked_svd(a, k, bool(compute_uv), bool(full_matrices), how)
    return result if compute_uv else result.S


def checked_svd(a: Any, k: int | None, vectors: bool, full_matrices: bool, how: How) -> SVDResult:
    """`svd` with a report in any case. Without `vectors`, U and Vh are None."""
    budget = memory_budget(how.get("memory"))
    # A whole decomposition is as large as the matrix, so only `k` lets a file stream.
    data = as_input(opened(a, math.inf if k is None else budget))
    if (
        k is None
        and data.is_streamed
        and not lazy_svd.takes_whole(data, vectors and full_matrices, how)
    ):
        data = data.gathered(budget)
    request = svd_request(data, k, vectors, full_matrices, how)
    is_lazy = vectors and isinstance(data.array, Chunked) and data.array.size
    (left, values, right, _), report, _ = (lazy_svd.svd if is_lazy else outcome_of)(request, data)
    with home_of(values).current():
        left, rows = map(data.hand_over, (left, adjoint(right))) if vectors else (None, None)
        result = SVDResult(left, data.hand_over(values), rows)
    result.report = report
    return result


def svdvals(a: Any, *, k: int | None = None, **how: Unpack[How]) -> Array:
    """The singular values of a matrix or a stack, descending; the leading `k` if given.

    >>> svdvals([[0.0, 2.0], [-3.0, 0.0]])
    array([3., 2.])
    """
    return svd(a, compute_uv=False, k=k, **how)


def eigh(
    a: Any,
    UPLO: str | None = None,
    *,
    k: int | None = None,
    which: Which = "largest",
    **how: Unpack[How],
) -> EighResult:
    """Eigenvalues `(n,)`, ascending, and eigenvectors `(n, n)` of a Hermitian matrix or stack.

    A matrix that is not Hermitian up to rounding is refused, unless `UPLO` is "L" or "U": then
    only that triangle is read. `k` gives the "largest" or "smallest" k, or those of the largest
    "magnitude", still ascending. `how` is as for `svd`.

    >>> w, V = eigh([[2.0, 1.0], [1.0, 2.0]])
    >>> w
    array([1., 3.])
    """
    data = whole_input(a, how)
    found, report, _ = run_eigh(data, UPLO, k, which, True, how)
    result = EighResult(data.hand_over(found.values), data.hand_over(found.right))
    result.report = report
    return result


def eigvalsh(
    a: Any,
    UPLO: str | None = None,
    *,
    k: int | None = None,
    which: Which = "largest",
    **how: Unpack[How],
) -> Array:
    """The eigenvalues that `eigh` gives, without the vectors.

    >>> eigvalsh([[2.0, 1.0], [1.0, 2.0]], k=1).round(9)
    array([3.])
    """
    data = whole_input(a, how)
    return data.hand_over(run_eigh(data, UPLO, k, which, False, how).solution.values)


def svd_request(data: Input, k: object, vectors: bool, full_matrices: bool, how: How) -> Request:
    """The request behind `svd`."""
    count, vectors = checked_count(k, data.array.shape), bool(vectors)
    goal = Goal(count, None, vectors, vectors, vectors and bool(full_matrices) and count is None)
    return make_request("svd", data, goal, how)


def eigh_request(data: Input, k: object, vectors: bool, which: Which, how: How) -> Request:
    """The request behind `eigh`."""
    shape = data.array.shape
    require_square(shape, "eigenvalues need")
    if which not in get_args(Which):
        raise InputError(f"which must be one of {list(get_args(Which))}, not {which!r}")
    goal = Goal(checked_count(k, shape), None, False, vectors, False, which)
    return make_request("eigh", data, goal, how)


def require_square(shape: tuple[int, ...], what_needs: str) -> None:
    """Refuse a matrix or a stack that is not square."""
    if shape[-1] != shape[-2]:
        raise InputError(f"{what_needs} a square matrix, but the input has shape {shape}")


def _hermitian_svd(data: Input, k: int | None, vectors: bool, how: How) -> SVDResult | Array:
    """σ = |λ|, and U is V with the signs of the eigenvalues."""
    require_square(data.array.shape, "hermitian=True needs")
    triangle = None if data.storage == "operator" else "L"
    (_, values, right, _), report, _ = run_eigh(data, triangle, k, "magnitude", vectors, how)
    with (home := home_of(values)).current():
        order = home.xp.argsort(-abs(values), axis=-1)
        values = home.xp.take_along_axis(values, order, axis=-1)
        if not vectors:
            return data.hand_over(abs(values))
        right = home.xp.take_along_axis(right, order[..., None, :], axis=-1)
        left = home.xp.where(values[..., None, :] < 0, -right, right)
        result = SVDResult(*map(data.hand_over, (left, abs(values), adjoint(right))))
    result.report = report
    return result


def run_eigh(
    data: Input, triangle: str | None, k: int | None, which: Which, vectors: bool, how: How
) -> Outcome:
    """What is behind `eigh` and `eigvalsh`."""
    request = eigh_request(data, k, vectors, which, how)
    if triangle not in (None, "L", "U", "l", "u"):
        raise InputError(f"UPLO must be None, 'L' or 'U', not {triangle!r}")
    triangle = triangle and triangle.upper()
    if len(request.shape) > 2:  # a pass of its own would take longer than the decomposition
        return outcome_of(request._replace(goal=request.goal._replace(triangle=triangle)), data)
    if data.storage != "dense":  # what cannot fit is refused before the matrix is read
        plan_here(request)
    home = home_of(data.array).within(request.memory)
    with home.session(request.shape):
        data = checked_hermitian(home, data, triangle)
    return outcome_of(request, data)


def outcome_of(request: Request, data: Input) -> Outcome:
    """`run`, for an input that may be empty."""
    return run(request, data) if data.array.size else empty_outcome(request, data)


def empty_outcome(request: Request, data: Input) -> Outcome:
    """The decomposition of an array with no entries, shaped as NumPy's."""
    home, (*stack, rows, columns) = home_of(data.array), request.shape
    count = request.goal.k or min(rows, columns)

    def basis(size: int) -> Array:
        identity = np.eye(size, size if request.goal.full_matrices else count, dtype=data.dtype)
        return home.put(np.tile(identity, (*stack, 1, 1)))

    values = home.put(np.zeros((*stack, count), real_type(data.dtype)))
    report = Report(home.name, "direct", "the input is empty", 0.0, 0, 0.0)
    return Outcome(Solution(basis(rows), values, basis(columns), 0.0), report, None)
