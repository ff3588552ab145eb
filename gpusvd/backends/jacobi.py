"""The SVD of one matrix on the CPU, with small singular values to relative accuracy.

QR with sorted rows and pivoting gives an R whose rows are a well-conditioned matrix times a
scale. So are the rows of the T in Rᴴ = Z·T, and they overlap less. One-sided Jacobi makes those
orthogonal and disturbs each by ε of its own size only, which leaves S and the U of R. The
rotations are not kept: V follows from R, U and S.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpusvd.arrays import Array, adjoint, epsilon, peaks, wide_type
from gpusvd.backends import lapack, tsqr
from gpusvd.backends.base import Backend
from gpusvd.backends.block import Block
from gpusvd_kernels import pool

# The eigenvectors of a Gram matrix are of use for rows down to this share of the largest. Single
# precision needs less overlap between windows, which start a `STEP` apart.
WINDOW, SINGLE_WINDOW, STEP = 1e-6, 1e-4, 1e-3
# Fewer rows than this are left to the sweeps.
LEAST_WINDOW = 8
# Rows that differ in size by less than this need no sorting.
EVEN_ROWS = 100
# Between steps that run on one thread, a smaller product is done before a second has woken.
THREADED_WORK = 300**3


def better_transposed(a: Array) -> bool:
    """Whether to give `svd` the transpose: it must be tall, and QR takes any range of columns."""
    if len(a) != a.shape[1]:
        return bool(len(a) < a.shape[1])
    rows, columns = (np.ptp(np.frexp(peaks(np, x, 1))[1]) for x in (a, a.T))
    return bool(rows > columns + 32)


def svd(cpu: Backend, a: Array, vectors: bool) -> tuple[Array | None, Array, Array | None]:
    """Thin U, S and V of a tall, finite matrix whose norm is far from overflow."""
    if not tsqr.suits(a) or _rows_are_graded(a):
        return _pivoted_svd(cpu, a, vectors)
    factor, expand = tsqr.factorize(a)
    left, values, right = _pivoted_svd(cpu, factor, vectors)
    return None if left is None else expand(left), values, right


def stirred_svd(cpu: Backend, a: Array, vectors: bool) -> tuple[Array | None, Array, Array | None]:
    """`svd` for a matrix with many equal entries, whose sums round the same way at every step.

    Turning pairs of rows of like size by random angles makes the entries differ.
    """
    sizes = peaks(np, a, 1).astype(np.float64)
    order = np.argsort(-sizes, kind="stable")
    upper, lower = order[: len(a) - 1 : 2], order[1::2]
    most = sizes[lower] / np.where(sizes[upper] > 0, sizes[upper], 1)
    angles = (np.random.default_rng(0).uniform(-1, 1, len(most)) * most)[:, None]

    def turned(x: Array, by: Array) -> Array:
        x, (c, s) = x.astype(wide_type(x.dtype)), (np.cos(by), np.sin(by))
        x[upper], x[lower] = c * x[upper] + s * x[lower], c * x[lower] - s * x[upper]
        return x

    left, values, right = svd(cpu, turned(a, angles), vectors)
    if left is None or right is None:
        return None, values, None
    return cpu.polish(turned(left, -angles)), values, cpu.polish(right)


def eigh(cpu: Backend, a: Array) -> tuple[Array, Array]:
    """Ascending w and V of a Hermitian matrix: to relative accuracy if it is positive definite."""
    try:
        _, values, vectors = svd(cpu, cpu.cholesky(a), True)
        values = values**2
    except np.linalg.LinAlgError:
        a, size = a / (abs(a).max() or 1), abs(a).max()
        values, vectors = _shifted_eigh(cpu, a, np.linalg.norm(a))
        values *= size
    assert vectors is not None
    order = np.argsort(values, kind="stable")
    return values[order], vectors[:, order]


def _shifted_eigh(cpu: Backend, a: Array, norm: Array) -> tuple[Array, Array]:
    """w and V to ε·norm in the Frobenius norm, by way of a positive definite A + shift·I."""
    shift = 1e-3 * abs(a).max() - 1.1 * min(cpu.eigh(a, vectors=False)[0], 0) or 1
    vectors = svd(cpu, cpu.cholesky(a + shift * np.eye(len(a))), True)[2]
    assert vectors is not None
    images = cpu.matmul(a, vectors)
    values = (vectors.conj() * images).real.sum(axis=0)  # taking the shift off again would cancel
    # Each vector is off by ε·shift, which adds up where many values are far smaller than that.
    small = abs(values) < shift / 4
    if not small.all() and shift * small.sum() ** 0.5 > 2 * norm:
        rest = cpu.matmul(adjoint(vectors[:, small]), images[:, small])
        values[small], turn = _shifted_eigh(cpu, (rest + adjoint(rest)) / 2, norm)
        vectors[:, small] = cpu.matmul(vectors[:, small], turn)
    return values, vectors


def _rows_are_graded(a: Array) -> bool:
    usual = np.median(peaks(np, a[:: len(a) // 256 | 1], 1))
    return bool(usual < peaks(np, a.reshape(1, -1, order="A"), 1)[0] / EVEN_ROWS)


def _pivoted_svd(cpu: Backend, a: Array, vectors: bool) -> tuple[Array | None, Array, Array | None]:
    rows = np.argsort(-peaks(np, a, 1), kind="stable")
    form_basis, factor, columns = lapack.pivoted_qr(a[rows])
    # Pivoting has put last the rows that are zero or subnormal.
    rank = np.minimum.accumulate(abs(factor.diagonal()) >= np.finfo(a.dtype).tiny).sum()
    values, factor = np.zeros(len(factor)), factor[:rank]
    if rank == 0:
        return (form_basis(), values, np.eye(len(values))) if vectors else (None, values, None)

    def rotate() -> tuple[Array, Array]:
        return _rotate_rows(cpu, lapack.upper_factor(adjoint(factor)))

    if not vectors:
        values[:rank] = rotate()[0]
        return None, values, None
    (values[:rank], left), basis = _both(a, rotate, form_basis)

    def left_vectors() -> Array:
        basis[:, :rank] = _times(cpu, basis[:, :rank], left)
        return basis[np.argsort(rows)]

    right, long = _both(a, lambda: _right_vectors(cpu, factor, left, values[:rank]), left_vectors)
    return long, values, right[np.argsort(columns)]


def _both(a: Array, *steps: Callable[[], Any]) -> list[Any]:
    """Run independent steps: side by side if `a` is of a size where each takes one thread."""
    if (
        lapack.SMALL_WORK < lapack.work_of(a.shape) < lapack.THREADED_WORK
        and pool.thread_count() > 1
    ):
        return pool.together(*steps)
    return [step() for step in steps]


def _rotate_rows(cpu: Backend, factor: Array) -> tuple[Array, Array]:
    """S and V of a square matrix of full rank, whose rows come in about descending size."""
    from gpusvd_kernels.jacobi import orthogonalise

    rows = factor.astype(wide_type(factor.dtype), order="C")
    unit = epsilon(factor.dtype)
    _precondition(cpu, rows, SINGLE_WINDOW if unit > 1e-10 else WINDOW)
    right, lengths = orthogonalise(
        adjoint(rows), unit, partial(_gram_of_rows, cpu), pool.thread_count()
    )
    order = np.argsort(-lengths, kind="stable")
    return lengths[order], right[:, order].astype(factor.dtype, copy=False)


def _precondition(cpu: Backend, rows: Array, window: float) -> None:
    """Make rows of like size nearly orthogonal, in overlapping windows, which saves most sweeps.

    Rows further apart in size overlap little already.
    """
    sizes = np.maximum.accumulate(peaks(np, rows, 1)[::-1])[::-1]
    start = stop = 0
    while stop < len(rows):
        stop = start + int((sizes[start:] >= window * sizes[start]).sum())
        if stop - start >= LEAST_WINDOW:
            scaled = rows[start:stop] * (1 / sizes[start])
            turn = cpu.eigh(_gram_of_rows(cpu, scaled))[1]
            rows[start:stop] = _times(cpu, adjoint(turn[:, ::-1].copy()), rows[start:stop])
        start += max(1, int((sizes[start:stop] >= STEP * sizes[start]).sum()))


def _gram_of_rows(cpu: Backend, a: Array) -> Array:
    """a·aᴴ, of which BLAS need form only one triangle."""
    return cpu.gram(Block.of(adjoint(a)))[0]


def _times(cpu: Backend, a: Array, b: Array) -> Array:
    return a @ b if a.size * b.shape[1] < THREADED_WORK else cpu.matmul(a, b)


def _right_vectors(cpu: Backend, factor: Array, left: Array, values: Array) -> Array:
    """All of V, given R and its U and S.

    Rᴴ·U·S⁻¹ is accurate in the weights of columns smaller than the value, and R⁻¹·U·S in those of
    larger ones. These are tiny, but an error of ε there would swamp A·v, and so a PCA's scores.
    """
    sizes, rank = abs(factor.diagonal()), len(factor)
    images = _times(cpu, adjoint(factor), left)
    if sizes[-1] > sizes[0] / EVEN_ROWS:
        return lapack.positive_basis(images)
    values, eps = values.astype(sizes.dtype), epsilon(factor.dtype)
    solved = lapack.solve_upper(factor[:, :rank], left * values)
    if rank == len(images):
        right = np.where(values < sizes[:, None], solved, images / values)
        z = cpu.random(np.random.default_rng(0), (rank, 4), right.dtype)
        if abs(adjoint(right) @ (right @ z) - z).max() < 50 * eps:
            return right
    # The columns are not merely scaled but nearly dependent, which spoils both formulas.
    right = lapack.positive_basis(images)
    known = right[:rank, :rank]
    agrees = (values < sizes[:, None] / EVEN_ROWS) & (abs(solved - known) < 8 * eps)
    np.copyto(known, solved, where=agrees)
    return right
