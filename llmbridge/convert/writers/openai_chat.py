"""A reply as Chat Completions."""

from __future__ import annotations

from collections.abc import Callable

from ...adapters.fields import inner, listed
from ...values.base import CHAT
from ...values.errors import LlmError
from ...values.events import Event, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallStart
from ...values.forms.dicts import KEY
from ...values.forms.stored import to_versioned_record
from ...values.json import Json, without
from ...values.messages import ChatMessage
from ...values.parts import Reasoning, ToolCall, text_of
from ...values.replies import Choice
from ...values.usage import Usage
from ..tools import custom_input
from .annotations import logprob_entries, url_citations
from .base import Reply, Writer, ending_of, is_refusal, sse


class ChatWriter(Writer):
    """The writer of Chat Completions."""

    protocol = CHAT

    def _translated_body(self, reply: Reply) -> Json:
        choices = [
            {"index": index, "message": self._message(choice.message), **_ending(choice)}
            for index, choice in enumerate(reply.choices)
        ]
        return self.envelope(reply.id, reply.model, "chat.completion") | {
            "choices": choices,
            "usage": _usage(reply.usage),
        }

    def _own_body(self, reply: Reply) -> Json:
        envelope = self.envelope(reply.id, reply.model, "chat.completion")
        pairs = zip(listed(reply.raw, "choices"), reply.choices, strict=False)
        choices = [self._own_choice(index, written, choice) for index, (written, choice) in enumerate(pairs)]
        usage = reply.raw.get("usage") or _usage(reply.usage)
        return {**envelope, **reply.raw, "id": envelope["id"], "choices": choices, "usage": usage}

    def _own_choice(self, index: int, written: Json, choice: Choice) -> Json:
        turn, message = choice.message, {"role": "assistant", **inner(written, "message")}
        if isinstance(message.get("content"), list):  # the protocol has only text here
            message |= without(self._message(turn), "tool_calls") | {"content": turn.content}
        if turn.calls:
            entries = listed(message, "tool_calls")
            entries = entries if len(entries) == len(turn.calls) else [{}] * len(turn.calls)
            message["tool_calls"] = list(map(_over_entry, entries, map(write_call, turn.calls)))
        ending = written.get("finish_reason") or ending_of(choice)
        return {"index": index, **written, "message": message | signed_parts(turn), "finish_reason": ending}

    def _message(self, message: ChatMessage) -> Json:
        fields: Json = {"role": "assistant", "content": message.content or (None if message.calls else "")}
        if not message.plain and (refusal := text_of(filter(is_refusal, message.parts))):
            fields |= {
                "content": text_of(each for each in message.parts if not is_refusal(each)) or None,
                "refusal": refusal,
            }
        if reasoning := "".join(part.text for part in message.parts if type(part) is Reasoning):
            fields["reasoning_content"] = reasoning
        if message.calls:
            fields["tool_calls"] = [write_call(self._names.in_own_shape(call, CHAT)) for call in message.calls]
        return fields | _beside_content(message)

    def begin(self, so_far: Callable[[], Reply]) -> bytes:
        self._so_far = so_far
        reply = so_far()
        self._envelope = self.envelope(reply.id, reply.model, "chat.completion.chunk")
        self._text_field = ""  # which is known at the first text
        self._indexes: dict[str, int] = {}
        self._with_arguments: set[str] = set()
        self._holds_calls = False  # a custom call comes whole at the end, and so do the later ones, to keep their order
        return self._chunk({"role": "assistant", "content": ""})

    def write(self, event: Event) -> bytes:
        if type(event) is TextDelta:
            if not self._text_field:
                parts = self._so_far().message.parts
                self._text_field = "refusal" if any(map(is_refusal, parts[-1:])) else "content"
            return self._chunk({self._text_field: event.text})
        if type(event) is ReasoningDelta:
            return self._chunk({"reasoning_content": event.text})
        if type(event) is ToolCallStart:
            self._holds_calls |= self._names.is_custom(event.name)
            if self._holds_calls:
                return b""
            index = self._indexes[event.id] = len(self._indexes)
            function = {"name": event.name, "arguments": ""}
            call = {"index": index, "id": event.id, "type": "function", "function": function}
            return self._chunk({"tool_calls": [call]})
        if type(event) is ToolCallDelta and event.id in self._indexes:
            self._with_arguments.add(event.id)
            call = {"index": self._indexes[event.id], "function": {"arguments": event.text}}
            return self._chunk({"tool_calls": [call]})
        return b""

    def end(self, reply: Reply) -> bytes:
        chunks = [self.write(ToolCallDelta(id, "{}")) for id in self._indexes if id not in self._with_arguments]
        held = [self._names.in_own_shape(call, CHAT) for call in reply.message.calls if call.id not in self._indexes]
        for index, call in enumerate(held, len(self._indexes)):
            chunks.append(self._chunk({"tool_calls": [{"index": index, **write_call(call)}]}))
        raw = self._raw(reply)
        own = without(next(iter(listed(raw, "choices")), {}), "message", "index")
        last = {"index": 0, "delta": _beside_content(reply.message), **_ending(reply.choices[0]), **own}
        envelope = without(raw, "usage") | self._envelope
        chunks.append(sse({**envelope, "choices": [last]}))
        # Code that asked for no usage reads choices[0] of every chunk.
        if self._request_body is None or asks_for_usage(self._request_body):
            chunks.append(sse({**envelope, "choices": [], "usage": raw.get("usage") or _usage(reply.usage)}))
        return b"".join(chunks) + b"data: [DONE]\n\n"

    def fail(self, error: LlmError) -> bytes:
        return sse(self.error_body(error))

    def envelope(self, id: str | None, model: str | None, kind: str) -> Json:
        return {"id": id or "chatcmpl-converted", "object": kind, "created": self._created, "model": model or ""}

    def _chunk(self, delta: Json) -> bytes:
        return sse({**self._envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]})


def asks_for_usage(request_body: Json) -> bool:
    options = request_body.get("stream_options")
    return isinstance(options, dict) and bool(options.get("include_usage"))


def _ending(choice: Choice) -> Json:
    logprobs = {"logprobs": {"content": logprob_entries(choice.logprobs), "refusal": None}} if choice.logprobs else {}
    return {**logprobs, "finish_reason": ending_of(choice)}


def _beside_content(message: ChatMessage) -> Json:
    annotations = [{"type": "url_citation", "url_citation": fields} for fields in url_citations(message)]
    return ({"annotations": annotations} if annotations else {}) | signed_parts(message)


def write_call(call: ToolCall) -> Json:
    if call.native is not None and call.native.fields.get("type") == "custom":
        custom = {"name": call.name, "input": custom_input(call)}
        return {"id": call.id, "type": "custom", "custom": custom}
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.raw_arguments or "{}"}}


def _over_entry(written: Json, call: Json) -> Json:
    kind = call["type"]
    return written | call | {kind: inner(written, kind) | call[kind]}


def signed_parts(message: ChatMessage) -> Json:
    """What the source must get back and Chat has no field for. `request` finds it in the history."""
    if (message.plain and not message.cited) or not message.parts:
        return {}
    return {KEY: to_versioned_record(message)}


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
