"""Have a Dask cluster read a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpusvd.errors import InputError, optional_module
from gpusvd.operands.chunked import Chunked
from gpusvd.operands.inputs import Input
from gpusvd.operands.stored import MOST_BLOCK_BYTES, Stored

CONNECT_SECONDS = 10


@contextmanager
def spread(data: Input, address: str | None) -> Iterator[Input]:
    """The input as blocks on the workers of the scheduler at this address, if there is one."""
    if address is None:
        yield data
        return
    distributed = optional_module(
        "distributed", "--scheduler needs Dask: install gpusvd's dask extra"
    )
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        yield data._replace(array=Chunked(_as_dask(data)))


def _as_dask(data: Input) -> Any:
    import dask.array

    array = data.array
    if not isinstance(array, Stored):  # it is small, so it is sent
        values = array.whole.tocsr() if data.storage == "sparse" else np.asarray(array)
        rows = max(1, MOST_BLOCK_BYTES // (values.shape[1] * values.dtype.itemsize))
        return dask.array.from_array(values, (rows, -1), asarray=False, fancy=False)
    if not array.travels:
        raise InputError(f"{data.origin}: workers cannot read a text file this large; use Parquet")
    shapes = ((rows, (rows.stop - rows.start, array.shape[1])) for rows in array.pieces())
    read = dask.delayed(array.read)
    return dask.array.concatenate(
        [dask.array.from_delayed(read(r), s, array.dtype) for r, s in shapes]
    )
