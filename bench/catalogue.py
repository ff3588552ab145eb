"""Every case by name, such as "thin-512-gaussian-float32", and its group."""

from collections.abc import Iterable

from bench import cpu, gpu

GROUPS = cpu.GROUPS | gpu.GROUPS
GROUP_OF = {f"{group}-{name}": group for group, cases in GROUPS.items() for name in cases}
CASES = {
    f"{group}-{name}": build for group, cases in GROUPS.items() for name, build in cases.items()
}


def chosen(starts: Iterable[str], names: Iterable[str] = CASES) -> list[str]:
    """The names that begin with one of `starts`. Raises `KeyError` for a start that none has."""
    starts, names = tuple(starts), list(names)
    for start in starts:
        if not any(name.startswith(start) for name in names):
            raise KeyError(f"no case starts with {start!r}")
    return [name for name in names if name.startswith(starts)]
