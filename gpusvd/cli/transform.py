"""gpusvd transform"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gpusvd.analysis import load
from gpusvd.cli import console, options
from gpusvd.errors import InputError
from gpusvd.export import tables
from gpusvd.files import write_atomically
from gpusvd.readers import Selection


def transform(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.npz.")],
    file: options.File,
    label: options.Label = None,
    drop: options.Drop = None,
    header: options.Header = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the CSV here, not to stdout.")
    ] = None,
) -> None:
    """Scores of new rows under a saved model, as CSV."""
    if out is not None:
        options.protect([model, file], out.parent, [out.name])
    fitted = load(model)
    table = options.read(file, Selection(label, drop or (), header, fitted.features))
    scores = fitted.transform(table.values)
    if scores.dtype.kind == "c":
        raise InputError("the scores are complex, which CSV cannot hold; transform from Python")
    columns = tables.score_table(scores, table.labels)
    if out is None:
        tables.write_csv(sys.stdout.buffer, columns)
        return
    with write_atomically(out) as stream:
        tables.write_csv(stream, columns)
    console.note(f"wrote {out}")
