"""What counts as worse than before."""

from dataclasses import replace

import numpy as np

from gpusvd.comparison.contestants import OURS
from gpusvd.comparison.results import ERRORS, Comparison, Entry
from gpusvd.comparison.timing import relative_time
from gpusvd.errors import InputError

# Another BLAS, or another thread count, moves a rounding error by less than this factor.
ERROR_GROWTH = 4
# In units of ε: errors this small are all alike.
ERROR_FLOOR = 10


def error_grew(old: float, new: float, dtype: str) -> bool:
    """Whether an error has grown by more than rounding explains."""
    return not new <= max(ERROR_GROWTH * old, ERROR_FLOOR * float(np.finfo(dtype).eps))


def require_same_work(baseline: Comparison, work: Comparison) -> None:
    """Refuse a baseline of other work, whose figures would mean nothing here."""
    if baseline.title != work.title:
        raise InputError(f"the baseline is of the {baseline.title}, but this is the {work.title}")


def lost_accuracy(baseline: Comparison, now: Comparison) -> list[str]:
    """A line for each of our routes that has become less exact, or has stopped working."""
    earlier = {entry.name: entry for entry in baseline.entries if entry.times}
    pairs = ((earlier[e.name], e) for e in now.entries if e.library == OURS and e.name in earlier)
    return [line for old, new in pairs for line in _losses(old, new, now.dtype)]


def _losses(old: Entry, new: Entry, dtype: str) -> list[str]:
    if not new.times:
        return [f"{new.name} {new.note}"] * new.failed
    lines = [
        f"{new.name}: its {key.replace('_', ' ')} grew from {before:.1e} to {after:.1e}"
        for key in ERRORS
        if error_grew(before := getattr(old, key), after := getattr(new, key), dtype)
    ]
    if old.within_contract and not new.within_contract:
        lines.append(f"{new.name} no longer meets the accuracy contract")
    return lines


def yardstick(baseline: Comparison, names: list[str]) -> Entry:
    """The baseline's best peer among these, against which both runs' times are taken."""
    shared = tuple(entry for entry in baseline.entries if entry.name in names)
    if not baseline.default.times or (peer := replace(baseline, entries=shared).peer) is None:
        raise InputError("the baseline has no time of ours and of a peer that also runs here")
    return peer


def slowdown(baseline: Comparison, peer: str, ours: list[float], theirs: list[float]) -> float:
    """How many times longer our default call takes than in the baseline, relative to a peer."""
    before = relative_time(baseline.default.times, baseline[peer].times)
    return relative_time(ours, theirs) / before
