"""Converse events, decoded. The reply is whole at `messageStop`, and its usage follows in `metadata`."""

from __future__ import annotations

import base64
from contextlib import suppress
from typing import Any

from ...values.json import Json, loads, without
from ..fields import mapping, mappings, string
from ..streaming import Decoder, Sink, State
from .response import is_callers


class _Block:
    """One content block, as far as its deltas have come.

    `kind` is its key in a plain body, and `fields` what its start event held.
    """

    def __init__(self, kind: str, fields: Json) -> None:
        self.kind = kind
        self.fields = fields
        self.position: int | None = None  # among the reply's calls, if it is one
        self.pieces: list[str] = []  # of its text, or of its arguments
        self.signature: list[str] = []
        self.content = bytearray()  # an image, or redacted reasoning
        self.items: list[Json] = []  # its citations, or a result's content

    def whole(self) -> Json:
        text = "".join(self.pieces)
        if self.kind == "text" and self.items:
            return {"citationsContent": {"content": [{"text": text}], "citations": self.items}}
        if self.kind == "text":
            return {"text": text}
        if self.kind == "toolUse":
            return {"toolUse": self.fields | {"input": _arguments(text) or self.fields.get("input") or {}}}
        if self.kind == "toolResult":
            return {"toolResult": self.fields | {"content": self.items}}
        encoded = base64.b64encode(self.content).decode()
        if self.kind == "image":
            return {"image": self.fields | {"source": {"bytes": encoded}}}
        if self.kind != "reasoningContent":
            return {self.kind: self.fields}
        if encoded:
            return {self.kind: {"redactedContent": encoded}}
        return {self.kind: {"reasoningText": without({"text": text, "signature": "".join(self.signature) or None})}}


def _arguments(text: str) -> Json | str:
    """Text that is no object stays text, which the parser makes a call with an error."""
    with suppress(ValueError):
        if isinstance(parsed := loads(text or "{}"), dict):
            return parsed
    return text


class ConverseDecoder(Decoder):
    """The decoder of a stream of Converse."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._fields: Json = {}
        self._blocks: list[_Block] = []
        self._block_at: dict[Any, _Block] = {}
        self._call_count = 0

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "contentBlockDelta":
            self._delta(event.get("contentBlockIndex"), event["delta"])
        elif kind == "contentBlockStart":
            for name, fields in mapping(event.get("start")).items():
                self._open(event.get("contentBlockIndex"), name, mapping(fields))
        elif kind in ("messageStop", "metadata"):
            self._fields |= without(event, "type", "p")  # `p` is padding
            if kind == "messageStop" or self.state is State.MAY_END:
                self.state = State.DONE if "usage" in self._fields else State.MAY_END

    def _open(self, index: Any, kind: str, fields: Json) -> _Block:
        block = self._block_at[index] = _Block(kind, fields)
        self._blocks.append(block)
        if kind == "toolUse" and is_callers(fields):
            self.sink.call(self._call_count, string(fields.get("toolUseId")), string(fields.get("name")))
            block.position = self._call_count
            self._call_count += 1
        return block

    def _block(self, index: Any, kind: str) -> _Block:
        """Text and reasoning have no start event."""
        block = self._block_at.get(index)
        return block if block is not None and block.kind == kind else self._open(index, kind, {})

    def _delta(self, index: Any, delta: Json) -> None:
        if (text := delta.get("text")) is not None:
            if text != "":  # some models send an empty piece first, under the index of their reasoning
                self.sink.text(text)
                self._block(index, "text").pieces.append(text)
        elif "toolUse" in delta:
            self._arguments(self._block_at.get(index), string(delta["toolUse"].get("input")))
        elif "reasoningContent" in delta:
            self._reasoning(self._block(index, "reasoningContent"), delta["reasoningContent"])
        elif "citation" in delta:
            self._block(index, "text").items.append(mapping(delta["citation"]))
        elif "toolResult" in delta:
            self._block(index, "toolResult").items += mappings(delta["toolResult"])
        elif "image" in delta:
            piece = string(mapping(delta["image"].get("source")).get("bytes"))
            self._block(index, "image").content += base64.b64decode(piece)

    def _arguments(self, block: _Block | None, text: str) -> None:
        if block is None or block.kind != "toolUse":
            raise ValueError("arguments came for a call that never began")
        if block.position is not None:
            self.sink.arguments(block.position, text)
        block.pieces.append(text)

    def _reasoning(self, block: _Block, delta: Json) -> None:
        text = string(delta.get("text"))
        self.sink.reasoning(text)
        block.pieces.append(text)
        if signature := string(delta.get("signature")):
            block.signature.append(signature)
        if redacted := string(delta.get("redactedContent")):
            block.content += base64.b64decode(redacted)

    def body(self) -> Json:
        if not self._fields and not self._blocks:
            return {}
        message = {"role": "assistant", "content": [block.whole() for block in self._blocks]}
        return {**self._fields, "output": {"message": message}}
