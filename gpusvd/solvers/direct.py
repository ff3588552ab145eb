"""The direct solver: LAPACK or cuSOLVER on the whole matrix."""

from collections.abc import Callable
from contextlib import nullcontext, suppress

import numpy as np

from gpusvd.arrays import Array, adjoint, epsilon, wide_type
from gpusvd.backends import Backend
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.operands.inputs import Names
from gpusvd.solvers import check, contract, ritz
from gpusvd.solvers.balance import Balanced, balance
from gpusvd.solvers.types import Goal, Solution, Which


def svd(operand: Operand, goal: Goal) -> Solution:
    """The SVD of an operand."""
    rows, columns = operand.shape
    if goal.k is None or goal.left or rows < 2 * columns:
        (matrix, gain), error = operand.whole(operand.dtype), 0.0
    else:
        # R has the same σ and V as A, and needs no copy of it.
        matrix, gain = operand.triangular(), operand.gain
        z = check.probes(operand.backend, goal, columns, matrix.dtype)
        error = check.normal_equations(matrix, z, operand.normal_times(z), operand)
    solve = _full_svd if goal.k is None else _leading_svd
    left, values, right, residual = _with_drivers(
        operand.backend, matrix, goal, operand.source.names, solve
    )
    return Solution(left, values if gain == 1 else values / gain, right, max(residual, error))


def eigh(operand: Operand, goal: Goal) -> Solution:
    """The eigendecomposition of a Hermitian operand."""
    backend, names = operand.backend, operand.source.names
    if goal.k is None:
        return array_eigh(backend, operand.whole(operand.dtype)[0], goal, names)
    # In single precision LAPACK can miss the floor of the contract for leading values.
    matrix, _ = operand.whole(wide_type(operand.dtype))
    return _with_drivers(backend, matrix, goal, names, _leading_eigh)


def array_svd(backend: Backend, a: Array, goal: Goal, names: Names | None = None) -> Solution:
    """The SVD of a matrix or a stack, computed whole and then cut to k."""
    found = _with_drivers(backend, a, goal, names, _full_svd)
    return found if goal.k is None else found.select(slice(goal.k))


def array_eigh(backend: Backend, a: Array, goal: Goal, names: Names | None = None) -> Solution:
    """The eigendecomposition of a matrix or a stack, computed whole and then cut to k."""
    found = _with_drivers(backend, a, goal, names, _full_eigh)
    return found if goal.k is None else _pick(backend, found, goal.k, goal.which)


def _with_drivers(
    backend: Backend,
    a: Array,
    goal: Goal,
    names: Names | None,
    solve: Callable[[Backend, Balanced, Goal, int], Solution],
) -> Solution:
    """Solve at a safe scale, going on to the backend's next driver if one fails."""
    balanced = balance(backend, a, names)
    for driver in range(backend.drivers):
        try:
            found = solve(backend, balanced, goal, driver)
            break
        except np.linalg.LinAlgError:
            if driver == backend.drivers - 1:
                raise
    return found if balanced.gain is None else found._replace(values=found.values / balanced.gain)


def _limit(a: Array, goal: Goal) -> float:
    """The contract, or LAPACK's own standard when no route is left to do better."""
    lapack = contract.LAPACK * max(a.shape[-2:]) if goal.is_last else 0
    return epsilon(a.dtype) * max(contract.FULL, lapack)


def _check_full(backend: Backend, a: Balanced, goal: Goal, found: Solution) -> Solution:
    def times(z: Array | None) -> Array:
        return a.matrix if z is None else backend.matmul(a.matrix, z)

    return check.full(backend, goal, found, times, a.squares, _limit(a.matrix, goal))


def _full_svd(backend: Backend, a: Balanced, goal: Goal, driver: int) -> Solution:
    if not goal.right:
        values = backend.svd(a.matrix, vectors=False, driver=driver)
        return Solution(
            None, values, None, check.values_only(values, a.squares, _limit(a.matrix, goal))
        )
    left, values, rows = backend.svd(a.matrix, full=goal.full_matrices, driver=driver)
    return _check_full(backend, a, goal, Solution(left, values, adjoint(rows)))


def _full_eigh(backend: Backend, a: Balanced, goal: Goal, driver: int) -> Solution:
    if not goal.right:
        values = backend.eigh(a.matrix, vectors=False, driver=driver)
        trace = a.matrix.diagonal(0, -2, -1).real.sum(axis=-1, dtype=np.float64)
        residual = check.values_only(values, a.squares, _limit(a.matrix, goal), trace)
        return Solution(None, values, None, residual)
    values, vectors = backend.eigh(a.matrix, driver=driver)
    return _check_full(backend, a, goal, Solution(vectors, values, vectors))


def _leading_svd(backend: Backend, a: Balanced, goal: Goal, driver: int) -> Solution:
    left, values, rows = backend.svd(a.matrix, driver=driver)
    whole, host = Solution(left, values, adjoint(rows)), backend.get(values)
    operand = Operand.of_safe(backend, a.matrix, float(a.squares) ** 0.5)
    kept = slice(contract.count_for_share(goal, host**2, operand.scaling.norm))
    found = whole.select(kept)
    with suppress(RouteError):
        return check.leading(operand, goal, found, float(host[0]))
    # LAPACK can be hundreds of ε off on very regular matrices.
    if (wide := wide_type(operand.dtype)) != operand.dtype:
        return _leading_svd(backend, a._replace(matrix=a.matrix.astype(wide)), goal, driver)
    with suppress(RouteError) if goal.is_last else nullcontext():
        return ritz.triplets(operand, goal, found.right, found.values)
    return _check_full(backend, a, goal, whole).select(kept)


def _leading_eigh(backend: Backend, a: Balanced, goal: Goal, driver: int) -> Solution:
    assert goal.k is not None
    values, vectors = backend.eigh(a.matrix, driver=driver)
    whole = Solution(vectors, values, vectors)
    found = _pick(backend, whole, goal.k, goal.which)
    operand = Operand.of_safe(backend, a.matrix, float(a.squares) ** 0.5)
    with suppress(RouteError) if goal.is_last else nullcontext():
        top = float(abs(values).max())
        return check.leading(operand, goal, found._replace(left=found.right), top)
    return found._replace(residual=_check_full(backend, a, goal, whole).residual)


def _pick(backend: Backend, found: Solution, k: int, which: Which) -> Solution:
    """The wanted k of all the eigenpairs, still ascending."""
    found = found._replace(left=None)
    if which != "magnitude":
        return found.select(slice(k) if which == "smallest" else slice(-k, None))
    xp = backend.xp
    index = xp.sort(xp.argsort(abs(found.values), axis=-1)[..., -k:], axis=-1)
    values = xp.take_along_axis(found.values, index, axis=-1)
    if found.right is None:
        return found._replace(values=values)
    vectors = xp.take_along_axis(found.right, index[..., None, :], axis=-1)
    return Solution(None, values, vectors, found.residual)
