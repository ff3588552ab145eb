"""What a backend offers the solvers, with the work on one block written over GEMM."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal, TypeVar

import numpy as np

from gpusvd.arrays import Array, DType, adjoint, squared, wide_type
from gpusvd.backends import sums
from gpusvd.backends.block import Block
from gpusvd_kernels import pool

Result = TypeVar("Result")
Moments = tuple[Array, Array, Array]

# Sums over more rows than this are continued in double precision.
MOST_SLAB_ROWS = 1 << 14
# Multiplications below which a product takes less time than waking a thread.
THREADED_WORK = 1 << 23


class Backend(ABC):
    """An array module, a few factorizations, transfers, and the work on one block.

    Sums over a block's rows come back in double precision, whatever the block's type.
    """

    name: str
    #: Names the memory that the arrays are in.
    place: str
    xp: Any
    #: What a factorization or an allocation raises when it fails.
    failures: tuple[type[Exception], ...] = (np.linalg.LinAlgError, MemoryError)
    #: How many different drivers `svd` and `eigh` can try.
    drivers = 1
    #: The size of the temporary arrays in which a block is centred.
    slab_bytes: int

    @abstractmethod
    def session(self, shape: tuple[int, ...]) -> AbstractContextManager[Any]:
        """The context in which to work on an array of this shape."""

    @abstractmethod
    def put(self, host: Array) -> Array:
        """A NumPy array as an array of this backend."""

    @abstractmethod
    def get(self, array: Array) -> Array:
        """An array of this backend as a NumPy array."""

    @abstractmethod
    def krylov_width(self, dtype: DType) -> int:
        """How many vectors a pass can multiply before arithmetic, not reading, sets its time."""

    @abstractmethod
    def svd(self, a: Array, *, full: bool = False, vectors: bool = True, driver: int = 0) -> Any:
        """(U, S, Vh), or S alone, of a matrix or a stack."""

    @abstractmethod
    def eigh(self, a: Array, *, vectors: bool = True, driver: int = 0) -> Any:
        """(w, V), or w alone, in ascending order, of a Hermitian matrix or a stack."""

    @abstractmethod
    def invert_upper(self, r: Array) -> Array:
        """The inverse of an upper triangular matrix."""

    def largest_eigh(self, a: Array, count: int) -> tuple[Array, Array]:
        """The last `count` pairs of `eigh`."""
        values, vectors = self.eigh(a)
        return values[-count:], vectors[:, -count:]

    def qr(self, a: Array, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
        """Householder QR, as `numpy.linalg.qr`."""
        return self.xp.linalg.qr(a, mode=mode)

    def complete(self, basis: Array) -> Array:
        """A unitary matrix that starts with these orthonormal columns."""
        if len(basis) == basis.shape[1]:
            return basis
        whole, _ = self.qr(basis, "complete")
        whole[:, : basis.shape[1]] = basis
        return whole

    def polish(self, basis: Array) -> Array:
        """Take one Newton step towards orthonormal columns, in place."""
        step = 1.5 * self.xp.eye(basis.shape[1]) - 0.5 * self.inner(basis, basis, exact=True)
        return self.times(Block.of(basis), step, out=basis)

    def cholesky(self, a: Array) -> Array:
        """The upper triangular R with RᴴR = a. Raises `LinAlgError` if there is none."""
        return adjoint(self.xp.linalg.cholesky(a))

    def random(self, rng: np.random.Generator, shape: tuple[int, int], dtype: DType) -> Array:
        """Real standard normal numbers: the same on every backend, and exact in every dtype."""
        return self.put(rng.standard_normal(shape, dtype=np.float32).astype(dtype, copy=False))

    def sum_squares(self, a: Array) -> Array:
        """The squared Frobenius norm of a matrix, or of each in a stack."""
        return squared(a).sum(axis=(-2, -1), dtype=np.float64)

    def matmul(self, a: Array, b: Array) -> Array:
        """a·b, for matrices or stacks that may be large."""
        return a @ b

    def inner(self, a: Array, b: Array, exact: bool = False) -> Array:
        """aᴴ·b, for matrices or stacks that may be tall. `exact` multiplies in double precision."""
        dtype = wide_type(a.dtype) if exact else np.result_type(a.dtype, b.dtype)
        if a.ndim > 2 or (len(a) <= 1024 and a.size * b.shape[1] < THREADED_WORK):
            return sums.inner(a.astype(dtype, copy=False), b.astype(dtype, copy=False))
        return Backend.adjoint_times(self, Block(a, dtype), b)

    def threads(self, block: Block, width: int) -> int:
        """How many host threads should share a block's product with `width` vectors."""
        return 1

    def stack_threads(self, shape: tuple[int, ...]) -> int:
        """How many host threads should share the factorizations of a stack."""
        return 1

    def moments(self, block: Block) -> Moments:
        """Each column's sum, sum of squared magnitudes, and largest magnitude."""

        def work(x: Array, _: slice) -> Moments:
            return sums.column_sums(x), sums.column_sums(squared(x)), abs(x).max(axis=0)

        block = block._replace(dtype=wide_type(block.dtype))
        return self._fold(block, work, self.merge_moments, 1)

    def merge_moments(self, a: Moments, b: Moments) -> Moments:
        """The `moments` of two blocks together."""
        return a[0] + b[0], a[1] + b[1], self.xp.maximum(a[2], b[2])

    def gram(self, block: Block, probes: Array | None = None) -> tuple[Array, Array]:
        """AᴴA, and Aᴴ·[A·probes, 1] computed in double precision throughout.

        The second is meaningless without probes.
        """
        wide, xp = wide_type(block.dtype), self.xp

        def work(x: Array, _: slice) -> tuple[Array, Array]:
            gram = sums.inner(x, x).astype(wide, copy=False)
            if probes is None:
                return gram, 0
            x = x.astype(wide, copy=False)
            images = xp.concatenate([x @ probes, xp.ones((len(x), 1), wide)], axis=1)
            return gram, adjoint(sums.inner(images, x))

        return self._fold(block, work, add_pairs, block.data.shape[1])

    def times(self, block: Block, right: Array, out: Array | None = None) -> Array:
        """A·right in the block's type. `out` may be the block's own data."""
        right = right.astype(block.dtype, copy=False)
        shape = (len(block.data), right.shape[1])
        result = self.xp.empty(shape, block.dtype) if out is None else out

        def work(x: Array, rows: slice) -> None:
            self.xp.matmul(x, right, out=result[rows])

        def work_in_place(x: Array, rows: slice) -> None:
            result[rows] = x @ right

        self._fold(block, work if out is None else work_in_place, lambda *_: None, shape[1])
        return result

    def adjoint_times(self, block: Block, left: Array) -> Array:
        """Aᴴ·left."""
        wide = wide_type(block.dtype)

        def work(x: Array, rows: slice) -> Array:
            return sums.inner(left[rows].astype(x.dtype, copy=False), x).astype(wide, copy=False)

        return adjoint(self._fold(block, work, operator.iadd, left.shape[1]))

    def normal_times(self, block: Block, right: Array) -> Array:
        """Aᴴ·(A·right), reading the block once."""
        right, wide = right.astype(block.dtype, copy=False), wide_type(block.dtype)

        def work(x: Array, _: slice) -> Array:
            return sums.inner(x @ right, x).astype(wide, copy=False)

        return adjoint(self._fold(block, work, operator.iadd, right.shape[1]))

    def triangular(self, block: Block) -> Array:
        """The R of the block's QR factorization, in double precision."""
        block = block._replace(dtype=wide_type(block.dtype))
        width = block.data.shape[1]
        return self._fold(block, lambda x, _: self.qr(x, "r"), self.merge_triangular, width)

    def merge_triangular(self, a: Array, b: Array) -> Array:
        """The `triangular` factor of two blocks together."""
        return self.qr(self.xp.concatenate([a, b]), "r")

    def _fold(
        self,
        block: Block,
        work: Callable[[Array, slice], Result],
        merge: Callable[[Result, Result], Result],
        width: int,
    ) -> Result:
        """Merge `work(centred rows, their slice)`, a product with `width` vectors, over slabs."""
        rows, columns = block.data.shape
        fit = self.slab_bytes // (max(columns, 1) * block.dtype.itemsize)
        # Each slab also reads or writes a columns×width matrix, so it needs enough rows to pay.
        slab = max(min(fit, MOST_SLAB_ROWS), min(4 * width, 2048), 16)

        def on_slab(start: int, stop: int) -> Result:
            return work(block.rows(slice(start, stop)).dense(), slice(start, stop))

        return pool.fold(on_slab, merge, rows, slab, self.threads(block, width))


def add_pairs(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    """The `gram` results of two blocks together. Overwrites the first."""
    gram = a[0]
    gram += b[0]
    return gram, a[1] + b[1]
