"""A matrix as the kernels read it, and the buffers that they work in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from gpusvd_kernels.jit import VECTOR_BITS
from gpusvd_kernels.tile import REGISTERS

Array = NDArray[Any]
#: How float16 gets past Numba.
HALF = np.dtype([("bits", np.uint16)])


class Source(NamedTuple):
    """Any 2-D array as lines of entries, so that one compiled kernel serves every layout.

    Entry j of line i is `values[origin + i * line_step + j * step]`. Lines are the rows of the
    matrix, or its columns if `by_columns`. An entry x is read as `(x - shift) * factor + rest`;
    these three are empty, or hold one number per line (`per_line`) or per place in a line. The
    kernels for moments then multiply each row by its entry of `roots`, unless that is empty.
    """

    values: Array
    origin: int
    line_step: int
    step: int
    by_columns: bool
    rows: int
    columns: int
    shift: Array
    factor: Array
    rest: Array
    per_line: bool
    roots: Array


def describe(
    x: Array,
    dtype: DTypeLike,
    affine: tuple[Array, Array, Array] | None,
    roots: Array | None = None,
) -> Source:
    """Describe `x`, to be read as `dtype` through `affine`: three rows, or three columns."""
    by_columns = abs(x.strides[0]) < abs(x.strides[1])
    lines = x.T if by_columns else x
    steps = [stride // x.itemsize for stride in lines.strides]
    reach = [(size - 1) * step for size, step in zip(lines.shape, steps, strict=True)]
    lowest = lines[:: -1 if steps[0] < 0 else 1, :: -1 if steps[1] < 0 else 1]
    values = as_strided(lowest, (sum(map(abs, reach)) + 1,), (x.itemsize,), writeable=False)
    values = values.view(HALF) if x.dtype == np.float16 else values
    origin = -sum(min(r, 0) for r in reach)
    shift = factor = rest = np.empty(0, dtype)
    per_line = False
    if affine is not None:
        per_line = (affine[0].shape == (1, x.shape[1])) == by_columns
        shift, factor, rest = (_padded(part.ravel(), dtype) for part in affine)
    roots = np.empty(0) if roots is None else np.require(roots.ravel(), np.float64, ["C", "W"])
    terms = (shift, factor, rest, per_line, roots)
    return Source(values, origin, steps[0], steps[1], by_columns, len(x), x.shape[1], *terms)


def _padded(vector: Array, dtype: DTypeLike) -> Array:
    padded = aligned(len(vector) + panel_width(dtype), dtype)
    padded[: len(vector)] = vector
    return padded


def register_lanes(dtype: DTypeLike) -> int:
    """Numbers in one vector register."""
    return VECTOR_BITS // (8 * np.dtype(dtype).itemsize)


def panel_width(dtype: DTypeLike) -> int:
    """Columns in one panel: a tile's width."""
    return REGISTERS * register_lanes(dtype)


def round_up(count: int, unit: int) -> int:
    """The first multiple of `unit` from `count` on."""
    return -(-count // unit) * unit


def aligned(size: int, dtype: DTypeLike) -> Array:
    """Flat zeros that start on a cache line: a vector across two lines loads at half speed."""
    itemsize = np.dtype(dtype).itemsize
    raw = np.zeros(size + 64 // itemsize, dtype)
    skip = -raw.ctypes.data % 64 // itemsize
    return raw[skip : skip + size]


def panel_buffer(source: Source, depth: int) -> Array:
    """Room for `depth` rows of the source, in the layout that `panels.pack` writes."""
    dtype = source.shift.dtype
    return aligned(round_up(source.columns, panel_width(dtype)) * (depth + 1), dtype)


def from_panels(flat: Array, height: int, width: int) -> Array:
    """The matrix of `height` rows that is stored as consecutive panels of `width` columns."""
    return flat.reshape(-1, height, width).transpose(1, 0, 2).reshape(height, -1)
