"""How much memory this process can still take."""

import math
from contextlib import suppress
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

    return int(min([psutil.virtual_memory().available, *_container_room()]))


def format_bytes(count: float) -> str:
    """A size in decimal units."""
    power = min(5, max(0, int(math.log10(max(count, 1) * 1.0005) // 3)))
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def _container_room() -> list[int]:
    """What each control group above this process has left. Cached files would make way."""
    own, found = {"/"}, []
    with suppress(OSError):
        own |= {line.split(":", 2)[2] for line in MEMBERSHIP.read_text().splitlines()}
    groups = {part.relative_to("/") for name in own for part in (Path(name), *Path(name).parents)}
    for group in groups:
        for root, limit, use, cache in VERSIONS:
            folder = CGROUPS / root / group
            with suppress(OSError, ValueError, KeyError):  # no such group, or its limit is "max"
                most, used = (int((folder / name).read_text()) for name in (limit, use))
                sizes = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                found.append(max(most - used + int(sizes[cache]), 0))
    return found
