"""Measures how much of three replicas' hidden limits a job uses, when all are up and when the largest dies."""

import argparse
import json
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.bulk.__main__ import meets, python_with, verdict
from benchmarks.bulk.jobs import VARIABLES, Outcome, log_of
from benchmarks.markdown import table
from benchmarks.processes import CHECKOUT, Child
from benchmarks.report import describe_machine
from benchmarks.server.process import Server

RATES = {"headers": 5, "retry-after": 10, "silent": 20}  # how each states its limit, and its requests a second
MORTAL, SECONDS = "silent", 18
SCENARIOS = {"Steady": (0, 0.85), "The largest is dead for 6 s": (6, 0.75)}  # seconds dead, and the least share
MOST_REQUESTS = 1.2
TITLES = {"map": "llmbridge map", "router": "litellm Router", "router-retries": "litellm Router, 10 retries"}


def measure(python: Path, contender: str, seconds_dead: int) -> Outcome:
    print(f"replicas: {contender}, {seconds_dead} s dead", file=sys.stderr)
    with ExitStack() as opened:
        servers = []
        for kind, rate in RATES.items():
            arguments = [kind, str(rate), str(seconds_dead if kind == MORTAL else 0)]
            servers.append(
                opened.enter_context(closing(Server(module="benchmarks.replicas.server", arguments=arguments)))
            )
        urls = [f"{server.origin}/v1" for server in servers]
        command = [str(python), "-m", "benchmarks.replicas.worker", contender, str(SECONDS), *urls]
        line = opened.enter_context(closing(Child(command, CHECKOUT, os.environ | VARIABLES))).read_line()
        rows, answered, in_time = json.loads(line) if line else sys.exit(f"{TITLES[contender]} failed.")
        log = [entry for server in servers for entry in log_of(server)]
    # A bucket starts full, and is full again after an outage.
    allowed = sum(RATES.values()) * (SECONDS + 1) - RATES[MORTAL] * max(0, seconds_dead - 1)
    return Outcome(rows - answered, len(log) / rows, in_time / allowed, log)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replicas", description=__doc__)
    parser.add_argument("--peers", action="store_true", help="measure litellm's Router too")
    parser.add_argument("--here", action="store_true", help="use this Python's libraries; install nothing")
    arguments = parser.parse_args()
    print(f"{describe_machine()}.\n")
    lines, is_met = [], True
    for scenario, (seconds_dead, least_share) in SCENARIOS.items():
        for name in TITLES if arguments.peers else ["map"]:
            library = "llmbridge" if name == "map" else "litellm"
            outcome = measure(Path(sys.executable) if arguments.here else python_with(library), name, seconds_dead)
            is_met &= name != "map" or meets(outcome, MOST_REQUESTS, least_share)
            figures = str(outcome.failed), f"{outcome.requests_a_row:.2f}", f"{outcome.share:.0%}"
            lines.append([scenario, TITLES[name], *figures])
    print(f"Rows for {SECONDS} s, over replicas that take 5, 10 and 20 requests a second.\n")
    print(table(["Replicas", "Client", "Rows lost", "Requests a row", "Of the limits' sum"], lines, text_columns=2))
    target = f"no row lost, at most {MOST_REQUESTS} requests a row, 85% of the sum, and 75% with the outage"
    return int(not verdict(is_met, target))


if __name__ == "__main__":
    sys.exit(main())
