"""gpusvd compare"""

import math
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gpusvd.cli import console, options, reading
from gpusvd.errors import InputError
from gpusvd.export import folder
from gpusvd.readers import Selection

SPECTRA = (
    "harmonic (the default), even, steep, gaussian, rank-5, repeated, identity, or kappa-1e10."
)


@reading.with_options
def compare(
    selection: Selection,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help=options.FILE_HELP)] = None,
    shape: Annotated[
        str | None, typer.Option(metavar="MxN", help="Generate a matrix of this shape instead.")
    ] = None,
    spectrum: Annotated[str | None, typer.Option(metavar="NAME", help=SPECTRA)] = None,
    dtype: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Of a generated matrix. Default: float64.")
    ] = None,
    k: options.Count = None,
    task: Annotated[str, typer.Option(help="svd or pca.")] = "svd",
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD", help="Keep contestants so named. May be repeated."),
    ] = None,
    rounds: Annotated[int, typer.Option(help="Turns for each contestant.")] = 5,
    limit: Annotated[float, typer.Option(help="Leave out routes that take more seconds.")] = 30,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An earlier --json result. Exit 1 if worse than it."),
    ] = None,
    tolerance: Annotated[float, typer.Option(help="The slowdown that a baseline allows.")] = 0.3,
    out: options.Folder = None,
    as_json: options.Json = False,
) -> int:
    """Time, memory and accuracy of every backend, method and installed peer on one matrix."""
    from gpusvd.comparison import contest

    if (file is None) == (shape is None):
        raise InputError("give either a FILE or --shape, such as --shape 20000x200")
    options.protect(filter(None, (file, baseline)), out, folder.COMPARISON_FILES)
    matrix = file and reading.read(file, selection, math.inf).values
    settings: dict[str, Any] = {"task": task, "shape": shape and _shape(shape)}
    found = contest.compare(
        matrix,
        k,
        **settings,
        spectrum=spectrum,
        dtype=dtype,
        only=only or (),
        rounds=rounds,
        limit=limit,
        baseline=baseline,
        tolerance=tolerance,
        progress=console.note if sys.stderr.isatty() else lambda _: None,
    )
    print(found.to_json() if as_json else found)
    if out is not None:
        folder.write_comparison(out, found)
        console.note(f"wrote {', '.join(folder.COMPARISON_FILES)} to {out}")
    for line in found.regressions:
        console.note(f"worse than the baseline: {line}")
    if baseline is not None and not found.regressions:
        console.note("no worse than the baseline")
    return int(bool(found.regressions) or found.default.failed)


def _shape(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"\s*([0-9][0-9,_]*)\s*[xX×]\s*([0-9][0-9,_]*)\s*", text):
        rows, columns = (int(re.sub("[,_]", "", part)) for part in match.groups())
        return rows, columns
    raise InputError(f"--shape must be rows and columns, such as 20000x200, not {text!r}")
