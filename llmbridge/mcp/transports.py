"""The ways to reach an MCP server, each with what it can tell of a failure."""

from __future__ import annotations

import contextvars
import logging
import os
import re
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from threading import Event
from typing import Any

import anyio
import anyio.to_thread
import mcp
from mcp.client.streamable_http import streamable_http_client

from ..runtime.concurrency import start_thread
from ..values.errors import (
    APIConnectionError,
    AuthenticationError,
    ConfigurationError,
    LlmError,
    NotFoundError,
    PermissionDeniedError,
)
from ..values.headers import clean_headers
from .content import MAX_BYTES
from .http import HttpClient
from .redaction import Secrets
from .stdio import stdio_streams

server_log = logging.getLogger("llmbridge.mcp")

_LINES_KEPT, _LONGEST_LINE = 10, 1000
_LONGEST_READ = 1 << 16  # far more than is shown, so that the cut leaves no half of a secret in what is shown
_ERRORS_BY_STATUS = {401: AuthenticationError, 403: PermissionDeniedError, 404: NotFoundError}
_HINT_FOR_A_URL = "Check the URL, which often ends in /mcp, and the headers that the server wants."


def transport_to(target: Any, env: Mapping[str, str] | None, headers: Mapping[str, str] | None) -> Transport:
    is_command = isinstance(target, list | tuple | mcp.StdioServerParameters)
    if env and not is_command:
        raise ConfigurationError("env is for an MCP server that is given as a command; a URL takes headers")
    if headers and not isinstance(target, str):
        raise ConfigurationError("headers are for an MCP server that is given as a URL; a command takes env")
    if is_command:
        return _Command(target, env or {})
    if isinstance(target, str):
        return _Http(target.strip(), headers)
    if target is None or isinstance(target, os.PathLike | Mapping):
        raise ConfigurationError(f"an MCP server is a URL, or a command as a list; got a {type(target).__name__}")
    return Transport(target, str(getattr(target, "name", None) or type(target).__name__), Secrets())


class Transport:
    """A way to a server, which here is whatever `mcp.Client` takes as it is. `name` holds no secret."""

    def __init__(self, target: Any, name: str, secrets: Secrets) -> None:
        self.name = name
        self._target = target
        self.secrets = secrets

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        """What to give `mcp.Client`."""
        yield self._target

    def describe(self, what: str) -> str:
        return self.secrets.redact(f"the MCP server `{self.name}` {what}")

    def failure(self, cause: BaseException) -> LlmError:
        """Why it did not start."""
        what = f"did not start: {str(cause) or type(cause).__name__}"
        return APIConnectionError(self.describe(what), hint="Try the server by itself, and see what it says.")


class _Command(Transport):
    """A server that runs as a process of ours."""

    def __init__(self, target: Any, env: Mapping[str, str]) -> None:
        if not isinstance(env, Mapping) or not all(isinstance(name, str) for name in env):
            raise ConfigurationError("env must be a dict whose names and values are strings")
        for name, value in env.items():
            if not isinstance(value, str):  # the value may be a secret
                raise ConfigurationError(f"env[{name!r}] must be a string; got {type(value).__name__}")
        if not isinstance(target, mcp.StdioServerParameters):
            if not target or not all(isinstance(word, str | os.PathLike) for word in target):
                raise ConfigurationError("an MCP server's command must be a list of strings, the program first")
            program, *arguments = map(os.fspath, target)
            target = mcp.StdioServerParameters(command=os.path.expanduser(program), args=arguments)
        variables = {**(target.env or {}), **env}
        secrets = Secrets()
        for variable, value in variables.items():
            secrets.add(variable, value)
        name = secrets.add_command(target.command, target.args)
        super().__init__(target.model_copy(update={"env": variables}), name, secrets)
        self._last_lines: deque[str] = deque(maxlen=_LINES_KEPT)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        self._last_lines.clear()
        reading, writing = os.pipe()
        has_ended = Event()
        try:
            with open(writing, "w") as standard_error:
                try:
                    start_thread(lambda: self._log_lines(reading, has_ended), contextvars.Context())
                except Exception:
                    os.close(reading)
                    has_ended.set()
                    raise
                yield stdio_streams(self._target, standard_error, self._log)
        finally:
            with anyio.CancelScope(shield=True):  # its last words say why it died
                await anyio.to_thread.run_sync(has_ended.wait, 1, limiter=anyio.CapacityLimiter(1))

    def _log_lines(self, descriptor: int, has_ended: Event) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as standard_error:
            starts_a_line = True
            while piece := standard_error.readline(_LONGEST_READ):
                if starts_a_line:
                    self._last_lines.append(self._log(piece))
                starts_a_line = piece.endswith("\n")
        has_ended.set()

    def _log(self, line: str) -> str:
        shown = self.secrets.redact(line[:_LONGEST_READ].rstrip())[:_LONGEST_LINE]
        server_log.info("%s", self.secrets.redact(f"{self.name}: ") + shown)
        return shown

    def describe(self, what: str) -> str:
        written = "\n".join(self._last_lines.copy())
        return super().describe(what) + (f"; its standard error ends with:\n{written}" if written else "")

    def failure(self, cause: BaseException) -> LlmError:
        if not isinstance(cause, OSError):
            return super().failure(cause)
        hint = "Install the program, or give its whole path. Each argument is an item of its own in the list."
        return ConfigurationError(self.describe(f"cannot be run: {cause.strerror}"), hint=hint)


class _Http(Transport):
    """A server at a Streamable HTTP URL."""

    def __init__(self, url: str, headers: Mapping[str, str] | None) -> None:
        secrets = Secrets()
        if not re.match(r"https?://[^/\s]", url, re.IGNORECASE):
            start = re.split(r"[^\w.-]", url)[0]  # what follows may be a secret
            raise ConfigurationError(
                f"an MCP server's URL starts with http:// or https://; this one starts with {start[:40]!r}",
                hint='Give a command as a list, such as ["mcp-server-git", "--repository", "."].',
            )
        self._headers = {name: value for name, value in clean_headers(headers).items() if value is not None}
        for name, value in self._headers.items():
            secrets.add(name, value)
        super().__init__(url, secrets.add_url(url), secrets)
        self._http: HttpClient | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        self._http = http = HttpClient(self._headers)
        async with http:
            yield streamable_http_client(self._target, http_client=http, max_sse_event_size=MAX_BYTES)

    def failure(self, cause: BaseException) -> LlmError:
        status = self._http.status if self._http else 0
        if status < 400:
            error = super().failure(cause.__cause__ or cause)
        else:
            error = _ERRORS_BY_STATUS.get(status, APIConnectionError)(self.describe(f"refused: {cause}"))
            error.status_code = status
        error.hint = _HINT_FOR_A_URL
        return error
