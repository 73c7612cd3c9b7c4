"""OpenAI's count of a response's input tokens."""

from __future__ import annotations

from ...values.jsontext import Json
from ..counts import CountRequest, only
from ..openai import resource_root

_FIELDS = (
    *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "reasoning", "text"),
    *("conversation", "previous_response_id", "personality", "truncation"),
)


def count_request(base_url: str, model: str, body: Json) -> CountRequest:
    return CountRequest(f"{resource_root(base_url)}/responses/input_tokens", only(body, _FIELDS), "input_tokens")
