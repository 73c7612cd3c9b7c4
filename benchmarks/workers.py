"""Runs the contenders' processes against the servers."""

import json
import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import CHECKOUT, Child
from benchmarks.server.certificate import make_tls_files
from benchmarks.server.process import Server
from benchmarks.worker import CPU_LIMIT_SECONDS
from benchmarks.workloads import COLD, WORKLOADS

OPEN_FILES_NEEDED = 4096


@dataclass
class Sample:
    seconds: float = 0  # of CPU
    megabytes: float = 0
    failed: bool = False
    stopped: bool = False  # at the CPU limit
    open_streams: int = 0  # the most at once


class Workers:
    """Every contender on one wire."""

    def __init__(self, pythons: dict[str, Path], wire: str, scratch: Path, stack: ExitStack) -> None:
        self.pythons, self.wire, self.scratch = pythons, wire, scratch
        self.warm: dict[str, Child] = {}
        tls = make_tls_files(scratch)
        self.server = stack.enter_context(closing(Server()))
        self.tls_server = stack.enter_context(closing(Server(tls.certificate, tls.key)))
        stack.callback(self.close)
        # Started from the checkout, a worker would import llmbridge from there and not from its environment.
        (scratch / "benchmarks").symlink_to(CHECKOUT / "benchmarks")
        self.variables = {  # built from nothing, so that no real key, proxy or base URL reaches a contender
            "PATH": os.defpath,
            "HOME": str(scratch),
            "PYTHONHASHSEED": "0",
            "PYTHONWARNINGS": "ignore",
            "SSL_CERT_FILE": str(tls.trust_store),
            "LITELLM_LOG": "ERROR",  # it warns once for each stream that waits for a connection
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        }

    def sample(self, contender: str, name: str) -> Sample:
        if name == COLD:
            with closing(self.start(contender, self.tls_server)) as worker:
                sample = ask(worker, name)
        else:
            sample = self.warm_sample(contender, name)
        if sample.failed:
            print(f"{contender} failed at {name} on {self.wire}", file=sys.stderr)
        return sample

    def warm_sample(self, contender: str, name: str) -> Sample:
        if contender not in self.warm:
            self.warm[contender] = self.start(contender, self.server)
        sample = ask(self.warm[contender], name)
        concurrent = WORKLOADS[name].concurrent
        if sample.failed or sample.stopped or concurrent:  # a second wave would find its connections open
            self.warm.pop(contender).close()
        if concurrent:
            sample.open_streams = self.server.count("peak")
        return sample

    def start(self, contender: str, server: Server) -> Child:
        command = [str(self.pythons[contender]), "-m", "benchmarks.worker", contender, self.wire, server.origin]
        return Child(command, self.scratch, self.variables)

    def close(self) -> None:
        for worker in self.warm.values():
            worker.close()


def ask(worker: Child, name: str) -> Sample:
    """Closes a worker that gives no answer."""
    worker.write_line(name)
    if line := worker.read_line():
        return Sample(**json.loads(line))
    worker.close()
    if worker.process.returncode == -signal.SIGPROF:
        return Sample(CPU_LIMIT_SECONDS, stopped=True)
    return Sample(failed=True)


@contextmanager
def start_workers(pythons: dict[str, Path], wire: str) -> Iterator[Workers]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, OPEN_FILES_NEEDED), hard))
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        yield Workers(pythons, wire, Path(scratch), stack)
