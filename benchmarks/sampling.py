"""Decides who is sampled, in what order and how often."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.environments import FLOOR, PEERS, wires_of
from benchmarks.results import Row, summarise
from benchmarks.workers import Sample, Workers, start_workers
from benchmarks.workloads import WORKLOADS

# A contender is not sampled again on a workload once it has taken this long, starting its process included.
OWN_SECONDS = 3.0
PEER_SECONDS = 0.7


def measure(pythons: dict[str, Path], wire: str, names: list[str], rounds: int, is_first_wire: bool) -> Iterator[Row]:
    contenders = [contender for contender in pythons if wire in wires_of(contender)]
    with start_workers(pythons, wire) as workers:
        for contender in contenders:
            workers.sample(contender, "small")  # compiles the bytecode that a cold start would find
        for name in names:
            workload = WORKLOADS[name]
            if workload.applies_to(wire):
                print(f"{wire}: {name}", file=sys.stderr)
                with_peers = workload.includes_peers(is_first_wire)
                entrants = [contender for contender in contenders if with_peers or contender not in PEERS]
                yield from summarise(name, wire, take_turns(workers, name, entrants, rounds))


def take_turns(workers: Workers, name: str, contenders: list[str], rounds: int) -> dict[str, list[Sample]]:
    """The floor runs in every round that anyone does, so that a change in the machine's speed reaches both."""
    samples: dict[str, list[Sample]] = {contender: [] for contender in contenders}
    spent: dict[str, float] = defaultdict(float)
    due = [contender for contender in contenders if contender != FLOOR]
    for number in range(rounds):
        for contender in [FLOOR, *due][:: -1 if number % 2 else 1]:
            start = time.monotonic()
            samples[contender].append(workers.sample(contender, name))
            spent[contender] += time.monotonic() - start
        due = [
            contender
            for contender in due
            if spent[contender] < (PEER_SECONDS if contender in PEERS else OWN_SECONDS)
            and not samples[contender][-1].failed
        ]
        if not due:
            break
    return samples
