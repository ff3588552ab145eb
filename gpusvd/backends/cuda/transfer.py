"""Bring a host array to the card in blocks, copying the next while the last is worked on."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gpusvd.arrays import Array, DType, lies_by_columns, slabs, with_plain_truth
from gpusvd_kernels import pool

# One thread copies host memory far more slowly than the link carries it.
THREAD_BYTES = 1 << 22


def stream(host: Array, rows: int) -> Iterator[tuple[slice, Array]]:
    """Each block of `rows` rows on the current card, in the host's own type.

    A block may be used on the current stream until the next one is asked for.
    """
    import cupy

    parts = slabs(len(host), rows)
    work, copies = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    size, dtype = min(rows, len(host)) * math.prod(host.shape[1:]), host.dtype.newbyteorder("=")
    slots = [_Slot(size, dtype, work) for _ in parts[:2]]
    try:
        coming = slots[0].send(host[parts[0]], copies)
        for index, part in enumerate(parts):
            slot, block = slots[index % 2], coming
            if index + 1 < len(parts):
                coming = slots[1 - index % 2].send(host[parts[index + 1]], copies)
            work.wait_event(slot.copied)
            yield part, block
            slot.consumed = work.record()
    finally:
        # The buffers go back to their pools now. On a lost card nothing is left to wait for.
        with suppress(RuntimeError):
            copies.synchronize()


class _Slot:
    """A pinned buffer and its twin on the card."""

    def __init__(self, size: int, dtype: DType, work: Any) -> None:
        import cupy
        import cupyx

        self.pinned, self.device = cupyx.empty_pinned(size, dtype), cupy.empty(size, dtype)
        self.copied: Any = None
        # The pool hands out memory that work queued earlier may still be using.
        self.consumed = work.record()

    def send(self, rows: Array, copies: Any) -> Array:
        """Start copying these rows, and return where they will be."""
        if self.copied is not None:
            self.copied.synchronize()
        flipped = lies_by_columns(rows)
        rows = rows.T if flipped else rows
        pinned, device = (a[: rows.size].reshape(rows.shape) for a in (self.pinned, self.device))
        _fill(pinned, rows)
        copies.wait_event(self.consumed)
        device.set(pinned, stream=copies)
        self.copied = copies.record()
        return device.T if flipped else device


def _fill(target: Array, source: Array) -> None:
    threads = min(pool.thread_count(), source.nbytes // THREAD_BYTES + 1)
    shares = slabs(len(source), -(-len(source) // threads))
    pool.run(lambda share: np.copyto(target[share], with_plain_truth(source[share])), shares)
