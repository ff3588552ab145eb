"""Where arrays live and what computes on them."""

from gpusvd.arrays import Array
from gpusvd.backends import cuda, exchange
from gpusvd.backends.base import Backend
from gpusvd.backends.block import Affine, Block
from gpusvd.backends.cpu import Cpu

__all__ = ["CPU", "Affine", "Backend", "Block", "home_of", "move"]

CPU = Cpu()


def home_of(array: Array) -> Backend:
    """The backend that holds an array."""
    card = cuda.card_of(array)
    return CPU if card is None else cuda.Cuda(card)


def move(array: Array, target: Backend) -> Array:
    """An array of any library on `target`. It is not copied if it is there already."""
    array = exchange.native(array)
    home = home_of(array)
    return array if home.place == target.place else target.put(home.get(array))
