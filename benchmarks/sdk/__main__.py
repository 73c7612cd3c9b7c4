"""Measures the CPU time of the openai package through llmbridge.sdk, as a multiple of that package alone."""

import argparse
import sys
from pathlib import Path

from benchmarks.arguments import at_least, names_from
from benchmarks.environments import FLOOR, Environment, cache_folder, describe, install, python_in
from benchmarks.markdown import table
from benchmarks.processes import CHECKOUT
from benchmarks.results import Cell, Row, format_ratio, summarise
from benchmarks.wires import WIRES
from benchmarks.workers import Sample, start_workers

ALONE, BRIDGED, PROXIED = "openai-alone", "openai-llmbridge", "openai-litellm-proxy"
TITLES = {FLOOR: "openai alone", BRIDGED: "Through llmbridge", PROXIED: "Through litellm's proxy"}
TARGET = 1.5
WORKLOADS = ("small", "agent", "text", "tool")
JUDGED = ("small", "text")  # a call and a streamed chunk
PROXY_ROUNDS = 3  # each takes seconds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sdk", description=__doc__)
    add = parser.add_argument
    add("--only", type=names_from(WORKLOADS), default=list(WORKLOADS), metavar="A,B", help=", ".join(WORKLOADS))
    add(
        "--wires",
        type=names_from(WIRES),
        default=list(WIRES),
        metavar="A,B",
        help="the provider's: " + ", ".join(WIRES),
    )
    add("--rounds", type=at_least(1), default=21, help="samples of a workload (default: %(default)s)")
    add("--peers", action="store_true", help="also install and measure litellm's proxy")
    return parser.parse_args()


def environment(name: str, *requirements: str) -> Environment:
    """The checkout is installed anew each time. Anything else is installed once."""
    folder = cache_folder() / name
    receipt = folder / "requirements.txt"
    if str(CHECKOUT) in requirements or not (python_in(folder).exists() and receipt.exists()):
        install(folder, list(requirements))
        receipt.write_text("\n".join(requirements))
    return describe(folder, requirements)


def measure(pythons: dict[str, Path], wire: str, names: list[str], rounds: int) -> list[Row]:
    rows: list[Row] = []
    with start_workers(pythons, wire) as workers:
        for name in names:
            if (name, wire) == ("tool", "gemini"):  # Gemini sends a call whole
                continue
            print(f"{wire}: {name}", file=sys.stderr)
            samples: dict[str, list[Sample]] = {contender: [] for contender in pythons}
            for number in range(rounds):
                due = [contender for contender in pythons if contender != PROXIED or number < PROXY_ROUNDS]
                for contender in due[:: -1 if number % 2 else 1]:
                    samples[contender].append(workers.sample(contender, name))
            rows += summarise(name, wire, {FLOOR: samples.pop(ALONE), **samples})
    return rows


def shown(contender: str, cell: Cell, unit: str) -> str:
    if cell.ratio is None:
        return "failed"
    return f"{cell.value:,.0f} {unit}" if contender == FLOOR else format_ratio(cell.ratio, cell.at_least)


def main() -> int:
    arguments = parse_arguments()
    ours = environment("llmbridge-sdk", str(CHECKOUT), "openai")
    pythons, versions = {ALONE: ours.python, BRIDGED: ours.python}, f"openai {ours.versions['openai']}"
    if arguments.peers:
        theirs = environment("litellm-proxy", "litellm[proxy]")
        pythons[PROXIED] = theirs.python
        versions += f"; litellm {theirs.versions['litellm']}, with openai {theirs.versions['openai']}"
    rows = [row for wire in arguments.wires for row in measure(pythons, wire, arguments.only, arguments.rounds)]
    if not rows:
        sys.exit("None of these workloads runs on these wires.")
    rows.sort(key=lambda row: WORKLOADS.index(row.workload))

    head = ["Workload", "Provider's wire", *(TITLES[contender] for contender in rows[0].cells)]
    lines = [[row.title, row.wire, *(shown(*each, row.unit) for each in row.cells.items())] for row in rows]
    print(f"{table(head, lines, 2)}\n\nCPU time, as multiples of the openai package alone. {versions}.")
    judged = [row.cells[BRIDGED].ratio or 0 for row in rows if row.workload in JUDGED]
    if judged:
        print(f"A call and a chunk may cost {TARGET} times as much; the most here is {max(judged):.2f}.")
    has_failed = any(cell.ratio is None for row in rows for cell in row.cells.values())
    return int(has_failed or max(judged, default=0) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
