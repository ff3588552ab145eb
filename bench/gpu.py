"""The GPU cases. Each is a group of its own, so that it can run in a process of its own."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

import gpusvd
from bench import data, gpu_peers
from bench.case import FLOATS, Case, label
from gpusvd.arrays import Array
from gpusvd.backends import CPU, cuda, move
from gpusvd.comparison.accuracy import Errors, centred_operator, full_errors, leading_errors

K = 50
LINK_BUFFER_BYTES = 1 << 28


def _on_host(errors: Callable[..., Errors]) -> Callable[[Any], Errors]:
    def host_errors(result: Any) -> Errors:
        if isinstance(result, gpusvd.PCAModel):
            result = (None, result.singular_values, result.components)
        return errors(*(None if part is None else move(part, CPU) for part in result))

    return host_errors


def _on_card(
    a: Array,
    note: str,
    ours: Callable[[Array], Any],
    peers: dict[str, gpu_peers.Peer],
    errors: Callable[..., Errors],
    only_accurate: bool = False,
) -> Case:
    """A case whose input is on the card already."""
    from cupyx.scipy.sparse import csr_matrix

    backend = cuda.Cuda()
    there = backend.put(a) if isinstance(a, np.ndarray) else csr_matrix(a)
    calls = {name: partial(peer, there) for name, peer in peers.items()}
    rules = (backend.device.synchronize, True, only_accurate)
    return Case(label(a, note), 2, partial(ours, there), calls, _on_host(errors), *rules)


def thin_svd(shape: tuple[int, int], dtype: str, shrink: int) -> Iterator[Case]:
    a = data.mixed_features((shape[0] // shrink, shape[1] // shrink), 0, dtype)
    ours = partial(gpusvd.svd, full_matrices=False)
    yield _on_card(a, "thin SVD", ours, gpu_peers.thin_svd(), partial(full_errors, a))


def leading(storage: str, center: bool, shrink: int) -> Iterator[Case]:
    shape = (200_000 // shrink**2, 4_000 // shrink)
    if storage == "dense":
        a = data.mixed_features(shape, 1, "float32")
    else:
        a = data.sparse_counts(shape, shape[0] * shape[1] // 40, 20)
    exact = cache(lambda: centred_operator(a) if center else a.astype(np.float64))

    def errors(u: Array, s: Array, vh: Array) -> Errors:
        return leading_errors(exact(), None if center else u, s, vh)

    ours, note = partial(gpusvd.pca if center else gpusvd.svd, k=K), "PCA " * center + f"k={K}"
    yield _on_card(a, f"{storage}, {note}", ours, gpu_peers.leading(K, center), errors, True)


def streamed(shrink: int) -> Iterator[Case]:
    """Its peer only copies as many bytes from pinned memory: the ratio is a share of the link."""
    import cupy
    import cupyx

    # Drawing all the rows would take longer than everything else.
    x = np.tile(data.mixed_features((500_000 // shrink**2, 256), 0.5, "float32"), (20, 1))
    size = min(LINK_BUFFER_BYTES, x.nbytes)
    pinned, target = cupyx.empty_pinned(size, np.uint8), cupy.empty(size, np.uint8)

    def link() -> None:
        for start in range(0, x.nbytes, size):
            target[: x.nbytes - start].set(pinned[: x.nbytes - start])

    def errors(model: Any) -> Errors:
        if model is None:
            return Errors(0, 0, 0)
        return leading_errors(centred_operator(x), None, model.singular_values, model.components)

    ours = partial(gpusvd.pca, x, 10, backend="cuda", memory=2e9 / shrink**1.7)
    name, finish = label(x, "on the host, PCA k=10, 2 GB budget"), cupy.cuda.Device().synchronize
    yield Case(name, 0.6, ours, {"the link": link}, errors, finish)


GROUPS: dict[str, Callable[[int], Iterator[Case]]] = {
    "gpu-streamed": streamed,
    **{
        f"gpu-{storage}-{task}": partial(leading, storage, task == "pca")
        for storage in ("dense", "sparse")
        for task in ("top", "pca")
    },
    **{
        f"gpu-{name}-{dtype}": partial(thin_svd, shape, dtype)
        for name, shape in (("thin", (100_000, 1_000)), ("square", (8_192, 8_192)))
        for dtype in FLOATS
    },
}
