"""Where arrays live and what computes on them."""

from gpusvd.arrays import Array
from gpusvd.backends import cuda
from gpusvd.backends.base import Backend
from gpusvd.backends.block import Affine, Block
from gpusvd.backends.cpu import Cpu

__all__ = ["CPU", "Affine", "Backend", "Block", "home_of", "move", "named"]

CPU = Cpu()


def named(name: str, like: Array | None = None) -> Backend:
    """The backend "cpu" or "cuda"; the second on the device of `like`, if that has one."""
    return CPU if name == "cpu" else cuda.Cuda(like)


def home_of(array: Array) -> Backend:
    """The backend that holds an array."""
    return cuda.Cuda(array) if cuda.holds(array) else CPU


def move(array: Array, target: Backend) -> Array:
    """The array on `target`, which is the array itself if it is there already."""
    home = home_of(array)
    return array if home.place == target.place else target.put(home.get(array))
