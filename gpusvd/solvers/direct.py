"""The direct solver: LAPACK or cuSOLVER on the whole matrix."""

from collections.abc import Callable
from contextlib import nullcontext, suppress

import numpy as np

from gpusvd.arrays import Array, adjoint, conjugate, epsilon, wide_type
from gpusvd.backends import Backend, lapack
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.operands.inputs import Names
from gpusvd.solvers import check, contract, omissions, ritz
from gpusvd.solvers.balance import Balanced, balance
from gpusvd.solvers.tall import any_shape
from gpusvd.solvers.types import Cut, Goal, Solution, Which


def svd(operand: Operand, goal: Goal) -> Solution:
    """The SVD of an operand."""
    return on_array(operand, goal, array_svd)


def on_array(
    operand: Operand, goal: Goal, solve: Callable[[Backend, Array, Goal, Names | None], Solution]
) -> Solution:
    """The SVD of an operand by a solver that needs a whole array."""
    (rows, columns), names = operand.shape, operand.source.names
    if goal.k is None or goal.left or rows < 2 * columns:
        (matrix, gain), error = operand.whole(operand.dtype), 0.0
    else:
        # R has the same σ and V as A, and needs no copy of it.
        matrix, gain = operand.triangular(), operand.gain
        error = check.triangular(operand, goal, matrix)
    left, values, right, residual = found = solve(operand.backend, matrix, goal, names)
    if isinstance(found, Cut) and found.others is not None:
        operand.tally.others = found.others.astype(np.float64) / gain
    return Solution(left, values if gain == 1 else values / gain, right, max(residual, error))


def eigh(operand: Operand, goal: Goal) -> Solution:
    """The eigendecomposition of a Hermitian operand."""
    backend, names = operand.backend, operand.source.names
    if goal.k is None:
        return array_eigh(backend, operand.whole(operand.dtype)[0], goal, names)
    if finds_part(operand.shape[0], goal) and not backend.queues_work:
        with suppress(RouteError, np.linalg.LinAlgError):
            return _with_drivers(backend, operand.whole(operand.dtype)[0], goal, names, _end_eigh)
    # In single precision LAPACK can miss the floor of the contract for leading values.
    matrix, _ = operand.whole(wide_type(operand.dtype))
    return _with_drivers(backend, matrix, goal, names, _leading_eigh)


def finds_part(size: int, goal: Goal) -> bool:
    """Whether `eigh` on the CPU computes only the pairs that are wanted."""
    return goal.which != "magnitude" and goal.k is not None and lapack.finds_part(size, goal.k)


def array_svd(backend: Backend, a: Array, goal: Goal, names: Names | None = None) -> Solution:
    """The SVD of a matrix or a stack, or the leading part of a matrix's."""
    return _with_drivers(backend, a, goal, names, _full_svd if goal.k is None else _leading_svd)


def array_eigh(backend: Backend, a: Array, goal: Goal, names: Names | None = None) -> Solution:
    """The whole eigendecomposition of a matrix or a stack."""
    return _with_drivers(backend, a, goal, names, _full_eigh)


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


def limit_for(a: Array, goal: Goal) -> float:
    """The contract, or LAPACK's own standard when no route is left to do better."""
    ratio = contract.LAPACK * max(a.shape[-2:]) if goal.is_last else 0
    return epsilon(a.dtype) * max(contract.FULL, ratio)


def check_full(backend: Backend, a: Balanced, goal: Goal, found: Solution) -> Solution:
    """Check a whole decomposition of an array."""
    times = check.product_with(backend, a.matrix)
    return check.full(backend, goal, found, times, a.squares, limit_for(a.matrix, goal))


def check_svd(backend: Backend, a: Balanced, goal: Goal, whole: Solution) -> Solution:
    """Check the part of a whole SVD that the goal keeps, and return that part."""
    if whole.right is None:
        residual = check.values_only(whole.values, a.squares, limit_for(a.matrix, goal))
        return whole._replace(residual=residual)
    if goal.k is None:
        return check_full(backend, a, goal, whole)
    operand, found = _kept(backend, a, goal, whole)
    if len(found.values) < len(whole.values):
        omissions.in_whole(backend, goal, a.matrix, a.squares, whole)
    cut = Cut(*check.leading(operand, goal, found, float(whole.values[0])))
    cut.others = whole.values[len(found.values) :]
    return cut


def _kept(backend: Backend, a: Balanced, goal: Goal, whole: Solution) -> tuple[Operand, Solution]:
    omissions.in_order(whole.values, descending=True)
    operand = Operand.of_safe(backend, a.matrix, float(a.squares) ** 0.5)
    count = contract.count_for_share(goal, backend.get(whole.values) ** 2, operand.scaling.norm)
    return operand, whole.select(slice(count))


def _full_svd(backend: Backend, a: Balanced, goal: Goal, driver: int) -> Solution:
    if not goal.right:
        values = backend.svd(a.matrix, vectors=False, driver=driver)
        return check_svd(backend, a, goal, Solution(None, values, None))
    left, values, rows = backend.svd(a.matrix, full=goal.full_matrices, driver=driver)
    whole = Solution(left, values, adjoint(rows))
    if goal.is_last and a.matrix.ndim == 2:  # LAPACK's wider limit is only the last resort
        times = check.product_with(backend, a.matrix)
        limit = contract.FULL * epsilon(a.matrix.dtype)
        with suppress(RouteError):
            return check.full(backend, goal, whole, times, a.squares, limit)
        with suppress(RouteError):
            return _finished_by_products(backend, a, goal, whole)
    return check_svd(backend, a, goal, whole)


def _finished_by_products(backend: Backend, a: Balanced, goal: Goal, whole: Solution) -> Solution:
    """The SVD from its short vectors alone. On constant blocks LAPACK's long ones are far off."""
    short = whole.right if len(a.matrix) >= a.matrix.shape[1] else conjugate(whole.left)
    assert short is not None

    @any_shape
    def finish(operand: Operand, goal: Goal) -> Solution:
        return ritz.triplets(operand, goal, backend.polish(short.copy()), whole.values)

    return finish(Operand.of_safe(backend, a.matrix, float(a.squares) ** 0.5), goal)


def _full_eigh(backend: Backend, a: Balanced, goal: Goal, driver: int) -> Solution:
    if not goal.right:
        values = backend.eigh(a.matrix, vectors=False, driver=driver)
        trace = a.matrix.diagonal(0, -2, -1).real.sum(axis=-1, dtype=np.float64)
        residual = check.values_only(values, a.squares, limit_for(a.matrix, goal), trace)
        return Solution(None, values, None, residual)
    values, vectors = backend.eigh(a.matrix, driver=driver)
    return check_full(backend, a, goal, Solution(vectors, values, vectors))


def _leading_svd(backend: Backend, a: Balanced, goal: Goal, driver: int) -> Solution:
    left, values, rows = backend.svd(a.matrix, driver=driver)
    whole = Solution(left, values, adjoint(rows))
    with suppress(RouteError):
        return check_svd(backend, a, goal, whole)
    operand, found = _kept(backend, a, goal, whole)
    # LAPACK can be hundreds of ε off on very regular matrices.
    if (wide := wide_type(operand.dtype)) != operand.dtype:
        return _leading_svd(backend, a._replace(matrix=a.matrix.astype(wide)), goal, driver)
    omissions.in_whole(backend, goal, a.matrix, a.squares, whole)
    with suppress(RouteError) if goal.is_last else nullcontext():
        return ritz.triplets(operand, goal, found.right, found.values)
    if driver + 1 < backend.drivers:  # divide and conquer blurs tiny values by up to 150ε·σ₁
        with suppress(RouteError, np.linalg.LinAlgError):
            return _leading_svd(backend, a, goal, driver + 1)
    return check_full(backend, a, goal, whole).select(slice(len(found.values)))


def _end_eigh(backend: Backend, a: Balanced, goal: Goal, _: int) -> Solution:
    if goal.which == "largest":
        return _top_eigh(backend, a, goal)
    found = _top_eigh(backend, a._replace(matrix=-a.matrix), goal._replace(which="largest"))
    return found._replace(values=-found.values).select(np.arange(len(found.values))[::-1])


def _top_eigh(backend: Backend, a: Balanced, goal: Goal) -> Solution:
    assert goal.k is not None
    norm, (values, vectors) = float(a.squares) ** 0.5, backend.largest_eigh(a.matrix, goal.k)
    z = a.matrix @ check.probes(backend, goal, len(vectors), vectors.dtype, 1)
    stretch = np.linalg.norm(a.matrix @ (z / (np.linalg.norm(z) or 1)))
    # The largest magnitude is at least this, and a lower one only makes the check stricter.
    top = max(float(abs(values).max()), norm / len(a.matrix) ** 0.5, float(stretch))
    omissions.in_order(values, descending=False)
    operand = Operand.of_safe(backend, a.matrix, norm)
    found = check.leading(operand, goal, Solution(vectors, values, vectors), top)
    most = omissions.eigen_ceiling(operand, goal, values, top)
    omissions.by_factor(backend, a.matrix, vectors, most, 4 * norm)
    return found._replace(left=None)


def _leading_eigh(backend: Backend, a: Balanced, goal: Goal, driver: int) -> Solution:
    assert goal.k is not None
    values, vectors = backend.eigh(a.matrix, driver=driver)
    whole = Solution(vectors, values, vectors)
    omissions.in_whole(backend, goal, a.matrix, a.squares, whole)
    found = pick(backend, whole, goal.k, goal.which)
    operand = Operand.of_safe(backend, a.matrix, float(a.squares) ** 0.5)
    with suppress(RouteError) if goal.is_last else nullcontext():
        top = float(abs(values).max())
        return check.leading(operand, goal, found._replace(left=found.right), top)
    return found._replace(residual=check_full(backend, a, goal, whole).residual)


def pick(backend: Backend, found: Solution, k: int, which: Which) -> Solution:
    """The wanted k of all the eigenpairs, still ascending."""
    omissions.in_order(found.values, descending=False)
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
