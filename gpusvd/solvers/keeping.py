"""Keep the A·Q that the fused passes form, so that A·V needs no pass of its own."""

from gpusvd.arrays import Array, adjoint, column_norms, epsilon
from gpusvd.backends import Block
from gpusvd.operands import Operand

# In units of ε: how far outside the kept Q a vector may lie.
STRAY = 4


class Keeper:
    """AᴴA as an operator, with room for this many columns of Q and A·Q. It lets go once full."""

    def __init__(self, operand: Operand, room: int) -> None:
        self.operand, self.used, xp = operand, 0, operand.backend.xp
        self.kept = [xp.empty((size, room), operand.dtype, order="F") for size in operand.shape]

    def normal_times(self, right: Array) -> Array:
        """AᴴA·right."""
        operand, stop = self.operand, self.used + right.shape[1]
        if not self.kept or stop > self.kept[0].shape[1]:
            self.kept = []
            return operand.normal_times(right)
        product = operand.backend.xp.empty((operand.shape[0], right.shape[1]), operand.dtype)
        images = operand.normal_times(right, product)
        for store, new in zip(self.kept, (product, right), strict=True):
            store[:, self.used : stop] = new
        self.used = stop
        return images

    def times(self, right: Array) -> Array:
        """A·right, once. It takes a pass if the iteration has restarted, or outgrown the room."""
        backend, kept, self.kept = self.operand.backend, self.kept, []
        if kept:
            products, basis = (store[:, : self.used] for store in kept)
            weights, strays = 0, right
            for _ in range(2):  # the basis is only nearly orthonormal
                weights += backend.matmul(adjoint(basis), strays)
                strays = right - backend.matmul(basis, weights)
            if (column_norms(strays) <= STRAY * epsilon(basis.dtype) * column_norms(right)).all():
                return backend.times(Block.of(products), weights)
            del products, basis, kept
        return self.operand.times(right)
