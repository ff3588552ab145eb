"""What a backend offers the solvers, with the work on one block written over GEMM."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np

from gpusvd.arrays import Array, DType, adjoint, real_type, squared, wide_type
from gpusvd.backends import sums
from gpusvd.backends.block import Block
from gpusvd_kernels import pool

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
    #: How much of a matrix in other memory may stay here between passes.
    kept_bytes: float = math.inf
    #: Whether work is queued, so that reading a result on the host leaves the backend idle.
    queues_work = False
    #: How many vectors a product with a small matrix takes before arithmetic sets its time.
    width = 8
    #: Above this size, products and `eigh` reduce a matrix far sooner than `svd` can.
    largest_core: float = math.inf

    @abstractmethod
    def session(self, shape: tuple[int, ...]) -> AbstractContextManager[Any]:
        """The context in which to work on an array of this shape."""

    def own_threads(self) -> AbstractContextManager[Any]:
        """Within a session: the context in which `@` uses the array library's own threads."""
        return nullcontext()

    def within(self, budget: int | None) -> Backend:
        """The backend with slabs that suit a budget and the free memory, for work with no plan."""
        return self

    def current(self) -> AbstractContextManager[Any]:
        """The least context in which its arrays can be computed with."""
        return nullcontext()

    @abstractmethod
    def put(self, host: Array) -> Array:
        """A NumPy array as an array of this backend."""

    @abstractmethod
    def get(self, array: Array) -> Array:
        """An array of this backend as a NumPy array."""

    def stream(self, host: Array) -> Iterator[tuple[slice, Array]]:
        """A NumPy array in blocks of rows. Each is valid until the next is asked for."""
        yield slice(0, len(host)), self.put(host)

    def working_type(self, dtype: DType) -> DType:
        """The type in which products are as exact as `dtype` promises."""
        return dtype

    @abstractmethod
    def svd(self, a: Array, *, full: bool = False, vectors: bool = True, driver: int = 0) -> Any:
        """(U, S, Vh), or S alone, of a matrix or a stack."""

    @abstractmethod
    def eigh(self, a: Array, *, vectors: bool = True, driver: int = 0) -> Any:
        """(w, V), or w alone, in ascending order, of a Hermitian matrix or a stack."""

    @abstractmethod
    def invert_upper(self, r: Array) -> Array:
        """The inverse of an upper triangular matrix."""

    @abstractmethod
    def solve_upper(self, r: Array, b: Array) -> Array:
        """The x with r·x = b, for upper triangular r."""

    @abstractmethod
    def eig(self, a: Array, *, vectors: bool = True) -> Any:
        """(w, V), or w alone, of a square matrix or a stack. They may be complex."""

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

    def unchecked_cholesky(self, a: Array) -> Array:
        """`cholesky`, except that a backend that queues work gives garbage rather than wait."""
        return self.cholesky(a)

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
        if a.ndim > 2 or (len(a) <= 1024 and a.size * b.shape[1] < THREADED_WORK // 4):
            return sums.inner(a.astype(dtype, copy=False), b.astype(dtype, copy=False))
        return Backend.adjoint_times(self, Block(a, dtype), b)

    def threads(self, block: Block, width: int) -> int:
        """How many host threads should share a block's product with `width` vectors."""
        return 1

    def stack_threads(self, shape: tuple[int, ...]) -> int:
        """How many host threads should share the factorizations of a stack."""
        return 1

    def members_at_once(self, member_bytes: int, results: int) -> int:
        """How many members of a stack to factorize in one call, if each gives so many numbers."""
        return max(1, self.slab_bytes // member_bytes)

    def dense(self, block: Block) -> Array:
        """A block as an array, which is its own data if there is nothing to apply."""
        return block.dense()

    def moments(self, block: Block) -> Moments:
        """Each column's sum, sum of squared magnitudes, and largest magnitude or a bound on it.

        With roots, the first is weighted by their squares, as the second is.
        """
        # Then no square overflows or underflows.
        in_range = block.data.itemsize < 8 and block.roots is None

        def work(x: Array, rows: slice) -> Moments:
            squares = sums.column_sums(squared(x))
            # Looking at the squares first would leave a card idle.
            is_bound = in_range or (
                not self.queues_work and 1e-200 < squares.min() <= squares.max() < 1e200
            )
            peaks = squares**0.5 if is_bound else abs(x).max(axis=0)
            terms = x if block.roots is None else x * block.roots[rows]
            return sums.column_sums(terms), squares, peaks

        block = block._replace(dtype=wide_type(block.dtype))
        return self.fold(block, work, self.merge_moments, 1)

    def row_squares(self, block: Block) -> Array:
        """The squared norm of each row of a dense block."""
        parts = self.fold(block, lambda x, _: [self._row_squares(x)], operator.iadd, 0)
        return self.xp.concatenate(parts)

    def merge_moments(self, a: Moments, b: Moments) -> Moments:
        """The `moments` of two blocks together."""
        return a[0] + b[0], a[1] + b[1], self.xp.maximum(a[2], b[2])

    def gram(self, block: Block, probes: Array | None = None) -> tuple[Array, Array]:
        """AᴴA, and Aᴴ·[A·probes, 1] computed in double precision throughout.

        The second is meaningless without probes. The block's roots, if any, replace the ones.
        """
        wide, xp = wide_type(block.dtype), self.xp

        def work(x: Array, rows: slice) -> tuple[Array, Array]:
            gram = self._slab_gram(block, x).astype(wide, copy=False)
            if probes is None:
                return gram, 0
            x = x.astype(wide, copy=False)
            ones = xp.ones((len(x), 1)) if block.roots is None else block.roots[rows]
            images = xp.concatenate([x @ probes, ones.astype(wide, copy=False)], axis=1)
            return gram, adjoint(self._slab_inner(images, x))

        return self.fold(block, work, add_pairs, block.data.shape[1])

    def times(self, block: Block, right: Array, out: Array | None = None) -> Array:
        """A·right in the block's type. `out` may be the block's own data."""
        right = right.astype(block.dtype, copy=False)
        shape = (len(block.data), right.shape[1])
        result = self.xp.empty(shape, block.dtype) if out is None else out

        def work(x: Array, rows: slice) -> None:
            self.xp.matmul(x, right, out=result[rows])

        def work_in_place(x: Array, rows: slice) -> None:
            result[rows] = x @ right

        self.fold(block, work if out is None else work_in_place, lambda *_: None, shape[1])
        return result

    def adjoint_times(self, block: Block, left: Array) -> Array:
        """Aᴴ·left."""
        wide = wide_type(block.dtype)

        def work(x: Array, rows: slice) -> Array:
            part = left[rows].astype(x.dtype, copy=False)
            return self._slab_inner(part, x).astype(wide, copy=False)

        return adjoint(self.fold(block, work, operator.iadd, left.shape[1]))

    def normal_times(self, block: Block, right: Array, product: Array | None = None) -> Array:
        """Aᴴ·(A·right), reading the block once. A dense block's A·right goes into `product`."""
        right, wide = right.astype(block.dtype, copy=False), wide_type(block.dtype)

        def work(x: Array, rows: slice) -> Array:
            images = x @ right
            if product is not None:
                product[rows] = images
            return self._slab_inner(images, x).astype(wide, copy=False)

        return adjoint(self.fold(block, work, operator.iadd, right.shape[1]))

    def triangular(self, block: Block) -> Array:
        """The R of the block's QR factorization, in double precision."""
        block = block._replace(dtype=wide_type(block.dtype))
        width = block.data.shape[1]

        def work(x: Array, _: slice) -> Array:
            return self.qr(sums.stirred(self.xp, x), "r")

        return self.fold(block, work, self.merge_triangular, width)

    def merge_triangular(self, a: Array, b: Array) -> Array:
        """The `triangular` factor of two blocks together. `b` may have one more row on top."""
        return self.qr(self.xp.concatenate([a, b]), "r")

    def fold[Result](
        self,
        block: Block,
        work: Callable[[Array, slice], Result],
        merge: Callable[[Result, Result], Result],
        width: int,
    ) -> Result:
        """Merge `work(centred rows, their slice)`, a product with `width` vectors, over slabs."""

        def on_slab(start: int, stop: int) -> Result:
            part = block.rows(slice(start, stop))
            x = self.dense(part)
            if part.roots is not None:
                x = x * part.roots.astype(real_type(x.dtype), copy=False)
            return work(x, slice(start, stop))

        slab, threads = self._slab_rows(block, width), self.threads(block, width)
        return pool.fold(on_slab, merge, len(block.data), slab, threads)

    def _slab_rows(self, block: Block, width: int) -> int:
        fit = self.slab_bytes // (max(block.data.shape[1], 1) * block.dtype.itemsize)
        fit = fit - fit % sums.RUN or fit
        # Each slab also reads or writes a columns×width matrix, so it needs enough rows to pay.
        return int(max(min(fit, MOST_SLAB_ROWS), min(4 * width, 2048), 16 if width else 1))

    def _row_squares(self, x: Array) -> Array:
        return squared(x).sum(axis=1)

    def _slab_gram(self, block: Block, x: Array) -> Array:
        return self._slab_inner(x, x)

    def _slab_inner(self, a: Array, b: Array) -> Array:
        return sums.inner(a, b)


def add_pairs(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    """The `gram` results of two blocks together. Overwrites the first."""
    gram = a[0]
    gram += b[0]
    return gram, a[1] + b[1]
