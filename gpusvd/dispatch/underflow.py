"""CuPy's kernels take float32 numbers below 1e-38 for zero, in the check as in the solver.

That matters only if the whole matrix, or a column that is scaled up, is nearly so small. Such
work is left to the CPU.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gpusvd.arrays import Array, slabs
from gpusvd.backends import CPU, Backend, cuda, home_of, move
from gpusvd.dispatch.request import Request
from gpusvd.errors import RouteError
from gpusvd.operands import Operand
from gpusvd.operands.inputs import Input

# Beside entries of this size, what is lost is within 8ε.
LEAST_SAFE = np.finfo(np.float32).tiny / (8 * np.finfo(np.float32).eps)


class UnderflowError(RouteError):
    """No route on a card can serve this matrix."""


def require_resolved(
    request: Request, backend: Backend, data: Input, values: Array, operand: Operand | None
) -> None:
    """Refuse a result from a card if entries too small for it may have mattered."""
    if data.array.dtype.char not in "fF":
        return
    if request.scale and operand is not None:
        mean, scale = abs(operand.scaling.mean), operand.scaling.scale
        # A column that seemed constant has the scale 1.
        doubtful = (scale < LEAST_SAFE) | ((scale == 1) & (mean < LEAST_SAFE))
    else:
        least = LEAST_SAFE * math.prod(request.shape[-2:]) ** 0.5
        doubtful = np.array([float(abs(values).max(axis=-1).min()) < least])
    if not doubtful.any():
        return
    found = backend.get(sum(map(_tiny_entries, _blocks(backend, data, operand))))
    if found.any() if data.storage == "sparse" else (found * doubtful).any():
        raise UnderflowError(f"the card cannot resolve float32 entries below {LEAST_SAFE:.0e}")


def _blocks(backend: Backend, data: Input, operand: Operand | None) -> Iterator[Array]:
    """The entries as they are stored, on the card."""
    array = data.array
    if data.storage == "sparse":
        on_card = isinstance(array, cuda.DeviceSparse)
        array = (array.given.data if on_card else array.lines.values).reshape(-1, 1)
    if array.size == 0:
        yield backend.xp.zeros((1, 1), np.float32)
        return
    if operand is not None and data.storage == "dense":
        operand.tally.passes += 1
        blocks: Iterable[tuple[slice, Array]] = operand.source.blocks()
    elif home_of(array).place == backend.place:
        blocks = [(slice(None), array)]
    else:
        blocks = backend.stream(move(array, CPU))
    for _, block in blocks:
        for rows in slabs(len(block), backend.slab_bytes * len(block) // block.nbytes):
            yield block[rows]


def _tiny_entries(x: Array) -> Array:
    """How many entries of each column are neither zero nor safe. Their bits are not flushed."""
    if x.dtype.kind == "c":
        return _tiny_entries(x.real) + _tiny_entries(x.imag)
    bits = x.view(np.int32) & 0x7FFFFFFF
    tiny = (bits > 0) & (bits < int(LEAST_SAFE.view(np.int32)))
    return tiny.reshape(-1, x.shape[-1]).sum(axis=0)
