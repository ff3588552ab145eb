"""Principal component analysis: from what the caller has to rows that can be fitted."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Unpack, get_args

import numpy as np

from gpusvd.analysis import imputing
from gpusvd.analysis.gaps import Gaps, Missing, refuse_infinity
from gpusvd.analysis.model import PCAModel
from gpusvd.analysis.projection import named_columns
from gpusvd.analysis.running import Running
from gpusvd.analysis.solve import Settings, of_running, of_sample
from gpusvd.analysis.weights import Sample
from gpusvd.arrays import Array, wide_type
from gpusvd.backends import CPU, home_of, move
from gpusvd.dispatch import How
from gpusvd.dispatch.request import memory_budget
from gpusvd.errors import InputError, MissingValueError
from gpusvd.operands.frames import long_integers, require_same_order
from gpusvd.operands.inputs import Input, as_matrix
from gpusvd.operands.rows import keeping, rows_with_gaps
from gpusvd.operands.scaling import require_resolved
from gpusvd.readers.inputs import opened


def pca(
    x: Any,
    k: float | str | None = None,
    *,
    center: bool = True,
    scale: bool = False,
    whiten: bool = False,
    weights: Any = None,
    missing: Missing = "raise",
    **how: Unpack[How],
) -> PCAModel:
    """Fit principal components to `x`, of shape (samples, features).

    `x` may also be a path, a Dask array or data frame, or an iterator of batches of rows.

    `k` is a number of components, a fraction of the variance to reach, "auto" for those that stand
    above the noise (or another rule by name), or None for all.
    `scale` divides each column by its standard deviation; `whiten` gives scores unit variance.
    `weights` has a number for each row. `missing` says what to do about NaN: "raise", "drop" its
    row, or "impute". `how` is as for `svd`.

    >>> model = pca([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]], k=1)
    >>> model.components.round(9), model.explained_variance.round(9)
    (array([[0.6, 0.8]]), array([25.]))
    """
    settings = Settings(bool(center), bool(scale), bool(whiten), how)
    if isinstance(x, Iterator):
        if weights is not None:
            raise InputError("weights need all rows at once, or a file; batches cannot have them")
        return of_batches(_through(x, missing, how), k, settings, missing)
    screen_frame(x, weights)
    data = as_matrix(opened(x, memory_budget(how.get("memory")), gaps=missing != "raise"))
    return Study(k, settings, missing).fit(data, weights)


def screen_frame(x: Any, weights: Any) -> None:
    """Refuse what would go unnoticed once a data frame has become an array."""
    require_same_order(x, weights)
    for name, cells in long_integers(x):
        require_resolved(cells, [name])


class Study(NamedTuple):
    """All that `pca` is told, apart from the data."""

    k: object
    settings: Settings
    missing: Missing = "raise"
    #: How many components to keep at most if `k` is None.
    most: int | None = None

    def fit(self, data: Input, weights: Any = None) -> PCAModel:
        """The model of the data."""
        _require_known(self.missing)
        if data.array.shape[0] < data.array.shape[1]:  # in memory it is solved as its transpose
            data = data.gathered(memory_budget(self.settings.how.get("memory")))
        sample = Sample.of(data, weights)
        # Most data has no gaps, and the solver's first pass would meet them anyway.
        try:
            return _with_gaps(self._solve(sample), self.missing)
        except MissingValueError as error:
            can_impute = data.storage == "dense" and not data.is_streamed
            if self.missing == "raise" or (self.missing == "impute" and not can_impute):
                raise _advised(error, self.missing, can_impute) from error
            first = str(error)
        return self._dropping(sample, first) if self.missing == "drop" else self._imputing(sample)

    def _solve(self, sample: Sample) -> PCAModel:
        capped = self.most and min(self.most, *sample.data.array.shape)
        return of_sample(sample, capped if self.k is None else self.k, self.settings)

    def _dropping(self, sample: Sample, first: str) -> PCAModel:
        if (~(gappy := rows_with_gaps(sample.data))).sum() < 2:
            raise InputError(f"{first}, and under 2 rows are complete; leave out such columns")
        model = self._solve(sample.keeping(~gappy, "a missing value"))
        return replace(model, gaps=Gaps("drop", rows=int(gappy.sum())))

    def _imputing(self, sample: Sample) -> PCAModel:
        data = sample.data
        x = np.array(move(data.array, CPU), wide_type(data.dtype), order="C")
        with data.naming_origin():
            absent = _absent(x, data)
        empty = absent.all(axis=1)
        sample = sample._replace(data=data._replace(array=x)).keeping(~empty, "no value")
        x, cells = sample.data.array, int(absent[~empty].sum())
        filler = imputing.impute(x, sample.weights, self.settings.how) if cells else None
        filled = home_of(data.array).put(x.astype(data.dtype, copy=False))
        model = self._solve(sample._replace(data=sample.data._replace(array=filled)))
        filler = filler or imputing.filler_of(model)
        return replace(model, gaps=Gaps("impute", cells, int(empty.sum()), filler))


def _require_known(missing: object) -> None:
    if missing not in get_args(Missing):
        raise InputError(f"missing must be 'raise', 'drop' or 'impute', not {missing!r}")


def _advised(error: MissingValueError, missing: Missing, can_impute: bool) -> MissingValueError:
    advice = "pass missing='drop'" + " or 'impute'" * can_impute
    why = "only dense data in memory is imputed, so " * (missing == "impute")
    return MissingValueError(f"{error}; {why}{advice}")


def _absent(x: Array, data: Input) -> Array:
    """Where `x` has NaN, if it can be imputed."""
    absent = np.isnan(x)
    refuse_infinity(x, data.names)
    if (empty := absent.all(axis=0)).any():
        name = repr(data.names[empty.argmax()]) if data.names else f"{empty.argmax()}"
        raise InputError(f"column {name} has no value to impute from; leave it out")
    return absent


def _with_gaps(model: PCAModel, missing: Missing, rows: int = 0) -> PCAModel:
    """A model of complete rows, told how to treat the gaps in new ones."""
    if missing == "raise":
        return model
    filler = imputing.filler_of(model) if missing == "impute" else None
    return replace(model, gaps=Gaps(missing, 0, rows, filler))


def _through(batches: Iterator[Any], missing: Missing, how: How) -> Running:
    running = None
    for batch in batches:
        rows = named_columns(batch, running.names) if running else batch
        running = with_batch(running, rows, missing, how)
    if running is None:
        raise InputError("the iterator gave no batch")
    return running


def with_batch(running: Running | None, x: Any, missing: Missing, how: How) -> Running:
    """The record of the batches so far, and of these rows."""
    _require_known(missing)
    if (data := as_matrix(x)).is_streamed:
        raise InputError("a batch must be in memory; pass a Dask array to pca or fit as it is")
    running = running or Running.start(data, memory_budget(how.get("memory")))
    try:
        return running.added(data)
    except MissingValueError as error:
        if missing != "drop":
            raise _advised(error, missing, False) from error
    gappy = rows_with_gaps(data)
    running = running.added(keeping(data, ~gappy))
    return replace(running, dropped=running.dropped + int(gappy.sum()))


def of_batches(running: Running, k: object, settings: Settings, missing: Missing) -> PCAModel:
    """The model of all the batches so far."""
    return _with_gaps(of_running(running, k, settings), missing, running.dropped)
