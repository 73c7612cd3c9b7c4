"""Anthropic Messages events, decoded. Only `message_stop` ends the stream."""

from __future__ import annotations

from typing import Any

from ...values.json import Json, loads, without
from ..fields import inner, mapping, mappings, string
from ..streaming import Decoder, Sink, State

# The block that a delta opens if nothing did.
_IMPLIED_BLOCKS = {"thinking_delta": "thinking", "signature_delta": "thinking", "compaction_delta": "compaction"}


class _Block:
    """One content block, as far as its deltas have come."""

    def __init__(self, fields: Json, position: int | None) -> None:
        self.fields = dict(fields)
        self.position = position  # among the reply's calls, if it is one
        self.is_withdrawn = False
        self.words: list[str] = []
        self.json: list[str] = []
        self.citations: list[Json] = []
        self.pieces: dict[str, list[str]] = {}  # of its other fields, such as the signature

    def whole(self) -> Json:
        fields = dict(self.fields)
        for name, pieces in self.pieces.items():
            fields[name] = string(fields.get(name)) + "".join(pieces)
        if self.citations:
            fields["citations"] = [*(fields.get("citations") or ()), *self.citations]
        if fields.get("type") in ("text", "thinking"):
            fields[fields["type"]] = "".join(self.words)
        if text := "".join(self.json):
            try:
                parsed = loads(text)
            except ValueError:
                parsed = None
            if isinstance(parsed, dict):
                fields["input"] = parsed
            elif self.position is not None:
                fields["input"] = text  # the parser makes it a call with an error
        return fields


class AnthropicDecoder(Decoder):
    """The decoder of a stream of Anthropic Messages."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._message: Json = {}
        self._blocks: list[_Block] = []
        self._block_at: dict[Any, _Block] = {}
        self._call_count = 0

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._delta(event.get("index"), event["delta"])
        elif kind == "content_block_start":
            self._open(event.get("index"), mapping(event["content_block"]))
        elif kind == "content_block_stop":
            if event.get("incomplete"):
                self._withdraw(event.get("index"))
        elif kind == "message_start":
            self._message = mapping(event.get("message"))
            for index, block in enumerate(mappings(self._message.get("content"))):
                self._open(index, block)
        elif kind == "message_delta":
            usage = mapping(self._message.get("usage")) | without(mapping(event.get("usage")))  # totals, not steps
            changes = without(event, "type", "delta") | mapping(event.get("delta"))
            self._message = {**changes, **self._message, **without(changes), "usage": usage}  # a null erases nothing
        elif kind == "message_stop":
            self.state = State.DONE

    def _open(self, index: Any, fields: Json) -> _Block:
        kind = fields.get("type")
        block = self._block_at[index] = _Block(fields, self._call_count if kind == "tool_use" else None)
        self._blocks.append(block)
        if kind in ("text", "thinking"):
            block.words.append(string(fields.get(kind)))
            (self.sink.text if kind == "text" else self.sink.reasoning)(block.words[0])
        elif kind == "tool_use":
            id, name = string(fields.get("id")), string(fields.get("name"))
            self.sink.call(self._call_count, id, name, self._message.get("id"))
            self._call_count += 1
        elif kind == "fallback" and (model := inner(fields, "to").get("model")):
            self._message["model"] = model  # a plain reply names the model that took over
        return block

    def _withdraw(self, index: Any) -> None:
        """The server leaves an unfinished block out of the reply. Text stays, since the caller has been given it."""
        block = self._block_at.pop(index, None)
        if block is None or block.fields.get("type") == "text":
            return
        block.is_withdrawn = True
        if block.position == self._call_count - 1:
            self._call_count -= 1

    def _delta(self, index: Any, delta: Json) -> None:
        kind, block = delta.get("type"), self._block_at.get(index)
        if kind == "text_delta":
            if block is None or block.fields.get("type") != "text":
                block = self._open(index, {"type": "text"})
            self.sink.text(delta["text"])
            block.words.append(delta["text"])
        elif kind == "input_json_delta":
            if block is None:
                raise ValueError("arguments came for a call that never began")
            if not block.json and block.fields.get("input") and delta["partial_json"].strip() in ("", "{}"):
                return  # the arguments came whole, with the block's start
            if block.position is not None:
                self.sink.arguments(block.position, delta["partial_json"])
            block.json.append(delta["partial_json"])
        elif kind == "citations_delta":
            block = block or self._open(index, {"type": "text"})
            block.citations.append(delta["citation"])
        elif kind in _IMPLIED_BLOCKS:
            if block is None or block.fields.get("type") != _IMPLIED_BLOCKS[kind]:
                block = self._open(index, {"type": _IMPLIED_BLOCKS[kind]})
            if kind == "thinking_delta":
                self.sink.reasoning(delta["thinking"])
                block.words.append(delta["thinking"])
            else:
                for name, piece in without(delta, "type").items():
                    if isinstance(piece, str):
                        block.pieces.setdefault(name, []).append(piece)
                    else:  # only text comes in pieces
                        block.fields[name] = piece

    def body(self) -> Json:
        if not self._message and not self._blocks:
            return {}
        return {**self._message, "content": [block.whole() for block in self._blocks if not block.is_withdrawn]}
