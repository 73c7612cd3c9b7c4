"""A request as a Chat Completions body."""

from __future__ import annotations

from ...tools.definition import Tool
from ...tools.inputs import ToolChoice, VendorTool
from ...values.forms.write import write_chat_message
from ...values.json import Json, without
from ...values.messages import ChatMessage
from ...values.parts import Reasoning, Text
from ..base import Request
from ..cache_marks import takes_automatic_mark
from ..openai import schema_format


def render(request: Request) -> Json:
    provider = request.provider
    body: Json = {"model": request.model, "messages": _messages(request), **request.settings}
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
        if request.tool_choice:
            body["tool_choice"] = _tool_choice(request.tool_choice)
        if request.parallel_tool_calls is not None:
            body["parallel_tool_calls"] = request.parallel_tool_calls
    if request.reasoning:
        body |= _reasoning(request)
    if output := request.output:
        by_schema = {"type": "json_schema", "json_schema": schema_format(output)}
        body["response_format"] = {"type": "json_object"} if output.schema is None else by_schema
    if request.logprobs is not None:
        body |= _logprob_fields(request)
    if request.cache and request.profile.opt_in_cache and takes_automatic_mark(body):
        body |= provider.cache_fields or {}
    if request.stream:
        body["stream"] = True
        body["stream_options"] = {"include_usage": True}
    return body


def _messages(request: Request) -> list[Json]:
    history, fills = request.messages, request.rules.fills
    if request.profile.think_tags:
        history = [_with_think_tags(message) for message in history]
    messages = [write_chat_message(message) for message in history]
    if "no_developer" in request.rules.system:
        for fields in messages:
            if fields["role"] == "developer":
                fields["role"] = "system"
    for name, value in fills.get("assistant", {}).items():
        for fields in messages:
            if fields["role"] == "assistant":
                fields.setdefault(name, value)
    if with_calls := fills.get("calls"):
        for fields in messages:
            if "tool_calls" in fields:
                fields.update({name: fields.get(name) or value for name, value in with_calls.items()})
    if of_call := fills.get("first_call"):
        for fields in messages:
            if calls := fields.get("tool_calls"):
                fields["tool_calls"] = [of_call | calls[0], *calls[1:]]
    if "prefill" in fills and messages[-1]["role"] == "assistant":
        messages[-1] |= fills["prefill"]
    return messages


def _with_think_tags(message: ChatMessage) -> ChatMessage:
    if message.plain:
        return message
    parts = [Text(f"<think>\n{p.text}\n</think>\n\n") if type(p) is Reasoning else p for p in message.parts]
    return message.with_parts(parts)


def _tool(tool: Tool | VendorTool) -> Json:
    if isinstance(tool, VendorTool):
        return tool.fields
    if tool.native and "type" in tool.native.fields:
        return tool.native.fields
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": tool.strict,
    }
    return {"type": "function", **(tool.native.fields if tool.native else {"function": without(function)})}


def _tool_choice(choice: ToolChoice) -> Json | str:
    if choice.name:
        return {"type": "function", "function": {"name": choice.name}}
    return choice.written or choice.mode


def _reasoning(request: Request) -> Json:
    provider = request.provider
    effort = (request.profile.effort_names or {}).get(request.reasoning or "", request.reasoning)
    switch = provider.reasoning_on_fields if request.reasons else provider.reasoning_off_fields
    return dict(switch) if switch else {"reasoning_effort": effort}


def _logprob_fields(request: Request) -> Json:
    if request.provider.logprobs_as_count:
        return {"logprobs": request.logprobs or 1}  # its 0 asks for none
    return {"logprobs": True, "top_logprobs": request.logprobs} if request.logprobs else {"logprobs": True}
