"""From a file to a report: the statistics on the command line, the figures and the page."""

import json
from html.parser import HTMLParser
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import gpusvd
from gpusvd import plot
from gpusvd.cli import main
from tests.test_statistics import WINE, hide, planted

HOSTILE = ["<script>alert(1)</script>", "$x_1$", r"$\nosuch{$", "=1+1", "\x1b[2J", "_hidden"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr()

    return call


def axes():
    return Figure(layout="constrained").subplots()


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_published_values_are_printed(run, data):
    printed = run("pca", data / "usarrests.csv", "--scale").out
    assert all(value in printed for value in ("1.5748783", "0.9948694", "0.5971291", "0.4164494"))
    printed = run(
        "pca", data / "decathlon.csv", "--scale", "--drop", "Rank", "--drop", "Points"
    ).out
    assert all(value in printed for value in ("3.2719055", "1.7371310", "0.1822275"))
    printed, notes = run("pca", data / "penguins.csv", "--scale", "--drop", "year")
    assert all(value in printed for value in ("1.6594442", "0.8789293", "0.3293816"))
    assert "left out 2 rows with no value" in notes
    assert "imputed 44 missing cells" in run("pca", data / "airquality.csv").err


def test_gaps_from_the_file_to_the_report(run, tmp_path):
    x = hide(planted(60, 5, 2), 0.05)
    x[7], x[11, :] = np.nan, [9, -9, 9, -9, 9]
    frame = pd.DataFrame(x, [f"s{row}" for row in range(60)], list("abcde"))
    frame.assign(void=np.nan).to_csv("x.csv")
    notes = run("pca", "x.csv", "-k", "auto", "--varimax", "--out", "o").err
    assert f"imputed {np.isnan(x).sum() - 5} missing cells" in notes
    assert "left out for having no value: void" in notes
    model, kept = gpusvd.load("o/model.npz"), frame.drop("s7")
    scores, rows = (pd.read_csv(f"o/{name}.csv", index_col=0) for name in ("scores", "rows"))
    expected = gpusvd.pca(frame, "auto", missing="impute").transform(kept)
    assert_allclose(scores[expected.columns], expected, atol=1e-9)
    assert_allclose(scores.filter(like="RC").cov(), np.eye(expected.shape[1]), atol=1e-9)
    assert scores.data_row["s8"] == 9
    assert_allclose(rows.Q, model.diagnose(kept).q)
    assert rows.flagged["s11"]
    variables = pd.read_csv("o/variables.csv")
    assert_allclose(variables.correlation_PC1, model.correlations[0])
    text = Page(tmp_path / "o/report.html").text
    assert all(part in text for part in ("imputed", "void", "s11", "RC1", "residual"))
    run("transform", "o/model.npz", "x.csv", "--out", "again.csv")
    again = pd.read_csv("again.csv", index_col=0)
    assert_allclose(again.drop("s7").PC1, scores.PC1)
    assert np.isnan(again.PC1["s7"])
    assert "data row" in run("pca", "x.csv", "--missing", "raise", status=2).err


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_streamed_and_sparse_gaps_need_the_flag(run, name):
    x = hide(planted(4000, 8, 2), 0.001)
    np.save("x.npy", x)
    sp.save_npz("x.npz", sp.csr_array(x))
    options = ["-k", 2, "--json", *["--memory", "400kB"] * (name == "x.npy")]
    assert "--missing drop" in run("pca", name, *options, status=2).err
    found = json.loads(run("pca", name, *options, "--missing", "drop").out)
    expected = np.linalg.eigvalsh(np.cov(x[~np.isnan(x).any(axis=1)].T))[:-3:-1]
    assert_allclose(found["explained_variance"], expected)


def test_a_column_of_weights(run):
    WINE.assign(count=np.arange(178) % 3).to_csv("x.csv", index=False)
    found = json.loads(run("pca", "x.csv", "--weights", "count", "--json").out)
    covariance = np.cov(WINE.T, fweights=np.arange(178) % 3)
    assert_allclose(found["explained_variance"], np.linalg.eigvalsh(covariance)[::-1])


@pytest.mark.parametrize("unit", [1, 0.3])
def test_weighted_rows_in_the_tables(run, unit):
    frame = WINE.iloc[:40, :4].assign(w=np.arange(40) % 3 * unit, T2="label")
    frame.iloc[0, 0], frame.iloc[3, 1], frame.iloc[4, 1] = 1e4, np.nan, np.nan
    frame.to_csv("x.csv", index=False)
    run("pca", "x.csv", "--weights", "w", "--missing", "drop", "-k", 2, "--out", "o")
    rows = pd.read_csv("o/rows.csv")
    assert rows.data_row.tolist() == [row + 1 for row in range(40) if row % 3 and row != 4]
    assert_allclose(rows.filter(like="contribution").sum(), 1)
    assert list(rows.columns[:3]) == ["T2_label", "data_row", "T2"]


def test_labels_stay_text_everywhere(run, tmp_path):
    x = planted(36, 6, 1)
    x[0] += 50
    frame = pd.DataFrame(x, columns=HOSTILE).assign(**{"<b>kind": HOSTILE * 6})
    frame.to_csv(name := "<img src=x>.csv", index=False)
    printed = run("pca", name, "--label", "<b>kind", "--varimax", "--out", "o")
    assert "\x1b" not in printed.out + printed.err
    page = Page(tmp_path / "o/report.html")
    assert HOSTILE[0] in page.text
    assert not {"script", "b", "link", "a"} & {tag for tag, _ in page.tags}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 6
    assert all(source.startswith("data:image/png") for source in sources)
    for table in ("scores", "rows", "loadings", "variables", "varimax"):
        assert "'=1+1" in pd.read_csv(f"o/{table}.csv").iloc[:, 0].tolist()


def test_a_report_of_constant_data_with_one_column(run, tmp_path):
    (tmp_path / "x.csv").write_text("a\n5\n5\n5\n")
    run("pca", "x.csv", "--varimax", "--out", "o")
    assert "constant variables" in Page(tmp_path / "o/report.html").text


def test_figures_show_the_right_numbers():
    model = gpusvd.pca(WINE, 3, scale=True)
    scores, rows = model.transform(WINE), model.diagnose(WINE)
    ax = axes()
    assert plot.scores(model, scores, WINE.proline, ax=ax, components=(1, 3)) is ax
    assert_allclose(ax.collections[0].get_offsets(), scores[["PC1", "PC3"]])
    assert_allclose(ax.collections[0].get_array(), WINE.proline)
    ax = plot.loadings(model, 2, ax=axes())
    bars = {
        t.get_text(): b.get_width() for t, b in zip(ax.get_yticklabels(), ax.patches, strict=True)
    }
    assert_allclose(
        [bars[name[:23] + "…" * (len(name) > 24)] for name in WINE], model.components[1]
    )
    ax = plot.biplot(model, scores, ax=axes())
    tips = {text.get_text(): text.xy for text in ax.texts}
    ratios = [
        tips[name] / model.correlations[:2, WINE.columns.get_loc(name)]
        for name in ("hue", "alcohol")
    ]
    assert_allclose(np.ravel(ratios), ratios[0][0])
    ax = plot.outliers(rows, ax=axes())
    assert len(ax.collections[1].get_offsets()) == rows.flagged.sum() > 0
    with pytest.raises(gpusvd.InputError, match="components 1 to 3, not 4"):
        plot.loadings(model, 4, ax=axes())


def test_names_do_not_cover_each_other_among_many_features():
    x = planted(50, 20_000, 2)
    model = gpusvd.pca(x, 2)
    names = [f"sample {row}" for row in range(50)]
    for draw in (plot.biplot, plot.scores):
        ax = draw(model, model.transform(x), names, ax=axes())
        ax.figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
        assert len(boxes) >= 8
        assert not any(a.padded(-0.5).overlaps(b) for a, b in combinations(boxes, 2))


def test_the_worst_of_many_rows_is_drawn():
    x = planted(300_000, 4, 2)
    x[123_456] += [40, -40, 40, 40]
    ax = plot.outliers(gpusvd.pca(x, 2).diagnose(x), ax=axes())
    assert ax.texts[0].get_text() == "123456"
    assert sum(len(dots.get_offsets()) for dots in ax.collections) < 51_000
