"""A Responses body as a reply, and an item in a caller's history as a message."""

from __future__ import annotations

from typing import Any

from ...values.annotations import Logprob
from ...values.base import RESPONSES, VendorData, native_of
from ...values.errors import malformed
from ...values.forms.blocks import read_content
from ...values.json import Json, dumps, without
from ...values.messages import ChatMessage, build_message, check_parts
from ...values.parts import Opaque, Part, Reasoning, Text, ToolCall, ToolResult
from ...values.replies import ChatResponse, Choice, StopReason
from ...values.usage import Usage
from ..errors import error_from_body
from ..fields import count, inner, listed, mapping, mappings, string
from ..openai import note_tier, read_entries

SUMMARY_SEPARATOR = "\n\n"
CALL_TYPES = ("function_call", "custom_tool_call")
_STOP_REASONS: dict[str, StopReason] = {
    "": "stop",
    "completed": "stop",
    "max_output_tokens": "length",
    "max_tokens": "length",
    "content_filter": "content_filter",
}

INCLUDED = "message.output_text.logprobs"  # the entry of `include` that asks for log probabilities

_TEXTS = (None, "output_text", "input_text", "text", "refusal")


def parse(body: Json) -> ChatResponse[Any]:
    status = string(body.get("status"))
    if status == "failed":
        raise error_from_body(200, {"error": body.get("error") or "the response failed, and the server gave no reason"})
    if body.get("output") is None and status != "incomplete":
        raise ValueError("it has no output")
    items = mappings(body.get("output"))
    parts = [part for item in items for part in _parts_of(item)]
    raw = string(mapping(body.get("incomplete_details")).get("reason")) or status
    stop_reason = "content_filter" if any(map(_is_refusal, parts)) else _STOP_REASONS.get(raw, "other")
    usage = body.get("usage")
    reply: ChatResponse[Any] = ChatResponse(
        choices=[Choice(build_message("assistant", parts), stop_reason, raw or None)],
        usage=Usage(
            count(usage, "input_tokens"),
            count(usage, "output_tokens"),
            count(usage, "input_tokens_details", "cached_tokens"),
            count(usage, "input_tokens_details", "cache_write_tokens"),
            count(usage, "output_tokens_details", "reasoning_tokens"),
        ),
        id=string(body.get("id")),
        model=string(body.get("model")),
    )
    for item in items:
        if unit := _billed_as(item):
            reply.surcharges[unit] = reply.surcharges.get(unit, 0) + 1
        elif any(piece.get("logprobs") for piece in listed(item, "content")):
            reply.choices[0].logprobs += _logprobs_of(item)
    if "tool_usage" in body and (billed := inner(body["tool_usage"], "web_search")):
        reply.surcharges["web_searches"] = count(billed, "num_requests")
    note_tier(reply, body)
    return reply


def _billed_as(item: Json) -> str | None:
    """Opening a page, or looking in it, is a web search item too, but costs nothing."""
    kind = item.get("type")
    if kind == "web_search_call" and inner(item, "action").get("type", "search") == "search":
        return "web_searches"
    return "storage_searches" if kind == "file_search_call" else None


def _parts_of(item: Json) -> list[Part]:
    kind = item.get("type") or ("message" if "content" in item else None)
    if kind == "message":
        content, rest = item.get("content"), without(item, "type", "role", "content")
        pieces = [{"text": content}] if isinstance(content, str) else mappings(content)
        return [text for piece in pieces if (text := _text(piece, rest)).text]
    if kind == "reasoning":
        summary = SUMMARY_SEPARATOR.join(string(each.get("text")) for each in mappings(item.get("summary")))
        content = "".join(string(each.get("text")) for each in mappings(item.get("content")))
        return [Reasoning(content + summary, VendorData(RESPONSES, without(item)))]
    if kind in CALL_TYPES:
        return [_call(item)]
    return [Opaque(RESPONSES, item)] if kind else []


def _text(piece: Json, item: Json) -> Text:
    if piece.get("type") == "refusal":
        return Text(string(piece.get("refusal")), VendorData(RESPONSES, {**item, "content": {"type": "refusal"}}))
    own = {name: value for name, value in piece.items() if value and name not in ("type", "text", "logprobs")}
    return Text(string(piece.get("text")), native_of(RESPONSES, {**item, "content": own} if own else item))


def _call(item: Json) -> ToolCall:
    is_custom = item["type"] == "custom_tool_call"  # its input is free text
    arguments = {"input": item.get("input")} if is_custom else item.get("arguments")
    text = "" if arguments is None else arguments if isinstance(arguments, str) else dumps(arguments)
    if not (name := string(item.get("name"))):
        raise ValueError("a call has no name")
    call = ToolCall(string(item.get("call_id")), name, text)
    call.native = native_of(RESPONSES, without(item, "call_id", "name", "arguments", "input" if is_custom else "type"))
    return call


def _is_refusal(part: Part) -> bool:
    return type(part) is Text and part.native is not None and part.native.fields.get("content") == {"type": "refusal"}


def _logprobs_of(item: Json) -> list[Logprob]:
    return read_entries([entry for piece in listed(item, "content") for entry in listed(piece, "logprobs")])


def read_item(item: Json) -> ChatMessage:
    """An item from a caller's history."""
    content = item.get("content")
    if item.get("type", "message") == "message" and isinstance(content, list):
        for index, piece in enumerate(content):
            if isinstance(piece, dict) and (piece.get("type") not in _TEXTS or not piece.keys() & {"text", "refusal"}):
                raise malformed(f"content[{index}]", "text or a refusal, in an assistant's item of Responses", piece)
    message = _message_of(item)
    check_parts(message.role, message.parts)
    if message.role != "tool":
        return message
    # The rest, such as the program that made the call. A stored item's id means nothing without storage.
    result = message.result
    result.native = native_of(RESPONSES, without(item, "type", "call_id", "output", "id", "status", "created_by"))
    return message.with_parts([result])


def _message_of(item: Json) -> ChatMessage:
    if item.get("type") in ("function_call_output", "custom_tool_call_output"):
        output = item.get("output")
        result = ToolResult(string(item.get("call_id")), output if isinstance(output, str) else read_content(output)[0])
        return build_message("tool", [result])
    return build_message("assistant", _parts_of(item))
