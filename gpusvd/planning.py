"""Ask what a call would do, without running it."""

import math
from typing import Any, Literal, Unpack

from gpusvd.analysis.solve import pca_request
from gpusvd.dispatch import How, Plan, plan_here
from gpusvd.dispatch.request import memory_budget
from gpusvd.errors import InputError
from gpusvd.linalg.decompositions import eigh_request, svd_request
from gpusvd.linalg.eigen import eig_request
from gpusvd.linalg.fitting import lstsq_request
from gpusvd.operands.inputs import as_input, as_matrix
from gpusvd.readers.inputs import opened
from gpusvd.solvers import Which


def plan(
    a: Any,
    task: Literal["svd", "svdvals", "eigh", "eigvalsh", "eig", "eigvals", "lstsq", "pca"] = "svd",
    *,
    k: float | str | None = None,
    full_matrices: bool = True,
    which: Which = "largest",
    center: bool = True,
    scale: bool = False,
    **how: Unpack[How],
) -> Plan:
    """The routes that the function `task` would try on `a`, why, and their memory.

    Only the shape, type and place of `a` are looked at, so a broadcast array will do:

    >>> import numpy as np
    >>> plan(np.broadcast_to(np.float32(0), (1_000_000, 100)), "pca", k=10).method
    'gram'
    """
    streams = task == "pca" or (k is not None and task in ("svd", "svdvals"))
    a = opened(a, memory_budget(how.get("memory")) if streams else math.inf)
    data = as_matrix(a) if task == "pca" else as_input(a)
    if task in ("svd", "svdvals"):
        request = svd_request(data, k, task == "svd", full_matrices, how)
    elif task in ("eigh", "eigvalsh"):
        request = eigh_request(data, k, task == "eigh", which, how)
    elif task in ("eig", "eigvals"):
        request = eig_request(data, task == "eig", how)
    elif task == "lstsq":
        request = lstsq_request(data, how)
    elif task == "pca":
        request = pca_request(data, k, center, scale, how)
    else:
        raise InputError(
            f"task must be svd, svdvals, eigh, eigvalsh, eig, eigvals, lstsq or pca, not {task!r}"
        )
    return plan_here(request)
