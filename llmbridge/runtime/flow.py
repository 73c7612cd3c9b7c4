"""Flows: generators that decide what to wait for, and the sync and async drivers and iterators that do the waiting.

All logic that has to wait is written once, as a flow. It yields a `Wait` and is sent its result, or yields events for
the caller. Two drivers run a flow, one by blocking and one by awaiting.
"""

from __future__ import annotations

import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..values.errors import explain_failed_import
from ..values.events import BaseEvent, TextDelta

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")
Event = Any  # a stream's or a run's; a driver only passes them on

E = TypeVar("E", bound=BaseEvent)


class Wait:
    """One wait, in both its forms."""

    __slots__ = ("awaited", "blocking")

    def __init__(self, blocking: Callable[[], Any], awaited: Callable[[], Awaitable[Any]]) -> None:
        self.blocking = blocking
        self.awaited = awaited


class PendingEvents:
    """Events that have yet to arrive. Their taker reads them, as resuming the flow for each would cost a tenth more."""

    is_open = False

    def __iter__(self) -> Iterator[Event]:
        """All of them, by blocking reads."""
        raise NotImplementedError

    async def read(self) -> Iterator[Event]:
        """Those of the next read. Call it while `is_open`."""
        raise NotImplementedError


Flow = Generator[Wait | Iterable[Event], Any, T]
Listener = Callable[[Iterable[Event]], Iterable[Wait]]
_NONE_PENDING = PendingEvents()


class Abandoned(BaseException):
    """Thrown into a flow whose caller has left, so that it lets go of its connection."""


class NeedsAsyncError(TypeError):
    """A sync method was given something that must be awaited."""


def drain(events: Iterable[Event]) -> tuple[Wait, ...]:
    """The listener that ignores every event."""
    for _ in events:
        pass
    return ()


class _Driver(Generic[T]):
    """What the two drivers share: a flow, and how far it has run."""

    result: T

    def __init__(self, flow: Flow[T]) -> None:
        self._flow = flow
        self._pending = _NONE_PENDING
        self.is_started = False
        self.is_finished = False
        self._is_abandoned = False
        self.error: BaseException | None = None

    def _step(self, value: Any, error: BaseException | None) -> Any:
        """What the flow yields next, or None at its end."""
        self.is_started = True
        try:
            return self._flow.send(value) if error is None else self._flow.throw(error)
        except StopIteration as stop:
            if not self.is_finished:
                self.result = stop.value
        except Abandoned:
            pass
        except BaseException as raised:
            self.is_finished, self.error = True, explain_failed_import(raised) or raised
            if self.error is not raised:
                raise self.error from raised
            raise
        self.is_finished = True
        return None


class Driver(_Driver[T]):
    """What runs a flow by blocking at each wait."""

    def advance(self, error: BaseException | None = None) -> Iterator[Event] | None:
        """Run to the next events; None at the end."""
        value, was_abandoned = None, self._is_abandoned
        if was_abandoned and error is None:
            return None
        while type(step := self._step(value, error)) is Wait:
            try:
                value, error = step.blocking(), None
            except BaseException as raised:
                value, error = None, raised
            if self._is_abandoned is not was_abandoned:
                return _left_meanwhile(error)
        return None if step is None else iter(step)

    def abandon(self) -> None:
        if not (self.is_finished or self._is_abandoned):
            self._is_abandoned = True
            self.advance(Abandoned())

    def finish(self, listener: Listener | None = None) -> T:
        listener = listener or drain
        try:
            while (events := self.advance()) is not None:
                for wait in listener(events):
                    wait.blocking()
        except BaseException:
            self.abandon()
            raise
        return self.result


class AsyncDriver(_Driver[T]):
    """What runs a flow by awaiting each wait."""

    def advance(self) -> Awaitable[Iterator[Event] | None]:
        """As the sync driver's. It is no coroutine itself, which spares one for each chunk of a stream."""
        return self._pending.read() if self._pending.is_open else self._resume(None)

    async def _resume(self, error: BaseException | None) -> Iterator[Event] | None:
        value, was_abandoned = None, self._is_abandoned
        if was_abandoned and error is None:
            return None
        while type(step := self._step(value, error)) is Wait:
            try:
                value, error = await step.awaited(), None
            except BaseException as raised:
                value, error = None, raised
            if self._is_abandoned is not was_abandoned:
                return _left_meanwhile(error)
        if isinstance(step, PendingEvents):
            self._pending = step
            return iter(())
        return None if step is None else iter(step)

    async def abandon(self) -> None:
        if not (self.is_finished or self._is_abandoned):
            self._is_abandoned, self._pending = True, _NONE_PENDING
            await self._resume(Abandoned())

    async def finish(self, listener: Listener | None = None) -> T:
        listener = listener or drain
        try:
            while (events := await self.advance()) is not None:
                for wait in listener(events):
                    await wait.awaited()
        except BaseException:
            await self.abandon()
            raise
        return self.result


def _left_meanwhile(error: BaseException | None) -> Iterator[Event] | None:
    """Another thread or task abandoned the flow during a wait, and cleans it up. Only an interruption still counts."""
    if error is not None and not isinstance(error, Exception):
        raise error
    return None


def done(result: Any = None) -> Flow[Any]:
    """The flow that has nothing to wait for. A function that may wait in other classes ends in `return done()`."""
    yield from ()
    return result


def without_events(flow: Flow[Any]) -> Wait:
    """Run a flow to its end, and pass on none of its events."""
    return Wait(Driver(flow).finish, AsyncDriver(flow).finish)


def shielded(flow: Flow[Any]) -> Wait:
    """As `without_events`, even in a task that is being cancelled."""

    async def awaited() -> None:
        import anyio

        with anyio.CancelScope(shield=True):
            await AsyncDriver(flow).finish()

    return Wait(Driver(flow).finish, awaited)


def sleep(seconds: float) -> Wait:
    async def awaited() -> None:
        import anyio

        await anyio.sleep(seconds)

    return Wait(lambda: time.sleep(seconds), awaited)


def wait_for(awaitable: Awaitable[Any], source: str) -> Wait:
    def refuse() -> None:
        if inspect.iscoroutine(awaitable):
            awaitable.close()
        raise NeedsAsyncError(f"{source} returned an awaitable, which only achat(), astream() and arun() can await")

    return Wait(refuse, lambda: awaitable)


def invoke(source: str, function: Callable[..., Any], *arguments: Any) -> Flow[Any]:
    """Call a user's function, which may be async."""
    result = function(*arguments)
    return (yield wait_for(result, source)) if inspect.isawaitable(result) else result


class Iteration(Generic[E]):
    """A flow's events as an iterator, and as a `with` block that abandons the flow when it is left."""

    def __init__(self, flow: Flow[Any]) -> None:
        self._driver = Driver(flow)
        self._events: Iterator[E] = iter(())
        self._is_in_block = False

    def _advance(self) -> bool:
        events = self._driver.advance()
        self._events = events or iter(())
        return events is not None

    def __enter__(self) -> Self:
        self._is_in_block = True
        if not self._driver.is_started:
            self._advance()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop, as leaving the `with` block does."""
        self._events = iter(())
        self._driver.abandon()

    def __iter__(self) -> Iterator[E]:
        try:
            while True:
                for event in self._events:  # noqa: UP028  (`yield from` would close them on a break)
                    yield event
                if not self._advance():
                    return
        finally:
            if not self._is_in_block:
                self.close()

    def __next__(self) -> E:
        while (event := next(self._events, None)) is None:
            if not self._advance():
                raise StopIteration
        return event

    @property
    def text_stream(self) -> Iterator[str]:
        """The text alone, piece by piece."""
        return (event.text for event in self if isinstance(event, TextDelta))


class AsyncIteration(Generic[E]):
    """A flow's events as an async iterator, and as an `async with` block."""

    def __init__(self, flow: Flow[Any]) -> None:
        self._driver = AsyncDriver(flow)
        self._events: Iterator[E] = iter(())
        self._is_in_block = False

    async def __aenter__(self) -> Self:
        self._is_in_block = True
        if not self._driver.is_started:
            self._events = await self._driver.advance() or iter(())
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Stop, as leaving the `async with` block does."""
        self._events = iter(())
        await self._driver.abandon()

    def __aiter__(self) -> AsyncIterator[E]:
        return self if self._is_in_block else self._closing_when_left()

    async def _closing_when_left(self) -> AsyncIterator[E]:
        try:
            while (event := await anext(self, None)) is not None:
                yield event
        finally:
            await self.aclose()

    async def __anext__(self) -> E:
        while (event := next(self._events, None)) is None:
            if (events := await self._driver.advance()) is None:
                raise StopAsyncIteration
            self._events = events
        return event

    @property
    async def text_stream(self) -> AsyncIterator[str]:
        """The text alone, piece by piece."""
        async for event in self:
            if isinstance(event, TextDelta):
                yield event.text
