"""The numbers of a pandas data frame."""

from typing import Any

import numpy as np

from gpusvd.arrays import Array
from gpusvd.errors import InputError


def frame_values(frame: Any) -> Array:
    """Its columns as one array. A missing value becomes NaN."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biufc":
            raise InputError(f"column {name!r} holds {dtype}, not numbers; drop or convert it")
    kinds = set(frame.dtypes)
    if kinds and all(isinstance(dtype, np.dtype) for dtype in kinds):
        return frame.to_numpy(np.result_type(*kinds))
    return frame.to_numpy(np.float64, na_value=np.nan)
