"""What the weights of rows mean."""

from typing import Any, NamedTuple

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends import CPU, move
from gpusvd.errors import InputError
from gpusvd.operands.inputs import Input, has_masked_entries
from gpusvd.operands.rows import keeping


class Sample(NamedTuple):
    """The rows to fit, and how many they count as."""

    data: Input
    #: The caller's weights, all positive, or None.
    weights: Array | None = None

    @classmethod
    def of(cls, data: Input, weights: Any) -> Sample:
        """The rows of `data` that have any weight."""
        if weights is None:
            return cls(data)
        weights = _checked(weights, len(data.array))
        return cls(data, weights).keeping(weights > 0, "weight zero")

    def keeping(self, keep: Array, why: str) -> Sample:
        """Only these rows. Those left out have what `why` says."""
        if keep.all():
            return self
        if keep.sum() < 2:
            raise InputError(
                f"PCA needs at least 2 rows, but {(~keep).sum()} of {len(keep)} have {why}"
            )
        origin = " ".join(filter(None, [self.data.origin, f"without the rows that have {why}"]))
        data = keeping(self.data, keep)._replace(origin=origin)
        return Sample(data, None if self.weights is None else self.weights[keep])

    @property
    def repeats(self) -> bool:
        """Whether the weights are whole numbers, which stand for repeated rows."""
        return self.weights is not None and bool((np.rint(self.weights) == self.weights).all())

    @property
    def n_samples(self) -> int:
        """Variances are sums of squares over one less than this."""
        counts = self.weights is not None and self.repeats and int(self.weights.sum())
        return counts or len(self.data.array)

    @property
    def effective_samples(self) -> float:
        """How many unweighted rows would give estimates as precise."""
        if self.weights is None or self.repeats:
            return self.n_samples
        shares = self.weights / self.weights.max()
        return float(shares.sum() ** 2 / (shares @ shares))

    def weighted(self) -> Input:
        """The input, with weights scaled so that variances divide by one less than its rows."""
        if self.weights is None or len(self.weights) < 2:
            return self.data
        w = self.weights if self.repeats else self.weights / self.weights.max()
        # The second is Σw - Σw²/Σw, in a form that does not cancel when one weight dominates.
        divisor = w.sum() - 1 if self.repeats else 2 * (w[1:] @ w.cumsum()[:-1]) / w.sum()
        return self.data._replace(weights=w * ((len(w) - 1) / divisor))


def _checked(weights: Any, rows: int) -> Array:
    if has_masked_entries(weights):
        raise InputError("weights has masked entries; fill them with 0 to leave out their rows")
    try:
        given = np.asarray(move(weights, CPU))
        w = given.astype(np.float64, casting="unsafe" if given.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must be real numbers: {error}") from error
    if w.shape != (rows,):
        raise InputError(f"weights needs a number for each of {rows} rows, but has shape {w.shape}")
    if (bad := ~((w >= 0) & (w < np.inf))).any():
        raise InputError(
            f"weights must be finite and not negative, but row {bad.argmax()} (counting from 0) "
            f"has {w[bad][0]}"
        )
    # Beyond this every float is a whole number, so the weights can only be meant as relative.
    return w / w.max() / 2 if w.max(initial=0) > 2**53 else w
