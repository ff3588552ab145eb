"""Look for a value that belongs among the leading ones but was left out. Residuals cannot show one.

Each search gives a lower bound on what lies outside the vectors found, so none objects to a right
answer. docs/accuracy.md says how large an omission each one sees.
"""

import numpy as np

from gpusvd.arrays import TINY, Array, adjoint, epsilon, squared, wide_type
from gpusvd.backends import Backend
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import check, contract
from gpusvd.solvers.krylov import merit
from gpusvd.solvers.lanczos import Lanczos, Operator
from gpusvd.solvers.types import Goal, Solution

LEFT_OUT = "a larger value was left out"
# However large the matrix, a whole decomposition from which a part is cut must be this good.
ROUGHEST = 1e-4


def ceiling(operand: Operand, goal: Goal, values: Array) -> float:
    """The most that ‖A·y‖² may be, for a unit y orthogonal to the vectors of these host σ."""
    values = values.astype(np.float64)
    slack = contract.allowed(values, values[0], goal.tol, operand.dtype)
    # The second term is what the vectors' own errors leave outside their span.
    return float((values[-1] + slack[-1]) ** 2 + squared(slack).sum())


def eigen_ceiling(operand: Operand, goal: Goal, values: Array, top: float) -> float:
    """The most that a value's merit may be outside the vectors of these host eigenvalues."""
    slack = contract.allowed(values, top, goal.tol, operand.dtype)
    return float(merit(values, goal.which).min() + 2 * np.linalg.norm(slack))


def outside(backend: Backend, right: Array, block: Array) -> Array:
    """The part of a block that is orthogonal to the columns of `right`."""
    weights = backend.inner(right, block).astype(right.dtype, copy=False)
    return block - backend.matmul(right, weights)


def in_order(values: Array, descending: bool) -> None:
    """Require all the values of a matrix, or of a stack's members, to be sorted."""
    rises = values[..., 1:] - values[..., :-1]
    if (rises > 0 if descending else rises < 0).any():
        raise RouteError(f"{LEFT_OUT}: the values are out of order")


def in_whole(backend: Backend, goal: Goal, a: Array, squares: Array, whole: Solution) -> None:
    """Require a whole decomposition, from which a part is cut, to account for all of `a`."""
    ratio = max(contract.FULL, contract.LAPACK * max(a.shape))
    limit = min(ratio * epsilon(a.dtype), ROUGHEST)
    check.full(backend, goal, whole, check.product_with(backend, a), squares, limit)


def by_factor(backend: Backend, a: Array, right: Array, most: float, lift: Array) -> None:
    """Prove that a Hermitian `a` is nowhere above `most` outside `right`, by a Cholesky factor.

    `lift` must be well above any value's distance from `most`.
    """
    right = right.astype(wide_type(a.dtype), copy=False)
    lifted = backend.matmul(right * lift, adjoint(right))
    lifted -= a
    places = backend.xp.arange(len(a))
    lifted[places, places] += most + TINY
    try:
        backend.cholesky(lifted)
    except np.linalg.LinAlgError:
        raise RouteError(f"{LEFT_OUT}, as a factorization beside the vectors shows") from None


class Sketch:
    """A positive semidefinite operator M that remembers its first product, W = M·Z.

    W·(ZᴴW)⁻¹·Wᴴ nowhere exceeds M, so it bounds what was left out at no further pass.
    """

    def __init__(self, operand: Operand, apply: Operator) -> None:
        self.backend, self.eps, self.apply = operand.backend, epsilon(operand.dtype), apply
        self.first: tuple[Array, Array] | None = None

    def __call__(self, vectors: Array) -> Array:
        images = self.apply(vectors)
        if self.first is None:
            self.first = (self.backend.inner(vectors, images), images.astype(vectors.dtype))
        return images

    def require_below(self, right: Array, top: float, most: float) -> None:
        """Require it to show nothing above `most` outside `right`. `top` is M's norm."""
        assert self.first is not None
        backend, (core, images) = self.backend, self.first
        rest = outside(backend, right, images.astype(right.dtype, copy=False))
        core, squares = backend.get(backend.xp.stack([core, backend.inner(rest, rest, exact=True)]))
        sizes, axes = np.linalg.eigh(core)
        length = max(abs(sizes).max() ** 0.5, self.eps * top**0.5)
        rounding = contract.FULL * self.eps * top**0.5 * length + TINY
        axes = axes / (abs(sizes) + rounding) ** 0.5
        seen = np.linalg.eigvalsh(adjoint(axes) @ squares @ axes)[-1]
        _require_below(seen, most + check.DOUBT**2 * rounding)


def by_iteration(
    operand: Operand,
    goal: Goal,
    apply: Operator,
    right: Array,
    most: float,
    steps: int,
    width: int = check.PROBES,
) -> None:
    """Take Lanczos steps outside `right`, from a new start. No Ritz value may pass `most`."""
    backend, rng = operand.backend, np.random.default_rng(goal.seed)
    for blind in (backend.queues_work and not operand.source.is_slow, False):
        start = check.probes(backend, goal, len(right), right.dtype, width)
        basis = Lanczos(backend, apply, right, start, steps * width, rng, blind)
        for _ in range(steps):
            if not basis.exhausted:
                basis.step()
        if not basis.is_spoilt():
            break
    values = np.linalg.eigvalsh(backend.get(basis.projected[: basis.used, : basis.used]))
    _require_below(merit(values, goal.which).max(), most)


def _require_below(seen: float, most: float) -> None:
    if not seen <= most:
        raise RouteError(f"{LEFT_OUT}, as a probe beside the vectors shows")
