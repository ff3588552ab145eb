"""Files as tables of numbers with column names and labels."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpusvd.readers.selection import Selection
    from gpusvd.readers.table import Table, read_table

__all__ = ["Selection", "Table", "read_table"]


def __getattr__(name: str) -> Any:
    # `import gpusvd` passes through here, and most programs read no file.
    if name in __all__:
        return getattr(importlib.import_module("gpusvd.readers.table"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
