"""Ollama's replies: a plain body, and a stream with one such object on each line."""

from __future__ import annotations

from typing import Any

from ...values.base import OLLAMA, VendorData
from ...values.json import FEW_VALUES_SIZE, Json, without
from ...values.messages import build_message
from ...values.parts import Part, Reasoning, Text, ToolCall
from ...values.replies import ChatResponse, Choice, StopReason
from ...values.usage import Usage
from ..errors import error_from_body
from ..fields import count, listed, mapping, mappings, string
from ..openai import read_entries
from ..streaming import SIZE_LIMIT, Decoder, RawEvent, Sink, State, check_long_event, too_large

_STOP_REASONS: dict[str, StopReason] = {"": "stop", "stop": "stop", "length": "length"}
_GAVE_UP = "the server gave up before the reply was done, as it does when the model repeats one token"


def parse(body: Json) -> ChatResponse[Any]:
    if body.get("message") is None:
        raise ValueError("it has no message")
    fields = mapping(body["message"])
    if body.get("done") is not True:
        raise error_from_body(200, {"error": _GAVE_UP})
    parts: list[Part] = []
    if thinking := string(fields.get("thinking")):
        parts.append(Reasoning(thinking, VendorData(OLLAMA, {"thinking": thinking})))
    if text := string(fields.get("content")):
        parts.append(Text(text))
    calls = [_call(entry) for entry in mappings(fields.get("tool_calls"))]
    raw = string(body.get("done_reason"))
    stop_reason = _STOP_REASONS.get(raw, "other")
    choice = Choice(build_message("assistant", [*parts, *calls]), stop_reason, raw or None)
    if entries := listed(body, "logprobs"):
        choice.logprobs = read_entries(entries)
    usage = Usage(count(body, "prompt_eval_count"), count(body, "eval_count"), count(body, "prompt_eval_cached_count"))
    return ChatResponse(choices=[choice], usage=usage, model=string(body.get("model")))


def _call(entry: Json) -> ToolCall:
    function = mapping(entry["function"])
    id, name, arguments = string(entry.get("id")), string(function.get("name")), function.get("arguments")
    if isinstance(arguments, str):  # as a compatible server may write them
        return ToolCall(id, name, arguments)
    return ToolCall.from_object(id, name, mapping(arguments))


class LineParser:
    """The framer of a stream that has one JSON object on each line. Feed it the bytes, cut anywhere."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> list[RawEvent]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._unfinished:
            lines[0] = b"".join((self._unfinished, lines[0]))
            self._unfinished.clear()
        self._unfinished += rest
        if len(self._unfinished) > SIZE_LIMIT:
            raise too_large("one event of the stream")
        for line in lines:
            if len(line) > FEW_VALUES_SIZE:
                check_long_event(line)
        return [(b"", line) for line in lines if line and not line.isspace()]

    def finish(self) -> list[RawEvent]:
        return self.feed(b"\n")

    def recognises(self, opening: bytes) -> bool:
        return opening[:1] in (b"", b"{")


class OllamaDecoder(Decoder):
    """The decoder of Ollama's stream. Text comes in pieces, a call comes whole, and the last line has the counts."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._latest: Json = {}
        self._texts: list[str] = []
        self._thoughts: list[str] = []
        self._calls: list[Json] = []
        self._logprobs: list[Json] = []

    def feed(self, event: Json) -> None:
        message = mapping(event.get("message"))
        self._latest = event
        if thinking := message.get("thinking"):
            self.sink.reasoning(thinking)
            self._thoughts.append(thinking)
        if text := message.get("content"):
            self.sink.text(text)
            self._texts.append(text)
        for entry in mappings(message.get("tool_calls")):
            call, position = _call(entry), len(self._calls)
            self.sink.call(position, call.id, call.name)
            self.sink.arguments(position, call.raw_arguments)
            self._calls.append(entry)
        if "logprobs" in event:
            self._logprobs += listed(event, "logprobs")
        if event.get("done") is True:
            self.state = State.DONE

    def body(self) -> Json:
        message = {"role": "assistant", "content": "".join(self._texts)}
        details = without({"thinking": "".join(self._thoughts) or None, "tool_calls": self._calls or None})
        return without(self._latest | {"message": message | details, "logprobs": self._logprobs or None})
