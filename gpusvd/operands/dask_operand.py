"""The passes over a Dask array. The solver runs here, and the work on each block where it lies."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpusvd.arrays import Array, DType
from gpusvd.backends import Affine, Backend, Block, home_of
from gpusvd.errors import InputError
from gpusvd.operands.chunked import Chunked, merged
from gpusvd.operands.inputs import as_input
from gpusvd.operands.operand import Operand
from gpusvd.operands.passes import Work
from gpusvd.operands.source import Source, spread_rows

SAMPLE_BLOCKS = 4


class DaskSource(Source):
    """Its blocks may be NumPy's, SciPy's or CuPy's. They are never fetched."""

    array: Chunked
    is_slow = True
    can_transpose = False

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        raise NotImplementedError("`DaskOperand` sends the work to the blocks")

    def sample(self, count: int) -> Array:
        from dask import compute, delayed

        parts = self.array.parts
        places = np.unique(np.linspace(0, len(parts) - 1, SAMPLE_BLOCKS).round().astype(int))
        each = max(1, count // len(places))
        return np.concatenate(compute(*(delayed(_sample)(parts[i][1], each) for i in places)))


class DaskOperand(Operand):
    """An operand over a `DaskSource`."""

    source: DaskSource

    def _fold(
        self,
        work: Work,
        merge: Callable[[Any, Any], Any],
        affine: Affine | None,
        dtype: DType,
        *arrays: Array,
    ) -> Any:
        return self._merged(self._begin(work), merge, affine, dtype, arrays)

    def _merged(
        self,
        work: Work,
        merge: Callable[[Any, Any], Any],
        affine: Affine | None,
        dtype: DType,
        arrays: tuple[Array, ...],
    ) -> Any:
        from dask import delayed

        # As a task of its own, it is sent once rather than with every block.
        job = delayed(partial(on_block, work, affine, dtype, arrays), traverse=False)
        run = delayed(_call)
        return merged((run(job, block, rows) for rows, block in self.source.array.parts), merge)

    def _stack(self, work: Work, affine: Affine | None, dtype: DType, *arrays: Array) -> Array:
        work = self._begin(work)
        return np.concatenate(
            self._merged(partial(_as_list, work), list.__add__, affine, dtype, arrays)
        )


def _as_list(work: Work, *arguments: Any) -> list[Array]:
    return [work(*arguments)]


def _call(job: Callable[..., Any], *arguments: Any) -> Any:
    return job(*arguments)


def on_block(
    work: Work,
    affine: Affine | None,
    dtype: DType,
    arrays: tuple[Array, ...],
    data: Any,
    rows: slice,
) -> Any:
    """Do the work on whichever backend holds the block. All else is on the host."""
    data = as_input(data).array
    if len(data) != rows.stop - rows.start:
        raise InputError(
            f"the Dask array declares {rows.stop - rows.start} rows for the block at row "
            f"{rows.start}, but it has {len(data)}; declare its chunk sizes as unknown (NaN)"
        )
    backend = home_of(data).within(None)
    with backend.session(data.shape):
        block = block_on(backend, data, dtype, affine)
        block = block._replace(preceding=rows.start * data.shape[1])
        return _on_host(backend, work(backend, block, rows, *map(backend.put, arrays)))


def block_on(backend: Backend, data: Array, dtype: DType, affine: Affine | None) -> Block:
    """A block where its data lies, given its map on the host."""
    return Block(data, backend.working_type(dtype), affine and affine.mapped(backend.put))


def _on_host(backend: Backend, found: Any) -> Any:
    if isinstance(found, tuple | list):
        return type(found)(_on_host(backend, part) for part in found)
    return found if found is None else backend.get(found)


def _sample(data: Any, count: int) -> Array:
    data = as_input(data).array
    with (backend := home_of(data)).session(data.shape):
        if isinstance(data, backend.xp.ndarray):
            return backend.get(spread_rows(data, count)).copy()
        return backend.get(data[:count].astype(data.dtype))
