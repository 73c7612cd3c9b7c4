"""One connection to an MCP server.

It lives in a task of its own, or in a thread for a sync caller. The mcp package's task groups therefore never
surround the caller's code, which they would cancel when the server fails, and whose exceptions they would wrap.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import logging
import math
import re
from collections.abc import Callable
from typing import Any

import anyio
import mcp
from anyio.from_thread import BlockingPortal

from ..runtime.concurrency import Job, Mailbox, call_soon, running_loop
from ..runtime.deadline import Deadline
from ..runtime.flow import Flow, Wait, shielded
from ..tools.context import ToolContext
from ..values.errors import APITimeoutError, ToolError
from ..values.json import Json
from .content import ANSWER_LOST, MAX_BYTES, NOT_JSON_RPC, TOO_DEEP, TOO_LARGE, answer_of
from .transports import Transport

logger = logging.getLogger("llmbridge")

_SECONDS_TO_END = 15.0  # a command is killed well within this
_CLOSED_BEFORE_CALL = "is no longer connected, so the tool was not run."
_NO_RESULT = "no result was recorded, and it may have taken effect."
_CLOSED_DURING_CALL = f"is no longer connected. For this call, {_NO_RESULT}"
# Servers use these codes for failures of their own too, so the words tell a lost answer from a refusal.
_SHARED_CODES = (mcp.types.CONNECTION_CLOSED, mcp.types.REQUEST_TIMEOUT, mcp.types.PARSE_ERROR)
_LOST_WORDS = re.compile(r"(?i)connection|sse stream|timed out|timeout|failed to parse")


class Session:
    """A connection, from the start of its server to the end."""

    def __init__(self, transport: Transport, timeout: float | None) -> None:
        self._transport = transport
        self._timeout = timeout or math.inf
        self._mailbox: Mailbox[object] = Mailbox()
        self._job = Job(self._serve_in_a_loop(), self._mailbox.put)
        self._has_started = False
        self._is_closing = False
        self._stop: Callable[[], object] = lambda: None
        self._listed: list[mcp.types.Tool] | None = None
        self._client: mcp.Client | None = None
        self._title = "The MCP server"  # for the model, from which its command or URL is kept

    def open(self) -> Flow[list[mcp.types.Tool]]:
        """The server's tools, from all pages."""
        yield self._job.start(contextvars.Context())
        self._has_started = True
        while not self._mailbox.items:
            yield self._mailbox.arrival()
        if self._listed is not None:
            return self._listed
        if self._job.error is None:
            what = f"did not answer in {self._timeout:g} s"
            raise APITimeoutError(self._transport.describe(what), hint="Raise timeout, or try the server by itself.")
        raise self._transport.failure(_cause(self._job.error))

    def close(self) -> Flow[None]:
        """Waits for the server's end even if the caller is cancelled meanwhile, so that no process outlives it."""
        self._is_closing = True
        self._stop()
        yield shielded(self._wait_for_the_end())

    def _wait_for_the_end(self) -> Flow[None]:
        wait_limit, interruption = Deadline(_SECONDS_TO_END), None
        while True:
            self._mailbox.items.clear()
            if self._job.has_ended or wait_limit.has_passed or not self._has_started:
                break
            try:
                yield self._mailbox.arrival(wait_limit.limit())
            except (asyncio.CancelledError, KeyboardInterrupt) as error:
                interruption = error
        if interruption:
            raise interruption

    def _serve_in_a_loop(self) -> Flow[None]:
        yield Wait(lambda: anyio.run(self._serve), self._serve)

    async def _serve(self) -> None:
        loop, closing = running_loop(), anyio.Event()
        with self._transport.secrets.kept_from_logs(), anyio.move_on_after(self._timeout) as starting:
            self._stop = lambda: call_soon(loop, starting.cancel if self._listed is None else closing.set)
            if self._is_closing:
                return
            async with self._transport.open() as connection, mcp.Client(connection) as client:
                client.session.validate_tool_result = _accept_result  # type: ignore[method-assign]
                listed = await _all_tools(client)
                starting.deadline = math.inf
                if client.server_info:
                    self._title += f" {self._transport.secrets.redact(client.server_info.name, only_known=True)}"
                async with BlockingPortal() as self._portal:
                    self._client, self._listed = client, listed
                    self._mailbox.put(listed)
                    try:
                        await closing.wait()
                    finally:
                        self._client = None
                        await self._portal.stop(cancel_remaining=True)

    def function(self, name: str, is_async: bool) -> Callable[..., Any]:
        """What calls the tool. Its own parameter has a name that no server's tool will have."""

        def call(_llmbridge_context: ToolContext | None = None, **arguments: Any) -> Any:
            return self._call_from_a_thread(name, arguments, _llmbridge_context)

        async def acall(_llmbridge_context: ToolContext | None = None, **arguments: Any) -> Any:
            return await self._call(name, arguments, _llmbridge_context)

        return acall if is_async else call

    def _call_from_a_thread(self, name: str, arguments: Json, context: ToolContext | None) -> Any:
        try:
            pending = self._portal.start_task_soon(self._call, name, arguments, context)
        except RuntimeError:
            raise self._lost(name, _CLOSED_BEFORE_CALL) from None
        try:
            return pending.result()
        except concurrent.futures.CancelledError:
            raise self._lost(name, _CLOSED_DURING_CALL) from None
        finally:
            pending.cancel()  # after Ctrl-C, this tells the server

    async def _call(self, name: str, arguments: Json, context: ToolContext | None) -> Any:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            if context:
                context.report({"progress": progress, "total": total, "message": message})

        if (client := self._client) is None:
            raise self._lost(name, _CLOSED_BEFORE_CALL)
        try:
            with anyio.fail_after(self._timeout):
                result = await client.call_tool(name, arguments, progress_callback=report)
            return answer_of(result)
        except ToolError as error:
            raise ToolError(self._transport.secrets.redact(str(error), only_known=True)) from None
        except TimeoutError:
            raise self._lost(name, f"timed out after {self._timeout:g} s. For this call, {_NO_RESULT}") from None
        except mcp.MCPError as error:
            raise self._failure(name, error) from None
        except OverflowError:
            raise self._unanswered(name, TOO_LARGE) from None
        except (RuntimeError, ValueError) as error:
            logger.warning("%s", self._transport.describe(f"sent a bad result for the tool {name}: {error}"))
            raise ToolError(f"{self._title} sent an unreadable result. For this call, {_NO_RESULT}") from None

    def _failure(self, name: str, error: mcp.MCPError) -> ToolError:
        said = self._transport.secrets.redact(error.message, only_known=True)
        if error.code != ANSWER_LOST and not (error.code in _SHARED_CODES and _LOST_WORDS.search(said)):
            return ToolError(f"{self._title} failed: {said}")
        if f"{MAX_BYTES} byte limit" in said:
            return self._unanswered(name, TOO_LARGE)
        if error.code == mcp.types.PARSE_ERROR:  # the parser's words quote the answer in part
            return self._unanswered(name, TOO_DEEP if "recursion limit" in said else NOT_JSON_RPC)
        if re.match(r"Connection closed|SSE stream ended|the connection failed", said):
            return self._lost(name, _CLOSED_DURING_CALL)
        return self._unanswered(name, said)

    def _unanswered(self, name: str, reason: str) -> ToolError:
        return self._lost(name, f"gave no result ({reason}). For this call, {_NO_RESULT}", f" ({reason})")

    def _lost(self, name: str, what: str, reason: str = "") -> ToolError:
        logger.warning("%s", self._transport.describe(f"gave no answer for the tool {name}{reason}"))
        return ToolError(f"{self._title} {what}")


async def _accept_result(name: str, result: mcp.types.CallToolResult) -> None:
    """A result that breaks its own schema is still the result of work that was done."""


async def _all_tools(client: mcp.Client) -> list[mcp.types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, mcp.types.Tool] = {}
    cursor: str | None = None
    followed = set()
    while cursor not in followed:  # a cursor that repeats ends the listing
        followed.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools.update((tool.name, tool) for tool in page.tools)
        cursor = page.next_cursor or None
    return list(tools.values())


def _cause(error: BaseException) -> BaseException:
    """The first exception inside nested groups."""
    inner = getattr(error, "exceptions", None)
    return _cause(inner[0]) if inner else error
