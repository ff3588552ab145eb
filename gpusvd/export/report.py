"""A PCA as one HTML page that needs no other file, no script and no network."""

from collections.abc import Callable
from functools import partial
from importlib import resources
from typing import Any

import numpy as np

from gpusvd.analysis import counts
from gpusvd.analysis.projection import component_names
from gpusvd.export.analysis import Analysis
from gpusvd.export.digest import MOST_LISTED, Digest
from gpusvd.export.images import png
from gpusvd.export.markup import Html, figure, joined, table, tag
from gpusvd.export.tables import leading, rotation_rows, variance_rows
from gpusvd.plot import flags, pca, variables
from gpusvd.plot.points import MOST_NAMES, Points
from gpusvd.plot.style import shortened

# Small enough that its text can still be read on a phone.
INCHES = (5.2, 4.2)
MOST_DESCRIBED = 4
MOST_LABELS = 2
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def figures(analysis: Analysis, digest: Digest) -> dict[str, bytes]:
    """The page's figures, by name."""
    model, table = analysis.model, analysis.table
    names, count = digest.sampled(table.labels[0][1]) if table.labels else [], table.values.shape[0]
    # The first column of labels names the rows only if it tells them apart.
    has_names = len(set(names)) == len(names) > 0
    title, labels = "", names if has_names and count <= MOST_NAMES else None
    if table.label:
        title, labels = table.label[0], digest.sampled(table.label[1])
    points = Points(np.concatenate(digest.scores), digest.sample, count, labels, title)
    worst = [(r.t2, r.q, r.labels[0] if has_names else f"row {r.number}") for r in digest.worst]
    drawings: dict[str, Callable[[Any], object]] = {
        "scree": partial(pca.scree, model),
        "scores": partial(pca.draw_scores, model, points),
        "outliers": partial(flags.draw_outliers, digest.diagnosis, count, worst),
    }
    if len(model.components) > 1:
        drawings["biplot"] = partial(variables.draw_biplot, model, points)
    for number, name in enumerate(component_names(_described(analysis)), 1):
        drawings[name] = partial(variables.loadings, model, number)
    return {name: png(draw, INCHES, 190) for name, draw in drawings.items()}


def page(analysis: Analysis, digest: Digest, images: dict[str, bytes]) -> str:
    """The whole report."""
    title = f"Principal components of {analysis.title}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", **{"http-equiv": "Content-Security-Policy"}, content=POLICY),
        tag("title", title),
        tag("style", Html(resources.files(__package__).joinpath("report.css").read_text())),
    )
    sections = {
        "What was read": _reading(analysis),
        "Variances": _variances(analysis, images),
        "Rows": _rows(images),
        "Leading variables": _variables(analysis, images),
        "Varimax rotation": _rotation(analysis),
        "Flagged rows": _flagged(analysis, digest, images),
        "Route and accuracy": _route(analysis),
    }
    parts = (tag("section", tag("h2", name), body) for name, body in sections.items() if body)
    body = tag("body", tag("h1", title), tag("p", _summary(analysis)), *parts)
    return "<!DOCTYPE html>\n" + tag("html", head, body, lang="en") + "\n"


def _described(analysis: Analysis) -> int:
    return min(len(analysis.main.components), MOST_DESCRIBED)


def _first(count: int) -> str:
    return "the first component" if count == 1 else f"the first {count} components"


def _summary(analysis: Analysis) -> str:
    model, main = analysis.model, analysis.main
    share, count = main.explained_variance_ratio.sum(), len(main.components)
    text = (
        f"{model.n_samples:,} rows and {len(model.mean):,} variables. "
        f"{_first(count).capitalize()} hold{'s' * (count == 1)} {share:.1%} of the variance."
    )
    if counts.NOTHING_STANDS_OUT in model.report.reason:
        text += " No component stands above what unrelated variables would give."
    return text


def _reading(analysis: Analysis) -> Html:
    model, notes = analysis.model, list(analysis.notes)
    spreads = model.statistics().columns
    if (model.scale != 1).any():
        notes.append("each variable was centred and scaled to unit variance")
    else:
        notes.append("each variable was centred, and kept in its own units")
        share = (spreads.max() / (np.hypot.reduce(spreads) or 1)) ** 2
        if len(spreads) > 2 and share > 0.8:
            name = analysis.table.features[spreads.argmax()]
            notes.append(
                f"{name} alone has {share:.0%} of the variance; if units differ, use --scale"
            )
    if constant := int((spreads == 0).sum()):
        notes.append(f"constant variables, which play no part: {constant:,}")
    return tag("ul", *(tag("li", note) for note in notes))


def _variances(analysis: Analysis, images: dict[str, bytes]) -> Html:
    caption = "Components after the bend in the bars add little."
    _, rows = variance_rows(analysis.model)
    numbers = table(["", "Std. dev.", "Variance", "Share", "Total"], rows)
    return tag("div", figure(images["scree"], "Scree plot", caption), numbers, kind="grid")


def _rows(images: dict[str, bytes]) -> Html:
    captions = {
        "scores": "Rows that lie close together are alike.",
        "biplot": "A variable grows in the direction of its arrow. The longest arrows are shown.",
    }
    parts = (figure(images[n], n.capitalize(), text) for n, text in captions.items() if n in images)
    return tag("div", *parts, kind="grid")


def _variables(analysis: Analysis, images: dict[str, bytes]) -> Html:
    model, names, parts = analysis.main, analysis.table.features, []
    correlations, shares = model.correlations, model.contributions
    for i, name in enumerate(component_names(_described(analysis))):
        rows = (
            [
                shortened(names[j], 60),
                *(f"{values[i, j]:+.3f}" for values in (model.components, correlations)),
                f"{shares[i, j]:.1%}",
                f"{correlations[i, j] ** 2:.2f}",
            ]
            for j in leading(model.components[i])
        )
        heading = tag("h3", f"{name}, {model.explained_variance_ratio[i]:.1%} of the variance")
        numbers = table(["Variable", "Loading", "Corr.", "Contrib.", "cos²"], rows)
        parts.append(tag("div", heading, figure(images[name], f"Loadings of {name}", ""), numbers))
    legend = (
        "A loading is a variable's weight in a component, and its square is the variable's "
        "contribution. The square of its correlation, cos², "
        "is the share of the variable's own variance that the component holds."
    )
    return joined(tag("p", legend, kind="aside"), tag("div", *parts, kind="grid"))


def _rotation(analysis: Analysis) -> Html | None:
    if analysis.rotation is None:
        return None
    return table(*rotation_rows(analysis.rotation, analysis.table.features), words=2)


def _flagged(analysis: Analysis, digest: Digest, images: dict[str, bytes]) -> Html:
    limits, (far, outside, either) = digest.diagnoses[0], digest.counts
    text = (
        f"Judged by {_first(len(analysis.main.components))}, {either:,} "
        f"row{' is' if either == 1 else 's are'} beyond a limit: {far:,} for T² (above "
        f"{limits.t2_limit:.3g}) and {outside:,} for Q (above {limits.q_limit:.3g}). Each limit "
        f"would flag {100 * limits.alpha:.3g}% of clean, normally distributed rows."
    )
    caption = "A large T² is extreme along the components. A large Q does not fit their pattern."
    parts = [figure(images["outliers"], "T² against Q", caption)]
    if digest.worst:
        names = [shortened(name) for name, _ in analysis.table.labels[:MOST_LABELS]]
        rows = (
            [
                f"{row.number}",
                *map(shortened, row.labels[:MOST_LABELS]),
                f"{row.t2:.3g}" + " ▲" * int(row.t2 > limits.t2_limit),
                f"{row.q:.3g}" + " ▲" * int(row.q > limits.q_limit),
            ]
            for row in digest.worst
        )
        more = "▲ is beyond its limit."
        more += f" These are the worst {MOST_LISTED}; rows.csv has all." * int(either > MOST_LISTED)
        listed = table(["Data row", *names, "T²", "Q"], rows, 1 + len(names))
        parts.append(tag("div", listed, tag("p", more, kind="aside")))
    return joined(tag("p", text), tag("div", *parts, kind="grid"))


def _route(analysis: Analysis) -> Html:
    report = analysis.model.report
    lines = [
        f"Method {report.method} on {report.backend}: {report.reason}.",
        f"Checked against the data: the largest residual is {report.residual:.1e} of the first "
        "singular value.",
        f"Passes over the data: {report.passes}, in {report.seconds:.3g} s.",
        *(f"Gave up on {route}." for route in report.abandoned),
    ]
    return tag("ul", *(tag("li", line) for line in lines))
