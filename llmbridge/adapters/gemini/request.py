"""A request as a generateContent body."""

from __future__ import annotations

import base64

from ...catalog.models import NO_THOUGHT_SIGNATURE
from ...tools.definition import Tool
from ...tools.inputs import VendorTool
from ...values.json import Json, without
from ...values.media import Image, Media, type_by_name
from ...values.messages import ChatMessage
from ...values.parts import MINTED_ID_PREFIX, Part, Text, ToolCall, ToolResult
from ..base import PDF, Request, split_system

_NO_SIGNATURE = base64.b64encode(NO_THOUGHT_SIGNATURE.encode()).decode()
_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}
_FUNCTIONS = {"functionDeclarations", "function_declarations"}
_RUN_BY_THE_CALLER = {*_FUNCTIONS, "computerUse", "computer_use"}


def render(request: Request, config: Json) -> Json:
    system, history = split_system(request.messages)
    body: Json = {"contents": _contents(history)}
    if system:
        body["systemInstruction"] = {"parts": [_part(part) for message in system for part in message.parts]}
    functions = [tool for tool in request.tools if isinstance(tool, Tool)]
    if request.tools:
        body["tools"] = [{"functionDeclarations": [_declaration(tool) for tool in functions]}] if functions else []
        body["tools"] += [tool.fields for tool in request.tools if isinstance(tool, VendorTool)]
        if tool_config := _tool_config(request, body["tools"]):
            body["toolConfig"] = tool_config
    if request.reasoning:
        config["thinkingConfig"] = _thinking(request)
    if request.output:
        config |= without({"responseMimeType": "application/json", "responseJsonSchema": request.output.schema})
    if request.logprobs is not None:
        config |= _logprob_fields(request.logprobs)
    if config:
        body["generationConfig"] = config
    return body


def _contents(history: list[ChatMessage]) -> list[Json]:
    """Neighbours of one role share a content; results get one of their own, in the order of their calls."""
    contents: list[Json] = []
    parts: list[Json] = []
    calls: tuple[ToolCall, ...] = ()
    positions: dict[str, int] = {}
    last_role = None
    for message in history:
        role = message.role
        if role != last_role:
            parts = [{}] * len(calls) if role == "tool" else []
            contents.append({"role": "model" if role == "assistant" else "user", "parts": parts})
            last_role = role
        if role == "tool":
            result = message.result
            position = 0 if len(calls) == 1 else positions[result.call_id]
            parts[position] = _response(result, calls[position])
            continue
        calls, start = message.calls, len(parts)
        for part in message.parts:
            parts.append(_part(part))
        if calls:
            first = parts[start] if len(parts) == start + 1 else next(p for p in parts[start:] if "functionCall" in p)
            first.setdefault("thoughtSignature", _NO_SIGNATURE)
            if len(calls) > 1:
                positions = {call.id: position for position, call in enumerate(calls)}
    return contents


def _part(part: Part) -> Json:
    fields: Json
    if type(part) is Text:
        fields = {"text": part.text}
    elif type(part) is ToolCall:
        call = {"name": part.name, "args": part.borrow_arguments()}
        if not part.id.startswith(MINTED_ID_PREFIX):
            call["id"] = part.id
        fields = {"functionCall": call}
    else:
        fields = _media(part) if isinstance(part, Media) else {}
    return fields if part.native is None else fields | part.native.fields


def _media(media: Media) -> Json:
    if media.url is None:
        return {"inlineData": {"mimeType": media.media_type, "data": media.base64}}
    kind = media.media_type or type_by_name(media.url) or ("image/jpeg" if isinstance(media, Image) else PDF)
    return {"fileData": {"mimeType": kind, "fileUri": media.url}}


def _response(result: ToolResult, call: ToolCall) -> Json:
    # Always as text: in an object, a `$ref` key would be taken for a reference to media.
    response: Json = {"name": call.name, "response": {"error" if result.is_error else "output": result.text}}
    if not call.id.startswith(MINTED_ID_PREFIX):
        response["id"] = call.id
    if type(result.content) is tuple and (media := [_media(p) for p in result.content if isinstance(p, Media)]):
        response["parts"] = media
    return {"functionResponse": response}


def _declaration(tool: Tool) -> Json:
    fields = {"name": tool.name, "parametersJsonSchema": tool.parameters}
    return {**fields, "description": tool.description} if tool.description else fields


def _tool_config(request: Request, tools: list[Json]) -> Json:
    kinds = {kind for tool in tools for kind in tool}
    if kinds.isdisjoint(_FUNCTIONS):
        return {}
    is_mixed = not kinds <= _RUN_BY_THE_CALLER  # built-in tools beside functions need a switch
    calling = _calling_config(request, is_mixed)
    return without({"functionCallingConfig": calling, "includeServerSideToolInvocations": is_mixed or None})


def _calling_config(request: Request, is_mixed: bool) -> Json | None:
    choice = request.tool_choice
    is_strict = any(isinstance(tool, Tool) and tool.strict for tool in request.tools)
    if choice is None:
        return {"mode": "VALIDATED"} if is_strict else None
    if choice.mode == "auto" and (is_strict or is_mixed):  # with the switch, there is no AUTO
        return {"mode": "VALIDATED"}
    return without({"mode": _MODES[choice.mode], "allowedFunctionNames": choice.name and [choice.name]})


def _thinking(request: Request) -> Json:
    if request.reasoning == "none":
        return {"thinkingLevel": "MINIMAL"}
    return {"thinkingLevel": str(request.reasoning).upper(), "includeThoughts": True}


def _logprob_fields(alternatives: int) -> Json:
    return {"responseLogprobs": True, "logprobs": alternatives} if alternatives else {"responseLogprobs": True}
