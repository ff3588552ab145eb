"""A wide, quick sweep of what the benchmarks do not time: `python -m bench.survey [WORD ...]`.

Each call is timed beside its peers and beside each of our own methods. Only the cases whose names
hold every WORD run; `:WORD` picks calls by the start of their own name.
"""

import sys
import time
from contextlib import suppress
from functools import partial
from itertools import chain

import numpy as np

import gpusvd
from bench import survey_calls, survey_files, survey_structures
from bench.survey_calls import Call, Job, meets_contract

#: The planner's choice may take this many times our best method's time.
PLANNER_LIMIT = 1.3
#: The least speed beside a peer that takes longer than `FELT_SECONDS`.
PEER_LIMIT, FELT_SECONDS = 0.85, 0.005
SETTLE_SECONDS = 0.12
#: A method is left out if the planner expects it to take this many times its choice's time.
HOPELESS = 12


def seconds(call: Call) -> float:
    """The best of a few calls."""
    times: list[float] = []
    while len(times) < 5 and (sum(times) < 0.15 or (len(times) == 1 and times[0] < 1)):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def best(calls: dict[str, Call]) -> tuple[float, str]:
    found = [(np.inf, "")]
    for name, call in calls.items():
        with suppress(ValueError, TypeError, RuntimeError, MemoryError):  # it refuses this input
            found.append((seconds(call), name))
    return min(found)


def peer_seconds(job: Job, ours: float) -> float:
    """The time of the fastest peer. One that beats us must also meet the contract."""
    timed = sorted(best({str(index): call}) for index, call in enumerate(job.peers))
    for time_taken, index in timed:
        if time_taken / ours >= PEER_LIMIT or meets_contract(job, job.peers[int(index)]()):
            return time_taken
    return np.inf


def rivals(job: Job) -> tuple[str, dict[str, Call]]:
    """The planner's choice, and our other methods that stand a chance."""
    if not job.methods:
        job.ours()
        return "", {}
    call, a = job.ours, job.ours.args[0]
    k = call.args[1] if call.func is gpusvd.pca else call.keywords.get("k")
    plan = partial(gpusvd.plan, a, call.func.__name__, k=k, full_matrices=False)
    first = plan().routes[0]
    others = (m for m in job.methods if plan(method=m).routes[0].seconds < HOPELESS * first.seconds)
    chosen = getattr(call(), "report", first).method
    return chosen, {method: partial(call, method=method) for method in others if method != chosen}


def measure(job: Job) -> tuple[str, list[bool]]:
    """A line about the job; and whether it is misplanned, felt by its peer, and slow."""
    chosen, others = rivals(job)
    ours, peer, own = np.inf, np.inf, (np.inf, "")
    for _ in range(2):  # the machine's speed drifts, so all of a bad case is timed again
        time.sleep(SETTLE_SECONDS)  # the peers' idle BLAS threads spin for this long
        ours, own = min(ours, seconds(job.ours)), min(own, best(others))
        peer = min(peer, peer_seconds(job, ours))
        felt, misplanned = FELT_SECONDS < peer < np.inf, ours > PLANNER_LIMIT * own[0]
        if not ((slow := felt and peer / ours < PEER_LIMIT) or misplanned):
            break
    notes = f" PLAN {own[1]} is {ours / own[0]:.2f}× faster" * misplanned + " SLOW" * slow
    return f"{job.name}: {chosen} {ours * 1e3:.3g} ms, {peer / ours:.2f}×{notes}", [
        misplanned,
        felt,
        slow,
    ]


def main(words: list[str]) -> int:
    counts, tasks = np.zeros(4, int), tuple(word[1:] for word in words if word.startswith(":"))
    modules = (survey_calls, survey_structures, survey_files)
    for family, jobs in chain.from_iterable(module.families() for module in modules):
        if not all(word in f" {family} " for word in words if not word.startswith(":")):
            continue
        for job in (job for job in jobs() if job.name.startswith(tasks or "")):
            text, marks = measure(job)
            counts += [1, *marks]
            print(family, text, flush=True)
    print("{} calls, {} misplanned; {} take the peer over 5 ms, {} of them slow".format(*counts))
    return int(counts[1] + counts[3] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
