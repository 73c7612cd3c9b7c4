"""One request's connection: opened, read and released, with a wait when no file descriptor is free."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

import httpx

from ..concurrency import Mailbox, after_fork, await_by_deadline, call_by_deadline
from ..deadline import Deadline
from ..flow import Flow
from .pool import IdleConnections, Pool, aclose_all


class Connection:
    """The connection of one exchange, from taking a transport to giving it back."""

    chunks: Iterator[bytes]
    async_chunks: AsyncIterator[bytes]

    def __init__(self, pool: Pool, request: httpx.Request, deadline: Deadline) -> None:
        self._pool = pool
        self._request = request
        self._deadline = deadline
        self._idle_connections: IdleConnections | None = None
        self._transport: Any = None
        self._response: httpx.Response | None = None
        self._socket: Any = None  # while its reads are limited
        self._is_async = False
        self.has_ended = False  # the body was read to its end, so the connection can serve again

    @property
    def pool_timeout(self) -> float | None:
        """The longest wait for a free connection."""
        seconds: float | None = self._request.extensions["timeout"]["pool"]
        return seconds

    def open(self) -> httpx.Response:
        DESCRIPTORS.holders.add(self)
        self._idle_connections = None if self._pool.user_client else self._pool.idle_to(self._request.url)
        self._transport = self._idle_connections.take() if self._idle_connections else self._pool.user_client
        send = partial(self._transport.handle_request, self._request)
        # A socket's timeout holds for each of its waits, and a name lookup has none, so only a thread keeps a deadline.
        response = call_by_deadline(send, self._deadline, httpx.Response.close) if self._deadline.is_set else send()
        self._response = response
        if response.is_stream_consumed:  # by a mock, or by a hook on the caller's client
            self.chunks = iter([response.content])
        else:
            self.chunks = iter(response.stream)
        if self._deadline.is_set:
            self.limit_reads(self._deadline)
        return response  # type: ignore[no-any-return]

    async def aopen(self) -> httpx.Response:
        DESCRIPTORS.holders.add(self)
        self._is_async = True
        self._idle_connections = (
            None if self._pool.user_async_client else await self._pool.async_idle_to(self._request.url)
        )
        self._transport = self._idle_connections.take() if self._idle_connections else self._pool.user_async_client
        response = self._response = await await_by_deadline(
            self._transport.handle_async_request(self._request), self._deadline
        )
        body = httpx.ByteStream(response.content) if response.is_stream_consumed else response.stream
        self.async_chunks = aiter(body)
        return response  # type: ignore[no-any-return]

    def read(self) -> bytes | None:
        return next(self.chunks, None)

    async def aread(self) -> bytes | None:
        return await anext(self.async_chunks, None)

    def limit_reads(self, deadline: Deadline) -> bool:
        """End every later read by the deadline. httpcore looks its timeout up once, so `read` is wrapped."""
        if self._response is None or self._response.is_stream_consumed:  # its socket may serve another by now
            return False
        extensions = self._response.extensions
        socket = extensions.get("network_stream")
        if socket is None or extensions.get("http_version") == b"HTTP/2":  # a mock, or a socket that others share
            return False
        read = type(socket).read
        socket.read = lambda max_bytes, timeout=None: read(socket, max_bytes, deadline.limit(timeout))
        self._socket = socket
        return True

    def close(self) -> None:
        self._lift_limit()
        try:
            if not self._is_async:
                if self._response is not None:
                    self._response.close()
                for transport in self._release():
                    transport.close()
        finally:
            DESCRIPTORS.release(self)

    async def aclose(self) -> None:
        self._lift_limit()
        unfinished: list[Any] = []
        try:
            if self._response is not None and self.has_ended:
                await self._response.aclose()
            elif self._response is not None:
                is_read_elsewhere = getattr(self.async_chunks, "ag_running", False)  # closing the response wakes that
                is_closable = hasattr(self.async_chunks, "aclose") and not is_read_elsewhere
                unfinished = [self.async_chunks, self._response] if is_closable else [self._response]
            if unfinished := unfinished + self._release():
                await aclose_all(unfinished)
        finally:
            DESCRIPTORS.release(self)

    def _lift_limit(self) -> None:
        if self._socket is not None:
            vars(self._socket).pop("read", None)
            self._socket = None

    def _release(self) -> list[Any]:
        """The transports to close: this one, unless it can serve again and no call waits for its descriptor."""
        transport, self._transport = self._transport, None
        if self._idle_connections is None or transport is None:
            return []
        is_worth_keeping = self.has_ended and not DESCRIPTORS.waiters
        return self._idle_connections.give_back(transport) if is_worth_keeping else [transport]


class Descriptors:
    """The process's queue for file descriptors.

    It needs no lock: a waiter joins the queue before it looks, and a holder lets go before it wakes anyone.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.holders: set[object] = set()  # the exchanges that have a connection, or are opening one
        self.releases = 0
        self.waiters: deque[Mailbox[None]] = deque()

    def release(self, holder: object) -> None:
        if holder in self.holders:
            self.holders.discard(holder)
            self.releases += 1
            if self.waiters:
                self._wake_next()

    def wait(self, holder: object, releases_before: int, wait_limit: Deadline) -> Flow[bool]:
        """Say whether it is worth connecting again. `releases_before` is the count from before the failed try."""
        mailbox: Mailbox[None] = Mailbox()
        self.waiters.append(mailbox)
        self.holders.discard(holder)
        is_served = False
        try:
            if self.releases == releases_before and self.holders:
                yield mailbox.arrival(wait_limit.limit())
            is_served = self.releases != releases_before and not wait_limit.has_passed
            return is_served
        finally:
            with contextlib.suppress(ValueError):
                self.waiters.remove(mailbox)
            if not is_served and (mailbox.items or not self.holders):  # nobody else would wake the next
                self._wake_next()

    def _wake_next(self) -> None:
        with contextlib.suppress(IndexError):
            self.waiters.popleft().put(None)


DESCRIPTORS = Descriptors()
after_fork(DESCRIPTORS.reset)
