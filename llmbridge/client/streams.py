"""A stream as an iterator of events, sync and async, or as calls of the caller's callbacks."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic

from ..runtime.flow import AsyncIteration, Iteration, Wait, drain, wait_for
from ..translation.options import STREAM_CALLBACKS
from ..values.errors import InvalidRequestError, LlmError, StreamInterruptedError
from ..values.events import Done, Event, ReasoningDelta, TextDelta, ToolCallEnd, ToolCallStart
from ..values.replies import ChatResponse, T
from .call import ChatCall

EVERY_KIND = (TextDelta, ReasoningDelta, ToolCallStart)


class _Stream(Generic[T]):
    """What the sync and async streams share."""

    _call: ChatCall

    @property
    def partial(self) -> ChatResponse[T]:
        """The reply so far."""
        return self._call.reply or self._call.partial()

    @property
    def partial_json(self) -> Any:
        """The plain JSON in the text so far; None until there is some."""
        return self._call.partial_json()

    def _final(self, error: BaseException | None) -> ChatResponse[T]:
        if self._call.reply is not None:
            return self._call.reply
        if isinstance(error, LlmError):
            raise error
        raise StreamInterruptedError(
            "the stream was closed before its end",
            partial=self.partial,
            hint="Read stream.response inside the with block, or use stream.partial.",
        )


class Stream(Iteration[Event], _Stream[T]):
    """A reply's events, to iterate over. Use it in a `with` block, which frees the connection however it is left."""

    def __init__(self, call: ChatCall) -> None:
        super().__init__(call.flow())
        self._call = call

    @property
    def response(self) -> ChatResponse[T]:
        """The final reply. Whatever is left of the stream is read first."""
        if self._call.reply is None:
            drain(self)
        return self._final(self._driver.error)


class AsyncStream(AsyncIteration[Event], _Stream[T]):
    """A reply's events, for `async with` and `async for`."""

    def __init__(self, call: ChatCall) -> None:
        super().__init__(call.flow())
        self._call = call

    @property
    def response(self) -> ChatResponse[T]:
        """The final reply, once the stream has ended."""
        if self._call.reply is None and not self._driver.is_finished:
            raise InvalidRequestError("the stream has not ended; use `await stream.get_response()`")
        return self._final(self._driver.error)

    async def get_response(self) -> ChatResponse[T]:
        """The final reply. Whatever is left of the stream is read first."""
        async for _ in self:
            pass
        return self._final(self._driver.error)


class Callbacks:
    """A stream's callbacks as a listener. It yields a wait for each callback that gave an awaitable."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._on_delta = options.get("on_delta")
        self._on_tool_call = options.get("on_tool_call")
        self._on_done = options.get("on_done")
        self._on_event = options.get("on_event")
        # Output that no callback hears has not reached the caller, so the call can still be retried.
        self.delivered_events: tuple[type, ...] = ()
        if self._on_event:
            self.delivered_events = EVERY_KIND
        elif self._on_delta:
            self.delivered_events = (TextDelta,)

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> Callbacks | None:
        """None if no keyword names a callback. One that is given as None still counts."""
        return None if keywords.keys().isdisjoint(STREAM_CALLBACKS) else cls(keywords)

    def __call__(self, events: Iterable[Event]) -> Iterator[Wait]:
        on_delta, on_event = self._on_delta, self._on_event
        for event in events:
            if on_event and (result := on_event(event)) is not None and inspect.isawaitable(result):
                yield wait_for(result, "on_event")
            if type(event) is TextDelta:
                name, result = "on_delta", on_delta and on_delta(event.text)
            elif type(event) is ToolCallEnd and self._on_tool_call and event.call.error is None:
                name, result = "on_tool_call", self._on_tool_call(event.call.name, event.call.arguments)
            elif type(event) is Done and self._on_done:
                name, result = "on_done", self._on_done(event.response.stop_reason)
            else:
                continue
            if result is not None and inspect.isawaitable(result):
                yield wait_for(result, name)
