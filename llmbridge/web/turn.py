"""One request of a chat page, and the stream that answers it."""

from __future__ import annotations

import contextvars
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Mapping
from typing import Any, overload

import anyio

from ..client.run import AsyncRunStream, RunStream
from ..runtime.concurrency import Job, call_later, clock_of, running_loop
from ..runtime.flow import invoke
from ..values.errors import InvalidRequestError, malformed
from ..values.json import loads
from ..values.messages import ChatMessage
from ..values.run_events import StepStart, ToolRunStart
from .encoder import Encoder
from .history import Fields, PageHistory, PageStep
from .proofs import Signer

_QUIET_SECONDS = 15.0
_COMMENT = b": keep-alive\n\n"
_MAX_UNSENT_EVENTS = 256
_BEFORE_WORK = (StepStart, ToolRunStart)


class Turn(ABC):
    """One request of a chat page. A body that is malformed or fails its proof raises `InvalidRequestError`.

    Args:
        body: The request's JSON, parsed or not.
        secret: Signs requests for approval. Every process of the server needs the same, and each user their own.

    Attributes:
        messages: The history, to be passed to `stream_run` or `astream_run`.
        approvals: The page's decisions, to be passed as `approvals`.
        headers: The headers of the response.
    """

    def __init__(self, body: Mapping[str, Any] | str | bytes, *, secret: str | bytes | None = None) -> None:
        self._signer = Signer(secret)
        try:
            parsed = loads(body) if isinstance(body, str | bytes) else body
            entries = self._read(Fields(dict(parsed) if isinstance(parsed, Mapping) else parsed, "body"))
        except (ValueError, RecursionError) as error:
            raise InvalidRequestError(f"the body is not JSON that can be read: {error}") from None
        self._history = PageHistory(entries, self._signer)
        self.messages: list[ChatMessage] = list(self._history.messages)
        self.approvals: dict[str, bool | str] = self._history.approvals
        self.headers = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}

    @abstractmethod
    def _read(self, body: Fields) -> list[ChatMessage | PageStep]:
        """The user's messages and the assistant's steps, in order."""

    @abstractmethod
    def _encoder(self, run: RunStream[Any] | AsyncRunStream[Any]) -> Encoder: ...

    @overload
    def events(self, run: RunStream[Any]) -> Generator[bytes, None, None]: ...

    @overload
    def events(self, run: AsyncRunStream[Any]) -> AsyncGenerator[bytes, None]: ...

    def events(self, run: RunStream[Any] | AsyncRunStream[Any]) -> Any:
        """The response's body, async for an async run. A failure is its last event, and closing it stops the run."""
        if isinstance(run, RunStream):
            return _events(run, self._encoder(run))
        if isinstance(run, AsyncRunStream):
            return _async_events(run, self._encoder(run))
        raise malformed("run", "what stream_run() or astream_run() gives", run)


def _events(run: RunStream[Any], encoder: Encoder) -> Generator[bytes, None, None]:
    yield encoder.start()
    try:
        with run:
            yield from filter(None, map(encoder.encode, run))
    except Exception as error:
        yield encoder.fail(error)


async def _async_events(run: AsyncRunStream[Any], encoder: Encoder) -> AsyncGenerator[bytes, None]:
    yield encoder.start()
    reader = _RunReader(run, encoder)
    job = Job(invoke("the run", reader.read), lambda job: reader.wake())
    await job.start(contextvars.copy_context()).awaited()
    try:
        while reader.unsent or not job.has_ended:
            if reader.unsent:
                yield reader.take()
            else:
                await reader.arrival()
        if job.error:  # an interruption, since the reader catches every Exception
            raise job.error
    finally:
        reader.is_closed = True
        job.cancel()
        with anyio.CancelScope(shield=True):
            while not job.has_ended:
                await reader.arrival()


class _RunReader:
    """What reads an async run in a task of its own, so that a comment can be sent while the run is quiet.

    It starts no request and no tool until all that came before has been taken. So a page that has gone away pays for
    nothing more, and a page that is there has each result before the next step can fail.
    """

    def __init__(self, run: AsyncRunStream[Any], encoder: Encoder) -> None:
        self._run = run
        self._encoder = encoder
        self.unsent: list[bytes] = []
        self.is_closed = False
        self._loop = running_loop()
        self._now = clock_of(self._loop)
        self._taken_at = self._now()
        self._arrived: anyio.Event | None = None  # set while the response waits for bytes
        self._wanted: anyio.Event | None = None  # set while the run waits for the response

    async def read(self) -> None:
        run, encode = self._run, self._encoder.encode
        self._keep_alive()
        try:
            try:
                await run.__aenter__()
                async for event in run:
                    if piece := encode(event):
                        self.unsent.append(piece)
                        if self._arrived:
                            self.wake()
                    if len(self.unsent) > _MAX_UNSENT_EVENTS or type(event) in _BEFORE_WORK:
                        await self._wait_until_taken()
            finally:
                self._cancel_timer()
                with anyio.CancelScope(shield=True):  # `async with` would close the connection while cancelled
                    await run.aclose()
        except Exception as error:
            self.unsent.append(self._encoder.fail(error))

    def _keep_alive(self) -> None:
        """One timer serves many events, since a time limit on each wait would cost more than the encoding."""
        seconds_left = self._taken_at + _QUIET_SECONDS - self._now()
        if seconds_left <= 0:
            self.unsent.append(_COMMENT)
            self.wake()
        seconds = seconds_left if seconds_left > 0 else _QUIET_SECONDS
        self._cancel_timer = call_later(self._loop, seconds, self._keep_alive)

    async def _wait_until_taken(self) -> None:
        if self._arrived is None or self.is_closed:
            self._wanted = anyio.Event()
            await self._wanted.wait()

    def wake(self) -> None:
        if self._arrived:
            self._arrived.set()
            self._arrived = None

    def take(self) -> bytes:
        pieces, self.unsent = self.unsent, []
        self._taken_at = self._now()
        return b"".join(pieces)

    async def arrival(self) -> None:
        if self._wanted and not self.is_closed:
            self._wanted.set()
            self._wanted = None
        self._arrived = anyio.Event()
        await self._arrived.wait()
