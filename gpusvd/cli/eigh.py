"""gpusvd eigh"""

import math
from typing import Annotated

import typer

from gpusvd.cli import console, options, reading
from gpusvd.dispatch import How
from gpusvd.linalg.decompositions import run_eigh
from gpusvd.readers import Selection
from gpusvd.solvers import Which

FILES = ("eigenvalues.npy", "eigenvectors.npy")


@reading.with_options
def eigh(
    selection: Selection,
    file: options.File,
    k: options.Count = None,
    which: Annotated[Which, typer.Option(help="Which values -k keeps.")] = "largest",
    uplo: Annotated[
        str | None, typer.Option(metavar="L|U", help="Read only the lower or upper triangle.")
    ] = None,
    out: options.Folder = None,
    as_json: options.Json = False,
    method: Annotated[str, typer.Option(help="auto, direct, randomized or jacobi.")] = "auto",
    backend: options.Backend = "auto",
    memory: options.Memory = None,
) -> None:
    """Eigenvalues of a symmetric matrix, ascending; with --out, its eigenvectors too."""
    options.protect([file], out, FILES)
    matrix = reading.read(file, selection, math.inf).input
    k, how = options.count_for(matrix, k), How(method=method, backend=backend, memory=memory)
    (_, values, vectors, _), report, _ = run_eigh(matrix, uplo, k, which, out is not None, how)
    options.write_factors(out, FILES, (values, vectors))
    if as_json:
        console.print_json(report, shape=matrix.array.shape, eigenvalues=values)
    else:
        console.print_values("Eigenvalue", values, report)
