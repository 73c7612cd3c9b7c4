"""Runs contenders against a server, each in a process of its own."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from benchmarks.bulk.server import RATE
from benchmarks.processes import CHECKOUT, Child
from benchmarks.server.process import Server
from benchmarks.wires import HOST

VARIABLES = {
    "no_proxy": HOST,
    "TQDM_DISABLE": "1",
    "LITELLM_LOG": "ERROR",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


class Sample(NamedTuple):
    rows: int
    answered: int
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


class Outcome(NamedTuple):
    """How a job fared under a limit."""

    failed: int
    requests_a_row: float
    share: float  # of the rows that the limit allowed in the job's time
    log: list[tuple[float, int]]  # the time and the status of each request


class Worker(Child):
    def __init__(self, python: Path, contender: str, server: Server, at_once: int) -> None:
        command = [str(python), "-m", "benchmarks.bulk.worker", contender, f"{server.origin}/v1", str(at_once)]
        super().__init__(command, CHECKOUT, os.environ | VARIABLES)
        self.contender = contender
        self.read_line()

    def sample(self, rows: int) -> Sample:
        self.write_line(str(rows))
        return self.result()

    def result(self) -> Sample:
        line = self.process.stdout.readline()  # with no limit on the wait: a million rows take many minutes
        return Sample(*json.loads(line)) if line else sys.exit(f"{self.contender} failed.")

    def close(self) -> None:
        if self.contender == "dask":  # a kill would leave its workers behind
            self.process.communicate()
        super().close()


@contextmanager
def serving(limit: str) -> Iterator[Server]:
    with closing(Server(module="benchmarks.bulk.server", arguments=[limit])) as server:
        yield server


def log_of(server: Server) -> list[tuple[float, int]]:
    with closing(HTTPConnection(HOST, server.port, timeout=30)) as connection:
        connection.request("GET", "/log")
        return json.load(connection.getresponse())


def under_limit(python: Path, contender: str, limit: str, rows: int, at_once: int, processes: int = 1) -> Outcome:
    print(f"{limit}: {contender}", file=sys.stderr)
    with serving(limit) as server, ExitStack() as opened:
        workers = [opened.enter_context(closing(Worker(python, contender, server, at_once))) for _ in range(processes)]
        for worker in workers:
            worker.write_line(str(rows // processes))
        samples = [worker.result() for worker in workers]
        log = log_of(server)
    answered, sent = sum(sample.answered for sample in samples), sum(sample.rows for sample in samples)
    head_start = 0 if limit == "concurrency" else RATE  # a bucket starts full
    allowed = head_start + RATE * max(sample.seconds for sample in samples)
    return Outcome(sent - answered, len(log) / sent, answered / allowed, log)
