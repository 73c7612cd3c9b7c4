"""Values as dicts: `to_dict` and its way back, the form that is fit for a browser, and the pydantic field."""

from __future__ import annotations

import re
from dataclasses import asdict
from typing import Any

from pydantic_core import core_schema

from ..base import CHAT, VendorData
from ..errors import InvalidOutputError, InvalidRequestError, LlmError, malformed
from ..events import BaseEvent
from ..json import Json, from_numpy, type_name, without, writable
from ..media import Media
from ..messages import ChatMessage, build_message
from ..parts import Opaque, Part, Reasoning, Summary, Text, ToolCall, ToolResult, with_native
from ..replies import ChatResponse, RunResult
from .blocks import as_dict
from .read import read_message
from .stored import check_version, from_record, to_record, version_for
from .write import write_chat_message

KEY = "llmbridge"


def write_message(message: ChatMessage) -> Json:
    fields, record = _visible(message), to_record(message)
    if to_record(read_message(fields)[0]) != record:
        fields[KEY] = {"version": version_for([message]), **record}
    return _copied(fields)  # type: ignore[no-any-return]


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list | tuple) else from_numpy(value)


def read_back(fields: Json) -> ChatMessage:
    """The stored message, unless the Chat fields were edited since: then those win."""
    record = fields[KEY]
    if not isinstance(record, dict):
        raise malformed(KEY, "a dict, as to_dict() wrote it", record)
    check_version(record.get("version"), f"{KEY}.version")
    stored = from_record(without(record, "version"), KEY)
    written, *more = read_message(without(fields, KEY))
    if more:
        raise InvalidRequestError(f"{KEY} belongs in a Chat dict, and the content holds Anthropic tool results")
    if _gist(written) == _gist(read_message(_visible(stored))[0]):
        return stored
    if written.role != "assistant" or stored.role != "assistant":
        return written
    shown = set(written.parts)
    hidden = [part for part in stored.parts if isinstance(part, Summary | Reasoning | Opaque) and part not in shown]
    signed: list[Part] = [part for part in stored.parts if not isinstance(part, Opaque)]
    unchanged = {part: part for part in signed}
    return written.with_parts([*hidden, *(unchanged.get(part, part) for part in written.parts)])


def _gist(message: ChatMessage) -> object:
    said = [part for part in message.parts if not isinstance(part, Reasoning) and part != Text("")]
    return message.role, message.name, said


def _is_public(native: VendorData | None) -> bool:
    return native is not None and native.belongs_to(CHAT, None)


def _visible(message: ChatMessage) -> Json:
    """The message as any Chat server may see it."""
    parts = [shown for part in message.parts if (shown := _visible_part(part, message.role))]
    native = message.native if _is_public(message.native) else None
    shape = message.shape if message.role != "tool" else None
    return write_chat_message(build_message(message.role, parts, message.name, None, native, shape))


def _visible_part(part: Part, role: str) -> Part | None:
    if isinstance(part, ToolResult):
        inner = [shown for each in part.parts if (shown := _visible_part(each, role))]
        return ToolResult(part.call_id, part.content if isinstance(part.content, str) else inner, part.is_error)
    if _is_public(part.native):
        return part
    if isinstance(part, Summary | Reasoning | Opaque) or (isinstance(part, Media) and role != "user"):
        return None
    return with_native(part, None)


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


def message_schema() -> core_schema.CoreSchema:
    chat_dict = core_schema.dict_schema(core_schema.str_schema(), core_schema.any_schema())
    return core_schema.no_info_plain_validator_function(
        _validate,
        json_schema_input_schema=chat_dict,
        serialization=core_schema.plain_serializer_function_ser_schema(ChatMessage.to_dict, return_schema=chat_dict),
    )


def _validate(value: object) -> ChatMessage:
    if isinstance(value, ChatMessage):
        return value
    if isinstance(value, ChatResponse):
        return value.message
    if (fields := as_dict(value)) is None:
        raise ValueError("expected a ChatMessage or a message dict")
    try:
        message, *more = read_message(fields)
    except InvalidRequestError as error:
        raise ValueError(error.message) from None  # what pydantic turns into a ValidationError
    if more:
        raise ValueError("this turn holds several messages, one for each tool result; load_messages() splits it")
    return message
