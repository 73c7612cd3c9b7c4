"""The agent loop. Its whole state is the list of messages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from ..runtime.flow import Flow, shielded
from ..tools.definition import Tool
from ..translation.repair.pairing import unanswered_calls
from ..values.errors import InvalidRequestError, LlmError
from ..values.events import closing_events
from ..values.messages import ChatMessage
from ..values.parts import ToolCall
from ..values.replies import ChatResponse, RunResult, RunStatus, bills_of
from ..values.run_events import RunDone, StepStart
from .controls import Controls
from .journal import Journal
from .planner import Planner, StepPlan
from .tool_run import ToolRun
from .workshop import Workshop

_REFUSED = "The user did not approve this call."
_FORBIDDEN = "No tool may be called now. Answer without one."
_UNFINISHED = "This call was not run: its reply was cut off or refused."


class Ask(Protocol):
    def __call__(self, plan: StepPlan) -> Flow[ChatResponse[Any]]:
        """One step's reply, after the events of its stream."""


class Agent:
    def __init__(self, journal: Journal, planner: Planner, controls: Controls, ask: Ask) -> None:
        self._journal = journal
        self._planner = planner
        self._controls = controls
        self._ask = ask
        self._workshop: Workshop | None = None
        self.result: RunResult[Any] | None = None

    def messages(self) -> list[ChatMessage]:
        """The history so far, with the result of every tool that has ended."""
        waiting = self._workshop.finished_results() if self._workshop else []
        return self._journal.messages + waiting

    def flow(self) -> Flow[RunResult[Any]]:
        journal = self._journal
        try:
            status = yield from self._loop()
        except GeneratorExit:  # collected unfinished, so nothing can be waited for
            if self._workshop:
                self._workshop.cancel()
            raise
        except BaseException as error:
            yield shielded(self._wind_up(error))
            if isinstance(error, LlmError):
                error.history = self.messages()
                error.add_bills(bills_of(journal.replies))
            raise
        self.result = RunResult(status, journal.messages, unanswered_calls(journal.messages), journal.replies)
        yield from journal.emit(RunDone(self.result))
        return self.result

    def _wind_up(self, cause: BaseException) -> Flow[None]:
        """A caller who cancels or leaves wants no more done. After a failure or Ctrl-C, running tools may end."""
        is_interrupt = isinstance(cause, KeyboardInterrupt) and not self._controls.is_async
        if self._workshop:
            yield from self._workshop.wind_up(lets_tools_end=isinstance(cause, Exception) or is_interrupt)
        yield from self._journal.offer_at_the_end()

    def _loop(self) -> Flow[RunStatus]:
        journal, planner = self._journal, self._planner
        plan = planner.usual(1)
        pending = unanswered_calls(journal.messages)
        _check_approvals(self._controls.approvals, pending, plan.tools)
        if pending:
            if not (yield from self._answer(pending, plan, self._controls.approvals)):
                return "needs_approval"
            planner.stop_forcing()  # the forced step was before the pause
        for number in range(1, self._controls.max_steps + 1):
            if (chosen := (yield from planner.plan(number))) is None:
                return "stopped"
            reply = yield from self._step(chosen)
            if reply.stop_reason in ("tool_calls", "pause") and reply.tool_calls:
                if not (yield from self._answer(reply.tool_calls, chosen, None)):
                    return "needs_approval"
            elif reply.stop_reason != "pause":
                for call in reply.tool_calls:
                    journal.add(call.result(_UNFINISHED, is_error=True))
                yield from journal.offer()
                return "done"
        return "max_steps"

    def _step(self, plan: StepPlan) -> Flow[ChatResponse[Any]]:
        yield from self._journal.emit(StepStart(plan.number))
        reply = yield from self._ask(plan)
        self._journal.add_reply(reply)
        self._planner.stop_forcing()
        yield closing_events(reply)
        yield from self._journal.offer()
        return reply

    def _answer(self, calls: list[ToolCall], plan: StepPlan, approvals: Mapping[str, bool | str] | None) -> Flow[bool]:
        """Answer the calls that may be answered, and say whether that was all. Without `approvals` they are new."""
        runs = []
        for call in calls:
            run = ToolRun(call, plan.tools)
            if approvals is None:
                if plan.forbids_calls:  # not every server can be made to obey the choice
                    run.refuse(_FORBIDDEN)
                if (yield from run.must_wait()):
                    continue
            elif (decision := approvals.get(call.id)) is None:
                continue
            elif decision is not True:
                run.refuse(f"{_REFUSED} {decision or ''}".strip())
            runs.append(run)
        batches = [[run] for run in runs] if plan.one_at_a_time else [runs]
        for batch in batches:
            self._workshop = Workshop(batch, self._journal, self._controls)
            yield from self._workshop.flow()
        return len(runs) == len(calls)


def _check_approvals(approvals: Mapping[str, bool | str], calls: list[ToolCall], tools: Mapping[str, Tool]) -> None:
    pending = {call.id: call for call in calls}
    for id, decision in approvals.items():
        if id not in pending:
            raise InvalidRequestError(
                f"approvals names {id!r}, which is not a pending call; pending: {list(pending)}",
                hint="A call is pending only at the end of the history. Add later messages with step.add().",
            )
        tool = tools.get(pending[id].name)
        if decision is True and (tool is None or tool.function is None):
            raise InvalidRequestError(
                f"the call {id!r} is approved, and tools has no function for {pending[id].name}",
                hint="Pass the function in tools, or append call.result(...) to the messages yourself.",
            )
