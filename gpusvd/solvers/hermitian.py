"""Make sure that the matrix given to `eigh` is Hermitian."""

import numpy as np

from gpusvd.arrays import TINY, Array, adjoint, epsilon, slabs
from gpusvd.backends import Backend
from gpusvd.errors import InputError
from gpusvd.operands.inputs import Input
from gpusvd.solvers import contract
from gpusvd.solvers.balance import balance


def from_triangle(backend: Backend, a: Array, lower: bool) -> Array:
    """The Hermitian matrix that one triangle of `a` stands for."""
    xp = backend.xp
    index = xp.arange(a.shape[-1])
    read = index[:, None] >= index if lower else index[:, None] <= index
    whole = xp.where(read, a, adjoint(a))
    if a.dtype.kind == "c":
        whole = xp.where(index[:, None] == index, whole.real, whole)
    return whole


def require_hermitian(backend: Backend, data: Input) -> None:
    """Refuse a matrix, or a stack, that differs from its adjoint by more than rounding."""
    a = data.array
    # Tiles, because reading a large matrix down its columns misses the cache on every entry.
    edges = slabs(a.shape[-1], int((backend.slab_bytes / 32) ** 0.5))
    tiles = [(rows, columns) for i, rows in enumerate(edges) for columns in edges[: i + 1]]
    if all((a[..., i, j] == adjoint(a[..., j, i])).all() for i, j in tiles):
        return
    a, squares, _ = balance(backend, a.astype(data.dtype, copy=False), data.names)
    skew: Array = sum(
        backend.sum_squares(a[..., i, j] - adjoint(a[..., j, i])) * (1 if i == j else 2)
        for i, j in tiles
    )
    ratios = backend.get(skew / (squares + TINY)) ** 0.5
    if ratios.max() > contract.FULL * epsilon(data.dtype):
        member = tuple(map(int, np.unravel_index(ratios.argmax(), ratios.shape)))
        worst = int(abs(a[member] - adjoint(a[member])).argmax())
        row, column = divmod(worst, a.shape[-1])
        raise InputError(
            f"the matrix is not Hermitian: entries {[*member, row, column]} and "
            f"{[*member, column, row]} do not match. Use numpy.linalg.eig for a general matrix, "
            "or set UPLO (--uplo) to 'L' or 'U' to read one triangle"
        )
