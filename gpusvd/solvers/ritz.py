"""From approximate right singular vectors V to checked triplets, through A·V = Q·R.

The columns of A·V are nearly orthogonal, whatever their lengths. So Cholesky QR, which is all
matrix products, is stable on them, and R is diagonal except among the smallest values.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpusvd.arrays import Array, adjoint, epsilon, real_type, squared, wide_type
from gpusvd.backends import Backend, Block
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import check, contract, signs
from gpusvd.solvers.types import Goal, Misfit, Solution

# In units of ε: the part of the contract that rounding may take where it saves work.
SPARE = 30
# The same, as a share of the tolerance of leading values.
TOL_SHARE = 1 / 8
CHOLESKY_ROUNDS = 4
# A core is reduced again only if it has shrunk to this share, and may then change by this share
# of the last budget, so that both the work and the errors of all rounds stay bounded.
LEAST_PROGRESS = 0.99
BUDGET_SHARE = 0.5


def triplets(
    operand: Operand,
    goal: Goal,
    right: Array,
    estimates: Array,
    misfit: Misfit | None = None,
    times: Callable[[Array], Array] | None = None,
) -> Solution:
    """The best triplets in the span of the orthonormal `right`, whose σ are about `estimates`.

    `times` stands in for the pass that forms A·right.
    """
    backend, eps, top = operand.backend, epsilon(operand.dtype), float(estimates[0])
    product, lengths, right, _ = _normalised(operand, goal, right, estimates, top, times)
    assert product is not None
    budget = SPARE * eps * (operand.scaling.norm if goal.k is None else top / 2)
    room = 4 * product.nbytes <= operand.source.spare_bytes
    if goal.k is None or 8 * len(lengths) > len(right) or not room:
        tol = 0 if goal.k is None else goal.tol
        found = _extract(backend, Solution(product, lengths, right), budget, tol=tol)
        return _checked(operand, goal, found, None, misfit)
    # For a few vectors, the check is better off with a copy of A·V than with another pass.
    start = Solution(product.copy(), lengths, right.copy())
    found = _extract(backend, start, budget)
    rotation = lengths[:, None] * backend.inner(right, found.right)
    images = backend.matmul(product, rotation.astype(product.dtype))
    return _checked(operand, goal, found, images, misfit)


def _normalised(
    operand: Operand,
    goal: Goal,
    right: Array,
    estimates: Array,
    top: float,
    times: Callable[[Array], Array] | None = None,
) -> Solution:
    """A·right as columns of about unit length, times their lengths."""
    xp, eps = operand.backend.xp, epsilon(operand.dtype)
    lengths = xp.maximum(estimates, eps**0.5 * top or 1.0).astype(real_type(right.dtype))
    # Signs that are settled now need no pass over U later.
    right = right * signs.phases(xp, right)
    start = Solution((times or operand.times)(right / lengths), lengths, right)
    _separate_small_columns(operand.backend, goal, start, top)
    return start


def _extract(
    backend: Backend, start: Solution, budget: float, above: int = 0, tol: float = 0
) -> Solution:
    """Turn A·right = left·diag(values) into an SVD, in place.

    That changes it by at most `budget`, and by a share of `tol` times each value.
    """
    product, lengths, right, _ = start
    assert product is not None
    gram = _gram(backend, product)
    if _is_identity(backend, gram, SPARE * epsilon(product.dtype)):
        return start
    product, inverse, factor = _cholesky_qr(backend, product, gram)
    factor *= lengths
    if tol:
        _detach_leading(backend, factor, right, TOL_SHARE * tol, epsilon(product.dtype))
    inverse, values, right = diagonalise(backend, factor, budget, inverse, right, above)
    phases = signs.phases(backend.xp, right)
    inverse *= phases
    right *= phases
    return Solution(backend.times(Block.of(product), inverse, out=product), values, right)


def _detach_leading(
    backend: Backend, factor: Array, right: Array, share: float, eps: float
) -> None:
    """Make diagonal, in place, the leading rows of R that are so but for a share of their values.

    Their weights in the later columns may be large beside those columns' values, so `right` is
    turned to remove them. The angles are so small that their squares are rounding.
    """
    xp, places, values = backend.xp, backend.xp.arange(len(factor)), factor.diagonal().copy()
    factor[places, places] = 0
    squares, sizes = squared(factor), squared(values)
    rows, columns = squares.sum(axis=1) / sizes, squares.sum(axis=0) / sizes
    is_near = (xp.maximum(rows, columns) <= share**2) & (xp.cumsum(rows) <= eps)
    count = int((xp.cumsum(~is_near) == 0).sum())
    if 0 < count < len(factor):
        angles = (factor[:count, count:] / values[:count, None]).astype(right.dtype)
        head, tail = right[:, :count], right[:, count:]
        change = backend.matmul(tail, adjoint(angles))
        tail -= backend.matmul(head, angles)
        head += change
    factor[:count] = 0
    factor[places, places] = values


def _is_identity(backend: Backend, gram: Array, limit: float) -> bool:
    # The last column is the likeliest to be off, and saves looking at the rest.
    if not abs(gram[:-1, -1]).sum() <= limit * len(gram):
        return False
    return bool(abs(gram - backend.xp.eye(len(gram), dtype=gram.dtype)).max() <= limit)


def _checked(
    operand: Operand, goal: Goal, found: Solution, images: Array | None, misfit: Misfit | None
) -> Solution:
    assert found.right is not None
    dtype, backend = operand.dtype, operand.backend
    values, right = found.values.astype(real_type(dtype)), found.right.astype(dtype, copy=False)
    found = Solution(found.left, values, right)
    if goal.k is not None:
        return check.leading(operand, goal, found, float(values[0]), images, misfit)

    def times(z: Array | None) -> Array:
        if z is None and operand.gain == 1:
            return operand.whole(dtype)[0]
        return operand.times(backend.xp.eye(len(right), dtype=dtype) if z is None else z)

    limit = contract.FULL * epsilon(dtype)
    return check.full(backend, goal, found, times, operand.scaling.norm**2, limit)


def _gram(backend: Backend, product: Array) -> Array:
    # Sums of equal terms, as in a constant vector, round the same way every time. Double
    # precision hides that, and is used unless it would cost a noticeable share of the time.
    cheap = product.shape[1] <= 64 or product.size < 1 << 20
    dtype = wide_type(product.dtype) if cheap else product.dtype
    return backend.gram(Block(product, dtype))[0].astype(dtype, copy=False)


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


def _cholesky_qr(backend: Backend, product: Array, gram: Array) -> tuple[Array, Array, Array]:
    """B, T and R with product = (B·T)·R and orthonormal B·T. B overwrites `product`."""
    xp, size = backend.xp, len(gram)
    # The columns before `head` stay as they are; the others were product·mix at the start.
    head, mix = size, gram[:, :0]
    for _ in range(CHOLESKY_ROUNDS):
        squares = gram.diagonal().real
        if not squares.min() > 0:
            break
        factor, shift = shifted_cholesky(backend, gram, 16 * epsilon(product.dtype) * squares)
        inverse = backend.invert_upper(factor)
        # The rounding of `gram` reaches each column of Q multiplied by this.
        leaning = ~(squares @ squared(inverse) <= 4)
        if shift == 0 and not leaning.any():
            if head < size:
                factor[:, head:] = backend.matmul(factor, mix)
            return product, inverse, factor
        if head == size:
            head = int(leaning.argmax())
            mix = xp.eye(size, size - head, -head, dtype=gram.dtype)
        carried = backend.matmul(inverse[:head, :head], factor[:head, head:])
        mix[:head] += backend.matmul(carried, mix[head:])
        mix[head:] = backend.matmul(factor[head:, head:], mix[head:])
        backend.times(Block.of(product), inverse[:, head:], out=product[:, head:])
        _update_gram(backend, product, gram, head)
    q, factor = backend.qr(product)
    factor = factor.astype(gram.dtype)
    factor[:, head:] = factor @ mix
    return q, xp.eye(size, dtype=gram.dtype), factor


def _update_gram(backend: Backend, product: Array, gram: Array, head: int) -> None:
    """Recompute `gram` after the columns from `head` on have changed."""
    if head < 0.6 * len(gram) or gram.dtype != product.dtype:
        gram[:] = _gram(backend, product)
    else:
        gram[:, head:] = backend.inner(product, product[:, head:])
        gram[head:, :head] = adjoint(gram[:head, head:])


def _separate_small_columns(backend: Backend, goal: Goal, start: Solution, top: float) -> None:
    """Add one rounding error's worth of noise to the columns that may be zero or dependent.

    Otherwise, on a matrix of exactly low rank, no number of rounds would make them orthogonal.
    """
    product, lengths, _, _ = start
    assert product is not None
    eps = epsilon(product.dtype)
    if count := int((lengths < 30 * eps**0.5 * top).sum()):
        rows = min(len(product), 2 * count + 8)
        noise = check.probes(backend, goal, rows, product.dtype, count)
        corner = product[:rows, -count:]
        corner += noise * (eps * top / (rows * count) ** 0.5 / lengths[-count:])


def diagonalise(
    backend: Backend,
    factor: Array,
    budget: float,
    left: Array | None,
    right: Array,
    above: int = 0,
) -> tuple[Any, Array, Array]:
    """left·U, S and right·W, where R = U·S·Wᴴ up to `budget` in the Frobenius norm.

    Leading rows of the triangular R that are diagonal within the budget are left as they are.
    Overwrites its arguments. `above` is the size of the core that R is the factor of, if any.
    """
    xp, diagonal = backend.xp, factor.diagonal().copy()
    places, values = xp.arange(len(factor)), abs(diagonal)
    factor[places, places] = 0
    dropped = xp.cumsum(squared(factor).sum(axis=1))
    factor[places, places] = diagonal
    split = int(((dropped <= budget**2) & (xp.cumsum(diagonal != values) == 0)).sum())
    if split < len(values):
        core = factor[split:, split:]
        u, values[split:], w, _ = found = _core_svd(backend, core, budget, above)
        right[:, split:] = backend.matmul(right[:, split:], w)
        if left is None:  # then no check against A will follow
            check.core(backend, core, found, budget)
        else:
            left[:, split:] = backend.matmul(left[:, split:], u)
    if not (values[1:] > values[:-1]).any():
        return left, values, right
    order = xp.argsort(-values)
    return None if left is None else left[:, order], values[order], right[:, order]


def _core_svd(backend: Backend, core: Array, budget: float, above: int) -> Solution:
    """The SVD of a square matrix. A large one is reduced again, which settles its larger values."""
    norm = float(backend.sum_squares(core)) ** 0.5 if len(core) > backend.largest_core else 0
    if not norm > 0 or 0 < above * LEAST_PROGRESS < len(core):
        left, values, rows = backend.svd(core)
        return Solution(left, values, adjoint(rows))
    core = core * (1 / norm)
    squares, right = backend.eigh(_gram(backend, core).astype(core.dtype, copy=False))
    estimates, operand = (
        backend.xp.maximum(squares[::-1], 0) ** 0.5,
        Operand.of_safe(backend, core, 1),
    )
    start = _normalised(operand, Goal(), right[:, ::-1], estimates, float(estimates[0]))
    found = _extract(backend, start, BUDGET_SHARE * budget / norm, len(core))
    return found._replace(values=found.values * norm)
