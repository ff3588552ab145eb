"""The passes of least squares: A's triangular factor, and products with the right-hand sides."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from gpusvd.arrays import EPSILON, Array, adjoint, squared
from gpusvd.backends import Backend, Block, sums
from gpusvd.backends.base import add_pairs
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import check
from gpusvd.solvers.types import Goal
from gpusvd_kernels import pool

# A column that is no longer than this share of the longest is only rounding.
ROUND_OFF = 32 * EPSILON
# Of AᴴA with a unit diagonal, as shares of its largest eigenvalue: those below the first are too
# rough for the contract, and below the second one step of refinement would not settle x.
ROUGH, HOPELESS = 1e-3, 1e-13
# With slabs of this many rows for each column, merging their factors adds little work.
SLAB_SHAPE = 16
EXTENDED_WORK = 1 << 14


def has_null_column(lengths: Array) -> bool:
    """Whether a column is zero, or only rounding beside the longest."""
    return not lengths.min() > ROUND_OFF * lengths.max()


def factor_by_gram(operand: Operand, goal: Goal) -> tuple[Array, bool]:
    """R from AᴴA, and whether A was too ill-conditioned for one pass to do."""
    backend, dtype = operand.backend, operand.dtype
    gram, z, images = operand.gram(check.probes(backend, goal, operand.shape[1], dtype, 1), dtype)
    if has_null_column(lengths := gram.diagonal().real ** 0.5):
        raise RouteError("a column is zero, or only rounding")
    is_graded = not _is_well_conditioned(backend, gram)
    factor = _graded_factor(operand, gram, lengths) if is_graded else backend.cholesky(gram)
    check.normal_equations(factor, z, images, operand)
    return factor, is_graded


def _is_well_conditioned(backend: Backend, gram: Array) -> bool:
    lengths, identity = gram.diagonal().real ** 0.5, backend.xp.eye(len(gram))
    cosines = gram / lengths / lengths[:, None]
    most = 1 + backend.sum_squares(cosines - identity) ** 0.5  # no eigenvalue is larger
    try:
        backend.cholesky(cosines - identity * (ROUGH * most))
    except np.linalg.LinAlgError:
        return False
    return True


def _graded_factor(operand: Operand, gram: Array, lengths: Array) -> Array:
    """Turn AᴴA to its eigenvectors, and measure the directions of the small values again."""
    backend, cosines = operand.backend, gram / lengths / lengths[:, None]
    squares, right = backend.eigh(cosines)
    if not squares[0] > HOPELESS * squares[-1]:
        raise RouteError("the columns are too near dependent to be squared")
    turned = backend.inner(right, backend.matmul(cosines, right))
    if count := int((squares < ROUGH * squares[-1]).sum()):
        turned[:count, :count] = operand.gram_of_product(right[:, :count] / lengths[:, None])
    root = backend.matmul(backend.cholesky(turned[::-1, ::-1]), adjoint(right[:, ::-1]))
    return backend.qr(root, "r") * lengths


def by_reflections(operand: Operand, b: Array) -> tuple[Array, Array]:
    """R and Qᴴb, where A = Q·R."""
    backend, size, gain = operand.backend, operand.shape[1], operand.gain
    if b.shape[1] > max(size, 16):  # reducing these among themselves would cost more than Q does
        q, factor = backend.qr(operand.whole(operand.dtype)[0] * gain)
        return factor, backend.inner(q, b)

    def work(rows: Array, sides: Array) -> Array:
        return backend.qr(backend.xp.concatenate([rows, sides], axis=1), "r")

    least_rows = (size + b.shape[1]) * (2 if backend.queues_work else SLAB_SHAPE)
    both = _fold(operand, b, work, backend.merge_triangular, least_rows)
    return both[:size, :size], both[:size, size:]


def adjoint_times(operand: Operand, b: Array) -> Array:
    """Aᴴ·b."""
    return _fold(operand, b, sums.inner, operator.iadd)


def misfit(operand: Operand, x: Array, b: Array) -> tuple[Array, Array]:
    """The norms of the columns of r = b - A·x, and Aᴴ·r."""

    def work(rows: Array, sides: Array) -> tuple[Array, Array]:
        residuals = sides - rows @ x
        return squared(residuals).sum(axis=0), sums.inner(rows, residuals)

    def extended(rows: Array, sides: Array) -> tuple[Array, Array]:
        longer = np.result_type(rows.dtype, np.longdouble)
        a, own, solution = (backend.get(part).astype(longer) for part in (rows, sides, x))
        residuals = own - a @ solution
        squares, gradient = squared(residuals).sum(axis=0), adjoint(a) @ residuals
        return backend.put(squares.astype(np.float64)), backend.put(gradient.astype(x.dtype))

    backend = operand.backend
    squares, gradient = _fold(operand, b, extended if is_extended(operand, b) else work, add_pairs)
    return squares**0.5, gradient


def is_extended(operand: Operand, b: Array) -> bool:
    """Whether `misfit` works in the host's long double, which pays only on a small system."""
    return bool(
        operand.shape[1] * b.size <= EXTENDED_WORK and np.finfo(np.longdouble).eps < EPSILON
    )


def _fold(
    operand: Operand,
    b: Array,
    work: Callable[[Array, Array], Any],
    merge: Callable[[Any, Any], Any],
    least_rows: int = 64,
) -> Any:
    """One pass: merge the work on each slab of A and the same rows of b."""
    backend, gain, width = operand.backend, operand.gain, operand.shape[1] + b.shape[1]
    slab = max(backend.slab_bytes // (width * operand.dtype.itemsize), least_rows)

    def of_block(rows: slice, data: Array) -> Any:
        def of_slab(start: int, stop: int) -> Any:
            part = data[start:stop].astype(operand.dtype, copy=False)
            return work(part if gain == 1 else part * gain, b[rows][start:stop])

        # Shares of a near-square matrix would be no smaller once they are reduced.
        threads = backend.threads(Block.of(data), width) if len(data) > 4 * width else 1
        return pool.fold(of_slab, merge, len(data), slab, threads)

    operand.tally.passes += 1
    return reduce(merge, (of_block(*block) for block in operand.source.blocks()))
