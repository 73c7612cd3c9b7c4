"""Gemini's partial replies, decoded. There is no terminal event: a finish reason lets the stream end."""

from __future__ import annotations

import re
from typing import Any

from ...values.json import Json, dumps, without
from ..fields import count, mapping, mappings, string
from ..streaming import Decoder, Sink, State, gather
from .response import block_reason

_SUMMED_COUNTS = ("promptTokenCount", "toolUsePromptTokenCount", "candidatesTokenCount", "thoughtsTokenCount")
_USUAL_FIELDS = frozenset(("content", "index"))
_IN_PIECES = ("citationMetadata", "groundingMetadata", "urlContextMetadata", "logprobsResult")
_PATH_STEP = r"""\.([^.\[]+)|\[(\d+)\]|\[['"](.*?)['"]\]"""


class _StreamedCall:
    """A call whose arguments come value by value, as on Vertex under `streamFunctionCallArguments`."""

    def __init__(self, part: Json) -> None:
        self.part = part
        self._arguments: Json = {}
        self._strings: dict[str, list[str]] = {}

    def add(self, call: Json) -> None:
        self._arguments |= mapping(call.get("args"))
        for piece in mappings(call.get("partialArgs")):
            path = string(piece.get("jsonPath"))
            if "stringValue" in piece:
                self._strings.setdefault(path, []).append(string(piece["stringValue"]))
            if piece.keys() - {"jsonPath", "willContinue"}:
                self._put(path, piece.get("numberValue", piece.get("boolValue")))

    def arguments(self) -> Json:
        for path, pieces in self._strings.items():
            self._put(path, "".join(pieces))
        return self._arguments

    def _put(self, path: str, value: object) -> None:
        steps = [int(index) if index else name or quoted for name, index, quoted in re.findall(_PATH_STEP, path)]
        holder: Any = self._arguments
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            if isinstance(holder, list) and step == len(holder):
                holder.append(None)
            if following is None:
                holder[step] = value
            elif (holder.get(step) if isinstance(holder, dict) else holder[step]) is None:
                holder[step] = [] if isinstance(following, int) else {}
            holder = holder[step]


class GeminiDecoder(Decoder):
    """The decoder of a stream of generateContent."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._envelope: Json = {}
        self._usage: Json = {}
        self._last_usage: Json = {}
        self._candidate: Json | None = None
        self._parts: list[tuple[Json, list[str]]] = []  # with the pieces of its text, for a text part
        self._open_text: list[str] | None = None  # the last part's pieces, while more can join them
        self._open_is_thought = False
        self._call_count = 0
        self._streamed: _StreamedCall | None = None  # until its last piece

    def feed(self, event: Json) -> None:
        self._envelope.update(event)
        if usage := event.get("usageMetadata"):
            self._usage.update(usage)  # totals; a later chunk may leave some out
            self._last_usage = usage
        if candidates := event.get("candidates"):
            candidate = candidates[0]
            if self._candidate is None or not _USUAL_FIELDS.issuperset(candidate):
                self._note(candidate)
            if content := candidate.get("content"):
                for part in content.get("parts") or ():
                    self._add(part)
        elif block_reason(event):
            self.state = State.MAY_END

    def _note(self, candidate: Json) -> None:
        """Take what a candidate has beside its content."""
        so_far = self._candidate = self._candidate or {}
        for name, value in without(candidate, "content").items():
            if name in _IN_PIECES and isinstance(value, dict):
                gather(so_far.setdefault(name, {}), value, may_restate=name != "logprobsResult")
            else:
                so_far[name] = value
        if candidate.get("finishReason"):
            self.state = State.MAY_END

    def _add(self, part: Json) -> None:
        text = part.get("text")
        if text is None or "functionCall" in part:
            self._open_text = None
            if part.get("functionCall") is None:
                self._parts.append((part, []))
            else:
                self._add_call(part, mapping(part["functionCall"]))
            return
        is_thought = bool(part.get("thought"))
        (self.sink.reasoning if is_thought else self.sink.text)(text)
        if self._open_text is None or is_thought != self._open_is_thought:
            self._open_text, self._open_is_thought = [], is_thought
            self._parts.append(({}, self._open_text))
        self._open_text.append(text)
        if len(part) > 1:
            self._parts[-1][0].update(part)
            if "thoughtSignature" in part:  # it closes the text that it signs
                self._open_text = None

    def _add_call(self, part: Json, call: Json) -> None:
        if self._streamed is None or call.get("name"):
            self._parts.append((part, []))
            id, name = string(call.get("id")), string(call.get("name"))
            self.sink.call(self._call_count, id, name, self._envelope.get("responseId"))
            self._call_count += 1
            self._streamed = None
            if not (call.get("willContinue") or "partialArgs" in call):
                self.sink.arguments(self._call_count - 1, dumps(call.get("args") or {}))
                return
            self._streamed = _StreamedCall(part)
            # Arguments that are no object make a broken call, which this one is until its last piece.
            part["functionCall"] = without(call, "willContinue", "partialArgs") | {"args": "unfinished"}
        streamed = self._streamed
        streamed.add(call)
        streamed.part |= without(part, "functionCall")
        if not call.get("willContinue"):
            arguments = streamed.part["functionCall"]["args"] = streamed.arguments()
            self.sink.arguments(self._call_count - 1, dumps(arguments))
            self._streamed = None

    def _final_usage(self) -> Json:
        """Counts that the last chunk left out are kept, unless its own add up to its total without them."""
        last = self._last_usage
        counts = {name: count(last, name) for name in _SUMMED_COUNTS}
        is_whole = counts["promptTokenCount"] < sum(counts.values()) == count(last, "totalTokenCount")
        return without(self._usage, *_SUMMED_COUNTS) | last if is_whole else self._usage

    def body(self) -> Json:
        body = {**without(self._envelope, "candidates"), "usageMetadata": self._final_usage()}
        if self._candidate is not None:
            parts = [{**fields, "text": "".join(pieces)} if pieces else fields for fields, pieces in self._parts]
            body["candidates"] = [{**self._candidate, "content": {"role": "model", "parts": parts}}]
        return body
