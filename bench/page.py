"""Write measurements into docs/benchmarks.md, and draw its figure from its tables.

Each generated part stands between `<!-- name -->` and `<!-- end -->`. The text around is kept.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench import catalogue, cpu, gpu
from bench.case import Measurement
from gpusvd.backends import cuda
from gpusvd.comparison import environment
from gpusvd.comparison.timing import format_seconds
from gpusvd.export.images import png
from gpusvd.files import write_together
from gpusvd.plot.style import COLOURS, prepared

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
HEADING = """\
| Input | Route | gpusvd | Spread | Fastest peer | Ratio | Floor | Error | Peer's error |
|-|-|-:|-:|-|-:|-:|-:|-:|"""
UNMEASURED = "Not measured."


def row(m: Measurement) -> str:
    varies = "" if m.spread is None else f"±{m.spread:.0%}"
    times = f"{format_seconds(m.seconds)} | {varies} | {m.peer} {format_seconds(m.peer_seconds)}"
    ratio = f"{m.ratio:.2f}×" + " (missed)" * m.misses_floor
    floor, errors = f"{m.floor}×" if m.floor else "", f"{m.error:.2g} | {m.peer_error:.2g}"
    return f"| {m.name} | {m.method} | {times} | {ratio} | {floor} | {errors} |"


def whole_groups(names: Iterable[str]) -> list[str]:
    """The groups that these cases make up, or none if one is there only in part."""
    names = set(names)
    groups = {catalogue.GROUP_OF[name] for name in names}
    is_whole = all(name in names for name, group in catalogue.GROUP_OF.items() if group in groups)
    return [group for group in catalogue.GROUPS if group in groups] * is_whole


def write(found: dict[str, Measurement], path: Path = PAGE) -> None:
    """Replace the tables of the groups that were measured, and the figure."""
    text = path.read_text(encoding="utf-8")
    for side, groups in (("cpu", cpu.GROUPS), ("gpu", gpu.GROUPS)):
        rows = {
            g: [row(m) for name, m in found.items() if catalogue.GROUP_OF[name] == g]
            for g in groups
        }
        if not any(rows.values()):
            continue
        described = environment.describe(cuda.Cuda().card().name if side == "gpu" else None)
        if side == "cpu":  # it is no peer there
            described.pop("torch", None)
        machine = "; ".join(f"{name}: {value}" for name, value in described.items()) + "."
        # A table from another machine must not stand under this one's name.
        is_same = _part(text, side) == machine
        text = _replaced(text, side, machine)
        for group, lines in rows.items():
            if lines or not is_same:
                text = _replaced(text, group, "\n".join([HEADING, *lines]) if lines else UNMEASURED)
    ratios = _ratios(text)
    image = png(lambda ax: _draw(ax, ratios), (8.5, 1.5 + 0.33 * len(ratios)))
    write_together(
        path.parent,
        {
            path.name: lambda stream: stream.write(text.encode()),
            f"{path.stem}.png": lambda stream: stream.write(image),
        },
    )


def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(rf"(<!-- {name} -->\n)(.*?)(<!-- end -->)", re.DOTALL)


def _part(text: str, name: str) -> str:
    return match[2].strip() if (match := _pattern(name).search(text)) else ""


def _replaced(text: str, name: str, content: str) -> str:
    if not _pattern(name).search(text):
        text += f"\n## {name}\n\n<!-- {name} -->\n<!-- end -->\n"
    return _pattern(name).sub(lambda match: f"{match[1]}\n{content}\n\n{match[3]}", text)


def _ratios(text: str) -> dict[str, list[tuple[float, bool]]]:
    """By each section's title: its ratios, and whether each misses its floor."""
    groups = {}
    for section in text.split("\n## "):
        table = section.partition(HEADING)[2].partition("<!-- end -->")[0]
        if cells := re.findall(r"\d m?s \| ([0-9.]+)×( \(missed\))? \|", table):
            title = section.partition("\n")[0].partition(" (`")[0]
            groups[title] = [(float(ratio), bool(missed)) for ratio, missed in cells]
    return groups


def _draw(ax: Any, groups: dict[str, list[tuple[float, bool]]]) -> None:
    prepared(ax)
    points = [
        (ratio, place, missed) for place, g in enumerate(groups.values()) for ratio, missed in g
    ]
    for wanted, colour, name in (
        (False, COLOURS[0], "One case"),
        (True, COLOURS[3], "Below its floor"),
    ):
        if some := [point[:2] for point in points if point[2] == wanted]:
            ax.scatter(
                *zip(*some, strict=True), s=42, color=colour, alpha=0.7, linewidths=0, label=name
            )
    ax.axvline(1, color="#444444", linewidth=1)
    ax.set(xscale="log", ylim=(len(groups) - 0.5, -0.5))
    low, high = ax.get_xlim()
    ticks = [t for t in (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if low <= t <= high]
    ax.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    ax.set_xticks([], minor=True)
    ax.set_yticks(range(len(groups)), list(groups))
    ax.set_xlabel("The fastest peer's time over gpusvd's. Right of the line, gpusvd is faster")
    ax.grid(color="#E5E5E5")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
