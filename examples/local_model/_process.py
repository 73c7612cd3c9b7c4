"""Run a server process for the length of a `with` block."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from ._cache import cache_root
from ._errors import LocalModelError

HOST = "127.0.0.1"
_START_SECONDS = 120
_SUPERVISOR = Path(__file__).with_name("_supervisor.py")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def server_environment(**settings: str) -> dict[str, str]:
    """Our environment, without the settings that the user keeps for an Ollama or llama.cpp of their own."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OLLAMA_", "LLAMA_"))}
    return inherited | settings


def failure(problem: str, output: str) -> LocalModelError:
    last_lines = "\n".join(f"  {line}" for line in output.splitlines()[-12:])
    return LocalModelError(
        f"{problem}. Its last output:\n{last_lines}\n"
        f"Run this again. If it still fails, delete {cache_root()} to get a fresh download."
    )


@contextmanager
def serving(command: Sequence[str | Path], env: Mapping[str, str], port: int, health_path: str) -> Iterator[None]:
    """Enter once `health_path` answers; on leaving, stop the server and its children."""
    name = Path(command[0]).name
    with tempfile.TemporaryFile() as log:
        supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", _SUPERVISOR, *command],
            env=env,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            bufsize=0,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_ready(port, health_path):
                exited = supervisor.poll() is not None
                if exited or time.monotonic() > deadline:
                    problem = "stopped while starting" if exited else f"was not ready after {_START_SECONDS} seconds"
                    log.seek(0)
                    raise failure(f"{name} {problem}", log.read().decode(errors="replace"))
                time.sleep(0.05)
            yield
        finally:
            # Closing the pipe would not do: a child that the caller forked may hold it open.
            supervisor.communicate(b"\n")


def _is_ready(port: int, path: str) -> bool:
    # Unlike urllib and httpx, http.client never looks at proxy variables.
    with closing(HTTPConnection(HOST, port, timeout=2)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
