"""How large a missed singular value must be for the probes of `solvers.omissions` to see it.

They treat all directions alike, so a diagonal matrix stands for any with its spectrum.
"""

from collections.abc import Iterator

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends import CPU
from gpusvd.comparison import matrices
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.solvers import Goal, omissions

SIZE, K, SEEDS = 4_000, 20, 20
STEPS = (0, 1, 3, 6)
RATIOS = (1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 3, 5, 10, 20, 50)
SPECTRA = {
    "σ ∝ 0.8ⁱ": 0.8 ** np.arange(SIZE),
    "σ ∝ 1/i": matrices.spectrum("harmonic", SIZE),
    "σ ∝ 1/√i": matrices.spectrum("harmonic", SIZE) ** 0.5,
    "Evenly spaced": matrices.spectrum("even", SIZE),
}


def is_seen(values: Array, ratio: float, steps: int, seed: int) -> bool:
    """Whether a value of `ratio` times the K-th is noticed, beside the K that were found."""
    squares = np.append(values[:-1], ratio * values[K - 1])[:, None] ** 2
    operand, goal = Operand.of_safe(CPU, np.eye(1), 1), Goal(K, tol=1e-6, seed=seed)
    right, most = np.eye(SIZE, K), omissions.ceiling(operand, goal, values[:K])
    first, second = (omissions.Sketch(operand, lambda z: squares * z) for _ in range(2))
    first(np.linalg.qr(matrices.gaussian((SIZE, 8), "float64", seed)).Q)
    try:
        first.require_below(right, 1, most)
        if steps:
            omissions.by_iteration(operand, goal, second, right, most, steps)
            second.require_below(right, 1, most)
    except RouteError:
        return True
    return False


def least_seen(values: Array, steps: int) -> str:
    """The least ratio that every seed notices."""
    seen = (r for r in RATIOS if all(is_seen(values, r, steps, seed) for seed in range(SEEDS)))
    return next((f"{ratio}×" for ratio in seen), f"over {RATIOS[-1]}×")


def rows() -> Iterator[list[str]]:
    """A heading, and a row for each spectrum."""
    yield ["Spectrum", "Sketch alone", *(f"{n} more pass" + "es" * (n > 1) for n in STEPS[1:])]
    for name, values in SPECTRA.items():
        yield [name, *(least_seen(values, steps) for steps in STEPS)]
