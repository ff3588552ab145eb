"""Every benchmark runs at toy size, for accuracy only."""

import json
import sys

import numpy as np
import pytest

import gpusvd
from bench import cpu, gpu, on_card
from bench.case import Case, measure
from gpusvd.comparison.accuracy import Errors


def assert_accurate(group):
    results = [measure(case, rounds=1, settle=0) for case in group(20)]
    if not results:
        pytest.skip("its data is not installed")
    assert all(result.error <= 1 and result.ratio > 0 for result in results), results


@pytest.mark.parametrize("group", cpu.GROUPS)
def test_cpu(group):
    assert_accurate(cpu.GROUPS[group])


@pytest.mark.parametrize("group", gpu.GROUPS)
def test_gpu_on_the_stand_in(stand_in, monkeypatch, group):
    monkeypatch.setitem(sys.modules, "torch", None)  # it cannot take the stand-in's arrays
    assert_accurate(gpu.GROUPS[group])


def test_peers_that_fail_or_miss_the_contract_do_not_count():
    ours = lambda: gpusvd.svd([[1.0]])  # noqa: E731
    peers = {"broken": lambda: 1 / 0, "rough": lambda: 5, "right": lambda: 0.5}
    errors = lambda share: Errors(0, 0, share if np.isscalar(share) else 0)  # noqa: E731
    found = measure(Case("", 1, ours, peers, errors, tries_peers=True, only_accurate=True), 1, 0)
    assert (found.peer, list(found.left_out)) == ("right", ["broken", "rough"])


def test_on_a_card_one_failure_does_not_hide_the_rest(stand_in, tmp_path, monkeypatch):
    programs = {
        "gpu-thin-float32": "import os; os._exit(9)",
        "gpu-thin-float64": "import time; time.sleep(60)",
        "gpu-square-float32": "import sys; open(sys.argv[1], 'w').close()",
    }

    def benchmark(name, details, shrink):
        return [sys.executable, "-c", programs[name], details], lambda: [{"ratio": 3}]

    monkeypatch.setattr(on_card, "_benchmark", benchmark)
    assert on_card.main([str(tmp_path), *programs, "--limit", "2"]) == 1
    result = json.loads((tmp_path / "gpu.json").read_text())
    assert result["card"]["name"] == "stand-in"
    assert [case["status"] for case in result["cases"].values()] == [
        "failed",
        "timed out",
        "passed",
    ]
    assert result["cases"]["gpu-square-float32"]["results"] == [{"ratio": 3}]
