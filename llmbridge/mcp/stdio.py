"""An MCP server's process, and the lines of JSON that go to it and come from it.

The mcp package's own client reads a line of any length, leaves a call waiting when it cannot parse the answer, and
leaves a server's children running.
"""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import anyio
import mcp
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.os.win32.utilities import create_windows_process, terminate_windows_process_tree
from mcp.shared.message import SessionMessage

from ..values.json import TOO_MANY_VALUES, loads
from .content import ANSWER_LOST, MAX_BYTES, NOT_JSON_RPC, TOO_DEEP, TOO_LARGE, TOO_MANY

_SECONDS_TO_EXIT = 2.0
_MOST_BYTES_SKIPPED = 4 * MAX_BYTES  # a line that is longer still is taken to have no end
_EDGE = 200  # the bytes at each end of a line in which its id is looked for
_ID_FIRST = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d+)\s*,')
_ID_LAST = re.compile(rb'"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')
_FIRST_FIELD = re.compile(rb'\s*\{.*?"(result|error|method)"\s*:')
_BROKEN_PIPE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


@asynccontextmanager
async def stdio_streams(
    command: mcp.StdioServerParameters, standard_error: TextIO, log: Callable[[str], object]
) -> AsyncIterator[tuple[Any, Any]]:
    """Start the command, and give the streams that `mcp.Client` reads and writes. `log` gets lines that are not MCP."""
    process = await _start(command, standard_error)
    lines = _Lines(command.encoding, log)
    assert process.stdin and process.stdout
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_supervise, process)
            tasks.start_soon(lines.read, process.stdout)
            tasks.start_soon(lines.write, process.stdin)
            try:
                yield lines.incoming, lines.outgoing
            finally:
                tasks.cancel_scope.cancel()
    finally:
        lines.close()
        with anyio.move_on_after(_SECONDS_TO_EXIT, shield=True), suppress(*_BROKEN_PIPE):
            await process.aclose()


class _Lines:
    """Turns messages into lines and back. An answer that cannot be read fails the request that waits for it."""

    def __init__(self, encoding: str, log: Callable[[str], object]) -> None:
        self._encoding, self._log = encoding, log
        self._received, self.incoming = anyio.create_memory_object_stream[SessionMessage]()
        self.outgoing, self._to_send = anyio.create_memory_object_stream[SessionMessage]()
        self._waiting: set[Any] = set()  # the ids of requests

    def close(self) -> None:
        for stream in (self._received, self.incoming, self.outgoing, self._to_send):
            stream.close()

    async def write(self, pipe: ByteSendStream) -> None:
        with self._to_send, self._received, suppress(*_BROKEN_PIPE):
            async for each in self._to_send:
                if isinstance(message := each.message, types.JSONRPCRequest):
                    self._waiting.add(message.id)
                elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
                    self._waiting.discard((message.params or {}).get("requestId"))
                line = message.model_dump_json(by_alias=True, exclude_unset=True)
                await pipe.send(f"{line}\n".encode(self._encoding))

    async def read(self, pipe: ByteReceiveStream) -> None:
        line, skipped = bytearray(), 0
        with self._received, suppress(*_BROKEN_PIPE):
            async for chunk in pipe:
                for piece in re.findall(rb"[^\n]*\n|[^\n]+", chunk) if b"\n" in chunk else [chunk]:
                    line += piece
                    is_whole = piece.endswith(b"\n")
                    if skipped or len(line) - is_whole > MAX_BYTES:  # only its two ends are kept
                        skipped += len(piece) if skipped else len(line)
                        line = _ends(line)
                        if skipped > _MOST_BYTES_SKIPPED:
                            await self._fail(self._waiting, TOO_LARGE)
                            return
                        if is_whole or skipped - len(piece) <= MAX_BYTES:
                            await self._fail(self._answered_by(line, is_whole), TOO_LARGE)
                    elif is_whole and not line.isspace():
                        await self._take(line)
                    if is_whole:
                        line, skipped = bytearray(), 0

    async def _take(self, line: bytearray) -> None:
        text = line.decode(self._encoding, "replace")
        try:
            message = types.jsonrpc_message_adapter.validate_python(loads(text), by_name=False)
        except ValueError as error:
            self._log(text)
            if b'"jsonrpc"' in _ends(line):
                said = str(error)
                reason = TOO_DEEP if "too deeply" in said else TOO_MANY if TOO_MANY_VALUES in said else NOT_JSON_RPC
                await self._fail(self._answered_by(line, is_whole=True), reason)
            return
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            self._waiting.discard(message.id)
        await self._received.send(SessionMessage(message))

    def _answered_by(self, line: bytearray, is_whole: bool) -> set[Any]:
        """The requests that a line which cannot be parsed may answer."""
        if (field := _FIRST_FIELD.match(line[:_EDGE])) and field[1] == b"method":
            return set()
        if found := _ID_FIRST.match(line[:_EDGE]) or (is_whole and _ID_LAST.search(line[-_EDGE:])):
            return {int(found[1])} & self._waiting
        return self._waiting if is_whole or len(self._waiting) == 1 else set()

    async def _fail(self, ids: set[Any], reason: str) -> None:
        error = types.ErrorData(code=ANSWER_LOST, message=reason)
        for id in list(ids):
            self._waiting.discard(id)
            await self._received.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=id, error=error)))


def _ends(line: bytearray) -> bytearray:
    return line[:_EDGE] + line[max(_EDGE, len(line) - _EDGE) :]


async def _start(command: mcp.StdioServerParameters, standard_error: TextIO) -> Process:
    env = get_default_environment() | (command.env or {})
    if sys.platform == "win32":
        program = shutil.which(command.command) or command.command
        return await create_windows_process(program, command.args, env, standard_error, command.cwd)
    words = [command.command, *command.args]
    return await anyio.open_process(words, env=env, stderr=standard_error, cwd=command.cwd, start_new_session=True)


async def _supervise(process: Process) -> None:
    """End the server with the block, and its children with the server. A child may hold its pipes open."""
    assert process.stdin
    try:
        while process.returncode is None:  # `wait` would also wait for the pipes
            await anyio.sleep(0.25)
    finally:
        with anyio.CancelScope(shield=True):
            groups = _process_groups(process.pid)
            with anyio.move_on_after(_SECONDS_TO_EXIT):
                with suppress(*_BROKEN_PIPE):
                    await process.stdin.aclose()
                while process.returncode is None:
                    await anyio.sleep(0.01)
            await _kill(process, groups)


async def _kill(process: Process, groups: set[int]) -> None:
    if sys.platform == "win32":
        await terminate_windows_process_tree(process)
        return
    groups = {group for group in groups if _signal(group, signal.SIGTERM)}
    with anyio.move_on_after(_SECONDS_TO_EXIT):
        while groups := {group for group in groups if _signal(group, 0)}:
            await anyio.sleep(0.01)
    for group in groups:
        _signal(group, signal.SIGKILL)


def _signal(group: int, number: int) -> bool:
    """Whether the group has a member that got the signal."""
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True


def _process_groups(server: int) -> set[int]:
    """The server's group and, where /proc tells of them, the groups that its descendants have made."""
    processes = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError):
            parent, group, session = map(int, path.read_bytes().rpartition(b")")[2].split()[1:4])
            processes.append((int(path.parent.name), parent, group, session))
    family, groups = {server}, {server}
    while found := [each for each in processes if each[0] not in family and family & {each[1], each[3]}]:
        family.update(each[0] for each in found)
        groups.update(each[2] for each in found)
    return groups
