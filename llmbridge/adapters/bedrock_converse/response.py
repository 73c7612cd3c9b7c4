"""A Converse body as a reply."""

from __future__ import annotations

import base64
from typing import Any

from ...catalog.converse import ConverseFamily
from ...values.base import ANTHROPIC, CONVERSE, VendorData
from ...values.json import Json, dumps
from ...values.media import Image
from ...values.messages import build_message
from ...values.parts import Opaque, Part, Reasoning, Text, ToolCall
from ...values.replies import ChatResponse, Choice, StopReason
from ...values.usage import Usage
from ..fields import count, inner, mapping, mappings, string

_STOP_REASONS: dict[str, StopReason] = {
    **dict.fromkeys(("", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("guardrail_intervened", "content_filtered", "refusal"), "content_filter"),
    "tool_use": "tool_calls",
}


def parse(body: Json, family: ConverseFamily) -> ChatResponse[Any]:
    raw, message = string(body.get("stopReason")), mapping(body.get("output")).get("message")
    if message is None and not raw:
        raise ValueError("it has no output")
    parts = [_part(block, family) for block in mappings(mapping(message).get("content")) if block]
    parts = [part for part in parts if type(part) is not Text or part.text or part.native]  # Nova cites with no text

    usage = body.get("usage")
    read, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
    reply: ChatResponse[Any] = ChatResponse(
        choices=[Choice(build_message("assistant", parts), _STOP_REASONS.get(raw, "other"), raw or None)],
        usage=Usage(count(usage, "inputTokens") + read + written, count(usage, "outputTokens"), read, written),
    )
    if written and (for_an_hour := _written_for_an_hour(mapping(usage).get("cacheDetails"))):
        reply.surcharges = {"cache_write_1h_tokens": for_an_hour}
    if tier := inner(body, "serviceTier").get("type"):
        reply.terms = {"service_tier": str(tier)}
    return reply


def is_callers(tool_use: Json) -> bool:
    """A server's own tool has already run."""
    return tool_use.get("type") != "server_tool_use"


def _part(block: Json, family: ConverseFamily) -> Part:
    if "text" in block:
        return Text(string(block["text"]))
    if "toolUse" in block and is_callers(use := mapping(block["toolUse"])):
        id, name, arguments = string(use.get("toolUseId")), string(use.get("name")), use.get("input")
        if isinstance(arguments, dict):
            return ToolCall.from_object(id, name, arguments)
        return ToolCall(id, name, arguments if arguments is None or isinstance(arguments, str) else dumps(arguments))
    if "reasoningContent" in block:
        return _reasoning(mapping(block["reasoningContent"]), family)
    if "citationsContent" in block:
        cited = mapping(block["citationsContent"])
        text = "".join(string(each.get("text")) for each in mappings(cited.get("content")))
        return Text(text, VendorData(CONVERSE, {"citations": mappings(cited.get("citations"))}))
    image = mapping(block.get("image"))
    if data := string(mapping(image.get("source")).get("bytes")):
        return Image.from_base64(data, f"image/{string(image.get('format')) or 'png'}")
    return Opaque(CONVERSE, block)


def _reasoning(content: Json, family: ConverseFamily) -> Reasoning:
    """Anthropic's signatures hold on every wire that serves its models, so they are kept in Anthropic's own form."""
    if redacted := string(content.get("redactedContent")):
        if family.is_anthropic and (data := base64.b64decode(redacted)).isascii():
            return Reasoning("", VendorData(ANTHROPIC, {"type": "redacted_thinking", "data": data.decode()}))
        return Reasoning("", VendorData(CONVERSE, {"redactedContent": redacted}))
    readable = mapping(content.get("reasoningText"))
    text, signature = string(readable.get("text")), string(readable.get("signature"))
    if signature and family.is_anthropic:
        return Reasoning(text, VendorData(ANTHROPIC, {"type": "thinking", "thinking": text, "signature": signature}))
    own = {"signature": signature} if signature else {"type": "reasoningText"}  # with no fields, it is never sent back
    return Reasoning(text, VendorData(CONVERSE, own))


def _written_for_an_hour(details: object) -> int:
    listed = details if isinstance(details, list) else ()
    return sum(count(each, "inputTokens") for each in listed if isinstance(each, dict) and each.get("ttl") == "1h")
