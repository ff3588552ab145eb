"""The attributes by which netCDF's conventions pack numbers and mark gaps in HDF5 and Zarr."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpusvd.arrays import Array, DType
from gpusvd.errors import InputError
from gpusvd.operands.inputs import result_type


class Packing(NamedTuple):
    """A stored number stands for stored * scale + offset, unless it is one of the fills."""

    scale: float
    offset: float
    fills: Array

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> Packing | None:
        """None if the numbers stand for themselves."""
        scale, offset = (_numbers(attributes, name) for name in ("scale_factor", "add_offset"))
        if len(scale) > 1 or len(offset) > 1:
            raise InputError("its scale_factor and add_offset must be single numbers")
        fills = [*_numbers(attributes, "_FillValue"), *_numbers(attributes, "missing_value")]
        found = cls(float(scale.prod()), float(offset.sum()), np.array(fills))
        return None if found[:2] == (1, 0) and np.isnan(fills).all() else found

    def dtype(self, stored: DType) -> DType:
        """The type of the unpacked numbers. An offset could swamp the digits of float32."""
        return np.result_type(result_type(stored), np.float64 if self.offset else np.float32)

    def unpacked(self, stored: Array) -> Array:
        """The numbers that these stand for, with NaN for the gaps."""
        values = stored.astype(self.dtype(stored.dtype)) * self.scale + self.offset
        is_float = stored.dtype.kind == "f"  # an attribute may have more digits than the data
        fills = self.fills.astype(stored.dtype) if is_float else self.fills
        values[np.isin(stored, fills)] = np.nan
        return values


def _numbers(attributes: Mapping[str, Any], name: str) -> Array:
    values = np.ravel(attributes.get(name, ()))
    return values if values.dtype.kind in "iuf" else np.zeros(0)
