"""Responses events, decoded. The terminal event holds the whole response; the rest is kept in case it never comes."""

from __future__ import annotations

from typing import Any

from ...values.json import Json, without
from ..fields import inner, mapping, mappings, string
from ..streaming import Decoder, Sink, State
from .response import CALL_TYPES, SUMMARY_SEPARATOR

_TERMINAL = ("response.completed", "response.incomplete", "response.failed")
_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_OPENING = ("response.created", "response.queued", "response.in_progress")


class _Item:
    """One output item, as far as its events have come."""

    def __init__(self, fields: Json, position: int) -> None:
        self.type = fields.get("type")
        self.fields = without(fields, "encrypted_content")  # only the finished item's is whole
        self.position = position  # among the reply's calls, if it is one
        self.is_done = False
        self.words: list[str] = []
        self.stated: Any = fields.get(_ARGUMENTS.get(string(self.type), ""))  # a call's arguments, where sent whole
        self.refusal: list[str] = []
        self.annotations: list[Json] = []
        self.summaries: dict[Any, list[str]] = {}

    def whole(self) -> Json:
        words = "".join(self.words)
        if self.type in CALL_TYPES:
            name = _ARGUMENTS[self.type]
            return self.with_arguments(self.fields if self.is_done else {**self.fields, name: words})
        if self.is_done:
            return self.fields
        if self.type == "reasoning":
            summary = [{"type": "summary_text", "text": "".join(pieces)} for pieces in self.summaries.values()]
            content = [{"type": "reasoning_text", "text": words}] if words else None
            return {**self.fields, "summary": summary, "content": content}
        if self.type == "message":
            refusal = [{"type": "refusal", "refusal": "".join(self.refusal)}] if self.refusal else []
            text = {"type": "output_text", "text": words, "annotations": self.annotations}
            return {**self.fields, "content": [text, *refusal]}
        return self.fields

    def with_arguments(self, call: Json) -> Json:
        """A later statement of this call. Some servers leave out of it the arguments that they have streamed."""
        name = _ARGUMENTS[string(self.type)]
        known = (call.get(name), self.fields.get(name) if self.is_done else None, "".join(self.words), self.stated)
        arguments = next((each for each in known if not _is_empty(each)), known[0])
        return call if arguments is known[0] else {**call, name: arguments}


def _is_empty(arguments: Any) -> bool:
    return not arguments or (isinstance(arguments, str) and "".join(arguments.split(None, 2)) in ("", "{}", "null"))


class ResponsesDecoder(Decoder):
    """The decoder of a stream of Responses."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._response: Json = {}
        self._items: list[_Item] = []
        self._item_at: dict[Any, _Item] = {}  # by output index and by id
        self._call_count = 0

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self.sink.text(event["delta"])
            self._item(event, "message").words.append(event["delta"])
        elif kind == "response.function_call_arguments.delta":
            item = self._item(event, "function_call")
            item.words.append(event["delta"])
            if "name" in item.fields:
                self.sink.arguments(item.position, event["delta"])
        elif kind == "response.reasoning_summary_text.delta":
            summaries, index = self._item(event, "reasoning").summaries, event.get("summary_index")
            if summaries and index not in summaries:
                self.sink.reasoning(SUMMARY_SEPARATOR)
            self.sink.reasoning(event["delta"])
            summaries.setdefault(index, []).append(event["delta"])
        elif kind == "response.reasoning_text.delta":
            self.sink.reasoning(event["delta"])
            self._item(event, "reasoning").words.append(event["delta"])
        elif kind == "response.refusal.delta":
            self.sink.text(event["delta"])
            self._item(event, "message").refusal.append(event["delta"])
        elif kind == "response.output_item.added":
            self._open(event.get("output_index"), mapping(event.get("item")))
        elif kind == "response.output_item.done":
            self._close(event.get("output_index"), mapping(event.get("item")))
        elif kind in _OPENING:
            self._response = mapping(event.get("response"))
        elif kind in _TERMINAL:
            self._response = {"status": kind.removeprefix("response."), **without(mapping(event.get("response")))}
            self.state = State.MAY_END if self._has_failed_without_reason() else State.DONE
        elif kind == "response.output_text.annotation.added":
            self._item(event, "message").annotations.append(inner(event, "annotation"))
        elif kind == "response.custom_tool_call_input.delta":
            self._item(event, "custom_tool_call").words.append(event["delta"])
        elif kind == "response.function_call_arguments.done":
            call = self._find(event.get("output_index"), event.get("item_id"), "function_call")
            if call and not _is_empty(event.get("arguments")):
                call.stated = event["arguments"]

    def sentinel(self) -> None:
        if self.state is State.MAY_END:
            self.state = State.DONE

    def _has_failed_without_reason(self) -> bool:
        """Azure then gives the reason in an error event of its own."""
        error = self._response.get("error")
        return self._response["status"] == "failed" and not (any(error.values()) if type(error) is dict else error)

    def _find(self, index: Any, id: Any, kind: Any) -> _Item | None:
        # The index comes first, as Copilot gives one item many ids; llama.cpp sends no index.
        item = self._item_at.get(index) if index is not None else self._item_at.get(id)
        if item is None and index is None and self._items and not self._items[-1].is_done:
            item = self._items[-1]
        return item if item is not None and item.type == kind else None

    def _item(self, event: Json, kind: str) -> _Item:
        index = event.get("output_index")
        if (item := self._item_at.get(index)) and item.type == kind:
            return item
        id = event.get("item_id")
        return self._find(index, id, kind) or self._open(index, {"type": kind, "id": id})

    def _open(self, index: Any, fields: Json) -> _Item:
        item = _Item(fields, self._call_count)
        self._items.append(item)
        for key in (index, fields.get("id"), fields.get("call_id")):
            if key is not None:
                self._item_at[key] = item
        if item.type in CALL_TYPES:
            self._call_count += 1
            if "name" in item.fields:
                id, name = string(fields.get("call_id")), string(fields["name"])
                self.sink.call(item.position, id, name, self._response.get("id"))
        return item

    def _close(self, index: Any, fields: Json) -> None:
        id = fields.get("id") or fields.get("call_id")
        item = self._find(index, id, fields.get("type")) or self._open(index, fields)
        if item.type == "message" and not item.words and not item.refusal:  # it was sent whole, with no deltas
            pieces = mappings(fields.get("content"))
            self.sink.text("".join(string(piece.get("text") or piece.get("refusal")) for piece in pieces))
        item.fields, item.is_done = fields, True

    def body(self) -> Json:
        if self.state is State.OPEN or not self._response.get("output"):
            return {**self._response, "output": [item.whole() for item in self._items]}
        return {**self._response, "output": self._final_output()} if self._call_count else self._response

    def _final_output(self) -> list[Json]:
        """The terminal event's items. A call is matched to a streamed one by its id, or else by its position."""
        output = mappings(self._response["output"])
        streamed = [item for item in self._items if item.type in CALL_TYPES]
        by_id = {item.fields.get("call_id"): item for item in streamed}
        has_ids = len(by_id) == len(streamed) and None not in by_id
        indexes = [index for index, fields in enumerate(output) if fields.get("type") in CALL_TYPES]
        for position, index in enumerate(indexes):
            call = output[index]
            item = by_id.get(call.get("call_id")) if has_ids else None
            item = item or (streamed[position] if len(indexes) == len(streamed) else None)
            if item and item.type == call["type"] and item.fields.get("name") in (None, call.get("name")):
                output[index] = item.with_arguments(call)
        return output
