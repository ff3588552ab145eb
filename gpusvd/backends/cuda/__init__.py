"""The CUDA backend, over CuPy. No other package imports it, and this one only when it is used."""

from gpusvd.backends.cuda.backend import Cuda
from gpusvd.backends.cuda.cards import INSTALL, Card, card_count, card_of, why_unavailable
from gpusvd.backends.cuda.cusolver import eigh_is_reliable, svd_is_reliable
from gpusvd.backends.cuda.memory import Room
from gpusvd.backends.cuda.sparse import DeviceSparse, is_device_sparse

__all__ = [
    "INSTALL",
    "Card",
    "Cuda",
    "DeviceSparse",
    "Room",
    "card_count",
    "card_of",
    "eigh_is_reliable",
    "is_device_sparse",
    "svd_is_reliable",
    "why_unavailable",
]
