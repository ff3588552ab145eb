"""Damaged, foreign and pickled files give a clear error, and run nothing."""

import io
import json
import os
import pickle
import time
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp

import gpusvd
from gpusvd.cli import main

X = np.random.default_rng(0).standard_normal((20, 4))


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def saved(path):
    gpusvd.pca(X, 2, whiten=True, missing="impute").save(path)
    with np.load(path) as stored:
        return dict(stored)


def huge_header():
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**6)}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + bytes(64)


def test_no_damaged_model_gives_other_scores(tmp_path):
    saved(path := tmp_path / "m.npz")
    whole, expected, refused = path.read_bytes(), gpusvd.load(path).transform(X), 0
    for place in range(0, len(whole), 5):
        flipped = whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]
        for content in (flipped, whole[:place]):
            path.write_bytes(content)
            try:
                assert (gpusvd.load(path).transform(X) == expected).all()
            except gpusvd.InputError:
                refused += 1
    assert refused > len(whole) / 4


@pytest.mark.parametrize(
    "change",
    [
        {"mean": np.full(4, np.nan)},
        {"scale": np.zeros(4)},
        {"components": np.zeros((2, 4), "U1")},
        {"whitening": np.ones(3)},
        {"filler_basis": np.ones((1, 5))},
        {"header": "[]"},
        {"n_samples": 1},
        {"features": ["a"]},
        {"gaps": ["guess"]},
        {"tail": [-1, 0, 0]},
        {"version": "one"},
        {"version": 2},
    ],
    ids=str,
)
def test_a_model_that_makes_no_sense_is_refused(tmp_path, change):
    arrays = saved(path := tmp_path / "m.npz")
    if change.keys() - arrays.keys():
        change = {"header": json.dumps(json.loads(str(arrays["header"])) | change)}
    np.savez(path, **arrays | change)
    with pytest.raises(gpusvd.InputError, match=r"m\.npz (is not a gpusvd model|has format vers)"):
        gpusvd.load(path)


def test_nothing_is_unpickled(tmp_path, capsys):
    trap = np.full((2, 2), Trap(tmp_path / "ran"), object)
    np.savez(tmp_path / "model.npz", **saved(tmp_path / "m.npz") | {"mean": trap})
    np.save(tmp_path / "x.npy", trap)
    np.savez(tmp_path / "dense.npz", x=trap)
    sp.save_npz(tmp_path / "sparse.npz", sp.eye_array(2).tocsr())
    with np.load(tmp_path / "sparse.npz") as stored:
        arrays = dict(stored)
    np.savez(tmp_path / "sparse.npz", **arrays | {"data": trap})
    for name in ("x.pkl", "y.npy", "y.npz", "y.mat", "y.csv"):
        (tmp_path / name).write_bytes(pickle.dumps(trap))
    for path in set(tmp_path.iterdir()) - {tmp_path / "m.npz"}:
        assert main(["pca", str(path)]) == 2 or path.name == "model.npz"
        with pytest.raises(gpusvd.InputError):
            gpusvd.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "model.npz", "dense.mtx", "sparse.mtx"])
def test_a_header_that_claims_terabytes_is_refused_at_once(tmp_path, name, capsys):
    path, banner = tmp_path / name, "%%MatrixMarket matrix {} real general\n{}\n1 1 1\n"
    members = {}
    if name == "model.npz":
        saved(path)
        with zipfile.ZipFile(path) as archive:
            members = {key: archive.read(key) for key in archive.namelist()}
    if name.endswith(".npz"):
        with zipfile.ZipFile(path, "w") as archive:
            for key, content in (members | {"components.npy": huge_header()}).items():
                archive.writestr(key, content)
    elif name == "x.npy":
        path.write_bytes(huge_header())
    elif name == "dense.mtx":
        path.write_text(banner.format("array", "10000000 1000000").replace("1 1 1", "1"))
    else:
        path.write_text(banner.format("coordinate", "10000000 1000000 1000000000000"))
    started = time.process_time()
    assert (
        main(["transform", str(path), "x.csv"] if name == "model.npz" else ["pca", str(path)]) == 2
    )
    assert time.process_time() - started < 1
    assert name in capsys.readouterr().err
