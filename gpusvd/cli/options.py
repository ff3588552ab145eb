"""The arguments that several commands share, and the steps that go with them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from gpusvd.arrays import Array
from gpusvd.backends.sparse import is_sparse
from gpusvd.cli.console import note
from gpusvd.errors import InputError
from gpusvd.export.folder import write_arrays
from gpusvd.readers import Selection, Table, read_table

FILE_HELP = "A CSV, TSV, .npy, .mtx(.gz) or sparse .npz file."
File = Annotated[Path, typer.Argument(metavar="FILE", help=FILE_HELP)]
Count = Annotated[int | None, typer.Option("-k", metavar="N", help="Compute only N values.")]
Label = Annotated[
    str | None,
    typer.Option(metavar="COL", help="A column of labels, by name or position from 1."),
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="A column to leave out. May be repeated.")
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the first row holds names, if in doubt."),
]
Folder = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Write results here.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, not a table.")]
Method = Annotated[str, typer.Option(help="auto, direct, gram, randomized or jacobi.")]
Backend = Annotated[str, typer.Option(help="auto, cpu, cuda, or a card such as cuda:1.")]
Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="The most memory to use beyond the input: 2GB.")
]


def read(path: Path, selection: Selection) -> Table:
    """Read a table, and say on stderr how it was read."""
    table = read_table(path, selection)
    rows, columns = table.values.shape
    note(f"{path.name}: {rows} rows × {columns} columns of numbers ({table.description})")
    if table.labels:
        note(f"set aside as labels: {', '.join(name for name, _ in table.labels)}")
    return table


def count_for(matrix: Array, k: int | None) -> int | None:
    """The k to ask for: a sparse matrix needs one even for all its values."""
    return min(matrix.shape) if k is None and is_sparse(matrix) else k


def write_factors(out: Path | None, names: Sequence[str], arrays: Iterable[Array]) -> None:
    """Write a decomposition into the folder of --out, if there is one."""
    if out is not None:
        write_arrays(out, dict(zip(names, arrays, strict=True)))
        note(f"wrote {', '.join(names)} to {out}")


def protect(inputs: Iterable[Path], folder: Path | None, names: Iterable[str]) -> None:
    """Refuse, before any work, to write these files into `folder` if one is an input."""
    if folder is None:
        return
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot write into {folder}, which is not a folder")
    targets = [folder / name for name in names if (folder / name).exists()]
    for source in inputs:
        if any(target.samefile(source) for target in targets):
            raise InputError(f"the output would overwrite the input {source}; change --out")
