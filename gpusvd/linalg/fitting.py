"""Linear least squares, with NumPy's calling conventions."""

from typing import Any, Unpack

import numpy as np

from gpusvd.arrays import Array, DType, adjoint, column_norms, peaks, real_type, wide_type
from gpusvd.backends import Backend, home_of, move
from gpusvd.dispatch import How, Report, Request, make_request, run
from gpusvd.errors import InputError
from gpusvd.linalg import arguments
from gpusvd.linalg.decompositions import svd
from gpusvd.linalg.results import LstsqResult
from gpusvd.operands.inputs import Input, require_finite
from gpusvd.operands.scaling import gain_for
from gpusvd.solvers import Goal, Solution, least_squares
from gpusvd.solvers.types import Ranked


def lstsq(a: Any, b: Any, rcond: float | None = None, **how: Unpack[How]) -> LstsqResult:
    """The x that minimises ‖a·x - b‖, for `a (m, n)` and `b (m,)` or `(m, k)`.

    Returns `x, residuals, rank, s` as NumPy does. By default, a matrix that has full rank once
    its columns are scaled has its one exact solution. Otherwise singular values up to
    `rcond`·σ₁ count as zero, and x is the shortest solution. `how` is as for `svd`.

    >>> x, residuals, rank, s = lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
    >>> x.round(9), int(rank)
    (array([1., 2.]), 2)
    """
    data = arguments.dense_input(a, how, "lstsq")
    request, home = lstsq_request(data, how), home_of(data.array)
    if rcond is not None:
        rcond = _number(rcond, data)
    sides, is_vector = _right_hand_sides(b, request.shape, how)
    (rows, columns), count = request.shape, sides.array.shape[1]
    dtype = np.result_type(data.dtype, sides.dtype)
    with home.session(sides.array.shape):
        b, gains = _prepared(home, sides, request.dtype)
    found, report = _solve(request, data, b, rcond, how)
    with home.session(sides.array.shape):
        x, squares = _restored(found, gains, count, dtype)
    has_residuals = found.rank == columns < rows
    result = LstsqResult(
        arguments.returned(data, x[:, 0] if is_vector else x, dtype),
        arguments.returned(data, squares[: count * has_residuals], real_type(dtype)),
        np.int32(found.rank),
        arguments.returned(data, found.values, real_type(dtype)),
    )
    result.report = report
    return result


def lstsq_request(data: Input, how: How) -> Request:
    """The request behind `lstsq`. A wide matrix is solved by its thin SVD."""
    shape, data = data.array.shape, arguments.in_double(data)
    if len(shape) != 2:
        raise InputError(f"lstsq needs one matrix, but a has shape {shape}; pinv takes stacks")
    if shape[0] < shape[1]:
        return make_request("svd", data, Goal(), how)
    return make_request("lstsq", data, Goal(shape[1], left=False), how)


def _number(rcond: Any, data: Input) -> float:
    value = arguments.threshold(rcond, "rcond", data)
    if np.ndim(value) > 1:
        raise InputError(f"rcond must be one number, not {rcond!r}")
    return value if isinstance(value, float) else float(value[0])


def _right_hand_sides(b: Any, shape: tuple[int, ...], how: How) -> tuple[Input, bool]:
    b = arguments.as_array(b)
    is_vector = getattr(b, "ndim", None) == 1
    sides = arguments.dense_input(b[:, None] if is_vector else b, how, "lstsq")
    if sides.array.ndim != 2 or len(sides.array) != shape[0]:
        given = b.shape if is_vector else sides.array.shape
        raise InputError(
            f"Incompatible dimensions: b needs the {shape[0]} rows of a, but has shape {given}"
        )
    return sides, is_vector


def _prepared(home: Backend, sides: Input, dtype: DType) -> tuple[Array, Array]:
    """b in the matrix's type, with at least one column and each of a safe size; and their gains."""
    xp, (rows, count) = home.xp, sides.array.shape
    if rows * count == 0:
        return xp.zeros((rows, count or 1), dtype), xp.ones(count or 1)
    b = move(sides.array, home).astype(wide_type(sides.dtype), copy=False)
    sizes = home.get(peaks(xp, b, 0))
    if not np.isfinite(sizes).all():
        with sides._replace(origin="b").naming_origin():
            require_finite(home, b, sides.names)
    gains = home.put(host := gain_for(sizes, b.dtype))
    b = b if (host == 1).all() else b * gains
    if b.dtype.kind == "c" and dtype.kind != "c":  # this keeps the matrix's arithmetic real
        return xp.concatenate([b.real, b.imag], axis=1), gains
    return b.astype(dtype, copy=False), gains


def _restored(found: Solution, gains: Array, count: int, dtype: DType) -> tuple[Array, Array]:
    """x and the squared residuals, for b as the caller gave it."""
    assert found.right is not None and found.left is not None
    x, norms = found.right, found.left
    if x.shape[1] > len(gains):
        x, norms = x[:, :count] + 1j * x[:, count:], abs(norms[:count] + 1j * norms[count:])
    x = (x / gains)[:, :count]
    if x.size:
        arguments.require_in_range(abs(x).max(), dtype)
    return x, (norms / gains) ** 2


def _solve(
    request: Request, data: Input, b: Array, rcond: float | None, how: How
) -> tuple[Ranked, Report]:
    data, home = arguments.in_double(data), home_of(data.array)
    if request.task == "lstsq" and data.array.size:
        found, report, _ = run(request, data, given=(b, rcond))
        assert isinstance(found, Ranked)
        return found, report
    left, values, rows = factors = svd(data, full_matrices=False, **how)
    with home.session(request.shape):
        cutoff = least_squares.cutoff_for(rcond, request.shape)
        x, kept = least_squares.minimum_norm(home, Solution(left, values, adjoint(rows)), b, cutoff)
        # These are reported only for a matrix without columns.
        norms = home.xp.zeros(b.shape[1]) if data.array.size else column_norms(b)
    return Ranked.of(Solution(norms, values, x), kept.shape[1]), factors.report
