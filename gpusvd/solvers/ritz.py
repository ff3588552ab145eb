"""From approximate right singular vectors V to checked triplets, through A·V = Q·R.

The columns of A·V are nearly orthogonal, whatever their lengths. So Cholesky QR, which is all
matrix products, is stable on them, and R is diagonal except among the smallest values.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusvd.arrays import Array, adjoint, column_norms, epsilon, real_type, squared, wide_type
from gpusvd.backends import Backend, Block
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import check, contract, signs
from gpusvd.solvers.types import Goal, Solution

# In units of ε: the part of the contract that rounding may take where it saves work.
SPARE = 30
CHOLESKY_ROUNDS = 4


def triplets(operand: Operand, goal: Goal, right: Array, estimates: Array) -> Solution:
    """The best triplets in the span of the orthonormal `right`, whose σ are about `estimates`."""
    backend, xp, eps = operand.backend, operand.backend.xp, epsilon(operand.dtype)
    top = float(estimates[0]) or 1.0
    lengths = xp.maximum(estimates.astype(np.float64), eps**0.5 * top)
    # Signs that are settled now need no pass over U later.
    right = right * signs.phases(xp, right)
    product = operand.times(right / lengths)
    gram = _gram(backend, product)
    if abs(gram - xp.eye(len(gram))).max() <= SPARE * eps:
        found = Solution(product, lengths, right)
    else:
        noise = float(estimates[0]) * eps / lengths
        product, inverse, factor = _cholesky_qr(backend, goal, product, gram, noise)
        budget = SPARE * eps * (operand.scaling.norm if goal.k is None else top / 2)
        inverse, values, right = diagonalise(backend, factor * lengths, budget, inverse, right)
        phases = signs.phases(xp, right)
        left = backend.times(Block.of(product), inverse * phases, out=product)
        found = Solution(left, values, right * phases)
    return _checked(operand, goal, found)


def _checked(operand: Operand, goal: Goal, found: Solution) -> Solution:
    assert found.right is not None
    dtype, backend = operand.dtype, operand.backend
    values, right = found.values.astype(real_type(dtype)), found.right.astype(dtype, copy=False)
    found = Solution(found.left, values, right)
    if goal.k is not None:
        return check.leading(operand, goal, found, float(values[0]))

    def times(z: Array | None) -> Array:
        return operand.times(backend.xp.eye(len(right), dtype=dtype) if z is None else z)

    limit = contract.FULL * epsilon(dtype)
    return check.full(backend, goal, found, times, operand.scaling.norm**2, limit)


def _gram(backend: Backend, product: Array) -> Array:
    # Sums of equal terms, as in a constant vector, round the same way every time. Double
    # precision hides that, and is used unless it would cost a noticeable share of the time.
    cheap = product.shape[1] <= 64 or product.size < 1 << 20
    return backend.gram(Block(product, wide_type(product.dtype) if cheap else product.dtype))[0]


def shifted_cholesky(backend: Backend, gram: Array, unit: Array) -> tuple[Array, float]:
    """R with RᴴR = gram + s·diag(unit), and s: the least of 0, 1, 4, 16, ... that works."""
    for shift in _shifts():
        try:
            return backend.cholesky(gram + backend.xp.diag(shift * unit) if shift else gram), shift
        except np.linalg.LinAlgError:
            continue
    raise RouteError("a Gram matrix has no Cholesky factor")


def _shifts() -> Iterator[float]:
    yield 0.0
    yield from (4.0**power for power in range(12))


def _cholesky_qr(
    backend: Backend, goal: Goal, product: Array, gram: Array, noise: Array
) -> tuple[Array, Array, Array]:
    """B, T and R with product = (B·T)·R and orthonormal B·T. B overwrites `product`.

    Each column may be changed by its entry of `noise`.
    """
    xp, eps = backend.xp, epsilon(product.dtype)
    if _fill_null_columns(backend, goal, product, gram, noise):
        gram = _gram(backend, product)
    total = None
    for _ in range(CHOLESKY_ROUNDS):
        squares = gram.diagonal().real
        if not squares.min() > 0:
            break
        factor, shift = shifted_cholesky(backend, gram, 16 * eps * squares)
        inverse = backend.invert_upper(factor)
        total = factor if total is None else backend.matmul(factor, total)
        # The rounding of `gram` reaches Q multiplied by the square of this.
        if shift == 0 and column_norms(inverse * squares[:, None] ** 0.5).max() <= 2:
            return product, inverse, total
        backend.times(Block.of(product), inverse, out=product)
        gram = _gram(backend, product)
    q, factor = backend.qr(product)
    factor = factor.astype(gram.dtype)
    return q, xp.eye(len(gram), dtype=gram.dtype), factor if total is None else factor @ total


def _fill_null_columns(
    backend: Backend, goal: Goal, product: Array, gram: Array, noise: Array
) -> bool:
    """Give a direction to columns that are zero up to rounding, and say if there were any."""
    null = backend.xp.flatnonzero(gram.diagonal().real ** 0.5 < 4 * noise)
    if len(null):
        rows = min(len(product), 2 * len(gram))
        directions = check.probes(backend, goal, rows, product.dtype, len(null))
        top = product[:rows]
        top[:, null] += directions * (noise[null] / (rows * len(null)) ** 0.5)
    return len(null) > 0


def diagonalise(
    backend: Backend, factor: Array, budget: float, left: Array | None, right: Array
) -> tuple[Any, Array, Array]:
    """left·U, S and right·W, where R = U·S·Wᴴ up to `budget` in the Frobenius norm.

    Leading rows of the triangular R that are diagonal within the budget are left as they are.
    """
    xp, wide = backend.xp, wide_type(factor.dtype)
    diagonal = factor.diagonal()
    dropped = xp.cumsum(squared(xp.triu(factor, 1)).sum(axis=1))
    settled = (dropped <= budget**2) & (xp.cumsum(diagonal != abs(diagonal)) == 0)
    split, values = int(settled.sum()), abs(diagonal)
    if split < len(values):
        u, values[split:], wh = backend.svd(factor[split:, split:].astype(wide))
        right = _rotate_tail(backend, right, adjoint(wh))
        left = None if left is None else _rotate_tail(backend, left, u)
    if (values[1:] > values[:-1]).any():
        order = xp.argsort(-values)
        left, values, right = (
            None if left is None else left[:, order],
            values[order],
            right[:, order],
        )
    return left, values, right


def _rotate_tail(backend: Backend, vectors: Array, rotation: Array) -> Array:
    split = vectors.shape[1] - len(rotation)
    tail = backend.matmul(vectors[:, split:], rotation).astype(vectors.dtype, copy=False)
    return backend.xp.concatenate([vectors[:, :split], tail], axis=1)
