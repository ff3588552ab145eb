"""The stand-in's cards, memory, streams and events.

Work runs at once, but every access is stamped with its stream's clock. An access that nothing
orders after a conflicting one on another stream would be a race on a real card, and fails here.
"""

import contextlib
import threading
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

#: What the work has cost: "syncs", bytes "uploaded" and "downloaded", "single flops" and "double
#: flops", "overlapped copies", members of "serial loops", and so on.
counts = Counter()
#: Faults found where nothing can be raised.
problems = []
local = threading.local()


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


@dataclass
class Card:
    """By default an H100. Tests change the fields."""

    total: int = 80 << 30
    float64_penalty: int = 2
    link: float = 50e9
    used: int = 0
    peak: int = 0
    #: What the pool holds without using it, and its limit.
    idle: int = 0
    limit: int = 0
    #: Whether float32 products are rounded to TF32 whatever CuPy asks for.
    forces_tf32: bool = False
    #: Whether subnormal float32 numbers are lost, as on a real card. It slows the tests.
    flushes: bool = False
    #: Faults to inject: the allocations that succeed first, or None for never.
    out_of_memory_after: int | None = None
    lost_after: int | None = None
    #: Memory that another process takes at that first moment.
    taken_then: int = 0
    #: How far off the next factorizations are, each without an error.
    wrong_factorizations: list[float] = field(default_factory=list)

    def require_working(self):
        if self.lost_after is not None and self.lost_after <= 0:
            raise CUDARuntimeError("cudaErrorLaunchFailure: unspecified launch failure")

    def allocate(self, size):
        self.require_working()
        if self.lost_after is not None:
            self.lost_after -= 1
        if self.out_of_memory_after is not None:
            self.out_of_memory_after -= 1
            if self.out_of_memory_after < 0:
                self.out_of_memory_after, self.total = None, self.total - self.taken_then
                raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        if self.used + size > min(self.total, self.limit or self.total):
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        self.used, self.idle = self.used + size, max(0, self.idle - size)
        self.peak = max(self.peak, self.used)


cards = []
_default_streams = []
#: How far the host knows each stream to have got.
_host_clock = {}
_copies_in_flight = []


def reset():
    cards[:] = Card(), Card()
    _default_streams[:] = (Stream(non_blocking=True, _device=index) for index in range(2))
    for record in (counts, problems, _host_clock, _copies_in_flight, vars(local)):
        record.clear()


def current_device():
    return getattr(local, "device", 0)


def card():
    return cards[current_device()]


def get_current_stream():
    index = current_device()
    return getattr(local, "streams", {}).get(index) or _default_streams[index]


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id, self._outer = current_device() if device is None else device, []

    @property
    def attributes(self):
        return {
            "MultiProcessorCount": 132,
            "ClockRate": 1_980_000,
            "MemoryClockRate": 2_619_000,
            "GlobalMemoryBusWidth": 5120,
            "SingleToDoublePrecisionPerfRatio": cards[self.id].float64_penalty,
        }

    def synchronize(self):
        cards[self.id].require_working()
        with self:
            get_current_stream().synchronize()

    def __enter__(self):
        if not 0 <= self.id < len(cards):
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self._outer.append(current_device())
        local.device = self.id
        return self

    def __exit__(self, *_):
        local.device = self._outer.pop()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._clock, self._seconds = {}, None if disable_timing else 0.0

    def synchronize(self):
        counts["event waits"] += 1
        _host_learns(self._clock)


def get_elapsed_time(start_event, end_event):
    return 1000 * (end_event._seconds - start_event._seconds)


class Stream:
    def __init__(self, non_blocking=False, _device=None):
        assert non_blocking, "a blocking stream would take turns with the default one"
        self._device = current_device() if _device is None else _device
        self._clock, self._seconds, self._outer = {self: 1}, 0.0, []

    def record(self, event=None):
        cards[self._device].require_working()
        event = event or Event(disable_timing=True)
        event._clock = dict(self._clock)
        event._seconds = event._seconds if event._seconds is None else self._seconds
        self._clock[self] += 1
        return event

    def wait_event(self, event):
        _merge(self._clock, event._clock)

    def synchronize(self):
        counts["syncs"] += 1
        _host_learns(self.record()._clock)

    def _follows(self, other, stamp):
        return other is self or max(self._clock.get(other, 0), _host_clock.get(other, 0)) >= stamp

    def __enter__(self):
        streams = vars(local).setdefault("streams", {})
        self._outer.append(streams.get(self._device))
        streams[self._device] = self
        return self

    def __exit__(self, *_):
        local.streams[self._device] = self._outer.pop()


def _merge(clock, other):
    for stream, stamp in other.items():
        clock[stream] = max(clock.get(stream, 0), stamp)


def get_allocator():
    return getattr(local, "allocator", None) or card().allocate


@contextlib.contextmanager
def using_allocator(allocator=None):
    outer, local.allocator = getattr(local, "allocator", None), allocator
    try:
        yield
    finally:
        local.allocator = outer


class Memory:
    """One allocation, which its views share."""

    size = 0

    def __init__(self, size):
        self.device, self.card, self.owner = current_device(), card(), get_current_stream()
        get_allocator()(size)
        # The pool reuses what its stream has freed, even if queued work still needs it.
        self.size, self.readers = size, {}
        self.writer = (self.owner, self.owner._clock[self.owner])

    def touch(self, writes=False, stream=None):
        stream = stream or get_current_stream()
        if stream._device != self.device:
            raise ValueError("the array is on another device than the current one")
        earlier = [self.writer, *self.readers.items()] if writes else [self.writer]
        assert all(stream._follows(*access) for access in earlier), "a wait for a stream is missing"
        if writes:
            self.writer, self.readers = (stream, stream._clock[stream]), {}
        else:
            self.readers[stream] = stream._clock[stream]

    def __del__(self):
        if self.size:
            self.card.used, self.card.idle = self.card.used - self.size, self.card.idle + self.size
            if not self.owner._follows(*self.writer) and self.card.lost_after is None:
                problems.append("device memory was freed while a copy into it was under way")


class Pinned(np.ndarray):
    """Owns pinned memory. Users get plain views of it."""


def empty_pinned(shape, dtype=float):
    counts["pinned"] += int(np.prod(shape)) * np.dtype(dtype).itemsize
    return Pinned(shape, dtype).view(np.ndarray)


def start_copy(host, stream):
    """Note a copy from the host, which waits unless the host's memory is pinned."""
    counts["uploaded"] += host.nbytes
    stream._seconds += host.nbytes / cards[stream._device].link
    base = host
    while isinstance(base, np.ndarray) and not isinstance(base, Pinned):
        base = base.base
    if isinstance(base, Pinned):
        _copies_in_flight.append([stream, stream._clock[stream], host, host.tobytes(), False])
    else:
        stream.synchronize()


def note_arithmetic():
    """Count the copies that are free to run beside the work that is being queued."""
    for copy in _copies_in_flight:
        if not copy[4] and not get_current_stream()._follows(copy[0], copy[1]):
            counts["overlapped copies"] += 1
            copy[4] = True


def _host_learns(clock):
    _merge(_host_clock, clock)
    for copy in list(_copies_in_flight):
        stream, stamp, host, contents, _ = copy
        if _host_clock.get(stream, 0) >= stamp:
            _copies_in_flight[:] = [other for other in _copies_in_flight if other is not copy]
            assert host.tobytes() == contents, "pinned memory changed before its copy had ended"


class MemoryPool:
    def used_bytes(self):
        return card().used

    def free_bytes(self):
        return card().idle

    def free_all_blocks(self):
        card().idle = 0

    def get_limit(self):
        return card().limit

    def set_limit(self, size=None):
        card().limit = size or 0


def memGetInfo():
    card().require_working()
    return card().total - card().used - card().idle, card().total
