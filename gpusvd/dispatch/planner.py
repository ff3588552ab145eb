"""Choose the routes for a request."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from gpusvd.backends import cuda
from gpusvd.dispatch import machine
from gpusvd.dispatch.costs import Cost, Model
from gpusvd.dispatch.device_costs import DeviceModel
from gpusvd.dispatch.machine import Processor
from gpusvd.dispatch.request import Request
from gpusvd.limits import format_bytes
from gpusvd.solvers import gram, stacks
from gpusvd.solvers.types import Pace, Precision

# Starting CUDA takes about a second, so a job that the CPU finishes sooner than this never asks.
WORTH_A_GPU_SECONDS = 0.25
# A job whose input and result have no more entries than this is planned without a look around.
SMALL_ENTRIES = 1 << 19
# So is a larger one that takes little time and memory.
QUICK_ENTRIES, QUICK_SECONDS, QUICK_BYTES = 1 << 22, 0.01, 1 << 25
# For a sparse matrix or an operator, a faster route may take this much more than the leanest.
LEAN_BYTES = 1 << 25
# The members of a stack may go one by one if each has this many entries.
LARGE_MEMBER = 1 << 17

WHY = {
    "direct": "one factorization of the whole matrix",
    "gram": "matrix products reduce it to a {n}×{n} problem",
    "randomized": "a few passes find the leading {k} of {n} values",
    "jacobi": "rotations decompose many small matrices at once, one in each vector lane",
}


@dataclass(frozen=True)
class Route:
    """One way to compute the result, with its estimated time and its memory beyond the input."""

    backend: str
    method: str
    seconds: float
    memory: int
    #: The next route's time, in steps of this one's iteration. Infinite for the last route.
    patience: float = math.inf
    #: The flops that one such step is worth.
    step_work: float = math.inf
    #: On a card: which one, how its memory is used, and the precision in which products start.
    card: int | None = None
    room: cuda.Room | None = None
    precision: Precision = "own"
    pace: Pace = field(default_factory=Pace)


class _Option(NamedTuple):
    route: Route
    #: The lowest is tried first.
    rank: tuple[bool, float]
    budget: float
    #: The seconds and the flops of one step of its iteration.
    step: float
    step_work: float


@dataclass(frozen=True)
class Plan:
    """The routes to try, in order, and why the first is first."""

    routes: tuple[Route, ...]
    reason: str

    @property
    def backend(self) -> str:
        """The first route's backend."""
        return self.routes[0].backend

    @property
    def method(self) -> str:
        """The first route's method."""
        return self.routes[0].method

    @property
    def memory(self) -> int:
        """The first route's estimated bytes beyond the input, the result included."""
        return self.routes[0].memory

    def __str__(self) -> str:
        return f"{self.method} on {self.backend}, about {format_bytes(self.memory)}: {self.reason}"


def plan_here(request: Request) -> Plan:
    """The plan on this machine."""
    *stack, rows, columns = request.shape
    square = max(rows, columns) ** 2 if request.goal.full_matrices else rows * columns
    entries = math.prod(stack) * square
    small = entries <= SMALL_ENTRIES or (entries <= QUICK_ENTRIES and _is_quick(request))
    cpu = machine.ANY_CPU if small else machine.this_cpu()
    if request.backend == "cuda" or (request.backend == "auto" and request.home is not None):
        return choose(request, cpu, machine.this_gpu(request.card))
    gpu = None
    if request.backend == "auto" and not small and _worth_a_gpu(request, cpu):
        # No CUDA here, or the card is full, or has stopped working, as it does in a forked child.
        with suppress(RuntimeError, MemoryError):
            gpu = machine.this_gpu(None)
    return choose(request, cpu, gpu)


@lru_cache(maxsize=256)
def _is_quick(request: Request) -> bool:
    first = _options(request, machine.ANY_CPU)[0].route
    return (
        request.backend != "cuda" and first.seconds < QUICK_SECONDS and first.memory < QUICK_BYTES
    )


def _worth_a_gpu(request: Request, cpu: Processor) -> bool:
    if request.task == "eig":  # cuSOLVER does much of that on the host, and loops over a stack
        return False
    return min(option.route.seconds for option in _options(request, cpu)) > WORTH_A_GPU_SECONDS


@lru_cache(maxsize=256)
def choose(request: Request, cpu: Processor, gpu: Processor | None) -> Plan:
    """The plan on a given machine: a pure function."""
    on_cpu, on_gpu = _options(request, cpu), _options(request, gpu) if gpu else []
    if gpu and request.backend == "cuda":
        # The accuracy contract ends on the CPU, whichever backend was asked for.
        options = on_gpu + on_cpu * (request.method == "auto")
    elif gpu and request.home is not None:
        options = on_gpu + on_cpu
    else:
        options = sorted(on_cpu + on_gpu, key=lambda option: option.rank)
    fitting = [option for option in options if option.route.memory <= option.budget]
    required = on_gpu if request.backend == "cuda" and on_gpu else options
    if not any(option in fitting for option in required):
        least = min(required, key=lambda option: option.route.memory)
        raise MemoryError(_too_large(request, least))
    routes = [option.route for option in fitting]
    return Plan(_chain(request, fitting), _reason(request, options[0].route, routes))


def _model(request: Request, processor: Processor) -> Model:
    if processor.backend == "cpu":
        return Model(request, processor)
    return DeviceModel(request, processor, _budget(request, processor))


def _cost(model: Model, method: str) -> Cost:
    request = model.request
    if len(request.shape) == 2 or method in stacks.TOGETHER:
        return model.cost(method)
    member = _model(request._replace(shape=request.shape[-2:], must_merge=False), model.processor)
    return model.repeated(member.cost(method))


def _options(request: Request, processor: Processor) -> list[_Option]:
    """A processor's routes, best first."""
    model = _model(request, processor)
    costs = {method: _cost(model, method) for method in _methods(request, processor)}
    # A matrix is held as sparse or as an operator to save memory, so that comes before speed.
    allowance = math.inf if request.storage == "dense" else min(model.spare_bytes, LEAN_BYTES)
    lean = min((cost.memory for cost in costs.values()), default=0) + allowance
    lean = max(lean, model.spare_bytes) if request.storage == "sparse" else lean
    options = []
    for method, (seconds, memory, step, room, precision, pace) in costs.items():
        route = Route(processor.backend, method, seconds, memory)
        route = replace(route, card=processor.card, room=room, precision=precision, pace=pace)
        rank, budget = (memory > lean, seconds), _budget(request, processor)
        options.append(_Option(route, rank, budget, step, step * model.double_rate))
    return sorted(options, key=lambda option: option.rank)


def _methods(request: Request, processor: Processor) -> list[str]:
    if request.method != "auto":
        return [request.method]
    goal, on_cpu = request.goal, processor.backend == "cpu"
    useful = {
        "randomized": goal.share is not None or (goal.k or math.inf) < min(request.shape[-2:]),
        "gram": request.storage != "operator",
        "jacobi": on_cpu and request.suits_lanes,
    }
    if not on_cpu:
        size = min(request.shape[-2:])
        eigh_works = cuda.eigh_is_reliable((size, size))
        svd_works = cuda.svd_is_reliable(request.shape, goal.full_matrices)
        useful["direct"] = svd_works if request.task in ("svd", "lstsq") else eigh_works
        useful["gram"] = eigh_works or gram.iterates(size, goal.k or size, processor.backend)
    if len(request.shape) > 2 and math.prod(request.shape[-2:]) < LARGE_MEMBER:
        useful["gram"] = useful["randomized"] = False
    if request.task == "lstsq" and request.shape[0] < 2 * request.shape[1]:
        useful["gram"] = False
    return [method for method in request.methods if useful.get(method, True)]


def _budget(request: Request, processor: Processor) -> float:
    if processor.backend == "cpu":  # the host can swap, so a budget above what is free stands
        return request.memory or processor.free_bytes
    return min(request.memory or math.inf, processor.free_bytes)


def _chain(request: Request, options: list[_Option]) -> tuple[Route, ...]:
    """The routes up to LAPACK on the CPU, after which nothing would do better."""
    chain: list[Route] = []
    for (route, _, _, step, work), following in pairwise(options):
        if (route.backend, route.method) == ("cpu", "direct"):
            return (*chain, route)
        # A named method would do no better on the other backend, so it keeps trying on this one.
        if request.method == "auto":
            route = replace(route, patience=following.route.seconds / step, step_work=work)
        chain.append(route)
    return (*chain, options[-1].route)


def _reason(request: Request, first: Route, fitting: list[Route]) -> str:
    best, *others = fitting
    if request.method != "auto":
        reason = f"method={request.method!r} was asked for"
    else:
        reason = WHY[best.method].format(n=min(request.shape[-2:]), k=request.goal.k)
    reason += _on_the_card(request, best)
    if others and others[0].seconds > best.seconds:
        ratio = others[0].seconds / best.seconds
        reason += (
            f"; {others[0].method} on {others[0].backend} would take about {ratio:.1f}× as long"
        )
    if first != best:
        needs = format_bytes(first.memory)
        reason += f"; {first.method} on {first.backend} needs {needs}, which does not fit"
    elif best.backend == "cpu" and request.backend == "cuda":
        reason += "; cuSOLVER is not known to be right at this size"
    return reason


def _on_the_card(request: Request, route: Route) -> str:
    if route.room is None:
        return ""
    notes = f"; on cuda:{route.card}"
    if math.isfinite(kept := route.room.kept_bytes):
        notes += f", which keeps {format_bytes(kept)} of the input and streams the rest"
    return notes + "; float32 products first, then float64" * (route.precision == "single")


def _too_large(request: Request, option: _Option) -> str:
    least = option.route
    if request.goal.full_matrices and request.shape[-1] != request.shape[-2]:
        advice = "pass full_matrices=False"
    else:
        takes_fewer = request.goal.k != 1 and request.task in ("svd", "eigh")
        advice = "ask for fewer values with k=" if takes_fewer else "allow more memory"
    return (
        f"{request.task} of shape {request.shape} needs about {format_bytes(least.memory)} on "
        f"{least.backend}, but {format_bytes(option.budget)} is available; {advice}"
    )
