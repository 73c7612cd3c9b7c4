"""Joins the agent loop to a client's providers, and gives its events to callbacks or to an iterator."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Generic

from ..agent.loop import Agent
from ..agent.state import MessageAdded, RunNotification, RunState
from ..agent.steps import Planner, RunSettings, StepPlan
from ..runtime.concurrency import outlasting_a_cancel
from ..runtime.flow import AsyncIteration, Flow, Iteration, Wait, drain, invoke
from ..runtime.http.request import CapturedGates
from ..tools.definition import Tool
from ..translation.history.inputs import read_history
from ..translation.options import CALL_OPTIONS, RUN_OPTIONS, STREAM_CALLBACKS, check_options, without_options
from ..translation.request.parameters import check_single_choice
from ..values.errors import InvalidRequestError, LlmError, StreamInterruptedError
from ..values.events import Event
from ..values.messages import ChatMessage
from ..values.replies import ChatResponse, RunResult, T, bills_of
from ..values.run_events import RunDone, RunEvent
from .call import ChatCall, metered
from .core import core_of
from .operation import CallState, RunContext
from .streams import EVERY_KIND, Callbacks

if TYPE_CHECKING:
    from ..translation.option_types import Messages

_SECONDS_TO_STORE = 5.0  # for an async `on_message`, once its run is cancelled
_SETTINGS = ("max_steps", "approvals", "before_step", "around_tool", "tool_timeout")


class Run:
    """One call of `run`. Each step asks `client`, or another that `before_step` puts in its place."""

    def __init__(
        self,
        client: object,
        messages: Messages,
        given: Mapping[str, Any],
        *,
        is_async: bool,
        is_iterated: bool,
    ) -> None:
        keywords = check_options(given, RUN_OPTIONS, "run()")
        options = without_options(keywords, *RUN_OPTIONS.keys() - CALL_OPTIONS.keys())
        self._keywords: Mapping[str, Any] = keywords
        self._context = copy_context() if is_iterated else None
        chain = core_of(client).chain
        self._plan = chain.first.plan(options)
        self._trace = chain.trace()
        check_single_choice(self._plan.options, "run()")

        has_callbacks = not given.keys().isdisjoint((*STREAM_CALLBACKS, "on_tool_result"))
        # `on_done` is called at the end of the run, and not of each step.
        self.callbacks = Callbacks({**given, "on_done": None}) if has_callbacks else None
        to_callbacks = self.callbacks.delivered_events if self.callbacks else None
        self._delivered_events = EVERY_KIND if is_iterated else to_callbacks

        self._run_state = run_state = RunState(read_history(messages).messages, is_iterated)
        if has_callbacks or "on_message" in keywords:
            run_state.listeners.append(self._call_back)
        self._unfinished: ChatCall | None = None
        self.step = RunContext(run_state.messages, run_state.call_ids)
        self.step.may_restart = is_iterated and not to_callbacks

        run_settings = RunSettings(is_async=is_async, **{name: given[name] for name in _SETTINGS if name in keywords})
        planner = Planner(run_state, run_settings, client, options, self._plan.options)
        self.agent = Agent(run_state, planner, run_settings, self._ask)

    def flow(self) -> Flow[RunResult[Any]]:
        flow = self.agent.flow()
        flow = self._trace.run(flow, self._plan, self._run_state) if self._trace else flow
        flow = metered(flow, self._plan)  # around the tools too, so that the meter counts what they ask
        return CapturedGates().around(flow) if self._run_state.is_iterated else flow

    def partial(self) -> ChatResponse[Any] | None:
        """What has arrived of a step that is not in the history, if anything has."""
        partial = self._unfinished.partial() if self._unfinished else None
        return partial if partial and partial.message.parts else None

    def left_early(self) -> StreamInterruptedError:
        error = StreamInterruptedError(
            "the run was left before its end",
            partial=self.partial(),
            hint="Read run.result inside the with block, or use run.messages and run.partial.",
        )
        error.history = self.agent.messages()
        error.add_bills(bills_of(self._run_state.replies))
        return error

    def _ask(self, plan: StepPlan) -> Flow[ChatResponse[Any]]:
        self.step.number = plan.number
        state = CallState(plan.prompt, self._delivered_events, self.step)
        core = core_of(plan.client, "step.client")
        chain = core.chain if self._context is None else core.chain_in(self._context)
        call = self._unfinished = ChatCall(chain, state, plan.options)
        try:
            reply = yield from call.flow(self._trace)
        except BaseException:
            for message in state.summary_messages():
                self._run_state.add(message)
            raise
        self._unfinished = None
        return reply

    def _call_back(self, notification: RunNotification) -> Flow[None]:
        if isinstance(notification, MessageAdded):
            yield from self._store(notification.message)
            if notification.call:
                yield from self._invoke("on_tool_result", notification.call, notification.message)
        elif isinstance(notification, RunDone):
            yield from self._invoke("on_done", notification.result.stop_reason)

    def _store(self, message: ChatMessage) -> Flow[None]:
        """A write that a cancel interrupts would lose a message that was paid for, or a tool's finished work."""
        if (on_message := self._keywords.get("on_message")) and inspect.isawaitable(write := on_message(message)):
            yield from outlasting_a_cancel(invoke("on_message", lambda: write), _SECONDS_TO_STORE)

    def _invoke(self, name: str, *arguments: object) -> Flow[None]:
        if callback := self._keywords.get(name):
            yield from invoke(name, callback, *arguments)


class _RunStream(Generic[T]):
    """What a run's sync and async iterators share."""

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
    """A run's events, to iterate over. Use it in a `with` block: leaving the block stops the run."""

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
    """A run's events, for `async with` and `async for`."""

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


def tools_of(run: RunStream[Any] | AsyncRunStream[Any]) -> Mapping[str, Tool]:
    """For the edges: the tools that the run's pending calls were made to, as `before_step` left them."""
    return run._run.agent.tools
