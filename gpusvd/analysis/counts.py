"""What `k` may be, and the search that a rule for it needs."""

import numbers
from collections.abc import Callable
from dataclasses import replace

from gpusvd.analysis import ranks
from gpusvd.analysis.model import PCAModel
from gpusvd.arrays import epsilon
from gpusvd.backends import CPU, move
from gpusvd.dispatch import checked_count
from gpusvd.errors import InputError
from gpusvd.solvers import Goal, contract

FIRST_COUNT = 24
# On a matrix with more rows and columns than this, the search ends at so many components.
LARGE, MOST_COUNT = 2000, 200
# Multiplications in one of the simulations of parallel analysis; all then take about a minute.
MOST_SIMULATED = 2000**3
NOTHING_STANDS_OUT = "no component stands above the noise, so only the first is kept"


def goal_for(k: object, shape: tuple[int, ...]) -> Goal:
    """What to ask of the solver; for a rule, what to ask first."""
    if isinstance(k, str):
        _require_usable(k, shape)
        k = min(FIRST_COUNT, *shape) if k in ranks.LEADING_ONLY else None
    share = None
    if isinstance(k, numbers.Real) and not isinstance(k, numbers.Integral):
        share, k = float(k), None
        if not 0 < share < 1:
            raise InputError(
                f"k must be a whole number, or a fraction between 0 and 1, not {share}"
            )
    return Goal(checked_count(k, shape) or min(shape), share, left=False)


def require_rule(rule: str, argument: str = "k") -> None:
    """Refuse text that names no rule."""
    if rule not in ranks.RULES:
        names = ", ".join(map(repr, ranks.RULES))
        raise InputError(f"{argument} must be a count, a fraction or one of {names}, not {rule!r}")


def _require_usable(rule: str, shape: tuple[int, ...]) -> None:
    require_rule(rule)
    if rule == "mle" and shape[0] < shape[1]:
        raise InputError(f"k='mle' needs as many rows as features, but the shape is {shape}")
    if rule == "parallel" and min(shape) ** 2 * shape[1] > MOST_SIMULATED:
        raise InputError(f"k='parallel' would take too long for shape {shape}; use 'auto'")


def by_rule(
    fit: Callable[[object], PCAModel], rule: str, shape: tuple[int, ...], seed: int | None
) -> PCAModel:
    """The model with as many components as the rule keeps, computing more only while it asks."""
    count, passes, seconds = goal_for(rule, shape).k or 0, 0, 0.0
    most = MOST_COUNT if min(shape) > LARGE and rule in ranks.LEADING_ONLY else min(shape)
    while True:
        model = fit(count)
        passes, seconds = passes + model.report.passes, seconds + model.report.seconds
        kept = counted(model, rule, seed)
        if kept + ranks.LOOKAHEAD < count or count == most:
            break
        count = min(3 * count, most)
    verdict = f"k={rule!r} keeps {kept}" if kept else NOTHING_STANDS_OUT
    verdict += ", the most that it looks at" * (kept == most < min(shape))
    reason = f"{verdict}; {model.report.reason}"
    report = replace(model.report, reason=reason, passes=passes, seconds=seconds)
    return replace(model.leading(max(kept, 1)), report=report)


def counted(model: PCAModel, rule: str = "auto", seed: int | None = 0) -> int:
    """How many of a model's components a rule keeps."""
    components, deviations = move(model.components, CPU), model.deviations
    if not (unit := deviations[0]) > 0:
        return 0
    spectrum = ranks.Spectrum(
        (deviations / unit) ** 2,
        components,
        (model.statistics().columns / unit) ** 2,
        max(1, round(model.statistics().effective_samples) - 1),
        (contract.FLOOR * epsilon(components.dtype)) ** 2,
        seed,
    )
    return ranks.RULES[rule](spectrum)
