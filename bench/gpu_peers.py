"""What people run on a GPU today. Each peer takes a CuPy matrix and gives (U or None, S, Vh)."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpusvd.arrays import Array
from gpusvd.comparison import peers
from gpusvd.comparison.peers import Factors

Peer = Callable[[Array], Factors]


def thin_svd() -> dict[str, Peer]:
    return {"CuPy": peers.cupy_svd, "PyTorch": peers.torch_svd}


def leading(k: int, center: bool) -> dict[str, Peer]:
    """Those that miss the contract are left out later, so the inexact ones come in strengths."""
    found: dict[str, Callable[..., Factors]] = {
        "CuPy covariance": lambda a, **work: peers.cupy_covariance(_dense(a), **work),
        "CuPy svd": lambda a, **work: peers.cupy_svd(_dense(a), **work),
        "CuPy svds": cupy_svds,
    }
    for rounds in (4, 8, 16, 48):
        found[f"PyTorch lowrank, {rounds} rounds"] = partial(torch_lowrank, rounds=rounds)
    return {name: partial(peer, k=k, center=center) for name, peer in found.items()}


def cupy_svds(a: Array, k: int, center: bool) -> Factors:
    from cupyx.scipy.sparse import linalg

    return by_svds(linalg, a, k, center)


def by_svds(linalg: Any, a: Array, k: int, center: bool) -> Factors:
    """`linalg` is CuPy's `sparse.linalg`, or SciPy's, which has the same functions."""
    if center:
        x, mean = a, a.sum(axis=0).reshape(-1) / a.shape[0]

        def forward(v: Array) -> Array:
            return x @ v - mean @ v

        def backward(u: Array) -> Array:
            return x.T @ u - (mean[:, None] * u.sum(axis=0)).reshape(-1, *u.shape[1:])

        a = linalg.LinearOperator(
            x.shape, forward, rmatvec=backward, matmat=forward, rmatmat=backward, dtype=x.dtype
        )
    u, s, vh = linalg.svds(a, k=k)
    return u[:, ::-1], s[::-1], vh[::-1]


def torch_lowrank(a: Array, k: int, center: bool, rounds: int) -> Factors:
    import torch

    if hasattr(a, "nnz"):
        parts = map(torch.from_dlpack, (a.indptr, a.indices, a.data))
        a = torch.sparse_csr_tensor(*parts, size=a.shape, check_invariants=False).to_sparse_coo()
    return peers.torch_lowrank(a, k, center, rounds)


def _dense(a: Array) -> Array:
    return a.toarray() if hasattr(a, "nnz") else a
