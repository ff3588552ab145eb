"""Householder QR of a grid: one matrix in each lane."""

from typing import Any

from gpusvd_kernels import arithmetic as z
from gpusvd_kernels import vector as v
from gpusvd_kernels.grid import Grid, dot
from gpusvd_kernels.jit import inline, stage


@inline
def _reflect(a: Grid, k: int, factor: Any, target: Grid, first: int) -> None:
    """Apply the k-th reflector to the columns of `target` from `first` on."""
    for j in range(first, target.columns):
        weight = (target[k, j] + dot(a, k, target, j, k + 1)) * factor
        target[k, j] += weight
        for i in range(k + 1, a.rows):
            target[i, j] = z.fma(weight, a[i, k], target[i, j])


@stage
def factorize(a: Grid, factors: Grid, least: float) -> None:
    """Overwrite the tall `a` with R, and with reflectors below it.

    A column whose squared length is not above `least` counts as zero.
    """
    for k in range(a.columns):
        square, head = z.real(dot(a, k, a, k, k)), a[k, k]
        length, phase = v.sqrt(square), z.phase(head)
        size = z.real(z.conj(phase) * head)
        unit = z.if_greater(square, least, z.conj(phase) / (size + length), 0)
        factor = z.if_greater(square, least, -1 - size / length, 0)
        a[k, k], factors[k, 0] = z.if_greater(square, least, 0 - length * phase, head), factor
        for i in range(k + 1, a.rows):
            a[i, k] *= unit
        _reflect(a, k, factor, a, k + 1)


@stage
def form_basis(a: Grid, factors: Grid, q: Grid) -> None:
    """After `factorize`: as many columns of Q as `q` has, signed to make R's diagonal positive.

    They are orthonormal whatever the rank was.
    """
    for j in range(q.columns):
        for i in range(q.rows):
            q[i, j] = 0
        q[j, j] = 1
    for k in range(a.columns - 1, -1, -1):
        q[k, k] = z.phase(a[k, k] + 0)
        _reflect(a, k, z.real(factors[k, 0]), q, k)
