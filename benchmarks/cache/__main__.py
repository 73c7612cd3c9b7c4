"""Measures a response cache: the CPU time of a hit and of a miss, and the time and memory of a long map."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.arguments import at_least
from benchmarks.cache import worker
from benchmarks.environments import llmbridge_environment, peer_environment
from benchmarks.markdown import table
from benchmarks.report import describe_machine
from benchmarks.server.process import Server
from benchmarks.wires import HOST

MOST_FOR_A_HIT = MOST_ADDED_BY_A_MISS = 0.5  # of a live call by bare httpx
MOST_MEGABYTES = 60
MOST_GROWTH = 1.5
TITLES = {"llmbridge": "llmbridge, in a file", "litellm": "litellm, in memory"}
PEER_ROUNDS = 3  # each takes seconds
PROMPT = "@@small 1@@"  # the server's order for a short reply
VARIABLES = {"no_proxy": HOST, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cache", description=__doc__)
    add = parser.add_argument
    add("--rounds", type=at_least(1), default=21, help="samples of each kind of call (default: %(default)s)")
    add(
        "--rows",
        type=at_least(10),
        default=20_000,
        help="rows of the map; the targets are for a million (default: %(default)s)",
    )
    add("--peers", action="store_true", help="also install and measure litellm's cache, which is in memory")
    add("--here", action="store_true", help="use this Python's llmbridge, whose memory other packages may add to")
    return parser.parse_args()


def measure(python: Path, *arguments: object) -> Any:
    command = [str(python), worker.__file__, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | VARIABLES, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"Could not measure {arguments[0]} for {arguments[1]}.")
    return json.loads(done.stdout.splitlines()[-1])


def report_calls(pythons: dict[str, Path], rounds: int) -> bool:
    """Whether the targets are met."""
    lines, shares = [], {}
    for name, python in pythons.items():
        with closing(Server()) as server, TemporaryDirectory() as folder:
            count = rounds if name == "llmbridge" else min(rounds, PEER_ROUNDS)
            samples = measure(python, "calls", name, folder, f"{server.origin}/v1", PROMPT, count)
        by_round = list(zip(*(samples[kind] for kind in ("floor", "live", "miss", "hit")), strict=True))
        shares[name] = (
            statistics.median(hit / floor for floor, _, _, hit in by_round),
            statistics.median((miss - live) / floor for floor, live, miss, _ in by_round),
        )
        times = [f"{statistics.median(seconds) * 1e6:,.0f} µs" for seconds in samples.values()]
        lines.append([TITLES[name], *times, *(f"{share:.2f}" for share in shares[name])])
    head = ["Cache", "Bare httpx", "No cache", "Miss", "Hit", "Hit / httpx", "Added by a miss / httpx"]
    print(f"CPU time of a small call. {describe_machine()}.\n\n{table(head, lines, text_columns=1)}\n")
    print(f"A hit may take {MOST_FOR_A_HIT} of bare httpx's time, and a miss may add {MOST_ADDED_BY_A_MISS}.\n")
    hit, added = shares["llmbridge"]
    return bool(hit <= MOST_FOR_A_HIT and added <= MOST_ADDED_BY_A_MISS)


def report_rows(python: Path, count: int) -> bool:
    """Whether the targets are met."""
    lines, is_met = [], True
    with TemporaryDirectory() as folder:
        for kind, title in (("miss", "Written"), ("hit", "Read back")):
            found = measure(python, "rows", kind, folder, count)
            first, *_, last = found["tenths"]
            is_met &= found["megabytes"] < MOST_MEGABYTES and last <= MOST_GROWTH * first
            lines.append(
                [title, f"{sum(found['tenths']):,.1f} s", f"{last / first:.2f}", f"{found['megabytes']:.0f} MB"]
            )
    print(table([f"{count:,} rows", "CPU time", "Last tenth / first", "Peak memory"], lines, text_columns=1))
    print(f"\nMemory must stay under {MOST_MEGABYTES} MB, and the last tenth may take {MOST_GROWTH} times the first.")
    return is_met


def main() -> int:
    arguments = parse_arguments()
    pythons = {"llmbridge": Path(sys.executable) if arguments.here else llmbridge_environment().python}
    if arguments.peers:
        pythons["litellm"] = peer_environment("litellm").python
    is_met = report_calls(pythons, arguments.rounds) & report_rows(pythons["llmbridge"], arguments.rows)
    print(f"The targets are {'met' if is_met else 'missed'}.")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
