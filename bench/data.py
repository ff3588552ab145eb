"""The benchmarks' inputs. Cases that follow each other share theirs, so none may write to it."""

import gzip
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from bench.case import Unavailable
from gpusvd.arrays import Array
from gpusvd.comparison import matrices


@lru_cache(1)
def mixed_features(shape: tuple[int, int], decay: float, dtype: str = "float64") -> Array:
    """Normal samples of correlated features, whose i-th singular value falls as i**-decay."""
    rows, columns = shape
    samples = np.random.default_rng(1).standard_normal((rows, columns), dtype=np.dtype(dtype).type)
    if decay == 0:
        return samples
    values = np.arange(1.0, columns + 1) ** -decay
    return samples @ matrices.with_singular_values((columns, columns), values, dtype)


@lru_cache(1)
def with_spectrum(shape: tuple[int, int], spectrum: str) -> Array:
    return matrices.generated(shape, spectrum, "float64")


@lru_cache(1)
def symmetric(size: int, spectrum: str) -> Array:
    if spectrum == "gaussian":
        noise = matrices.gaussian((size, size), "float64")
        return noise + noise.T
    return matrices.with_eigenvalues(matrices.spectrum(spectrum, size), "float64")


@lru_cache(1)
def gpt2_embedding() -> Array:
    """GPT-2's 50,257 token vectors, of 768 float32 each. The model's file is 548 MB."""
    try:
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open

        path = hf_hub_download("openai-community/gpt2", "model.safetensors")
    except (ImportError, OSError) as error:
        raise Unavailable(f"GPT-2 needs the bench extra and a network: {error}") from error
    with safe_open(path, "numpy") as weights:
        return weights.get_tensor("wte.weight")


@lru_cache(1)
def fashion_mnist() -> Array:
    """The 70,000 images as rows of 784 bytes."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    files = [folder / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
    if not all(file.exists() for file in files):
        raise Unavailable("install Debian's dataset-fashion-mnist, or set FASHION_MNIST")
    parts = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=16) for f in files]
    return np.concatenate(parts).reshape(-1, 784)


@lru_cache(1)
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
