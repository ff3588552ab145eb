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


def error_grew(old: float, new: float, dtype: str, condition: float = 1) -> bool:
    """Whether an error has grown by more than rounding, magnified by `condition`, explains."""
    return not new <= max(ERROR_GROWTH * old, ERROR_FLOOR * float(np.finfo(dtype).eps) * condition)


def require_same_work(baseline: Comparison, work: Comparison) -> None:
    """Refuse a baseline of other work, whose figures would mean nothing here."""
    if baseline.title != work.title:
        raise InputError(f"the baseline is of the {baseline.title}, but this is the {work.title}")


def require_same_matrix(baseline: Comparison, work: Comparison) -> None:
    """Refuse a baseline whose matrix had other singular values, beyond rounding."""
    old, new = np.array(baseline.true_values), np.array(work.true_values)
    floor = 1000 * np.finfo(work.dtype).eps * new[0]
    if old.shape != new.shape or not (abs(old - new) <= 1e-3 * new + floor).all():
        raise InputError("the baseline is of a matrix with other singular values; make a new one")


def lost_accuracy(baseline: Comparison, now: Comparison) -> list[str]:
    """A line for each of our routes that has become less exact, or has stopped working."""
    earlier = {entry.name: entry for entry in baseline.entries if entry.times}
    pairs = ((earlier[e.name], e) for e in now.entries if e.library == OURS and e.name in earlier)
    return [line for old, new in pairs for line in _losses(old, new, now)]


def _losses(old: Entry, new: Entry, now: Comparison) -> list[str]:
    if not new.times:
        return [f"{new.name} {new.note}"] * new.failed
    values = now.resolved_values
    # Rounding moves each value by about ε·σ₁, which is far more than ε of a small one.
    conditions = {"value_error": values[0] / values[-1] if len(values) else 1}
    lines = [
        f"{new.name}: its {key.replace('_', ' ')} grew from {before:.1e} to {after:.1e}"
        for key in ERRORS
        if error_grew(
            before := getattr(old, key),
            after := getattr(new, key),
            now.dtype,
            conditions.get(key, 1),
        )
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


def slowdown(before: tuple[Entry, Entry], ours: list[float], theirs: list[float]) -> float:
    """How many times longer a route takes than before, relative to a peer."""
    return relative_time(ours, theirs) / relative_time(before[0].times, before[1].times)
