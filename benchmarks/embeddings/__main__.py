"""Measures `embed` against a loopback server: its CPU time, its memory, and what sending side by side gains."""

import argparse
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from operator import truediv
from pathlib import Path
from statistics import median

from benchmarks.arguments import at_least
from benchmarks.embeddings import worker
from benchmarks.embeddings.worker import DIMENSIONS, LATENCY, MOST_TEXTS, SLOW_TEXTS
from benchmarks.environments import llmbridge_environment, peer_environment
from benchmarks.markdown import table
from benchmarks.processes import CHECKOUT, Child
from benchmarks.report import describe_machine, report_targets
from benchmarks.wires import HOST

FEW, MANY = MOST_TEXTS, 10 * MOST_TEXTS
MOST_GROWTH = 11
LARGE_JOB, MOST_MEMORY = 100_000, 1.3
SLOW_REQUESTS, LEAST_SPEEDUP = 48, 6
TITLES = {"floor": "httpx + json", "llmbridge": "llmbridge", "packed": "llmbridge, with no lists", "official": "openai"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.embeddings", description=__doc__)
    parser.add_argument("--rounds", type=at_least(1), default=7, help="samples of each cell (default: %(default)s)")
    parser.add_argument("--here", action="store_true", help="use this Python's llmbridge and openai; install nothing")
    return parser.parse_args()


def find_pythons(is_here: bool) -> dict[str, Path]:
    if is_here:
        return dict.fromkeys(TITLES, Path(sys.executable))
    own = llmbridge_environment().python
    return {"floor": own, "llmbridge": own, "packed": own, "official": peer_environment("official").python}


def sample(python: Path, contender: str, base_url: str, count: int) -> float:
    command = [str(python), "-I", worker.__file__, contender, base_url, str(count)]
    done = subprocess.run(command, env=os.environ | {"no_proxy": HOST}, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{TITLES.get(contender, contender)} failed on {count:,} texts.")
    return float(done.stdout)


def measure(pythons: dict[str, Path], base_url: str, rounds: int) -> dict[tuple[str, int], list[float]]:
    """All take their turn in each round, so that a change in the machine's speed reaches all."""
    samples: dict[tuple[str, int], list[float]] = defaultdict(list)
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for contender, python in pythons.items():
            for count in (FEW, MANY):
                samples[contender, count].append(sample(python, contender, base_url, count))
    return samples


def ratio(samples: list[float], others: list[float]) -> float:
    return median(map(truediv, samples, others))


def main() -> int:
    arguments = parse_arguments()
    pythons = find_pythons(arguments.here)
    with closing(Child([sys.executable, "-m", "benchmarks.embeddings.server"], CHECKOUT)) as server:
        origin = f"http://{HOST}:{int(server.read_line())}"
        seconds = measure(pythons, f"{origin}/v1", arguments.rounds)
        memory = sample(pythons["llmbridge"], "memory", f"{origin}/v1", LARGE_JOB)
        speedup = sample(pythons["llmbridge"], "speedup", f"{origin}/slow/v1", SLOW_REQUESTS * SLOW_TEXTS)
    growth = {name: ratio(seconds[name, MANY], seconds[name, FEW]) for name in TITLES}
    rows = [
        [title, *(f"{median(seconds[name, count]) * 1000:,.0f} ms" for count in (FEW, MANY)), f"{growth[name]:.1f}"]
        for name, title in TITLES.items()
    ]
    print(f"Client CPU time for vectors of {DIMENSIONS:,} values; median of {arguments.rounds}.", end=" ")
    print(f"{describe_machine()}.\n")
    print(table(["Client", f"{FEW:,} texts", f"{MANY:,} texts", "Growth"], rows, text_columns=1))
    share = max(ratio(seconds["llmbridge", count], seconds["official", count]) for count in (FEW, MANY))
    # The lists take a gigabyte, and a virtual machine's later pages cost more. With them, even httpx can miss.
    factor = growth["packed"]
    is_linear = factor <= MOST_GROWTH
    targets = {
        f"{share:.2f} of the official SDK's time, at the worse size (at most 1)": share <= 1,
        f"with no lists, ten times the texts take {factor:.1f} times as long (at most {MOST_GROWTH})": is_linear,
        f"{LARGE_JOB:,} vectors take {memory:.2f} times their size as float32, at the process's peak "
        f"(at most {MOST_MEMORY})": memory <= MOST_MEMORY,
        f"with {LATENCY * 1000:.0f} ms of latency, {SLOW_REQUESTS} requests of {SLOW_TEXTS} texts are {speedup:.1f} "
        f"times as fast as one after another (at least {LEAST_SPEEDUP})": speedup >= LEAST_SPEEDUP,
    }
    return report_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
