"""A stream on the SDK's own wire, passed on event for event with only the ids of the reply and its calls replaced."""

from __future__ import annotations

import itertools
import json
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from ..adapters.fields import inner, listed
from ..adapters.openai_responses.response import CALL_TYPES
from ..adapters.streaming import Decoder
from ..catalog.presets import PRESETS
from ..convert.signatures import pack_turn
from ..convert.writers.anthropic import PACKED_FIELDS
from ..convert.writers.base import Reply, Writer, ending_of
from ..convert.writers.openai_chat import ChatWriter, asks_for_usage, signed_parts, write_call
from ..convert.writers.openai_responses import ResponsesWriter, over_item
from ..translation.request.prepare import RenderedRequest
from ..values.base import ANTHROPIC, CHAT, RESPONSES
from ..values.events import ReasoningDelta, TextDelta, ToolCallDelta, ToolCallStart
from ..values.json import Json, encode, without
from ..values.parts import ToolCall
from .call_ids import CallIdMap

_PROGRESS = TextDelta("")  # makes the stream's reader come back for an event that held no delta


class Relay(Decoder):
    """A decoder that also writes each event for the SDK. The wire's own decoder still builds the reply.

    Nothing is given out before the first output, so that the call can be retried until then. The closing events wait
    until the reply has been accepted.
    """

    def __init__(
        self,
        decoder: Decoder,
        rendered: RenderedRequest,
        writer: Writer,
        request_body: Json,
        id: str,
        aliases: CallIdMap,
        so_far: Callable[[], Reply],
    ) -> None:
        super().__init__(decoder.sink)
        self._decoder, self._writer, self._request_body = decoder, writer, request_body
        self._id, self._aliases, self._so_far = id, aliases, so_far
        self._toolset, self._model = rendered.toolset, rendered.target.model
        self._packs_turns = rendered.target.signer != PRESETS[writer.protocol].issuer_for("")
        self._names_events = rendered.target.adapter.names_events
        self._upload_ids = rendered.upload_ids
        self._written = bytearray()
        self._closing: list[Json] = []
        self._calls: dict[Any, ToolCallStart] = {}  # each under its alias, by its place in the stream
        self._has_output = self.has_events = False
        self._set_up()

    def _set_up(self) -> None:
        """Make what one wire's relay keeps besides."""

    @abstractmethod
    def _relay(self, event: Json) -> None:
        """Write the event, which the decoder has just read, or add it to the closing ones."""

    @abstractmethod
    def _close(self, reply: Reply) -> None:
        """Write the closing events."""

    def feed(self, event: Json) -> None:
        self._decoder.feed(event)
        self.state = self._decoder.state
        if event:
            self.has_events = True
            if self._upload_ids:
                from ..translation.uploads import event_without_upload_ids

                event = event_without_upload_ids(event, self._upload_ids)
            if event:
                self._relay(event)
        if self.sink.events:
            self._has_output = True
        elif self._has_output and self._written:
            self.sink.events.append(_PROGRESS)

    def sentinel(self) -> None:
        self._decoder.sentinel()
        self.state = self._decoder.state

    def body(self) -> Json:
        return self._decoder.body()

    def take(self) -> bytes:
        """What has been written since the last time."""
        written = bytes(self._written)
        self._written.clear()
        return written

    def end(self, reply: Reply) -> bytes:
        self._close(reply)
        return self.take()

    def _write(self, event: Json) -> None:
        try:
            data = encode(event)
        except ValueError:  # half a surrogate pair, whose other half is in the next event
            data = json.dumps(event).encode()
        if self._names_events and isinstance(kind := event.get("type"), str) and kind.isprintable():
            self._written += b"event: %b\ndata: %b\n\n" % (kind.encode(), data)
        else:
            self._written += b"data: %b\n\n" % data

    def _started_calls(self) -> list[ToolCallStart]:
        """Those that the latest event began."""
        starts = [each for each in self.sink.events if type(each) is ToolCallStart]
        return [ToolCallStart(self._aliases[each.id], each.name) for each in starts]

    def _holds_arguments(self, position: object) -> bool:
        """Whether the call's arguments wait for its end, when they have the tool's own form."""
        return position in self._calls and self._toolset.changes_arguments(self._calls[position].name)

    def _call_at(self, position: object) -> ToolCall | None:
        return next((call for call in self._so_far().message.calls if call.id == self._calls[position].id), None)


class ChatRelay(Relay):
    """The relay of Chat Completions.

    Servers repeat, omit and reuse the indexes and ids of calls, so those are written as the decoder reads them.
    """

    def _set_up(self) -> None:
        assert isinstance(self._writer, ChatWriter)
        self._envelope = self._writer.envelope(self._id, self._model, "chat.completion.chunk")
        self._indexes: dict[str, int] = {}
        self._with_arguments: set[str] = set()
        self._has_role = self._has_other_calls = False

    def _relay(self, event: Json) -> None:
        # The decoder is done with the event, so it may be changed.
        chunk = event if "created" in event and "object" in event else self._envelope | event
        chunk["id"] = self._id
        if choices := chunk.get("choices"):
            choice = choices[0]
            delta = choice.get("delta")
            is_plain = self._has_role and "index" in choice and type(delta) is dict
            is_plain = is_plain and ("tool_calls" not in delta or self._continues_a_call(delta["tool_calls"]))
            if not is_plain or type(delta.get("content")) is list:
                chunk["choices"] = [{"index": 0, **choice, "delta": self._delta(delta or {})}, *choices[1:]]
            if self._closing or choice.get("finish_reason"):
                self._closing.append(chunk)
            else:
                self._write(chunk)
        elif not event.get("usage") or asks_for_usage(self._request_body):  # other code reads choices[0] of every chunk
            chunk["choices"] = []
            self._closing.append(chunk) if self._closing else self._write(chunk)

    def _continues_a_call(self, entries: object) -> bool:
        """Whether they are just the next piece of a call's arguments, written as `_entries` would write it."""
        events = self.sink.events
        if len(events) != 1 or type(piece := events[0]) is not ToolCallDelta:
            return False
        id = self._aliases[piece.id]
        return id in self._with_arguments and entries == [
            {"index": self._indexes[id], "function": {"arguments": piece.text}}
        ]

    def _delta(self, written: Json) -> Json:
        delta, events = dict(written), self.sink.events
        if not self._has_role:
            delta["role"], self._has_role = delta.get("role") or "assistant", True
        if type(delta.get("content")) is list:  # the protocol has only text here
            delta["content"] = "".join(each.text for each in events if type(each) is TextDelta)
            if reasoning := "".join(each.text for each in events if type(each) is ReasoningDelta):
                delta["reasoning_content"] = reasoning
        if entries := listed(delta, "tool_calls"):
            delta["tool_calls"] = self._entries(entries) or None
        return delta

    def _entries(self, written: list[Json]) -> list[Json]:
        if any(entry.get("custom") for entry in written):  # the decoder reads only functions
            self._has_other_calls = True
            return written
        entries: dict[str, Json] = {}
        for event in self.sink.events:
            if type(event) is ToolCallStart:
                id = self._aliases[event.id]
                self._calls[id], self._indexes[id] = ToolCallStart(id, event.name), len(self._indexes)
                function = {"name": event.name, "arguments": ""}
                entries[id] = {"index": self._indexes[id], "id": id, "type": "function", "function": function}
            elif type(event) is ToolCallDelta and not self._holds_arguments(id := self._aliases[event.id]):
                self._with_arguments.add(id)
                entry = entries.setdefault(id, {"index": self._indexes[id], "function": {"arguments": ""}})
                entry["function"]["arguments"] += event.text
        others = [without(entry, "index", "id", "type", "function") for entry in written]
        if not entries and self._indexes and any(others):
            return [{"index": len(self._indexes) - 1, "function": {"arguments": ""}, **each} for each in others if each]
        return [
            entry | rest
            for entry, rest in zip(entries.values(), itertools.chain(others, itertools.repeat({})), strict=False)
        ]

    def _close(self, reply: Reply) -> None:
        chunks = self._closing
        if not (chunks and chunks[0].get("choices")):
            choice = {"index": 0, "delta": {}, "finish_reason": ending_of(reply.choices[0])}
            chunks.insert(0, {**self._envelope, "choices": [choice]})
        last, *others = chunks[0]["choices"]
        chunks[0]["choices"] = [last | {"delta": last["delta"] | signed_parts(reply.message)}, *others]
        if late := self._late_entries(reply):
            choice = {"index": 0, "delta": {"tool_calls": late}, "finish_reason": None}
            chunks.insert(1 if last["delta"].get("tool_calls") else 0, {**self._envelope, "choices": [choice]})
        for chunk in chunks:
            self._write(chunk)
        self._written += b"data: [DONE]\n\n"

    def _late_entries(self, reply: Reply) -> list[Json]:
        """The calls that came with no id, and the arguments that were held or never sent."""
        entries: list[Json] = []
        for call in reply.message.calls:
            if call.id not in self._indexes and not self._has_other_calls:
                entries.append({"index": self._indexes.setdefault(call.id, len(self._indexes)), **write_call(call)})
            elif call.id in self._indexes and call.id not in self._with_arguments:
                entries.append({"index": self._indexes[call.id], "function": {"arguments": call.raw_arguments or "{}"}})
        return entries


class AnthropicRelay(Relay):
    """The relay of Anthropic Messages."""

    def _set_up(self) -> None:
        self._thinking: set[object] = set()  # the indexes of the blocks whose signature is to be a packed turn

    def _relay(self, event: Json) -> None:
        kind, index = event.get("type"), event.get("index")
        if kind == "content_block_delta":
            change = event["delta"].get("type")
            is_packed = change == "signature_delta" and index in self._thinking
            if is_packed or (change == "input_json_delta" and self._holds_arguments(index)):
                return
        elif kind == "content_block_start":
            event = event | {"content_block": self._block(index, event["content_block"], self._started_calls())}
        elif kind == "content_block_stop":
            self._finish_block(index)
        elif kind == "message_start":
            message, starts = inner(event, "message"), self._started_calls()
            content = [
                self._block(position, block, starts) for position, block in enumerate(listed(message, "content"))
            ]
            event = event | {"message": message | {"id": self._id, "content": content}}
        if self._closing or kind in ("message_delta", "message_stop"):
            self._closing.append(event)
        else:
            self._write(event)

    def _block(self, index: object, block: Json, starts: list[ToolCallStart]) -> Json:
        kind = block.get("type")
        if kind == "tool_use" and starts:
            start = self._calls[index] = starts.pop(0)
            return block | {"id": start.id, "name": start.name}
        if kind == "thinking":
            if self._packs_turns:
                self._thinking.add(index)
            return {"signature": "", **block}
        if self._packs_turns and kind in PACKED_FIELDS:
            return block | {PACKED_FIELDS[kind]: pack_turn(self._so_far().message)}
        return block

    def _finish_block(self, index: object) -> None:
        if index in self._thinking:
            delta = {"type": "signature_delta", "signature": pack_turn(self._so_far().message)}
        elif self._holds_arguments(index) and (call := self._call_at(index)):
            delta = {"type": "input_json_delta", "partial_json": call.raw_arguments}
        else:
            return
        self._write({"type": "content_block_delta", "index": index, "delta": delta})

    def _close(self, reply: Reply) -> None:
        for event in self._closing:
            self._write(event)


class ResponsesRelay(Relay):
    """The relay of Responses.

    Some servers leave out what the SDK needs to put an event in its place, so that is filled in.
    """

    def _set_up(self) -> None:
        self._numbers = itertools.count()
        self._index = -1  # of the latest item
        self._with_parts: set[object] = set()  # the indexes of the messages whose content has been announced

    def _write(self, event: Json) -> None:
        super()._write({"sequence_number": next(self._numbers), **event})

    def _relay(self, event: Json) -> None:
        kind = str(event.get("type"))
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            self._closing.append(event)
        elif isinstance(response := event.get("response"), dict):
            assert isinstance(self._writer, ResponsesWriter)
            required = self._writer.response(self._id, self._model, "in_progress")
            self._write(event | {"response": required | without(response, "id")})
        elif "item" in event or "item_id" in event or "output_index" in event:
            self._index += kind == "response.output_item.added"
            self._relay_of_item(kind, {"output_index": self._index, **event})
        else:
            self._write(event)

    def _relay_of_item(self, kind: str, event: Json) -> None:
        index = event["output_index"]
        if kind.startswith(("response.output_text.", "response.refusal.", "response.content_part.")):
            self._place_in_message(kind, event)
        elif kind.startswith("response.reasoning_summary"):
            event.setdefault("summary_index", 0)
        elif kind.startswith("response.function_call_arguments."):
            if self._holds_arguments(index):
                return
            if "name" in event and index in self._calls:
                event["name"] = self._calls[index].name
        elif item := inner(event, "item"):
            event["item"] = self._item(index, item, is_done=kind.endswith(".done"))
        self._write(event)

    def _place_in_message(self, kind: str, event: Json) -> None:
        index = event["output_index"]
        event.setdefault("content_index", 0)
        if kind in ("response.output_text.delta", "response.output_text.done"):
            event.setdefault("logprobs", [])
        if index not in self._with_parts:
            self._with_parts.add(index)
            if kind != "response.content_part.added":
                text = {"type": "output_text", "text": "", "annotations": []}
                part = {"type": "refusal", "refusal": ""} if "refusal" in kind else text
                position = {name: event.get(name) for name in ("item_id", "output_index", "content_index")}
                self._write({"type": "response.content_part.added", **position, "part": part})

    def _item(self, index: object, item: Json, is_done: bool) -> Json:
        if item.get("type") == "reasoning" and self._packs_turns:
            packed = pack_turn(self._so_far().message) if is_done else None
            return without(item | {"encrypted_content": packed})
        if item.get("type") not in CALL_TYPES:
            return item
        if starts := self._started_calls():
            self._calls[index] = starts[0]
        if index not in self._calls:
            return item
        if is_done and self._holds_arguments(index) and (call := self._call_at(index)):
            position, text = {"item_id": item.get("id"), "output_index": index}, call.raw_arguments
            self._write({"type": "response.function_call_arguments.delta", **position, "delta": text})
            self._write(
                {"type": "response.function_call_arguments.done", **position, "name": call.name, "arguments": text}
            )
            return over_item(item, call)
        return item | {"call_id": self._calls[index].id, "name": self._calls[index].name}

    def _close(self, reply: Reply) -> None:
        for event in self._closing:
            self._write(event | {"response": self._writer.body(reply)})


RELAYS: dict[str, type[Relay]] = {CHAT: ChatRelay, RESPONSES: ResponsesRelay, ANTHROPIC: AnthropicRelay}
