"""`gpusvd pca` on a CSV file, as a whole process, beside the script that an analyst would write."""

import json
import os
import subprocess
import sys
import tempfile
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import data
from bench.case import Builder, Case, cases
from bench.large import K, judge
from gpusvd.limits import format_bytes

#: Rows and columns.
TABLES = {"10kB": (100, 12), "500MB": (1_150_000, 50)}
SCRIPT = f"""
import json, sys
import pandas
from sklearn.decomposition import PCA

fit = PCA({K}).fit(pandas.read_csv(sys.argv[1]).select_dtypes("number"))
values, components = fit.singular_values_.tolist(), fit.components_.tolist()
print(json.dumps(dict(singular_values=values, components=components)))
"""


def python(*arguments: object) -> bytes:
    """What a new process prints. It may keep its bytecode, as an installed package has."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, env=environment).stdout


def _run(*arguments: object) -> Any:
    found = json.loads(python(*arguments))
    return None, np.array(found["singular_values"]), np.array(found["components"])


def command(size: str, shrink: int) -> Case:
    import pyarrow
    from pyarrow import csv

    rows, columns = TABLES[size]
    x = (data.mixed_features((max(rows // shrink**2, 100), columns), 0.5, "float64") + 10).round(5)
    table = {"sample": [f"s{row}" for row in range(len(x))]}
    table |= {f"f{column}": values for column, values in enumerate(x.T)}
    folder = tempfile.TemporaryDirectory()
    csv.write_csv(pyarrow.table(table), path := Path(folder.name, "x.csv"))
    ours = partial(_run, "-m", "gpusvd", "pca", path, "-k", K, "--json", "--backend", "cpu")
    peers = {"pandas, scikit-learn": partial(_run, "-c", SCRIPT, path)}
    case = Case(
        f"{len(x):,}×{columns}, {format_bytes(path.stat().st_size)}", 1.5, ours, peers, judge(x)
    )
    weakref.finalize(case, folder.cleanup)
    return case


GROUPS: dict[str, dict[str, Builder]] = {"command": cases(command, tuple(TABLES))}
