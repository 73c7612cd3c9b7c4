"""Joins the agent loop to a client's providers, and to those who listen to it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from ..agent.controls import Controls
from ..agent.journal import Journal, MessageAdded, Notice
from ..agent.loop import Agent
from ..agent.planner import Planner, StepPlan
from ..runtime.crew import outlasting_a_cancel
from ..runtime.flow import Flow, invoke
from ..runtime.gate import CapturedGates
from ..translation.history.inputs import read_history
from ..translation.options import CALL_OPTIONS, RUN_OPTIONS, STREAM_CALLBACKS, check_options, without_options
from ..translation.request.parameters import check_single_choice
from ..values.errors import StreamInterruptedError
from ..values.messages import ChatMessage
from ..values.replies import ChatResponse, RunResult, bills_of
from ..values.run_events import RunDone
from .callbacks import EVERY_KIND, Callbacks
from .core import core_of
from .fallback import Call
from .inquiry import Inquiry, RunStep

if TYPE_CHECKING:
    from ..translation.history.item_types import Messages

_SECONDS_TO_STORE = 5.0  # for an async `on_message`, once its run is cancelled
_CONTROLS = ("max_steps", "approvals", "before_step", "tool_timeout")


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
        self.callbacks = Callbacks({**given, "on_done": None}) if has_callbacks else None  # that one waits for the end
        heard = self.callbacks.listens if self.callbacks else None
        self._listens = EVERY_KIND if is_iterated else heard

        self._journal = journal = Journal(read_history(messages).messages, is_iterated)
        journal.listeners.append(self._call_back)
        self._unfinished: Call | None = None
        self.step = RunStep(journal.messages, journal.call_ids)
        self.step.may_restart = is_iterated and not heard

        controls = Controls(is_async=is_async, **{name: given[name] for name in _CONTROLS if name in keywords})
        planner = Planner(journal, controls, client, options, self._plan.options)
        self.agent = Agent(journal, planner, controls, self._ask)

    def flow(self) -> Flow[RunResult[Any]]:
        flow = self.agent.flow()
        flow = self._trace.run(flow, self._plan.target, self._journal) if self._trace else flow
        return CapturedGates().around(flow) if self._journal.is_iterated else flow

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
        error.add_bills(bills_of(self._journal.replies))
        return error

    def _ask(self, plan: StepPlan) -> Flow[ChatResponse[Any]]:
        self.step.number = plan.number
        inquiry = Inquiry(plan.prompt, self._listens, self.step)
        core = core_of(plan.client, "step.client")
        chain = core.chain if self._context is None else core.chain_in(self._context)
        call = self._unfinished = Call(chain, inquiry, plan.options)
        try:
            reply = yield from call.flow(self._trace)
        except BaseException:
            for message in inquiry.summary_messages():
                self._journal.add(message)
            raise
        self._unfinished = None
        return reply

    def _call_back(self, notice: Notice) -> Flow[None]:
        if isinstance(notice, MessageAdded):
            yield from self._store(notice.message)
            if notice.call:
                yield from self._invoke("on_tool_result", notice.call, notice.message)
        elif isinstance(notice, RunDone):
            yield from self._invoke("on_done", notice.result.stop_reason)

    def _store(self, message: ChatMessage) -> Flow[None]:
        """A write that a cancel interrupts would lose a message that was paid for, or a tool's finished work."""
        if (on_message := self._keywords.get("on_message")) and inspect.isawaitable(write := on_message(message)):
            yield from outlasting_a_cancel(invoke("on_message", lambda: write), _SECONDS_TO_STORE)

    def _invoke(self, name: str, *arguments: object) -> Flow[None]:
        if callback := self._keywords.get(name):
            yield from invoke(name, callback, *arguments)
