"""Host data that is larger than the card, or than the budget."""

import numpy as np
import pytest

import gpusvd
from gpusvd.backends import cuda
from gpusvd.backends.cuda import transfer
from gpusvd.comparison.accuracy import full_errors, leading_errors
from tests import fake_cupy
from tests.cuda.support import assert_pca, assert_same_vectors, sample
from tests.fake_cupy import counts

TALL = (40_000, 24)
LAYOUTS = {
    "rows": np.array,
    "columns": np.asfortranarray,
    "reversed": lambda a: a[::-1].copy()[::-1],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
}


def streamed(call, x, *args, share=0.4, **options):
    result = call(x, *args, backend="cuda", memory=share * x.nbytes, **options)
    assert "streams the rest" in result.report.reason
    assert not result.report.abandoned
    return result


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("method", ["gram", "randomized", "direct"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.sampled(2)
def test_pca(gpu, method, dtype, scale):
    x = sample(TALL, dtype) + 100
    assert_pca(streamed(gpusvd.pca, x, 4, scale=scale, method=method), x, scale)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(12_000, 300), (300, 12_000)], ids=["tall", "wide"])
@pytest.mark.sampled(2)
def test_any_layout(gpu, shape, layout):
    a = sample(shape)
    x = LAYOUTS[layout](a)
    assert_pca(streamed(gpusvd.pca, x, 3, share=0.7), a)
    u, s, vh = streamed(gpusvd.svd, x, k=3, share=0.7, method="randomized")
    assert leading_errors(a, u, s, vh).share_of_contract <= 1
    assert_same_vectors(vh, gpusvd.svd(a, k=3, backend="cpu").Vh)


def test_eigenpairs(gpu):
    a = sample((300, 1500)).T @ sample((300, 1500))
    w, v = streamed(gpusvd.eigh, a, k=3, share=0.8)
    np.testing.assert_allclose(w, 1500 / np.array([9, 4, 1]))
    assert leading_errors(a, v, w, v.T).share_of_contract <= 1


def test_a_memory_map_under_the_environments_budget(gpu, tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", sample(TALL))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    monkeypatch.setenv("GPUSVD_MEMORY", "2MB")
    model = gpusvd.pca(x, 4, backend="cuda")
    assert "streams the rest" in model.report.reason
    assert_pca(model, x)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("share", [0.4, 100])
@pytest.mark.sampled(2)
def test_few_features_cross_once_in_their_own_type(card, dtype, scale, share):
    x = (sample((120_000, 24)) * 40 + 128).clip(0, 255).astype(dtype)
    model = gpusvd.pca(x, 4, scale=scale, backend="cuda", memory=share * x.nbytes)
    assert model.report.passes == (2 if scale and share > 1 else 1)
    assert x.nbytes <= counts["uploaded"] < 1.01 * x.nbytes
    assert counts["downloaded"] < 0.01 * x.nbytes
    assert card.peak <= share * x.nbytes
    assert_pca(model, x, scale)


@pytest.mark.parametrize("rare", [1.0, 1e-200])
def test_a_scale_that_the_sample_misses_costs_a_pass_and_no_accuracy(gpu, monkeypatch, rare):
    monkeypatch.setattr("gpusvd.operands.first_gram.SCALE_SAMPLE_ENTRIES", 0)
    x = sample(TALL).copy()
    x[:, 0], x[:, 1] = 0, 7
    x[1, 0] = rare
    model = streamed(gpusvd.pca, x, 4, scale=True, method="gram")
    assert_pca(model, x, scale=True)
    assert model.report.passes > 1


@pytest.mark.parametrize("shape", [(6_000, 400), (400, 6_000)], ids=["tall", "wide"])
def test_what_fits_is_uploaded_once_in_chunks(card, monkeypatch, shape):
    monkeypatch.setattr(cuda.backend, "PINNED_BYTES", 1 << 20)
    x = sample(shape)
    model = gpusvd.pca(x, 3, backend="cuda", method="randomized")
    assert model.report.passes > 4
    assert x.nbytes <= counts["uploaded"] < 1.1 * x.nbytes
    assert counts["largest staged"] <= 1 << 20
    assert counts["pinned"] <= 3 << 20
    assert_pca(model, x)


def test_the_rows_that_fit_stay_between_passes(card):
    x = sample((12_000, 300))
    report = streamed(gpusvd.pca, x, 3, share=0.9, method="randomized").report
    assert x.nbytes < counts["uploaded"] < 0.8 * report.passes * x.nbytes


def test_a_small_card_needs_no_budget(card):
    x = sample(TALL)
    card.total = x.nbytes // 3
    model = gpusvd.pca(x, 4, backend="cuda")
    assert not model.report.abandoned
    assert_pca(model, x)


def test_wide_blocks_save_passes(gpu):
    x = np.random.default_rng(0).standard_normal((14_000, 1_024), "float32")
    on_card = gpusvd.pca(x, 5, backend="cuda", method="randomized")
    model = streamed(gpusvd.pca, x, 5, share=0.95, method="randomized")
    assert model.report.passes < on_card.report.passes
    np.testing.assert_allclose(model.singular_values, on_card.singular_values, rtol=1e-5)


@pytest.mark.parametrize("method", ["gram", "direct"])
def test_copies_overlap_the_work_and_blocks_cost_no_sync(card, method):
    def run(rows):
        counts.clear()
        gpusvd.pca(sample(TALL)[:rows], 4, backend="cuda", memory="1MB", method=method)
        return counts.copy()

    short, long = run(10_000), run(40_000)
    assert long["syncs"] <= short["syncs"] <= (21 if method == "gram" else 40)
    assert method == "direct" or long["overlapped copies"] >= 0.9 * long["event waits"] > 100


def test_the_callers_stream_is_used(gpu):
    a = sample(TALL)
    with gpu.cuda.Stream(non_blocking=True):
        x = gpu.asarray(a) + 1
        assert_pca(gpusvd.pca(x, 4), a + 1)
        assert_pca(streamed(gpusvd.pca, a, 4), a)


@pytest.mark.parametrize("skipped", range(4))
def test_the_stand_in_notices_a_missing_wait(card, monkeypatch, skipped):
    """The first wait is for the pool's memory; then those for a copy and for work take turns."""
    calls, wait = iter(range(10**6)), fake_cupy.devices.Stream.wait_event
    monkeypatch.setattr(
        fake_cupy.devices.Stream, "wait_event", lambda *a: next(calls) == skipped or wait(*a)
    )
    with pytest.raises(AssertionError, match="wait for a stream is missing"):
        [block.sum() for _, block in transfer.stream(np.ones((50, 2)), 5)]
    fake_cupy.problems.clear()


def test_the_stand_in_notices_a_pinned_buffer_refilled_too_soon(card, monkeypatch):
    monkeypatch.setattr(fake_cupy.devices.Event, "synchronize", lambda _: None)
    with pytest.raises(AssertionError, match="pinned memory changed"):
        [block.sum() for _, block in transfer.stream(np.arange(100.0).reshape(50, 2), 5)]


def test_nan_in_the_last_block_is_located(gpu):
    x = sample(TALL).copy()
    x[-2, 5] = np.nan
    for options in ({}, {"scale": True}, {"method": "randomized"}):
        with pytest.raises(gpusvd.InputError, match="NaN at row 39998, column 5"):
            streamed(gpusvd.pca, x, 4, **options)


def test_a_whole_decomposition_of_blocks(gpu):
    a = sample((9_000, 30))
    for method in ("direct", "gram"):
        result = gpusvd.svd(a, False, backend="cuda", method=method, memory=12 * a.nbytes)
        assert full_errors(a, *result).share_of_contract <= 1


def test_what_cannot_fit_is_refused_or_left_to_the_cpu(card):
    a = sample(TALL)
    card.total = a.nbytes // 2
    with pytest.raises(MemoryError, match=r"on cuda.*is available"):
        gpusvd.svd(a, False, backend="cuda")
    assert counts["uploaded"] == 0


def test_memory_goes_back_to_the_driver(card, stand_in, monkeypatch):
    monkeypatch.setattr(cuda.memory, "IDLE_BYTES", 1 << 20)
    gpusvd.pca(sample(TALL), 4, backend="cuda")
    assert (card.used, card.idle) == (0, 0)
    x = stand_in.asarray(sample(TALL))
    gpusvd.pca(x, 4)
    assert card.used == x.nbytes
    assert card.idle > 0
