"""Decompositions of stacks that stay batched.

CuPy loops over the members of a stack for QR, and for the SVD above 32×32. Matrix products and
`eigh` are batched at any size, so the SVD is reduced to those: A = Q·H, then H = V·S·Vᴴ.
"""

from typing import Any

import numpy as np

from gpusvd.arrays import TINY, Array, adjoint, conjugate, epsilon, real_type, transposed_svd
from gpusvd.backends.base import Backend
from gpusvd.errors import RouteError

#: The largest members that cuSOLVER's batched SVD takes.
LARGEST_MEMBER = 32
# One member this large keeps the card busy alone, and Jacobi sweeps would be slow on it.
LOOPED_MEMBER = 512
# Each step multiplies a small singular value by 1.5, so 200 lift one of 1e-30 to 1.
MOST_STEPS = 200
STEPS_PER_LOOK = 6


def is_batched(shape: tuple[int, ...]) -> bool:
    """Whether a stack of this shape is better done at once than member by member."""
    return len(shape) == 3 and min(shape[1:]) < min(LOOPED_MEMBER, 64 * shape[0])


def eigh(backend: Backend, stack: Array, vectors: bool) -> Any:
    """As `Backend.eigh`."""
    if not vectors:
        return backend.xp.linalg.eigvalsh(stack)
    values, basis = backend.xp.linalg.eigh(stack)
    # The rounding of many Jacobi rotations adds up in the vectors' lengths and angles.
    return values, _newton_step(backend, basis)[0]


def svd(backend: Backend, stack: Array, full: bool, vectors: bool) -> Any:
    """As `Backend.svd`, for members of any size and rank."""
    if stack.shape[1] < stack.shape[2]:
        return transposed_svd(svd(backend, stack.swapaxes(1, 2), full, vectors))
    xp, rng = backend.xp, np.random.default_rng(0)
    polar = _orthonormal_factor(backend, stack, rng)
    hermitian = adjoint(polar) @ stack
    found = eigh(backend, (hermitian + adjoint(hermitian)) / 2, vectors)
    # Rounding leaves some of the zeros slightly negative.
    values = found[0] if vectors else found
    order = xp.argsort(-abs(values), axis=-1)
    values = xp.take_along_axis(values, order, axis=-1)
    if not vectors:
        return abs(values)
    right = xp.take_along_axis(found[1], order[:, None], axis=-1)
    left = polar @ xp.where(values[:, None] < 0, -right, right)
    if full and stack.shape[1] > stack.shape[2]:
        left = _completed(backend, left, rng)
    return left, abs(values), conjugate(right).swapaxes(1, 2)


def _orthonormal_factor(backend: Backend, stack: Array, rng: np.random.Generator) -> Array:
    """The Q of A = Q·H, by the Newton-Schulz iteration."""
    xp, eps, (rows, columns) = backend.xp, epsilon(stack.dtype), stack.shape[1:]
    norms = (backend.sum_squares(stack) + TINY) ** 0.5
    x = stack / xp.maximum(norms, eps**2).astype(real_type(stack.dtype))[:, None, None]
    # A rounding error's worth of noise gives every member full rank.
    x += backend.random(rng, (rows, columns), x.dtype) * (4 * eps / (rows * columns) ** 0.5)
    result, waiting = xp.empty(x.shape, x.dtype), xp.arange(len(x))
    for _ in range(MOST_STEPS // STEPS_PER_LOOK):
        for _ in range(STEPS_PER_LOOK):
            x, gap = _newton_step(backend, x)
        result[waiting] = x
        # The last step has squared this distance.
        unfinished = xp.flatnonzero(~(backend.sum_squares(gap) < eps))
        if len(unfinished) == 0:
            return result
        x, waiting = x[unfinished], waiting[unfinished]
    raise RouteError("the polar iteration did not converge")


def _newton_step(backend: Backend, x: Array) -> tuple[Array, Array]:
    """Members with more nearly orthonormal columns, and half of I - XᴴX before the step."""
    gap = backend.xp.eye(x.shape[2], dtype=x.dtype) - adjoint(x) @ x
    gap *= 0.5
    return x + x @ gap, gap


def _completed(backend: Backend, basis: Array, rng: np.random.Generator) -> Array:
    """Unitary matrices that start with these orthonormal columns."""
    rows, columns = basis.shape[1:]
    rest = backend.random(rng, (rows, rows - columns), basis.dtype)
    # Normalising magnifies what one projection leaves, so it is done again afterwards.
    rest = _orthonormal_factor(backend, rest - basis @ (adjoint(basis) @ rest), rng)
    rest = _orthonormal_factor(backend, rest - basis @ (adjoint(basis) @ rest), rng)
    rest -= basis @ (adjoint(basis) @ rest)
    return backend.xp.concatenate([basis, rest], axis=2)
