"""Make sure that the matrix given to `eigh` is Hermitian."""

from typing import Any

import numpy as np

from gpusvd.arrays import TINY, Array, adjoint, epsilon, slabs, wide_type
from gpusvd.backends import CPU, Backend, move
from gpusvd.backends.sparse import Sparse
from gpusvd.errors import InputError
from gpusvd.operands import operand_of
from gpusvd.operands.inputs import Input, require_finite
from gpusvd.solvers import check, contract
from gpusvd.solvers.balance import balance
from gpusvd.solvers.types import Goal


def checked(backend: Backend, data: Input, triangle: str | None) -> Input:
    """The Hermitian matrix or stack that the input, or its triangle "L" or "U", stands for."""
    if data.storage != "dense":
        return _checked_by_products(backend, data, triangle)
    if triangle is not None:
        whole = from_triangle(backend, data.array, triangle == "L")
        # A solver would name the first bad entry, which is its mirror image.
        if triangle == "L" and not backend.xp.isfinite(whole).all():
            require_finite(backend, backend.xp.tril(whole), data.names)
        return data._replace(array=whole)
    _require_hermitian(backend, data)
    return data


def from_triangle(backend: Backend, a: Array, lower: bool) -> Array:
    """The Hermitian matrix, or stack, that has this triangle of `a`."""
    xp, tiles = backend.xp, _lower_tiles(backend, a.shape[-1])
    if len(tiles) == 1:
        return _mirrored(xp, a, lower)
    whole = a.copy()
    for rows, columns in tiles:
        if rows == columns:
            whole[..., rows, rows] = _mirrored(xp, a[..., rows, rows], lower)
        else:
            i, j = (rows, columns) if lower else (columns, rows)
            whole[..., j, i] = adjoint(a[..., i, j])
    return whole


def _mirrored(xp: Any, a: Array, lower: bool) -> Array:
    index = xp.arange(a.shape[-1])
    whole = xp.where(index[:, None] >= index if lower else index[:, None] <= index, a, adjoint(a))
    return xp.where(index[:, None] == index, whole.real, whole) if a.dtype.kind == "c" else whole


def _lower_tiles(backend: Backend, size: int) -> list[tuple[slice, slice]]:
    """Reading a large matrix down its whole columns would miss the cache on every entry."""
    edges = slabs(size, int((backend.slab_bytes / 32) ** 0.5))
    return [(rows, columns) for i, rows in enumerate(edges) for columns in edges[: i + 1]]


def _require_hermitian(backend: Backend, data: Input) -> None:
    """Refuse a matrix, or a stack, that differs from its adjoint by more than rounding."""
    a, tiles = data.array, _lower_tiles(backend, data.array.shape[-1])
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
        raise _mismatch([*member, row, column], [*member, column, row])


def _mismatch(first: list[int], second: list[int]) -> InputError:
    return InputError(
        f"the matrix is not Hermitian: entries {first} and {second} do not match. Use "
        "gpusvd.eig for a general matrix, or set UPLO (--uplo) to 'L' or 'U' to read one "
        "triangle"
    )


def _checked_by_products(backend: Backend, data: Input, triangle: str | None) -> Input:
    sparse = data.storage == "sparse"
    if triangle is not None:
        if not sparse:
            raise InputError("a LinearOperator has no triangles to read; leave out UPLO")
        whole = _from_sparse_triangle(move(data.array, CPU), triangle == "L")
        return data._replace(array=move(whole, backend))
    skew, eps = _estimate_skew(backend, data), epsilon(data.dtype)
    if sparse and skew > contract.FULL * eps / check.DOUBT:
        _require_hermitian_sparse(data)
    # An operator's own rounding is unknown. The check of the result has the last word.
    if not sparse and skew > eps**0.5:
        raise InputError(f"the operator is not Hermitian: ‖A - Aᴴ‖ / ‖A‖ is about {skew:.1g}")
    return data


def _estimate_skew(backend: Backend, data: Input) -> float:
    """‖A - Aᴴ‖_F / ‖A‖_F, from one product with a few probes."""
    if data.array.size == 0:
        return 0.0
    z = check.probes(backend, Goal(), data.array.shape[0], data.dtype)
    images = operand_of(backend, data).times(z)
    small = backend.inner(z, images, exact=True)
    squares = backend.sum_squares(images) * (check.PROBES - 1)
    return float((backend.sum_squares(small - adjoint(small)) / (squares + TINY)) ** 0.5)


def _require_hermitian_sparse(data: Input) -> None:
    a = move(data.array, CPU).whole.tocoo(copy=True).astype(wide_type(data.dtype))
    a = a / abs(a.data).max()
    skew = (a - a.conj().T).tocoo()
    if np.linalg.norm(skew.data) > contract.FULL * epsilon(data.dtype) * np.linalg.norm(a.data):
        place = sorted(int(axis[abs(skew.data).argmax()]) for axis in skew.coords)
        raise _mismatch(place, place[::-1])


def _from_sparse_triangle(a: Sparse, lower: bool) -> Sparse:
    from scipy import sparse

    side = sparse.tril(a.whole, -1) if lower else sparse.triu(a.whole, 1)
    diagonal = sparse.diags_array(a.whole.diagonal().real, dtype=a.dtype)
    return Sparse((side + side.conj().T + diagonal).tocsr())
