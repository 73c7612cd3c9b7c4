"""Which wire a body belongs to."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ..adapters import PROTOCOLS
from ..catalog.presets import PRESETS
from ..tools.inputs import VendorTool
from ..translation.target import Endpoint, Target
from ..values.base import ANTHROPIC, CHAT, CONVERSE, GEMINI, OLLAMA, RESPONSES
from ..values.errors import InvalidRequestError, did_you_mean, malformed
from ..values.forms.blocks import as_dict, wire_of_block
from ..values.json import Json

HELD_FORMATS = (CHAT, RESPONSES, ANTHROPIC)
_ANTHROPIC_FIELDS = {"system", "stop_sequences", "output_config", "anthropic_version", "mcp_servers", "container"}
_CHAT_FIELDS = {
    *("max_completion_tokens", "response_format", "stop", "n", "seed", "reasoning_effort", "stream_options"),
    *("presence_penalty", "frequency_penalty", "parallel_tool_calls", "logit_bias"),
}


def detect(body: Mapping[str, Any]) -> str:
    """The protocol of a reply, or of a Chat, Responses or Anthropic request; Chat where it also fits Anthropic."""
    fields = read_body(body)
    error = fields.get("error")
    if isinstance(fields.get("messages"), list):
        return _of_request(fields)
    if "choices" in fields:
        return CHAT
    if "done" in fields and "message" in fields:
        return OLLAMA
    if "stopReason" in fields:
        return CONVERSE
    if fields.get("object") == "response" or "output" in fields or "input" in fields:
        return RESPONSES
    if fields.keys() & {"candidates", "promptFeedback"} or (isinstance(error, dict) and "status" in error):
        return GEMINI
    if fields.get("type") in ("message", "error") or "stop_reason" in fields:
        return ANTHROPIC
    if error or fields.get("object") == "error":
        return CHAT
    raise InvalidRequestError(
        f"this is neither a reply nor a Chat, Responses or Anthropic request; its fields are {list(fields)[:10]}",
        hint="Requests convert from those three; replies from every protocol.",
    )


def is_request(body: Json) -> bool:
    return "messages" in body or ("input" in body and "output" not in body)


def _of_request(body: Json) -> str:
    messages = [each for each in body["messages"] if isinstance(each, dict)]
    listed = body["tools"] if isinstance(body.get("tools"), list) else []
    tools = [each for each in listed if isinstance(each, dict) and each]
    blocks = [b for m in messages if isinstance(m.get("content"), list) for b in m["content"] if isinstance(b, dict)]
    wires = set(map(wire_of_block, blocks))
    choice, thinking = body.get("tool_choice"), body.get("thinking")
    if (
        _CHAT_FIELDS & body.keys()
        or CHAT in wires
        or any("function" in tool for tool in tools)
        or any(message.get("tool_calls") or message.get("role") in ("tool", "developer") for message in messages)
    ):
        return CHAT
    is_anthropic = (
        _ANTHROPIC_FIELDS & body.keys()
        or ANTHROPIC in wires
        or any("input_schema" in tool or VendorTool(tool).protocols == (ANTHROPIC,) for tool in tools)
        or (isinstance(choice, dict) and choice.get("type") in ("auto", "any", "tool", "none"))
        or (isinstance(thinking, dict) and ("budget_tokens" in thinking or thinking.get("type") == "adaptive"))
    )
    return ANTHROPIC if is_anthropic else CHAT


def read_body(body: object) -> Json:
    if (fields := as_dict(body)) is None:
        raise malformed("body", "a dict", body)
    return fields


def read_protocol(given: object, argument: str, allowed: Collection[str] = PROTOCOLS) -> str:
    name = str(given).strip().lower()
    name = CHAT if name in ("openai", "chat") else name
    if name not in allowed:
        advice = "" if name in PROTOCOLS else did_you_mean(name, allowed)
        raise InvalidRequestError(f"{argument} must be one of {', '.join(allowed)}; got {given!r}.{advice}")
    return name


def pure_target(protocol: str, model: str | None) -> Target:
    """The protocol's own vendor, with nothing read from the environment. Nothing is sent, so any address does."""
    row = PRESETS[protocol].replace(base_url="http://localhost", base_url_env=None, header_env=None, region_env=())
    return Target(Endpoint(row, None, None), model)
