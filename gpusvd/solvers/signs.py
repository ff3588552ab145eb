"""The sign rule: the largest entry of each right vector is positive; near-ties go to the first."""

from typing import Any

from gpusvd.arrays import Array, DType, conjugate, epsilon
from gpusvd.solvers.types import Solution

# Fewer long vectors than this are searched far faster if each lies in one piece.
NARROW = 16


def tie(dtype: DType) -> float:
    """How close two entries must be, relatively, to tie."""
    # Wider than the differences between routes, so that they settle a tie alike.
    return 1e-4 if epsilon(dtype) > 1e-10 else 1e-6


def phases(xp: Any, vectors: Array) -> Array:
    """The unit factor that makes each column obey the rule, with shape (..., 1, columns)."""
    near = tie(vectors.dtype)
    if vectors.ndim == 2 and vectors.shape[1] < NARROW < len(vectors) // NARROW:
        vectors = vectors.T.copy().T
    if vectors.dtype.kind != "c":
        high = vectors.max(axis=-2, keepdims=True)
        lead = high + vectors.min(axis=-2, keepdims=True)
        if (abs(lead) > 2 * near * abs(high)).all():
            return xp.sign(lead)
    sizes = abs(vectors)
    first = (sizes >= (1 - near) * sizes.max(axis=-2, keepdims=True)).argmax(axis=-2)
    pivots = xp.take_along_axis(vectors, first[..., None, :], axis=-2)
    return conjugate(pivots) / abs(pivots)


def apply(xp: Any, found: Solution) -> None:
    """Make a solution obey the rule, in place."""
    left, values, right, _ = found
    if right is None or right.size == 0:
        return
    factors = phases(xp, right)
    if max(right.size, 0 if left is None else left.size) > 1024 and (factors == 1).all():
        return
    right *= factors
    if left is not None and left is not right:
        count = values.shape[-1]
        paired = left[..., :count]
        paired *= factors[..., :count]
