"""Data frames of pandas and Polars. Neither library is imported."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpusvd.arrays import Array
from gpusvd.errors import InputError


def frame_library(x: object) -> str | None:
    """The name of the library whose data frame this is."""
    for name in ("pandas", "polars"):
        if (module := sys.modules.get(name)) and isinstance(x, module.DataFrame):
            return name
    return None


def column_names(x: Any) -> tuple[str, ...] | None:
    """Those of any library's data frame, or of an Arrow table, as text."""
    if hasattr(x, "columns") and hasattr(x, "dtypes"):
        return tuple(map(str, x.columns))
    return tuple(data_names(x.schema)) if is_arrow(x) else None


def data_names(schema: Any) -> list[str]:
    """The columns of an Arrow schema, without the index that pandas has stored among them."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name not in index]


def with_columns(x: Any, places: list[int]) -> Any:
    """Some columns of what has `column_names`."""
    if is_arrow(x):
        names = data_names(x.schema)
        return x.select([names[place] for place in places])
    labels = list(x.columns)
    return x[[labels[place] for place in places]]


def is_arrow(x: object) -> bool:
    """Whether it is a table or a batch of PyArrow's."""
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(x, arrow.Table | arrow.RecordBatch)


def long_integers(x: Any) -> Iterator[tuple[str, Array]]:
    """A frame's columns of integers that are too large for the float64 of their neighbours."""
    if not frame_library(x) or len(set(x.dtypes)) < 2:
        return
    # One row shows which columns to look at.
    for place in np.flatnonzero(abs(frame_values(x.head(1))).ravel() > 2.0**53).tolist():
        if (cells := np.asarray(getattr(x, "iloc", x)[:, place])).dtype.kind in "iu":
            yield str(x.columns[place]), cells[:, None]


def frame_values(frame: Any) -> Array:
    """Its columns as one array. A missing value becomes NaN."""
    if frame_library(frame) == "polars":
        return _polars_values(frame)
    for name, dtype in frame.dtypes.items():
        _require_numbers(dtype.kind in "biufc", name, dtype)
    kinds = set(frame.dtypes)
    if kinds and all(isinstance(dtype, np.dtype) for dtype in kinds):
        return frame.to_numpy(np.result_type(*kinds))
    return frame.to_numpy(np.float64, na_value=np.nan)


def _polars_values(frame: Any) -> Array:
    polars = sys.modules["polars"]
    for name, dtype in frame.schema.items():
        _require_numbers(dtype.is_numeric() or dtype == polars.Boolean, name, dtype)
    alike = len(set(frame.dtypes)) == 1 and frame.dtypes[0].is_float()
    return (frame if alike else frame.cast(polars.Float64)).to_numpy()


def _require_numbers(holds_numbers: bool, name: object, dtype: object) -> None:
    if not holds_numbers:
        raise InputError(f"column {name!r} holds {dtype}, not numbers; drop or convert it")


def require_same_order(x: Any, weights: Any) -> None:
    """Refuse a pandas series that has a frame's index in another order."""
    if frame_library(x) == "pandas" and isinstance(weights, sys.modules["pandas"].Series):
        rows, others = x.index, weights.index
        if len(rows) == len(others) and not rows.equals(others) and rows.isin(others).all():
            raise InputError(
                "the weights have the rows' index in another order; pass weights.loc[x.index] to "
                "match them by label, or weights.to_numpy() to match them by position"
            )


def framed(values: Array, like: Any, columns: Sequence[object] | None) -> Any:
    """A data frame with the rows of `like` if that is one, and otherwise the array itself."""
    library = frame_library(like)
    if library == "pandas":
        return sys.modules[library].DataFrame(values, like.index, columns, copy=False)
    if library == "polars":
        return sys.modules[library].DataFrame(values, columns and list(columns), orient="row")
    return values
