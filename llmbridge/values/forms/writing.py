"""`to_dict` and its way back: a Chat dict, with what Chat cannot say under one key."""

from __future__ import annotations

from typing import Any

from ..errors import InvalidRequestError, malformed
from ..jsontext import Json, from_numpy, without
from ..media import Media
from ..messages import ChatMessage, build_message
from ..parts import Opaque, Part, Reasoning, Summary, Text, ToolResult, with_native
from ..vendor_data import CHAT, Native
from .chat import write_chat_message
from .reading import read_message
from .records import check_version, from_record, to_record, version_for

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


def _is_public(native: Native | None) -> bool:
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
