"""What the caller asked for, validated, and without the data."""

import math
import numbers
import os
import re
from typing import Literal, NamedTuple, TypedDict

from gpusvd.arrays import DType
from gpusvd.backends import cuda
from gpusvd.errors import InputError
from gpusvd.operands.inputs import Input, Storage
from gpusvd.solvers import SOLVERS, Goal, contract, stacks

Task = Literal["svd", "eigh"]
BACKENDS = ("auto", "cpu", "cuda")


class How(TypedDict, total=False):
    """The keywords that every decomposition takes; docs/api.md describes them."""

    method: str
    backend: str
    tol: float | None
    seed: int | None
    memory: int | float | str | None


class Request(NamedTuple):
    """All that a plan depends on, apart from the machine."""

    task: Task
    shape: tuple[int, ...]
    dtype: DType
    #: Bytes per entry as the data is stored.
    itemsize: int
    on_device: bool
    goal: Goal
    center: bool
    scale: bool
    method: str
    backend: str
    memory: int | None
    storage: Storage = "dense"
    #: The entries that a sparse matrix holds.
    stored: int = 0

    @property
    def methods(self) -> list[str]:
        """The methods that can serve this task and shape."""
        return list(stacks.METHODS if len(self.shape) > 2 else SOLVERS[self.task])

    @property
    def suits_lanes(self) -> bool:
        """Whether this is a stack that the Jacobi kernels can take."""
        is_stack = len(self.shape) > 2
        return is_stack and stacks.suits_lanes(self.shape, self.dtype, self.goal.full_matrices)


def make_request(
    task: Task,
    data: Input,
    goal: Goal,
    how: How,
    center: bool = False,
    scale: bool = False,
) -> Request:
    """Check the caller's options and fill in the defaults."""
    shape, dtype, itemsize = data.array.shape, data.dtype, data.array.itemsize
    on_device = cuda.holds(data.array)
    if unknown := how.keys() - How.__optional_keys__:
        raise TypeError(f"unexpected keyword {min(unknown)!r}")
    seed, tol = _seed(how.get("seed", 0)), _tol(how.get("tol"), dtype)
    if goal.k is not None or seed != goal.seed:
        goal = goal._replace(seed=seed, tol=0.0 if goal.k is None else tol)
    method, backend = how.get("method", "auto"), _backend(how.get("backend", "auto"))
    if method == "jacobi":
        goal, backend = goal._replace(relative=True), _only_cpu(how, "method='jacobi'")
    memory = parse_bytes(how.get("memory"))
    request = Request(
        task, shape, dtype, itemsize, on_device, goal, center, scale, method, backend, memory
    )
    if (storage := data.storage) != "dense":
        request = _for_storage(request, data, storage, how)
    if method != "auto" and method not in request.methods:
        what = f"{task} of a stack" if len(shape) > 2 else task
        raise InputError(
            f"method for {what} must be one of {['auto', *request.methods]}, not {method!r}"
        )
    return request


def _for_storage(request: Request, data: Input, storage: Storage, how: How) -> Request:
    what = "a sparse matrix" if storage == "sparse" else "a LinearOperator"
    if request.goal.k is None:
        raise InputError(
            f"{what} needs k=, the number of values to compute, up to {min(request.shape)}"
        )
    stored = data.array.stored if storage == "sparse" else 0
    return request._replace(backend=_only_cpu(how, what), storage=storage, stored=stored)


def checked_count(k: object, shape: tuple[int, ...]) -> int | None:
    """`k` as a number of values to compute."""
    if k is None:
        return None
    most = min(shape[-2:])
    if isinstance(k, bool) or not isinstance(k, numbers.Integral) or not 1 <= int(k) <= most:
        raise InputError(f"k must be a whole number from 1 to {most} for shape {shape}, not {k!r}")
    return int(k)


def parse_bytes(size: float | str | None) -> int | None:
    """A number of bytes, given as a number or as text such as "2GB" or "512 MiB"."""
    if size is None:
        return None
    amount = size
    if isinstance(size, str) and (
        match := re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
    ):
        number, prefix, binary = match.groups()
        amount = float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    if not isinstance(amount, numbers.Real) or not 1 <= float(amount) < math.inf:
        raise InputError(f"memory must be a number of bytes or a size such as '2GB', not {size!r}")
    return int(float(amount))


def _backend(name: str) -> str:
    what = "backend"
    if name == "auto":
        name, what = os.environ.get("GPUSVD_BACKEND") or "auto", "GPUSVD_BACKEND"
    if name not in BACKENDS:
        raise InputError(f"{what} must be one of {list(BACKENDS)}, not {name!r}")
    return name


def _only_cpu(how: How, what: str) -> str:
    if how.get("backend") == "cuda":
        raise InputError(f"{what} runs on the CPU only; leave out backend='cuda'")
    return "cpu"


def _seed(seed: object) -> int | None:
    if seed is None:
        return None
    if not isinstance(seed, int | numbers.Integral) or int(seed) < 0:
        raise InputError(f"seed must be None or a whole number from 0 up, not {seed!r}")
    return int(seed)


def _tol(tol: object, dtype: DType) -> float:
    if tol is None:
        return contract.default_tol(dtype)
    if not isinstance(tol, numbers.Real) or not 0 <= float(tol) < 1:
        raise InputError(f"tol must be at least 0 and below 1, not {tol!r}")
    return float(tol)
