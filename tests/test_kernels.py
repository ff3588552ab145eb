"""The compiled kernels against NumPy. `test_processes.py` reruns this file at other widths."""

import numba
import numpy as np
import pytest
import scipy.sparse

from gpusvd.backends import CPU, Affine, Block, sparse, sparse_sweep
from gpusvd_kernels import jacobi, jit, moments, products, stack_eigh, stack_svd, vector
from gpusvd_kernels.members import Job
from gpusvd_kernels.source import describe, register_lanes

SHAPES = [(1, 1), (3, 70), (17, 1), (257, 33), (4500, 9), (130, 131), (70, 44)]
LAYOUTS = {
    "rows": lambda x: x,
    "columns": np.asfortranarray,
    "gaps": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "cut rows": lambda x: np.pad(x, ((0, 0), (1, 3)), constant_values=np.nan)[:, 1:-3],
    "backwards": lambda x: np.asfortranarray(x[::-1, ::-1])[::-1, ::-1],
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_passes(dtype, layout, axis):
    rng = np.random.default_rng(0)

    def close(ours, exact, dtype=dtype):
        np.testing.assert_allclose(ours, exact, atol=50 * np.finfo(dtype).eps * abs(exact).max())

    for (rows, columns), count in zip(SHAPES, (1, 16, 3, 50, 8, 17, 4), strict=True):
        x = LAYOUTS[layout](rng.standard_normal((rows, columns)).astype(dtype))
        affine, a = None, x.astype(float)
        if axis is not None:
            affine = rng.random((3, rows, 1) if axis else (3, 1, columns)).astype(dtype)
            a = (a - affine[0]) * affine[1] + affine[2]
        source = describe(x, dtype, affine)
        right, left = rng.standard_normal((columns, count)), rng.standard_normal((rows, count))
        close(products.times(source, right, 3), a @ right)
        close(products.transpose_times(source, left, 3), a.T @ left)
        close(products.normal_times(source, right, 3), a.T @ (a @ right))
        kept = np.empty((rows, count), dtype)
        close(products.normal_times(source, right, 3, kept), a.T @ (a @ right))
        close(kept, a @ right)
        probes = rng.standard_normal((columns, moments.PROBES))
        gram, side = moments.gram(source, probes, 3)
        close(gram, a.T @ a)
        exact = a.T @ np.column_stack([a @ probes, np.ones(rows)])
        close(side, exact, dtype if affine is not None else "float64")
        found = moments.column_moments(describe(x, "float64", affine), 3)
        close(np.array(found), np.array([a.sum(0), (a * a).sum(0), abs(a).max(0)]), "float64")


@pytest.mark.skipif(not jit.READS_HALVES, reason="this CPU has no float16")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_float16_is_read_exactly(layout):
    x = LAYOUTS[layout](np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(1, -1))
    sums, _, _ = moments.column_moments(describe(x, "float64", None), 1)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(sums, x[0].astype(float))


@pytest.mark.parametrize("columns", [8, 9, 10, 11, 33])
def test_a_gap_stays_in_its_own_row(columns):
    x = np.ones((600, columns))
    x[5, 0] = x[300, :] = np.nan
    product = products.times(describe(x, "float64", None), np.ones((columns, 3)), 1)
    np.testing.assert_array_equal(product, x @ np.ones((columns, 3)))


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checks_cover_every_lane():
    @numba.njit
    def copy(x, load_at, gather_at, store_at):
        like = vector.zeros(x, 1)
        both = vector.load(x, load_at, like) + vector.load_some(x, gather_at, 3, 2, like)
        vector.store(x, store_at, both)

    x = np.ones(40)
    last = len(x) - register_lanes(x.dtype)
    copy(x, last, 36, last)
    assert x[last] == 2
    for places in [(last + 1, 0, 0), (0, 37, 0), (0, 0, last + 1), (-1, 0, 0), (0, 0, -1)]:
        with pytest.raises(IndexError):
            copy(x, *places)


def test_threads_can_share_the_columns_of_one_sum(monkeypatch):
    monkeypatch.setattr(moments, "SUMS_BYTES", 1)
    x = np.random.default_rng(0).standard_normal((600, 150))
    gram, side = moments.gram(describe(x, "float64", None), np.ones((150, 4)), 3)
    np.testing.assert_allclose(gram, x.T @ x, atol=1e-11)
    np.testing.assert_allclose(side[:, 4], x.sum(axis=0), atol=1e-11)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3001, 40), (1, 1), (514, 35)])
def test_bytes_are_summed_exactly(shape, order):
    rng = np.random.default_rng(0)
    x = rng.choice(np.array([0, 1, 254, 255], np.uint8), shape).copy(order)
    shift = rng.choice([0, 128, 256], (1, shape[1]))
    source, a = describe(x, "float32", (shift, 0 * shift + 1, 0 * shift)), x - shift
    probes = rng.integers(-3, 4, (shape[1], moments.PROBES))
    gram, side = moments.gram(source, probes, 2, holds_bytes=True)
    np.testing.assert_array_equal(gram, a.T @ a)
    np.testing.assert_array_equal(side, a.T @ np.column_stack([a @ probes, np.ones(len(a))]))


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (3, 3), (7, 7), (19, 4)])
@pytest.mark.parametrize("count", [1, 37, 130])
@pytest.mark.parametrize("unit", [0, 1j], ids=["real", "complex"])
def test_stacks(shape, count, unit):
    real, imaginary = np.random.default_rng(0).standard_normal((2, count, *shape))
    a = real + unit * imaginary
    job, size = Job(a.dtype, True, False, 1e-6, 1e-5, 3), min(shape)
    for full in (False, True):
        errors, s, u, vh = stack_svd.svd(a, job, full)
        np.testing.assert_allclose(s, np.linalg.svdvals(a), atol=1e-13)
        np.testing.assert_allclose(u[..., :size] * s[:, None] @ vh[:, :size], a, atol=1e-13)
        assert errors.max() < 1e-14
    a = a[:, :size, :size].astype("complex64" if unit else "float32")
    _, w, v = stack_eigh.eigh(a, job._replace(dtype=a.dtype), "L")
    np.testing.assert_allclose(w, np.linalg.eigvalsh(a, "L"), atol=1e-5)
    np.testing.assert_allclose(np.tril(v * w[:, None] @ v.conj().mT, -1), np.tril(a, -1), atol=1e-5)


@pytest.mark.parametrize("threads", [1, 2, 3, 5])
@pytest.mark.parametrize("unit", [0, 1j])
def test_sweeps_without_a_preconditioner(monkeypatch, threads, unit):
    monkeypatch.setattr(jacobi, "THREADED_COLUMNS", 2)
    monkeypatch.setattr(jacobi, "CACHE_BYTES", 1)
    real, imaginary = np.random.default_rng(0).standard_normal((2, 45, 31))
    x = real + unit * imaginary
    q, s = jacobi.orthogonalise(x, np.finfo(float).eps, lambda a: a @ a.conj().T, threads)
    np.testing.assert_allclose(np.sort(s)[::-1], np.linalg.svdvals(x), rtol=1e-13)
    np.testing.assert_allclose(q * s**2 @ q.conj().T, x @ x.conj().T, atol=1e-12)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("axis", [0, 1])
def test_sparse_passes(monkeypatch, layout, axis):
    monkeypatch.setattr(sparse, "KERNEL_ENTRIES", 0)
    monkeypatch.setattr(sparse_sweep, "SLAB_ROWS", 100)
    monkeypatch.setattr(sparse_sweep, "CUT_ENTRIES", 1)
    rng = np.random.default_rng(0)
    x = scipy.sparse.random_array((1500, 9000), density=0.002, dtype="float32", rng=0)
    shift, factor = rng.random((2, 1500, 1) if axis else (2, 1, 9000)) / [[[100]], [[1]]]
    a = (x.toarray() - shift) * factor
    affine = Affine(shift, 0 * shift, factor, False)
    block = Block(sparse.Sparse(x.asformat(layout)), x.dtype, affine)
    right, left = rng.standard_normal((9000, 19)), rng.standard_normal((1500, 19))
    np.testing.assert_allclose(CPU.times(block, right), a @ right, atol=1e-5)
    np.testing.assert_allclose(CPU.adjoint_times(block, left), a.T @ left, atol=1e-5)
    np.testing.assert_allclose(CPU.normal_times(block, right), a.T @ (a @ right), atol=1e-4)
    if axis == 0:
        np.testing.assert_allclose(CPU.moments(block)[:2], [a.sum(0), (a * a).sum(0)], atol=1e-11)
