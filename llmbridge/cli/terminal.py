"""What the commands share: the client that the flags name, and safe output."""

from __future__ import annotations

import argparse
import json
import logging
import os
import sys
from typing import TextIO

from ..client.client import Client
from ..values.errors import LlmError, harmless


class UsageError(Exception):
    """The command line is wrong."""


def client_for(arguments: argparse.Namespace, **more: object) -> Client:
    flags = {name: getattr(arguments, name, None) for name in ("base_url", "region", "project", "base_model")}
    return Client(getattr(arguments, "provider", None), **flags | more)  # type: ignore[arg-type]


def show(text: str, end: str = "\n") -> None:
    print(harmless(text), end=end, flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)  # ASCII, so no terminal or code page can change it


def note(text: str, end: str = "\n") -> None:
    try:
        print(harmless(text), end=end, file=sys.stderr, flush=True)
    except BrokenPipeError:  # the work and the exit status do not depend on a reader of notes
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """For a stream whose reader has left: Python would fail again on flushing it at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def report(error: LlmError) -> None:
    note(f"error: {error}\nhint: {error.hint}")


class NoteHandler(logging.Handler):
    """A logging handler that writes notes. Python's default would write what a server said as it is."""

    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))
