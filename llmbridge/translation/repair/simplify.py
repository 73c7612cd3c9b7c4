"""Simpler histories, for a chat template that takes one call in a turn, no calls at all, or nothing but strings."""

from __future__ import annotations

from ...values.messages import ChatMessage, build_message, content_parts
from ...values.parts import Part, Text, ToolCall, text_of
from ..report import AdjustmentLog
from ..target import Target


def simplify(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    """Results must already follow their calls."""
    shapes = target.rules.history
    if "calls_as_text" in shapes:
        history = _with_calls_as_text(history, target, report)
    elif "single_calls" in shapes:
        history = _with_single_calls(history, target, report)
    if "string_content" in shapes:
        history = [_with_one_text(message, target, report) for message in history]
    return history


def _with_single_calls(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    repaired: list[ChatMessage] = []
    messages = iter(history)
    for message in messages:
        if len(message.calls) < 2:
            repaired.append(message)
            continue
        report.add("calls_split", message, f"{target.name} takes one call in a turn, so each goes before its result")
        results = {result.tool_call_id: result for result in (next(messages) for _ in message.calls)}
        first, *later = message.calls
        turns = [message.with_parts(part for part in message.parts if type(part) is not ToolCall or part is first)]
        turns += [build_message("assistant", [call], message.name) for call in later]
        for turn in turns:
            repaired += [report.note_source(turn, message), results[turn.calls[0].id]]
    return repaired


def _with_calls_as_text(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    repaired: list[ChatMessage] = []
    calls: dict[str, str] = {}
    for message in history:
        parts: list[Part]
        if message.calls:
            report.add("calls_as_text", message, f"{target.name} takes no calls in a history, so they go as text")
            calls = {call.id: f"{call.name} with {call.raw_arguments or '{}'}" for call in message.calls}
            parts = [part for part in message.parts if type(part) not in (ToolCall, Text)]
            lines = [message.content or "", *(f"[I called the tool {call}]" for call in calls.values())]
            message = report.note_source(message.with_parts([*parts, Text("\n".join(lines).lstrip())]), message)
        elif message.role == "tool":
            result = message.result
            label = f"[{'Error from' if result.is_error else 'Result of'} {calls.get(result.call_id, 'a tool')}]"
            parts = [Text(f"{label}\n{result.text}"), *(part for part in result.parts if type(part) is not Text)]
            message = report.note_source(build_message("user", parts), message)
        repaired.append(message)
    return repaired


def _with_one_text(message: ChatMessage, target: Target, report: AdjustmentLog) -> ChatMessage:
    is_result = message.role == "tool"
    written = content_parts(message)
    texts = [part for part in written if type(part) is Text]
    is_list = type(message.result.content) is tuple if is_result else len(texts) > 1 or message.shape == "list"
    if not (is_list and texts) or any(type(part) not in (Text, ToolCall) for part in written):
        return message
    report.add("request_reshaped", message, f"{target.name} takes content only as a string, so its parts are joined")
    text = text_of(texts, "\n\n")
    parts: list[Part] = [message.result.with_content(text)] if is_result else [Text(text), *message.calls]
    return report.note_source(build_message(message.role, parts, message.name, message.origin, message.native), message)
