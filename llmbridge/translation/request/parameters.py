"""Fits a call's options to what the model takes."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ...adapters.base import SETTINGS, Request
from ...tools.definition import Tool
from ...tools.inputs import ToolChoice
from ...values.errors import InvalidRequestError, UnsupportedError, malformed
from ...values.vendor_data import CHAT
from ..options import EFFORTS
from ..repair.report import Report
from ..target import Target

if TYPE_CHECKING:
    from ..option_types import Options

DEFAULT_MAX_TOKENS = 16_384
_MOST_ALTERNATIVES = 20  # on every wire that has log probabilities
SAMPLING = tuple(name for name in SETTINGS if name != "max_tokens")


def fit_limit(request: Request, options: Options, target: Target, report: Report) -> None:
    limit, adapter = request.profile.max_output_tokens, target.adapter
    asked = options.get("max_tokens")
    if asked is None:
        if adapter.requires_max_tokens:
            request.settings["max_tokens"] = min(DEFAULT_MAX_TOKENS, limit or DEFAULT_MAX_TOKENS)
    elif asked == 0 and adapter.min_max_tokens:
        raise malformed("max_tokens", f"above 0 for {target.name}", asked)
    elif not adapter.requires_max_tokens and _is_refused("max_tokens", target):
        report.add("option_dropped", "max_tokens", f"{target.name} does not take it")
    else:
        sent = request.settings["max_tokens"] = max(adapter.min_max_tokens, min(asked, limit or asked))
        if sent != asked:
            report.add("option_clamped", "max_tokens", f"{target.name} takes {sent} at the nearest, not {asked}")


def fit_reasoning(request: Request, options: Options, target: Target, report: Report) -> None:
    """Needs the limit, the tools and the history in place."""
    profile, asked = request.profile, options.get("reasoning")
    is_chat = target.protocol == CHAT
    if is_chat and request.tools and profile.tools_on_chat == "never":
        raise UnsupportedError(
            f"{target.name} cannot call tools on Chat Completions",
            hint='Use the provider "openai" or "openai-responses".',
        )
    if asked is not None:
        efforts = _efforts(target)
        if not efforts or "reasoning" in (profile.refuses or ()):
            if profile.reasons_by_default:
                report.add("option_dropped", "reasoning", f"{target.name} decides for itself how much it reasons")
            elif asked != "none":
                report.add("option_dropped", "reasoning", f"{target.name} does not reason")
        else:
            request.reasoning = _nearest(asked, efforts)
            if request.reasoning != asked:
                report.add(
                    "option_clamped", "reasoning", f"{target.name} has no {asked!r}; {request.reasoning!r} is sent"
                )
    if request.reasons and (obstacle := target.adapter.reasoning_obstacle(request)):
        request.reasoning = "none"
        report.add("reasoning_disabled", "reasoning", f"reasoning is off for {target.name}: {obstacle}")


def _efforts(target: Target) -> list[str]:
    """The levels that the model, the endpoint and the wire all have."""
    profile, efforts = target.profile, list(EFFORTS)
    if target.protocol == CHAT and profile.top_effort_on_chat in efforts:
        del efforts[efforts.index(profile.top_effort_on_chat) + 1 :]
    for known in (profile.efforts, target.provider.efforts):
        efforts = [level for level in efforts if known is None or level in known]
    return efforts


def _nearest(asked: str, efforts: Collection[str]) -> str:
    """Ties go up, and only "none" turns reasoning off."""
    wanted = EFFORTS.index(asked)
    levels = [level for level in EFFORTS if level in efforts and (level != "none" or asked == "none")] or ["none"]
    return min(reversed(levels), key=lambda level: abs(EFFORTS.index(level) - wanted))


def fit_sampling(request: Request, options: Options, target: Target, report: Report) -> None:
    """Needs reasoning decided."""
    profile, settings = request.profile, request.settings
    limited = profile.while_reasoning if profile.while_reasoning and request.reasons else {}
    for name in SAMPLING:
        value: Any = options.get(name)
        if value is None:
            continue
        if (name, value) == ("n", 1) or (name == "stop" and not value):  # they ask for nothing, and some refuse them
            continue
        if _is_refused(name, target):
            report.add("option_dropped", name, f"{target.name} refuses or ignores it")
        elif name in limited and not _is_within(value, limited[name]):
            report.add("option_dropped", name, f"{target.name} refuses it while reasoning is on")
        elif name == "top_p" and profile.one_sampler and "temperature" in settings:
            report.add("option_dropped", name, f"{target.name} takes temperature or top_p, not both")
        elif name == "stop":
            settings[name] = [value] if isinstance(value, str) else list(value)
        else:
            settings[name] = value
    hottest = profile.max_temperature or target.adapter.max_temperature
    most = profile.max_stop_sequences
    if hottest is not None and settings.get("temperature", 0) > hottest:
        settings["temperature"] = hottest
        report.add("option_clamped", "temperature", f"{target.name} takes {hottest} at most")
    if most is not None and len(settings.get("stop", ())) > most:
        del settings["stop"][most:]
        report.add("option_clamped", "stop", f"{target.name} takes {most} sequences at most; the first are sent")


def fit_logprobs(request: Request, options: Options, target: Target, report: Report) -> None:
    """Needs reasoning decided."""
    profile, asked = request.profile, options["logprobs"] or 0
    if not target.adapter.has_logprobs or "logprobs" in (profile.refuses or ()):
        report.add("option_dropped", "logprobs", f"{target.name} gives none")
    elif request.reasons and "logprobs" in (profile.while_reasoning or ()):
        report.add("option_dropped", "logprobs", f"{target.name} gives none while reasoning is on")
    elif request.stream and request.tools and not target.provider.logprobs_in_tool_streams:
        report.add("option_dropped", "logprobs", f"{target.name} gives none in a stream that has tools")
    else:
        request.logprobs = min(asked, _MOST_ALTERNATIVES)
        if request.logprobs != asked:
            report.add("option_clamped", "logprobs", f"{target.name} gives {request.logprobs} alternatives at most")


def _is_within(value: float, bounds: tuple[float, float] | None) -> bool:
    return bounds is not None and bounds[0] <= value <= bounds[1]


def _is_refused(name: str, target: Target) -> bool:
    adapter = target.adapter
    wire_takes_it = name in adapter.setting_fields and name not in adapter.refused_settings
    return not wire_takes_it or name in (target.profile.refuses or ())


def fit_tool_choice(request: Request, choice: ToolChoice, target: Target, report: Report) -> None:
    """Needs reasoning decided. A named tool is known by the name that is sent."""
    profile = request.profile
    if not request.tools:
        return
    if choice.written and (profile.tool_choice == "ignored" or not target.adapter.has_typed_tool_choice):
        report.add("option_dropped", "tool_choice", f"{target.name} has no tool choice {choice.written['type']!r}")
        choice = ToolChoice(choice.mode)
    never = profile.forced_tool == "never" or profile.tool_choice == "ignored"
    if choice.mode == "required" and (never or (profile.forced_tool == "without_reasoning" and request.reasons)):
        when = "" if never else " while reasoning is on"
        report.add("tool_choice_relaxed", "tool_choice", f"{target.name} cannot be made to call a tool{when}")
        choice = ToolChoice("auto")
    elif choice.mode == "none" and profile.tool_choice == "ignored":
        report.add("tools_narrowed", "tool_choice", f"{target.name} does not obey the choice, so no tools are sent")
        request.tools = []
    elif choice.name and profile.tool_choice == "unnamed":
        why = f"{target.name} does not obey the name, so only {choice.name} is sent"
        report.add("tools_narrowed", "tool_choice", why)
        request.tools = [tool for tool in request.tools if tool.name == choice.name]
        choice = ToolChoice("required")
    request.tool_choice = choice


def fit_parallel_calls(request: Request, options: Options, target: Target, report: Report) -> None:
    asked = options.get("parallel_tool_calls")
    if target.adapter.has_parallel_switch and "parallel_tool_calls" not in (request.profile.refuses or ()):
        request.parallel_tool_calls = asked
    elif asked is False and any(isinstance(tool, Tool) for tool in request.tools):
        report.add("option_dropped", "parallel_tool_calls", f"{target.name} may still ask for several calls at once")


def check_single_choice(options: Options, method: str) -> None:
    if (options.get("n") or 1) > 1:
        raise InvalidRequestError(f"n is for chat() only; {method} gives one reply")
