"""gpusvd pca"""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import click

from gpusvd.analysis import PCAModel, counts, diagnosis
from gpusvd.analysis.fit import Study
from gpusvd.analysis.gaps import Missing
from gpusvd.analysis.solve import Settings
from gpusvd.cli import cluster, console, gaps, options, reading
from gpusvd.dispatch import How
from gpusvd.errors import InputError
from gpusvd.export import folder, tables
from gpusvd.export.analysis import Analysis, main_components
from gpusvd.readers import Selection, Table

MOST_BY_DEFAULT = 50
COUNT_HELP = (
    "How many components: a count, a share of the variance such as 0.9, or auto for those above "
    "the noise (or parallel, gavish-donoho, mle, kaiser). Default: up to 50."
)
ALPHA_HELP = "The share of clean rows that a limit flags."
MISSING = click.Choice(get_args(Missing))


@click.command(epilog=options.FILE_HELP)
@options.file
@click.option("-k", metavar="N|FRACTION|auto", help=COUNT_HELP)
@click.option("--scale", is_flag=True, help="Give columns unit variance.")
@click.option("--whiten", is_flag=True, help="Give scores unit variance.")
@options.label
@click.option("--weights", metavar="COL", help="A column with a weight for each row.")
@click.option("--missing", type=MISSING, default="impute", help="What to do about missing cells.")
@click.option("--varimax", is_flag=True, help="Rotate the components too.")
@click.option("--alpha", default=0.01, metavar="SHARE", help=ALPHA_HELP)
@options.folder
@options.json
@options.method
@options.backend
@options.memory
@options.scheduler
@reading.with_options
def pca(
    selection: Selection,
    file: Path,
    k: str | None,
    scale: bool,
    whiten: bool,
    label: str | None,
    weights: str | None,
    missing: Missing,
    varimax: bool,
    alpha: float,
    out: Path | None,
    as_json: bool,
    method: str,
    backend: str,
    memory: str | None,
    scheduler: str | None,
) -> None:
    """Principal components of a table, with rows as samples."""
    diagnosis.require_share(alpha)
    settings = Settings(True, scale, whiten, How(method=method, backend=backend, memory=memory))
    study = Study(k and _count(k), settings, missing, MOST_BY_DEFAULT)
    options.protect([file], out, (*folder.PCA_FILES, folder.VARIMAX_FILE))
    selection = selection._replace(label=label, weights=weights, gaps=missing != "raise")
    with console.recording() as notes:
        table = reading.read(file, selection, options.budget_for(memory, scheduler))
        if table.values.dtype.kind == "c":
            raise InputError(f"{file} holds complex numbers; use gpusvd.pca from Python for those")
        table = gaps.without_empty_columns(table)
        with cluster.spread(table.input, scheduler) as data, gaps.advising():
            model = replace(study.fit(data, table.weights), features=tuple(table.features))
        _note_choices(model, table, weights, isinstance(study.k, str))
    main = model if k or not (out or varimax) else main_components(model)
    title, rotation = Path(table.origin or file).name, main.varimax() if varimax else None
    present(Analysis(title, model, table, notes, main, alpha, rotation), out, as_json)


def present(analysis: Analysis, out: Path | None, as_json: bool = False) -> None:
    """Write an analysis to a folder, if there is one, and print it."""
    model, rotation = analysis.model, analysis.rotation
    written = out and folder.write_pca(out, analysis)
    if as_json:
        _print_json(model, **({"varimax": rotation._asdict()} if rotation else {}))
    else:
        console.print_table(*tables.variance_rows(model))
        if rotation is not None:
            for name, largest, share in tables.rotation_rows(rotation, analysis.table.features)[1]:
                console.print_line(f"{name} ({share}): {largest}")
        print(model.report)
    if written:
        console.note(f"wrote {', '.join(written)} to {out}")
    if out and rotation is None and (out / folder.VARIMAX_FILE).exists():
        console.note(f"{out / folder.VARIMAX_FILE} is older, and does not belong to this result")


def _count(text: str) -> float | str:
    """A count or a fraction; other text should name a rule."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        counts.require_rule(text, "-k")
        return text


def _note_choices(model: PCAModel, table: Table, weights: str | None, by_rule: bool) -> None:
    gaps.note_treatment(model.gaps)
    if table.weights is not None:
        zeros = int((table.weights == 0).sum())
        left_out = f"; left out for weight zero: {zeros}" * bool(zeros)
        console.note(f"rows are weighted by {weights}, and count as {model.n_samples}{left_out}")
    if by_rule:
        console.note(model.report.reason.partition(";")[0])


def _print_json(model: PCAModel, **more: object) -> None:
    console.print_json(
        model.report,
        n_samples=model.n_samples,
        n_features=len(model.mean),
        features=model.features,
        singular_values=model.singular_values,
        explained_variance=tables.variances(model),
        explained_variance_ratio=model.explained_variance_ratio,
        components=model.components,
        **more,
    )
