"""An Anthropic Messages body as a reply."""

from __future__ import annotations

from typing import Any

from ...catalog.billing import BILLED_REFUSALS
from ...values.base import ANTHROPIC
from ...values.forms.blocks import read_content
from ...values.json import Json
from ...values.messages import build_message, check_parts
from ...values.parts import Text, ToolCall
from ...values.replies import ChatResponse, Choice, StopReason
from ...values.usage import Bill, Usage
from ..fields import count, counts, inner, listed, mappings, string

STOP_REASONS: dict[str, StopReason] = {
    **dict.fromkeys(("", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    "tool_use": "tool_calls",
    "refusal": "content_filter",
    **dict.fromkeys(("pause_turn", "compaction"), "pause"),
}
_SURCHARGES = {
    "cache_write_1h_tokens": ("cache_creation", "ephemeral_1h_input_tokens"),
    "web_searches": ("server_tool_use", "web_search_requests"),
}


def parse(body: Json) -> ChatResponse[Any]:
    raw = string(body.get("stop_reason"))
    if body.get("content") is None and not raw:  # Ollama's empty reply has null content
        raise ValueError("it has no content")
    parts = read_content(mappings(body.get("content")), ANTHROPIC)[0]
    check_parts("assistant", parts)
    parts = [part for part in parts if type(part) is not Text or part.text]
    if raw == "schema_enforcement_failed":  # its calls must not be run
        parts = [part for part in parts if type(part) is not ToolCall]
    stop_reason = STOP_REASONS.get(raw.strip(), "other")
    message = build_message("assistant", parts, paused=stop_reason == "pause")

    usage = inner(body, "usage")
    reply: ChatResponse[Any] = ChatResponse(
        choices=[Choice(message, stop_reason, raw or None)],
        usage=_usage(usage),
        id=string(body.get("id")),
        model=string(body.get("model")),
    )
    reply.surcharges = counts(usage, _SURCHARGES)
    if usage.get("service_tier") == "batch":
        reply.terms = {"processing": "batch"}
    elif usage.get("speed"):
        reply.terms = {"speed": str(usage["speed"])}
    if "iterations" in usage:
        reply.extras = [
            Bill("", str(step.get("model") or ""), _usage(step), counts(step, _SURCHARGES))
            for step in _steps_billed_apart(listed(usage, "iterations"), listed(body, "content"))
        ]
    return reply


def _usage(fields: Json) -> Usage:
    read, written = count(fields, "cache_read_input_tokens"), count(fields, "cache_creation_input_tokens")
    thinking = count(fields, "output_tokens_details", "thinking_tokens")
    return Usage(
        count(fields, "input_tokens") + read + written, count(fields, "output_tokens"), read, written, thinking
    )


def _steps_billed_apart(steps: list[Json], blocks: list[Json]) -> list[Json]:
    """The totals leave out compactions, advisors, and the models that declined before another one answered."""
    apart = [step for step in steps if step.get("type") in ("compaction", "advisor_message")]
    answer = next((step for step in steps if step.get("type") == "fallback_message"), None)
    if answer is None:
        return apart
    others = [step for step in steps if step.get("type") == "message" and step.get("model") != answer.get("model")]
    is_billed = any(inner(block, "trigger").get("category") in BILLED_REFUSALS for block in blocks)
    return apart + [step for step in others if is_billed or count(step, "output_tokens")]
