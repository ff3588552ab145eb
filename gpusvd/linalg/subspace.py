"""Pearson's line or plane of closest fit."""

import numbers
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from gpusvd.arrays import Array, adjoint, real_type, squared
from gpusvd.backends import Backend, home_of
from gpusvd.dispatch import How, Report, make_request
from gpusvd.errors import InputError
from gpusvd.linalg import arguments
from gpusvd.linalg.decompositions import outcome_of
from gpusvd.operands.inputs import Input
from gpusvd.solvers import Goal


@dataclass(frozen=True, eq=False)
class Subspace:
    """The flat of `dim` dimensions that lies closest to m points in d. Stacks add leading axes."""

    #: (d,): the mean of the points, in double precision.
    center: Array
    #: (dim, d): orthonormal directions within the flat, by descending spread.
    basis: Array
    #: (d - dim, d): orthonormal directions across it. The last is that of the least spread.
    normals: Array
    #: (m,): each point's distance from it.
    distances: Array
    #: (min(m, d),): those of the centred points.
    singular_values: Array
    report: Report


def fit_subspace(points: Any, dim: int, **how: Unpack[How]) -> Subspace:
    """The line (`dim=1`), plane (2) or flat with the least sum of squared distances to `points`.

    `points` is `(m, d)`, or a stack `(..., m, d)` for a stack of fits. `how` is as for `svd`.

    >>> line = fit_subspace([[0.0, 1.0], [3.0, 5.0], [6.0, 9.0]], 1)
    >>> line.center, line.basis.round(9), line.normals.round(9)
    (array([3., 5.]), array([[0.6, 0.8]]), array([[ 0.8, -0.6]]))
    """
    data = arguments.dense_input(points, how, "fit_subspace")
    shape, home = data.array.shape, home_of(data.array)
    _require_enough(shape, dim)
    with home.session(shape):
        center, centred = _centred(home, data)
    moved = Input(centred, data.dtype)
    request = make_request("svd", moved, Goal(left=False, full_matrices=shape[-2] < shape[-1]), how)
    found, report, _ = outcome_of(request, moved)
    with home.session(shape):
        directions = adjoint(found.right)
        distances = _distances(home, centred, directions[..., dim:, :], found.values)
    parts = (directions[..., :dim, :], directions[..., dim:, :], distances, found.values)
    basis, normals, distances, values = (arguments.returned(data, part) for part in parts)
    return Subspace(data.hand_over(center), basis, normals, distances, values, report)


def _require_enough(shape: tuple[int, ...], dim: object) -> None:
    count, size = shape[-2:]
    if isinstance(dim, bool) or not isinstance(dim, numbers.Integral) or not 0 <= int(dim) <= size:
        raise InputError(f"dim must be a whole number from 0 to {size}, not {dim!r}")
    if count <= int(dim) or size == 0:
        raise InputError(
            f"dim={dim} needs {int(dim) + 1} or more points, one in each row, but the input has "
            f"shape {shape}"
        )


def _centred(home: Backend, data: Input) -> tuple[Array, Array]:
    """The means, and the points about them."""
    first = data.array[..., :1, :].astype(data.dtype)
    # Where the offset is large this is exact, and leaves a mean that the type can resolve.
    centred = data.array - first
    count = centred.shape[-2]
    weights = home.xp.ones((1,) * (centred.ndim - 2) + (count, 1), data.dtype)
    mean = home.inner(weights, centred, exact=True) / count
    arguments.refuse_if_not_finite(data, mean)
    if mean.size:
        arguments.require_in_range(abs(mean).max(), data.dtype)
    centred -= mean.astype(data.dtype)
    return (first + mean)[..., 0, :], centred


def _distances(home: Backend, centred: Array, normals: Array, values: Array) -> Array:
    if normals.shape[-2] == 0:
        return home.xp.zeros(centred.shape[:-1], real_type(centred.dtype))
    across = home.matmul(centred, adjoint(normals))
    if across.shape[-1] == 1:
        return abs(across[..., 0])
    # In units of the largest value, the squares stay in range.
    unit = home.xp.maximum(values[..., :1], float(np.finfo(values.dtype).tiny))
    return squared(across / unit[..., None]).sum(axis=-1) ** 0.5 * unit
