"""Map rows to scores and back."""

from typing import Any, NamedTuple

import numpy as np

from gpusvd.arrays import Array, adjoint
from gpusvd.backends import CPU, Block, home_of, move
from gpusvd.dispatch.request import memory_budget
from gpusvd.errors import InputError
from gpusvd.operands.inputs import Input, Names, as_matrix, match_columns, require_finite
from gpusvd.operands.scaling import make_affine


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
        data = as_matrix(self._named_columns(x))
        return data.hand_over(self.scores(data))

    def scores(self, data: Input) -> Array:
        """`forward`, for data with exactly the model's columns, as a NumPy or CuPy array."""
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
                require_finite(home, data.array, data.names)
                raise InputError(f"the input's values are too large: its scores overflow {dtype}")
            return scores

    def backward(self, scores: Any) -> Array:
        """The rows that have these scores."""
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

    def _named_columns(self, x: Any) -> Any:
        """The model's columns of a data frame, in the model's order."""
        if self.features is None or not hasattr(x, "columns"):
            return x
        labels = list(x.columns)
        found = match_columns(self.features, [str(label) for label in labels])
        return x if found == list(range(len(labels))) else x[[labels[i] for i in found]]
