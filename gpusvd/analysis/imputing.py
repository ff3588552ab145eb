"""Regularised iterative PCA (Josse and Husson, 2012).

The gaps are filled from the leading components, shrunk for noise, and the components are fitted
to the filled table, until neither changes. The gaps are worked on on the host.
"""

import numpy as np

from gpusvd.analysis.gaps import Filler, Holes
from gpusvd.analysis.model import PCAModel
from gpusvd.analysis.solve import Settings, of_sample
from gpusvd.analysis.weights import Sample
from gpusvd.arrays import Array, adjoint, squared
from gpusvd.backends import CPU, move
from gpusvd.dispatch import How
from gpusvd.errors import ConvergenceError
from gpusvd.operands.inputs import Input

#: The largest change of a filled cell in the last step, over its column's standard deviation.
TOLERANCE = 1e-7
MOST_STEPS = 1000
REMEMBERED = 6
# The ranks that are tried on held-out cells, in a sample of the rows, with a rough iteration.
RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50)
HELD_OUT = 0.1
TRIAL_ENTRIES = 1 << 18
TRIAL_STEPS = 12


def impute(x: Array, weights: Array | None, how: How) -> Filler:
    """Fill the NaN of `x` in place, from as many components as predict best."""
    # Columns are standardised, or those in large units would decide every component.
    holes, (mean, scale) = Holes(x), _observed_moments(x, weights)
    table = _Table((x - mean) / scale, holes, weights, how)
    rows, counts = _trial_rows(x, weights)
    rank = _best_rank((x[rows] - mean) / scale, counts, how)
    if not (change := table.iterate(rank, MOST_STEPS, TOLERANCE)) <= TOLERANCE:
        raise ConvergenceError(
            f"imputed cells still moved by {change:.0e} of their spread after {MOST_STEPS} steps; "
            "leave out the columns with the most gaps"
        )
    filler = Filler(table.filler.basis, mean + scale * table.filler.mean, scale)
    x[holes.cells] = filler.predicted(x, holes)
    return filler


def filler_of(model: PCAModel) -> Filler:
    """For a model that met no gaps: its components are factors, and the rest is noise."""
    components, mean, scale = (move(a, CPU) for a in (model.components, model.mean, model.scale))
    spreads = model.statistics().columns
    spreads = np.where(spreads > 0, spreads, 1)
    factors = components * model.deviations[:, None] / spreads
    # The more components for each row, the more of their fit is chance.
    least = 1e-6 + (len(factors) / model.n_samples) ** 2
    noise = np.sqrt(np.maximum(1 - squared(factors).sum(axis=0), 0) + least)
    factors /= noise
    root = np.linalg.cholesky(np.eye(len(factors)) + factors @ adjoint(factors))
    return Filler(np.linalg.inv(root) @ factors, mean, scale * spreads * noise)


def _shrunk(model: PCAModel, noise_factor: float) -> Filler:
    """The filler of one step, from a model of the standardised table."""
    rank, size = len(model.components), min(model.n_samples - 1, len(model.mean))
    noise = model.statistics().tail.deviation * (noise_factor / max(size - rank, 1)) ** 0.5
    ratios = np.divide(noise, model.deviations, out=np.ones(rank), where=model.deviations > 0)
    # Without any shrinking, a row with too few values would have no one answer.
    shrinking = np.sqrt(1 - np.clip(ratios, 1e-4, 1) ** 2)[:, None]
    return Filler(model.components * shrinking, model.mean, model.scale)


def _observed_moments(x: Array, weights: Array | None) -> tuple[Array, Array]:
    present = ~np.isnan(x)
    w = np.ones(len(x)) if weights is None else weights / weights.max()
    first, totals = x[present.argmax(axis=0), range(x.shape[1])], w @ present
    offsets = np.where(present, x - first, 0)
    peaks = abs(offsets).max(axis=0)
    offsets /= np.where(peaks > 0, peaks, 1)
    centres = w @ offsets / totals
    spreads = peaks * (w @ squared((offsets - centres) * present) / totals) ** 0.5
    return first + centres * peaks, np.where(spreads > 0, spreads, 1)


class _Table:
    """A standardised table whose holes start at the column means."""

    filler: Filler

    def __init__(self, x: Array, holes: Holes, weights: Array | None, how: How) -> None:
        self.x, self.holes, self.weights, self.how = x, holes, weights, how
        self.known = x.shape[1] - np.bincount(holes.cells[0], minlength=len(x))
        x[holes.cells] = 0

    def iterate(self, rank: int, steps: int, tolerance: float) -> float:
        """Fit and fill until the cells stand still or the steps run out; return their last move."""
        x, holes, mixer = self.x, self.holes, _Mixer()
        # A fit must be more exact than the changes at which the iteration stops.
        settings = Settings(True, False, False, {**self.how, "tol": tolerance / 100})
        sample, factor = Sample(Input(x, x.dtype), self.weights), self._noise_factor(rank)
        for _ in range(steps):
            self.filler = _shrunk(of_sample(sample, rank, settings), factor)
            change = (after := self.filler.predicted(x, holes)) - x[holes.cells]
            if (size := float(abs(change).max())) <= tolerance:
                break
            x[holes.cells] = mixer.next(after, change)
        x[holes.cells] = after
        return size

    def _noise_factor(self, rank: int) -> float:
        """Filled cells leave no residual, so the noise is judged by the known cells alone."""
        spare = np.average(np.maximum(self.known - rank, 0), weights=self.weights)
        return max(self.x.shape[1] - rank, 1) / max(float(spare), 1e-3)


def _trial_rows(x: Array, weights: Array | None) -> tuple[Array, Array]:
    """Some distinct rows and their weights, the same however the rows are ordered or repeated.

    A copy of a row would give its hidden cells away.
    """
    bits = (np.where(np.isnan(x), np.pi, x) + 0.0).view(np.uint64)
    mixers = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) * 2 + 1
    bits ^= bits >> 32
    _, rows, places = np.unique(bits @ mixers, return_index=True, return_inverse=True)
    most = max(TRIAL_ENTRIES // x.shape[1], 1000)
    return rows[:most], np.bincount(places, weights)[:most].astype(float)


def _best_rank(x: Array, weights: Array, how: How) -> int:
    """The rank that best predicts some known cells that are hidden for the purpose."""
    rng, columns = np.random.default_rng(how.get("seed", 0)), x.shape[1]
    # A small table has too few cells to spare, so it is tried several times.
    folds = min(10, 1 + 20_000 // x.size)
    draws = np.where(
        np.isnan(x), -1, rng.permutation(x.size).reshape(x.shape) % round(1 / HELD_OUT)
    )
    hidden = [c for fold in range(folds) if (c := draws == fold).any()]
    masked = (np.where(c, np.nan, x) for c in hidden)
    trials = [_Table(one, Holes(one), weights, how) for one in masked]
    best, least, cells = 1, np.inf, sum(weights @ c.sum(axis=1) for c in hidden) or 1
    for index, rank in enumerate(r for r in RANKS if r < min(len(x) - 1, columns)):
        for trial in trials:
            trial.iterate(rank, TRIAL_STEPS, 1e-3)
        pairs = zip(trials, hidden, strict=True)
        error = (
            sum(weights @ squared(np.where(c, t.x - x, 0)).sum(axis=1) for t, c in pairs) / cells
        )
        if error < 0.98 * least - 1e-4:
            best, least = rank, error
        elif index >= RANKS.index(best) + 2:
            break
    return best


class _Mixer:
    """Anderson's acceleration: the mix of the last steps whose changes best cancel."""

    def __init__(self) -> None:
        self.values: list[Array] = []
        self.changes: list[Array] = []

    def next(self, values: Array, change: Array) -> Array:
        if self.changes and np.linalg.norm(change) > np.linalg.norm(self.changes[-1]):
            self.values, self.changes = [], []
        self.values = [*self.values[-REMEMBERED:], values]
        self.changes = [*self.changes[-REMEMBERED:], change]
        if len(self.values) < 3:
            return values
        mix = np.linalg.lstsq(np.diff(self.changes, axis=0).T, change, rcond=1e-6)[0]
        return values - mix @ np.diff(self.values, axis=0)
