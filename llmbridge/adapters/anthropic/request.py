"""A request as an Anthropic Messages body."""

from __future__ import annotations

from ...tools.definition import Tool
from ...tools.inputs import VendorTool
from ...values.json import Json, without
from ...values.media import Image, Media
from ...values.messages import ChatMessage
from ...values.parts import Part, Text, ToolCall, ToolResult
from ..base import Request, split_system
from ..cache_marks import takes_automatic_mark

MIN_BUDGET = 1024
_BUDGET_SHARES = {"low": 0.125, "medium": 0.25, "high": 0.5, "xhigh": 0.7, "max": 0.85}  # of max_tokens
_ROLES = {"user": "user", "tool": "user", "assistant": "assistant", "system": "system", "developer": "system"}


def render(request: Request, settings: Json) -> Json:
    system, history = split_system(request.messages)
    body: Json = {"model": request.model, **settings}
    if system:
        blocks = [write_block(part) for message in system for part in message.parts]
        is_one_text = len(blocks) == 1 and len(blocks[0]) == 2 and "text" in blocks[0] and system[0].shape is None
        body["system"] = blocks[0]["text"] if is_one_text else blocks
    body["messages"] = _turns(history)
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
        if request.tool_choice or request.parallel_tool_calls is False:
            body["tool_choice"] = _tool_choice(request)
        if container := _waiting_container(history):
            body["container"] = container
    if request.reasoning:
        body |= thinking_fields(request)
    if request.output:
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": request.output.schema}
    if request.cache and takes_automatic_mark(body):
        body["cache_control"] = {"type": "ephemeral"}
    if request.stream:
        body["stream"] = True
    return body


def _turns(history: list[ChatMessage]) -> list[Json]:
    turns: list[Json] = []
    last_role = None
    for message in history:
        role, parts = _ROLES[message.role], message.parts
        if role == last_role:
            turn = turns[-1]
            if type(turn["content"]) is str:
                turn["content"] = [{"type": "text", "text": turn["content"]}]
            turn["content"] += map(write_block, parts)
        elif len(parts) > 1:
            turns.append({"role": role, "content": list(map(write_block, parts))})
        elif type(part := parts[0]) is Text and part.native is None and message.shape is None:
            turns.append({"role": role, "content": part.text})
        else:
            turns.append({"role": role, "content": [write_block(part)]})
        if message.native is not None:
            turns[-1].update(without(message.native.fields, "container"))
        last_role = role
    return turns


def write_block(part: Part) -> Json:
    block: Json
    if type(part) is ToolResult:
        block = {"type": "tool_result", "tool_use_id": part.call_id}
        if content := part.content:
            block["content"] = content if isinstance(content, str) else [write_block(inner) for inner in content]
        elif part.is_error:
            block["content"] = "Error"  # a failed call must say something
        if part.is_error and not (part.native and "status" in part.native.fields):  # it refuses the two together
            block["is_error"] = True
    elif type(part) is ToolCall:
        block = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.borrow_arguments()}
    elif type(part) is Text:
        block = {"type": "text", "text": part.text}
    elif isinstance(part, Media):
        block = {"type": "image" if isinstance(part, Image) else "document", "source": _source(part)}
    else:
        block = {}
    return block if part.native is None else block | part.native.fields


def _source(media: Media) -> Json:
    if media.url:
        return {"type": "url", "url": media.url}
    if media.media_type == "text/plain":
        return {"type": "text", "media_type": "text/plain", "data": media.text}
    return {"type": "base64", "media_type": media.media_type, "data": media.base64}


def _tool(tool: Tool | VendorTool) -> Json:
    if isinstance(tool, VendorTool):
        return tool.fields
    if tool.native:
        return tool.native.fields
    fields: Json = {"name": tool.name, "input_schema": tool.parameters}
    if tool.description:
        fields["description"] = tool.description
    if tool.strict:
        fields["strict"] = True
    return fields


def _tool_choice(request: Request) -> Json:
    choice = request.tool_choice
    mode, name = (choice.mode, choice.name) if choice else ("auto", None)
    one_at_a_time = request.parallel_tool_calls is False and mode != "none"
    kind = "tool" if name else "any" if mode == "required" else mode
    return without({"type": kind, "name": name, "disable_parallel_tool_use": one_at_a_time or None})


def thinking_fields(request: Request) -> Json:
    profile, effort = request.profile, request.reasoning or "none"
    if effort == "none":
        return {"thinking": {"type": profile.thinking_off}} if profile.thinking_off else {}
    if profile.thinking == "adaptive":
        return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}}
    budget = max(MIN_BUDGET, int(request.settings["max_tokens"] * _BUDGET_SHARES[effort]))
    fields: Json = {"thinking": {"type": "enabled", "budget_tokens": budget}}
    return fields | {"output_config": {"effort": effort}} if profile.thinking == "budget_and_effort" else fields


def _waiting_container(history: list[ChatMessage]) -> str | None:
    """The container whose code waits for the open turn to go on. After the turn's end it may have expired."""
    for message in reversed(history):
        if message.role != "assistant":
            continue
        if not (message.calls or message.paused):
            break
        if message.native is not None and "container" in message.native.fields:
            return str(message.native.fields["container"])
        if message.origin is None:
            break
    return None
