"""Try the gate itself: it must pass a revision against itself, and catch a planted slowdown."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from bench import gate
from bench.revision import folder_of

# Appended to the package, it makes every call spin for a quarter of the time that it has taken.
SLOWDOWN = """
import time as _time


def _slowed(function):
    def call(*arguments, **keywords):
        started = _time.perf_counter()
        result = function(*arguments, **keywords)
        until = started + 1.25 * (_time.perf_counter() - started)
        while _time.perf_counter() < until:
            pass
        return result

    return call


svd, eigh, pca = map(_slowed, (svd, eigh, pca))
"""


def planted(source: Path, target: Path, code: str) -> Path:
    """A copy of a revision, with this code at the end of its package."""
    for name in ("gpusvd", "kernels"):
        shutil.copytree(source / name, target / name)
    with (target / "gpusvd" / "__init__.py").open("a") as package:
        package.write(code)
    return target


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.gate_trials", description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    repeats, head = parser.parse_args().repeats, folder_of("HEAD")
    with tempfile.TemporaryDirectory() as scratch:
        twin = planted(head, Path(scratch, "twin"), "")
        passes = sum(not gate.regressions(head, twin) for _ in range(repeats))
        found = gate.regressions(head, planted(head, Path(scratch, "slow"), SLOWDOWN))
    caught = sum("time" in worse for worse in found.values())
    print(f"\nAgainst itself it passed {passes} times of {repeats}.")
    print(f"It caught a 25% slowdown in {caught} of its {len(gate.CASES)} cases.")
    return int(passes < repeats or caught < len(gate.CASES))


if __name__ == "__main__":
    sys.exit(main())
