"""Map rows to scores and back."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpusvd.analysis.gaps import Gaps, Holes, refuse_infinity
from gpusvd.arrays import Array, adjoint, slabs, wide_type
from gpusvd.backends import CPU, Backend, Block, exchange, home_of, move
from gpusvd.dispatch.request import memory_budget
from gpusvd.errors import InputError
from gpusvd.operands.chunked import is_dask, row_chunks
from gpusvd.operands.frames import column_names, framed, with_columns
from gpusvd.operands.inputs import Input, Names, as_matrix, match_columns, require_finite
from gpusvd.operands.rows import row_blocks, row_squares, taken
from gpusvd.operands.scaling import make_affine
from gpusvd.readers.inputs import opened

GAPPY_ENTRIES = 1 << 21
# A difference of squares that is a smaller share of them than this is rounding.
CANCELLED = 1e-14


class Projection(NamedTuple):
    """scores = ((x - mean) / scale)·componentsᴴ / spreads."""

    components: Array
    mean: Array
    scale: Array
    features: Names | None = None
    #: On the host. A zero gives zero scores.
    spreads: Array | None = None
    gaps: Gaps = Gaps()
    #: Whether a last column is to hold each row's squared distance from the components.
    residuals: bool = False
    #: Whether imputing gives a row with no value at all the mean's scores, rather than NaN.
    fills_empty: bool = True

    def input(self, x: Any) -> Input:
        """The model's columns of an array, a data frame or a file."""
        return as_matrix(self._opened(x))

    def forward(self, x: Any) -> Array:
        """The scores of `x`, which is centred in blocks before it is multiplied."""
        if is_dask(x := self._opened(x)):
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
            for first_row, block in row_blocks(data):
                yield self._scores(block, first_row)

    def filled(self, x: Any) -> Any:
        """The model's columns of `x`, with their gaps imputed."""
        data = as_matrix(x := self._opened(x))
        if data.storage != "dense" or data.is_streamed:
            raise InputError("only dense data in memory can be filled; transform fills any")
        self._require_width(data)
        rows = self._imputed(move(data.array, CPU), data).astype(data.dtype, copy=False)
        filled = data.hand_over(home_of(data.array).put(rows))
        return framed(filled, x, getattr(x, "columns", None))

    def _opened(self, x: Any) -> Any:
        x = opened(x, memory_budget(None), self.features, self.gaps.missing != "raise")
        return named_columns(x, self.features)

    def _lazily(
        self, apply: Callable[[Projection, Any, float], Array], x: Any, width: int
    ) -> Array:
        """A Dask array of the results on each block."""
        x = row_chunks(x)
        components, mean, scale = (move(a, CPU) for a in self[:3])
        on_host = self._replace(components=components, mean=mean, scale=scale, features=None)
        empty = home_of(as_matrix(x._meta).array).put(np.zeros((0, x.shape[1]), x.dtype))
        starts = np.cumsum([0, *x.chunks[0]])

        def on_block(block: Any, block_id: Any = None) -> Array:
            return apply(on_host, block, starts[block_id[0]])

        return x.map_blocks(on_block, chunks=(x.chunks[0], (width,)), meta=apply(on_host, empty, 0))

    def _require_width(self, data: Input) -> None:
        if (given := data.array.shape[1]) != (columns := exchange.native(self.components).shape[1]):
            raise InputError(f"the model has {columns} features, but the input has {given}")

    def _scores(self, data: Input, first_row: int) -> Array:
        self._require_width(data)
        home = home_of(data.array).within(memory_budget(None))
        with home.session(data.array.shape):
            scores = self._products(home, data, first_row)
            # NaN or infinity anywhere in a row reaches all its scores, so one column shows it.
            if (finite := home.xp.isfinite(scores[:, :1]).all(axis=1)).all():
                return scores
            if self.gaps.missing == "raise":
                require_finite(home, data.array, data.names, first_row)
                raise _overflow(scores)
            index = np.flatnonzero(~home.get(finite))
            for part in slabs(len(index), GAPPY_ENTRIES // data.array.shape[1]):
                rows = move(taken(data.array, index[part]), CPU).astype(scores.dtype)
                again = self._gappy_scores(rows, data, first_row + index[part])
                scores[home.put(index[part])] = home.put(again.astype(scores.dtype))
            return scores

    def _gappy_scores(self, rows: Array, data: Input, numbers: Array) -> Array:
        absent = np.isnan(rows)
        scores = self._products(CPU, as_matrix(self._imputed(rows, data, numbers)))
        if not absent.any(axis=1).all():
            raise _overflow(scores)
        scores[absent.all(axis=1) & (not self.fills_empty)] = np.nan
        return scores

    def _imputed(self, rows: Array, data: Input, numbers: Array | None = None) -> Array:
        """A copy of host rows, filled if the model can. `numbers` are for naming infinity."""
        rows = rows.astype(wide_type(np.result_type(data.dtype, move(self.mean, CPU))))
        refuse_infinity(rows, data.names, numbers)
        if self.gaps.filler is not None and (holes := Holes(rows)).groups:
            rows[holes.cells] = self.gaps.filler.predicted(rows, holes)
        return rows

    def _products(self, home: Backend, data: Input, first_row: int = 0) -> Array:
        components = move(self.components, home)
        dtype = np.result_type(data.dtype, components.dtype)
        if 0 in (shape := (len(data.array), len(components) + self.residuals)):
            return home.xp.zeros(shape, dtype)
        mean, scale = move(self.mean, CPU), move(self.scale, CPU)
        affine = make_affine(home, mean, 0 * mean, 1 / scale)
        block = Block(data.array, home.working_type(dtype), affine, first_row * len(mean))
        block = block._replace(is_tight=memory_budget(None) is not None)
        right = adjoint(components)
        if self.spreads is not None:
            right = right * home.put(np.where(self.spreads > 0, 1 / self.spreads, 0))
        scores = home.times(block, right) if len(components) else home.xp.zeros((shape[0], 0))
        scores = scores.astype(dtype, copy=False)
        if not self.residuals:
            return scores
        whole = row_squares(home, block)
        outside = whole - home.row_squares(Block.of(scores))
        outside *= outside > CANCELLED * whole
        return home.xp.concatenate([scores, outside[:, None]], axis=1)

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
            # Where a row got no scores, it stays NaN.
            has_gaps = self.gaps.missing != "raise"
            given = home.xp.where(home.xp.isnan(dense), 0, dense) if has_gaps else dense
            require_finite(home, given, data.names)
            rows = components * move(self.scale, home)
            if self.spreads is not None:
                rows *= home.put(self.spreads[:, None])
            x = home.matmul(dense, rows.astype(dense.dtype)).astype(dtype, copy=False)
            x += move(self.mean, home).astype(dtype)
        return data.hand_over(x)


def component_names(count: int) -> list[str]:
    """PC1, PC2, ..."""
    return [f"PC{number}" for number in range(1, count + 1)]


def _overflow(scores: Array) -> InputError:
    return InputError(f"the input's values are too large: its scores overflow {scores.dtype}")


def _forward_from(projection: Projection, block: Any, first_row: float) -> Array:
    """The scores of a Dask array's block. Its first row is NaN if the chunk sizes are unknown."""
    data = as_matrix(block)._replace(origin="in one block" if np.isnan(first_row) else None)
    with data.naming_origin():
        return projection._scores(data, int(np.nan_to_num(first_row)))


def named_columns(x: Any, features: Names | None) -> Any:
    """These columns of a data frame, in this order. Any other input stays as it is."""
    if features is None or (names := column_names(x)) is None:
        return x
    found = match_columns(features, names)
    return x if found == list(range(len(names))) else with_columns(x, found)
