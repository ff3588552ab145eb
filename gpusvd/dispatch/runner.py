"""Run a plan: try each route until one passes its check."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

from gpusvd.arrays import Array, DType, epsilon, real_type
from gpusvd.backends import CPU, Backend, cuda, home_of, move
from gpusvd.backends.cuda import memory
from gpusvd.dispatch import underflow
from gpusvd.dispatch.planner import Route, plan_here
from gpusvd.dispatch.recovery import Recovery
from gpusvd.dispatch.report import Report
from gpusvd.dispatch.request import Request
from gpusvd.errors import ConvergenceError, InputError
from gpusvd.operands import Operand, operand_of
from gpusvd.operands.inputs import Input
from gpusvd.operands.operand import Tally
from gpusvd.solvers import SOLVERS, Goal, Solution, signs, stacks

#: Takes more from the operand, and the solution on its backend, while the data is still there.
Measure = Callable[[Operand, Solution], Any]


class Outcome(NamedTuple):
    """The result, on the input's backend, with signs settled."""

    solution: Solution
    report: Report
    #: What the caller's `Measure` gave.
    measured: Any


def run(
    request: Request, data: Input, measure: Measure | None = None, given: tuple[Any, ...] = ()
) -> Outcome:
    """Plan and compute a request. `given` is what its solvers take beyond an operand and a goal."""
    work = _Work(request, data, given)
    try:
        if data.origin is None:
            return _try_routes(work, measure)
        with data.naming_origin():
            return _try_routes(work, measure)
    except BaseException as error:
        if work.card is not None:  # a notebook keeps the last traceback, and with it our arrays
            from traceback import clear_frames

            clear_frames(error.__traceback__)
        raise
    finally:
        work.release()


def _try_routes(work: _Work, measure: Measure | None) -> Outcome:
    started, request = time.perf_counter(), work.request
    plan = plan_here(request)
    recovery = Recovery(request, plan.routes)
    while recovery.waiting:
        route = recovery.waiting.pop(0)
        failures = CPU.failures if route.room is None else cuda.Cuda.failures
        try:
            found, measured = work.attempt(route, measure)
        except InputError:
            raise
        except failures as error:
            recovery.note(route, error)
            continue
        recovery.warn_of_handover(route)
        abandoned = tuple(recovery.abandoned)
        reason = "the routes before it were given up on" if abandoned else plan.reason
        # Rounding the result to its type leaves about this much, however exact it was.
        residual = max(float(found.residual), epsilon(request.dtype))
        seconds, passes = time.perf_counter() - started, work.tally.passes
        report = Report(route.backend, route.method, reason, residual, passes, seconds, abandoned)
        return Outcome(found, report, measured)
    tried = "; ".join(map(str, recovery.abandoned))
    if recovery.only_memory:
        raise MemoryError(f"every route ran out of memory ({tried})")
    raise ConvergenceError(f"no route met the accuracy contract ({tried})")


class _Work:
    """What the routes of one request share."""

    def __init__(self, request: Request, data: Input, given: tuple[Any, ...]) -> None:
        self.request, self.data, self.given, self.tally = request, data, given, Tally()
        #: The last route's operand, and the room that it was made for.
        self.operand: Operand | None = None
        self.room: cuda.Room | None = None
        #: The card that has been used, if any, and the cap on its memory.
        self.card: int | None = None
        self.cap: memory.Cap | None = None

    def attempt(self, route: Route, measure: Measure | None) -> tuple[Solution, Any]:
        """A route's result, where the input lives."""
        request, goal = self.request, self.request.goal
        goal = goal._replace(
            patience=route.patience,
            step_work=route.step_work,
            precision=route.precision,
            pace=route.pace,
        )
        self.tally.forget()
        backend: Backend = CPU
        if route.room is not None:
            backend, self.card = cuda.Cuda(route.card, route.room), route.card
        with backend.session(request.shape), self._capped(route):
            if len(request.shape) > 2:
                return self._solve_stack(route, backend, goal), None
            # A later route in the same room finds the data uploaded and the means measured.
            if self.operand is None or self.room != route.room:
                self.operand, self.room = None, route.room
                options = (request.center, request.scale, self.tally)
                self.operand = operand_of(backend, self.data, *options)
                self.operand.is_tight = request.memory is not None
            solve = SOLVERS[request.task][route.method]
            found = _finish(request, solve(self.operand, goal, *self.given))
            if backend is not CPU:
                underflow.require_resolved(request, backend, self.data, found.values, self.operand)
            if request.task != "lstsq":
                signs.apply(backend.xp, found)
            return self._at_home(found, backend), measure and measure(self.operand, found)

    def _capped(self, route: Route) -> AbstractContextManager[Any]:
        if route.room is None or self.request.memory is None:
            return nullcontext()
        self.cap = self.cap or memory.Cap(self.request.memory)
        return self.cap.enforced()

    def _solve_stack(self, route: Route, backend: Backend, goal: Goal) -> Solution:
        """Its members get their signs while they are in the cache."""
        data = self.data
        if self.request.home is not None and self.request.home != route.card:
            data = data._replace(array=move(data.array, CPU))
        found = stacks.solve(self.request.task, route.method, backend, data, goal, self.tally)
        if backend is not CPU:
            underflow.require_resolved(self.request, backend, data, found.values, None)
        return self._at_home(_finish(self.request, found), home_of(data.array))

    def _at_home(self, found: Solution, place: Backend) -> Solution:
        home = home_of(self.data.array)
        return found if place.place == home.place else found.on(home)

    def release(self) -> None:
        """Let go of the card's memory, unless the caller works with CuPy and so shares its pool."""
        if self.card is not None and (self.request.home is None or self.data.library):
            self.operand = None
            self.tally.forget()
            with suppress(RuntimeError):  # the card may be lost
                memory.release(self.card)


def _finish(request: Request, found: Solution) -> Solution:
    """Keep what was asked for, in the result's type."""
    if request.task in ("eig", "lstsq"):  # their types depend on more than the matrix's
        return found
    goal, dtype = request.goal, request.dtype
    left = _owned(found.left, dtype, goal.k) if goal.left else None
    right = _owned(found.right, dtype, goal.k) if goal.right else None
    values = _owned(found.values, real_type(dtype), goal.k)
    if not max(values.max(), -values.min()) < float("inf"):
        raise InputError(f"the input's values are too large: the result overflows {dtype}")
    return Solution(left, values, right, found.residual)


def _owned(array: Array, dtype: DType, k: int | None) -> Array:
    # A few leading columns may be a view, which would keep all the others in memory.
    is_cut = array.base is not None and not (array.flags.forc and array.base.size == array.size)
    return array.astype(dtype, copy=k is not None and is_cut)
