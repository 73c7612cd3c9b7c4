"""A reply as Chat Completions."""

from __future__ import annotations

from collections.abc import Callable

from ...values.errors import LlmError
from ...values.events import Event, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallStart
from ...values.forms.dicts import KEY
from ...values.forms.stored import to_record, version_for
from ...values.json import Json
from ...values.messages import ChatMessage
from ...values.parts import Reasoning, ToolCall
from ...values.replies import Choice
from ...values.usage import Usage
from .annotations import logprob_entries, url_citations
from .base import Reply, Writer, sse


class ChatWriter(Writer):
    def body(self, reply: Reply) -> Json:
        choices = [
            {"index": index, "message": _message(choice.message), **_ending(choice)}
            for index, choice in enumerate(reply.choices)
        ]
        return {**self._envelope_of(reply, "chat.completion"), "choices": choices, "usage": _usage(reply.usage)}

    def begin(self, so_far: Callable[[], Reply]) -> bytes:
        self._envelope = self._envelope_of(so_far(), "chat.completion.chunk")
        self._indexes: dict[str, int] = {}
        self._with_arguments: set[str] = set()
        return self._chunk({"role": "assistant", "content": ""})

    def write(self, event: Event) -> bytes:
        if type(event) is TextDelta:
            return self._chunk({"content": event.text})
        if type(event) is ReasoningDelta:
            return self._chunk({"reasoning_content": event.text})
        if type(event) is ToolCallStart:
            index = self._indexes[event.id] = len(self._indexes)
            function = {"name": event.name, "arguments": ""}
            call = {"index": index, "id": event.id, "type": "function", "function": function}
            return self._chunk({"tool_calls": [call]})
        if type(event) is ToolCallDelta:
            self._with_arguments.add(event.id)
            call = {"index": self._indexes[event.id], "function": {"arguments": event.text}}
            return self._chunk({"tool_calls": [call]})
        return b""

    def end(self, reply: Reply) -> bytes:
        chunks = [self.write(ToolCallDelta(id, "{}")) for id in self._indexes if id not in self._with_arguments]
        last = {"index": 0, "delta": _beside_content(reply.message), **_ending(reply.choices[0])}
        chunks.append(sse({**self._envelope, "choices": [last]}))
        if self._asked is None or _asks_for_usage(self._asked):  # other code reads choices[0] of every chunk
            chunks.append(sse({**self._envelope, "choices": [], "usage": _usage(reply.usage)}))
        return b"".join(chunks) + b"data: [DONE]\n\n"

    def fail(self, error: LlmError) -> bytes:
        return sse(self.error_body(error))

    def _envelope_of(self, reply: Reply, kind: str) -> Json:
        id = reply.id or "chatcmpl-converted"
        return {"id": id, "object": kind, "created": self._created, "model": reply.model or ""}

    def _chunk(self, delta: Json) -> bytes:
        return sse({**self._envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]})


def _asks_for_usage(asked: Json) -> bool:
    options = asked.get("stream_options")
    return isinstance(options, dict) and bool(options.get("include_usage"))


def _ending(choice: Choice) -> Json:
    logprobs = {"logprobs": {"content": logprob_entries(choice.logprobs), "refusal": None}} if choice.logprobs else {}
    return {**logprobs, "finish_reason": _finish_reason(choice)}


def _finish_reason(choice: Choice) -> str:
    """Chat lacks some stop reasons. "length" tells a caller that the reply is unfinished."""
    return choice.stop_reason if choice.stop_reason in ("stop", "tool_calls", "content_filter") else "length"


def _message(message: ChatMessage) -> Json:
    fields: Json = {"role": "assistant", "content": message.content or (None if message.calls else "")}
    if reasoning := "".join(part.text for part in message.parts if type(part) is Reasoning):
        fields["reasoning_content"] = reasoning
    if message.calls:
        fields["tool_calls"] = [_call(call) for call in message.calls]
    return fields | _beside_content(message)


def _beside_content(message: ChatMessage) -> Json:
    annotations = [{"type": "url_citation", "url_citation": fields} for fields in url_citations(message)]
    return ({"annotations": annotations} if annotations else {}) | _signed_parts(message)


def _call(call: ToolCall) -> Json:
    if call.native is not None and call.native.fields.get("type") == "custom":
        custom = {"name": call.name, "input": call.borrow_arguments().get("input")}
        return {"id": call.id, "type": "custom", "custom": custom}
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.raw_arguments or "{}"}}


def _signed_parts(message: ChatMessage) -> Json:
    """What the source must get back and Chat has no field for. `request` finds it in the history."""
    if (message.plain and not message.cited) or not message.parts:
        return {}
    return {KEY: {"version": version_for([message]), **to_record(message)}}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
