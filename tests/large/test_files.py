"""Files that are larger than the budget."""

import io
import json
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gpusvd
from gpusvd import limits, progress
from gpusvd.backends import cpu
from gpusvd.cli import main
from gpusvd.comparison.accuracy import leading_errors
from gpusvd.operands.stored import Stored
from gpusvd.readers import Selection, read_table
from gpusvd.readers.source import Source
from tests.conftest import Hider
from tests.cuda.support import assert_pca, assert_same_vectors, sample
from tests.large.support import NAMES, WRITERS, frame, write_h5ad, written

X = sample((6_000, 24), "float32") + 50
X[::3, :12] = 0
SMALL = "600kB"


pytestmark = pytest.mark.usefixtures("no_cupy")


def run(capsys, *arguments):
    status = main(list(map(str, arguments)))
    return status, *capsys.readouterr()


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_result_in_memory(tmp_path, monkeypatch, name):
    path, x = written(tmp_path, name, X), X.astype(float) if name == "x.csv" else X
    assert isinstance(read_table(path, Selection(), 6e5).values, Stored)
    assert_pca(gpusvd.pca(path, 4), x)
    for scale in (False, True):
        model = gpusvd.pca(str(path), 4, scale=scale, memory=SMALL)
        assert_pca(model, x, scale)
    assert model.features == (None if name[-3:] in ("npy", ".h5", "arr") else tuple(NAMES[:24]))
    for method in ("randomized", "direct"):
        assert_pca(gpusvd.pca(path, 4, method=method, memory="1MB"), x)
    u, s, vh = gpusvd.svd(path, k=2, memory="1MB")
    assert leading_errors(x, u, s, vh).share_of_contract <= 1
    monkeypatch.setenv("GPUSVD_MEMORY", SMALL)
    np.testing.assert_allclose(model.transform(path), model.transform(x), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("kind", ["offset", "sorted", "drift", "step"])
def test_few_features_take_one_pass(tmp_path, kind, scale, dtype):
    x, ramp = sample((20_000, 24)).copy(), np.linspace(0, 1, 20_000)[:, None]
    x = {"offset": x, "sorted": x[x[:, 0].argsort()], "drift": x + ramp, "step": x + (ramp > 0.9)}[
        kind
    ]
    x = (x + (1e3 if dtype == "float32" else 1e9)).astype(dtype)
    model = gpusvd.pca(written(tmp_path, "x.npy", x), 4, scale=scale, memory="1MB")
    assert (model.report.method, model.report.passes) == ("gram", 1)
    assert_pca(model, x, scale)


@pytest.mark.parametrize("shape", [(4_000, 1_000), (700, 1_000)], ids=["tall", "wide"])
def test_many_features_are_iterated(tmp_path, shape):
    x = sample(shape)
    model = gpusvd.pca(written(tmp_path, "x.h5", x), 3, method="randomized", memory="11MB")
    assert model.report.passes <= 12
    assert_pca(model, x)


def test_whitening_and_a_share_of_the_variance(tmp_path):
    x = sample((6_000, 24)) * np.logspace(0, -17, 24)
    path = written(tmp_path, "x.npy", x)
    streamed, plain = (gpusvd.pca(a, whiten=True, memory="1MB") for a in (path, x))
    np.testing.assert_allclose(streamed.whitening[:10], plain.whitening[:10], rtol=1e-6)
    assert np.isfinite(streamed.transform(x)).all()
    assert len(gpusvd.pca(path, 0.999, memory="1MB").components) == len(
        gpusvd.pca(x, 0.999).components
    )


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_a_memory_map_keeps_what_was_written_to_it(tmp_path, mode):
    x = np.load(written(tmp_path, "x.npy", X), mmap_mode=mode)
    if mode != "r":
        x[100:200] += 9
    before = np.array(x)
    assert_pca(gpusvd.pca(x[50:], 4, memory=SMALL), before[50:])
    np.testing.assert_array_equal(x, before)


def test_a_file_streams_to_a_card(tmp_path, stand_in):
    x = sample((40_000, 24))
    model = gpusvd.pca(written(tmp_path, "x.parquet", x), 4, backend="cuda", memory="2MB")
    assert (model.report.backend, model.report.passes) == ("cuda", 1)
    assert_pca(model, x)


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_ten_times_the_rows_take_no_more_memory(tmp_path, name):
    peaks = []
    for rows in (40_000, 400_000):
        path = written(tmp_path, name, np.tile(X[:4_000], (rows // 4_000, 1)))
        tracemalloc.start()
        try:
            gpusvd.pca(path, 4, memory="4MB")
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < min(1.5 * peaks[0] + 1e6, 8e6)


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
def test_the_commands_carry_labels_through_the_blocks(tmp_path, capsys, name):
    table = frame(X).assign(
        kind=["=a", 'b,"\nc'] * 3_000, year=2_000, id=[f"{i:05}x" for i in range(6_000)]
    )
    getattr(table, "to_csv" if name == "x.csv" else "to_parquet")(
        path := tmp_path / name, index=False
    )
    options = (path, "-k", 3, "--label", "kind", "--drop", "year", "--json", "--out")
    status, out, err = run(capsys, "pca", *options, tmp_path / "blocks", "--memory", SMALL)
    assert (status, "are read in blocks" in err) == (0, True)
    assert json.loads(out)["features"] == NAMES[:24]
    run(capsys, "pca", *options, tmp_path / "whole")
    _, out, _ = run(
        capsys,
        "transform",
        tmp_path / "whole" / "model.npz",
        path,
        "--drop",
        "year",
        "--memory",
        SMALL,
    )
    whole = pd.read_csv(tmp_path / "whole" / "scores.csv")
    assert list(whole.kind[:2]) == ["'=a", 'b,"\nc']
    for scores in (tmp_path / "blocks" / "scores.csv", io.StringIO(out)):
        pd.testing.assert_frame_equal(pd.read_csv(scores), whole, atol=1e-2)


def test_a_text_file_is_parsed_once(tmp_path, monkeypatch, capsys):
    opened, original = [], Source.pieces
    monkeypatch.setattr(Source, "pieces", lambda *a: opened.append(1) or original(*a))
    path = written(tmp_path, "x.csv", X)
    options = ("--method", "randomized", "--memory", "1MB", "--out", tmp_path / "out")
    assert run(capsys, "pca", path, "-k", 2, *options)[0] == 0
    assert opened == [1]


def test_names_inside_hierarchies(tmp_path, capsys):
    import h5py

    path = written(tmp_path, "x.h5", X)
    with h5py.File(path, "a") as file:
        file["other"], file["type"] = X[:, :5], np.dtype("f8")
        file["lost"] = h5py.ExternalLink("nowhere.h5", "x")
    with pytest.raises(gpusvd.InputError, match=r"deep/values, other; name one, as in x\.h5/deep"):
        gpusvd.pca(path)
    assert_pca(gpusvd.pca(path / "other", 2), X[:, :5])
    write_h5ad(path := tmp_path / "by-columns.h5ad", X, "csc")
    assert run(capsys, "pca", path, "-k", 2, "--out", tmp_path / "out")[0] == 0
    assert (tmp_path / "out" / "scores.csv").read_text().splitlines()[2].startswith('"c1",')
    with pytest.raises(gpusvd.InputError, match="save it as CSR"):
        gpusvd.pca(path, 2, memory=SMALL)
    with h5py.File(path, "a") as file:
        del file["X"]
    with pytest.raises(gpusvd.InputError, match="obsm/X_umap; name one"):
        gpusvd.pca(path, 2)


def test_parquet_parts_with_and_without_an_index(tmp_path):
    frame(X[:100]).to_parquet(tmp_path / "b.parquet")
    frame(X).iloc[[200, 203, 204]].to_parquet(tmp_path / "a.parquet")
    assert_pca(gpusvd.pca(tmp_path, 2), X[[200, 203, 204, *range(100)]])


def test_public_files(data):
    import h5py

    with h5py.File(data / "pbmc68k_reduced.h5ad") as file:
        x = file["X"][:]
    model = gpusvd.pca(data / "pbmc68k_reduced.h5ad", 3)
    assert model.explained_variance[0] == pytest.approx(40.35, abs=0.01)
    assert_pca(model, x)
    assert (model.n_samples, len(model.features)) == (700, 765)
    assert gpusvd.pca(data / "pbmc68k_reduced.h5ad" / "raw" / "X", 3).n_samples == 700
    table = pd.read_parquet(data / "breast-cancer.parquet").select_dtypes("number")
    with pytest.warns(UserWarning, match="left out 'diagnosis', for holding text"):
        model = gpusvd.pca(data / "breast-cancer.parquet", 3, scale=True)
    assert_same_vectors(model.components, gpusvd.pca(table, 3, scale=True).components)


def test_a_missing_reader_is_named(tmp_path, monkeypatch):
    path = written(tmp_path, "x.zarr", X)
    Hider("zarr", monkeypatch)
    with pytest.raises(gpusvd.InputError, match="needs zarr: install gpusvd's formats extra"):
        gpusvd.pca(path)


@pytest.mark.parametrize("name", WRITERS)
def test_nan_in_the_last_block_names_the_file_and_the_place(tmp_path, capsys, name):
    x = X.copy()
    x[-2, 15] = np.nan
    status, out, err = run(
        capsys, "pca", written(tmp_path, name, x), "--memory", SMALL, "--out", tmp_path / "out"
    )
    assert (status, out) == (2, "")
    assert name in err.splitlines()[-1]
    assert "NaN at row 5998, column" in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_named(tmp_path, capsys, name):
    path = written(tmp_path, name, X)
    victim = max((p for p in (path, *path.rglob("*")) if p.is_file()), key=os.path.getsize)
    os.truncate(victim, os.path.getsize(victim) * 2 // 3 - 7)
    status, out, err = run(capsys, "pca", path, "--memory", SMALL)
    assert (status, out, name in err.splitlines()[-1]) == (2, "", True)


def test_a_file_that_shrinks_while_it_is_read(tmp_path):
    table = read_table(path := written(tmp_path, "x.npy", X), Selection(), 6e5)
    os.truncate(path, 1_000)
    with pytest.raises(gpusvd.InputError, match=r"x\.npy: rows \d+ to \d+ .* cannot be read"):
        gpusvd.pca(table.input, 2)


def test_text_that_changes_its_ways_late_is_refused(tmp_path):
    rows = "a,b,\n" + "1,2,\n3,5,\n" * 20_000
    for last, message in (
        ("1,2,3", "data row 1, column 'x3' has a missing value"),
        ("1,x,", "data row 40001, column 'b'"),
    ):
        (path := tmp_path / "x.csv").write_text(rows + last)
        with pytest.raises(gpusvd.InputError, match=message):
            gpusvd.pca(path, memory=SMALL)
    path.write_text("a,b,v\n" + "1,2,<LOD\n3,5,<LOD\n" * 8_000 + "1,2,7\n" * 50_000)
    with pytest.raises(gpusvd.InputError, match="data row 1, column 'v' has '<LOD'"):
        gpusvd.pca(path, memory=SMALL)
    path.write_text("a,b,note\n" + "1,2,\n3,5,\n" * 20_000 + "1,2,late")
    with pytest.warns(UserWarning, match="left out 'note'"):
        assert gpusvd.pca(path, memory=SMALL).features == ("a", "b")
    path.write_text("name,a,b\n" + "p,1,2\nq,3,5\n" * 20_000 + "Total,80000,140000")
    with pytest.raises(gpusvd.InputError, match="sums the others"):
        gpusvd.pca(path, memory=SMALL)


def command(*arguments, before=""):
    code = f"import sys; {before}\nfrom gpusvd.cli import main; sys.exit(main(sys.argv[1:]))"
    return [sys.executable, "-c", code, *map(str, arguments)]


@pytest.mark.parametrize(
    ("name", "culprit"), [("x.npy", "scores.csv"), ("x.csv", "temporary file")]
)
def test_a_full_disk_leaves_the_earlier_results(tmp_path, capsys, name, culprit):
    path, out = written(tmp_path, name, X), tmp_path / "out"
    run(capsys, "pca", path, "-k", 1, "--out", out)
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))"
    done = subprocess.run(
        command("pca", path, "--memory", SMALL, "--out", out, before=limit),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, culprit in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before


def test_ctrl_c_stops_within_a_block_and_leaves_nothing(tmp_path, monkeypatch, capsys):
    path, reads, original = written(tmp_path, "x.npy", X), [], Stored.read

    def read(self, rows):
        reads.append(rows)
        if rows.start > 3_000 and list((tmp_path / "out").glob("*.part")) and "sent" not in reads:
            reads.append("sent")
            os.kill(os.getpid(), signal.SIGINT)
        return original(self, rows)

    monkeypatch.setattr(Stored, "read", read)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        status, _, _ = run(capsys, "pca", path, "--memory", "300kB", "--out", tmp_path / "out")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert status == 130
    assert len(reads) - reads.index("sent") <= 2
    assert not list((tmp_path / "out").iterdir())


def test_the_progress_bar_is_for_terminals(tmp_path, monkeypatch, capsys):
    path = written(tmp_path, "x.npy", X)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    gpusvd.pca(path, 2, memory=SMALL)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    gpusvd.pca(path, 2, memory=SMALL)
    assert "100%" in capsys.readouterr().err


def test_small_blocks_of_a_large_file_reach_the_kernels(tmp_path, monkeypatch):
    from gpusvd_kernels import moments

    rows, gram = [], moments.gram
    monkeypatch.setattr(moments, "gram", lambda s, *a: rows.append(s.rows) or gram(s, *a))
    monkeypatch.setattr(cpu, "KERNEL_ENTRIES", X.size // 2)
    model = gpusvd.pca(written(tmp_path, "x.npy", X), 3, memory=SMALL, backend="cpu")
    assert 0 < max(rows) < len(X) // 4
    truth = np.linalg.svdvals(X - X.mean(axis=0, dtype=float))[:3]
    np.testing.assert_allclose(model.singular_values, truth, rtol=1e-5)


@pytest.mark.parametrize("version", limits.VERSIONS)
def test_the_default_budget_follows_the_containers_limit(tmp_path, monkeypatch, version):
    root, limit, use, cache = version
    for name, most in (("", "max"), ("outer", 900_000), ("outer/job", 10**9)):
        (folder := tmp_path / root / name).mkdir(parents=True, exist_ok=True)
        for file, text in (
            (limit, most),
            (use, 500_000),
            ("memory.stat", f"x 1\n{cache} 200000\n"),
        ):
            (folder / file).write_text(str(text))
    (tmp_path / "own").write_text("0::/\n")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "own")
    assert limits.free_bytes() > 600_000
    (tmp_path / "own").write_text("0::/outer/job\n")
    assert limits.free_bytes() == 600_000
    assert isinstance(read_table(written(tmp_path, "x.npy", X), Selection()).values, Stored)
