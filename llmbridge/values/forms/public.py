"""Values as JSON that is fit for a browser: with no signature, header or raw body."""

from __future__ import annotations

import re
from dataclasses import asdict
from typing import Any

from ..errors import InvalidOutputError, LlmError
from ..events import BaseEvent
from ..jsontext import Json
from ..messages import ChatMessage
from ..parts import ToolCall
from ..replies import ChatResponse, RunResult
from ..writable import type_name, writable


def public_event(event: BaseEvent) -> Json:
    return {name: writable(value, _fields) for name, value in _event_fields(event).items()}


def _event_fields(event: BaseEvent) -> Json:
    kind = re.sub(r"(?<!^)(?=[A-Z])", "_", type(event).__name__).lower()
    return {"type": kind, **_named(event, *event.__match_args__)}


def _fields(value: object) -> Any:
    if isinstance(value, BaseEvent):  # one that a tool reported
        return _event_fields(value)
    if isinstance(value, ToolCall):
        arguments = None if value.error else value.arguments
        return {"id": value.id, "name": value.name, "arguments": arguments, "error": value.error}
    if isinstance(value, ChatMessage) and value.role == "tool":
        return _named(value, "role", "tool_call_id", "content") | {"is_error": value.result.is_error}
    if isinstance(value, ChatMessage):
        return _named(value, "role", "content", "tool_calls")
    if isinstance(value, ChatResponse):
        details = _named(value, "reasoning", "tool_calls", "citations", "provider", "model", "adjustments")
        return _outcome(value) | details
    if isinstance(value, RunResult):
        return _outcome(value) | _named(value, "status", "pending")
    if isinstance(value, LlmError):
        return _named(value, "error_type", "message", "status_code", "retryable", "provider", "model")
    return type_name(value)


def _outcome(value: ChatResponse[Any] | RunResult[Any]) -> Json:
    try:
        parsed = value.parsed
    except InvalidOutputError:
        parsed = None
    return {"text": value.text, "parsed": parsed, "stop_reason": value.stop_reason, "usage": asdict(value.usage)}


def _named(value: object, *names: str) -> Json:
    return {name: getattr(value, name) for name in names}
