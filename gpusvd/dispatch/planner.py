"""Choose the routes for a request."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from gpusvd.arrays import Array
from gpusvd.dispatch import machine
from gpusvd.dispatch.costs import Model
from gpusvd.dispatch.machine import Processor
from gpusvd.dispatch.request import Request

# Starting CUDA takes about a second, so a job that the CPU finishes sooner than this never asks.
WORTH_A_GPU_SECONDS = 0.25
# A job whose input and result have no more entries than this is planned without a look around.
SMALL_ENTRIES = 1 << 19
# For a sparse matrix or an operator, a faster route may take this much more than the leanest.
LEAN_BYTES = 1 << 25

WHY = {
    "direct": "one factorization of the whole matrix",
    "gram": "matrix products reduce it to a {n}×{n} eigenproblem",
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


def plan_here(request: Request, like: Array | None = None) -> Plan:
    """The plan on this machine. `like` is the input, which may be on a device."""
    *stack, rows, columns = request.shape
    square = max(rows, columns) ** 2 if request.goal.full_matrices else rows * columns
    entries = math.prod(stack) * square
    small = entries <= SMALL_ENTRIES
    cpu = machine.ANY_CPU if small else machine.this_cpu()
    if request.backend == "cuda" or (request.backend == "auto" and request.on_device):
        return choose(request, cpu, machine.this_gpu(like))
    gpu = None
    if request.backend == "auto" and not small and _worth_a_gpu(request, cpu):
        # No CUDA here, or it has stopped working, as it does in a forked child.
        with suppress(RuntimeError):
            gpu = machine.this_gpu(None)
    return choose(request, cpu, gpu)


def _worth_a_gpu(request: Request, cpu: Processor) -> bool:
    model = Model(request, cpu)
    seconds = min(model.cost(method).seconds for method in _methods(request, cpu))
    return seconds > WORTH_A_GPU_SECONDS


@lru_cache(maxsize=256)
def choose(request: Request, cpu: Processor, gpu: Processor | None) -> Plan:
    """The plan on a given machine: a pure function."""
    on_gpu_only = gpu is not None and (request.backend == "cuda" or request.on_device)
    processors = [p for p in (None if on_gpu_only else cpu, gpu) if p is not None]
    models = {p.backend: Model(request, p) for p in (cpu, gpu) if p is not None}
    pairs = [(p.backend, method) for p in processors for method in _methods(request, p)]
    options = sorted(
        (Route(backend, method, *models[backend].cost(method)) for backend, method in pairs),
        key=lambda route: route.seconds,
    )
    if request.storage != "dense":
        # Whoever holds a matrix this way does so to save memory, so that comes before speed.
        lean = min(route.memory for route in options) + min(models["cpu"].spare_bytes, LEAN_BYTES)
        options.sort(key=lambda route: route.memory > lean)
    if request.method == "auto" and on_gpu_only:
        options.append(Route("cpu", "direct", *models["cpu"].cost("direct")))
    fitting = [r for r in options if r.memory <= _budget(request, models[r.backend].processor)]
    if not fitting or (on_gpu_only and fitting[0].backend == "cpu" and request.backend == "cuda"):
        least = min(options[: len(pairs)], key=lambda route: route.memory)
        raise MemoryError(_too_large(request, least, models[least.backend].processor))
    return Plan(_chain(fitting, models), _reason(request, options, fitting))


def _methods(request: Request, processor: Processor) -> list[str]:
    if request.method != "auto":
        return [request.method]
    goal = request.goal
    useful = {
        "randomized": goal.share is not None or (goal.k or math.inf) < min(request.shape[-2:]),
        "gram": request.storage != "operator",
        "jacobi": processor.backend == "cpu" and request.suits_lanes,
    }
    return [method for method in request.methods if useful.get(method, True)]


def _budget(request: Request, processor: Processor) -> float:
    return request.memory or processor.free_bytes


def _chain(routes: list[Route], models: dict[str, Model]) -> tuple[Route, ...]:
    """The routes up to LAPACK on the CPU, after which nothing would do better."""
    chain: list[Route] = []
    for route, following in pairwise(routes):
        if (route.backend, route.method) == ("cpu", "direct"):
            return (*chain, route)
        model = models[route.backend]
        step = model.iteration_seconds()
        patience, work = following.seconds / step, step * model.double_rate
        chain.append(replace(route, patience=patience, step_work=work))
    return (*chain, routes[-1])


def _reason(request: Request, options: list[Route], fitting: list[Route]) -> str:
    best, *others = fitting
    if request.method != "auto":
        reason = f"method={request.method!r} was asked for"
    else:
        reason = WHY[best.method].format(n=min(request.shape[-2:]), k=request.goal.k)
    if others and others[0].seconds > best.seconds:
        ratio = others[0].seconds / best.seconds
        reason += (
            f"; {others[0].method} on {others[0].backend} would take about {ratio:.1f}× as long"
        )
    if options[0] != best:
        needs = format_bytes(options[0].memory)
        reason += f"; {options[0].method} on {options[0].backend} needs {needs}, which does not fit"
    return reason


def _too_large(request: Request, least: Route, processor: Processor) -> str:
    if request.goal.full_matrices and request.shape[-1] != request.shape[-2]:
        advice = "pass full_matrices=False"
    else:
        advice = "ask for fewer values with k=" if request.goal.k != 1 else "allow more memory"
    return (
        f"{request.task} of shape {request.shape} needs about {format_bytes(least.memory)} on "
        f"{least.backend}, but {format_bytes(_budget(request, processor))} is available; {advice}"
    )


def format_bytes(count: float) -> str:
    """A size in decimal units."""
    power = min(5, max(0, int(math.log10(max(count, 1) * 1.0005) // 3)))
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"
