"""One process-wide switch that holds BLAS to a single thread while the pool works.

Two overlapping threadpoolctl limits restore each other's value and leave the process on one
thread, so all callers share this counted one.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  SciPy bundles a second BLAS, which must be loaded to be seen
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Limiter:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[int] = set()
        self.saved: list[int] = []

    def limits(self) -> list[int]:
        with self.lock:
            return self.saved if self.holders else [lib.num_threads for lib in _libraries()]

    def set_held(self, held: bool) -> bool:
        """Take or drop the calling thread's hold, and say whether it had one."""
        caller = threading.get_ident()
        with self.lock:
            was_held = caller in self.holders
            if held and not self.holders:
                self.saved = [lib.num_threads for lib in _libraries()]
                _apply([1] * len(self.saved))
            elif not held and self.holders == {caller}:
                _apply(self.saved)
            (self.holders.add if held else self.holders.discard)(caller)
            return was_held

    def reset_after_fork(self) -> None:
        # The threads that held the limit do not exist in the child, and would never release it.
        if self.holders:
            _apply(self.saved)
        self.lock = threading.Lock()
        self.holders = set()


def _apply(limits: list[int]) -> None:
    for library, limit in zip(_libraries(), limits, strict=True):
        library.set_num_threads(limit)


_limiter = _Limiter()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limiter.reset_after_fork)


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
