"""Joins the agent loop to a client's providers, and to those who listen to it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..agent.controls import Controls
from ..agent.journal import Journal, MessageAdded, Notice
from ..agent.loop import Agent
from ..agent.planner import Planner, StepPlan
from ..runtime.flow import Flow, invoke
from ..translation.history.inputs import read_history
from ..translation.options import CALL_OPTIONS, RUN_OPTIONS, STREAM_CALLBACKS, check_options, without_options
from ..translation.request.parameters import check_single_choice
from ..values.replies import ChatResponse, RunResult
from ..values.run_events import RunDone
from .callbacks import EVERY_KIND, Callbacks
from .core import core_of
from .fallback import Call
from .inquiry import Inquiry, RunStep

if TYPE_CHECKING:
    from ..translation.history.item_types import Messages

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
        self.step = RunStep(journal.messages, journal.call_ids)
        self.step.may_restart = is_iterated and not heard

        controls = Controls(is_async=is_async, **{name: given[name] for name in _CONTROLS if name in keywords})
        planner = Planner(journal, controls, client, options, self._plan.options)
        self.agent = Agent(journal, planner, controls, self._ask)

    def flow(self) -> Flow[RunResult[Any]]:
        flow = self.agent.flow()
        return self._trace.run(flow, self._plan.target, self._journal) if self._trace else flow

    def _ask(self, plan: StepPlan) -> Flow[ChatResponse[Any]]:
        self.step.number = plan.number
        inquiry = Inquiry(plan.prompt, self._listens, self.step)
        return Call(core_of(plan.client, "step.client").chain, inquiry, plan.options).flow(self._trace)

    def _call_back(self, notice: Notice) -> Flow[None]:
        if isinstance(notice, MessageAdded):
            yield from self._invoke("on_message", notice.message)
            if notice.call:
                yield from self._invoke("on_tool_result", notice.call, notice.message)
        elif isinstance(notice, RunDone):
            yield from self._invoke("on_done", notice.result.stop_reason)

    def _invoke(self, name: str, *arguments: object) -> Flow[None]:
        if callback := self._keywords.get(name):
            yield from invoke(name, callback, *arguments)
