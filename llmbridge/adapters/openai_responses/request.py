"""A request as a Responses body."""

from __future__ import annotations

from ...tools.definition import Tool
from ...tools.inputs import ToolChoice, VendorTool
from ...values.forms.write import ERROR_PREFIX, flagged_text
from ...values.json import Json, without
from ...values.media import Image, Media
from ...values.messages import ChatMessage
from ...values.parts import Part, Text, ToolCall, ToolResult
from ..base import Request
from ..openai import schema_format
from .response import INCLUDED


def render(request: Request, settings: Json) -> Json:
    # System text goes in `input`: some models never cache `instructions`.
    body: Json = {"model": request.model, "input": _items(request.messages), **settings, "store": False}
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
        if request.tool_choice:
            body["tool_choice"] = _tool_choice(request.tool_choice)
        if request.parallel_tool_calls is not None:
            body["parallel_tool_calls"] = request.parallel_tool_calls
    if request.reasoning:
        body["reasoning"] = {"effort": request.reasoning, "summary": "auto"} if request.reasons else {"effort": "none"}
    if request.reasons:
        body["include"] = ["reasoning.encrypted_content"]
    if request.logprobs is not None:
        body.setdefault("include", []).append(INCLUDED)
        if request.logprobs:
            body["top_logprobs"] = request.logprobs
    if output := request.output:
        by_schema = {"type": "json_schema", **schema_format(output)}
        body["text"] = {"format": {"type": "json_object"} if output.schema is None else by_schema}
    if request.stream:
        body["stream"] = True
    return body


def _items(history: list[ChatMessage]) -> list[Json]:
    items: list[Json] = []
    custom_ids: set[str] = set()
    for message in history:
        role, parts = message.role, message.parts
        first = parts[0]
        if type(first) is ToolResult:
            items.append(_output(first))
            if custom_ids and first.call_id in custom_ids:
                items[-1]["type"] = "custom_tool_call_output"
        elif role == "assistant":
            for part in parts:
                _add_assistant_part(items, part)
            if not message.plain:
                if all(type(part) is Text and not part.text and part.native is None for part in parts):
                    items.append({"type": "message", "role": "assistant", "content": ""})
                custom_ids = {call.id for call in message.calls if _is_custom(call)}
        elif len(parts) == 1 and type(first) is Text and first.native is None:
            items.append({"role": role, "content": first.text})
        else:
            items.append({"role": role, "content": [_input_part(part) for part in parts]})
    return items


def _is_custom(call: ToolCall) -> bool:
    return call.native is not None and call.native.fields.get("type") == "custom_tool_call"


def _add_assistant_part(items: list[Json], part: Part) -> None:
    if type(part) is ToolCall:
        item = {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.raw_arguments or "{}"}
        if part.native is not None:
            item |= part.native.fields
            if _is_custom(part):
                item["input"] = part.borrow_arguments().get("input", "")
                del item["arguments"]
        items.append(item)
    elif type(part) is not Text:
        items.append(part.native.fields if part.native else {})
    elif part.native is None:
        if part.text:
            items.append({"type": "message", "role": "assistant", "content": part.text})  # llama.cpp needs the type
    else:
        # A text part's vendor data is its item's fields, with its own under `content`.
        fields = part.native.fields
        own = fields.get("content") or {}
        is_refusal = own.get("type") == "refusal"
        piece = {"refusal": part.text} if is_refusal else {"type": "output_text", "text": part.text, "annotations": []}
        if "id" in fields and items and items[-1].get("id") == fields["id"] and items[-1].get("type") == "message":
            items[-1]["content"].append(piece | own)
        else:
            content = [piece | own] if "id" in fields else part.text
            items.append({"type": "message", "role": "assistant", **fields, "content": content})


def _output(result: ToolResult) -> Json:
    output: str | list[Json]
    if isinstance(result.content, str) or all(type(part) is Text and not part.native for part in result.content):
        output = flagged_text(result)
    else:
        output = [_input_part(part) for part in ((Text(ERROR_PREFIX),) if result.is_error else ()) + result.content]
    item = {"type": "function_call_output", "call_id": result.call_id, "output": output}
    return item if result.native is None else item | result.native.fields


def _input_part(part: Part) -> Json:
    own = part.native.fields if part.native else {}
    if type(part) is Text:
        return {"type": "input_text", "text": part.text, **own}
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": part.any_url, "detail": part.detail or "auto", **own}
    if not isinstance(part, Media):
        return own
    if is_audio(part):
        return {"audio_url": part.any_url, **own}
    if part.url:
        return {"type": "input_file", "file_url": part.url, **own}
    return {"type": "input_file", "filename": part.filename or "document.pdf", "file_data": part.any_url, **own}


def is_audio(media: Media) -> bool:
    """Whether it was written as this wire's audio, which only some models take."""
    return media.native is not None and media.native.fields.get("type") == "input_audio"


def _tool(tool: Tool | VendorTool) -> Json:
    if isinstance(tool, VendorTool):
        return tool.fields
    # Left out, `strict` would be on wherever the schema allows it.
    fields: Json = {"type": "function", "name": tool.name, "parameters": tool.parameters, "strict": bool(tool.strict)}
    if tool.description:
        fields["description"] = tool.description
    return fields | without(tool.native.fields) if tool.native else fields


def _tool_choice(choice: ToolChoice) -> Json | str:
    if choice.name:
        return {"type": "function", "name": choice.name}
    return _flat(choice.written) if choice.written else choice.mode


def _flat(fields: Json) -> Json:
    """Chat nests an object's fields under the name of its type; Responses does not."""
    inner = fields.get(str(fields.get("type")))
    flat = {"type": fields["type"], **inner} if isinstance(inner, dict) else fields
    return flat | {"tools": [_flat(tool) for tool in flat["tools"]]} if "tools" in flat else flat
