"""Time gpusvd beside its peers. Exits 1 if a floor or the accuracy contract is missed."""

import argparse
import json
from pathlib import Path

from bench import cpu, gpu
from bench.case import Measurement, measure
from gpusvd.cli.doctor import doctor

GROUPS = cpu.GROUPS | gpu.GROUPS
HEADING = """
| Input | Route | gpusvd | Fastest peer | Ratio | Floor | Error | Peer's error |
|-|-|-:|-|-:|-:|-:|-:|"""


def row(m: Measurement) -> str:
    times = f"{m.seconds * 1e3:,.1f} ms | {m.peer} {m.peer_seconds * 1e3:,.1f} ms"
    ratio = f"{m.ratio:.2f}×" + " (missed)" * (m.ratio < m.floor)
    errors = f"{m.error:.2g} | {m.peer_error:.2g}"
    return f"| {m.name} | {m.method} | {times} | {ratio} | {m.floor}× | {errors} |"


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", help=f"of {', '.join(GROUPS)}; default: all on the CPU"
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=3,
        help="turns for each contestant, unless a case is very short or long",
    )
    parser.add_argument("--json", type=Path, help="also write the measurements to this file")
    parser.add_argument("--shrink", type=int, default=1, help="divides the sizes, for a quick try")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"no such group: {', '.join(unknown)}")
    doctor()
    done: list[Measurement] = []
    for group in arguments.groups or cpu.GROUPS:
        print(f"\n### {group}\n{HEADING}")
        for case in GROUPS[group](arguments.shrink):
            done.append(measure(case, arguments.rounds))
            print(row(done[-1]), flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps([m._asdict() for m in done], indent=1))
    return int(not all(m.ratio >= m.floor and m.error <= 1 for m in done))


if __name__ == "__main__":
    raise SystemExit(main())
