"""Asks ten questions about a 40 MB PDF at a loopback server, with `upload_over` and without."""

import argparse
import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from benchmarks.environments import llmbridge_environment
from benchmarks.files import worker
from benchmarks.markdown import table
from benchmarks.processes import CHECKOUT, Child
from benchmarks.report import describe_machine, report_targets
from benchmarks.wires import HOST

PROVIDERS = ("anthropic", "openai-responses", "gemini")
WAYS = ("upload", "inline")
MOST_SENT = 1.01  # times the file, since the questions are sent too
MOST_TIME = 0.1
MOST_COPIES = 1


def sample(python: Path, provider: str, origin: str, way: str) -> dict[str, float]:
    command = [str(python), worker.__file__, provider, origin, way]
    done = subprocess.run(command, env=os.environ | {"no_proxy": HOST}, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"The conversation with {provider} failed ({way}).")
    figures: dict[str, float] = json.loads(done.stdout)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("--here", action="store_true", help="use this Python's llmbridge; install nothing")
    python = Path(sys.executable) if parser.parse_args().here else llmbridge_environment().python
    with closing(Child([sys.executable, "-m", "benchmarks.files.server"], CHECKOUT)) as server:
        origin = f"http://{HOST}:{int(server.read_line())}"
        cells = {(provider, way): sample(python, provider, origin, way) for provider in PROVIDERS for way in WAYS}
    rows = [
        [*cell, f"{each['sent']:.2f}", f"{each['seconds'] * 1000:,.1f} ms", f"{each['copies']:.2f}"]
        for cell, each in cells.items()
    ]
    print(f"{worker.QUESTIONS} questions about a PDF of {worker.SIZE / 1e6:.0f} MB. {describe_machine()}.\n")
    print(table(["Provider", "File", "Times sent", "CPU time of a later step", "More copies in memory"], rows, 2))
    sent, copies = (max(cells[provider, "upload"][name] for provider in PROVIDERS) for name in ("sent", "copies"))
    share = max(cells[provider, "upload"]["seconds"] / cells[provider, "inline"]["seconds"] for provider in PROVIDERS)
    targets = {
        f"the file is sent {sent:.2f} times (once)": 1 <= sent <= MOST_SENT,
        f"a later step takes {share:.3f} of the CPU time that it does inline (at most {MOST_TIME})": share <= MOST_TIME,
        f"the upload holds {copies:.2f} more copies of the file, at the peak of Python's allocations "
        f"(at most {MOST_COPIES})": copies <= MOST_COPIES,
    }
    return report_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
