"""Files as tables of numbers with column names and labels."""

from gpusvd.readers.table import Selection, Table, read_table

__all__ = ["Selection", "Table", "read_table"]
