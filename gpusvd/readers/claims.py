"""Refuse a file whose header claims far more than it holds, before memory or time is spent."""

from collections.abc import Callable

from gpusvd import limits
from gpusvd.errors import InputError

# Every column gets a name, which takes seconds and gigabytes at this many.
MOST_COLUMNS = 1 << 24
# Smaller claims do little harm, and may come from a file of nothing but zeros.
LEAST_DOUBTED_BYTES = 1 << 32
# Beyond what any of the formats' compressors reaches.
MOST_COMPRESSION = 50_000


def require_backed(claimed: int, held: Callable[[], int], ratio: int = MOST_COMPRESSION) -> None:
    """`held` gives the bytes in the file, which may take a while to count."""
    if claimed > LEAST_DOUBTED_BYTES and claimed > ratio * (size := held()):
        raise InputError(
            f"its header claims {claimed / 1e9:,.0f} GB of numbers, but it holds {size:,} bytes"
        )


def require_usable(shape: tuple[int, ...], is_loaded_sparse: bool = False) -> None:
    """A sparse matrix takes memory for each row, however few entries it has."""
    if len(shape) != 2:
        raise InputError(f"expected rows and columns, but it has shape {shape}")
    if min(shape) < 1 or shape[1] > MOST_COLUMNS:
        raise InputError(f"it needs rows, and 1 to {MOST_COLUMNS} columns, not {shape}")
    if is_loaded_sparse and shape[0] > MOST_COLUMNS and 16 * shape[0] > limits.free_bytes():
        raise InputError(f"its header claims {shape[0]:,} rows, which would not fit in memory")
