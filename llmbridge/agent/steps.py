"""What each step of a run asks, and of whom: the run's settings, as `before_step` leaves them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ..runtime.deadline import Deadline, deadline_passed
from ..runtime.flow import Flow, invoke
from ..tools.definition import Tool, unwrapped
from ..tools.inputs import VendorTool, read_tool_choice, read_tools
from ..translation.history.inputs import History, read_history
from ..translation.options import CALL_OPTIONS, OPTIONS_OF_ONE_PROVIDER, check_options, without_options
from ..translation.request.parameters import check_single_choice
from ..values.errors import InvalidRequestError, importing, malformed
from ..values.messages import ChatMessage
from ..values.parts import ToolCall
from ..values.replies import ChatResponse
from ..values.usage import Usage
from .state import RunState

if TYPE_CHECKING:
    from ..client.client import Client
    from ..translation.option_types import Message, Options
    from .deferred import DeferredTools

_CONTAINERS = frozenset((dict, list, tuple))


@dataclass
class RunSettings:
    """The options of a run that steer the loop and are never sent."""

    max_steps: int = 10
    approvals: Mapping[str, bool | str] = field(default_factory=dict)
    before_step: Callable[[Step], object] | None = None
    around_tool: Callable[[ToolCall, Callable[..., Any]], object] | None = None
    tool_timeout: float | None = None
    is_async: bool = False


class Step:
    """A step that is about to be taken. Changes to `options`, `prompt` and `client` hold for this step only.

    Attributes:
        number: The step's number, from 1.
        options: The call options, such as `tools`, `system` and `model`. The step's calls can reach only its tools.
        prompt: The messages to be sent.
        client: The client that is asked.
    """

    __slots__ = ("_state", "client", "is_over", "is_stopped", "number", "options", "prompt")  # `step.tools =` fails

    def __init__(self, number: int, state: RunState, options: dict[str, Any], client: Client) -> None:
        self.number = number
        self.options = options
        self.prompt: list[Any] = list(state.messages)
        self.client = client
        self.is_stopped = False
        self.is_over = False
        self._state = state

    @property
    def messages(self) -> list[ChatMessage]:
        """A copy of the history so far. To append to the history, use `add`."""
        return list(self._state.messages)

    @property
    def replies(self) -> list[ChatResponse[Any]]:
        """The replies so far, one for each step."""
        return list(self._state.replies)

    @property
    def usage(self) -> Usage:
        """The tokens that the run's steps have used."""
        return self._state.usage + Usage()

    def cost(self) -> Decimal | None:
        """US dollars for the run's steps, or None if a model is unpriced."""
        return self._state.cost()

    def add(self, *messages: Message | str) -> None:
        """Append messages to the history and to `prompt`. A string is a user's message. `on_message` gets each."""
        self._check_not_over()
        added = read_history([ChatMessage("user", each) if isinstance(each, str) else each for each in messages])
        for message in added.messages:
            self._state.add(message)
        self.prompt = [*read_history(self.prompt).messages, *added.messages] if added.messages else self.prompt

    def stop(self) -> None:
        """End the run with the status `stopped`. Nothing more is sent."""
        self._check_not_over()
        self.is_stopped = True

    def _check_not_over(self) -> None:
        if self.is_over:
            raise InvalidRequestError(
                "a Step can be used only while before_step runs", hint="Leave it in a queue for the next before_step."
            )


@dataclass
class StepPlan:
    """What one step of a run sends, and to which client."""

    number: int
    client: Any  # checked by the client's own layer
    prompt: History
    options: Options
    tools: dict[str, Tool]  # all that a call can reach, deferred ones too
    one_at_a_time: bool
    forbids_calls: bool


class _Tools:
    """A `tools` option, read once for all the steps that have it."""

    def __init__(self, given: Sequence[Any], is_async: bool) -> None:
        self._given = _copied(list(given))
        self.listed = read_tools(given)
        functions = {tool.name: tool for tool in self.listed if isinstance(tool, Tool)}
        for tool in () if is_async else functions.values():
            if (inner := unwrapped(tool)) and inner.is_async:
                raise InvalidRequestError(f"the tool {tool.name} is async, so it needs `await client.arun(...)`")
        self.deferred: DeferredTools | None = None
        if any(tool.defer for tool in functions.values()):
            with importing():
                from . import deferred

            self.deferred = deferred.DeferredTools(self.listed)
            functions[self.deferred.finder.name] = self.deferred.finder
        vendors = [tool for tool in self.listed if isinstance(tool, VendorTool)]
        self.by_name = {name: Tool(name) for tool in vendors for name in tool.names} | functions

    def is_read_from(self, given: Sequence[Any]) -> bool:
        """Two equal `Tool`s may differ in their settings, so only dicts are compared by value."""
        if len(given) != len(self._given):
            return False
        return all(
            new is old or (type(new) is dict and new == old) for new, old in zip(given, self._given, strict=True)
        )


class Planner:
    """What makes each step's plan, from the run's options and `before_step`."""

    def __init__(
        self, state: RunState, settings: RunSettings, client: Any, options: Options, with_defaults: Options
    ) -> None:
        """`with_defaults` is `options` with the client's defaults under them."""
        self._state = state
        self._settings = settings
        self._client = client
        self._options = options
        self._with_defaults = with_defaults
        self._deadline = Deadline(with_defaults.get("deadline"))
        self._tools: _Tools | None = None
        self._latest_tools: _Tools | None = None  # as `before_step` last left them
        self._is_forcing = read_tool_choice(with_defaults.get("tool_choice") or "auto").mode == "required"

    def stop_forcing(self) -> None:
        if self._is_forcing:
            self._is_forcing = False
            self._options = self._options | {"tool_choice": "auto"}
            self._with_defaults = self._with_defaults | {"tool_choice": "auto"}

    def default_step(self, number: int) -> StepPlan:
        """The step as the run's own options have it."""
        if self._tools is None:
            self._tools = self._latest_tools = _Tools(self._with_defaults.get("tools") or (), self._settings.is_async)
        prompt = History(list(self._state.messages))
        return self._plan(number, self._client, prompt, self._options, self._tools)

    def plan(self, number: int) -> Flow[StepPlan | None]:
        """None if the run is to stop."""
        before_step = self._settings.before_step
        plan = (yield from self._apply_before_step(number, before_step)) if before_step else self.default_step(number)
        if plan and self._deadline.is_set:
            if self._deadline.seconds_left <= 0:
                raise deadline_passed()
            plan.options["deadline"] = self._deadline.limit(plan.options.get("deadline"))
        return plan

    def _apply_before_step(self, number: int, before_step: Any) -> Flow[StepPlan | None]:
        step = Step(number, self._state, _copied(self._with_defaults), self._client)
        try:
            yield from invoke("before_step", before_step, step)
        finally:
            step.is_over = True
        yield from self._state.flush_messages()
        if step.is_stopped:
            return None
        if not isinstance(step.options, dict):
            raise malformed("step.options", "a dict", step.options)
        chosen = check_options(step.options, CALL_OPTIONS, "step.options")
        check_single_choice(chosen, "run()")
        is_untouched = step.prompt == self._state.messages  # by identity first, so this is quick
        prompt = History(step.prompt) if is_untouched else read_history(step.prompt)
        given = chosen.get("tools") or ()
        if not (self._latest_tools and self._latest_tools.is_read_from(given)):
            self._latest_tools = _Tools(given, self._settings.is_async)
        return self._plan(number, step.client, prompt, self._own_options(chosen, step.client), self._latest_tools)

    def _own_options(self, chosen: Options, client: Any) -> Options:
        """Another client gets the options as the step shows them. A fallback has defaults of its own."""
        unchanged = {name for name, value in chosen.items() if value == self._with_defaults.get(name)}
        if client is self._client:
            return without_options(chosen, *unchanged - self._options.keys())
        left_behind = unchanged & set(OPTIONS_OF_ONE_PROVIDER)
        if getattr(client, "provider", None) == self._client.provider:
            left_behind -= self._options.keys()
        return without_options(chosen, *left_behind)

    def _plan(self, number: int, client: Any, prompt: History, options: Options, tools: _Tools) -> StepPlan:
        with_defaults = self._with_defaults | options
        one_at_a_time = with_defaults.get("parallel_tool_calls") is False
        forbids_calls, forced = False, None
        if written := with_defaults.get("tool_choice"):
            choice = read_tool_choice(written)
            forbids_calls, forced = choice.mode == "none", choice.name
        offered: list[Any] = tools.deferred.offered(self._state.messages, forced) if tools.deferred else tools.listed
        options = options | {"tools": offered}
        return StepPlan(number, client, prompt, options, tools.by_name, one_at_a_time, forbids_calls)


def _copied(value: Any, depth: int = 4) -> Any:
    """Its dicts and lists are copies, as far down as a change in place is likely to reach."""
    if depth and type(value) is dict:
        return {name: _copied(item, depth - 1) for name, item in value.items()}
    if depth and type(value) in (list, tuple):
        return [_copied(item, depth - 1) if type(item) in _CONTAINERS else item for item in value]
    return value
