"""Every benchmark runs at toy size, for accuracy only."""

import pytest

from bench import cpu, gpu
from bench.case import measure


def assert_accurate(group):
    results = [measure(case, rounds=1, settle=0) for case in group(20)]
    if not results:
        pytest.skip("its data is not installed")
    assert all(result.error <= 1 and result.ratio > 0 for result in results), results


@pytest.mark.parametrize("group", cpu.GROUPS)
def test_cpu(group):
    assert_accurate(cpu.GROUPS[group])


@pytest.mark.parametrize("group", gpu.GROUPS)
def test_gpu_on_the_stand_in(stand_in, group):
    assert_accurate(gpu.GROUPS[group])
