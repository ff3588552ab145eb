"""The compiled kernels against NumPy. `test_processes.py` reruns this file at other widths."""

import numpy as np
import pytest

from gpusvd_kernels import moments, products
from gpusvd_kernels.source import describe

SHAPES = [(1, 1), (3, 70), (17, 1), (257, 33), (4500, 9), (130, 131)]
LAYOUTS = {
    "rows": lambda x: x,
    "columns": np.asfortranarray,
    "gaps": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "backwards": lambda x: np.asfortranarray(x[::-1, ::-1])[::-1, ::-1],
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_passes(dtype, layout, axis):
    rng = np.random.default_rng(0)

    def close(ours, exact, dtype=dtype):
        np.testing.assert_allclose(ours, exact, atol=50 * np.finfo(dtype).eps * abs(exact).max())

    for (rows, columns), count in zip(SHAPES, (1, 16, 3, 50, 8, 17), strict=True):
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
        probes = rng.standard_normal((columns, moments.PROBES))
        gram, side = moments.gram(source, probes, 3)
        close(gram, a.T @ a)
        exact = a.T @ np.column_stack([a @ probes, np.ones(rows)])
        close(side, exact, dtype if affine is not None else "float64")
        found = moments.column_moments(describe(x, "float64", affine), 3)
        close(np.array(found), np.array([a.sum(0), (a * a).sum(0), abs(a).max(0)]), "float64")


def test_threads_can_share_the_columns_of_one_sum(monkeypatch):
    monkeypatch.setattr(moments, "SUMS_BYTES", 1)
    x = np.random.default_rng(0).standard_normal((600, 150))
    gram, side = moments.gram(describe(x, "float64", None), np.ones((150, 4)), 3)
    np.testing.assert_allclose(gram, x.T @ x, atol=1e-11)
    np.testing.assert_allclose(side[:, 4], x.sum(axis=0), atol=1e-11)


def test_bytes_are_summed_exactly_in_float32():
    x = np.random.default_rng(0).integers(250, 256, (3000, 40), np.uint8)
    gram, _ = moments.gram(describe(x, "float32", None), None, 2)
    np.testing.assert_array_equal(gram, x.T.astype(int) @ x)
