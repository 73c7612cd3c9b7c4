"""Measures jobs of many rows against a loopback server: under limits that the client is not told, and under none."""

import argparse
import statistics
import sys
from contextlib import ExitStack, closing
from functools import cache
from operator import truediv
from pathlib import Path

from benchmarks.arguments import at_least, names_from, output_file
from benchmarks.bulk.chart import as_svg
from benchmarks.bulk.jobs import Outcome, Sample, Worker, serving, under_limit
from benchmarks.bulk.server import LIMITS, NO_LIMIT, RATE
from benchmarks.bulk.worker import DASK_WORKERS
from benchmarks.environments import PEERS, cached_environment, llmbridge_environment, peer_environment
from benchmarks.markdown import table
from benchmarks.processes import CHECKOUT
from benchmarks.report import describe_machine

TITLES = {
    "floor": "httpx + json",
    "pool": "httpx + json in threads",
    "map": "llmbridge map",
    "amap": "llmbridge amap",
    "threads": "llmbridge threads",
    "gather": "llmbridge gather",
    "dask": "llmbridge on Dask",
    "official": "openai",
    "litellm": "litellm",
}
AT_ONCE = 64
PEERS_AT_ONCE = 20  # under a limit, as a careful user would set it: more would lose more rows
WARM_UP_ROWS, CPU_ROWS, FEW_ROWS = 200, 5000, 10_000
MOST_CPU, MOST_OF_A_POOL, MOST_GROWTH = 1.15, 1.1, 1.1


class Suite:
    """Each part prints its table, and gives whether its target is met."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.peers = ["official", "litellm"] if arguments.peers else []

    def python(self, contender: str) -> Path:
        if self.arguments.here:
            return Path(sys.executable)
        return python_with(contender if contender in (*PEERS, "dask") else "llmbridge")

    def limits(self) -> bool:
        own, rows = ["map", "threads", "gather"], self.arguments.rows
        outcomes = {
            limit: {
                name: under_limit(self.python(name), name, limit, rows, AT_ONCE if name in own else PEERS_AT_ONCE)
                for name in own + self.peers
            }
            for limit in self.arguments.limits
        }
        show_outcomes(f"{rows:,} rows from one process, under a limit of {RATE} rows a second", outcomes)
        if self.arguments.chart:
            drawn = ["map", *self.peers]
            lines = {limit: {TITLES[name]: line[name] for name in drawn} for limit, line in outcomes.items()}
            self.arguments.chart.write_text(as_svg(lines), "utf-8")
        is_met = all(
            meets(line[name], 1.1, 0.8 if limit == "concurrency" else 0.9)
            for limit, line in outcomes.items()
            for name in own
        )
        target = "no row lost, at most 1.1 requests a row, 90% of a limit on rate and 80% of one on concurrency"
        return verdict(is_met, target)

    def dask(self) -> bool:
        """The process that got least finishes alone, and those few seconds would decide a job of twenty."""
        rows, outcomes = DASK_WORKERS * self.arguments.rows, {}
        for limit in self.arguments.limits:
            outcomes[limit] = {"dask": under_limit(self.python("dask"), "dask", limit, rows, AT_ONCE)}
            for name in self.peers:
                at_once = PEERS_AT_ONCE // DASK_WORKERS
                outcomes[limit][name] = under_limit(self.python(name), name, limit, rows, at_once, DASK_WORKERS)
        show_outcomes(f"{rows:,} rows from {DASK_WORKERS} processes that share the limit", outcomes)
        is_met = all(meets(line["dask"], 1.2, 0.85) for line in outcomes.values())
        return verdict(is_met, "no row lost, at most 1.2 requests a row, 85% of the limit")

    def cpu(self) -> bool:
        """All take their turn in each round, so that a change in the machine's speed reaches all."""
        seconds: dict[str, list[float]] = {name: [] for name in ["floor", "amap", "pool", "map", *self.peers]}
        with serving(NO_LIMIT) as server, ExitStack() as opened:
            workers = [
                opened.enter_context(closing(Worker(self.python(name), name, server, AT_ONCE))) for name in seconds
            ]
            for worker in workers:
                complete(worker, WARM_UP_ROWS)
            for number in range(self.arguments.rounds):
                print(f"cpu: round {number + 1} of {self.arguments.rounds}", file=sys.stderr)
                for worker in workers:
                    rows = CPU_ROWS // 10 if worker.contender in self.peers else CPU_ROWS
                    seconds[worker.contender].append(complete(worker, rows).cpu_seconds / rows)
        medians = {name: statistics.median(samples) for name, samples in seconds.items()}
        ratios = {name: statistics.median(map(truediv, seconds[name], seconds["floor"])) for name in seconds}
        lines = [[TITLES[name], f"{medians[name] * 1e6:,.0f} µs", f"{ratios[name]:.2f}"] for name in medians]
        print(f"Client CPU time with no limit met, {AT_ONCE} rows at once; median of {self.arguments.rounds}.\n")
        print(table(["Client", "A row", "Ratio"], lines, text_columns=1))
        of_pool = statistics.median(map(truediv, seconds["map"], seconds["pool"]))
        target = f"amap takes at most {MOST_CPU} of httpx + json, and map {MOST_OF_A_POOL} of it in threads"
        return verdict(ratios["amap"] <= MOST_CPU and of_pool <= MOST_OF_A_POOL, f"{target} ({of_pool:.2f})")

    def memory(self) -> bool:
        many = 1_000_000 if self.arguments.million else 100_000
        cases = [("map", FEW_ROWS), ("map", many), *((name, FEW_ROWS) for name in self.peers)]
        peaks = {}
        with serving(NO_LIMIT) as server:
            for name, rows in cases:
                print(f"memory: {name}, {rows:,} rows", file=sys.stderr)
                with closing(Worker(self.python(name), name, server, AT_ONCE)) as worker:
                    peaks[name, rows] = complete(worker, rows).peak_megabytes
        lines = [[TITLES[name], f"{rows:,}", f"{peak:.1f} MB"] for (name, rows), peak in peaks.items()]
        print("Peak memory of the process, with rows from a generator.\n")
        print(table(["Client", "Rows", "Memory"], lines, text_columns=1))
        growth = peaks["map", many] / peaks["map", FEW_ROWS]
        return verdict(
            growth <= MOST_GROWTH, f"{many:,} rows take at most {MOST_GROWTH} of {FEW_ROWS:,} ({growth:.2f})"
        )


PARTS = {part.__name__: part for part in (Suite.limits, Suite.dask, Suite.cpu, Suite.memory)}


@cache
def python_with(library: str) -> Path:
    if library == "dask":  # a worker runs in the checkout, and so imports today's llmbridge
        return cached_environment("dask", (str(CHECKOUT), "dask[distributed]")).python
    return (peer_environment(library) if library in PEERS else llmbridge_environment()).python


def complete(worker: Worker, rows: int) -> Sample:
    sample = worker.sample(rows)
    if sample.answered < rows:
        sys.exit(f"{TITLES[worker.contender]} answered {sample.answered:,} of {rows:,} rows, with no limit.")
    return sample


def meets(outcome: Outcome, most_requests: float, least_share: float) -> bool:
    return not outcome.failed and outcome.requests_a_row <= most_requests and outcome.share >= least_share


def show_outcomes(title: str, outcomes: dict[str, dict[str, Outcome]]) -> None:
    lines = [
        [LIMITS[limit], TITLES[name], str(outcome.failed), f"{outcome.requests_a_row:.2f}", f"{outcome.share:.0%}"]
        for limit, line in outcomes.items()
        for name, outcome in line.items()
    ]
    print(f"{title}.\n")
    print(table(["Limit", "Client", "Rows lost", "Requests a row", "Of the limit"], lines, text_columns=2))


def verdict(is_met: bool, target: str) -> bool:
    print(f"\nThe target is {'met' if is_met else 'missed'}: {target}.\n", flush=True)
    return is_met


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bulk", description=__doc__)
    option = parser.add_argument
    option("--parts", type=names_from(PARTS), default=list(PARTS), help=f"some of {','.join(PARTS)}")
    option("--limits", type=names_from(LIMITS), default=list(LIMITS), help=f"some of {','.join(LIMITS)}")
    option("--peers", action="store_true", help="measure the official SDK and litellm too")
    option(
        "--rows",
        type=at_least(DASK_WORKERS),
        default=1000,
        help="for each process under a limit (default: %(default)s)",
    )
    option("--rounds", type=at_least(1), default=9, help="samples of CPU time (default: %(default)s)")
    option("--million", action="store_true", help="measure memory at 1,000,000 rows, not 100,000")
    option("--chart", type=output_file, metavar="FILE", help="draw requests and 429s over time, as an SVG")
    option("--here", action="store_true", help="use this Python's libraries; install nothing")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    print(f"{describe_machine()}.\n")
    suite = Suite(arguments)
    verdicts = [PARTS[name](suite) for name in arguments.parts]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
