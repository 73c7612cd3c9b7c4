"""A message dict of either format, read as messages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from ..base import ANTHROPIC, CHAT, SHARED, VendorData, native_of
from ..errors import InvalidRequestError, malformed
from ..json import Json, dumps, without
from ..messages import ROLES, ChatMessage, Shape, build_message, check_parts, plain_message
from ..parts import Part, Reasoning, Text, ToolCall, ToolResult
from .blocks import as_dict, need, read_content, within

_SPEAKERS = ("user", "assistant", "system", "developer")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_CHAT_FIELDS = ("name", "tool_calls", "tool_call_id", "function_call", "refusal", *_REASONING_FIELDS)
_FEW_CALLS = 64  # growing a tuple is the fastest way for a few, and quadratic for many


def read_common(fields: Json) -> ChatMessage | None:
    """Read the few shapes that make up most of a long history; None for the rest, which `read_message` takes."""
    role, content, size = fields.get("role"), fields.get("content"), len(fields)
    if type(content) is str:
        if not content or content.isspace():
            return None
        if size == 2:
            return plain_message(role, (Text(content),)) if role in _SPEAKERS else None
        if size == 3 and role == "tool":
            call_id = fields.get("tool_call_id")
            return plain_message(role, (ToolResult(call_id, content),)) if type(call_id) is str else None
    elif content is not None:
        return None
    listed = fields.get("tool_calls")
    if size != 3 or role != "assistant" or type(listed) is not list or not listed or "content" not in fields:
        return None
    if len(listed) > _FEW_CALLS:
        return None
    calls: tuple[ToolCall, ...] = ()
    for entry in listed:
        try:
            function = entry["function"]
            id, name, arguments = entry["id"], function["name"], function["arguments"]
            usual = entry["type"] == "function" and len(entry) == 3 and len(function) == 2
        except (KeyError, TypeError):
            return None
        if not (usual and type(id) is type(name) is type(arguments) is str):
            return None
        calls += (ToolCall(id, name, arguments),)
    return plain_message(role, calls if content is None else (Text(content), *calls), calls)


def read_message(fields: Json) -> list[ChatMessage]:
    """One message, or several where an Anthropic user turn holds tool results."""
    if fields.get("llmbridge") is not None:
        from .dicts import read_back

        return [read_back(fields)]
    if fields.get("type") == "message":  # a whole Anthropic reply
        *results, turn = read_message({"role": fields.get("role"), "content": fields.get("content")})
        return [*results, with_container(turn, fields.get("container"))]
    if fields.get("role") == "function":  # Chat's older form of a result, which names no call
        fields = {**fields, "role": "tool", "tool_call_id": need(fields, "name", str)}
    role, content = fields.get("role"), fields.get("content")
    if role not in ROLES:
        raise malformed("role", "one of " + ", ".join(ROLES), role)
    rest = without(fields, "role", "content") if len(fields) > 2 or content is None else {}
    if content is None and role in ("system", "developer", "user"):
        raise malformed("content", "a string or a list of parts", None)
    if role == "tool":
        return [_tool_message(content, rest)]

    parts, wire = read_content(content)
    if wire == SHARED and rest:  # Anthropic's messages have no other fields
        parts, wire = read_content(content, CHAT)
    shape: Shape | None = "list" if isinstance(content, list) else None if "content" in fields else "omitted"
    name, native = None, None
    if rest:
        name = need(rest, "name", str) if "name" in rest else None
        parts = [*_reasoning(rest), *parts, *_refusal(rest), *_calls(rest)]
        native = native_of(wire, {key: value for key, value in without(rest, *_CHAT_FIELDS).items() if value != []})
    if shape == "omitted" and native and not parts and "audio" not in rest:  # a misspelt key, most likely
        raise malformed("content", "a string or a list of parts", None)
    if role == "user" and wire == ANTHROPIC and any(type(part) is ToolResult for part in parts):
        return _split_results(parts, name)
    check_parts(role, parts)
    return [build_message(role, parts, name, None, native, shape)]


def with_container(message: ChatMessage, container: object) -> ChatMessage:
    """Anthropic's code execution goes on in its container after a call or a pause, so such a turn keeps the id."""
    id = container.get("id") if isinstance(container, dict) else None
    if not isinstance(id, str) or not (message.calls or message.paused):
        return message
    native = VendorData(ANTHROPIC, {"container": id})
    return build_message(message.role, message.parts, None, None, native, message.shape, message.paused)


def read_arguments(role: str, content: object, tool_call_id: object, tool_calls: object) -> list[Part]:
    """The parts for the arguments of ChatMessage()."""
    if role != "tool" and tool_call_id is not None:
        raise InvalidRequestError(f"tool_call_id belongs in a tool message, and the role is {role!r}")
    parts = read_content(content)[0]
    if role == "tool" and not any(type(part) is ToolResult for part in parts):
        call_id = need({"tool_call_id": tool_call_id}, "tool_call_id", str)
        parts = [ToolResult(call_id, content if isinstance(content, str) else parts or "")]
    return parts + _calls({"tool_calls": tool_calls})


def _tool_message(content: object, rest: Json) -> ChatMessage:
    parts = read_content(content, CHAT)[0]
    call_id = need(rest, "tool_call_id", str)
    result = ToolResult(call_id, content if isinstance(content, str) else parts or "", rest.get("is_error") is True)
    check_parts("tool", [result])
    name = need(rest, "name", str) if "name" in rest else None
    native = native_of(CHAT, without(rest, "tool_call_id", "name", "is_error"))
    return build_message("tool", [result], name, None, native)


def _split_results(parts: list[Part], name: str | None) -> list[ChatMessage]:
    messages = []
    for are_results, run in groupby(parts, lambda part: type(part) is ToolResult):
        for group in [[part] for part in run] if are_results else [list(run)]:
            role = "tool" if are_results else "user"
            check_parts(role, group)
            messages.append(build_message(role, group, None if are_results else name, shape="list"))
    return messages


def _reasoning(fields: Json) -> list[Part]:
    written = {name: fields[name] for name in _REASONING_FIELDS if fields.get(name) not in (None, [])}
    if not written:
        return []
    details = written.get("reasoning_details")
    listed = [each for each in details if isinstance(each, dict)] if isinstance(details, list) else []
    text = written.get("reasoning_content") or written.get("reasoning")
    if not text or not isinstance(text, str):
        text = "".join(str(each.get("text") or each.get("summary") or "") for each in listed)
    return [Reasoning(text, VendorData(CHAT, written))]


def _refusal(fields: Json) -> list[Part]:
    return [Text(need(fields, "refusal", str), VendorData(CHAT, {"type": "refusal"}))] if fields.get("refusal") else []


def _calls(fields: Json) -> list[Part]:
    listed, older = fields.get("tool_calls") or [], fields.get("function_call")
    if not listed and isinstance(older, Mapping) and older.get("name"):
        listed = [{"id": older["name"], "function": older}]
    if not isinstance(listed, Sequence) or isinstance(listed, str):
        raise malformed("tool_calls", "a list", listed)
    calls: list[Part] = []
    for index, entry in enumerate(listed):
        if isinstance(entry, ToolCall):
            calls.append(entry)
            continue
        if (call := as_dict(entry)) is None:
            raise malformed(f"tool_calls[{index}]", "a ToolCall or a dict", entry)
        try:
            calls.append(_call(call))
        except InvalidRequestError as error:
            raise within(f"tool_calls[{index}]", error) from None
    return calls


def _call(entry: Json) -> Part:
    id = need(entry, "id", str) if entry.get("id") else ""
    if entry.get("type") == "custom" and isinstance(entry.get("custom"), dict):  # its input is free text
        custom = entry["custom"]
        call = ToolCall(id, need(custom, "name", str, "custom."), {"input": custom.get("input")})
        call.native = VendorData(CHAT, {"type": "custom"})
        return call
    function = need(entry, "function", dict)
    arguments: Any = function.get("arguments")
    if not (arguments is None or isinstance(arguments, str | Mapping)):
        arguments = dumps(arguments)
    call = ToolCall(id, need(function, "name", str, "function."), "" if arguments is None else arguments)
    rest = without(entry, "id", "type", "function", "index", "custom")
    inner = without(function, "name", "arguments", "parsed_arguments")
    call.native = native_of(CHAT, {**rest, "function": inner} if inner else rest)
    return call
