"""Map rows to scores and back."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpusvd.arrays import Array, adjoint
from gpusvd.backends import CPU, Block, home_of, move
from gpusvd.dispatch.request import memory_budget
from gpusvd.errors import InputError
from gpusvd.operands.chunked import is_dask, row_chunks
from gpusvd.operands.inputs import Input, Names, as_matrix, match_columns, require_finite
from gpusvd.operands.scaling import make_affine
from gpusvd.operands.stored import Stored
from gpusvd.readers.inputs import opened


class Projection(NamedTuple):
    """scores = ((x - mean) / scale)·componentsᴴ / spreads."""

    components: Array
    mean: Array
    scale: Array
    features: Names | None = None
    #: On the host. A zero gives zero scores.
    spreads: Array | None = None

    def forward(self, x: Any) -> Array:
        """The scores of `x`, which is centred in blocks before it is multiplied."""
        x = named_columns(opened(x, memory_budget(None), self.features), self.features)
        if is_dask(x):
            return self._lazily(_forward_from, x, len(self.components))
        data = as_matrix(x)
        if not data.is_streamed:
            return data.hand_over(next(self.score_blocks(data)))
        scores, start = None, 0
        for block in self.score_blocks(data):
            if scores is None:
                scores = np.empty((len(data.array), block.shape[1]), block.dtype)
            scores[start : (start := start + len(block))] = block
        return scores

    def score_blocks(self, data: Input) -> Iterator[Array]:
        """`forward` a block at a time, for exactly the model's columns, in NumPy or CuPy arrays."""
        with data.naming_origin():
            if not isinstance(data.array, Stored):
                yield self._scores(data, 0)
                return
            for rows, block in data.array.ahead():
                yield self._scores(as_matrix(block)._replace(names=data.names), rows.start)

    def _lazily(
        self, apply: Callable[["Projection", Any, float], Array], x: Any, width: int
    ) -> Array:
        """A Dask array of the results on each block."""
        x = row_chunks(x)
        components, mean, scale = (move(a, CPU) for a in self[:3])
        on_host = Projection(components, mean, scale, None, self.spreads)
        empty = home_of(as_matrix(x._meta).array).put(np.zeros((0, x.shape[1]), x.dtype))
        starts = np.cumsum([0, *x.chunks[0]])

        def on_block(block: Any, block_id: Any = None) -> Array:
            return apply(on_host, block, starts[block_id[0]])

        return x.map_blocks(on_block, chunks=(x.chunks[0], (width,)), meta=apply(on_host, empty, 0))

    def _scores(self, data: Input, first_row: int) -> Array:
        home = home_of(data.array).within(memory_budget(None))
        count, columns = (components := move(self.components, home)).shape
        if data.array.shape[1] != columns:
            raise InputError(
                f"the model has {columns} features, but the input has {data.array.shape[1]}"
            )
        dtype = np.result_type(data.dtype, components.dtype)
        with home.session(data.array.shape):
            if len(data.array) == 0:
                return home.xp.zeros((0, count), dtype)
            mean, scale = move(self.mean, CPU), move(self.scale, CPU)
            affine = make_affine(home, mean, 0 * mean, 1 / scale)
            block, right = Block(data.array, home.working_type(dtype), affine), adjoint(components)
            if self.spreads is not None:
                right = right * home.put(np.where(self.spreads > 0, 1 / self.spreads, 0))
            scores = home.times(block, right).astype(dtype, copy=False)
            # NaN or infinity anywhere in a row reaches all its scores, so one column shows it.
            if not home.xp.isfinite(scores[:, 0]).all():
                require_finite(home, data.array, data.names, first_row)
                raise InputError(f"the input's values are too large: its scores overflow {dtype}")
            return scores

    def backward(self, scores: Any) -> Array:
        """The rows that have these scores."""
        if is_dask(scores):
            return self._lazily(lambda p, block, _: p.backward(block), scores, len(self.mean))
        data = as_matrix(scores)
        home = home_of(data.array)
        count = len(components := move(self.components, home))
        if data.array.shape[1] != count:
            raise InputError(
                f"the model has {count} components, but the scores have {data.array.shape[1]}"
            )
        dtype = np.result_type(data.dtype, components.dtype)
        with home.session((len(data.array), components.shape[1])):
            # Sparse scores are made dense: the rows that come out are larger still.
            dense = data.array.astype(home.working_type(dtype), copy=False)
            require_finite(home, dense, data.names)
            rows = components * move(self.scale, home)
            if self.spreads is not None:
                rows *= home.put(self.spreads[:, None])
            x = home.matmul(dense, rows.astype(dense.dtype)).astype(dtype, copy=False)
            x += move(self.mean, home).astype(dtype)
        return data.hand_over(x)


def _forward_from(projection: Projection, block: Any, first_row: float) -> Array:
    """The scores of a Dask array's block. Its first row is NaN if the chunk sizes are unknown."""
    data = as_matrix(block)._replace(origin="in one block" if np.isnan(first_row) else None)
    with data.naming_origin():
        return projection._scores(data, int(np.nan_to_num(first_row)))


def named_columns(x: Any, features: Names | None) -> Any:
    """These columns of a data frame, in this order. Any other input stays as it is."""
    if features is None or not (hasattr(x, "columns") and hasattr(x, "dtypes")):
        return x
    labels = list(x.columns)
    found = match_columns(features, [str(label) for label in labels])
    return x if found == list(range(len(labels))) else x[[labels[i] for i in found]]
