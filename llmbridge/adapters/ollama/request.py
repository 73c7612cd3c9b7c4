"""A request as the body of Ollama's /api/chat."""

from __future__ import annotations

import re

from ...tools.definition import Tool
from ...values.forms.write import flagged_text
from ...values.json import Json, without
from ...values.media import Image
from ...values.messages import ChatMessage
from ...values.parts import Reasoning, text_of
from ..base import Request

# People give the server, its compatible root, its own root, or a whole endpoint.
_PAST_THE_SERVER = re.compile(r"/(v1(/chat/completions|/embeddings)?|api(/chat|/embed)?)$")


def api_url(base_url: str, route: str) -> str:
    server, path = re.split(r"(?<![:/])(?=/|$)", base_url, maxsplit=1)
    return f"{server}{_PAST_THE_SERVER.sub('', path)}/api/{route}"


def render(request: Request, options: Json) -> Json:
    """Without `truncate` and `shift`, the server drops what does not fit the window, and says nothing."""
    body: Json = {"model": request.model, "messages": _messages(request.messages), "stream": request.stream}
    body["truncate"] = body["shift"] = False
    if options:
        body["options"] = options
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools if isinstance(tool, Tool)]
    if request.reasoning:
        body["think"] = request.reasons and request.reasoning
    if request.output:
        body["format"] = "json" if request.output.schema is None else request.output.schema
    if request.logprobs is not None:
        body |= without({"logprobs": True, "top_logprobs": request.logprobs or None})
    return body


def _messages(history: list[ChatMessage]) -> list[Json]:
    tool_names: dict[str, str] = {}  # by the id of the call
    messages = []
    for message in history:
        if message.role == "tool":
            result = message.result
            fields = {"role": "tool", "content": flagged_text(result), "tool_call_id": result.call_id}
            messages.append(without(fields | {"tool_name": tool_names.get(result.call_id)}))
        else:
            messages.append(_turn(message))
            for call in message.calls:
                tool_names[call.id] = call.name
    return messages


def _turn(message: ChatMessage) -> Json:
    role, parts = message.role, message.parts
    content = text_of(parts, "" if role == "assistant" else "\n\n")
    fields: Json = {"role": "system" if role == "developer" else role, "content": content}
    if not message.plain:
        if images := [part.base64 for part in parts if isinstance(part, Image)]:
            fields["images"] = images
        if thinking := "".join(part.text for part in parts if type(part) is Reasoning):
            fields["thinking"] = thinking
    if calls := message.calls:
        fields["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.borrow_arguments()}} for call in calls
        ]
    return fields


def _tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": without(function)}
