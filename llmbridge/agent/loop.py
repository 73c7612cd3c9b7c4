"""The agent loop. Its whole state is the list of messages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from ..runtime.flow import Flow, shielded
from ..tools.definition import Tool
from ..translation.repair.calls import unanswered_calls
from ..values.errors import InvalidRequestError, LlmError
from ..values.events import closing_events
from ..values.messages import ChatMessage
from ..values.parts import ToolCall
from ..values.replies import ChatResponse, RunResult, RunStatus, bills_of
from ..values.run_events import RunDone, StepStart
from .state import RunState
from .steps import Planner, RunSettings, StepPlan
from .tools import ToolExecutor, ToolRun

_REFUSED = "The user did not approve this call."
_FORBIDDEN = "No tool may be called now. Answer without one."
_UNFINISHED = "This call was not run: its reply was cut off or refused."


class RefusalToRun(str):
    """A reason in `approvals` that refuses a call only if the run could run it. One for the caller stays pending."""


def refusal(decision: bool | str | None) -> str:
    """What the model is told of a call that was not approved."""
    return f"{_REFUSED} {decision or ''}".strip()


class Ask(Protocol):
    """What the tool loop calls to get a step's reply."""

    def __call__(self, plan: StepPlan) -> Flow[ChatResponse[Any]]:
        """One step's reply, after the events of its stream."""


class Agent:
    """The tool loop of one run: it asks the model, has the tools run, and asks again."""

    def __init__(self, state: RunState, planner: Planner, settings: RunSettings, ask: Ask) -> None:
        self._state = state
        self._planner = planner
        self._settings = settings
        self._ask = ask
        self._executor: ToolExecutor | None = None
        self.tools: Mapping[str, Tool] = {}  # those that the latest calls could reach
        self.result: RunResult[Any] | None = None

    def messages(self) -> list[ChatMessage]:
        """The history so far, with the result of every tool that has ended."""
        waiting = self._executor.finished_results() if self._executor else []
        return self._state.messages + waiting

    def flow(self) -> Flow[RunResult[Any]]:
        state = self._state
        try:
            status = yield from self._loop()
        except GeneratorExit:  # collected unfinished, so nothing can be waited for
            if self._executor:
                self._executor.cancel()
            raise
        except BaseException as error:
            yield shielded(self._shut_down(error))
            if isinstance(error, LlmError):
                error.history = self.messages()
                error.add_bills(bills_of(state.replies))
            raise
        self.result = RunResult(status, state.messages, unanswered_calls(state.messages), state.replies)
        yield from state.emit(RunDone(self.result))
        return self.result

    def _shut_down(self, cause: BaseException) -> Flow[None]:
        """A caller who cancels or leaves wants no more done. After a failure or Ctrl-C, running tools may end."""
        is_interrupt = isinstance(cause, KeyboardInterrupt) and not self._settings.is_async
        if self._executor:
            yield from self._executor.shut_down(lets_tools_end=isinstance(cause, Exception) or is_interrupt)
        yield from self._state.flush_after_failure()

    def _loop(self) -> Flow[RunStatus]:
        state, planner = self._state, self._planner
        plan = planner.default_step(1)
        pending = unanswered_calls(state.messages)
        _check_approvals(self._settings.approvals, pending, plan.tools)
        if pending:
            if not (yield from self._answer(pending, plan, self._settings.approvals)):
                return "needs_approval"
            planner.stop_forcing()  # the forced step was before the pause
        for number in range(1, self._settings.max_steps + 1):
            if (chosen := (yield from planner.plan(number))) is None:
                return "stopped"
            reply = yield from self._step(chosen)
            if reply.stop_reason in ("tool_calls", "pause") and (calls := reply.tool_calls):
                if not (yield from self._answer(calls, chosen, None)):
                    return "needs_approval"
            elif reply.stop_reason != "pause":
                for call in reply.tool_calls:
                    state.add(call.result(_UNFINISHED, is_error=True))
                yield from state.flush_messages()
                return "done"
        return "max_steps"

    def _step(self, plan: StepPlan) -> Flow[ChatResponse[Any]]:
        is_watched = self._state.is_watched
        if is_watched:
            yield from self._state.emit(StepStart(plan.number))
        reply = yield from self._ask(plan)
        self._state.add_reply(reply)
        self._planner.stop_forcing()
        if is_watched:
            yield closing_events(reply)
            yield from self._state.flush_messages()
        return reply

    def _answer(self, calls: list[ToolCall], plan: StepPlan, approvals: Mapping[str, bool | str] | None) -> Flow[bool]:
        """Answer the calls that may be answered, and say whether that was all. Without `approvals` they are new."""
        runs, self.tools = [], plan.tools
        for call in calls:
            if approvals is None:
                # Not every server can be made to obey tool_choice="none".
                run = ToolRun(call, plan.tools, _FORBIDDEN if plan.forbids_calls else None)
                if not (yield from run.must_wait()):
                    runs.append(run)
            elif (decision := approvals.get(call.id)) is not None and not _is_for_the_caller(decision, call, plan):
                runs.append(ToolRun(call, plan.tools, None if decision is True else refusal(decision)))
        for group in _parallel_groups(runs, plan.one_at_a_time):
            self._executor = ToolExecutor(group, self._state, self._settings)
            yield from self._executor.flow()
        return len(runs) == len(calls)


def _is_for_the_caller(decision: bool | str, call: ToolCall, plan: StepPlan) -> bool:
    return isinstance(decision, RefusalToRun) and call.name in plan.tools and not plan.tools[call.name].function


def _parallel_groups(runs: list[ToolRun], one_at_a_time: bool) -> list[list[ToolRun]]:
    """The calls in their order, grouped into those that may run side by side."""
    groups: list[list[ToolRun]] = []
    for run in runs:
        if not groups or one_at_a_time or run.is_sequential or groups[-1][-1].is_sequential:
            groups.append([])
        groups[-1].append(run)
    return groups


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
