"""What the caller asked for, validated, and without the data."""

import math
import numbers
import os
import re
from itertools import pairwise
from typing import Literal, NamedTuple, TypedDict

from gpusvd.arrays import Array, DType
from gpusvd.backends import cuda
from gpusvd.errors import InputError
from gpusvd.limits import format_bytes
from gpusvd.operands.inputs import Input, Storage
from gpusvd.operands.stored import Stored
from gpusvd.solvers import SOLVERS, Goal, contract, stacks

Task = Literal["svd", "eigh", "eig", "lstsq"]


class HowWithoutTol(TypedDict, total=False):
    """`How`, for a function that has a `tol` of its own."""

    method: str
    backend: str
    seed: int | None
    memory: int | float | str | None


class How(HowWithoutTol, total=False):
    """The keywords that every decomposition takes; docs/api.md describes them."""

    tol: float | None


class Request(NamedTuple):
    """All that a plan depends on, apart from the machine."""

    task: Task
    shape: tuple[int, ...]
    dtype: DType
    #: Bytes per entry as the data is stored.
    itemsize: int
    #: The card that holds the input, or None for the host.
    home: int | None
    goal: Goal
    center: bool
    scale: bool
    method: str
    backend: str
    memory: int | None
    storage: Storage = "dense"
    #: The entries that a sparse matrix holds.
    stored: int = 0
    #: The card that `backend` names, or else the input's.
    card: int | None = None
    #: The size of a file's blocks; 0 for a Dask array, whose blocks are elsewhere; else None.
    block_bytes: int | None = None
    #: For leading values: whether BLAS cannot multiply the input as it lies.
    needs_copy: bool = False
    #: Whether it takes a copy to make a stack's batch axes one.
    must_merge: bool = False

    def on_card(self, index: int | None) -> bool:
        """Whether the input is on this card already."""
        return self.home is not None and self.home == index

    @property
    def methods(self) -> list[str]:
        """The methods that can serve this task."""
        return list(SOLVERS[self.task])

    @property
    def suits_lanes(self) -> bool:
        """Whether this is a stack that the Jacobi kernels can take."""
        is_stack = len(self.shape) > 2
        return is_stack and stacks.suits_lanes(self.shape, self.goal.full_matrices)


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
    home = cuda.card_of(data.array)
    if unknown := how.keys() - How.__optional_keys__:
        raise TypeError(f"unexpected keyword {min(unknown)!r}")
    seed, tol = _seed(how.get("seed", 0)), _tol(how.get("tol"), dtype)
    if goal.k is not None or seed != goal.seed:
        goal = goal._replace(seed=seed, tol=0.0 if goal.k is None else tol)
    method, (backend, card) = how.get("method", "auto"), _backend(how.get("backend", "auto"))
    if method == "jacobi":
        goal, backend = goal._replace(relative=True), _only_cpu(how, "method='jacobi'")
    memory, storage = memory_budget(how.get("memory")), data.storage
    options = (center, scale, method, backend, memory)
    request = Request(
        task,
        shape,
        dtype,
        itemsize,
        home,
        goal,
        *options,
        storage,
        0,
        home if card is None else card,
    )
    if goal.k is not None and (center or scale or not data.is_plain):
        request = request._replace(needs_copy=True)
    if len(shape) > 3 and not _merges_freely(data.array):
        request = request._replace(must_merge=True)
    if data.is_streamed:
        request = _for_stream(request, data, how)
    if storage != "dense":
        request = _for_storage(request, data, storage, how)
    if method != "auto" and method not in request.methods:
        raise InputError(
            f"method for {task} must be one of {['auto', *request.methods]}, not {method!r}"
        )
    return request


def _merges_freely(stack: Array) -> bool:
    axes = [axis for axis in zip(stack.shape[:-2], stack.strides, strict=False) if axis[0] > 1]
    return all(outer == size * inner for (_, outer), (size, inner) in pairwise(axes))


def _for_stream(request: Request, data: Input, how: How) -> Request:
    if request.task == "eigh":
        raise InputError(
            "eigh needs the matrix in memory or in a memory map, and this is too large"
        )
    if not isinstance(data.array, Stored):
        # A Dask array's blocks are worked on where they lie, on a card too.
        return request._replace(backend=_only_cpu(how, "a Dask array's solver"), block_bytes=0)
    if data.storage == "sparse":
        request = request._replace(backend=_only_cpu(how, "a streamed sparse matrix"))
    return request._replace(block_bytes=data.array.block_bytes)


def _for_storage(request: Request, data: Input, storage: Storage, how: How) -> Request:
    what = "a sparse matrix" if storage == "sparse" else "a LinearOperator"
    if request.goal.k is None:
        size = format_bytes(math.prod(request.shape) * request.dtype.itemsize)
        raise InputError(
            f"{what} needs k=, the number of values to compute, up to {min(request.shape)} for "
            f"shape {request.shape}; all its vectors would take at least {size}"
        )
    if storage == "sparse":
        return request._replace(stored=data.array.stored)
    return request._replace(backend=_only_cpu(how, what))


def checked_count(k: object, shape: tuple[int, ...]) -> int | None:
    """`k` as a number of values to compute."""
    if k is None:
        return None
    most = min(shape[-2:])
    if isinstance(k, bool) or not isinstance(k, numbers.Integral) or not 1 <= int(k) <= most:
        raise InputError(f"k must be a whole number from 1 to {most} for shape {shape}, not {k!r}")
    return int(k)


def parse_bytes(size: float | str, what: str = "memory") -> int:
    """A number of bytes, given as a number or as text such as "2GB" or "512 MiB"."""
    amount = size
    if isinstance(size, str) and (
        match := re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
    ):
        number, prefix, binary = match.groups()
        amount = float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    if not isinstance(amount, numbers.Real) or not 1 <= float(amount) < math.inf:
        raise InputError(f"{what} must be a number of bytes or a size such as '2GB', not {size!r}")
    return int(float(amount))


def memory_budget(size: float | str | None) -> int | None:
    """The bytes that the caller or the environment allows, if either says."""
    if size is not None:
        return parse_bytes(size)
    default = os.environ.get("GPUSVD_MEMORY")
    return parse_bytes(default, "GPUSVD_MEMORY") if default else None


def _backend(name: str) -> tuple[str, int | None]:
    """The backend, and the card if one is named."""
    what = "backend"
    if name == "auto":
        name, what = os.environ.get("GPUSVD_BACKEND") or "auto", "GPUSVD_BACKEND"
    if name in ("auto", "cpu", "cuda"):
        return name, None
    if isinstance(name, str) and (match := re.fullmatch("cuda:([0-9]+)", name)):
        return "cuda", int(match[1])
    raise InputError(f"{what} must be 'auto', 'cpu', 'cuda' or a card like 'cuda:1', not {name!r}")


def _only_cpu(how: How, what: str) -> str:
    if (backend := how.get("backend", "auto")).startswith("cuda"):
        raise InputError(f"{what} runs on the CPU only; leave out backend={backend!r}")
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
