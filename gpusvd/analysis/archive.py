"""The file format of a PCA model."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, BinaryIO, get_args

import numpy as np

from gpusvd.analysis.gaps import Filler, Gaps, Missing
from gpusvd.analysis.tail import Statistics, Tail
from gpusvd.arrays import Array
from gpusvd.backends import CPU, move
from gpusvd.dispatch import Abandoned, Report
from gpusvd.errors import InputError

FORMAT = "gpusvd.pca"
VERSION = 1
#: The shape of each array, for k components of n features, of which r fill gaps.
REQUIRED = {
    "components": "kn",
    "singular_values": "k",
    "explained_variance_ratio": "k",
    "mean": "n",
    "scale": "n",
}
FILLER = {"filler_basis": "rn", "filler_mean": "n", "filler_scale": "n"}
OPTIONAL = {"whitening": "k", "column_deviations": "n", **FILLER}


def write(stream: BinaryIO, model: Mapping[str, Any]) -> None:
    """Write the fields of a `PCAModel`."""
    gaps, measured = model["gaps"], model["measured"]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "n_samples": model["n_samples"],
        "features": model["features"],
        "report": asdict(model["report"]),
        "gaps": gaps[:3],
    }
    arrays = {name: model[name] for name in (*REQUIRED, "whitening")}
    arrays |= dict(zip(FILLER, gaps.filler or (), strict=False))
    if measured is not None:
        header |= {"tail": measured.tail, "effective_samples": measured.effective_samples}
        arrays["column_deviations"] = measured.columns
    on_host = {name: move(array, CPU) for name, array in arrays.items() if array is not None}
    np.savez(stream, header=json.dumps(header | {"arrays": list(on_host)}), **on_host)


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of a `PCAModel`."""
    name = os.fspath(path)
    with open(path, "rb") as stream:
        try:
            with np.lib.npyio.NpzFile(stream, allow_pickle=False) as stored:
                return _fields(stored, name)
        except InputError:
            raise
        except Exception as error:  # the zip, zlib, NumPy and JSON readers each have their own
            raise InputError(f"{name} is not a gpusvd model, or is damaged: {error}") from error


def _fields(stored: Any, name: str) -> dict[str, Any]:
    header = json.loads(str(stored["header"]))
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > VERSION:
        raise InputError(
            f"{name} has format version {header['version']}; upgrade gpusvd to read it"
        )
    # An optional array must not be lost to damage in the archive's own list of them.
    listed = {key: stored[key] for key in (*REQUIRED, *header.get("arrays", stored))}
    arrays = {key: array for key, array in listed.items() if key in REQUIRED | OPTIONAL}
    features = tuple(map(str, header["features"] or ())) or None
    gaps = Gaps(*header.get("gaps", ()))
    if gaps.missing == "impute":
        gaps = gaps._replace(filler=Filler(*(arrays[key] for key in FILLER)))
    _require_fitting(arrays, features and len(features))
    if not (isinstance(header["n_samples"], int) and header["n_samples"] > 1):
        raise ValueError(f"it counts {header['n_samples']!r} samples")
    if gaps.missing not in get_args(Missing):
        raise ValueError(f"its rule for missing values is {gaps.missing!r}")
    abandoned = tuple(Abandoned(**route) for route in header["report"]["abandoned"])
    return {key: arrays.get(key) for key in (*REQUIRED, "whitening")} | {
        "n_samples": header["n_samples"],
        "features": features,
        "report": Report(**{**header["report"], "abandoned": abandoned}),
        "gaps": gaps,
        "measured": _statistics(header, arrays.get("column_deviations")),
    }


def _statistics(header: Any, columns: Array | None) -> Statistics | None:
    if columns is None:
        return None
    *tail, samples = numbers = list(map(float, [*header["tail"], header["effective_samples"]]))
    if not all(0 <= number < math.inf for number in numbers):
        raise ValueError("its statistics are out of range")
    return Statistics(columns, Tail(*tail), samples)


def _require_fitting(arrays: dict[str, Array], names: object) -> None:
    sizes = {"n": names} if names else {}
    for key, array in arrays.items():
        for axis, size in zip((REQUIRED | OPTIONAL)[key], array.shape, strict=True):
            if sizes.setdefault(axis, size) != size or size == 0:
                raise ValueError("its arrays do not fit together")
        if array.dtype.kind not in "fc" or not np.isfinite(array).all():
            raise ValueError(f"its {key} are not finite numbers")
    if not (arrays["scale"] > 0).all():
        raise ValueError("its scales are not positive")
