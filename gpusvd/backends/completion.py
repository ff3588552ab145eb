"""Complete a few orthonormal columns to a unitary matrix on the CPU, by one matrix product.

Their Householder reflections multiply to I - Y·T·Yᴴ. LAPACK applies those a few at a time, or one
by one if they are under 128, and goes through the whole result each time.
"""

import numpy as np

from gpusvd.arrays import Array, adjoint
from gpusvd.backends import lapack
from gpusvd.backends.base import Backend
from gpusvd.backends.block import Block

# For a smaller result, LAPACK is sooner.
LEAST_ROWS = 128


def pays(shape: tuple[int, ...]) -> bool:
    """Whether a thin SVD and `complete` come sooner than LAPACK's full one."""
    return len(shape) == 2 and max(shape) >= max(LEAST_ROWS, 2 * min(shape))


def complete(cpu: Backend, basis: Array) -> Array:
    """As `Backend.complete`."""
    rows, count = basis.shape
    vectors, mixer = _reflections(cpu, basis)
    weights = cpu.matmul(-mixer, adjoint(vectors[count:]))
    whole = np.empty((rows, rows), basis.dtype)

    def fill(x: Array, part: slice) -> None:
        whole[part, :count] = basis[part]
        np.matmul(x, weights, out=whole[part, count:])

    cpu.fold(Block.of(vectors), fill, lambda *_: None, rows - count)
    whole.ravel()[count * (rows + 1) :: rows + 1] += 1
    return whole


def _reflections(cpu: Backend, basis: Array) -> tuple[Array, Array]:
    """Y and T."""
    vectors, factors = lapack.reflectors(basis)
    count, is_used = len(factors), factors != 0
    vectors[:count] = np.tril(vectors[:count], -1) + np.diag(is_used)
    # The product is unitary if T⁻¹ + T⁻ᴴ = YᴴY, however the reflections themselves were rounded.
    inverse = np.triu(cpu.gram(Block.of(vectors))[0])
    diagonal = 1 / np.where(is_used, factors, 1)
    diagonal.real = np.where(is_used, inverse.diagonal().real / 2, 1)
    np.fill_diagonal(inverse, diagonal)
    return vectors, cpu.invert_upper(inverse).astype(basis.dtype, copy=False)
