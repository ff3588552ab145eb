"""Which backend, card and route the planner chooses."""

import numpy as np
import pytest

import gpusvd
from gpusvd.backends import cuda
from gpusvd.cli import main
from gpusvd.dispatch import machine, planner
from gpusvd.linalg.decompositions import eigh_request, svd_request
from gpusvd.operands.inputs import as_input
from tests import fake_cupy
from tests.cuda.support import assert_pca, sample, shaped

H100 = cuda.Card("H100", 0, 80 << 30, 67e12, 2, 3.35e12, 50e9)
RTX = cuda.Card("RTX 4090", 0, 23 << 30, 83e12, 64, 1e12, 25e9)


def routes(card, shape, dtype="float32", k=None, task="svd", threads=8, **how):
    data = as_input(shaped(*shape, dtype=dtype))
    if task == "svd":
        request = svd_request(data, k, True, False, how)
    else:
        request = eigh_request(data, k, True, "largest", how)
    return planner.choose(request, machine.cpu(threads, 1e12), machine.gpu(card, threads)).routes


@pytest.mark.parametrize("card", [H100, RTX], ids=["H100", "RTX"])
@pytest.mark.parametrize(
    ("shape", "k", "methods"),
    [
        ((100_000, 1_000), None, ["gram"]),
        ((8_192, 8_192), None, ["gram"]),
        ((200_000, 4_000), 50, ["gram", "randomized"]),
        ((40_000, 30_000), 50, ["randomized"]),
    ],
)
def test_products_come_before_cusolvers_svd(card, shape, k, methods):
    first = routes(card, shape, k=k)[0]
    assert first.backend == "cuda"
    assert first.method in methods


def test_a_gpu_is_chosen_only_if_it_repays_the_transfer():
    assert routes(H100, (200_000, 2_000), "float64")[0].backend == "cuda"
    assert routes(H100, (100_000_000, 4))[0].backend == "cpu"
    assert routes(H100._replace(free_bytes=1 << 30), (200_000, 2_000))[0].backend == "cpu"
    assert routes(H100._replace(link=1e8), (200_000, 2_000))[0].backend == "cpu"
    assert routes(RTX._replace(single_rate=15e12), (200_000, 2_000), "float64")[0].backend == "cpu"


def test_float32_comes_first_only_where_float64_is_slow():
    for card, precision in ((H100, "own"), (RTX, "single")):
        first = routes(card, (200_000, 4_000), "float64", 50, backend="cuda")[0]
        assert (first.method, first.precision) == ("randomized", precision)


def test_cusolver_is_kept_to_the_sizes_where_it_is_known_to_be_right():
    def direct_on_card(*args, **options):
        return ("cuda", "direct") in [(r.backend, r.method) for r in routes(H100, *args, **options)]

    assert direct_on_card((18_000, 18_000), backend="cuda")
    assert not direct_on_card((19_000, 19_000), backend="cuda")
    assert not direct_on_card((3_000_000, 1_000), backend="cuda")
    assert direct_on_card((24_000, 24_000), task="eigh")
    assert not direct_on_card((25_000, 25_000), task="eigh", backend="cuda")


def test_a_named_direct_is_refused_beyond_those_sizes(stand_in, monkeypatch):
    monkeypatch.setattr(cuda.cusolver, "LARGEST_SVD", 10)
    with pytest.raises(gpusvd.ConvergenceError, match="not reliable"):
        gpusvd.svd(np.eye(11), backend="cuda", method="direct")


def test_the_cards_rates_are_queried_and_its_link_measured(stand_in):
    fake_cupy.cards[1].link, fake_cupy.cards[1].float64_penalty = 12e9, 64
    found = cuda.Cuda(1).card()
    # NVIDIA's figures for the H100 SXM, whose attributes the stand-in gives.
    assert (found.single_rate, found.bandwidth) == pytest.approx((67e12, 3.35e12), rel=0.01)
    assert (found.link, found.float64_penalty) == pytest.approx((12e9, 64))


def test_a_real_cards_rates_are_plausible(gpu):
    found = cuda.Cuda().card()
    assert 1e12 < found.single_rate < 1e15
    assert 1e9 < found.link < found.bandwidth < 1e14


def test_without_cuda(no_cupy, monkeypatch):
    assert gpusvd.plan(shaped(200_000, 2_000), k=500, memory="50GB").backend == "cpu"
    with pytest.raises(gpusvd.BackendError, match=r"CuPy is not installed.*cuda12 or cuda13"):
        gpusvd.svd(np.eye(2), backend="cuda")
    monkeypatch.setenv("GPUSVD_BACKEND", "cuda")
    with pytest.raises(gpusvd.BackendError):
        gpusvd.svd(np.eye(2))
    assert gpusvd.svd(np.eye(2), backend="cpu").report.backend == "cpu"


def test_cupy_without_a_driver(stand_in, monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(stand_in.cuda.runtime, "getDeviceCount", fail)
    assert gpusvd.plan(shaped(200_000, 2_000), k=500, memory="50GB").backend == "cpu"
    with pytest.raises(gpusvd.BackendError, match="InsufficientDriver"):
        gpusvd.svd(np.eye(2), backend="cuda")


def test_a_card_that_is_full_at_first_is_used_later(stand_in):
    x, card = shaped(200_000, 4_000), fake_cupy.cards[0]
    card.total, total = 0, card.total
    assert gpusvd.plan(x, k=1000, memory="50GB").backend == "cpu"
    card.total = total
    assert gpusvd.plan(x, k=1000, memory="50GB").backend == "cuda"


def test_auto_takes_the_gpu_for_a_large_job_only(stand_in):
    assert gpusvd.plan(shaped(2_000, 40), k=5).backend == "cpu"
    assert not fake_cupy.counts, "a small job must not start CUDA"
    assert gpusvd.plan(shaped(200_000, 4_000), k=1000).backend == "cuda"


def test_results_live_where_the_input_lived(gpu):
    a = sample((50, 8))
    there, back = gpusvd.svd(gpu.asarray(a), backend="cpu"), gpusvd.svd(a, backend="cuda")
    assert (there.report.backend, back.report.backend) == ("cpu", "cuda")
    assert (type(there.S), type(back.S)) == (gpu.ndarray, np.ndarray)
    np.testing.assert_allclose(there.Vh.get(), back.Vh, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_the_inputs_card_is_used(stand_in, dtype):
    with stand_in.cuda.Device(1):
        x = stand_in.asarray(sample((500, 8), dtype))
        stack = x.reshape(-1, 5, 8)
    model, truncated = gpusvd.pca(x, 2, whiten=True), gpusvd.TruncatedSVD(2).fit(x)
    scores = model.transform(x)
    results = [model.components, model.explained_variance, scores, model.inverse_transform(scores)]
    results += [*gpusvd.svd(x, k=2), *gpusvd.svd(stack, k=2), truncated.components_]
    assert {result.device.id for result in results} == {1}
    assert fake_cupy.cards[0].peak == 0


@pytest.mark.parametrize("on_card", [False, True])
def test_a_card_is_picked_by_name(stand_in, on_card):
    a = sample((500, 8))
    x = stand_in.asarray(a) if on_card else a
    model, stack = (
        gpusvd.pca(x, 2, backend="cuda:1"),
        gpusvd.svdvals(x.reshape(-1, 5, 8), backend="cuda:1"),
    )
    assert_pca(model, a)
    assert model.report.backend == "cuda"
    assert "cuda:1" in model.report.reason
    assert fake_cupy.cards[1].peak > a.nbytes
    assert fake_cupy.cards[1].used == 0
    for result in (model.components, stack):
        assert cuda.card_of(result) == (0 if on_card else None)
    assert on_card or fake_cupy.cards[0].peak == 0


def test_a_card_that_is_not_there(gpu):
    with pytest.raises(gpusvd.BackendError, match="the last card is cuda:"):
        gpusvd.svd(np.eye(2), backend="cuda:99")
    for name in ("cuda:", "cuda:-1", "gpu", 0):
        with pytest.raises(gpusvd.InputError, match="a card like 'cuda:1'"):
            gpusvd.svd(np.eye(2), backend=name)
    with pytest.raises(gpusvd.InputError, match="CPU only; leave out backend='cuda:0'"):
        gpusvd.svd(np.eye(2), backend="cuda:0", method="jacobi")


def test_the_commands(gpu, tmp_path, capsys):
    np.save(path := tmp_path / "x.npy", sample((20_000, 20)))
    assert (
        main(["pca", str(path), "-k", "3", "--backend", "cuda:0", "--memory", "1MB", "--json"]) == 0
    )
    assert "streams the rest" in capsys.readouterr().out
    assert main(["svd", str(path), "--backend", "cuda", "--memory", "1kB"]) == 2
    assert "1 kB is available" in capsys.readouterr().err
    assert main(["doctor"]) == 0
    assert "float64 at 1/" in capsys.readouterr().out
