"""The order of a stream on a wire whose blocks come one after another."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable

from ...values.events import Event, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallStart
from ...values.jsontext import Json
from ...values.media import Media
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Reasoning, Text, ToolCall, text_of
from ..seals import hidden_parts, seal, signed_data
from .base import Reply, Writer, noted

Block = Text | Reasoning | ToolCall
_Delta = TextDelta | ReasoningDelta | ToolCallStart | ToolCallDelta


class BlockWriter(Writer):
    """Calls may be interleaved, so whatever follows the first one waits for the end.

    A seal goes on the reasoning that has just ended, or else in a block of its own before the next one. So a reply
    ends in its text or its last call, as it does at the vendor.
    """

    protocol: str

    @abstractmethod
    def _opening(self, reply: Reply) -> bytes: ...

    @abstractmethod
    def _open_block(self, block: Block) -> bytes:
        """A text's and a reasoning's `block` is empty."""

    @abstractmethod
    def _delta(self, text: str) -> bytes: ...

    @abstractmethod
    def _close_block(self, signature: str) -> bytes: ...

    @abstractmethod
    def _cite(self, turn: ChatMessage) -> bytes:
        """The citations of the open text, which has ended."""

    @abstractmethod
    def _whole_block(self, fields: Json) -> bytes: ...

    @abstractmethod
    def _carrier(self, sealed: str) -> Json:
        """A block that holds nothing but a seal."""

    @abstractmethod
    def _closing(self, reply: Reply) -> bytes: ...

    def begin(self, so_far: Callable[[], Reply]) -> bytes:
        self._so_far = so_far
        self._open: object = None  # the class of the open block's deltas, or its call's id
        self._held: dict[object, list[_Delta]] = {}
        self._hidden_count = 0  # of the hidden parts that are dealt with
        self._sealed: list[object] = []
        return self._opening(so_far())

    def write(self, event: Event) -> bytes:
        if type(event) is TextDelta and self._open is TextDelta:
            return self._delta(event.text)
        if not isinstance(event, _Delta):
            return b""
        key = event.id if isinstance(event, ToolCallStart | ToolCallDelta) else type(event)
        if key == self._open:
            return self._more(event)
        if isinstance(self._open, str):
            self._held.setdefault(key, []).append(event)
            return b""
        return self._next_block(key, event, self._so_far().message) + self._more(event)

    def end(self, reply: Reply) -> bytes:
        notes = text_of(noted(part) for part in reply.message.parts if isinstance(part, Media))
        pieces = [self.write(TextDelta(notes))] if notes else []
        for key, events in self._held.items():
            pieces += [self._next_block(key, events[0], reply.message), *map(self._more, events)]
        return b"".join([*pieces, self._settle(reply.message, is_reasoning_next=False), self._closing(reply)])

    def _more(self, event: _Delta) -> bytes:
        return b"" if isinstance(event, ToolCallStart) else self._delta(event.text)

    def _next_block(self, key: object, event: _Delta, turn: ChatMessage) -> bytes:
        block: Block = Reasoning("") if type(event) is ReasoningDelta else Text("")
        if type(event) is ToolCallStart:
            block = next((call for call in turn.calls if call.id == key), ToolCall(event.id, event.name))
        settled = self._settle(turn, is_reasoning_next=type(block) is Reasoning)
        self._open = key
        return settled + self._open_block(block)

    def _settle(self, turn: ChatMessage, is_reasoning_next: bool) -> bytes:
        """Close the open block, and write what the turn has gained that no delta showed."""
        hidden = hidden_parts(turn)
        ended = len(hidden) - 1 if is_reasoning_next and hidden else len(hidden)
        fresh = hidden[self._hidden_count : ended]
        was_reasoning = self._open is ReasoningDelta
        signature, carried, blocks = "", "", self._own_blocks(turn, fresh, was_reasoning)
        if blocks is not None:
            signature = blocks.pop(0).get("signature", "") if was_reasoning else ""
        elif is_reasoning_next and not was_reasoning:  # the seal at that reasoning's end covers it all
            blocks, ended = [], self._hidden_count
        else:
            blocks = [part.data for part in fresh if type(part) is Opaque and part.protocol == self.protocol]
            sealed = self._new_seal(turn)
            signature, carried = (sealed, "") if was_reasoning else ("", sealed)
        self._hidden_count = max(self._hidden_count, ended)
        closing = self._cite(turn) if self._open is TextDelta else b""
        closing += self._close_block(signature) if self._open is not None else b""
        carrier = self._whole_block(self._carrier(carried)) if carried else b""
        return closing + carrier + b"".join(map(self._whole_block, blocks))

    def _own_blocks(self, turn: ChatMessage, fresh: list[Reasoning | Opaque], was_reasoning: bool) -> list[Json] | None:
        """The fresh parts as their vendor wrote them, where that needs no seal. The open reasoning comes first."""
        return None

    def _new_seal(self, turn: ChatMessage) -> str:
        """Empty if the seals so far hold all that is signed."""
        signed = signed_data(turn)
        if signed == self._sealed:
            return ""
        self._sealed = signed
        return seal(turn)
