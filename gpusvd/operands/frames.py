"""Data frames of pandas and Polars. Neither library is imported."""

import sys
from collections.abc import Sequence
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


def framed(values: Array, like: Any, columns: Sequence[object] | None) -> Any:
    """A data frame with the rows of `like` if that is one, and otherwise the array itself."""
    library = frame_library(like)
    if library == "pandas":
        return sys.modules[library].DataFrame(values, like.index, columns, copy=False)
    if library == "polars":
        return sys.modules[library].DataFrame(values, columns and list(columns), orient="row")
    return values
