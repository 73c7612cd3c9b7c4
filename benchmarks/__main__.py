"""Measures llmbridge's CPU time and memory as multiples of bare httpx + json, against a loopback server."""

import argparse
import sys

from benchmarks import chart, report
from benchmarks.arguments import at_least, names_from, output_file
from benchmarks.environments import FLOOR, LLMBRIDGE, PEERS, llmbridge_environment, peer_environment
from benchmarks.sampling import measure
from benchmarks.wires import WIRES
from benchmarks.workloads import WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", type=names_from(WORKLOADS), default=list(WORKLOADS), metavar="A,B", help=", ".join(WORKLOADS))
    add("--wires", type=names_from(WIRES), default=list(WIRES), metavar="A,B", help=", ".join(WIRES))
    add("--rounds", type=at_least(1), default=15, help="the most samples of a workload (default: %(default)s)")
    add(
        "--peers",
        type=names_from(PEERS),
        nargs="?",
        const=list(PEERS),
        default=[],
        metavar="A,B",
        help=f"also install and measure all of these, or those named: {', '.join(PEERS)}",
    )
    add("--json", type=output_file, metavar="FILE", help="also write every sample and version")
    add("--chart", type=output_file, metavar="FILE.svg", help="also draw the main results")
    arguments = parser.parse_args()
    if not any(WORKLOADS[name].applies_to(wire) for name in arguments.only for wire in arguments.wires):
        parser.error("none of these workloads runs on these wires")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    environments = {LLMBRIDGE: llmbridge_environment()} | {name: peer_environment(name) for name in arguments.peers}
    pythons = {FLOOR: environments[LLMBRIDGE].python} | {name: found.python for name, found in environments.items()}
    rows = [
        row
        for wire in arguments.wires
        for row in measure(pythons, wire, arguments.only, arguments.rounds, wire == arguments.wires[0])
    ]
    workloads = [row.workload for row in rows]
    rows.sort(key=lambda row: workloads.index(row.workload))

    print(report.as_markdown(rows, environments))
    if arguments.json:
        arguments.json.write_text(report.as_json(rows, environments), encoding="utf-8")
    if arguments.chart:
        arguments.chart.write_text(chart.as_svg(rows), encoding="utf-8")
    return int(any(cell.ratio is None for row in rows for cell in row.cells.values()))


if __name__ == "__main__":
    sys.exit(main())
