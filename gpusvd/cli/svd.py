"""gpusvd svd"""

from gpusvd import linalg
from gpusvd.cli import console, options
from gpusvd.readers import Selection

FILES = ("U.npy", "S.npy", "Vh.npy")


def svd(
    file: options.File,
    k: options.Count = None,
    drop: options.Drop = None,
    header: options.Header = None,
    out: options.Folder = None,
    as_json: options.Json = False,
    method: options.Method = "auto",
    backend: options.Backend = "auto",
    memory: options.Memory = None,
) -> None:
    """Singular values of a matrix; with --out, its thin factors too."""
    options.protect([file], out, FILES)
    matrix = options.read(file, Selection(None, drop or (), header)).values
    k = options.count_for(matrix, k)
    result = linalg.svd(
        matrix, full_matrices=False, k=k, method=method, backend=backend, memory=memory
    )
    options.write_factors(out, FILES, result)
    if as_json:
        console.print_json(result.report, shape=matrix.shape, singular_values=result.S)
    else:
        console.print_values("Singular value", result.S, result.report)
