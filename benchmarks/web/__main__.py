"""Measures the CPU time of a streamed run that is encoded for a chat page, as a multiple of the same run's alone."""

import argparse
import json
import subprocess
import sys
from contextlib import closing

from benchmarks.arguments import at_least, names_from
from benchmarks.environments import llmbridge_environment
from benchmarks.markdown import table
from benchmarks.processes import CHECKOUT
from benchmarks.server.process import Server
from benchmarks.wires import WIRES

MOST = 1.3


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.web", description=__doc__)
    parser.add_argument("--wires", type=names_from(WIRES), default=list(WIRES), metavar="A,B", help=", ".join(WIRES))
    parser.add_argument("--rounds", type=at_least(1), default=25, help="runs of each (default: %(default)s)")
    arguments = parser.parse_args()
    worker = [str(llmbridge_environment().python), "-m", "benchmarks.web.worker", str(arguments.rounds)]
    with closing(Server()) as server:
        outputs = [
            subprocess.check_output([*worker, wire, server.origin], cwd=CHECKOUT, env={}) for wire in arguments.wires
        ]
    wires = [json.loads(output) for output in outputs]
    ratios = {title: list(zip(*(wire[title] for wire in wires), strict=True)) for title in wires[0]}
    rows = [[title, *(f"{min(each):.2f} to {max(each):.2f}" for each in pair)] for title, pair in ratios.items()]
    print(table(["CPU time, as a multiple of the run's alone", "`AiSdk`", "`AgUi`"], rows, 1))
    return int(any(max(each) > MOST for pair in ratios.values() for each in pair))


if __name__ == "__main__":
    sys.exit(main())
