"""Random calls, each judged from its matrix: by Hypothesis, and a short run of `ci/sweep`."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gpusvd
from bench import families, sweep
from bench.trial import LAYOUTS, Trial, judge


@st.composite
def trials(draw):
    def one_of(*options):
        return draw(st.sampled_from(options))

    task, dtype = one_of("svd", "eigh", "pca"), one_of(*sweep.TYPES)
    rows, columns = draw(st.integers(2, 400)), draw(st.integers(2, 60))
    shape = (columns, columns) if task == "eigh" else one_of((rows, columns), (columns, rows))
    most = families.extreme_exponent(np.dtype(dtype))
    return Trial(
        task,
        "dense",
        shape,
        one_of(*families.ALL),
        dtype,
        exponent=draw(st.integers(-most, most)),
        layout=one_of(*LAYOUTS),
        k=draw(st.none() | st.integers(1, min(shape))),
        which=one_of("largest", "smallest", "magnitude"),
        offset=draw(st.floats(0, 1e4)) * (task == "pca"),
        seed=draw(st.integers(0, 1000)),
        method=one_of("auto", "randomized", "jacobi", *["gram"] * (task != "eigh")),
    )


@settings(
    max_examples=200,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(trials())
def test_results_meet_the_contract_and_reports_are_honest(trial):
    assert judge(trial).passed


def test_a_short_sweep(capsys):
    assert sweep.sweep(60, seed=0) == 0
    assert "0 of 60 failed" in capsys.readouterr().out


@pytest.mark.parametrize(
    "spoil",
    [
        lambda u, s, vh: (u[:, 1:], s[1:], vh[1:]),
        lambda u, s, vh: (u[:, :-1], s[:-1] * (1 + 1e-5), vh[:-1]),
        lambda u, s, vh: (u[:, :-1], s[:-1], vh[:-1] + 1e-12),
    ],
)
def test_the_judge_is_not_fooled(monkeypatch, spoil):
    svd = gpusvd.svd
    monkeypatch.setattr(gpusvd, "svd", lambda a, *_, k, **how: spoil(*svd(a, k=k + 1)))
    assert not judge(Trial("svd", "dense", (30, 20), "uniform", "float64", k=3)).passed
