"""Eigenpairs of general matrices, in double precision whatever the input's type."""

import numpy as np

from gpusvd.arrays import EPSILON, TINY, Array, DType, column_norms, epsilon, wide_type
from gpusvd.backends import Backend, home_of, move
from gpusvd.errors import InputError
from gpusvd.operands import Operand
from gpusvd.operands.inputs import Input, Names, require_finite
from gpusvd.solvers import check, contract, defects, direct, signs
from gpusvd.solvers.balance import balance
from gpusvd.solvers.types import Goal, Ranked, Solution
from gpusvd_kernels import pool


def eig(operand: Operand, goal: Goal) -> Ranked:
    """The eigenvalues of a square operand, and its right eigenvectors if they are wanted."""
    matrix, _ = operand.whole(wide_type(operand.dtype))
    found = _solve(operand.backend, matrix, goal, operand.dtype, operand.source.names)
    return _reshaped([found], operand.backend, matrix.shape)


def stack_eig(backend: Backend, data: Input, goal: Goal) -> Ranked:
    """The same for each member of a stack. The results live where the stack does."""
    shape, home, wide = data.array.shape, home_of(data.array), wide_type(data.dtype)
    stack = data.array.reshape(-1, *shape[-2:])

    def work(start: int, stop: int) -> list[Ranked]:
        members = move(stack[start:stop], backend).astype(wide, copy=False)
        found = _solve(backend, members, goal, data.dtype)
        signs.apply(backend.xp, found)
        return [found.on(home)]

    slab = backend.members_at_once(16 * stack[0].size, stack[0].size if goal.right else shape[-1])
    threads = backend.stack_threads(shape)
    try:
        parts = pool.fold(work, list.__add__, len(stack), slab, threads)
    except InputError:  # only the whole stack can say where a bad entry is
        with home.session(shape):
            require_finite(home, data.array)
        raise
    with home.current():
        return _reshaped(parts, home, shape)


def _reshaped(parts: list[Ranked], backend: Backend, shape: tuple[int, ...]) -> Ranked:
    """The results for slabs of members as one, for an input of this shape."""

    def joined(arrays: list[Array], shape: tuple[int, ...]) -> Array:
        return (backend.xp.concatenate(arrays) if len(arrays) > 1 else arrays[0]).reshape(shape)

    values = joined([part.values for part in parts], shape[:-1])
    vectors = None if parts[0].right is None else joined([part.right for part in parts], shape)
    found = Solution(None, values, vectors, max(part.residual for part in parts))
    return Ranked.of(found, min(part.rank for part in parts))


def _solve(
    backend: Backend, a: Array, goal: Goal, dtype: DType, names: Names | None = None
) -> Ranked:
    """Checked results for a matrix or a few, as a stack. `dtype` is the input's own."""
    a, squares, gain = balance(backend, a, names)
    rank = size = a.shape[-1]
    a, norms = a.reshape(-1, size, size), squares.reshape(-1) ** 0.5 + TINY
    limit = direct.limit_for(a, goal)
    if goal.right:
        values, vectors = backend.eig(a)
        errors = _residuals(backend, a, values, vectors)
        rank = defects.settle(backend, a, values, vectors, errors, epsilon(dtype))
        wanted = norms * min(limit, contract.FULL * epsilon(a.dtype))
        # A card's poor result may be its own fault, so it is left to the next route.
        if not backend.queues_work and len(poor := np.flatnonzero(~(errors <= wanted))):
            values, vectors = values.astype(np.complex128), vectors.astype(np.complex128)
            for member in poor:
                _mend(a[member], values[member], vectors[member], wanted[member])
            check.require(_trace_error(a, values, norms), limit**0.5, "the error in the trace")
            errors = _residuals(backend, a, values, vectors)
        error = (errors / norms).max()
    else:
        values, vectors = backend.eig(a, vectors=False), None
        error = _trace_error(a, values, norms)
    residual = check.require(error, limit, "the residual")
    values = values if gain is None else values / gain
    return Ranked.of(Solution(None, values, vectors, residual), rank)


def _mend(a: Array, values: Array, vectors: Array, limit: float) -> None:
    """New vectors, by inverse iteration and in place, for the pairs whose residual is too large.

    LAPACK first evens out rows and columns. That saves the eigenvalues of a graded matrix, so they
    are kept if they can be, but it can ruin the vectors.
    """
    from scipy.linalg import schur

    (triangle, basis), rng = schur(a, "complex"), np.random.default_rng(0)
    for index in np.flatnonzero(~(column_norms(a @ vectors - vectors * values) <= limit)):
        nearest = triangle.diagonal()[abs(triangle.diagonal() - values[index]).argmin()]
        for value in (values[index], nearest):
            v = basis @ _null_vector(triangle, value, rng.standard_normal(len(a)))
            if a.dtype.kind == "f" and values[index].imag == 0 and abs(value.imag) <= limit / 2:
                value, v = value.real, (v / v[abs(v).argmax()]).real
            values[index], vectors[:, index] = value, (v := v / np.linalg.norm(v))
            if np.linalg.norm(a @ v - value * v) <= limit:
                break


def _null_vector(triangle: Array, value: complex, start: Array) -> Array:
    """The direction that an upper triangular matrix less value·I shrinks most."""
    from scipy.linalg import solve_triangular

    shifted, least = triangle - value * np.eye(len(start)), EPSILON * abs(triangle).max()
    pivots = shifted.diagonal()
    np.fill_diagonal(shifted, np.where(abs(pivots) < least, least, pivots))
    for side in "CN":
        start = solve_triangular(shifted, start, side, check_finite=False)
        start /= abs(start).max()
    return start


def _residuals(backend: Backend, a: Array, values: Array, vectors: Array) -> Array:
    check.require(abs(column_norms(vectors) - 1).max(), 1e-10, "the error in a vector's length")
    images = backend.matmul(a[0], vectors[0])[None] if len(a) == 1 else a @ vectors
    return column_norms(images - vectors * values[:, None]).max(axis=-1)


def _trace_error(a: Array, values: Array, norms: Array) -> Array:
    """How far Σλ and Σλ² are from the traces of A and A², as a relative change of A."""
    first = values.sum(axis=-1) - a.diagonal(0, -2, -1).sum(axis=-1)
    second = (values * values).sum(axis=-1) - (a * a.swapaxes(-1, -2)).sum(axis=(-2, -1))
    return ((abs(first) / a.shape[-1] ** 0.5 + abs(second) / (2 * norms)) / norms).max()
