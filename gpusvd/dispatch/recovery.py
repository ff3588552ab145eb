"""What to do when a card, rather than a method, fails in the middle of a plan."""

import sys
import warnings
from dataclasses import replace
from itertools import takewhile

from gpusvd.backends import cuda
from gpusvd.backends.cuda import cards, memory
from gpusvd.dispatch.planner import Route
from gpusvd.dispatch.report import Abandoned
from gpusvd.dispatch.request import Request
from gpusvd.dispatch.underflow import UnderflowError
from gpusvd.errors import BackendError, BackendWarning
from gpusvd.limits import format_bytes
from gpusvd.solvers.types import Pace

MOST_SHRINKS = 3
SHRINKING = 4


class Recovery:
    """The routes still to try, and those given up on."""

    def __init__(self, request: Request, routes: tuple[Route, ...]) -> None:
        self.request, self.waiting = request, list(routes)
        self.abandoned: list[Abandoned] = []
        self.shrinks = 0
        #: Why the card could not serve, if a route has failed through no fault of its method.
        self.fault: str | None = None
        self.only_memory = True

    def note(self, route: Route, error: Exception) -> None:
        """Record a route's failure, and change the routes that wait to suit it."""
        reason = str(error) or repr(error)
        self.only_memory &= memory.is_out_of_memory(error)
        if route.room is not None and memory.is_out_of_memory(error):
            reason = self._shrink(route, route.room)
        elif isinstance(error, UnderflowError):
            self.waiting = [r for r in self.waiting if r.room is None]
        elif route.room is not None and isinstance(error, RuntimeError):
            reason = self.fault = cards.brief(error)
            if not cards.responds(route.card):
                reason = self.fault = self._leave_the_card(route, error)
        self.abandoned.append(Abandoned(route.backend, route.method, reason))

    def _shrink(self, route: Route, room: cuda.Room) -> str:
        if self.shrinks == MOST_SHRINKS:
            self.fault = "the card ran out of memory"
            return self.fault
        self.shrinks += 1
        # A slab larger than the matrix saves nothing when it shrinks a little.
        smaller = cuda.Room(max(min(room.slab_bytes, route.memory // 8) // SHRINKING, 1), 0)
        pace = Pace(min(route.pace.width, smaller.width))
        self.waiting = [
            r if r.room is None else replace(r, room=smaller, pace=pace)
            for r in (route, *self.waiting)
        ]
        return f"the card ran out of memory, so blocks shrank to {format_bytes(smaller.slab_bytes)}"

    def _leave_the_card(self, route: Route, error: Exception) -> str:
        reason = f"cuda:{route.card} stopped working ({cards.brief(error)})"
        if self.request.home == route.card:
            raise BackendError(f"{reason}, and the input is on it; restart the process") from error
        if self.request.backend == "cuda":
            raise BackendError(f"{reason}; restart the process, or use backend='cpu'") from error
        self.waiting = [r for r in self.waiting if r.room is None]
        return reason

    def warn_of_handover(self, route: Route) -> None:
        """Tell the caller if the CPU has done the work because the card failed."""
        if self.fault and route.room is None:
            warnings.warn(f"{self.fault}; the CPU took over", BackendWarning, _callers_level())


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside this package."""
    from traceback import walk_stack

    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1)))
    return 1 + sum(1 for _ in takewhile(lambda name: name.startswith("gpusvd."), modules))
