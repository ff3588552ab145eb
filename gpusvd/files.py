"""Write a file so that a failure leaves neither half of it nor a damaged earlier version."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file beside `path` that replaces it once it is complete."""
    target = Path(path).resolve()
    partial = target.with_name(f".gpusvd-{os.urandom(6).hex()}.part")
    try:
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        if partial.exists():
            partial.unlink()
