"""Temporary files."""

import tempfile
import weakref
from typing import Any, BinaryIO

from gpusvd.files import naming


class Scratch:
    """A temporary file that has no name, so that nothing is left of it however the process ends."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def write(self, data: Any) -> None:
        """Append all of a buffer."""
        view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")
        with naming(f"a temporary file in {tempfile.gettempdir()} (set TMPDIR to move it)"):
            while view:
                view = view[self.file.write(view) :]

    def open(self) -> BinaryIO:
        """A reader at the start. Only one can be used at a time."""
        self.file.seek(0)
        return open(self.file.fileno(), "rb", closefd=False)
