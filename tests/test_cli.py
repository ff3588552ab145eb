"""The command line and its readers."""

import csv
import gzip
import io
import json
import os
import re

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from matplotlib.figure import Figure

import gpusvd
from gpusvd import plot
from gpusvd.cli import main
from gpusvd.export.folder import PCA_FILES

NUMBERS = np.array([[1.5, 20, 3], [2.25, 10, 7], [0.5, 40, 4], [4.75, 30, 9]])
CLEAN = "name,a,b,c\nw,1.5,20,3\nx,2.25,10,7\ny,0.5,40,4\nz,4.75,30,9\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clean.csv").write_text(CLEAN)

    def call(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr()

    return call


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_wine(run, data):
    command = ("pca", data / "wine.csv", "--scale", "--label", 14)
    lines = run(*command).out.splitlines()
    assert [lines[2].split()[3], lines[3].split()[3], lines[8].split()[4]] == [
        "36.2%",
        "19.2%",
        "89.3%",
    ]
    assert "on cpu, residual" in lines[-1]
    direct, gram = (
        json.loads(run(*command, "--json", "--method", m).out) for m in ("direct", "gram")
    )
    assert (direct["report"]["method"], gram["report"]["method"]) == ("direct", "gram")
    np.testing.assert_allclose(direct["components"], gram["components"], atol=1e-12)


def test_abalone(run, data):
    out, err = run("pca", data / "abalone.csv", "--json")
    assert "set aside as labels: x1" in err
    x = np.loadtxt(data / "abalone.csv", delimiter=",", usecols=range(1, 9))
    np.testing.assert_allclose(
        json.loads(out)["explained_variance"], np.linalg.eigvalsh(np.cov(x.T))[::-1]
    )


def test_usarrests_matches_r(run, data):
    scaled = json.loads(run("pca", data / "usarrests.csv", "--scale", "--json").out)
    assert np.sqrt(scaled["explained_variance"]).round(7).tolist() == [
        1.5748783,
        0.9948694,
        0.5971291,
        0.4164494,
    ]
    assert np.round(scaled["components"][0], 7).tolist() == [
        0.5358995,
        0.5831836,
        0.2781909,
        0.5434321,
    ]
    plain = json.loads(run("pca", data / "usarrests.csv", "--json").out)
    assert np.sqrt(plain["explained_variance"]).round(6).tolist() == [
        83.7324,
        14.212402,
        6.489426,
        2.48279,
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Results, final\n\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\ny", "\n  \ny"),
        CLEAN.split("\n", 1)[1],
        CLEAN.replace("name,", ""),
        CLEAN.replace("name,a,b,c", ",2019,2020,2021"),
        CLEAN.replace("\nw", "\nw|v").replace("\nx", "\nx|v").replace("\ny", "\ny|v"),
        re.sub(r"\n(\w)", r'\n"\1;1;1;y"', CLEAN),
        CLEAN.replace("z", "Summer"),
        ",0,1,2\n0,1.5,20,3\n1,2.25,10,7\n2,0.5,40,4\n3,4.75,30,9",
    ],
)
def test_ways_to_save_one_table(run, tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode())
    result = json.loads(run("pca", "table.csv", "--json").out)
    assert (result["n_samples"], result["n_features"]) == (4, 3)
    np.testing.assert_allclose(
        result["explained_variance"], np.linalg.eigvalsh(np.cov(NUMBERS.T))[::-1]
    )


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "empty"),
        ("a,b\n", [], "at least 2 rows"),
        (CLEAN.replace("10", "ten"), [], "row 2, column 'b' has 'ten'"),
        (CLEAN.replace("40", ""), ["--missing", "raise"], "row 3, column 'b' has a missing value"),
        (CLEAN.replace("40", "inf"), [], "not a finite number"),
        (CLEAN.replace("0,", "0%,"), [], "'20%'"),
        (CLEAN + "Total,9,100,23\n", [], "sums the others"),
        (CLEAN.replace("a,b,c", "400.5,401,401.5"), [], "--header or --no-header"),
        (CLEAN + "1,2\n", [], "row 5, which starts '1,2', has 2 fields"),
        ("a;b\n1,234;2\n5,678;3\n", [], "decimals or thousands"),
        ("1,oops,3\n4,5,6\n7,8,9\n", [], "--header or --no-header"),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-8"], "not utf-8 text"),
        (CLEAN, ["--label", "colour"], "no column 'colour'"),
        (CLEAN, ["-k", "9"], "from 1 to 3"),
        (CLEAN, ["-k", "many"], "'many'"),
        (CLEAN, ["--frobnicate"], "No such option"),
        (CLEAN, ["--backend", "cuda"], "cuda12 or cuda13"),
        (CLEAN, ["--out", "."], "would overwrite the input"),
        (CLEAN, ["--out", "clean.csv"], "not a folder"),
        (None, [], "No such file"),
    ],
)
def test_bad_input_is_one_line_and_status_2(run, no_cupy, tmp_path, content, options, message):
    if content is not None:
        (tmp_path / "scores.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
    out, err = run("pca", "scores.csv", *options, status=2)
    assert out == ""
    assert err.splitlines()[-1].startswith("error: ")
    assert message in err.splitlines()[-1]


def test_out_and_transform(run, tmp_path):
    run("pca", "clean.csv", "-k", 2, "--scale", "--label", "name", "--out", "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(PCA_FILES)
    model = gpusvd.pca(NUMBERS, 2, scale=True)
    tables = {name: rows_of((tmp_path / "out" / name).read_text()) for name in PCA_FILES[1:4]}
    assert tables["scores.csv"][0] == ["name", "PC1", "PC2"]
    expected = (model.transform(NUMBERS), model.components.T, model.singular_values[:, None])
    for rows, values in zip(tables.values(), expected, strict=True):
        np.testing.assert_allclose(
            np.array(rows)[1:, 1 : 1 + values.shape[1]].astype(float), values
        )
    (tmp_path / "new.csv").write_text("c,other,a,b\n3,007,1.5,20\n")
    header, row = rows_of(run("transform", "out/model.npz", "new.csv").out)
    assert (header, row[0]) == (["other", "PC1", "PC2"], "007")
    np.testing.assert_allclose(np.array(row[1:], float), expected[0][0])
    (tmp_path / "new.csv").write_text("a,b,d\n1,2,3\n")
    assert "no column 'c'" in run("transform", "out/model.npz", "new.csv", status=2).err


def test_a_model_without_real_names_is_matched_by_position(run, tmp_path):
    np.save(tmp_path / "x.npy", NUMBERS)
    run("pca", "x.npy", "-k", 1, "--out", "out")
    rows = rows_of(run("transform", "out/model.npz", "clean.csv").out)[1:]
    np.testing.assert_allclose(
        [float(row[1]) for row in rows], gpusvd.pca(NUMBERS).transform(NUMBERS)[:, 0]
    )


def test_labels_stay_text(run, tmp_path):
    text = CLEAN.replace("w,", "=1+1,").replace("x,", "$\\bad$,").replace("name", "[/b]\x1b[2J")
    (tmp_path / "table.csv").write_text(text)
    assert "[/b]\\x1b[2J" in run("pca", "table.csv", "--label", 1, "--out", "out").err
    assert rows_of((tmp_path / "out" / "scores.csv").read_text())[1][0] == "'=1+1"


def test_svd_and_eigh(run, tmp_path):
    (tmp_path / "a.csv").write_text("1,2,2\n4,5,9\n7,8,10\n")
    assert "18.45494908" in run("svd", "a.csv", "--out", "out").out
    u, s, vh = (np.load(tmp_path / "out" / f"{name}.npy") for name in ("U", "S", "Vh"))
    np.testing.assert_allclose(u * s @ vh, [[1, 2, 2], [4, 5, 9], [7, 8, 10]])
    assert "not Hermitian" in run("eigh", "a.csv", status=2).err
    np.save(tmp_path / "h.npy", [[2, 1], [1, 2]])
    result = json.loads(run("eigh", "h.npy", "-k", 1, "--which", "smallest", "--json").out)
    assert (result["shape"], result["eigenvalues"]) == ([2, 2], [pytest.approx(1)])


def test_npy_keeps_50_components_and_is_never_unpickled(run, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((80, 60)))
    result = json.loads(run("pca", "x.npy", "--drop", 2, "--json").out)
    assert np.shape(result["components"]) == (50, 59)
    np.save(tmp_path / "x.npy", np.array([[object()]]))
    assert "not a whole .npy file of numbers" in run("pca", "x.npy", status=2).err


def test_demo_and_doctor(run, no_cupy, tmp_path):
    assert "36.2%" in run("demo").out
    assert (tmp_path / "gpusvd-demo" / "scores.png").read_bytes().startswith(b"\x89PNG")
    assert "not used: CuPy is not installed" in run("doctor").out


def test_doctor_names_the_card(run, stand_in):
    assert "stand-in, 85.9 GB free" in run("doctor").out


def test_figures_show_the_model():
    model = gpusvd.pca(NUMBERS)
    ax = plot.scree(model, Figure().subplots())
    np.testing.assert_allclose(
        [bar.get_height() for bar in ax.patches], model.explained_variance_ratio
    )
    np.testing.assert_allclose(ax.lines[0].get_ydata()[-1], 1)
    scores = model.transform(NUMBERS)
    ax = plot.scores(model, scores, ["10", "_b", "10", "2"], "class", Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["10", "2", "_b"]
    np.testing.assert_allclose(ax.collections[0].get_offsets(), scores[[0, 2], :2])


MARKET = "%%MatrixMarket matrix coordinate real general\n% note\n3 2 3\n1 1 1.5\n2 2 1e2\n3 1 2\n"


@pytest.mark.parametrize(
    "text",
    [
        MARKET,
        "\ufeff" + MARKET.replace("\n", "\r\n"),
        MARKET.replace("real", "integer"),
        MARKET.replace("1.5", "+1.5").rstrip() + " ",
        MARKET.replace("1e2", "1.0D+02"),
        "%%MatrixMarket matrix array real general\n3 2\n1.5\n0\n2\n0\n100\n0\n",
    ],
)
@pytest.mark.parametrize("name", ["a.mtx", "A.MTX.GZ"])
def test_matrix_market_as_it_is_saved(run, tmp_path, text, name):
    (tmp_path / name).write_bytes((gzip.compress if "GZ" in name else bytes)(text.encode()))
    values = json.loads(run("svd", name, "--json").out)["singular_values"]
    np.testing.assert_allclose(values, [100, 2.5])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.mtx", MARKET.replace("1.5", "1,5"), "line 4 is '1 1 1,5'"),
        ("a.mtx", MARKET.replace("1e2", "nan"), "line 5"),
        ("a.mtx", MARKET.replace("3 1 2", "3 1.0 2"), "line 6"),
        ("a.mtx", MARKET.replace("1.5", "1.5-100"), "line 4"),
        ("a.mtx", MARKET.replace("1.5", "1.5 7"), "line 4"),
        ("a.mtx", MARKET.replace("real", "pattern"), "line 4"),
        ("a.mtx", "%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n", "2 of its 3"),
        ("a.mtx", MARKET[:-6], "Truncated"),
        ("a.mtx", MARKET.replace("3 1 2", "4 1 2"), "Line 6: Row index"),
        ("a.mtx", MARKET.replace("general", "généal"), "Line 1"),
        ("a.mtx", MARKET.replace("3 2 3", "3 2000000000 3"), "16777216 columns"),
        (
            "a.mtx",
            "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n2 1 5\n1 2 5\n",
            "twice",
        ),
        ("a.mtx", CLEAN, "does not start with"),
        ("a.mtx.gz", MARKET, "Not a gzipped file"),
        ("a.npz", MARKET, "not a whole .npz"),
    ],
)
def test_bad_matrix_files_name_the_cause(run, tmp_path, name, text, message):
    (tmp_path / name).write_text(text, "utf-8")
    assert message in run("svd", name, status=2).err


def test_sparse_pca_and_transform(run):
    x = scipy.sparse.random_array((300, 40), density=0.1, format="csc", rng=0)
    scipy.sparse.save_npz("x.npz", x)
    run("pca", "x.npz", "-k", 3, "--scale", "--label", 1, "--drop", 7, "--out", "out")
    kept = np.delete(x.toarray(), [0, 6], axis=1)
    rows = rows_of(run("transform", "out/model.npz", "x.npz", "--label", 1, "--drop", 7).out)
    expected = gpusvd.pca(kept, 3, scale=True, method="direct").transform(kept)
    np.testing.assert_allclose(np.array(rows[1:], float)[:, 1:], expected, atol=1e-4)


def test_a_symmetric_pattern_file(run, data):
    found = json.loads(run("eigh", data / "jagmesh7.mtx", "-k", 4, "--json").out)["eigenvalues"]
    dense = scipy.io.mmread(data / "jagmesh7.mtx", spmatrix=False).toarray()
    np.testing.assert_allclose(found, np.linalg.eigvalsh(dense)[-4:], rtol=1e-9)


@pytest.mark.parametrize("command", ["pca", "transform", "svd", "eigh", "compress", "compare"])
def test_help_names_each_command_and_says_what_its_file_may_be(run, command):
    assert f"\n  {command} " in run().out
    assert re.search(r"(FILE|IMAGE) is a ", run(command, "-h").out)


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (EOFError, 2)])
def test_an_interruption_has_no_traceback(run, monkeypatch, error, status):
    def read(*_):
        raise error

    monkeypatch.setattr("gpusvd.cli.reading.read", read)
    assert ("ends too soon" in run("svd", "clean.csv", status=status).err) == (status == 2)


def test_a_frames_model_transforms_the_file_that_pandas_writes(run):
    frame = pd.DataFrame(NUMBERS, columns=["a", "b ", "c"]).assign(flag=[True, False, False, True])
    (model := gpusvd.pca(frame, 2)).save("model.npz")
    frame.to_csv("frame.csv", index=False)
    scores = np.array(rows_of(run("transform", "model.npz", "frame.csv").out)[1:], float)
    np.testing.assert_allclose(scores, model.transform(frame))


def test_a_model_transforms_its_own_file_although_names_repeat(run, tmp_path):
    (tmp_path / "twice.csv").write_text(CLEAN.replace("a,b,c", "a,b,a"))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/varimax.csv").write_text("kept")
    assert "varimax.csv is older" in run("pca", "twice.csv", "--out", "out").err
    scores = rows_of(run("transform", "out/model.npz", "twice.csv").out)
    assert scores == rows_of((tmp_path / "out/scores.csv").read_text())


def test_output_keeps_a_files_mode_and_a_pipe(run, tmp_path):
    gpusvd.pca(NUMBERS, 2).save("model.npz")
    (private := tmp_path / "private.csv").touch(0o600)
    run("transform", "model.npz", "clean.csv", "--out", private)
    assert private.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        run("transform", "model.npz", "clean.csv", "--out", pipe)
        assert reader.read() == private.read_bytes()
    assert pipe.is_fifo()


@pytest.mark.parametrize("figure", [plot.scores, plot.biplot])
@pytest.mark.parametrize("components", [(1,), (1, 2, 3)])
def test_a_figure_takes_two_components(figure, components):
    model = gpusvd.pca(NUMBERS)
    with pytest.raises(gpusvd.InputError, match="two numbers"):
        figure(model, model.transform(NUMBERS), components=components)
