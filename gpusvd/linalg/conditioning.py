"""Condition numbers and ranks, from the SVD in double precision, as NumPy computes them."""

import math
from contextlib import suppress
from typing import Any, Unpack, cast

import numpy as np

from gpusvd.arrays import EPSILON, TINY, Array, adjoint, epsilon, real_type, wide_type
from gpusvd.backends import CPU, Backend, home_of
from gpusvd.dispatch import How, make_request
from gpusvd.dispatch.request import HowWithoutTol
from gpusvd.errors import InputError
from gpusvd.linalg import arguments
from gpusvd.linalg.decompositions import require_square, svd, svdvals
from gpusvd.operands.inputs import Input, as_input
from gpusvd.solvers import Goal, check, contract

NORMS = (None, 2, -2, 1, -1, math.inf, -math.inf, "fro", "f", "nuc")
# Beside σ₁, a smaller value has few digits. Elimination, on the host, often does better there.
ROUGH = 1e-12
# Smaller matrices are inverted sooner by the SVD if there are many, and soon enough if not.
LU_SIZE = 16
# What that takes at most, in copies of the matrix.
LU_COPIES = 6


def cond(x: Any, p: float | str | None = None, **how: Unpack[How]) -> Array:
    """The condition number of a matrix, or of each in a stack, in the norm `p`.

    That is σ₁/σₙ by default, and its inverse for -2. For ±1, ±inf, "fro" and "nuc" it is
    ‖x‖·‖x⁻¹‖, of a square matrix. `how` is as for `svd`.

    >>> float(cond([[4.0, 0.0], [0.0, 0.5]]))
    8.0
    """
    data = arguments.dense_input(x, how, "cond")
    shape, home = data.array.shape, home_of(data.array)
    if isinstance(p, np.ndarray) or p not in NORMS:
        raise InputError(f"p must be None, ±1, ±2, ±inf, 'fro' or 'nuc', not {p!r}")
    if 0 in shape[-2:]:
        raise InputError(f"an empty matrix has no condition number; the input has shape {shape}")
    if p in (None, 2, -2) or data.array.size == 0:
        values = svdvals(arguments.in_double(data), **how)
        with home.session(shape[-2:]):
            first, last = values[..., 0], values[..., -1]
            ratio = last / first if p == -2 else first / last
    else:
        require_square(shape, f"p={p!r} needs")
        ratio = _by_inverse(data, p, how)
    with home.current():
        ratio = home.xp.where(home.xp.isnan(ratio), math.inf, ratio)
    return arguments.returned(data, ratio[()], real_type(data.dtype))


def matrix_rank(
    A: Any,
    tol: Any = None,
    hermitian: bool = False,
    *,
    rtol: Any = None,
    **options: Unpack[HowWithoutTol],
) -> Array:
    """How many singular values of a matrix, or of each in a stack, are above `tol`.

    By default `tol` is `rtol`·σ₁, and `rtol` is max(m, n)·ε. `hermitian` and the `options`
    are as for `svd`.

    >>> int(matrix_rank([[1, 2], [2, 4]]))
    1
    """
    if tol is not None and rtol is not None:
        raise InputError("`tol` and `rtol` can't be both set.")  # code may match NumPy's words
    if getattr(A := arguments.as_array(A), "ndim", 2) < 2:
        row = as_input(A.reshape(1, A.size))
        with home_of(A).current():
            arguments.refuse_if_not_finite(row, row.array)
            return int((A != 0).any())
    how = cast(How, options)
    data = arguments.dense_input(A, how, "matrix_rank")
    if tol is None and rtol is None:
        rtol = max(data.array.shape[-2:]) * epsilon(data.dtype)
    name, given = ("rtol", rtol) if tol is None else ("tol", tol)
    limit = arguments.threshold(given, name, data)
    values = svd(arguments.in_double(data), False, False, hermitian, **how)
    with home_of(values).session(values.shape[-1:]):
        rank = (values > (limit * values[..., :1] if tol is None else limit)).sum(axis=-1)
    return arguments.returned(data, rank)


def _by_inverse(data: Input, p: float | str | None, how: How) -> Array:
    """‖x‖·‖x⁻¹‖. Rows and columns are evened out first, so their units cost x⁻¹ no digits."""
    home, shape = home_of(data.array), data.array.shape
    with home.session(shape):
        x = _members_last(data.array.astype(wide_type(data.dtype), copy=False))
        arguments.refuse_if_not_finite(data, x)
        x = x / _divisors(home, x, (-2, -1))
        rows = _divisors(home, x, -1)
        columns = _divisors(home, even := x / rows, -2)
        even /= columns
    inverse, singular = _inverse_by_lu(data, even, how) or _inverse_by_svd(even, how)
    with home.session(shape):
        inverse = _members_last(inverse)
        inverse /= adjoint(columns)
        inverse /= adjoint(rows)
        size = _divisors(home, inverse, (-2, -1))
        singular = singular | ~home.xp.isfinite(inverse).all(axis=(-2, -1))
        inverse = home.xp.where(singular[..., None, None], 0, inverse / size)
    norms = _norm(x, p, how), _norm(inverse, p, how)
    with home.session(shape[-2:]):
        ratios = (norms[0] * norms[1] * size[..., 0, 0]).reshape(-1)
        if len(rough := home.xp.flatnonzero(singular)):
            members = home.get(x.reshape(-1, *shape[-2:])[rough])
            ratios[rough] = home.put(_by_elimination(members, p))
        return ratios.reshape(shape[:-2])


def _members_last(x: Array) -> Array:
    """NumPy reduces a stack of tiny matrices several times as fast if it runs across them."""
    return np.asfortranarray(x) if isinstance(x, np.ndarray) and x.shape[-1] < LU_SIZE else x


def _inverse_by_svd(x: Array, how: How) -> tuple[Array, Array]:
    """The inverse, and whether it is too rough to use."""
    (left, values, right), home = svd(x, **how), home_of(x)
    with home.session(x.shape):
        inverse = home.matmul(adjoint(right) / values[..., None, :], adjoint(left))
        return inverse, values[..., -1] <= ROUGH * values[..., 0]


def _inverse_by_lu(data: Input, x: Array, how: How) -> tuple[Array, Array] | None:
    """The same of large matrices on the host, several times sooner, unless there is any doubt."""
    if not isinstance(x, np.ndarray) or x.shape[-1] < LU_SIZE:
        return None
    request = make_request("svd", data, Goal(), how)
    fits = LU_COPIES * x.nbytes <= (request.memory or math.inf)
    if request.method != "auto" or request.backend == "cuda" or not fits:
        return None
    z = check.probes(CPU, request.goal, x.shape[-1], x.dtype)
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        inverse = np.linalg.inv(x)
        size, solved = CPU.sum_squares(x) ** 0.5, inverse @ z
        errors = (CPU.sum_squares(x @ solved - z) / CPU.sum_squares(solved)) ** 0.5 / size
        check.require(errors.max(), contract.FULL * EPSILON, "the inverse's residual")
        if (ROUGH * size * CPU.sum_squares(inverse) ** 0.5 < 1).all():
            return inverse, np.zeros(x.shape[:-2], bool)
    return None


def _by_elimination(members: Array, p: Any) -> Array:
    try:
        return np.linalg.cond(members, p).real
    except np.linalg.LinAlgError:  # the nuclear norm of a singular member's inverse
        if len(members) == 1:
            return np.array([math.inf])
    return np.concatenate([_by_elimination(member[None], p) for member in members])


def _divisors(home: Backend, x: Array, axis: int | tuple[int, int]) -> Array:
    """The largest magnitudes along an axis, but none so small that it cannot be divided by."""
    return home.xp.maximum(abs(x).max(axis=axis, keepdims=True), TINY)


def _norm(x: Array, p: Any, how: How) -> Array:
    home, parts = home_of(x), svdvals(x, **how) if p == "nuc" else None
    with home.current():
        if parts is not None:
            return parts.sum(axis=-1)
        if p in ("fro", "f"):
            return home.sum_squares(x) ** 0.5
        sums = abs(x).sum(axis=-2 if abs(p) == 1 else -1)
        return sums.max(axis=-1) if p > 0 else sums.min(axis=-1)
