"""A benchmark case, and how it is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpusvd.comparison.accuracy import Errors

# Idle BLAS threads spin for about this long, and would slow whoever runs next.
SETTLE_SECONDS = 0.15
# A short call is repeated for this long in each turn.
TURN_SECONDS = 0.1
# A peer this far behind the best peer after one turn gets no more.
OUT_OF_THE_RACE = 1.6
# Rounds go on for at least the first time, to average out noise, and none starts after the second.
CASE_SECONDS = (8, 30)
FLOATS = ("float32", "float64")


def label(a: Any, *notes: str) -> str:
    """A case's name."""
    return ", ".join(["×".join(f"{size:,}" for size in a.shape) + f" {a.dtype}", *notes])


@dataclass
class Case:
    """Our call and the peers' calls on one input."""

    name: str
    #: The least ratio of the best peer's time to ours that counts as met.
    floor: float
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    #: The errors of our result or of a peer's.
    errors: Callable[[Any], Errors]
    #: Waits for a device.
    finish: Callable[[], None] = lambda: None
    #: Whether to try each peer first, and leave out those that fail.
    tries_peers: bool = False
    #: Whether only the peers that meet the contract count, if any does.
    only_accurate: bool = False


class Measurement(NamedTuple):
    """Median times, and errors as shares of what the contract allows."""

    name: str
    method: str
    seconds: float
    peer: str
    peer_seconds: float
    ratio: float
    floor: float
    residual: float
    error: float
    peer_error: float
    #: The peers that did not count, and why.
    left_out: dict[str, str]


def measure(case: Case, rounds: int, settle: float = SETTLE_SECONDS) -> Measurement:
    """Warm up, then time all contestants in turn, so that a noisy machine slows each alike."""
    result = case.ours()
    method, errors = result.report.method, case.errors(result)
    peers, left_out = _usable_peers(case)
    calls = {"gpusvd": case.ours, **peers}
    times: dict[str, list[float]] = {name: [] for name in calls}
    results, started = {}, time.monotonic()
    least, most = CASE_SECONDS if settle else (0, CASE_SECONDS[1])
    while (spent := time.monotonic() - started) < least or (
        len(times["gpusvd"]) < rounds and spent < most
    ):
        for name in list(calls):
            time.sleep(settle)
            seconds, results[name] = _turn(calls[name], case.finish, TURN_SECONDS * bool(settle))
            times[name].append(seconds)
        peer = min(peers, key=lambda name: statistics.median(times[name]))
        for name in peers:
            if min(times[name]) > OUT_OF_THE_RACE * max(times[peer]):
                calls.pop(name, None)
    ours, theirs = (statistics.median(times[name]) for name in ("gpusvd", peer))
    shares = errors.share_of_contract, case.errors(results[peer]).share_of_contract
    timing = (ours, peer, theirs, theirs / ours, case.floor)
    return Measurement(case.name, method, *timing, errors.residual, *shares, left_out)


def _usable_peers(case: Case) -> tuple[dict[str, Callable[[], Any]], dict[str, str]]:
    """The peers to time, and why the others are left out. Trying them warms them up too."""
    failed, inexact = {}, {}
    for name, peer in case.peers.items() if case.tries_peers else ():
        try:
            result = peer()
        except Exception as error:  # not installed, or it refuses the input, in any way of its own
            failed[name] = repr(error)[:200]
            continue
        if case.only_accurate and not (share := case.errors(result).share_of_contract) <= 1:
            inexact[name] = f"its error is {share:.2g} times what the contract allows"
    left_out = failed | inexact if len(failed | inexact) < len(case.peers) else failed
    if len(left_out) == len(case.peers):
        raise RuntimeError(f"no peer ran: {left_out}")
    return {name: peer for name, peer in case.peers.items() if name not in left_out}, left_out


def _turn(call: Callable[[], Any], finish: Callable[[], None], least: float) -> tuple[float, Any]:
    times: list[float] = []
    while not times or sum(times) < least:
        started = time.perf_counter()
        result = call()
        finish()
        times.append(time.perf_counter() - started)
    return statistics.median(times), result
