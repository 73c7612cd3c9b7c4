"""The httpx2 clients that the SDKs take, whose requests never leave the process."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx2

from ..client.streams import AsyncStream, Stream
from ..runtime.flow import AsyncDriver, Driver
from ..values.base import ANTHROPIC, CHAT
from ..values.errors import LlmError, ServerError
from .chat import PARAMETER_HEADERS, SdkCall, SdkResponse, error_response
from .router import IncomingRequest, Router

logger = logging.getLogger("llmbridge")


# With no timeout here, a request has one only if the caller gave the SDK one. Otherwise the client's own holds.
def sync_client(router: Router) -> httpx2.Client:
    return _Client(transport=_Transport(router), timeout=None, trust_env=False)


def async_client(router: Router) -> httpx2.AsyncClient:
    return _AsyncClient(transport=_Transport(router), timeout=None, trust_env=False)


class _WithoutDefaults:
    """A client with no base URL, cookies or query. Merging those into a request is a twentieth of a call."""

    headers: Any

    def build_request(self, method: str, url: httpx2.URL | str, *, timeout: Any = None, **parts: Any) -> httpx2.Request:
        request = httpx2.Request(method, url, **parts)
        for name, value in self.headers.items():
            if name in PARAMETER_HEADERS:
                request.headers.setdefault(name, value)
        if timeout is not httpx2.USE_CLIENT_DEFAULT:
            request.extensions.setdefault("timeout", httpx2.Timeout(timeout).as_dict())
        return request


class _Client(_WithoutDefaults, httpx2.Client):
    """What a sync SDK gets."""


class _AsyncClient(_WithoutDefaults, httpx2.AsyncClient):
    """What an async SDK gets."""


class _Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """The transport that hands an SDK's requests to the router.

    A stream's response waits for the first event, so that a failure until then has its own status and class.
    """

    def __init__(self, router: Router) -> None:
        self._router = router

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        incoming = _incoming(request, request.read())
        try:
            outcome = Driver(self._router.serve(incoming)).finish()
            if isinstance(outcome, SdkResponse):
                return _response(outcome)
            events: Stream[Any] = Stream(outcome.call)
            headers, opening = outcome.begin(next(events))
        except Exception as error:
            return _failure(error, incoming)
        return httpx2.Response(200, headers=headers, stream=_Body(outcome, opening, events))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        incoming = _incoming(request, await request.aread())
        try:
            outcome = await AsyncDriver(self._router.serve(incoming)).finish()
            if isinstance(outcome, SdkResponse):
                return _response(outcome)
            events: AsyncStream[Any] = AsyncStream(outcome.call)
            headers, opening = outcome.begin(await anext(events))
        except Exception as error:
            return _failure(error, incoming)
        return httpx2.Response(200, headers=headers, stream=_AsyncBody(outcome, opening, events))


class _Body(httpx2.SyncByteStream):
    """A stream's events as the body of an SDK's response."""

    def __init__(self, sdk_call: SdkCall, opening: bytes, events: Stream[Any]) -> None:
        self._sdk_call, self._opening, self._events = sdk_call, opening, events

    def __iter__(self) -> Iterator[bytes]:
        yield self._opening
        try:
            for event in self._events:
                if written := self._sdk_call.write(event):
                    yield written
        except LlmError as error:
            yield self._sdk_call.fail(error)

    def close(self) -> None:
        self._events.close()


class _AsyncBody(httpx2.AsyncByteStream):
    """The same body, for an async SDK."""

    def __init__(self, sdk_call: SdkCall, opening: bytes, events: AsyncStream[Any]) -> None:
        self._sdk_call, self._opening, self._events = sdk_call, opening, events

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._opening
        try:
            while (event := await anext(self._events, None)) is not None:
                if written := self._sdk_call.write(event):
                    yield written
        except LlmError as error:
            yield self._sdk_call.fail(error)

    async def aclose(self) -> None:
        await self._events.aclose()


def _incoming(request: httpx2.Request, content: bytes) -> IncomingRequest:
    timeout = request.extensions.get("timeout", {}).get("read")
    is_anthropic_sdk = "anthropic-version" in request.headers
    given = {name: request.headers.get(name) for name in PARAMETER_HEADERS} if is_anthropic_sdk else {}
    headers = {name: value for name, value in given.items() if value}
    return IncomingRequest(request.method, request.url.path, content, is_anthropic_sdk, timeout, headers)


def _failure(error: Exception, request: IncomingRequest) -> httpx2.Response:
    if not isinstance(error, LlmError):
        if not request.is_anthropic_sdk:
            raise error
        # That SDK takes any exception, such as a callback's, for a lost connection, and would pay for the call again.
        logger.error("a call for the anthropic package raised", exc_info=error)
        error = ServerError(f"{type(error).__name__}: {error}")
    return _response(error_response(error, ANTHROPIC if request.is_anthropic_sdk else CHAT))


def _response(answer: SdkResponse) -> httpx2.Response:
    # As a stream, since the client times a response only while it reads one.
    return httpx2.Response(answer.status, headers=answer.headers, stream=httpx2.ByteStream(answer.content))
