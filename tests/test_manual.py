"""Every sample in the manual runs, and every link leads somewhere.

A page's samples run in order in one folder, with the names and files that they take for granted.
"""

import doctest
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib import pyplot

import gpusvd
from gpusvd.cli import main
from tests.test_compare import clock  # noqa: F401 - the samples that compare take no time
from tests.test_statistics import planted

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
X = planted(120, 60, 3)


def write_hdf5(path):
    import h5py

    with h5py.File(path, "w") as file:
        file["train/x"] = X


def write_photo(path):
    from PIL import Image

    Image.fromarray(np.dstack([(X * 20 + 128).clip(0, 255).astype(np.uint8)] * 3)).save(path)


FRAME = pd.DataFrame(X[:, :24]).add_prefix("f")
FILES = {
    "table.csv": lambda path: FRAME.assign(species=["a", "b"] * 60).to_csv(path, index=False),
    "towns.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=","),
    "counts.tsv": lambda path: (
        FRAME.rename(columns={"f0": "length"}).rename("g{}".format).to_csv(path, sep="\t")
    ),
    "samples.parquet": FRAME.to_parquet,
    "samples.npy": lambda path: np.save(path, X),
    "data.npy": lambda path: np.save(path, X),
    "samples.h5": write_hdf5,
    "photo.jpg": write_photo,
}


def names():
    return {
        "np": np,
        "gpusvd": gpusvd,
        "a": X,
        "x": X,
        "batches": iter(np.split(X, 2)),
        "counts": sp.csr_array(X * (X > 1)),
        "points": X[:, :3],
        "neighbours": np.arange(120).reshape(12, 10),
    }


def run_python(code, known):
    if not code.startswith(">>>"):
        exec(code, known)
        return
    test = doctest.DocTestParser().get_doctest(code, known, "sample", None, 0)
    assert not doctest.DocTestRunner().run(test, clear_globs=False).failed


def run_commands(code, capsys):
    for line in re.findall(r"^(?:\$ )?gpusvd (.*)", code, re.MULTILINE):
        if "--scheduler" in line:  # its address stands for the reader's cluster
            continue
        command, _, target = line.replace("20000x200", "200x20").partition(" > ")
        capsys.readouterr()
        assert main(shlex.split(command, comments=True)) == 0
        if target:
            Path(target.split()[0]).write_text(capsys.readouterr().out)


@every_page
def test_the_samples_run(page, tmp_path, monkeypatch, capsys, request):
    text, known = page.read_text(encoding="utf-8"), names()
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: pyplot.close("all"))
    if page.name == "gpu.md":
        request.getfixturevalue("stand_in")
    for name in FILES.keys() & set(re.findall(r"\w+\.\w+", text)):
        FILES[name](name)
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            run_python(code, known)
        elif language in ("sh", "console"):
            run_commands(code, capsys)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
