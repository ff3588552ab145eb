"""The CPU backend: LAPACK, and compiled kernels for large real blocks, dense or sparse."""

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpusvd.arrays import Array, DType, conjugate, lies_by_columns, real_type
from gpusvd.backends import completion, lapack, sparse_gram, sparse_moments, sparse_products, sums
from gpusvd.backends.base import THREADED_WORK, Backend, Moments, add_pairs
from gpusvd.backends.block import Block
from gpusvd.backends.sparse import Sparse
from gpusvd_kernels import blas, pool

if TYPE_CHECKING:
    from gpusvd_kernels.source import Source

# Smaller matrices go to BLAS, so that a small job never waits for Numba to load or compile.
KERNEL_ENTRIES = 1 << 21
# A block with fewer rows would be smaller than the kernels' buffers, which no budget expects.
BUFFER_ROWS = 256
# From this many vectors on, BLAS is as fast as the kernels unless the block must be converted.
BLAS_WIDTH = 96
# Fewer columns than this fill too little of a vector.
NARROW = 8
# Vectors longer than this leave the cache, so a product reads them once and the matrix by columns.
LONG_ROW = 1 << 14
# A wide block's moments are taken for so many columns at a time, which keeps the buffers small.
STRIP = 2048
# Sums of equal terms over more rows than this lose more digits than a check can spare.
LONG_SLAB = 2048
# The fused pass packs a piece of every contiguous column, and for so many that leaves the cache.
MANY_COLUMNS, TURNED_ROWS = 1000, 4096
# NumPy's LAPACK keeps the GIL in a call that gives no more numbers than this.
GIL_RESULTS = 500


class Cpu(Backend):
    """NumPy arrays. Work is shared out by the thread pool while BLAS is held to one thread."""

    name = place = "cpu"
    xp = np
    drivers = len(lapack.SVD_DRIVERS)
    slab_bytes = 1 << 19

    def session(self, shape: tuple[int, ...]) -> AbstractContextManager[Any]:
        # Overflow and NaN are looked for in the results, so NumPy's warnings would be noise.
        if lapack.work_of(shape) <= lapack.SMALL_WORK:
            return np.errstate(all="ignore")
        return _pooled_session()

    def own_threads(self) -> AbstractContextManager[Any]:
        return blas.single_thread(held=False)

    def put(self, host: Array) -> Array:
        return host

    def get(self, array: Array) -> Array:
        return array

    def svd(self, a: Array, *, full: bool = False, vectors: bool = True, driver: int = 0) -> Any:
        if not (full and vectors and driver == 0 and completion.pays(a.shape)):
            return lapack.svd(a, full, vectors, driver)
        left, values, rows = lapack.svd(a, False, True, driver)
        return self.complete(left), values, self.complete(rows.T).T

    def complete(self, basis: Array) -> Array:
        if len(basis) < completion.LEAST_ROWS or len(basis) == basis.shape[1]:
            return super().complete(basis)
        return completion.complete(self, basis)

    def eigh(self, a: Array, *, vectors: bool = True, driver: int = 0) -> Any:
        return lapack.eigh(a, vectors, driver)

    def eig(self, a: Array, *, vectors: bool = True) -> Any:
        return lapack.eig(a, vectors)

    def largest_eigh(self, a: Array, count: int) -> tuple[Array, Array]:
        return lapack.largest_eigh(a, count) or super().largest_eigh(a, count)

    def qr(self, a: Array, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
        return lapack.qr(a, mode)

    def cholesky(self, a: Array) -> Array:
        return lapack.cholesky(a)

    def invert_upper(self, r: Array) -> Array:
        return lapack.invert_upper(r)

    def solve_upper(self, r: Array, b: Array) -> Array:
        return lapack.solve_upper(r, b)

    def sum_squares(self, a: Array) -> Array:
        if a.size < 4096:
            return super().sum_squares(a)
        if a.dtype.kind == "c":
            a = a.mT if a.strides[-2] == a.itemsize else a
            is_flat = a.strides[-1] == a.itemsize
            return (
                self.sum_squares(a.view(real_type(a.dtype))) if is_flat else super().sum_squares(a)
            )
        if a.ndim == 2 and a.shape[1] < NARROW and a.flags.c_contiguous:  # short rows are slow
            flat, whole = a.ravel(), a.size - a.size % 256
            return self.sum_squares(flat[:whole].reshape(-1, 256)) + flat[whole:] @ flat[whole:]
        return np.einsum("...ij,...ij->...i", a, a).sum(axis=-1, dtype=np.float64)

    def matmul(self, a: Array, b: Array) -> Array:
        # With a few vectors, BLAS is twice as fast on slabs, which it does not copy first.
        if a.ndim > 2 or (a.size * b.shape[-1] < THREADED_WORK and a.nbytes < 4 * self.slab_bytes):
            return a @ b
        if a.shape[1] >= 16 * len(a):  # each thread would copy all of b

            def of_part(start: int, stop: int) -> Array:
                return a[:, start:stop] @ b[start:stop]

            return pool.fold(of_part, operator.iadd, len(b), len(b), pool.thread_count())
        return super().times(Block(a, np.result_type(a, b)), b)

    def inner(self, a: Array, b: Array, exact: bool = False) -> Array:
        has_spare_digits = exact and a.dtype == np.float32
        if has_spare_digits and a is b and a.ndim == 2 and a.nbytes <= 4 * self.slab_bytes:
            wide = a.astype(np.float64)  # so its sums may be long
            return wide.T @ wide
        return super().inner(a, b, exact)

    def threads(self, block: Block, width: int) -> int:
        # To read an entry takes about 8 multiplications' time, and to centre it too, 32.
        least = 8 if block.is_plain and width else 32
        return pool.thread_count() if block.data.size * max(width, least) >= THREADED_WORK else 1

    def stack_threads(self, shape: tuple[int, ...]) -> int:
        # Large members use BLAS's own threads.
        large = lapack.work_of(shape[-2:]) >= lapack.THREADED_WORK
        return 1 if large or lapack.work_of(shape) <= lapack.SMALL_WORK else pool.thread_count()

    def members_at_once(self, member_bytes: int, results: int) -> int:
        fitting = super().members_at_once(member_bytes, results)
        return max(fitting, min(8 * fitting, GIL_RESULTS // results + 1))

    def moments(self, block: Block) -> Moments:
        if isinstance(block.data, Sparse):
            return sparse_moments.moments(self, block)
        if not _suits_kernels(block):
            return super().moments(block)
        from gpusvd_kernels.moments import column_moments

        (rows, columns), dtype = block.data.shape, np.dtype(np.float64)
        if columns <= max(rows, STRIP):
            return column_moments(_source(block, dtype), pool.thread_count())

        def of_strip(start: int, stop: int) -> list[Moments]:
            strip = block._replace(roots=None).transposed().rows(slice(start, stop)).transposed()
            strip = strip._replace(roots=block.roots)
            return [column_moments(_source(strip, dtype), 1)]

        strips = pool.fold(of_strip, operator.iadd, columns, STRIP, pool.thread_count())
        totals, squares, peaks = map(np.concatenate, zip(*strips, strict=True))
        return totals, squares, peaks

    def gram(self, block: Block, probes: Array | None = None) -> tuple[Array, Array]:
        if isinstance(block.data, Sparse):
            return reduce(add_pairs, self._sparse_grams(block, probes))
        if not _suits_kernels(block):
            return super().gram(block, probes)
        from gpusvd_kernels.moments import gram

        dtype = np.dtype(np.float32) if block.holds_bytes else block.dtype
        return gram(_source(block, dtype), probes, pool.thread_count(), block.holds_bytes)

    def _sparse_grams(self, block: Block, probes: Array | None) -> Iterator[tuple[Array, Array]]:
        for piece in _pieces(block):
            for part in map(piece.rows, sparse_gram.parts(piece.data)):
                yield sparse_gram.gram(self, part, probes) or super().gram(part, probes)

    def times(self, block: Block, right: Array, out: Array | None = None) -> Array:
        if isinstance(block.data, Sparse):
            return sparse_products.times(self, block, right)
        is_narrow = block.is_plain and block.data.shape[1] < NARROW
        if out is not None or is_narrow or not _suits_kernels(block, right.shape[1]):
            return super().times(block, right, out)
        if len(right) > max(LONG_ROW, len(block.data)):
            return self.adjoint_times(block.transposed(), right).astype(block.dtype, order="C")
        from gpusvd_kernels.products import times

        return times(_source(block, block.dtype), right, pool.thread_count())

    def adjoint_times(self, block: Block, left: Array) -> Array:
        if isinstance(block.data, Sparse):
            return sparse_products.adjoint_times(self, block, left)
        if not _suits_kernels(block, left.shape[1]):
            return super().adjoint_times(block, left)
        from gpusvd_kernels.products import transpose_times

        return transpose_times(_source(block, block.dtype), left, pool.thread_count())

    def normal_times(self, block: Block, right: Array, product: Array | None = None) -> Array:
        if isinstance(block.data, Sparse):
            return sparse_products.normal_times(self, block, right)
        if not _suits_kernels(block, right.shape[1]):
            return super().normal_times(block, right, product)
        if block.data.shape[1] >= MANY_COLUMNS and lies_by_columns(block.data):
            return _normal_times_by_columns(block, right, product)
        from gpusvd_kernels.products import normal_times

        return normal_times(_source(block, block.dtype), right, pool.thread_count(), product)

    def triangular(self, block: Block) -> Array:
        if isinstance(block.data, Sparse):
            return reduce(self.merge_triangular, map(super().triangular, _pieces(block)))
        return super().triangular(block)

    def merge_triangular(self, a: Array, b: Array) -> Array:
        merged = lapack.merged_factor(a, b)
        return super().merge_triangular(a, b) if merged is None else merged

    def _slab_rows(self, block: Block, width: int) -> int:
        rows = super()._slab_rows(block, width)
        # A small matrix stays in the last cache anyway, and each slab makes the threads wait.
        is_small = block.data.size < KERNEL_ENTRIES and not (block.preceding or block.is_tight)
        fitting = 4 * self.slab_bytes // max(block.data.shape[1] * block.dtype.itemsize, 1)
        return (
            max(rows, min(fitting, LONG_SLAB) // sums.RUN * sums.RUN or fitting)
            if is_small
            else rows
        )

    def _slab_gram(self, block: Block, x: Array) -> Array:
        if x.dtype.kind != "c":
            return super()._slab_gram(block, x)
        # NumPy halves the work of a symmetric product only if it is real.
        parts = np.ascontiguousarray(x).view(real_type(x.dtype))
        both = sums.inner(parts, parts)
        return both[::2, ::2] + both[1::2, 1::2] + 1j * (both[::2, 1::2] - both[1::2, ::2])

    def _row_squares(self, x: Array) -> Array:
        return np.einsum("ij,ij->i", conjugate(x), x).real


def _normal_times_by_columns(block: Block, right: Array, product: Array | None) -> Array:
    """Two products with the transpose of each slab, which they read along its rows."""
    from gpusvd_kernels.products import times, transpose_times

    def work(start: int, stop: int) -> Array:
        turned = _source(block.rows(slice(start, stop)).transposed(), block.dtype)
        images = transpose_times(turned, right, 1)
        if product is not None:
            product[start:stop] = images
        return times(turned, images, 1).astype(np.float64, copy=False)

    return pool.fold(work, operator.iadd, len(block.data), TURNED_ROWS, pool.thread_count())


def _pieces(block: Block) -> Iterator[Block]:
    """A sparse block in parts that can be read as dense slabs."""
    for rows, piece in block.data.pieces():
        yield block.part(piece, rows)


@contextmanager
def _pooled_session() -> Iterator[None]:
    with np.errstate(all="ignore"), blas.single_thread():
        yield


def _suits_kernels(block: Block, width: int = 0) -> bool:
    data = block.data
    readable = data.dtype.isnative and data.flags.aligned
    is_ample = data.size >= KERNEL_ENTRIES // 16 and len(data) >= BUFFER_ROWS
    is_large = data.size + block.preceding * is_ample >= KERNEL_ENTRIES
    if not (is_large and readable and block.dtype.kind == "f" and width < BLAS_WIDTH):
        return False
    from gpusvd_kernels.jit import READS_HALVES

    return READS_HALVES or data.dtype != np.float16


def _source(block: Block, dtype: DType) -> Source:
    from gpusvd_kernels.source import describe

    return describe(block.data, dtype, block.affine and block.affine.terms(dtype), block.roots)
