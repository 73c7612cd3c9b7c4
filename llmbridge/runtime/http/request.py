"""A finished HTTP request, and the gates that may delay or refuse each attempt to send it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar, Token
from functools import partial
from typing import Any, TypeVar

import httpx

from ...catalog.location import CloudLocation
from ...values.errors import LlmError
from ...values.usage import Bill
from ..deadline import Deadline
from ..flow import Flow, Wait

_CONNECT_SECONDS = 10.0
_WRITTEN_AT_ONCE = 1 << 18

T = TypeVar("T")


class HttpRequest:
    """One attempt's method, URL, headers and body. A header that is None was removed, and is never sent."""

    __slots__ = ("content", "headers", "key_headers", "location", "method", "refusal_hint", "secrets", "timeout", "url")

    def __init__(
        self,
        method: str,
        url: httpx.URL,
        headers: Mapping[str, str | None],
        content: bytes,
        timeout: float | httpx.Timeout | None,
        key_headers: Callable[[str], Mapping[str, str]],
        location: CloudLocation,
    ) -> None:
        self.method = method
        self.url = url
        self.headers = headers
        self.content = content
        self.timeout = timeout
        self.key_headers = key_headers  # how this wire carries a key
        self.location = location
        self.secrets: list[str] = []  # what no error may show
        self.refusal_hint: str | None = None  # why it has no credentials, in case the server wants some

    def authorize(self, headers: Mapping[str, str], *secrets: str) -> None:
        """Add credentials. The caller's own headers win."""
        self.headers = {**headers, **self.headers}
        self.secrets += secrets

    def for_httpx(self, deadline: Deadline) -> httpx.Request:
        timeout = self.timeout
        if isinstance(timeout, httpx.Timeout):
            limits = timeout.as_dict()
        else:
            connect = min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)
            limits = {"connect": connect, "read": timeout, "write": timeout, "pool": timeout}
        if deadline.is_set:
            limits = {phase: deadline.limit(limit) for phase, limit in limits.items()}
        headers = [(name.encode(), value.encode()) for name, value in self.headers.items() if value is not None]
        # Given `content`, httpx adds these two itself, by copying all the headers twice. That is 3% of a small call.
        if not self.headers.get("host"):
            headers.insert(0, (b"host", self.url.netloc))
        if self.content or self.method == "POST":
            headers.append((b"content-length", b"%d" % len(self.content)))
        body = httpx.ByteStream(self.content)
        return httpx.Request(self.method, self.url, headers=headers, stream=body, extensions={"timeout": limits})


class LargeRequest(HttpRequest):
    """A request whose body is written in small pieces. httpcore copies what is left of a piece after each write."""

    __slots__ = ("_body",)

    def __init__(self, head: HttpRequest, body: Sequence[bytes | memoryview]) -> None:
        super().__init__(head.method, head.url, head.headers, b"", head.timeout, head.key_headers, head.location)
        self._body = body

    def for_httpx(self, deadline: Deadline) -> httpx.Request:
        request = super().for_httpx(deadline)
        if self._body:
            request.headers["content-length"] = str(sum(map(len, self._body)))
            request.stream = _Pieces(self._body, deadline)
        return request


class _Pieces(httpx.SyncByteStream, httpx.AsyncByteStream):
    """A large body as a stream of small pieces."""

    def __init__(self, body: Sequence[bytes | memoryview], deadline: Deadline) -> None:
        self._body = body
        self._deadline = deadline

    def __iter__(self) -> Iterator[bytes]:
        for part in self._body:
            for start in range(0, len(part), _WRITTEN_AT_ONCE):
                if self._deadline.has_passed:  # or else a thread that was given up on would write all of it
                    raise httpx.WriteTimeout("the deadline passed")
                yield bytes(part[start : start + _WRITTEN_AT_ONCE])

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece


class GateAttempt:
    """One attempt, as gates see it. The fields after `deadline` are filled in before a gate is left."""

    __slots__ = ("bill", "deadline", "error", "estimate", "headers", "is_free_retry", "notes", "request", "status")

    def __init__(
        self, request: HttpRequest, estimate: Bill | None, deadline: Deadline, previous: GateAttempt | None = None
    ) -> None:
        self.notes: dict[Gate, Any] = previous.notes if previous else {}  # what gates keep from one retry to the next
        self.request = request
        self.estimate = estimate  # who charges, with the most output; None if the request is free
        self.deadline = deadline
        self.status: int | None = None  # None if no response came
        self.headers: Mapping[str, str] = {}
        self.error: LlmError | None = None
        self.bill: Bill | None = None
        self.is_free_retry = False  # set by a limiter that caused the failure, which then uses up no retry


class Gate:
    """A check or a count around every attempt, such as a limiter or a meter. It may delay or refuse the attempt."""

    def enter(self, attempt: GateAttempt) -> Flow[None]:
        """Wait until the attempt may go, or raise an LlmError."""
        raise NotImplementedError

    def check_while_waiting(self, attempt: GateAttempt) -> None:
        """Called now and then while an attempt waits at an earlier gate. Raise to end that wait."""

    def leave(self, attempt: GateAttempt) -> None:
        """Called once for each `enter` that returned, however the attempt ended."""
        raise NotImplementedError

    def count_once(self, receipt: Hashable, bills: Sequence[Bill], estimate: Bill) -> None:
        """Called for work that passed no gate, such as a result of a batch. Its `receipt` may come again."""


# The gates whose `with` blocks the running code is in, outermost first.
ACTIVE_GATES: ContextVar[tuple[Gate, ...]] = ContextVar("llmbridge_gates", default=())


class CapturedGates:
    """The gates that were open when a call was made. They hold for that call wherever and whenever it is read.

    A stream, run or map may be read after its meter's block, or in a fresh context for each event, as by a web server.
    """

    __slots__ = ("_gates",)

    def __init__(self, meter: Gate | None = None) -> None:
        """`meter` is the call's own option, which counts as if the call were made in its block."""
        self._gates = (*ACTIVE_GATES.get(), meter) if meter else ACTIVE_GATES.get()

    def around(self, flow: Flow[T]) -> Flow[T]:
        """The flow with these gates open in its steps and its waits, and so in its tools and callbacks."""
        return self._around(flow) if self._gates else flow

    def _around(self, flow: Flow[T]) -> Flow[T]:
        resume: Callable[[], Any] = partial(flow.send, None)
        while True:
            try:
                step = self._call(resume)
            except StopIteration as stop:
                result: T = stop.value
                return result
            if type(step) is Wait:
                step = Wait(partial(self._call, step.blocking), partial(self._await, step))
            try:
                resume = partial(flow.send, (yield step))
            except GeneratorExit:
                flow.close()
                raise
            except BaseException as error:
                resume = partial(flow.throw, error)

    def _open(self) -> Token[tuple[Gate, ...]]:
        return ACTIVE_GATES.set(tuple(dict.fromkeys(self._gates + ACTIVE_GATES.get())))

    def _call(self, function: Callable[[], T]) -> T:
        before = self._open()
        try:
            return function()
        finally:
            ACTIVE_GATES.reset(before)

    async def _await(self, wait: Wait) -> Any:
        before = self._open()
        try:
            return await wait.awaited()
        finally:
            with suppress(ValueError):  # the garbage collector closes a coroutine in any context
                ACTIVE_GATES.reset(before)
