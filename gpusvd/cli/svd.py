"""gpusvd svd"""

import math

from gpusvd.cli import cluster, console, options, reading
from gpusvd.dispatch import How
from gpusvd.linalg.decompositions import checked_svd
from gpusvd.readers import Selection

FILES = ("U.npy", "S.npy", "Vh.npy")


@reading.with_options
def svd(
    selection: Selection,
    file: options.File,
    k: options.Count = None,
    out: options.Folder = None,
    as_json: options.Json = False,
    method: options.Method = "auto",
    backend: options.Backend = "auto",
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Singular values of a matrix; with --out, its thin factors too."""
    options.protect([file], out, FILES)
    # Without -k, U is as large as the matrix, so there is nothing to gain from blocks.
    budget = options.budget_for(memory, scheduler) if k or scheduler else math.inf
    matrix = reading.read(file, selection, budget).input
    k, how = options.count_for(matrix, k), How(method=method, backend=backend, memory=memory)
    with cluster.spread(matrix, scheduler) as data:
        result = checked_svd(data, k, out is not None, False, how)
        options.write_factors(out, FILES, result)
    if as_json:
        console.print_json(result.report, shape=matrix.array.shape, singular_values=result.S)
    else:
        console.print_values("Singular value", result.S, result.report)
