"""The servers behind `--mcp`, and the question before a tool of theirs that may write."""

from __future__ import annotations

import json
import re
import shlex
import signal
import sys
from contextlib import ExitStack
from functools import partial
from typing import Any

from ..mcp import McpServer
from ..tools.definition import Tool
from ..values.errors import ToolError
from .terminal import UsageError, note


def start_servers(targets: list[str], opened: ExitStack, asks: bool) -> list[Tool]:
    """The tools of all. One whose name an earlier server has taken gets its server's place, as in `server2_search`."""
    servers = [McpServer(_target(text), needs_approval=_may_write if asks else False) for text in targets]
    if servers:  # by default the signal would end this process alone, and leave theirs running
        usual = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        opened.callback(signal.signal, signal.SIGTERM, usual)
    tools: dict[str, Tool] = {}
    for place, server in enumerate(servers, 1):
        for tool in opened.enter_context(server).tools:
            if tool.name in tools:
                tool.name = f"server{place}_{tool.name}"
            if tool.needs_approval:
                tool.needs_approval = partial(_ask, tool.name)
            tools[tool.name] = tool
    return list(tools.values())


def _may_write(tool: Any) -> bool:
    return not (tool.annotations and tool.annotations.read_only_hint)


def _ask(name: str, arguments: dict[str, Any]) -> bool:
    """Raises ToolError for a call that is refused. The run never has to pause, as the decision is made here."""
    if sys.stdin is None or not sys.stdin.isatty():
        note(f"warning: {name} is not marked read-only, and there is no terminal to ask on; --yes allows such tools")
        raise ToolError("The call was refused, as nobody is there to approve it.")
    call = f"{name} {json.dumps(arguments, ensure_ascii=False)}"
    # A line break or an invisible character could make the call look like another.
    call = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in call)
    note(f"Run {call}? [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ToolError("The user refused the call.")
    return False


def _target(text: str) -> str | list[str]:
    if re.match(r"\s*\w+://", text):
        return text
    try:
        words = shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text)
    except ValueError as error:
        raise UsageError(f"--mcp has a command that cannot be read: {error}") from None
    if not words:
        raise UsageError("--mcp needs a command or a URL")
    return words
