"""What people run on a GPU today. Each peer takes a CuPy matrix and gives (U, S, Vh)."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpusvd.arrays import Array

Peer = Callable[[Array], Any]


def thin_svd() -> dict[str, Peer]:
    return {"CuPy": cupy_svd, "PyTorch": torch_svd}


def leading(k: int, center: bool) -> dict[str, Peer]:
    """Those that miss the contract are left out later, so the inexact ones come in strengths."""
    peers: dict[str, Callable[..., Any]] = {
        "CuPy covariance": cupy_covariance,
        "CuPy svds": cupy_svds,
        "CuPy svd": lambda a, k, center: _cut(cupy_svd(_dense(a, center)), k),
    }
    for rounds in (4, 8, 16, 48):
        peers[f"PyTorch lowrank, {rounds} rounds"] = partial(torch_lowrank, rounds=rounds)
    return {name: partial(peer, k=k, center=center) for name, peer in peers.items()}


def cupy_svd(a: Array) -> Any:
    import cupy

    return cupy.linalg.svd(a, full_matrices=False)


def cupy_covariance(a: Array, k: int, center: bool) -> Any:
    """As cuML's PCA does it."""
    import cupy

    a = _dense(a, center)
    squares, vectors = cupy.linalg.eigh(a.T @ a)
    values, right = squares[::-1][:k] ** 0.5, vectors[:, ::-1][:, :k]
    return None if center else a @ right / values, values, right.T


def cupy_svds(a: Array, k: int, center: bool) -> Any:
    from cupyx.scipy.sparse import linalg

    return by_svds(linalg, a, k, center)


def by_svds(linalg: Any, a: Array, k: int, center: bool) -> Any:
    """`linalg` is CuPy's `sparse.linalg`, or SciPy's, which has the same functions."""
    if center and hasattr(a, "nnz"):
        x, mean = a, a.sum(axis=0).reshape(-1) / a.shape[0]

        def forward(v: Array) -> Array:
            return x @ v - mean @ v

        def backward(u: Array) -> Array:
            return x.T @ u - (mean[:, None] * u.sum(axis=0)).reshape(-1, *u.shape[1:])

        a = linalg.LinearOperator(
            x.shape, forward, rmatvec=backward, matmat=forward, rmatmat=backward, dtype=x.dtype
        )
    elif center:
        a = _dense(a, center)
    u, s, vh = linalg.svds(a, k=k)
    return u[:, ::-1], s[::-1], vh[::-1]


def torch_svd(a: Array) -> Any:
    import torch

    return torch.linalg.svd(torch.from_dlpack(a), full_matrices=False)


def torch_lowrank(a: Array, k: int, center: bool, rounds: int) -> Any:
    import torch

    if hasattr(a, "nnz"):
        parts = map(torch.from_dlpack, (a.indptr, a.indices, a.data))
        x = torch.sparse_csr_tensor(*parts, size=a.shape, check_invariants=False).to_sparse_coo()
    else:
        x = torch.from_dlpack(a)
    u, s, v = torch.pca_lowrank(x, q=2 * k, center=center, niter=rounds)
    return _cut((u, s, v.T), k)


def _dense(a: Array, center: bool) -> Array:
    a = a.toarray() if hasattr(a, "nnz") else a
    return a - a.sum(axis=0) / len(a) if center else a


def _cut(factors: Any, k: int) -> Any:
    u, s, vh = factors
    return u[:, :k], s[:k], vh[:k]
