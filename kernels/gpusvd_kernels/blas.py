"""One process-wide switch that holds BLAS to a single thread while the pool works.

Two overlapping threadpoolctl limits restore each other's value and leave the process on one
thread, so all callers share this counted one.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _libraries(_with_scipy: bool) -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _loaded() -> list[Any]:
    # SciPy bundles a second BLAS, which is seen only once it has been imported.
    return _libraries(hasattr(sys.modules.get("scipy.linalg"), "lapack"))


class _Limiter:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[int] = set()
        #: By its file: each library that is held, and the limit that it had.
        self.saved: dict[str, tuple[Any, int]] = {}

    def limits(self) -> list[int]:
        with self.lock:
            return [limit for _, limit in self.saved.values()] or [x.num_threads for x in _loaded()]

    def set_held(self, held: bool) -> bool:
        """Take or drop the calling thread's hold, and say whether it had one."""
        caller = threading.get_ident()
        with self.lock:
            was_held = caller in self.holders
            (self.holders.add if held else self.holders.discard)(caller)
            self.settle()
            return was_held

    def settle(self) -> None:
        """Hold every library that is loaded by now, or let all go. Needs the lock."""
        for library in _loaded() if self.holders else ():
            if library.filepath not in self.saved:
                self.saved[library.filepath] = (library, library.num_threads)
                library.set_num_threads(1)
        while self.saved and not self.holders:
            library, limit = self.saved.popitem()[1]
            library.set_num_threads(limit)

    def reset_after_fork(self) -> None:
        # The threads that held the limit do not exist in the child, and would never release it.
        self.lock, self.holders = threading.Lock(), set()
        self.settle()


_limiter = _Limiter()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limiter.reset_after_fork)


def scipy_linalg() -> Any:
    """`scipy.linalg`, under any hold that there is. Importing it takes longer than most jobs."""
    import scipy.linalg

    with _limiter.lock:
        _limiter.settle()
    return scipy.linalg


def thread_limit() -> int | None:
    """The threads that the user allows BLAS, whether or not it is held now. None if unknown."""
    return min(_limiter.limits(), default=None)


@contextmanager
def single_thread(held: bool = True) -> Iterator[None]:
    """Hold BLAS to one thread. With `held=False`, lift this thread's hold for a while instead."""
    was_held = _limiter.set_held(held)
    try:
        yield
    finally:
        _limiter.set_held(was_held)
