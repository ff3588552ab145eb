"""Run a plan: try each route until one passes its check."""

import time
from typing import NamedTuple

from gpusvd import backends
from gpusvd.arrays import Array, DType, epsilon, real_type
from gpusvd.backends import Backend
from gpusvd.dispatch.planner import Route, plan_here
from gpusvd.dispatch.report import Abandoned, Report
from gpusvd.dispatch.request import Request
from gpusvd.errors import ConvergenceError, InputError
from gpusvd.operands import Operand, operand_of
from gpusvd.operands.inputs import Input
from gpusvd.operands.operand import Tally
from gpusvd.operands.scaling import Scaling
from gpusvd.solvers import SOLVERS, Solution, signs, stacks


class Outcome(NamedTuple):
    """The result, on the input's backend, with signs settled."""

    solution: Solution
    report: Report
    #: Only if it was asked for.
    scaling: Scaling | None


def run(request: Request, data: Input, with_scaling: bool = False) -> Outcome:
    """Plan and compute a request."""
    started, tally = time.perf_counter(), Tally()
    plan, home = plan_here(request, data.array), backends.home_of(data.array)
    abandoned: list[Abandoned] = []
    operands: dict[str, Operand] = {}
    for route in plan.routes:
        backend = backends.named(route.backend, data.array)
        try:
            with backend.session(request.shape):
                found = _solve(request, route, backend, data, operands, tally)
                found = _finish(request, backend, home, found)
                scaling = operands[backend.name].scaling if with_scaling else None
        except InputError:
            raise
        except backend.failures as error:
            abandoned.append(Abandoned(route.backend, route.method, str(error) or repr(error)))
            continue
        reason = "the routes before it were given up on" if abandoned else plan.reason
        # Rounding the result to its type leaves about this much, however exact it was.
        residual = max(float(found.residual), epsilon(request.dtype))
        seconds = time.perf_counter() - started
        report = Report(
            route.backend, route.method, reason, residual, tally.passes, seconds, tuple(abandoned)
        )
        return Outcome(found, report, scaling)
    raise ConvergenceError(f"no route met the accuracy contract ({'; '.join(map(str, abandoned))})")


def _solve(
    request: Request,
    route: Route,
    backend: Backend,
    data: Input,
    operands: dict[str, Operand],
    tally: Tally,
) -> Solution:
    goal = request.goal
    if route.patience != goal.patience:
        goal = goal._replace(patience=route.patience, step_work=route.step_work)
    if len(request.shape) > 2:
        tally.passes += 1
        stack = data._replace(array=backends.move(data.array, backend))
        return stacks.solve(request.task, route.method, backend, stack, goal)
    # A later route on the same backend finds the data uploaded and the means measured.
    if backend.name not in operands:
        operands[backend.name] = operand_of(backend, data, request.center, request.scale, tally)
    return SOLVERS[request.task][route.method](operands[backend.name], goal)


def _finish(request: Request, backend: Backend, home: Backend, found: Solution) -> Solution:
    """Keep what was asked for, in the result's type, with signs settled, where the input lives."""
    goal, dtype = request.goal, request.dtype
    left = _owned(found.left, dtype, goal.k) if goal.left else None
    right = _owned(found.right, dtype, goal.k) if goal.right else None
    values = _owned(found.values, real_type(dtype), goal.k)
    if not max(values.max(), -values.min()) < float("inf"):
        raise InputError(f"the input's values are too large: the result overflows {dtype}")
    found = Solution(left, values, right, found.residual)
    if len(request.shape) == 2:  # the members of a stack got theirs while they were in the cache
        signs.apply(backend.xp, found)
    if backend.place == home.place:
        return found
    left, values, right = (None if a is None else backends.move(a, home) for a in found[:3])
    return Solution(left, values, right, found.residual)


def _owned(array: Array, dtype: DType, k: int | None) -> Array:
    # A few leading columns may be a view, which would keep all the others in memory.
    return array.astype(dtype, copy=k is not None and array.base is not None)
