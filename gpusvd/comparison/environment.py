"""The hardware and the versions that a measurement was made with."""

import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from gpusvd_kernels import pool

PACKAGES = ("gpusvd", "numpy", "scipy", "scikit-learn", "numba", "torch")


def describe(card: str | None = None) -> dict[str, str]:
    """Names and values, as text. `card` is the name of the GPU, if one took part."""
    found = {"CPU": _processor(), "threads": str(pool.thread_count()), "BLAS": ", ".join(blas())}
    if card is not None:
        found["GPU"] = card
    found["Python"] = platform.python_version()
    for name in (*PACKAGES, *(["cupy-cuda12x", "cupy-cuda13x"] if card else [])):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def blas() -> list[str]:
    """Each BLAS in use, with its version and the kernels that it has chosen."""
    import scipy.linalg  # noqa: F401  it brings one of its own
    import threadpoolctl

    libraries = (info for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas")
    parts = ("internal_api", "version", "architecture")
    return sorted(" ".join(filter(None, map(info.get, parts))) for info in libraries)


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
