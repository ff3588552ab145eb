"""How much memory this process can still take."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# For cgroup versions 2 and 1: the folder, the limit, the use, and the part of it that is cache.
VERSIONS = (
    ("", "memory.max", "memory.current", "file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
)


def free_bytes() -> int:
    """What the machine has free, or what the container has left if that is less."""
    import psutil

    machine = psutil.virtual_memory()
    return int(min([machine.available, *_container_room(machine.total)]))


def format_bytes(count: float) -> str:
    """A size in decimal units."""
    power = min(5, max(0, int(math.log10(max(count, 1) * 1.0005) // 3)))
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def _container_room(total: int) -> Iterator[int]:
    """What each control group above this process has left. Cached files would make way."""
    own = {"/"}
    with suppress(OSError):  # read every time, since a scheduler may move the process
        own |= {line.split(":", 2)[2] for line in MEMBERSHIP.read_text().splitlines()}
    for limit, use, statistics, cached in _groups(CGROUPS, frozenset(own)):
        with suppress(OSError, ValueError, KeyError):  # the group has gone, or its limit is "max"
            if (most := int(limit.read_bytes())) < total:
                sizes = dict(map(str.split, statistics.read_text().splitlines()))
                yield max(most - int(use.read_bytes()) + int(sizes[cached]), 0)


@cache
def _groups(top: Path, own: frozenset[str]) -> list[tuple[Path, Path, Path, str]]:
    """The files of those groups. Looking for them takes longer than many a decomposition."""
    groups = {part.relative_to("/") for name in own for part in (Path(name), *Path(name).parents)}
    return [
        (folder / limit, folder / use, folder / "memory.stat", cached)
        for group in groups
        for root, limit, use, cached in VERSIONS
        if os.path.exists((folder := top / root / group) / limit)
    ]
