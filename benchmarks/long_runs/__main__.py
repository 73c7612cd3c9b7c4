"""Measures a step of a long compacting run, of a run with deferred tools, and of a streamed run beside pydantic-ai."""

import argparse
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.arguments import at_least, names_from
from benchmarks.environments import llmbridge_environment, peer_environment
from benchmarks.processes import CHECKOUT
from benchmarks.server.process import Server
from benchmarks.wires import WIRES

MOST_FOR_A_LATE_STEP = 2
MOST_WITH_DEFERRED_TOOLS = 2
MOST_OF_PYDANTIC_AI = 0.25


def ask(python: Path, module: str, *arguments: str) -> Any:
    command = [str(python), "-W", "ignore", "-m", f"benchmarks.long_runs.{module}", *arguments]
    return json.loads(subprocess.check_output(command, cwd=CHECKOUT, env={}).splitlines()[-1])


def compacting(python: Path, rounds: int) -> bool:
    samples = [ask(python, "compacting") for _ in range(rounds)]
    print("| A compacting run | Steps 101 to 600 | Steps 2,501 to 3,000 | Ratio |\n| --- | ---: | ---: | ---: |")
    ratios = []
    for title, name, scale, unit in ("CPU for a step", "seconds", 1e6, "µs"), ("Memory added", "bytes", 1, "bytes"):
        early, late = (median(sample[name][span] for sample in samples) * scale for span in ("early", "late"))
        print(f"| {title} | {early:,.0f} {unit} | {late:,.0f} {unit} | {late / early:.2f} |")
        ratios.append(late / early)
    return max(ratios) <= MOST_FOR_A_LATE_STEP


def deferred(python: Path) -> bool:
    with closing(Server()) as server:
        figures = ask(python, "deferred", server.origin)
    print("\n| CPU | No deferred tools | 2,000 | Ratio |\n| --- | ---: | ---: | ---: |")
    for title, (none, many) in figures.items():
        print(f"| {title} | {none * 1e6:,.0f} µs | {many * 1e6:,.0f} µs | {many / none:.2f} |")
    return all(many <= MOST_WITH_DEFERRED_TOOLS * none for none, many in figures.values())


def streamed(pythons: dict[str, Path], wires: list[str], rounds: int) -> bool:
    print("\n| CPU for a step of a streamed run | llmbridge | pydantic-ai | Ratio |\n| --- | ---: | ---: | ---: |")
    ratios = []
    with closing(Server()) as server:
        for wire in wires:
            samples = [
                [ask(python, "streamed", library, wire, server.origin) for library, python in pythons.items()]
                for _ in range(rounds)
            ]
            ours, theirs = (median(column) * 1e3 for column in zip(*samples, strict=True))
            print(f"| {wire} | {ours:.1f} ms | {theirs:.1f} ms | {ours / theirs:.2f} |")
            ratios.append(ours / theirs)
    return max(ratios) <= MOST_OF_PYDANTIC_AI


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.long_runs", description=__doc__)
    parser.add_argument("--wires", type=names_from(WIRES), default=list(WIRES), metavar="A,B", help=", ".join(WIRES))
    parser.add_argument("--rounds", type=at_least(1), default=3, help="runs of each (default: %(default)s)")
    arguments = parser.parse_args()
    pythons = {"llmbridge": llmbridge_environment().python, "pydantic-ai": peer_environment("pydantic-ai").python}
    holds = [
        compacting(pythons["llmbridge"], arguments.rounds),
        deferred(pythons["llmbridge"]),
        streamed(pythons, arguments.wires, arguments.rounds),
    ]
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
