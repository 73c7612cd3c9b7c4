"""Drops and renames the fields of a written body as the target's rules say, and reports the rules that were learned."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...adapters.base import Request
from ...catalog.rules import (
    ClampOption,
    DropField,
    DropOption,
    FillField,
    LimitOutput,
    LimitSchema,
    LimitToolChoice,
    LimitTotalTokens,
    RenameField,
    Rule,
    SetProfileField,
    SystemMessages,
)
from ...tools.definition import Tool
from ...values.json import Json, merged, nested
from ..report import AdjustmentLog
from ..target import Target

if TYPE_CHECKING:
    from ..option_types import Options


def report_quiet_rules(
    request: Request, options: Options, target: Target, wants_stream: bool, report: AdjustmentLog
) -> None:
    """Some rules lose nothing, and the passes follow them without a word. One that was learned is reported even so."""
    changes = (_quiet_change(rule, request, options, wants_stream) for rule in target.added_rules)
    for path, what in dict.fromkeys(filter(None, changes)):
        report.add("request_reshaped", path, f"{target.name} {what}")


def _quiet_change(rule: Rule, request: Request, options: Options, wants_stream: bool) -> tuple[str, str] | None:
    roles = [message.role for message in request.messages]
    has_format = options.get("response_format") is not None
    match rule:
        case SystemMessages("no_developer") if "developer" in roles:
            return "messages", "refuses the role developer, so it is sent as system"
        case SystemMessages("single") if "system" in roles:
            return "messages", "takes one system message, so any others are joined to it"
        case FillField(name, on=on) if any(m.calls or on == m.role for m in request.messages):
            return "messages", f"needs {name} in the assistant's turns, so it is filled in"
        case LimitOutput("stream" | "tool_stream" | "output_stream") if wants_stream and not request.stream:
            return "stream", "refuses to stream this request, so the reply is delivered whole"
        case LimitOutput("native_schema" | "json_mode") if has_format:
            return "response_format", "refuses this response_format, so the prompt asks for it"
        case LimitOutput("schema_with_tools") if has_format and request.tools:
            return "response_format", "refuses a response_format beside tools, so the prompt asks for it"
        case LimitSchema(repairs=repairs) if "typed_root" in repairs and any(map(takes_no_arguments, request.tools)):
            return "tools", "needs parameters in each tool, so one that has none gets an empty object"
        case SetProfileField("thinking", form) if request.reasons:
            return "reasoning", f"takes reasoning in another form, so it is sent as {form}"
        case ClampOption("max_tokens") | LimitTotalTokens() if "max_tokens" in request.settings.keys() - options.keys():
            return "max_tokens", f"takes a lower limit than the default, so {request.settings['max_tokens']} is sent"
        case LimitToolChoice("field") if request.tools and options.get("tool_choice") == "auto":
            return "tool_choice", "refuses tool_choice, so it is left out"
        case DropOption("parallel_tool_calls" as name) if request.tools and options.get(name):
            return name, f"refuses {name}, so it is left out"
        case DropOption("reasoning" as name) if options.get(name) == "none":
            return name, f"refuses {name}, so it is left out"
    return None


def takes_no_arguments(tool: object) -> bool:
    return isinstance(tool, Tool) and not tool.parameters.get("properties")


def edit_body(body: Json, target: Target, report: AdjustmentLog) -> Json:
    """Nothing is changed in place, since a body shares its dicts with the caller's tools and messages."""
    for rule in target.rules.body_edits:
        body = _drop(body, rule, target, report) if isinstance(rule, DropField) else _rename(body, rule, target, report)
    return body


def _drop(body: Json, rule: DropField, target: Target, report: AdjustmentLog) -> Json:
    removed: list[Any] = []
    rest: Json = _without(body, rule.path.split("."), removed)
    if removed and not rule.quiet:
        code = "option_dropped" if rule.lossy else "vendor_data_omitted"
        report.add(code, rule.path, f"{target.name} refuses {rule.path}, so it is left out")
    return rest


def _rename(body: Json, rule: RenameField, target: Target, report: AdjustmentLog) -> Json:
    removed: list[Any] = []
    rest: Json = _without(body, rule.old.split("."), removed)
    if not removed:
        return body
    if not rule.quiet:
        report.add("field_renamed", rule.old, f"{target.name} refuses {rule.old}, so it is sent as {rule.new}")
    return merged(rest, nested(rule.new, removed[0]))


def _without(value: Any, path: Sequence[str], removed: list[Any]) -> Any:
    """`value` less what is at `path`, which is added to `removed`."""
    step, rest = path[0], path[1:]
    if step == "*":
        return [_without(item, rest, removed) for item in value] if isinstance(value, list | tuple) else value
    if not isinstance(value, dict) or step not in value:
        return value
    if rest:
        return {**value, step: _without(value[step], rest, removed)}
    value = dict(value)
    removed.append(value.pop(step))
    return value
