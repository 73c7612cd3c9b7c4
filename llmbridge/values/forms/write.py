"""A message written as a Chat dict."""

from __future__ import annotations

from ..json import Json, merged, without
from ..media import Image, Media
from ..messages import ChatMessage
from ..parts import Part, Reasoning, Text, ToolCall, ToolResult

ERROR_PREFIX = "Error: "  # neither of OpenAI's wires has a flag for a failed call


def write_chat_message(message: ChatMessage) -> Json:
    """All vendor data on the message is taken to be Chat's."""
    role, parts = message.role, message.parts
    if message.plain and len(parts) == 1 and message.shape is None:
        part = parts[0]
        if type(part) is Text:
            return {"role": role, "content": part.text}
        if type(part) is ToolCall:
            return {"role": role, "content": None, "tool_calls": [_call(part)]}
        if type(part) is ToolResult and not part.is_error:
            return {"role": role, "tool_call_id": part.call_id, "content": part.content}
    fields = _result(message.result) if role == "tool" else _turn(message)
    if message.name is not None:
        fields["name"] = message.name
    if message.native is not None:
        fields.update(message.native.fields)
    return fields


def flagged_text(result: ToolResult) -> str:
    text = result.text
    return ERROR_PREFIX + text if result.is_error and not text.lower().startswith("error") else text


def _result(result: ToolResult) -> Json:
    as_list = not (isinstance(result.content, str) or result.is_error) and any(part.native for part in result.parts)
    content = [_block(part) for part in result.parts] if as_list else flagged_text(result)
    return {"role": "tool", "tool_call_id": result.call_id, "content": content}


def _turn(message: ChatMessage) -> Json:
    fields: Json = {"role": message.role, "content": None}
    blocks = []
    for part in message.parts:
        if type(part) is Reasoning and part.native and "type" not in part.native.fields:
            fields.update(part.native.fields)  # fields beside the content, not a block in it
        elif type(part) is not ToolCall:
            blocks.append(_block(part))
    if message.role == "assistant" and message.shape != "list":  # every server takes a refusal as text
        blocks = [{"type": "text", "text": each["refusal"]} if "refusal" in each else each for each in blocks]
    only_text = all(block.keys() == {"type", "text"} and block["type"] == "text" for block in blocks)
    if blocks and only_text and message.shape != "list" and (len(blocks) == 1 or message.role == "assistant"):
        fields["content"] = "".join(block["text"] for block in blocks)
    elif blocks:
        fields["content"] = blocks
    elif not message.calls:
        fields["content"] = ""
    elif message.shape == "omitted":
        del fields["content"]
    if message.calls:
        fields["tool_calls"] = [_call(call) for call in message.calls]
    return fields


def _call(call: ToolCall) -> Json:
    entry = {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": call.raw_arguments or "{}"},
    }
    if call.native is None:
        return entry
    if call.native.fields.get("type") == "custom":
        custom = {"name": call.name, "input": call.borrow_arguments().get("input")}
        return {"id": call.id, "type": "custom", "custom": custom}
    return merged(entry, call.native.fields)


def _block(part: Part) -> Json:
    rest = part.native.fields if part.native else {}
    if type(part) is Text:
        kind = rest.get("type", "text")
        return {"type": kind, kind: part.text, **rest}
    return merged(_media(part, rest.get("type")), rest) if isinstance(part, Media) else rest


def _media(media: Media, kind: str | None) -> Json:
    if kind == "document_url":
        return {"type": kind, kind: media.any_url}
    if kind or isinstance(media, Image):
        kind = kind or "image_url"
        return {"type": kind, kind: without({"url": media.any_url, "detail": media.detail})}
    family, _, form = (media.media_type or "").partition("/")
    if family == "audio" and media.url is None:
        audio = {"data": media.base64, "format": "mp3" if form == "mpeg" else form}
        return {"type": "input_audio", "input_audio": audio}
    filename = media.filename if media.native else media.filename or "document.pdf"  # OpenAI requires one
    return {"type": "file", "file": without({"filename": filename, "file_data": media.any_url})}
