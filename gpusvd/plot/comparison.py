"""Accuracy against time, for the contestants of a comparison."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from gpusvd.comparison.results import Comparison, Entry
from gpusvd.comparison.timing import format_seconds
from gpusvd.plot.style import COLOURS, prepared

LIBRARIES = ("gpusvd", "NumPy", "SciPy", "scikit-learn", "CuPy", "PyTorch")
# Each library starts at another, so that marks in one place stay apart.
MARKERS = "osD^vP<>Xph"


def accuracy_against_time(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Each contestant's correct digits against its time. Hollow marks miss the contract."""
    ax, handles = prepared(ax), []
    for index, (library, colour) in enumerate(zip(LIBRARIES, COLOURS, strict=False)):
        entries = [e for e in comparison.entries if e.library == library and e.times]
        handles += [
            _mark(ax, e, colour, marker)
            for e, marker in zip(entries, MARKERS[index:], strict=False)
        ]
    most: float = 8 if comparison.dtype in ("float32", "complex64") else 16
    most = max([most, *(entry.digits for entry in comparison.entries)])
    ax.set(xscale="log", ylim=(-0.04 * most, 1.04 * most), title=comparison.title)
    ax.set_xlabel("Time (median, with the range of the rounds)")
    ax.set_ylabel("Correct digits of the worst singular value")
    ax.margins(x=0.08)
    low, high = ax.get_xlim()
    ax.set_xlim(min(low, high / 5), high)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: format_seconds(seconds)))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_locator(MaxNLocator(9, integer=True))
    ax.grid(color="#E5E5E5")
    title = "Hollow: misses the contract\n* the planner's choice"
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}
    ax.legend(handles=handles, title=title, frameon=False, fontsize=9, title_fontsize=8, **place)  # type: ignore[call-overload]
    return ax


def _mark(ax: Axes, entry: Entry, colour: str, marker: str) -> Line2D:
    ax.hlines(entry.digits, min(entry.times), max(entry.times), colour, linewidth=1, alpha=0.6)
    fill, label = colour if entry.within_contract else "white", entry.name + " *" * entry.chosen
    style = {"marker": marker, "color": colour, "markerfacecolor": fill, "linestyle": ""}
    return ax.plot(entry.seconds, entry.digits, markersize=8, alpha=0.85, label=label, **style)[0]  # type: ignore[arg-type]
