"""Dask arrays and data frames, in threads and on a real cluster of worker processes."""

import json
import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster

import gpusvd
from gpusvd.cli import main
from gpusvd.comparison.accuracy import full_errors, leading_errors
from tests.cuda.support import assert_pca, assert_same_vectors, sample
from tests.large.support import frame, written
from tests.test_contract import KINDS, matrix

X = sample((3_000, 20)) + 1_000
CHUNKINGS = {
    "even": lambda x: da.from_array(x, (150, -1)),
    "uneven": lambda x: da.from_array(x, ((0, 1, 7, 0, len(x) - 8), -1)),
    "columns": lambda x: da.from_array(x, (700, 7)),
    "unknown": lambda x: (a := da.from_array(np.vstack([x * np.nan, x]), (900, -1)))[
        a[:, 0] > -np.inf
    ],
    "frame": lambda x: dd.from_pandas(frame(x), 5),
    "sparse": lambda x: da.from_array(x, (800, -1)).map_blocks(sp.csr_matrix),
}


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, silence_logs=50, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with dask.config.set(scheduler=None), Client(cluster) as connected:
        yield connected


def computed(lazy):
    assert isinstance(lazy, da.Array)
    return lazy.compute()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("chunking", CHUNKINGS)
def test_pca_and_lazy_scores(chunking, dtype):
    x = X.astype(dtype)
    a = CHUNKINGS[chunking](x)
    for method, scale in (("auto", False), ("gram", True), ("randomized", True), ("direct", False)):
        model = gpusvd.pca(a, 3, scale=scale, method=method, whiten=scale)
        assert_pca(model, x, scale)
    scores = model.transform(a)
    assert scores.dtype == dtype
    np.testing.assert_allclose(computed(scores), model.transform(x), atol=1e-4)
    rows = computed(model.inverse_transform(scores))
    np.testing.assert_allclose(rows, model.inverse_transform(model.transform(x)), rtol=1e-6)


@pytest.mark.parametrize("chunking", CHUNKINGS)
def test_svd_with_a_lazy_u(chunking):
    x = X - 1_000
    a = CHUNKINGS[chunking](x)
    for k in (3, None):
        (u, s, vh), plain = gpusvd.svd(a, False, k=k), gpusvd.svd(x, False, k=k)
        assert (leading_errors if k else full_errors)(x, computed(u), s, vh).share_of_contract <= 1
        assert_same_vectors(vh, plain.Vh)
        np.testing.assert_allclose(gpusvd.svdvals(a, k=k), plain.S)


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1), ("float64", 1e200), ("complex128", 1)])
def test_u_keeps_the_contract_at_any_rank(dtype, size):
    for kind in KINDS:
        x = matrix(kind, (700, 45), dtype) * size
        for k, errors in ((None, full_errors), (8, leading_errors)):
            u, s, vh = gpusvd.svd(da.from_array(x, (250, -1)), False, k=k)
            assert errors(x, computed(u), s, vh).share_of_contract <= 1, kind


def test_a_wide_array():
    x = sample((60, 900))
    a = da.from_array(x, (25, 300))
    assert_pca(gpusvd.pca(a, 3), x)
    u, s, vh = gpusvd.svd(a, k=3)
    assert leading_errors(x, computed(u), s, vh).share_of_contract <= 1


def test_what_has_no_lazy_route_is_computed_if_it_fits():
    a = da.from_array(x := sample((40, 30_000)), (10, -1))
    assert gpusvd.pca(a).components.shape == (40, 30_000)
    np.testing.assert_allclose(gpusvd.svd(a, False).S, np.linalg.svdvals(x))
    np.testing.assert_allclose(gpusvd.eigvalsh(a @ a.T)[::-1], np.linalg.svdvals(x) ** 2)
    assert gpusvd.svd(a[:, :5]).U.shape == (40, 40)
    assert gpusvd.svdvals(da.ones((3, 4, 4))).shape == (3, 4)


def test_partitions_are_matched_by_column_name():
    parts = [frame(X[:1_000]), frame(X[1_000:]).iloc[:, ::-1]]
    a = dd.from_map(lambda i: parts[i], [0, 1], meta=parts[0][:0], enforce_metadata=False)
    model = gpusvd.pca(a, 3)
    assert_pca(model, X)
    np.testing.assert_allclose(computed(model.transform(a)), model.transform(X), atol=1e-9)


def test_blocks_on_a_card(stand_in):
    parts = [dask.delayed(stand_in.asarray)(part) for part in np.split(X, 3)]
    meta = stand_in.asarray(np.empty((0, 0)))
    a = da.Array(
        {("card", i, 0): part for i, part in enumerate(dask.compute(*parts))},
        "card",
        ((1_000,) * 3, (20,)),
        meta=meta,
    )
    for method in ("gram", "randomized", "direct"):
        model = gpusvd.pca(a, 3, scale=True, method=method)
        assert_pca(model, X, scale=True)
    first = model.transform(a).to_delayed().ravel()[0].compute()
    np.testing.assert_allclose(first.get(), model.transform(X[:1_000]), atol=1e-9)


def test_transform_computes_nothing_and_fit_reads_once():
    reads = []
    a = da.from_array(X, (100, -1)).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    estimator = gpusvd.PCA(3).fit(a)
    assert (estimator.report_.passes, len(reads)) == (1, 30 + 4)  # four give the first estimate
    scores = estimator.transform(a)
    assert len(reads) == 34
    np.testing.assert_allclose(computed(scores), gpusvd.PCA(3).fit_transform(X), atol=1e-7)
    truncated = gpusvd.TruncatedSVD(3)
    np.testing.assert_allclose(
        truncated.fit(a).explained_variance_,
        gpusvd.TruncatedSVD(3).fit(X).explained_variance_,
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: gpusvd.svd(a, memory=9_000), "full_matrices=False"),
        (lambda a: gpusvd.svd(a.T, False, memory=9_000), "of a tall array"),
        (lambda a: gpusvd.eigh(a[:20], memory=900), "eigh needs the matrix in memory"),
        (lambda a: gpusvd.pca(a[:, 0]), "expected a matrix"),
        (lambda a: gpusvd.pca(a.map_blocks(lambda b: b[b[:, 0] > 1_000])), "declares 500 rows"),
        (
            lambda a: gpusvd.pca(X).transform(da.where(a == X[2_990, 4], np.nan, a)).compute(),
            "row 2990",
        ),
        (lambda a: gpusvd.pca(dd.from_pandas(frame(X).assign(t="x"), 2)), "column 't' holds"),
        (lambda a: gpusvd.pca(da.where(a == X[2_990, 4], np.nan, a)), "NaN at row 2990, column 4"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(gpusvd.InputError, match=message):
        call(da.from_array(X, (500, -1)))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_on_a_cluster(client, cluster, tmp_path, capsys):
    """One test, since starting the workers takes most of its time."""
    a = da.from_array(X, (100, -1))
    model = gpusvd.pca(a.persist(), 3)
    assert_pca(model, X)
    np.testing.assert_allclose(computed(model.transform(a)), model.transform(X), atol=1e-9)

    def dies_once(block, block_id=None, flag=tmp_path / "died", client_id=os.getpid()):  # noqa: B008
        if block_id[0] == 17 and not flag.exists() and os.getpid() != client_id:
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    again = gpusvd.pca(a.map_blocks(dies_once, meta=X[:0]), 3)
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(again.components, model.components)

    scheduler = ("--scheduler", cluster.scheduler_address, "--memory", "600kB")
    for name in ("x.parquet", "sparse.h5ad"):
        assert main(["pca", str(written(tmp_path, name, X)), "-k", "3", "--json", *scheduler]) == 0
        np.testing.assert_allclose(
            json.loads(capsys.readouterr().out)["singular_values"], model.singular_values
        )
    assert (
        main(["svd", str(written(tmp_path, "x.npy", X)), "--out", str(tmp_path), *scheduler]) == 0
    )
    factors = (np.load(tmp_path / f"{name}.npy") for name in ("U", "S", "Vh"))
    assert full_errors(X, *factors).share_of_contract <= 1


def test_a_scheduler_that_is_not_there(tmp_path, capsys):
    assert main(["pca", str(written(tmp_path, "x.npy", X)), "--scheduler", "nonsense://x"]) == 2
    assert "no Dask scheduler answers at nonsense://x" in capsys.readouterr().err
