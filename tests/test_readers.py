"""Files as people save them."""

import datetime
import gzip
import io
import json
import os
import re
import subprocess
import sys
import threading
import time
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gpusvd
from gpusvd.cli import main
from gpusvd.operands.stored import Stored
from gpusvd.readers import Selection, pieces, read_table
from tests.large.support import WRITERS, written
from tests.test_cli import CLEAN, NUMBERS, rows_of
from tests.test_processes import ROOT

BODY = CLEAN.split("\n", 1)[1]
BARE = re.sub(r"(?m)^\w+,", "", CLEAN)
NAMES = ["w", "x", "y", "z"]
SPECTRA = np.random.default_rng(0).random((12, 6)).round(4)
SMALL = 2e5


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(content=None, name="table.csv", budget=None, **given):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Selection(**given), budget)

    return call


def dense(values):
    if isinstance(values, Stored):
        values = values.read(slice(0, len(values)))
    return values.toarray() if scipy.sparse.issparse(values) else values


def labels(table):
    return {name: list(cells) for name, cells in table.labels}


def as_text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def with_column(name, cells):
    return as_text(zip([name, *cells], BARE.splitlines(), strict=True))


SAVED = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "spaces": CLEAN.replace(",", " "),
    "aligned": re.sub(r"(?m)^|,", "   ", CLEAN),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "R's write.table": re.sub("([a-z])", r'"\1"', CLEAN[5:]).replace(",", " "),
    "spaces before quotes": re.sub(r"([^,\n]+)", r' "\1"', CLEAN),
    "old Mac": "Title\r" + CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Windows": ("Température\n" + CLEAN).encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "comments": "# a, b; c\n" * 300 + CLEAN.replace("\ny", "\n# later, 2\ny") + "# end,,,\n",
    "commented header": "# made by hand\n# " + CLEAN,
    "NumPy's header": "# " + CLEAN.replace(",", " "),
    "details": "Run,7\nOperator,Ann\n\n" + CLEAN,
    "padded details": "Run,7,,\nOperator,Ann,,\n" + CLEAN,
    "title of three cells": "Results, final, v2\n" + CLEAN,
    "group names": ",First,,\n" + CLEAN,
    "separators after samples": "name,a,b,c\n" + BODY.replace("\n", ",\n"),
    "separators after the header": CLEAN.replace("c\n", "c,,\n"),
    "margin": re.sub(r"(?m)^(?=.)", ",", CLEAN),
    "Fortran": CLEAN.replace("20", "0.2D+02").replace("1.5", "+1.5"),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("arrow", [True, False])
def test_one_table_in_many_forms(read, monkeypatch, form, arrow):
    if not arrow:
        monkeypatch.setattr(pieces.Parser, "_quickly", lambda *_: None)
    table = read(SAVED[form])
    assert_array_equal(table.values, NUMBERS)
    assert (table.features, list(labels(table).values())) == (["a", "b", "c"], [NAMES])


@pytest.mark.parametrize("form", ["semicolons", "aligned", "R's write.table", "gzipped UTF-16"])
def test_regular_files_are_not_read_cell_by_cell(read, monkeypatch, form):
    monkeypatch.setattr(pieces.Parser, "_carefully", None)
    assert_array_equal(read(SAVED[form]).values, NUMBERS)


@pytest.mark.parametrize(
    ("content", "given"),
    [
        (CLEAN.replace(",", ":"), {"delimiter": ":"}),
        (CLEAN.replace(",", "\t\t"), {"delimiter": "space"}),
        ("1,2,3,4\n" + CLEAN, {"skip": 1}),
        (CLEAN.replace("a,b,c", "2,20,5"), {"header": True}),
        (CLEAN.encode("cp500"), {"encoding": "cp500"}),
        (CLEAN.encode("utf-8-sig"), {"encoding": "utf-8-sig"}),
    ],
)
def test_options_override_what_is_found(read, content, given):
    assert_array_equal(read(content, **given).values, NUMBERS)


@pytest.mark.parametrize(
    ("cell", "given", "value"),
    [
        ("1,234", {"decimal": ","}, 1.234),
        ("1,234", {"thousands": ","}, 1234),
        ("1.234", {"decimal": "."}, 1.234),
        ("1.234.567,5", {"thousands": "."}, 1234567.5),
        ("1\xa0234,5", {"thousands": "space", "decimal": ","}, 1234.5),
        ("-999", {"na": ["-999"], "gaps": True}, np.nan),
        ("-999.0", {"na": ["-999"], "gaps": True}, np.nan),
        ("  -999 ", {"na": ["-999.0"], "gaps": True}, np.nan),
        ("-999,00", {"na": ["-999"], "gaps": True}, np.nan),
        ("−999", {"na": ["-999"], "gaps": True}, np.nan),
        ("-99,9", {"na": ["-99.9"], "gaps": True}, np.nan),
        ("0.0", {"na": ["0"], "gaps": True}, np.nan),
        ("-999.5", {"na": ["-999"], "gaps": True}, -999.5),
    ],
)
def test_marks_in_numbers(read, cell, given, value):
    assert_array_equal(read(f"a;b\n{cell};1\n2;3\n4;5\n6;7\n", **given).values[0], [value, 1])


@pytest.mark.parametrize(
    ("content", "given", "message"),
    [
        (CLEAN.replace("10", "ten"), {"gaps": True}, "row 2, column 'b' has 'ten'"),
        (CLEAN.replace("10", "-inf"), {"gaps": True}, "row 2, column 'b' has '-inf'"),
        ("a,b\n<0.1,1\n<0.1,2\n3,4\n", {}, "row 1, column 'a' has '<0.1'"),
        (CLEAN.replace("10", "1_0"), {}, "row 2, column 'b' has '1_0'"),
        (CLEAN.replace("1.5,20,3", "?,?,?"), {}, "row 1, column 'a' has '?'"),
        (CLEAN.replace("10", "-999"), {"na": ["-999"]}, "row 2, column 'b' has a missing value"),
        (CLEAN.replace("10", "-9.0"), {"na": ["-9"]}, "row 2, column 'b' has a missing value"),
        (CLEAN.replace("10", "TRUE"), {}, "row 2, column 'b' has 'TRUE'"),
        (CLEAN.replace("1.5,20,3", "NA,NA,NA"), {}, "row 1, column 'a' has a missing value"),
        (CLEAN.replace("\nw", "\n,cm,kg,s\nw"), {}, "in a row of words"),
        (CLEAN.replace("w,1.5,20,3", "w,1.5"), {}, "line 1 could be a title"),
        (BODY.replace("w,1.5,20,3", "w,1.5"), {}, "line 1 could be a title"),
        (CLEAN.replace("2.25", "2,25"), {}, "row 2, which starts 'x,2,25,10,7', has 5 fields"),
        (CLEAN.replace("c\n", "c,d\n"), {}, "has 5 fields, but most rows have 4"),
        (CLEAN + "Mean,2.25,25,5.75\n", {}, "averages the others"),
        (CLEAN + "Avg,2.25,25,5.75\nmin,0.5,10,3\nSource,,,\n", {"gaps": True}, "row 5, near"),
        (CLEAN.replace("40", "") + "Total,9,60,23\n", {"gaps": True}, "sums the others"),
        ('a,b,n\n1,2,p\n3,4,q\n5,6,"r\n7,8,s\n', {}, "quotation is not closed"),
        ("a;b\n1.234;1\n2;3\n4;5\n6;7\n", {}, "--decimal . or --thousands ."),
        ("a;b\n1,5;1\n2,5;1.234\n", {}, "row 2, column 'b' has '1.234'"),
        ("a;b\n1,5;1\n2;3\n", {"thousands": ","}, "row 1, column 'a' has '1,5'"),
        (as_text(["abcdef", range(400, 406), *SPECTRA]), {}, "--skip 1 for the second"),
        (as_text([range(6), *(9 * SPECTRA).astype(int)]), {}, "--header or --no-header"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "not a whole gzip file"),
        (bytes(range(256)) * 9, {}, "not utf-8 text"),
        (b"PK\x03\x04 and no more", {}, "no whole workbook"),
        (CLEAN, {"encoding": "hex"}, "--encoding must be"),
        (CLEAN, {"delimiter": "ab"}, "--delimiter must be"),
        (CLEAN, {"skip": 9}, "nothing is left"),
        (CLEAN, {"sheet": "1"}, "--sheet does not apply"),
        (CLEAN, {"weights": "name"}, "row 1, column 'name' has 'w'"),
        (CLEAN.replace("40", "NA"), {"weights": "b", "gaps": True}, "row 3, column 'b' has a miss"),
    ],
)
def test_doubt_and_damage_name_the_cause(read, content, given, message):
    with pytest.raises(gpusvd.InputError, match=re.escape(message)):
        read(content, **given)


@pytest.mark.parametrize("names", [range(400, 412, 2), range(6), ["y", 9, 11, 16, 17, 30]])
def test_numbers_as_a_header(read, names):
    table = read(as_text([names, *SPECTRA]))
    assert table.features == list(map(str, names))
    assert_array_equal(table.values, SPECTRA)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, "0123") for name in ("", "Unnamed: 0", "index", "level_0", "X", "Row", "...1")),
        ("index", "7205"),
        ("ROWNAMES", "7205"),
        ("patient_id", ["007", "007", "12", "3"]),
        ("day", ["2020-01-31", "2020-02-01", "2020-02-02", "2020-02-03"]),
        ("day", ["31.01.2020", "1.2.2020", "2.2.2020", "3.2.2020"]),
        ("Date", ["20200131", "20200201", "20200202", "20200203"]),
        ("name", ["Sample 1", "Sample 2", "Sample 3", "Sample 4"]),
        ("when", ["1 Jan 2020 10:00"] * 4),
        ("name", ["#1", "#2", "=1+1", "NA"]),
    ],
)
def test_row_names_and_dates_are_labels_as_written(read, name, cells):
    table = read(with_column(name, cells))
    assert_array_equal(table.values, NUMBERS)
    assert labels(table) == {name or "row": list(cells)}


@pytest.mark.parametrize(
    ("name", "cells", "counter"),
    [("x", "0123", "x"), ("NO", "7205", None), ("index", [1.5, 2, 3, 4], None)],
)
def test_measurements_with_such_names_stay(read, name, cells, counter):
    table = read(with_column(name, cells))
    assert (table.features[0], table.counter) == (name, counter)


@pytest.mark.parametrize("cell", ["", "NA", " NA ", "NaN", "#N/A", "null", '""'])
def test_gaps(read, cell):
    text = CLEAN.replace("1.5,20,3", f"{cell},{cell},{cell}").replace("40", cell) + ",,,\n"
    table = read(text.replace("\n", ",\n").replace("c,", "c,none"), gaps=True)
    expected = np.c_[NUMBERS, np.full(4, np.nan)]
    expected[0] = expected[2, 1] = np.nan
    assert_array_equal(table.values, expected)
    assert (table.features[-1], labels(table)) == ("none", {"name": NAMES})


@pytest.mark.parametrize("name", WRITERS)
def test_gaps_and_weights_in_streamed_files(tmp_path, name):
    x = np.random.default_rng(0).integers(1, 9, (1_200, 4)).astype(np.float32)
    x[-2, 3] = np.nan
    table = read_table(written(tmp_path, name, x), Selection(gaps=True, weights="2"), 2e4)
    assert isinstance(table.values, Stored)
    assert_array_equal(dense(table.values), x[:, [0, 2, 3]])
    assert_array_equal(table.weights, x[:, 1].astype(float), strict=True)
    assert not {"f1", "x2"} & {*labels(table), *table.features}


def test_gaps_and_weights_in_other_files(read):
    assert read(SAVED["semicolons"], weights="a").weights.tolist() == [1.5, 2.25, 0.5, 4.75]
    market = "%%MatrixMarket matrix coordinate real general\n2 3 3\n1 1 NaN\n2 2 4\n1 3 5\n"
    table = read(market, "a.mtx", gaps=True, weights="3")
    assert_array_equal(dense(table.values), [[np.nan, 0], [0, 4]])
    assert table.weights.tolist() == [5, 0]
    pd.DataFrame({"a": pd.array([1, None]), "b": [None, None]}).to_parquet("a.parquet")
    assert_array_equal(read(name="a.parquet", gaps=True).values, [[1, np.nan], [np.nan, np.nan]])
    pd.DataFrame({"a": [1, 2, 3], "b": ["1.5", "low", "2"]}).to_parquet("a.parquet")
    with pytest.raises(gpusvd.InputError, match="row 2, column 'b' has 'low'"):
        read(name="a.parquet")


@pytest.mark.parametrize("budget", [None, SMALL])
def test_columns_that_start_empty(read, budget):
    text = "a,late,note,\n" + "1,,,\n" * 20_000 + '2,7,"two\nlines",\n' * 9_000
    table = read(text, budget=budget, gaps=True)
    assert (table.features, isinstance(table.values, Stored)) == (["a", "late"], bool(budget))
    assert_array_equal(dense(table.values), [[1, np.nan]] * 20_000 + [[2, 7]] * 9_000)
    assert labels(table) == {"note": [""] * 20_000 + ["two\nlines"] * 9_000}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_gzip_is_streamed(read, encoding):
    row = ",".join(["0.123456789"] * 20) + "\r\n"
    content = gzip.compress((row * 30_000).encode(encoding), 1)
    read(CLEAN)  # so that imports do not count
    tracemalloc.start()
    try:
        table = read(content, budget=SMALL)
        assert tracemalloc.get_traced_memory()[1] < 4.5e6 < table.values.nbytes
    finally:
        tracemalloc.stop()


def test_encodings(read):
    assert labels(read(CLEAN.replace("w", "Béja €").encode("cp1252")))["name"][0] == "Béja €"
    # The first megabyte ends inside a character, at one of these lengths.
    for pad in ("", "n"):
        table = read(f"n{pad},a\n" + ("é" * 5_000 + ",10\n") * 110)
        assert table.labels[0][1][0] == "é" * 5_000
    with pytest.raises(gpusvd.InputError, match=r"not utf-8 text throughout; .* pass --encoding"):
        read(("n,a\n" + ("e" * 5_000 + ",1\n") * 220 + "é,2\n").encode("cp1252"))


def test_workbooks(read):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Notes", 2020])
    for name, word in (("good", "#N/A"), ("bad", "#DIV/0!")):
        sheet = book.create_sheet(name)
        for row in (["Title"], [], [None, "day", "code", "a", "b"]):
            sheet.append(row)
        for day, cell in enumerate([0.1, word, 1e-20], 1):
            sheet.append([None, datetime.date(2020, 1, day), f"00{day}", cell, 2 * day])
    book.save("book.xlsx")
    table = read(name="book.xlsx", label="code", gaps=True)
    assert_array_equal(table.values, [[0.1, 2], [np.nan, 4], [1e-20, 6]])
    assert [cells[0] for cells in labels(table).values()] == ["2020-01-01", "001"]
    assert table.description.startswith("sheet 'good'; --sheet takes bad")
    for sheet, message in (("3", "row 2, column 'a' has '#DIV/0!'"), ("ugly", "one of Sheet, go")):
        with pytest.raises(gpusvd.InputError, match=message):
            read(name="book.xlsx", sheet=sheet, gaps=True)
    assert_array_equal(read(CLEAN.replace(",", "\t"), "text.xls").values, NUMBERS)


def test_typed_numbers_do_not_depend_on_the_marks(read):
    values = [[1.234, 2.345], [3.456, 4.567], [9.876, 1000]]
    pd.DataFrame(values, columns=["a", "b"]).to_excel("book.xlsx", index=False)
    for given in ({}, {"thousands": "."}, {"thousands": ","}, {"decimal": ","}):
        assert_array_equal(read(name="book.xlsx", **given).values, values)


@pytest.mark.parametrize("budget", [None, 2e4])
def test_a_description_below_the_samples_is_refused(read, budget):
    frame = pd.DataFrame(np.random.default_rng(0).random((600, 4)), columns=NAMES)
    with pytest.raises(gpusvd.InputError, match="row 602, near the end, averages"):
        read(pd.concat([frame, frame.describe()]).to_csv(), budget=budget)


@pytest.mark.parametrize("classes", [["AML", "ALL"] * 19, [*(["AML"] * 37), "ALL"]])
def test_a_class_is_not_taken_for_a_total(read, classes):
    x = np.random.default_rng(0).standard_normal((38, 3000)).round(3)
    assert_array_equal(read(pd.DataFrame(x, classes).add_prefix("g").to_csv()).values, x)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_identifiers_with_a_gap_are_labels(read, name):
    frame = pd.DataFrame(NUMBERS, columns=["a", "b", "c"]).assign(gene_id=[1005, None, 7, 31])
    frame.to_csv(name, index=False) if name == "a.csv" else frame.to_parquet(name)
    assert_array_equal(read(name=name, gaps=True).values, NUMBERS)


@pytest.mark.parametrize(
    "axis", [range(400, 550, 10), range(1, 16), range(2001, 2016), np.geomspace(900, 400, 15)]
)
def test_a_first_column_of_wavelengths_names_the_transposed_features(read, axis):
    x = np.random.default_rng(0).random((15, 5)).round(4)
    frame = pd.DataFrame(x, pd.Index(axis, name="nm")).add_prefix("s")
    table = read(frame.to_csv(), transpose=True)
    assert_array_equal(table.values, x.T)
    assert list(map(float, table.features)) == list(axis)
    assert_array_equal(read(frame.to_csv(index=False), transpose=True).values, x.T)
    with_classes = frame.to_csv().replace("\n", "\nkind,p,q,p,q,p\n", 1)
    assert_array_equal(read(with_classes, transpose=True, label="kind").values, x.T)
    frame.insert(0, "gene", genes := [f"g{number}" for number in range(15)])
    table = read(frame.to_csv(), transpose=True)
    assert (table.features, table.values.shape) == (genes, (5, 15))


def test_a_first_sample_that_falls_steadily_stays_a_sample(read):
    x = np.exp(-np.linspace(0, 0.5, 50))[:, None] + [2, 0.1, 0.2, 0, 0.3]
    text = pd.DataFrame(x).add_prefix("s").to_csv(index=False)
    assert_array_equal(read(text, transpose=True).values, x.T)


def test_a_name_alone_makes_no_mean(read):
    for seed in range(20):
        x = 100 + np.random.default_rng(seed).standard_normal((60, 4))
        frame = pd.DataFrame(x, columns=NAMES).rename("s{}".format).rename({"s54": "Mean Girls"})
        assert_array_equal(read(frame.to_csv()).values, x)


def test_what_parquet_says_of_its_columns(read, tmp_path):
    frame = pd.DataFrame(NUMBERS, NAMES, ["a", "b", "c"])
    frame.assign(site=pd.Categorical([101, 990] * 2)).to_parquet("a.parquet")
    assert_array_equal(read(name="a.parquet").values, NUMBERS)
    frame.loc["Mean"] = frame.mean()
    frame.to_parquet("a.parquet")
    with pytest.raises(gpusvd.InputError, match="averages the others"):
        read(name="a.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(gpusvd.InputError, match="Delta table"):
        read(name=".")


@pytest.mark.parametrize("budget", [None, 200])
@pytest.mark.parametrize(("dtype", "fill"), [("int16", -32767), ("float32", 9.96921e36)])
def test_packed_numbers_are_unpacked(read, budget, dtype, fill):
    import h5py

    stored, expected = (NUMBERS * 100).astype(dtype), NUMBERS + 273
    stored[1, 2], expected[1, 2] = fill, np.nan
    with h5py.File("a.h5", "w") as file:
        attributes = file.create_dataset("t", data=stored).attrs
        attributes.update(scale_factor=[0.01], add_offset=273, _FillValue=fill)
    assert_allclose(dense(read(name="a.h5", budget=budget, gaps=True).values), expected)


def test_an_embedding_in_anndata_keeps_the_names_of_its_rows(read):
    import h5py

    with h5py.File("a.h5ad", "w") as file:
        file["obsm/X_pca"], file["obs/cell"], file["var/gene"] = NUMBERS, NAMES, ["g"]
        file["obs"].attrs["_index"], file["var"].attrs["_index"] = "cell", "gene"
    table = read(name="a.h5ad/obsm/X_pca")
    assert (labels(table), table.is_named) == ({"row": NAMES}, False)


def test_an_array_of_text_is_refused(read):
    np.save("a.npy", NUMBERS.astype(str))
    with pytest.raises(gpusvd.InputError, match="not numbers"):
        read(name="a.npy")


def test_a_quoted_line_of_separators_stays(read):
    table = read(CLEAN.replace("\nx", '\n,,,\n"x\n,,,\nx"'))
    assert labels(table) == {"name": ["w", "x\n,,,\nx", "y", "z"]}
    assert table.description.endswith("empty rows skipped: 1")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_rows_of_separators_are_counted_and_leave_the_rest_to_arrow(read, monkeypatch, end):
    monkeypatch.setattr(pieces.Parser, "_carefully", None)
    text = re.sub(r"\n(?=[wy])", "\n,,,\n", CLEAN) + ",,,\n,,,"
    table = read(text.replace("\n", end), gaps=True)
    assert_array_equal(table.values, NUMBERS)
    assert table.description.endswith("empty rows skipped: 4")


@pytest.mark.parametrize("name", ["x.npz", "x.mat"])
def test_named_arrays(read, name):
    def save(**arrays):
        np.savez(name, **arrays) if name == "x.npz" else scipy.io.savemat(name, arrays)

    save(data=NUMBERS, kind=np.array(NAMES), w=np.arange(4.0), features=np.array(list("abc")))
    table = read(name=name, label="kind", weights="w")
    assert_array_equal(table.values, NUMBERS)
    assert (table.features, table.label) == (["a", "b", "c"], ("kind", NAMES))
    assert (list(labels(table)), table.weights.tolist()) == (["kind"], [0, 1, 2, 3])
    save(train=NUMBERS, test=NUMBERS[:2])
    with pytest.raises(gpusvd.InputError, match=f"train, test; name one, as in {name}/train"):
        read(name=name)
    assert_array_equal(read(name=f"{name}/test").values, NUMBERS[:2])


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled(read):
    np.savez("x.npz", X=NUMBERS, y=np.array([Trap()] * 4))
    assert read(name="x.npz").labels == []
    pd.to_pickle(Trap(), "x.pkl")
    for name in ("x.npz/y", "x.pkl"):
        with pytest.raises(gpusvd.InputError):
            read(name=name)
    assert not os.path.exists("unpickled")


def test_headers_that_claim_terabytes(read):
    import h5py

    shape, header = (10**9, 1000), io.BytesIO()
    described = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, described)
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", shape, float, chunks=(100, 100))
    market = "%%MatrixMarket matrix {} real general\n{}\n"
    for name, content in (
        ("x.npy", header.getvalue()),
        ("x.npz", None),
        ("x.h5", None),
        ("x.mat", np.array([0, *shape, 0, 2], "<i4").tobytes() + b"x\0" + bytes(200)),
        ("x.mtx", market.format("array", "1000000000 1000") + "1"),
        ("x.mtx", market.format("coordinate", "9 9 1000000000000") + "1 1 1"),
        ("x.mtx", market.format("coordinate", "1000000000000 9 1") + "1 1 1"),
    ):
        start = time.thread_time()
        with pytest.raises(gpusvd.InputError, match=r"claims|greater than file size"):
            read(content, name)
        assert time.thread_time() - start < 1


def test_transposing(read):
    text = "gene,length,w,x,y,z\nkind,-,p,p,q,q\n" + as_text(
        [name, 900, *row] for name, row in zip("abcd", [*NUMBERS.T, [1, 2, 3, 4]], strict=True)
    )
    table = read(text, transpose=True, label="kind", drop=["length", "b"], weights="d")
    assert_array_equal(table.values, NUMBERS[:, [0, 2]])
    assert (table.features, table.weights.tolist()) == (["a", "c"], [1, 2, 3, 4])
    assert labels(table) == {"sample": NAMES, "kind": list("ppqq")}
    np.save("x.npy", NUMBERS)
    assert_array_equal(read(name="x.npy", budget=50, transpose=True).values, NUMBERS.T)
    with pytest.raises(gpusvd.InputError, match="too large to transpose"):
        read(CLEAN, budget=50, transpose=True)


def test_commands_read_pipes_and_match_transposed_rows_by_name(read, monkeypatch, capsys):
    read(CLEAN)
    gpusvd.pca(pd.DataFrame(NUMBERS, columns=list("abc")), 2).save("model.npz")
    turned = as_text([["", *NAMES], *([n, *NUMBERS[:, "abc".index(n)]] for n in "cab")])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(turned.encode()))))
    assert main(["transform", "model.npz", "-", "--transpose"]) == 0
    out, err = capsys.readouterr()
    assert err.startswith("standard input: 4 rows × 3 columns of numbers (gzip, separated by")
    scores = np.array(rows_of(out)[1:])
    assert list(scores[:, 0]) == NAMES
    assert_allclose(scores[:, 1:].astype(float), gpusvd.pca(NUMBERS, 2).transform(NUMBERS))
    os.mkfifo("pipe")
    with open("table.csv", "rb") as file:
        content = file.read().replace(b",", b":")

    def feed():
        with open("pipe", "wb") as pipe:
            pipe.write(content)

    threading.Thread(target=feed, daemon=True).start()
    assert main(["svd", "pipe", "--delimiter", ":", "--json"]) == 0
    values = json.loads(capsys.readouterr().out)["singular_values"]
    assert_allclose(values, np.linalg.svdvals(NUMBERS))


@pytest.mark.parametrize(
    ("name", "shape", "feature", "corner", "label"),
    [
        ("airquality.csv", (153, 6), "Ozone", 41, "1"),
        ("bidiag-bug316.dat", (26, 3), "x1", 1, None),
        ("decathlon.csv", (41, 12), "100m", 11.04, "SEBRLE"),
        ("decimal-comma.csv", (16, 14), "Janv", 12.3, "Bizerte"),
        ("filip.dat", (82, 2), "y", 0.8116, None),
        ("longley.csv", (16, 7), "GNP.deflator", 83, "1947"),
        ("octane.xlsx", (39, 227), "Octane number", 88.6, "M01"),
        ("orl-faces.mat", (400, 1024), "x1", 75, "1"),
        ("pasilla.tsv", (7, 14599), "FBgn0000003", 0, "untreated1"),
        ("penguins.csv", (344, 5), "bill_length_mm", 39.1, "Adelie"),
        ("wampler1.dat", (21, 2), "y", 1, None),
        ("winequality-red.csv", (1599, 12), "fixed acidity", 7.4, None),
    ],
)
def test_public_tables(data, name, shape, feature, corner, label):
    table = read_table(data / name, Selection(gaps=True, transpose=name == "pasilla.tsv"))
    assert (table.values.shape, table.features[0]) == (shape, feature)
    assert table.values[0, 0] == pytest.approx(corner)
    assert next((cells[0] for cells in labels(table).values()), None) == label


@pytest.mark.parametrize(("name", "budget"), [("10x", None), ("10x.h5", None), ("10x.h5", SMALL)])
def test_10x_has_cells_as_rows(data, name, budget):
    table = read_table(data / name, Selection(), budget)
    counts = scipy.io.mmread(data / "10x" / "matrix.mtx.gz", spmatrix=False)
    assert_array_equal(dense(table.values), counts.toarray().T)
    genes, cells = (
        pd.read_table(data / "10x" / f"{part}.tsv.gz", header=None)
        for part in ("features", "barcodes")
    )
    assert (table.features, labels(table)) == (list(genes[1]), {"barcode": list(cells[0])})


def test_a_small_table_loads_nothing_heavy(read):
    read(CLEAN)
    script = """
import sys, gpusvd
assert "gpusvd.readers.table" not in sys.modules
from gpusvd.cli import main
main(["pca", "table.csv"])
heavy = "pandas scipy numba matplotlib h5py pyarrow.compute python_calamine rich"
sys.exit(" ".join(set(heavy.split()) & set(sys.modules)) or 0)
"""
    path = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    environment = {**os.environ, "PYTHONPATH": path}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr


def counts_table(header, rows=30):
    values = np.random.default_rng(0).integers(100, 9000, (rows, header.count(",")))
    return "\n".join(
        [header, *(f"c{i}," + ",".join(map(str, row)) for i, row in enumerate(values))]
    )


@pytest.mark.parametrize("years", ["2019,2020", "2021,2020,2019", "1990,2000,2005,2019,2020"])
def test_years_above_counts_are_a_header(read, years):
    assert read(counts_table(f"Country,{years}")).features == years.split(",")


def test_wavelengths_among_like_counts_are_asked_about(read):
    with pytest.raises(gpusvd.InputError, match="--header or --no-header"):
        read(counts_table("id,400,410,420,430"))


def test_a_model_s_x1_is_a_name_if_the_file_has_it(read):
    with pytest.raises(gpusvd.InputError, match="no column 'x3'"):
        read(counts_table("name,height,x1,x2"), features=["x1", "x2", "x3"])


@pytest.mark.parametrize("names", [["Total", "Mean"], ["All"], [""], ["Summe"], ["Mean", "SD"]])
@pytest.mark.parametrize("budget", [None, 1e4])
def test_summary_rows_are_refused(read, names, budget):
    frame = pd.read_csv(io.StringIO(counts_table("name,a,b,c", 300)), index_col=0)
    rows = [frame.agg({"Mean": "mean", "SD": "std"}.get(name, "sum")) for name in names]
    with pytest.raises(gpusvd.InputError, match="data row 301, near the end"):
        read(pd.concat([frame, pd.DataFrame(rows, names)]).to_csv(), budget=budget)


@pytest.mark.parametrize("marker", ["-", "ND", "<5", "?", "#DIV/0!"])
def test_many_markers_do_not_turn_numbers_into_labels(read, marker):
    rows = (f"{i}.5,{marker if i % 4 else i}" for i in range(40))
    with pytest.raises(gpusvd.InputError, match="row 2, column 'z'"):
        read("\n".join(["a,z", *rows]))


@pytest.mark.parametrize("budget", [3e5, 1.5e6, 3e6, 1e9])
def test_rows_that_are_far_shorter_than_the_first(read, budget):
    """The array is sized by the first rows, and then has to grow or to move to a file."""
    x = np.random.default_rng(0).random((30_000, 3))
    x[2000:] = (10 * x[2000:]).round()
    lines = (",".join(f"{value:.17g}" for value in row) for row in x)
    values = read("\n".join(["a,b,c", *lines]), budget=budget).values
    assert_array_equal(values.read(slice(0, len(x))) if isinstance(values, Stored) else values, x)
