"""A SciPy `LinearOperator`: a matrix that can only be multiplied."""

import sys
from typing import Any

import numpy as np

from gpusvd.arrays import Array, DType, conjugate
from gpusvd.errors import InputError
from gpusvd_kernels import blas


def is_operator(a: object) -> bool:
    """Whether this is a SciPy `LinearOperator`. Does not import SciPy."""
    module = sys.modules.get("scipy.sparse.linalg")
    return module is not None and isinstance(a, module.LinearOperator)


class Implicit:
    """An operator, or its transpose, with an array's shape and type."""

    ndim = 2

    def __init__(self, operator: Any, flipped: bool = False) -> None:
        self.operator, self.flipped = operator, flipped
        self.shape: tuple[int, int] = operator.shape[::-1] if flipped else operator.shape
        self.dtype: DType = np.dtype(operator.dtype)
        self.itemsize, self.size = self.dtype.itemsize, self.shape[0] * self.shape[1]
        self._takes_blocks: dict[bool, bool] = {}

    @property
    def T(self) -> Implicit:
        """The transpose."""
        return Implicit(self.operator, not self.flipped)

    def times(self, vectors: Array, adjoint: bool = False) -> Array:
        """A·vectors or Aᴴ·vectors, in the vectors' type."""
        vectors = conjugate(vectors) if self.flipped else vectors
        with blas.single_thread(held=False):
            product = self._apply(vectors, adjoint != self.flipped)
        if product.dtype.kind == "c" and vectors.dtype.kind != "c":
            raise InputError(f"the operator's dtype is {self.dtype}, but its products are complex")
        if not np.isfinite(product).all():
            raise InputError("the operator gave NaN or infinity")
        return (conjugate(product) if self.flipped else product).astype(vectors.dtype)

    def _apply(self, vectors: Array, backward: bool) -> Array:
        a = self.operator
        one, block = (a.rmatvec, a.rmatmat) if backward else (a.matvec, a.matmat)
        if self._takes_blocks.get(backward):
            return np.asarray(block(vectors.copy()))
        try:
            # It may overwrite its argument, or return the same buffer every time.
            product = np.column_stack([np.array(one(vector.copy())) for vector in vectors.T])
        except NotImplementedError as error:
            raise InputError("an SVD needs the operator's rmatvec as well as its matvec") from error
        if backward not in self._takes_blocks and vectors.shape[1] > 1:
            self._takes_blocks[backward] = _agrees(block, vectors, product)
        return product


def _agrees(block: Any, vectors: Array, product: Array) -> bool:
    """Many a `matvec` is right only for flat vectors, while SciPy's `matmat` gives it columns."""
    try:
        return bool(abs(block(vectors.copy()) - product).max() <= 1e-4 * abs(product).max())
    except ValueError, TypeError, IndexError:
        return False
