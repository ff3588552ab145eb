"""A Dask array or data frame as a list of row blocks that stay on the workers."""

import copy
import math
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from gpusvd.arrays import DType
from gpusvd.errors import InputError
from gpusvd.operands.frames import frame_values

# How many results one task merges.
FAN_IN = 8


def is_dask(a: object) -> bool:
    """Whether this is a Dask array or data frame. Does not import Dask."""
    dask = sys.modules.get("dask")
    return dask is not None and dask.is_dask_collection(a) and hasattr(a, "ndim")


def row_chunks(a: Any) -> Any:
    """A Dask array in which each block has whole rows. Nothing is computed."""
    if a.ndim != 2:
        raise InputError(f"expected rows and columns, but the Dask input has {a.ndim} dimensions")
    if hasattr(a, "columns"):
        return _frame_values(a)
    if math.isnan(a.shape[1]):
        a = copy.copy(a).compute_chunk_sizes()
    return a if len(a.chunks[1]) == 1 else a.rechunk({1: -1})


def _frame_values(frame: Any) -> Any:
    dtype = frame_values(frame._meta).dtype
    meta = np.empty((0, len(frame.columns)), dtype)
    return frame.map_partitions(partial(_partition_values, list(frame.columns), dtype), meta=meta)


def _partition_values(columns: list[Any], dtype: DType, part: Any) -> Any:
    """Dask does not hold a partition to the frame's columns, nor to their order."""
    if list(part.columns) != columns:
        if missing := [name for name in columns if name not in part.columns]:
            raise InputError(f"a partition of the Dask data frame has no column {missing[0]!r}")
        part = part[columns]
    return frame_values(part).astype(dtype, copy=False)


class Chunked:
    """A Dask matrix with an array's shape and type. Unknown chunk sizes cost it a pass."""

    ndim = 2

    def __init__(self, a: Any) -> None:
        a = row_chunks(a)
        self.array = copy.copy(a).compute_chunk_sizes() if math.isnan(a.shape[0]) else a
        self.shape: tuple[int, ...] = tuple(map(int, self.array.shape))
        self.dtype: DType = a.dtype
        self.itemsize, self.size = self.dtype.itemsize, self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def parts(self) -> list[tuple[slice, Any]]:
        """The rows and the delayed value of each block that has any rows."""
        sizes = list(map(int, self.array.chunks[0]))
        blocks = zip(accumulate(sizes), sizes, self.array.to_delayed().ravel(), strict=True)
        return [(slice(stop - size, stop), block) for stop, size, block in blocks if size]


def merged(results: Iterable[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Compute delayed results and merge them as a tree, in a fixed order."""
    from dask import delayed

    level, merge_task = list(results), delayed(_merge_all)
    while len(level) > 1:
        level = [merge_task(merge, *level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
    return copy.deepcopy(level[0].compute())


def _merge_all(merge: Callable[[Any, Any], Any], first: Any, *others: Any) -> Any:
    # A merge may write to its first argument, which a task that is run again would need.
    return reduce(merge, others, copy.deepcopy(first))
