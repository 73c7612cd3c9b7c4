"""A run as an iterator of events, sync and async."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Generic

from ..runtime.flow import Wait, drain
from ..runtime.iteration import AsyncIteration, Iteration
from ..values.errors import InvalidRequestError, LlmError
from ..values.events import Event
from ..values.messages import ChatMessage
from ..values.replies import ChatResponse, RunResult, T
from ..values.run_events import RunEvent
from .runs import Run


class _RunStream(Generic[T]):
    _run: Run

    @property
    def messages(self) -> list[ChatMessage]:
        """The history so far, with the result of every tool that has ended. It can be read at any time."""
        return self._run.agent.messages()

    @property
    def partial(self) -> ChatResponse[T] | None:
        """What has arrived of the step that is under way or was cut short, or None. It is not in `messages`."""
        return self._run.partial()

    def _call_back(self, event: RunEvent) -> Iterable[Wait]:
        callbacks = self._run.callbacks
        return callbacks([event]) if callbacks and isinstance(event, Event) else ()

    def _final(self, error: BaseException | None) -> RunResult[T]:
        if self._run.agent.result is not None:
            return self._run.agent.result
        if isinstance(error, LlmError):
            raise error
        raise self._run.left_early()


class RunStream(Iteration[RunEvent], _RunStream[T]):
    """Iterate over it for a run's events. Use it in a `with` block: leaving the block stops the run."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.flow())
        self._run = run

    def _advance(self) -> bool:
        has_more = super()._advance()
        if self._run.callbacks:
            self._events = self._called_back(self._events)
        return has_more

    def _called_back(self, events: Iterator[RunEvent]) -> Iterator[RunEvent]:
        for event in events:
            try:
                for wait in self._call_back(event):
                    wait.blocking()
            except BaseException:
                self.close()
                raise
            yield event

    @property
    def text_stream(self) -> Iterator[str]:
        """The text of every step. Text cannot be taken back, so a step that fails after some raises."""
        self._run.step.may_restart = False
        return super().text_stream

    @property
    def result(self) -> RunResult[T]:
        """Where the run ended. Whatever is left of it is run first."""
        if self._run.agent.result is None:
            drain(self)
        return self._final(self._driver.error)


class AsyncRunStream(AsyncIteration[RunEvent], _RunStream[T]):
    """As RunStream, with `async with` and `async for`."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.flow())
        self._run = run

    async def __anext__(self) -> RunEvent:
        event = await super().__anext__()
        try:
            for wait in self._call_back(event):
                await wait.awaited()
        except BaseException:
            await self.aclose()
            raise
        return event

    @property
    def text_stream(self) -> AsyncIterator[str]:
        """The text of every step. Text cannot be taken back, so a step that fails after some raises."""
        self._run.step.may_restart = False
        return super().text_stream

    @property
    def result(self) -> RunResult[T]:
        """Where the run ended, once it has."""
        if self._run.agent.result is None and not self._driver.is_finished:
            raise InvalidRequestError("the run has not ended; use `await run.get_result()`")
        return self._final(self._driver.error)

    async def get_result(self) -> RunResult[T]:
        """Where the run ended. Whatever is left of it is run first."""
        async for _ in self:
            pass
        return self._final(self._driver.error)
