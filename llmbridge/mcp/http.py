"""The HTTP client under a Streamable HTTP connection."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

import anyio
import httpx2

from ..values.json import has_too_many_values
from .content import ANSWER_LOST, MAX_BYTES, TOO_LARGE, TOO_MANY

_SESSION = "mcp-session-id"
_SECONDS_TO_RENEW = 30
_INVALID_REQUEST = -32600  # JSON-RPC's code
# The protocol says 404 for a session that is gone, and many servers answer 400 with such words.
_NO_SESSION = re.compile(rb"(?i)(no valid|invalid|unknown) session|session (id )?(not found|expired)|not initialized")
_EVENTS, _JSON = "text/event-stream", "application/json"


class HttpClient(httpx2.AsyncClient):
    """A client that limits an answer's size, renews an expired session, and turns a lost answer into a JSON-RPC error.

    Attributes:
        status: The status of the last POST, which the mcp package's errors leave out.
    """

    def __init__(self, headers: dict[str, str]) -> None:
        super().__init__(headers=headers, timeout=None)  # the session times each request
        self.status = 0
        self._handshake: dict[str, httpx2.Request] = {}
        self._renewed: str | None = None  # the id that stands in for the one that the mcp package knows
        self._renewing = anyio.Lock()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(self._in_session(request), **options)
        message = json.loads(request.content)
        if message.get("method") in ("initialize", "notifications/initialized"):
            self._handshake[message["method"]] = request
        try:
            session = self._renewed
            response = await self._post(self._in_session(request))
            # The server refused the request unread, so to send it again cannot run a tool twice.
            if _has_expired(response) and await self._renew(session):
                response = await self._post(self._in_session(request))
        except httpx2.RequestError as error:
            self.status = 0
            return _error(request, ANSWER_LOST, f"the connection failed: {str(error) or type(error).__name__}")
        return _checked(response) if "id" in message and "method" in message else response

    def _in_session(self, request: httpx2.Request) -> httpx2.Request:
        if self._renewed is not None and _SESSION in request.headers:
            _set_session(request, self._renewed)
        return request

    async def _post(self, request: httpx2.Request) -> httpx2.Response:
        """The response, read whole unless it is a redirect or a stream of events."""
        response = await super().send(request, stream=True)
        self.status = status = response.status_code
        if response.has_redirect_location:
            return response
        headers = response.headers.copy()
        if "content-encoding" in headers:  # what is passed on is decoded
            del headers["content-encoding"]
        if response.is_success and _media_type(response) == _EVENTS:
            return httpx2.Response(status, headers=headers, stream=_Events(response), request=request)
        content = bytearray()
        async with aclosing(response), aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                content += chunk
                if len(content) > MAX_BYTES:
                    return _error(request, ANSWER_LOST, TOO_LARGE)
        if has_too_many_values(content):
            return _error(request, ANSWER_LOST, TOO_MANY)
        return httpx2.Response(status, headers=headers, content=bytes(content), request=request)

    async def _renew(self, expired: str | None) -> bool:
        """Repeat the handshake, once for all the requests that met the same expired session."""
        async with self._renewing:
            if self._renewed == expired and len(self._handshake) == 2:
                with anyio.move_on_after(_SECONDS_TO_RENEW):
                    await self._repeat_handshake(*self._handshake.values())
        return self._renewed != expired

    async def _repeat_handshake(self, initialize: httpx2.Request, initialized: httpx2.Request) -> None:
        async with aclosing(await self._post(initialize)) as response, aclosing(response.aiter_bytes()) as chunks:
            if not response.is_success:
                return
            async for chunk in chunks:  # a stream may stay open after its answer
                if b'"result"' in chunk:
                    break
        _set_session(initialized, session := response.headers.get(_SESSION, ""))
        await (await self._post(initialized)).aclose()
        self._renewed = session


class _Events(httpx2.AsyncByteStream):
    """A stream of events that breaks off at a line with too many values. The mcp package limits an event's size."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
        self._chunks = response.aiter_bytes()
        self._line = bytearray()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        chunk = await anext(self._chunks)
        start, *later_lines = chunk.splitlines(keepends=True) or [b""]
        self._line += start
        if start.endswith((b"\n", b"\r")):
            if has_too_many_values(self._line):
                raise httpx2.SSEError(TOO_MANY)
            self._line = bytearray(b"".join(line for line in later_lines if not line.endswith((b"\n", b"\r"))))
        return chunk

    async def aclose(self) -> None:
        await self._chunks.aclose()
        await self._response.aclose()


def _set_session(request: httpx2.Request, session: str) -> None:
    request.headers[_SESSION] = session
    if not session:  # the server keeps no sessions any more
        del request.headers[_SESSION]


def _has_expired(response: httpx2.Response) -> bool:
    status = response.status_code
    is_unknown = status == 404 or (status == 400 and bool(_NO_SESSION.search(response.content[:1000])))
    return is_unknown and _SESSION in response.request.headers


def _checked(response: httpx2.Response) -> httpx2.Response:
    """The response to a request, or an error in its place that says whether the tool may have run."""
    status, kind = response.status_code, _media_type(response)
    if response.has_redirect_location or (status != 202 and response.is_success and kind in (_JSON, _EVENTS)):
        return response
    try:
        said = f"HTTP {status}: {json.loads(response.content[:10_000])['error']['message']}"
    except (ValueError, RecursionError, LookupError, TypeError, httpx2.ResponseNotRead):
        said = f"HTTP {status} with no answer in it"
    else:
        if status < 500 and b'"jsonrpc"' in response.content:
            return response
    is_refused = response.is_client_error and status not in (408, 499)
    return _error(response.request, _INVALID_REQUEST if is_refused else ANSWER_LOST, said)


def _media_type(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def _error(request: httpx2.Request, code: int, message: str) -> httpx2.Response:
    """The mcp package gives the error in a response of status 400 to whoever waits for the request."""
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
    return httpx2.Response(400, json=body, request=request)
