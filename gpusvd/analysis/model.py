"""A fitted PCA, and its file format."""

import json
import os
import zipfile
import zlib
from dataclasses import asdict, dataclass
from typing import Any, BinaryIO

import numpy as np

from gpusvd.analysis.projection import Projection
from gpusvd.arrays import Array
from gpusvd.backends import CPU, exchange, home_of, move
from gpusvd.dispatch import Abandoned, Report
from gpusvd.errors import InputError
from gpusvd.files import write_atomically
from gpusvd.operands.inputs import Names

FORMAT = "gpusvd.pca"
VERSION = 1
ARRAYS = ("components", "singular_values", "explained_variance_ratio", "mean", "scale")


@dataclass(frozen=True, eq=False, repr=False)
class PCAModel:
    """Principal components. The arrays are of the training data's kind, and live where it lived.

    The centred and scaled data is approximately `scores @ components`.
    """

    #: (k, n): one unit vector per row, by descending variance.
    components: Array
    singular_values: Array
    #: Each component's share of the whole variance, not only of the part that is kept.
    explained_variance_ratio: Array
    #: (n,), in double precision. Zeros without `center`, and ones without `scale`.
    mean: Array
    scale: Array
    n_samples: int
    #: The training data's column names, if it had any.
    features: Names | None
    report: Report
    #: What `whiten` divides the scores by, or None. A zero gives zero scores.
    whitening: Array | None = None

    @property
    def explained_variance(self) -> Array:
        """The variance of each component's scores, with divisor n_samples - 1."""
        values = exchange.native(self.singular_values)
        deviations = move(values, CPU) / (self.n_samples - 1) ** 0.5
        variances = home_of(values).put(deviations**2)
        return exchange.hand_over(variances, exchange.library_of(self.singular_values))

    def transform(self, x: Any) -> Array:
        """The scores (rows, k) of `x`, where `x` lives. Named columns are matched by name."""
        return self.projection().forward(x)

    def inverse_transform(self, scores: Any) -> Array:
        """The rows that have these scores, in the data's original units."""
        return self.projection().backward(scores)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to exactly this path, as one `.npz` file that `gpusvd.load` reads."""
        with write_atomically(path) as stream:
            self.write(stream)

    def write(self, stream: BinaryIO) -> None:
        """`save`, to an open binary file."""
        header = {
            "format": FORMAT,
            "version": VERSION,
            "n_samples": self.n_samples,
            "features": self.features,
            "report": asdict(self.report),
        }
        arrays = {name: move(getattr(self, name), CPU) for name in ARRAYS}
        if self.whitening is not None:
            arrays["whitening"] = move(self.whitening, CPU)
        np.savez(stream, header=json.dumps(header), **arrays)

    def __repr__(self) -> str:
        count, columns = self.components.shape
        share = move(self.explained_variance_ratio, CPU).sum()
        return (
            f"<PCAModel: {count} components of {self.n_samples} rows × {columns} features, "
            f"{share:.1%} of the variance>"
        )

    def projection(self) -> Projection:
        """The map between rows and scores."""
        spreads = None if self.whitening is None else move(self.whitening, CPU)
        return Projection(self.components, self.mean, self.scale, self.features, spreads)


def load(path: str | os.PathLike[str]) -> PCAModel:
    """Read a model that `PCAModel.save` wrote, onto the host. Nothing is unpickled."""
    name = os.fspath(path)
    with open(path, "rb") as stream:
        try:
            with np.lib.npyio.NpzFile(stream, allow_pickle=False) as stored:
                return _read(stored, name)
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{name} is not a gpusvd model, or is damaged: {error}") from error


def _read(stored: Any, name: str) -> PCAModel:
    header = json.loads(str(stored["header"]))
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > VERSION:
        raise InputError(
            f"{name} has format version {header['version']}; upgrade gpusvd to read it"
        )
    arrays = {key: stored[key] for key in ARRAYS}
    features = header["features"] and tuple(header["features"])
    count, columns = arrays["components"].shape
    whitening = stored.get("whitening")
    lengths = [arrays[key].shape for key in ARRAYS[1:]]
    if (
        lengths != [(count,)] * 2 + [(columns,)] * 2
        or (features and len(features) != columns)
        or (whitening is not None and whitening.shape != (count,))
    ):
        raise ValueError("its arrays do not fit together")
    abandoned = tuple(Abandoned(**route) for route in header["report"]["abandoned"])
    report = Report(**{**header["report"], "abandoned": abandoned})
    return PCAModel(
        **arrays,
        n_samples=header["n_samples"],
        features=features,
        whitening=whitening,
        report=report,
    )
