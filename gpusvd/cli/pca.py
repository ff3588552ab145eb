"""gpusvd pca"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gpusvd import analysis
from gpusvd.analysis import PCAModel
from gpusvd.cli import cluster, console, options, reading
from gpusvd.dispatch import How
from gpusvd.errors import InputError
from gpusvd.export import folder, tables
from gpusvd.readers import Selection, Table

MOST_BY_DEFAULT = 50


@reading.with_options
def pca(
    selection: Selection,
    file: options.File,
    k: Annotated[
        str | None,
        typer.Option(
            "-k",
            metavar="N|FRACTION",
            help="How many components, or a share of the variance such as 0.9. Default: up to 50.",
        ),
    ] = None,
    scale: Annotated[bool, typer.Option("--scale", help="Give columns unit variance.")] = False,
    whiten: Annotated[bool, typer.Option("--whiten", help="Give scores unit variance.")] = False,
    label: options.Label = None,
    out: options.Folder = None,
    as_json: options.Json = False,
    method: options.Method = "auto",
    backend: options.Backend = "auto",
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Principal components of a table, with rows as samples."""
    wanted = None if k is None else _count_or_fraction(k)
    options.protect([file], out, folder.PCA_FILES)
    table = reading.read(
        file, selection._replace(label=label), options.budget_for(memory, scheduler)
    )
    if table.values.dtype.kind == "c":
        raise InputError(f"{file} holds complex numbers; use gpusvd.pca from Python for those")
    if wanted is None:
        wanted = min(MOST_BY_DEFAULT, *table.values.shape)
    how = How(method=method, backend=backend, memory=memory)
    with cluster.spread(table.input, scheduler) as data:
        model = analysis.pca(data, wanted, scale=scale, whiten=whiten, **how)
    present(model, table, out, as_json)


def present(model: PCAModel, table: Table, out: Path | None, as_json: bool = False) -> None:
    """Write a model of the table to a folder, if there is one, and print it."""
    model = replace(model, features=tuple(table.features))
    if out is not None:
        folder.write_pca(out, model, table)
    if as_json:
        _print_json(model)
    else:
        _print_variances(model)
    if out is not None:
        console.note(f"wrote {', '.join(folder.PCA_FILES)} to {out}")


def _count_or_fraction(text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(f"-k must be a count, or a fraction such as 0.9, not {text!r}") from None


def _print_variances(model: PCAModel) -> None:
    variances, shares = tables.variances(model), model.explained_variance_ratio
    rows = zip(tables.component_names(len(shares)), variances, shares, shares.cumsum(), strict=True)
    console.print_table(
        ["Component", "Std. dev.", "Variance", "Share", "Cumulative"],
        (
            (name, f"{variance**0.5:#.7g}", f"{variance:#.7g}", f"{share:.1%}", f"{total:.1%}")
            for name, variance, share, total in rows
        ),
    )
    print(model.report)


def _print_json(model: PCAModel) -> None:
    console.print_json(
        model.report,
        n_samples=model.n_samples,
        n_features=len(model.mean),
        features=model.features,
        singular_values=model.singular_values,
        explained_variance=tables.variances(model),
        explained_variance_ratio=model.explained_variance_ratio,
        components=model.components,
    )
