"""The jacobi solver for one matrix: slower than `direct`, but small values keep their digits."""

import numpy as np

from gpusvd.arrays import Array, conjugate, real_type, squared, wide_type
from gpusvd.backends import Backend, jacobi
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.operands.inputs import Names
from gpusvd.solvers import direct
from gpusvd.solvers.balance import Balanced, balance
from gpusvd.solvers.types import Goal, Solution


def svd(operand: Operand, goal: Goal) -> Solution:
    """The SVD of an operand, computed whole and then cut to what the goal keeps."""
    return direct.on_array(operand, goal, array_svd)


def eigh(operand: Operand, goal: Goal) -> Solution:
    """The eigendecomposition of a Hermitian operand."""
    matrix, _ = operand.whole(operand.dtype)
    return array_eigh(operand.backend, matrix, goal, operand.source.names)


def array_svd(backend: Backend, a: Array, goal: Goal, names: Names | None = None) -> Solution:
    """The SVD of a matrix."""
    balanced = balance(backend, a, names)
    a, gain, rest = _gently_balanced(a, balanced)
    try:
        found = _checked_svd(backend, balanced, goal, _factorize(backend, a, goal), rest)
    except RouteError:
        # Equal entries bias the quick sum of squares too. NumPy's sum is pairwise.
        balanced = balanced._replace(squares=squared(balanced.matrix).ravel().sum(dtype=np.float64))
        found = _checked_svd(backend, balanced, goal, _factorize(backend, a, goal, True), rest)
    return found._replace(values=found.values / gain)


def _factorize(backend: Backend, a: Array, goal: Goal, stirred: bool = False) -> Solution:
    vectors, wide = goal.right or goal.k is not None, jacobi.better_transposed(a)
    solve = jacobi.stirred_svd if stirred else jacobi.svd
    long, values, short = solve(backend, a.T if wide else a, vectors)
    if long is None or short is None:
        return Solution(None, values, None)
    long, short = (x.astype(a.dtype, copy=False) for x in (long, short))
    long = backend.complete(long) if goal.full_matrices else long
    left, right = (conjugate(short), conjugate(long)) if wide else (long, short)
    return Solution(left, values, right)


def _checked_svd(
    backend: Backend, a: Balanced, goal: Goal, found: Solution, rest: float
) -> Solution:
    values = (found.values * rest).astype(real_type(a.matrix.dtype))
    # As if a route were left: LAPACK's wider limit is for LAPACK alone.
    kept = direct.check_svd(backend, a, goal._replace(patience=0), found._replace(values=values))
    return kept._replace(values=found.values[: len(kept.values)])


def array_eigh(backend: Backend, a: Array, goal: Goal, names: Names | None = None) -> Solution:
    """The eigendecomposition of a matrix, from the SVD of a Cholesky factor."""
    balanced = balance(backend, a, names)
    a, gain, rest = _gently_balanced(a, balanced)
    values, vectors = jacobi.eigh(backend, a.astype(wide_type(a.dtype), copy=False))
    vectors = vectors.astype(a.dtype, copy=False)
    found = Solution(vectors, (values * rest).astype(real_type(a.dtype)), vectors)
    found = direct.check_full(backend, balanced, goal._replace(patience=0), found)
    found = found._replace(values=values / gain)
    return found if goal.k is None else direct.pick(backend, found, goal.k, goal.which)


def _gently_balanced(a: Array, balanced: Balanced) -> tuple[Array, float, float]:
    """The matrix times a gain, that gain, and what is left of `balanced`'s.

    Bringing a large matrix right down to 1 could flush its smallest columns to zero.
    """
    whole = 1.0 if balanced.gain is None else float(balanced.gain[0])
    if whole >= 1:
        return balanced.matrix, whole, 1.0
    gain = min(1.0, whole * 2.0 ** (np.finfo(a.dtype).maxexp - 32))
    return a * gain, gain, whole / gain
