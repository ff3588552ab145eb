"""Numba's cache on disk, made safe to share and to lose. At worst a kernel is compiled again."""

from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache


class ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A cache that takes a damaged or unwritable folder for an empty one."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # The public method first imports all that compiling needs, which takes 0.4 s. Kernels
            # do without Numba's runtime, so the code from the cache needs none of it.
            found = self._load_overload(sig, target_context)
        except Exception:  # a file that was cut short can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None
        # Processes that compile for different types at once can pick the same file name. The index
        # may then lead to the other's code, which would misread the arguments.
        return found if found is not None and found.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
