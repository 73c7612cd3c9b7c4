"""Removes blank text and empty turns where the target refuses them."""

from __future__ import annotations

from ...values.messages import ChatMessage, build_message
from ...values.parts import Part, Text, ToolResult
from ...values.vendor_data import CHAT
from ..target import Target
from .report import Report

_EMPTY_TURN = "(empty)"


def remove_blanks(history: list[ChatMessage], target: Target, report: Report) -> list[ChatMessage]:
    repaired: list[ChatMessage] = []
    for message in history:
        if not message.plain:
            message = _without_blank_text(message, target, report)
            if not message.parts and not (message.native and target.protocol == CHAT):  # Chat has fields such as audio
                if message.role != "user" or (repaired and repaired[-1].role in ("user", "tool")):
                    report.add("blank_removed", message, "the turn is empty, so it is left out")
                    continue
                # Without it, the turn before would become a prefill.
                report.add("filler_added", message, f"the turn is empty, so it is sent as {_EMPTY_TURN!r}")
                message = report.made(build_message("user", [Text(_EMPTY_TURN)]), message)
        repaired.append(message)
    return repaired


def _without_blank_text(message: ChatMessage, target: Target, report: Report) -> ChatMessage:
    shapes = target.rules.history
    refuses_blank = "no_blank_text" in shapes
    is_strict = "no_empty_assistant" in shapes and message.role == "assistant"
    if is_strict and not message.calls and not (message.content or "").strip():
        return report.made(build_message("assistant", ()), message)
    if not (refuses_blank or "no_empty_text" in shapes):
        return message

    def is_refused(part: Part) -> bool:
        if type(part) is not Text:
            return False
        return not part.text.strip() if refuses_blank else not part.text and part.native is None  # or it is signed

    first = message.parts[0] if message.parts else None
    written = first.parts if type(first) is ToolResult else message.parts
    parts = [part for part in written if not is_refused(part)]
    if len(parts) == len(written) or (type(first) is ToolResult and first.content == ""):
        return message
    if parts or type(first) is ToolResult:
        report.add("blank_removed", message, f"{target.name} refuses blank text")
    return report.made(
        message.with_parts([first.with_content(parts or "")] if type(first) is ToolResult else parts), message
    )
