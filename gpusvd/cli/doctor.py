"""gpusvd doctor"""

import os
import platform
from importlib import metadata

from gpusvd.backends import cuda
from gpusvd.dispatch import machine
from gpusvd.dispatch.planner import WORTH_A_GPU_SECONDS, format_bytes
from gpusvd_kernels import pool


def doctor() -> None:
    """Show the backends, BLAS and threads, and why CUDA is or is not used."""
    import threadpoolctl

    import gpusvd
    from gpusvd_kernels.jit import VECTOR_BITS

    cpu = machine.this_cpu()
    packages = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "scipy", "numba"))
    lines = [
        ("gpusvd", f"{gpusvd.__version__} on Python {platform.python_version()}; {packages}"),
        ("CPU", f"{VECTOR_BITS}-bit vectors, {format_bytes(cpu.free_bytes)} of memory free"),
        ("Threads", f"{cpu.threads}, of {pool.cpu_count()} CPUs open to this process"),
    ]
    for blas in threadpoolctl.threadpool_info():
        if blas["user_api"] == "blas":
            name = f"{blas['internal_api']} {blas['version']} {blas.get('architecture', '')}"
            lines.append(("BLAS", f"{name.strip()}, {blas['num_threads']} threads"))
    default = os.environ.get("GPUSVD_BACKEND")
    lines.append(("CUDA", _cuda_state()))
    lines.append(("Backend", f"{default}, from GPUSVD_BACKEND" if default else "auto"))
    for topic, text in lines:
        print(f"{topic:8} {text}")


def _cuda_state() -> str:
    if reason := cuda.why_unavailable():
        return f"not used: {reason}; {cuda.INSTALL}"
    card = cuda.Cuda().card()
    return (
        f"{card.name}, {format_bytes(card.free_bytes)} free, float64 at 1/{card.float64_penalty} "
        f"speed; auto uses it for CuPy arrays, and for jobs over {WORTH_A_GPU_SECONDS} s that "
        "repay the transfer"
    )
