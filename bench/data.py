"""The benchmarks' inputs."""

import gzip
import os
from pathlib import Path

import numpy as np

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
