"""How often each rule for k finds a planted rank: `python -m bench.ranks`."""

from itertools import product

import numpy as np

import gpusvd
from gpusvd.analysis import counts, ranks

#: Rows, columns and rank.
SHAPES = (
    *((200, 10, 0), (2000, 30, 0), (100, 100, 0), (100, 40, 1), (200, 10, 2), (50, 8, 2)),
    *((500, 20, 3), (60, 300, 4), (5000, 12, 4), (1000, 50, 5), (500, 20, 8), (300, 100, 10)),
)
KINDS = ("Equal noise", "Noise from 0.1 to 1", "Strengths from 10 to 0.8", "Pure noise, unequal")


def planted(kind: str, rows: int, columns: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    strengths = np.geomspace(10, 0.8, rank) if kind == KINDS[2] else 1
    noise = np.geomspace(0.1, 1, columns) if kind in KINDS[1::2] else 0.5
    signal = rng.standard_normal((rows, rank)) * strengths @ rng.standard_normal((rank, columns))
    return signal + noise * rng.standard_normal((rows, columns))


def main() -> None:
    rng = np.random.default_rng(1)
    print("| Data |", " | ".join(f"`{rule}`" for rule in ranks.RULES), "|")
    print("|-|" + "-:|" * len(ranks.RULES))
    for kind in KINDS:
        hits: dict[str, list[bool]] = {rule: [] for rule in ranks.RULES}
        for (rows, columns, rank), scale, _ in product(SHAPES, (False, True), range(4)):
            rank *= kind != KINDS[3]
            model = gpusvd.pca(planted(kind, rows, columns, rank, rng), scale=scale)
            for rule in hits.keys() - {"mle"} if rows < columns else hits:
                hits[rule].append(counts.counted(model, rule) == rank)
        print(f"| {kind} |", " | ".join(f"{np.mean(h):.0%}" for h in hits.values()), "|")


if __name__ == "__main__":
    main()
