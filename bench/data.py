"""The benchmarks' inputs."""

import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from gpusvd.arrays import Array
from gpusvd.comparison import matrices


def mixed_features(shape: tuple[int, int], decay: float, dtype: str = "float64") -> Array:
    """Normal samples of correlated features, whose i-th singular value falls as i**-decay."""
    rows, columns = shape
    samples = np.random.default_rng(1).standard_normal((rows, columns), dtype=np.dtype(dtype).type)
    if decay == 0:
        return samples
    values = np.arange(1.0, columns + 1) ** -decay
    return samples @ matrices.with_singular_values((columns, columns), values, dtype)


def fashion_mnist() -> Array | None:
    """The 70,000 images as rows of 784 bytes, or None if they are not installed."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    files = [folder / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
    if not all(file.exists() for file in files):
        return None
    parts = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=16) for f in files]
    return np.concatenate(parts).reshape(-1, 784)


def sparse_counts(shape: tuple[int, int], entries: int, topics: int = 60) -> Any:
    """log(1 + counts) in float32 CSR, like words in documents or genes in cells.

    Each row draws from a common, long-tailed distribution of columns and from its topic's own.
    """
    (rows, columns), rng = shape, np.random.default_rng(2)
    common = rng.permutation(1 / (np.arange(columns) + 50))
    members = rng.choice(topics, rows, p=rng.dirichlet(np.full(topics, 3)))
    lengths = rng.poisson(entries / rows * rng.lognormal(0, 0.4, rows))
    parts = []
    for topic in range(topics):
        weights = common * rng.lognormal(0, 1, columns)
        places = np.repeat(np.flatnonzero(members == topic), lengths[members == topic])
        parts.append((places, rng.choice(columns, len(places), p=weights / weights.sum())))
    i, j = (np.concatenate(axis).astype(np.int32) for axis in zip(*parts, strict=True))
    return scipy.sparse.coo_array((np.ones(len(i), np.float32), (i, j)), shape).tocsr().log1p()
