"""The figures of the plane, and the examples."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import gpusvd
from gpusvd import plot
from gpusvd.comparison import matrices

ROOT = Path(__file__).parents[1]
COVARIANCE = np.array([[0.95, 0.44], [0.44, 0.33]])


@pytest.mark.parametrize(
    ("a", "titles"),
    [
        ([[1, 1], [0, 1]], ["by −58.3°", "by 1.618 and 0.618", "by +31.7°"]),
        ([[2, 1], [1, 2]], ["by −45.0°", "by 3 and 1", "by +45.0°"]),
        ([[3, 0], [0, -2]], ["by +0.0°", "by 3 and 2\nand reflect", "by +0.0°"]),
    ],
)
def test_known_turns_and_stretches(on, a, titles):
    axes = plot.geometry(on.put(np.array(a)), Figure().subplots(2, 2))
    assert all(ax.get_title().endswith(end) for ax, end in zip(axes[1:], titles, strict=True))
    circle, image = (axes[i].lines[2].get_xydata() for i in (0, 3))
    np.testing.assert_allclose(image, circle @ np.transpose(a), atol=1e-14)


def test_the_steps_multiply_to_the_matrix_and_reflect_only_if_it_does():
    def turn(degrees):
        z = np.exp(1j * np.radians(degrees))
        return np.array([[z.real, -z.imag], [z.imag, z.real]])

    for a in np.random.default_rng(0).integers(-3, 4, (300, 2, 2)):
        first, (long, short), reflects, second = plot.motion(a)
        assert reflects == (a[0, 0] * a[1, 1] < a[0, 1] * a[1, 0])
        product = turn(second) * [long, -short if reflects else short] @ turn(first)
        np.testing.assert_allclose(product, a, atol=1e-14)


def test_a_cloud_with_a_known_covariance(on):
    values = on.get(gpusvd.eigvalsh(on.put(COVARIANCE)))[::-1]
    assert [*values.round(2), round(values[0] / values.sum(), 2)] == [1.18, 0.10, 0.92]
    noise = matrices.gaussian((100, 2), "float64")
    white = np.linalg.qr(noise - noise.mean(axis=0)).Q * 99**0.5
    points = white @ np.linalg.cholesky(COVARIANCE).T + [10, 20]
    ax = plot.cloud(on.put(points), Figure().subplots())
    assert ax.lines[0].get_label() == "PC1 ± 2 SD (92.0%)"
    for line, value in zip(ax.lines, values, strict=True):
        half = line.get_xydata()[1] - [10, 20]
        assert np.linalg.norm(half) == pytest.approx(2 * value**0.5)
        np.testing.assert_allclose(COVARIANCE @ half, value * half)
    axis = np.linalg.eigh(COVARIANCE).eigenvectors[:, 1]
    feet = np.outer((points - [10, 20]) @ axis, axis) + np.array([10, 20])
    np.testing.assert_allclose(ax.collections[2].get_offsets(), feet)


@pytest.mark.parametrize("a", [np.eye(3), np.ones((1, 2)), np.eye(2) * 1j, np.eye(2) * np.nan])
def test_what_cannot_be_drawn_is_refused(a):
    for draw in (plot.geometry, plot.cloud):
        with pytest.raises(gpusvd.InputError):
            draw(a)


#: What each example claims, in terms of its variables.
CLAIMS = {
    "best_fit_line": lambda v: v["regression_slope"] < 0.9 < v["closest_slope"] < 1.1,
    "geometry": lambda v: "reflect" in v["rows"][1, 2].get_title(),
    "image_compression": lambda v: 0.079 < v["best"].error <= 0.08,
    "lost_components": lambda v: (
        v["errors"]["gpusvd.pca"].max() < 0.01 < 1 < v["errors"]["Eigenvalues of XᵀX"].max()
    ),
    "point_cloud_normals": lambda v: np.median(v["angles"]) < 2,
    "recommender": lambda v: v["best_rank"] == 4 and min(v["scores"]) < 0.6 * v["baseline"],
    "semantic_search": lambda v: np.array_equal(v["found"]["latent search"], v["wanted"]),
    "wine_two_ways": lambda v: np.allclose(v["by_svd"], v["by_eigh"]),
}


@pytest.mark.parametrize("name", sorted({p.stem for p in ROOT.glob("examples/*.py")} - {"gallery"}))
def test_the_examples_show_what_they_claim(name):
    gallery = runpy.run_path(str(ROOT / "examples" / "gallery.py"))
    variables, figures = gallery["run"](ROOT / "examples" / f"{name}.py")
    assert CLAIMS[name](variables)
    figures[-1].draw_without_rendering()
    assert f"(gallery/{name}.png)" in (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    assert (ROOT / "docs" / "gallery" / f"{name}.png").stat().st_size < 80_000
