"""Measure errors beside NumPy's and scikit-learn's, and write them into docs/accuracy.md."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import gpusvd
from bench import guards
from gpusvd.arrays import Array
from gpusvd.comparison import environment, matrices, peers
from gpusvd.comparison.accuracy import full_errors, leading_errors, standardised

PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"
K = 10
TYPES = ("float32", "float64")
WHOLE = [
    ((10_000, 200), "even"),
    ((10_000, 200), "kappa-1e6"),
    ((10_000, 200), "kappa-1e12"),
    ((500, 500), "even"),
    ((500, 500), "kappa-1e12"),
]
#: The shape, the spectrum, and the offset in standard deviations.
LEADING = [
    ((100_000, 50), "harmonic", 0),
    ((100_000, 50), "harmonic", 100),
    ((100_000, 50), "harmonic", 10_000),
    ((100_000, 12), "kappa-1e6", 0),
    ((3_000, 1_200), "harmonic", 0),
    ((3_000, 1_200), "gaussian", 0),
]


def _name(shape: tuple[int, int], dtype: str, spectrum: str) -> str:
    return f"{shape[0]:,}×{shape[1]:,} {dtype}, {spectrum}"


def whole_rows() -> Iterator[list[str]]:
    """Thin SVDs."""
    yield ["Matrix", "Route", "gpusvd", "NumPy", "SciPy"]
    for dtype in TYPES:
        for shape, spectrum in WHOLE:
            a = matrices.generated(shape, spectrum, dtype)
            ours = gpusvd.svd(a, False, backend="cpu")
            errors = [full_errors(a, *f) for f in (ours, peers.numpy_svd(a), peers.scipy_svd(a))]
            eps = np.finfo(dtype).eps
            cells = [f"{e.residual / eps:.1f} / {e.orthogonality / eps:.1f}" for e in errors]
            yield [_name(shape, dtype, spectrum), ours.report.method, *cells]


def leading_rows() -> Iterator[list[str]]:
    """PCA."""
    yield ["Data", "Route", "gpusvd", "NumPy", "scikit-learn"]
    for dtype in TYPES:
        for shape, spectrum, offset in LEADING:
            x = matrices.generated(shape, spectrum, "float64")
            x = (x / x.std() + offset).astype(dtype)
            ours = gpusvd.pca(x, K, backend="cpu")
            fits = [
                (None, ours.singular_values, ours.components),
                peers.numpy_svd(x, K, True),
                peers.sklearn_pca("auto", x, K),
            ]
            exact = standardised(x)
            cell = partial(_leading_cell, exact, np.linalg.svdvals(exact)[:K])
            name = _name(shape, dtype, spectrum) + f", offset {offset:,}" * bool(offset)
            yield [name, ours.report.method, *map(cell, fits)]


def _leading_cell(exact: Array, truth: Array, fit: peers.Factors) -> str:
    _, values, components = fit
    share = leading_errors(exact, None, values, components).share_of_contract
    text = f"{abs(values / truth - 1).max():.0e} / {share:.2g}"
    return text if share <= 1 else f"**{text}**"


def table(rows: Iterator[list[str]]) -> str:
    """Markdown, with the first row as the heading."""
    heading, *body = rows
    lines = [f"| {' | '.join(row)} |" for row in (heading, *body)]
    return "\n".join([lines[0], "|-" * len(heading) + "|", *lines[1:]])


PARTS: dict[str, Callable[[], str]] = {
    "guards": lambda: table(guards.rows()),
    "whole": lambda: table(whole_rows()),
    "leading": lambda: table(leading_rows()),
    "machine": lambda: "; ".join(map(": ".join, environment.describe().items())) + ".",
}


def write(path: Path = PAGE) -> None:
    """Replace each part between `<!-- name -->` and `<!-- end -->`."""
    text = re.sub(
        r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}{PARTS[match[2]]()}\n{match[3]}",
        path.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write()
