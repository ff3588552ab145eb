"""Paths and memory maps as input to the library."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpusvd import limits
from gpusvd.operands.stored import block_bytes_for
from gpusvd.readers.mapped import Mapped, shared_pages, should_stream


def opened(
    x: Any, budget: float | None, features: Sequence[str] | None = None, gaps: bool = False
) -> Any:
    """The matrix of a path. That, or a memory map, is streamed if it is large beside the budget."""
    if type(x) is np.ndarray:
        return x
    if isinstance(x, str | os.PathLike):
        from gpusvd.readers import Selection, read_table

        table = read_table(Path(x), Selection(features=features, gaps=gaps), budget)
        if table.text_columns and features is None:
            names = ", ".join(map(repr, table.text_columns))
            warnings.warn(f"{x}: left out {names}, for holding text", stacklevel=3)
        return table.input
    if shared_pages(x) is not None and should_stream(x, room := budget or limits.free_bytes()):
        rows = Mapped(os.path.basename(x.filename or "memory map"), lambda: x, travels=False)
        rows.block_bytes = block_bytes_for(room)
        return rows
    return x
