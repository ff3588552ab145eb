"""Whether CUDA works, and what each card can do."""

import sys
from functools import cache
from typing import NamedTuple

import numpy as np

from gpusvd.backends.cuda.memory import free_bytes, is_out_of_memory
from gpusvd.backends.cuda.sparse import DeviceSparse
from gpusvd.backends.cuda.tf32 import products_are_rounded

INSTALL = (
    "with an NVIDIA card and driver, install gpusvd's cuda12 or cuda13 extra, whichever matches "
    "the CUDA version in nvidia-smi: pip install 'cupy-cuda13x[ctk]' (or cupy-cuda12x)"
)
# Long enough for a copy's start-up not to matter.
TRIAL_BYTES = 1 << 23
# The compute capabilities with 64 float32 units in each multiprocessor. The others have 128.
NARROW_DESIGNS = ("60", "70", "72", "75", "80")


class Card(NamedTuple):
    """A working CUDA device. Rates are peaks, in operations or bytes per second."""

    name: str
    number: int
    free_bytes: int
    single_rate: float
    #: How many times slower float64 is than float32.
    float64_penalty: int
    bandwidth: float
    #: From pinned host memory. The only rate that is measured; the others are queried.
    link: float
    #: Whether something outside CuPy rounds float32 products to TF32.
    rounds_products: bool = False

    @property
    def is_slow_in_double(self) -> bool:
        """Whether it is a card made for graphics, with few float64 units."""
        return self.float64_penalty > 4


def card_of(array: object) -> int | None:
    """The index of the card that holds an array, or None for the host. Does not import CuPy."""
    if type(array) is np.ndarray or (cupy := sys.modules.get("cupy")) is None:
        return None
    if isinstance(array, DeviceSparse):
        return array.card
    return int(array.device.id) if isinstance(array, cupy.ndarray) else None


def card_count() -> int:
    """How many cards CUDA shows."""
    import cupy

    return int(cupy.cuda.runtime.getDeviceCount())


@cache
def why_unavailable(index: int | None = None) -> str | None:
    """Why a card, or else the current one, cannot be used, or None. The first call starts CUDA."""
    try:
        import cupy
    except ImportError as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        return "CuPy is not installed" if missing else f"CuPy does not load ({brief(error)})"
    try:
        if (count := card_count()) <= (index or 0):
            return f"the last card is cuda:{count - 1}" if count else "there is no CUDA device"
        # CuPy imports without the CUDA libraries, so only real work shows that they are there.
        with cupy.cuda.Device(index):
            sample = cupy.eye(2)
            cupy.linalg.eigh(sample @ sample + 1)[0].get()
    except Exception as error:  # the driver, NVRTC and the library loader raise unrelated types
        if is_out_of_memory(error):  # which may pass, so it is not remembered
            raise MemoryError(f"the card has no memory free ({brief(error)})") from error
        return f"CUDA does not start ({brief(error)})"
    return None


def responds(index: int | None) -> bool:
    """Whether a card still works. Once it is lost, it stays lost to this process."""
    import cupy

    try:
        cupy.cuda.Device(index).synchronize()
    except RuntimeError:
        return False
    return True


def brief(error: Exception) -> str:
    """An error's text on one short line."""
    return " ".join(str(error).split())[:200] or repr(error)


@cache
def survey(index: int) -> Card:
    """A card as it was when first used."""
    import cupy

    with cupy.cuda.Device(index) as device:
        known, free = device.attributes, free_bytes()
        units = 64 if device.compute_capability in NARROW_DESIGNS else 128
        # Clocks are in kHz. A unit multiplies and adds in one cycle, and memory moves twice in one.
        rate = 2e3 * known["ClockRate"] * units * known["MultiProcessorCount"]
        bandwidth = 2e3 * known["MemoryClockRate"] * known["GlobalMemoryBusWidth"] / 8
        return Card(
            cupy.cuda.runtime.getDeviceProperties(index)["name"].decode(),
            index,
            free,
            rate,
            known["SingleToDoublePrecisionPerfRatio"],
            bandwidth,
            link_speed(min(TRIAL_BYTES, free // 4 + 1)),
            products_are_rounded(cupy),
        )


def link_speed(size: int) -> float:
    """Bytes per second from pinned host memory to the current card: the best of three copies."""
    import cupy
    import cupyx

    host, target = cupyx.empty_pinned(size, np.uint8), cupy.empty(size, np.uint8)
    stream, times = cupy.cuda.get_current_stream(), []
    for _ in range(3):
        start = stream.record(cupy.cuda.Event())
        target.set(host)
        end = stream.record(cupy.cuda.Event())
        end.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, end) / 1000)
    return float(size / max(min(times), 1e-9))
