"""Chat Completions chunks, decoded. A finish reason lets the stream end, and `[DONE]` ends it."""

from __future__ import annotations

import base64
from itertools import groupby
from typing import Any

from ...values.json import Json, dumps, without
from ..errors import error_from_body
from ..fields import inner, mapping, mappings, string
from ..streaming import Decoder, Sink, State, gather

_JOINED_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "refusal")
_HANDLED = {"role", "content", "tool_calls", "function_call", "reasoning_details", *_JOINED_FIELDS}
_CALL_FIELDS = {"index", "id", "type", "function"}


class ChatDecoder(Decoder):
    """The decoder of a stream of Chat Completions."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._envelope: Json = {}
        self._usage: Json = {}
        self._choice: Json | None = None
        self._finished: set[object] = set()
        self._content = PartialContent()
        self._text = self._content.text
        self._joined: dict[str, list[str]] = {}
        self._audio: list[Json] = []
        self._logprobs: Json = {}
        self._details: list[tuple[Json, list[str]]] = []
        self._rest: Json = {}
        self._calls: list[PartialToolCall] = []
        self._call_at: dict[Any, PartialToolCall] = {}
        self._call_with_id: dict[str, PartialToolCall] = {}

    def feed(self, event: Json) -> None:
        if event.get("id") or not self._envelope:  # Azure's filter notes have blank ids and models
            self._envelope.update(event)
        if event.get("usage"):
            self._usage |= without(mapping(event["usage"]))
        choices = event.get("choices") or ()
        if not choices and event.get("object") == "error":  # vLLM's and Mistral's have no wrapper
            raise error_from_body(200, event)
        for choice in choices:
            if self._choice is None:
                self._choice = {"index": 0, "finish_reason": None}
            if delta := choice.get("delta"):
                content = delta.get("content")
                if type(content) is str and len(delta) == 1:
                    self._text.append(content)
                    self.sink.text(content)
                else:
                    self._delta(delta)
            if "logprobs" in choice and choice["logprobs"] is not None:
                self._gather_logprobs(choice)
            if choice.get("finish_reason") or choice.get("error"):
                self._finished.add(choice.get("index") or 0)
                if len(self._finished) > 1:
                    raise ValueError("the stream holds several choices")
                self._choice |= without(choice, "delta", "index", "usage")
                self._usage |= mapping(choice.get("usage"))  # where Moonshot puts it
                self.state = State.MAY_END

    def sentinel(self) -> None:
        self.state = State.DONE

    def _gather_logprobs(self, choice: Json) -> None:
        piece = choice["logprobs"]
        if type(piece) is dict:
            gather(self._logprobs, piece)
        elif token := inner(choice, "delta").get("content"):  # Together sends the number alone
            lists = {"tokens": [token], "token_logprobs": [piece], "top_logprobs": [choice.get("top_logprobs")]}
            gather(self._logprobs, lists)

    def _delta(self, delta: Json) -> None:
        if len(delta) > 1 or "tool_calls" not in delta:
            self._words(delta)
        for entry in delta.get("tool_calls") or ():
            self._call_fragment(entry)

    def _words(self, delta: Json) -> None:
        for name in _JOINED_FIELDS:
            if delta.get(name):
                self._joined.setdefault(name, []).append(string(delta[name]))
        in_details = "".join([self._detail(detail) for detail in mappings(delta.get("reasoning_details"))])
        self.sink.reasoning(delta.get("reasoning_content") or delta.get("reasoning") or in_details)
        content = delta.get("content")
        for block in mappings(content) if isinstance(content, list) else [{"type": "text", "text": content}]:
            if block.get("type") == "thinking":
                self.sink.reasoning(self._content.think(block))
            elif block.get("type") == "text":
                self._text.append(string(block.get("text")))
                self.sink.text(self._text[-1])
            elif block.get("type"):
                self._content.add(block)
        self.sink.text(delta.get("refusal") or "")
        older_call = mapping(delta.get("function_call"))
        if any(older_call.values()):
            self._call_fragment({"function": older_call})
        for name, value in delta.items():
            if name == "audio" and value:
                self._audio.append(mapping(value))
            elif value and name not in _HANDLED:
                gather(self._rest, {name: value})

    def _detail(self, detail: Json) -> str:
        """OpenRouter streams one reasoning block as many entries, with the signature on the last."""
        field = "summary" if "summary" in detail else "text"
        text = string(detail.get(field))
        last, pieces = self._details[-1] if self._details else ({}, [])
        is_same_block = last and all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if is_same_block and "data" not in detail and not last.get("signature"):
            last.update({name: value for name, value in detail.items() if value})
            pieces.append(text)
        else:
            self._details.append((dict(detail), [text]))
        return text

    def _call_fragment(self, entry: Json) -> None:
        function = entry.get("function") or {}
        arguments = function.get("arguments")
        if type(arguments) is not str:
            arguments = "" if arguments is None else dumps(arguments)
        call = self._call_at.get(entry.get("index"))
        if arguments == "{}" and call and self._restates(entry, call):
            arguments = ""
        if call is None or len(entry) > 2 or "name" in function or "id" in entry:
            call = self._identify(entry, string(function.get("name")), arguments)
        if arguments:
            call.fragments.append(arguments)
        if call.announced:
            self.sink.arguments(call.position, arguments)
        elif call.id and call.name:
            call.announced = True
            self.sink.call(call.position, call.id, call.name, self._envelope.get("id"))
            self.sink.arguments(call.position, "".join(call.fragments))

    def _identify(self, entry: Json, name: str, arguments: str) -> PartialToolCall:
        """Servers repeat, omit and reuse both indexes and ids, so a call is told by all that it shows."""
        index, id = entry.get("index"), string(entry.get("id"))
        call = self._call_at.get(index)
        if id and (call is None or call.id != id) and (index is None or call is not None or not name):
            call = self._call_with_id.get(id, call)
        if call is None and not name and not id and self._calls:
            call = self._calls[-1]
        if call is None or (name and call.name and self._begins_another(call, id, arguments)):
            call = PartialToolCall(len(self._calls))
            self._calls.append(call)
        self._call_at[index] = call
        if id and not call.id:
            call.id = id
            self._call_with_id[id] = call
        if name != call.name and not call.fragments:
            call.name += name
        call.name = call.name or name
        call.rest |= {key: value for key, value in entry.items() if value and key not in _CALL_FIELDS}
        return call

    @staticmethod
    def _restates(entry: Json, call: PartialToolCall) -> bool:
        """Whether an entry with empty arguments only names once more a call whose own arguments are complete."""
        id, name = entry.get("id"), entry["function"].get("name")
        is_same = id == call.id and name in (None, "", call.name) if id else not name
        return is_same and call.fragments != ["{}"] and call.has_closed()

    @staticmethod
    def _begins_another(call: PartialToolCall, id: str, arguments: str) -> bool:
        if id and call.id and id != call.id:
            return True
        return arguments.startswith("{") and call.has_closed()

    def body(self) -> Json:
        message: Json = {**self._rest, "role": "assistant", "content": self._content.whole()}
        if self._audio:
            message["audio"] = whole_audio(self._audio)
        message |= {name: "".join(pieces) for name, pieces in self._joined.items()}
        if self._details:
            message["reasoning_details"] = [
                {**detail, "summary" if "summary" in detail else "text": "".join(pieces)} if any(pieces) else detail
                for detail, pieces in self._details
            ]
        if self._calls:
            message["tool_calls"] = [call.entry() for call in self._calls]
        logprobs = {"logprobs": self._logprobs} if self._logprobs else {}
        choices = [] if self._choice is None else [{**self._choice, **logprobs, "message": message}]
        envelope = without(self._envelope, "obfuscation")
        return {**envelope, "object": "chat.completion", "choices": choices, "usage": self._usage or None}


class PartialToolCall:
    """One tool call, as far as its fragments have come."""

    def __init__(self, position: int) -> None:
        self.position = position
        self.id = ""
        self.name = ""
        self.fragments: list[str] = []  # none is empty
        self.rest: Json = {}
        self.announced = False
        self._scanned = self._depth = 0
        self._in_string = self._is_escaped = self._has_closed = False

    def has_closed(self) -> bool:
        """Whether the arguments' outer object has ended. Each fragment is read once, however often this is asked."""
        for character in "".join(self.fragments[self._scanned :]):
            if self._is_escaped:
                self._is_escaped = False
            elif character == '"':
                self._in_string = not self._in_string
            elif self._in_string:
                self._is_escaped = character == "\\"
            elif character in "{}":
                self._depth += 1 if character == "{" else -1
                self._has_closed = self._depth == 0
        self._scanned = len(self.fragments)
        return self._has_closed

    def entry(self) -> Json:
        function = {"name": self.name, "arguments": "".join(self.fragments)}
        return {"id": self.id, "type": "function", "function": function, **self.rest}


class PartialContent:
    """Text, and the blocks that Mistral puts in it: thoughts, references and the like."""

    def __init__(self) -> None:
        self.text: list[str] = []  # since the last block
        self._blocks: list[Json] = []
        self._thought: Json | None = None  # the last one

    def add(self, block: Json) -> None:
        self._close_text()
        self._blocks.append(block)

    def think(self, block: Json) -> str:
        """Take a piece of a thought, and give its text. A signature ends the thought that it signs."""
        written = block.get("thinking")
        pieces = [{"type": "text", "text": written}] if isinstance(written, str) else mappings(written)
        text = "".join(string(piece.get("text")) for piece in pieces)
        thought = self._thought
        has_ended = thought is not None and (thought.get("signature") or self._blocks[-1] is not thought)
        if thought is None or (text and (has_ended or any(self.text))):
            thought = self._thought = {"type": "thinking", "thinking": []}
            self.add(thought)
        thought["thinking"] += pieces
        thought |= {name: value for name, value in without(block, "thinking").items() if value != ""}
        return text

    def whole(self) -> str | list[Json] | None:
        if not self._blocks:
            return "".join(self.text) or None
        blocks = [_joined(block) if block.get("type") == "thinking" else block for block in self._blocks]
        return [*blocks, {"type": "text", "text": "".join(self.text)}]

    def _close_text(self) -> None:
        if text := "".join(self.text):
            self._blocks.append({"type": "text", "text": text})
        self.text.clear()


def _joined(thought: Json) -> Json:
    """The thought with each run of text as one piece."""
    pieces: list[Json] = []
    for is_text, run in groupby(thought["thinking"], lambda piece: piece.get("type", "text") == "text"):
        if is_text:
            pieces.append({"type": "text", "text": "".join(string(piece.get("text")) for piece in run)})
        else:
            pieces += run
    return {**thought, "thinking": pieces}


def whole_audio(pieces: list[Json]) -> Json:
    audio = {name: value for piece in pieces for name, value in piece.items() if value}
    if "transcript" in audio:
        audio["transcript"] = "".join(string(piece.get("transcript")) for piece in pieces)
    if "data" in audio:  # each piece has its own padding
        sound = b"".join(base64.b64decode(string(piece.get("data")) + "==") for piece in pieces)
        audio["data"] = base64.b64encode(sound).decode()
    return audio
