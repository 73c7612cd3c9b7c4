"""Fits a call's options to what the model takes."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ...adapters.base import Request
from ...catalog.rules import EFFORTS, SAMPLING, LimitTotalTokens
from ...tools.definition import Tool
from ...tools.inputs import ToolChoice, read_tool_choice
from ...values.base import CHAT
from ...values.errors import InvalidRequestError, UnsupportedError, malformed
from ..report import AdjustmentLog
from ..target import Target

if TYPE_CHECKING:
    from ..option_types import Options

DEFAULT_MAX_TOKENS = 16_384
LEAST_ROOM = 0.25  # of a window. With less left for the reply, the fault is the prompt's length.
_ESTIMATE_MARGIN = 1.5
_MOST_ALTERNATIVES = 20  # on every wire that has log probabilities
_CONDITIONS = {
    "always": "at this value",
    "reasoning": "while reasoning is on",
    "with_temperature": "beside temperature",
    "with_presence_penalty": "beside presence_penalty",
    "greedy": "at a temperature of 0",
    "with_tools": "in a request that has tools",
    "tool_stream": "in a stream that has tools",
}


def room_for_reply(limits: list[LimitTotalTokens], estimate: float) -> int | None:
    """What a prompt leaves of a window that it shares with the reply. None where the prompt itself is too long."""
    known = min(reversed(limits), key=lambda limit: abs(limit.estimate - estimate))
    growth = estimate - known.estimate
    prompt = known.prompt + _ESTIMATE_MARGIN * growth if growth >= 0 else known.prompt * estimate / known.estimate
    room = known.window - math.ceil(prompt)
    return room if room >= LEAST_ROOM * known.window else None


def fit_limit(request: Request, options: Options, target: Target, report: AdjustmentLog, room: int | None) -> None:
    limit, adapter = target.rules.most.get("max_tokens"), target.adapter
    if room:
        limit = min(room, limit or room)
    asked = options.get("max_tokens")
    if asked is None:
        if adapter.requires_max_tokens:
            request.settings["max_tokens"] = min(DEFAULT_MAX_TOKENS, limit or DEFAULT_MAX_TOKENS)
    elif asked == 0 and adapter.min_max_tokens:
        raise malformed("max_tokens", f"above 0 for {target.name}", asked)
    elif not adapter.requires_max_tokens and "max_tokens" in target.rules.refused_options:
        report.add("option_dropped", "max_tokens", f"{target.name} does not take max_tokens, so it is left out")
    else:
        least = target.rules.least.get("max_tokens", adapter.min_max_tokens)
        sent = request.settings["max_tokens"] = max(least, min(asked, limit or asked))
        if sent != asked:
            report.add(
                "option_clamped", "max_tokens", f"{target.name} takes max_tokens {sent} at the nearest, not {asked}"
            )


def fit_reasoning(request: Request, options: Options, target: Target, report: AdjustmentLog) -> None:
    """Needs the limit, the tools and the history in place."""
    rules, asked = target.rules, options.get("reasoning")
    if request.tools and "tool_calls" in rules.lacks:
        if target.protocol != CHAT:
            raise UnsupportedError(f"{target.name} cannot call tools")
        raise UnsupportedError(
            f"{target.name} cannot call tools on Chat Completions",
            hint='Use the provider "openai" or "openai-responses".',
        )
    if asked is not None:
        efforts = rules.allowed.get("reasoning", EFFORTS)
        if "reasoning" in rules.refused_options or not any(level in efforts for level in EFFORTS):
            if request.profile.reasons_by_default:
                report.add("option_dropped", "reasoning", f"{target.name} decides for itself how much it reasons")
            elif asked != "none":
                report.add("option_dropped", "reasoning", f"{target.name} does not reason")
        elif asked != "none" and "reasoning" in rules.conditional:
            report.add("option_dropped", "reasoning", f"{target.name} has no levels of reasoning, so none is named")
        else:
            request.reasoning = _nearest(asked, efforts)
            if request.reasoning != asked:
                report.add(
                    "option_clamped", "reasoning", f"{target.name} has no {asked!r}; {request.reasoning!r} is sent"
                )
    if request.reasons and (obstacle := _reasoning_obstacle(request, target)):
        request.reasoning = "none"
        report.add("reasoning_disabled", "reasoning", f"reasoning is off for {target.name}: {obstacle}")


def _reasoning_obstacle(request: Request, target: Target) -> str | None:
    off = target.rules.reasoning_off
    if request.tools and "with_tools" in off:
        return f"{'on Chat Completions ' if target.protocol == CHAT else ''}it calls tools only with reasoning off"
    if not request.stream and "not_streamed" in off:
        return "it reasons only in a stream"
    return target.adapter.reasoning_obstacle(request)


def _nearest(asked: str, efforts: Collection[str]) -> str:
    """Ties go up, and only "none" turns reasoning off."""
    wanted = EFFORTS.index(asked)
    levels = [level for level in EFFORTS if level in efforts and (level != "none" or asked == "none")] or ["none"]
    return min(reversed(levels), key=lambda level: abs(EFFORTS.index(level) - wanted))


def fit_sampling(request: Request, options: Options, target: Target, report: AdjustmentLog) -> None:
    """Needs reasoning decided."""
    rules, settings = target.rules, request.settings
    for name in SAMPLING:
        value: Any = options.get(name)
        if value is None:
            continue
        if (name, value) == ("n", 1) or (name == "stop" and not value):  # they ask for nothing, and some refuse them
            continue
        if name in rules.refused_options:
            report.add("option_dropped", name, f"{target.name} refuses or ignores {name}, so it is left out")
        elif name in rules.conditional and (condition := _refusing_condition(name, value, request)):
            is_second_sampler = name == "top_p" and condition == "with_temperature"
            why = (
                "takes temperature or top_p, not both"
                if is_second_sampler
                else f"refuses {name} {_CONDITIONS[condition]}"
            )
            report.add("option_dropped", name, f"{target.name} {why}, so it is left out")
        else:
            settings[name] = value
    for name in SAMPLING:
        if name not in settings:
            continue
        if name == "stop":
            _fit_stop(settings, target, report)
        elif name in rules.most and settings[name] > (most := rules.most[name]):
            settings[name] = most
            report.add("option_clamped", name, f"{target.name} takes {name} {most} at most")
        elif name in rules.least and settings[name] < (least := rules.least[name]):
            settings[name] = least
            report.add("option_clamped", name, f"{target.name} takes {name} {least} at least")


def _fit_stop(settings: dict[str, Any], target: Target, report: AdjustmentLog) -> None:
    given, most = settings.pop("stop"), target.rules.most.get("stop")
    stops = [given] if isinstance(given, str) else list(given)
    refuses_blanks = any(rule.when == "blank" for rule in target.rules.conditional.get("stop", ()))
    if refuses_blanks and not all(map(str.strip, stops)):
        stops = list(filter(str.strip, stops))
        report.add("option_clamped", "stop", f"{target.name} refuses a sequence that is only white space")
    if most is not None and len(stops) > most:
        del stops[most:]
        report.add("option_clamped", "stop", f"{target.name} takes {most} sequences at most; the first are sent")
    if stops:
        settings["stop"] = stops


def _refusing_condition(name: str, value: Any, request: Request) -> str | None:
    """The condition under which a rule drops this option, if the request meets one."""
    holds = {
        "always": True,
        "reasoning": request.reasons,
        "with_temperature": "temperature" in request.settings,
        "with_presence_penalty": "presence_penalty" in request.settings,
        "greedy": request.settings.get("temperature") == 0,
        "with_tools": request.tools,
        "tool_stream": request.stream and request.tools,
    }
    for rule in request.rules.conditional.get(name, ()):
        if holds.get(rule.when) and not _is_within(value, rule.unless_within):
            return rule.when
    return None


def fit_logprobs(request: Request, options: Options, target: Target, report: AdjustmentLog) -> None:
    """Needs reasoning decided."""
    asked = options["logprobs"] or 0
    if "logprobs" in target.rules.refused_options:
        report.add("option_dropped", "logprobs", f"{target.name} gives none")
    elif condition := _refusing_condition("logprobs", asked, request):
        report.add("option_dropped", "logprobs", f"{target.name} gives none {_CONDITIONS[condition]}")
    else:
        request.logprobs = min(asked, _MOST_ALTERNATIVES, target.rules.most.get("logprobs", asked))
        if request.logprobs != asked:
            report.add("option_clamped", "logprobs", f"{target.name} gives {request.logprobs} alternatives at most")


def _is_within(value: float, bounds: tuple[float, float] | None) -> bool:
    return bounds is not None and bounds[0] <= value <= bounds[1]


def fit_tool_choice(request: Request, choice: ToolChoice, target: Target, report: AdjustmentLog) -> None:
    """Needs reasoning decided. A named tool is known by the name that is sent."""
    if not request.tools:
        return
    limits = {mode for mode, when in target.rules.tool_choice if when == "always" or request.reasons}
    if "field" in limits:
        limits.add("any")
    if "required_unnamed" in limits and (not choice.name or "named" in limits):
        limits.add("required")
    if choice.written and ("any" in limits or not target.adapter.has_typed_tool_choice):
        report.add("option_dropped", "tool_choice", f"{target.name} has no tool choice {choice.written['type']!r}")
        choice = ToolChoice(choice.mode)
    if choice.mode == "required" and limits & {"required", "any"}:
        never = any(when == "always" and mode != "named" for mode, when in target.rules.tool_choice)
        when = "" if never else " while reasoning is on"
        report.add("tool_choice_relaxed", "tool_choice", f"{target.name} cannot be made to call a tool{when}")
        choice = ToolChoice("auto")
    elif choice.mode == "none" and "any" in limits:
        report.add("tools_narrowed", "tool_choice", f"{target.name} does not obey the choice, so no tools are sent")
        request.tools = []
    elif choice.name and "named" in limits:
        why = f"{target.name} does not obey the name, so only {choice.name} is sent"
        report.add("tools_narrowed", "tool_choice", why)
        request.tools = [tool for tool in request.tools if tool.name == choice.name]
        choice = ToolChoice("required")
    request.tool_choice = None if "field" in limits else choice


def fit_citations(request: Request, options: Options, target: Target, report: AdjustmentLog) -> None:
    """It comes before the history's repair, since it decides whether a text file is a document."""
    choice = options.get("tool_choice")
    if not target.adapter.has_citations or "citations" in target.rules.refused_options:
        report.add("option_dropped", "citations", f"{target.name} has no citations of documents")
    elif options.get("response_format") is not None:
        report.add("option_dropped", "citations", f"{target.name} gives no citations beside response_format")
    elif choice is not None and read_tool_choice(choice).mode == "required":
        report.add("option_dropped", "citations", f"{target.name} gives no citations beside a forced tool")
    else:
        request.citations = True


def fit_parallel_calls(request: Request, options: Options, target: Target, report: AdjustmentLog) -> None:
    asked = options.get("parallel_tool_calls")
    if "parallel_tool_calls" not in target.rules.refused_options:
        request.parallel_tool_calls = asked
    elif asked is False and any(isinstance(tool, Tool) for tool in request.tools):
        report.add("option_dropped", "parallel_tool_calls", f"{target.name} may still ask for several calls at once")


def check_single_choice(options: Options, method: str) -> None:
    if (options.get("n") or 1) > 1:
        raise InvalidRequestError(f"n is for chat() only; {method} gives one reply")
