"""One HTTP exchange: sent, read into a reader, and released. A network failure becomes an LlmError."""

from __future__ import annotations

import contextlib
import socket
import ssl
import zlib
from collections.abc import Awaitable, Iterator, Mapping
from itertools import chain
from typing import Protocol
from urllib.request import proxy_bypass

import httpx

from ...values.errors import (
    DESCRIPTORS_HINT,
    NO_DESCRIPTOR,
    APIConnectionError,
    APITimeoutError,
    LlmError,
    ProtocolError,
    StreamInterruptedError,
)
from ...values.events import Event
from ..concurrency import await_by_deadline, no_thread, running_loop
from ..deadline import Deadline, deadline_passed
from ..flow import Flow, PendingEvents, Wait, without_events
from .connection import DESCRIPTORS, Connection
from .pool import Pool, aclose_all, idle_transports, proxy_for
from .request import HttpRequest

_LINGER_SECONDS = 0.25
_LINGER_READS = 4
_INFLATED_PIECE = 1 << 16
_GZIP_START = b"\x1f"
_NETWORK_ERRORS = (httpx.HTTPError, httpx.InvalidURL, httpx.StreamError, OSError, UnicodeError)

_PROXY_HINT = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or list this host in NO_PROXY."
_CERTIFICATE_HINT = "If a proxy or a private server has its own authority, point SSL_CERT_FILE at its certificate."
_HANDSHAKE_HINT = "Check whether base_url should begin with http:// and not https://."
_DNS_HINT = "Check the host name in base_url, and this machine's DNS and network."
_MAX_CAUSES = 8


class Reader(Protocol):
    """What makes sense of a response."""

    status: int | None
    is_streaming: bool
    is_done: bool  # all that matters has come, though the body may not have ended

    def start(self, status: int, headers: Mapping[str, str]) -> None: ...

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """The chunk's events."""

    def last_events(self) -> Iterator[Event]:
        """What was left of a stream when its body ended."""

    def refusal(self) -> LlmError | None:
        """The error that the status and the body so far stand for, if the status is one."""


def exchange(pool: Pool, request: HttpRequest, reader: Reader, deadline: Deadline) -> Flow[None]:
    """Feed the response to `reader`, and pass on its events. A network failure is raised as an LlmError."""
    connection = Connection(pool, request.for_httpx(deadline), deadline)
    try:
        failure = yield from _read(connection, reader, deadline)
    except GeneratorExit:  # collected unfinished, so nothing can be waited for
        connection.close()
        raise
    except BaseException:
        yield Wait(connection.close, connection.aclose)
        raise
    yield Wait(connection.close, connection.aclose)
    if failure is not None:
        raise reader.refusal() or _as_llm_error(failure, request.url, reader, deadline)
    if reader.is_streaming and not reader.is_done:
        yield reader.last_events()


def _read(connection: Connection, reader: Reader, deadline: Deadline) -> Flow[Exception | None]:
    """Gives the network's failure, if there was one."""
    try:
        response = yield from _open(connection)
        headers = dict(response.headers.items())  # a lookup in httpx's own is slow
        reader.start(response.status_code, headers)
        is_compressed = headers.get("content-encoding") in ("gzip", "deflate")
        body = _Body(connection, reader, deadline, must_inflate=is_compressed and not response.is_stream_consumed)
        if response.status_code < 300:
            yield from body.flow()  # a stream's `with` block begins here
        else:
            yield without_events(body.flow())
    except httpx.HTTPStatusError as error:  # from a hook on the caller's client
        reader.start(error.response.status_code, error.response.headers)
        return error
    except _NETWORK_ERRORS as error:
        return error
    return None


def _open(connection: Connection) -> Flow[httpx.Response]:
    wait_limit = None
    while True:
        releases = DESCRIPTORS.releases
        try:
            response: httpx.Response = yield Wait(connection.open, connection.aopen)
            return response
        except RuntimeError as error:
            if "can't start new thread" in str(error):  # an event loop looks names up in a thread
                raise no_thread() from None
            raise
        except (httpx.ConnectError, OSError) as error:
            if not _lacks_descriptor(error):
                raise
            wait_limit = wait_limit or Deadline(connection.pool_timeout)
            has_closed_some = yield Wait(_close_idle, _aclose_idle)
            if not (has_closed_some or (yield from DESCRIPTORS.wait(connection, releases, wait_limit))):
                raise


def _close_idle() -> bool:
    transports = idle_transports(None)
    for transport in transports:
        transport.close()
    return bool(transports)


async def _aclose_idle() -> bool:
    transports = idle_transports(running_loop())
    await aclose_all(transports)
    return _close_idle() or bool(transports)


def _as_llm_error(failure: Exception, url: httpx.URL, reader: Reader, deadline: Deadline) -> LlmError:
    if deadline.has_passed:
        return deadline_passed()
    if reader.status is None:
        return _explain_no_response(failure, url)
    return _explain_broken_reply(failure, url, reader.is_streaming)


class _Inflater:
    """Decompresses a body in small pieces, so that the size limits and the deadline are checked between them."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)
        self._has_trailer = False  # bytes that are no gzip follow the last member, and are ignored

    def pieces(self, chunk: bytes) -> Iterator[bytes]:
        """A piece may be empty."""
        try:
            for start in range(0, len(chunk) or 1, _INFLATED_PIECE):  # zlib copies all the input that it leaves
                yield from self._inflate(chunk[start : start + _INFLATED_PIECE])
        except zlib.error as error:
            raise ProtocolError(f"the body is not the compressed data that it claims to be: {error}") from None

    def _inflate(self, data: bytes) -> Iterator[bytes]:
        while True:
            if self._zlib.eof:  # a gzip body may have many members, with zeros between them
                data = data.lstrip(b"\0")
                self._has_trailer |= not _GZIP_START.startswith(data[:1])
                if self._has_trailer or not data:
                    yield b""
                    return
                self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 16)
            piece = self._zlib.decompress(data, _INFLATED_PIECE)
            yield piece
            data = self._zlib.unused_data if self._zlib.eof else self._zlib.unconsumed_tail
            if not data and len(piece) < _INFLATED_PIECE:
                return


class _Body(PendingEvents):
    """Feeds chunks to a reader as its events are taken. That is outside the flow, so a failure is kept for it."""

    def __init__(self, connection: Connection, reader: Reader, deadline: Deadline, must_inflate: bool) -> None:
        self._connection = connection
        self._reader = reader
        self._deadline = deadline
        self._failure: BaseException | None = None
        self.is_open = True
        self._inflater = _Inflater() if must_inflate else None
        self._pieces: Iterator[bytes] | None = None  # what is left of the latest chunk, in async code

    def flow(self) -> Flow[None]:
        try:
            yield self
        finally:
            self.is_open = False
        if self._failure is not None:
            raise self._failure
        if self._reader.is_done and not self._connection.has_ended:
            yield from self._linger()

    def __iter__(self) -> Iterator[Event]:
        reader, deadline = self._reader, self._deadline
        feed, chunks = reader.feed, self._connection.chunks
        if self._inflater:
            chunks = chain.from_iterable(map(self._inflater.pieces, chunks))
        try:
            for chunk in chunks:
                yield from feed(chunk)
                if reader.is_done or not self.is_open:
                    return
                if deadline.is_set and deadline.seconds_left <= 0:
                    raise TimeoutError
            self._connection.has_ended = True
        except GeneratorExit:
            raise
        except BaseException as error:
            self._failure = error

    async def read(self) -> Iterator[Event]:
        try:
            if not self._reader.is_done:
                pending = self._next_piece(self._inflater) if self._inflater else anext(self._connection.async_chunks)
                chunk = await (self._by_deadline(pending) if self._deadline.is_set else pending)
                return self._reader.feed(chunk)
        except StopAsyncIteration:
            self._connection.has_ended = True
        except BaseException as error:
            self._failure = error
        self.is_open = False
        return iter(())

    async def _by_deadline(self, pending: Awaitable[bytes]) -> bytes:
        chunk = await await_by_deadline(pending, self._deadline)
        if self._deadline.seconds_left <= 0:  # chunks that are always ready would never be cancelled
            raise TimeoutError
        return chunk

    async def _next_piece(self, inflater: _Inflater) -> bytes:
        if self._pieces and (piece := next(self._pieces, None)) is not None:
            import anyio.lowlevel

            await anyio.lowlevel.checkpoint()  # one chunk must not keep the event loop from its other tasks
            return piece
        self._pieces = inflater.pieces(await anext(self._connection.async_chunks))
        return next(self._pieces)

    def _linger(self) -> Flow[None]:
        """The reply is whole. Wait a moment for the body's end, which lets the connection be used again."""
        connection = self._connection
        if not connection.limit_reads(Deadline(_LINGER_SECONDS)):
            return
        with contextlib.suppress(*_NETWORK_ERRORS):
            for _ in range(_LINGER_READS):
                if (yield Wait(connection.read, connection.aread)) is None:
                    connection.has_ended = True
                    return


def _explain_no_response(error: Exception, url: httpx.URL) -> LlmError:
    """A failure before any response."""
    host, causes = url.netloc.decode(), _Causes(error)
    if isinstance(error, httpx.DecodingError):  # a hook on the caller's client read the body
        return _explain_broken_reply(error, url, is_streaming=False)
    if causes.show_no_descriptor():
        message = f"no file descriptor is free to connect to {host}"
        return APIConnectionError(message, code="descriptors", hint=DESCRIPTORS_HINT)
    is_connecting = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
    is_timeout = isinstance(error, httpx.TimeoutException | TimeoutError)
    if is_timeout and not is_connecting:
        return APITimeoutError(f"{host} did not answer in time")
    if causes.include(ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY" in causes.detail:
        message = f"the TLS certificate of {host} is not trusted: {causes.detail}"
        return APIConnectionError(message, retryable=False, code="certificate", hint=_CERTIFICATE_HINT)
    if is_connecting and not is_timeout and causes.include(ssl.SSLError):
        message = f"the TLS handshake with {host} failed: {causes.detail}"
        return APIConnectionError(message, code="tls", hint=_HANDSHAKE_HINT)
    kind = APITimeoutError if is_timeout else APIConnectionError
    is_proxied = proxy_for(url) and not proxy_bypass(host)
    if isinstance(error, httpx.ProxyError) or (is_connecting and is_proxied):
        return kind(f"the proxy did not connect us to {host}: {causes.detail}", code="proxy", hint=_PROXY_HINT)
    if causes.include(socket.gaierror, UnicodeError):
        return APIConnectionError(f"the name lookup for {url.host} failed: {causes.detail}", code="dns", hint=_DNS_HINT)
    if is_connecting:
        return kind(f"the connection to {host} failed: {causes.detail}", code="connect", hint=APIConnectionError.hint)
    return APIConnectionError(f"the connection to {host} broke before any reply: {causes.detail}")


def _explain_broken_reply(error: Exception, url: httpx.URL, is_streaming: bool) -> LlmError:
    """A failure while the body was being read."""
    host, detail = url.netloc.decode(), _Causes(error).detail
    if isinstance(error, httpx.DecodingError):
        return ProtocolError(f"the body from {host} cannot be decoded: {detail}")
    if isinstance(error, httpx.TimeoutException | TimeoutError):
        return APITimeoutError(f"{host} fell silent in the middle of its reply")
    kind = StreamInterruptedError if is_streaming else APIConnectionError
    return kind(f"the connection to {host} broke in the middle of the reply: {detail}")


def _lacks_descriptor(error: Exception) -> bool:
    """Whether a connection failed because no file can be opened. A name lookup does not say so, hence the probe."""
    if _Causes(error).show_no_descriptor():
        return True
    try:
        socket.socket().close()
    except OSError as probe:
        return probe.errno in NO_DESCRIPTOR
    return False


class _Causes:
    """An error and the network errors under it. `detail` is what the innermost of them says."""

    def __init__(self, error: Exception) -> None:
        self._errors: list[BaseException] = []
        self.detail = type(error).__name__
        cause: BaseException | None = error
        while cause is not None and len(self._errors) < _MAX_CAUSES:
            self._errors.append(cause)
            self.detail = str(cause) or self.detail
            inner = (*cause.args, *getattr(cause, "exceptions", ()))  # anyio groups its tries at each address
            wrapped = next((each for each in inner if isinstance(each, BaseException)), None)
            cause = cause.__cause__ or wrapped

    def include(self, *kinds: type[BaseException]) -> bool:
        return any(isinstance(error, kinds) for error in self._errors)

    def show_no_descriptor(self) -> bool:
        return any(getattr(error, "errno", None) in NO_DESCRIPTOR for error in self._errors)
