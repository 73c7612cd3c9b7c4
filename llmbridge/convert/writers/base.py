"""What the writers share: their base classes, the order of a stream's blocks, and our errors in the vendors' words."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from ...adapters.fields import inner
from ...catalog.errors import BORROWED_FINISHES
from ...translation.request.toolset import Toolset
from ...values.errors import LlmError
from ...values.events import Event, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallEnd, ToolCallStart
from ...values.json import Json, encode, without
from ...values.media import Media
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Part, Reasoning, Text, ToolCall, text_of
from ...values.replies import ChatResponse, Choice
from ..signatures import hidden_parts, pack_turn, signed_data
from ..tools import FunctionNames

Reply = ChatResponse[Any]

Block = Text | Reasoning | ToolCall
_Delta = TextDelta | ReasoningDelta | ToolCallStart | ToolCallDelta


class Writer(ABC):
    """The writer of one reply: as a `body`, or as a stream, by `begin`, `write` for each event, and `end` or `fail`.

    `request_body` is the request, where it is known, and `created` the time in Unix seconds. With `gets_history_back`,
    the reply's turn is sure to return through llmbridge.
    """

    protocol: str

    def __init__(self, request_body: Json | None = None, created: int = 0, gets_history_back: bool = False) -> None:
        self._request_body = request_body
        self._created = created
        self._gets_history_back = gets_history_back
        self._names = FunctionNames(request_body)

    def body(self, reply: Reply) -> Json:
        return self._own_body(reply) if self._raw(reply) else self._translated_body(reply)

    def _raw(self, reply: Reply) -> Json:
        """The server's own body, if that is of this protocol."""
        origin = reply.message.origin
        return reply.raw if origin and origin.protocol == self.protocol else {}

    @abstractmethod
    def _own_body(self, reply: Reply) -> Json:
        """The server's body with the reply's id and calls, and with any key that the protocol requires and it lacks."""

    @abstractmethod
    def _translated_body(self, reply: Reply) -> Json: ...

    @staticmethod
    def error_body(error: LlmError) -> Json:
        return {"error": openai_error(error)}

    @abstractmethod
    def begin(self, so_far: Callable[[], Reply]) -> bytes:
        """`so_far` gives the reply up to the latest event."""

    @abstractmethod
    def write(self, event: Event) -> bytes: ...

    @abstractmethod
    def end(self, reply: Reply) -> bytes: ...

    @abstractmethod
    def fail(self, error: LlmError) -> bytes: ...


class HeldArguments:
    """A filter of events. Arguments that were asked for in another form wait until the call has the tool's own."""

    def __init__(self, toolset: Toolset | None) -> None:
        self._toolset = toolset
        self._ids: set[str] = set()

    def filter(self, event: Event) -> Event | None:
        """The event to write in this one's place, if any."""
        if type(event) is ToolCallDelta:
            return None if event.id in self._ids else event
        if type(event) is ToolCallEnd:
            return ToolCallDelta(event.call.id, event.call.raw_arguments) if event.call.id in self._ids else None
        if type(event) is ToolCallStart and self._toolset and self._toolset.changes_arguments(event.name):
            self._ids.add(event.id)
        return event


def sse(data: Json, name: str = "") -> bytes:
    head = b"event: %b\ndata: " % name.encode() if name else b"data: "
    return head + encode(data) + b"\n\n"


def media_as_note(part: Part) -> Part:
    """None of these formats has a place for media in a reply, so a note stands in for it."""
    if isinstance(part, Media):
        return Text(f"[The reply held {part.media_type} data, which this format cannot carry.]")
    return part


def media_notes(turn: ChatMessage) -> str:
    return text_of(media_as_note(part) for part in turn.parts if isinstance(part, Media))


def is_refusal(part: Part) -> bool:
    """Whether it is the text with which an OpenAI model declines."""
    fields = part.native.fields if type(part) is Text and part.native else {}
    return "refusal" in (fields.get("type"), inner(fields, "content").get("type"))


def ending_of(choice: Choice) -> str:
    """The stop reason for OpenAI's wires, where a refusal is no ending. For one that they lack, it is `own_word`."""
    word = choice.raw_stop_reason
    if (
        choice.stop_reason == "content_filter"
        and word != "content_filter"
        and any(map(is_refusal, choice.message.parts))
    ):
        return "length" if word in ("length", "max_output_tokens") else "stop"
    return own_word(choice) if choice.stop_reason in ("pause", "other") else choice.stop_reason


def own_word(choice: Choice) -> str:
    """The provider's word for an ending that the format lacks, unless it could be taken for one that the format has."""
    word = choice.raw_stop_reason or ""
    is_misleading = word.lower() in ("", "stop", "end_turn", "completed", "function_call", *BORROWED_FINISHES)
    return choice.stop_reason if is_misleading else word


def filled(written: Any, required: Json) -> Json:
    """The object as it was written, with each required key that it lacks."""
    if not isinstance(written, dict):
        return required
    groups = {name: filled(written.get(name), value) for name, value in required.items() if isinstance(value, dict)}
    return required | written | groups


class BlockWriter(Writer):
    """A writer for a wire of blocks. Calls may be interleaved, so whatever follows the first one waits for the end.

    A packed turn goes on the reasoning that has just ended, or else in a block of its own before the next one. So a
    reply ends in its text or its last call, as it does at the vendor. Where code may take the first block for the
    answer, a packed turn that would come before the text is an extra field of it instead.
    """

    _ended: Reply | None = None  # the whole reply, once it is there
    _packed_for_text = ""  # for the text that opens next
    _owes_packed_turn = False  # no block that a framework would keep has the latest packed turn

    @abstractmethod
    def _leads_with_text(self) -> bool:
        """Whether nothing has been written, and a packed turn must not be the first block."""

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
    def _carrier(self, packed: str) -> Json:
        """A block that holds nothing but a packed turn."""

    @abstractmethod
    def _closing(self, reply: Reply) -> bytes: ...

    def begin(self, so_far: Callable[[], Reply]) -> bytes:
        self._so_far = so_far
        self._open: object = None  # the class of the open block's deltas, or its call's id
        self._held: dict[object, list[_Delta]] = {}
        self._hidden_count = 0  # of the hidden parts that are dealt with
        self._packed: list[object] = []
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
        self._ended = reply
        notes = media_notes(reply.message)
        pieces = [self.write(TextDelta(notes))] if notes else []
        for key, events in self._held.items():
            pieces += [self._next_block(key, events[0], reply.message), *map(self._more, events)]
        return b"".join([*pieces, self._finish_block(reply.message, None), self._closing(reply)])

    def _more(self, event: _Delta) -> bytes:
        return b"" if isinstance(event, ToolCallStart) else self._delta(event.text)

    def _next_block(self, key: object, event: _Delta, turn: ChatMessage) -> bytes:
        block: Block = Reasoning("") if type(event) is ReasoningDelta else Text("")
        if type(event) is TextDelta and any(map(is_refusal, turn.parts[-1:])):
            block = Text("", turn.parts[-1].native)
        elif type(event) is ToolCallStart:
            block = next((call for call in turn.calls if call.id == key), ToolCall(event.id, event.name))
        finished = self._finish_block(turn, block)
        self._open = key
        return finished + self._open_block(block)

    def _finish_block(self, turn: ChatMessage, upcoming: Block | None) -> bytes:
        """Close the open block, and write what the turn has gained that no delta showed."""
        hidden, is_reasoning_next = hidden_parts(turn), type(upcoming) is Reasoning
        ended = len(hidden) - 1 if is_reasoning_next and hidden else len(hidden)
        fresh = hidden[self._hidden_count : ended]
        was_reasoning = self._open is ReasoningDelta
        signature, carried, blocks = "", "", self._own_blocks(turn, fresh, was_reasoning)
        if blocks is not None:
            signature = blocks.pop(0).get("signature", "") if was_reasoning else ""
        elif is_reasoning_next and not was_reasoning:  # the packed turn at that reasoning's end covers it all
            blocks, ended = [], self._hidden_count
        else:
            blocks = [part.data for part in fresh if type(part) is Opaque and part.protocol == self.protocol]
            packed = self._new_packed_turn(turn)
            signature, carried = (packed, "") if was_reasoning else ("", packed)
        self._hidden_count = max(self._hidden_count, ended)
        closing = self._cite(turn) if self._open is TextDelta else b""
        closing += self._close_block(signature) if self._open is not None else b""
        return closing + self._carry(carried, turn, upcoming) + b"".join(map(self._whole_block, blocks))

    def _carry(self, packed: str, turn: ChatMessage, upcoming: Block | None) -> bytes:
        """Write a packed turn for which there was no reasoning to go on."""
        if type(upcoming) is Text and self._leads_with_text():
            self._packed_for_text, self._owes_packed_turn = packed, bool(packed)
            return b""
        if type(upcoming) is ToolCall and self._owes_packed_turn:
            packed, self._owes_packed_turn = packed or pack_turn(turn), False
        return self._whole_block(self._carrier(packed)) if packed else b""

    def _own_blocks(self, turn: ChatMessage, fresh: list[Reasoning | Opaque], was_reasoning: bool) -> list[Json] | None:
        """The fresh parts as their vendor wrote them, where that needs no packing. The open reasoning comes first."""
        return None

    def _new_packed_turn(self, turn: ChatMessage) -> str:
        """Empty if what was packed so far holds all that is signed."""
        signed = signed_data(turn)
        if signed == self._packed:
            return ""
        self._packed = signed
        return pack_turn(turn)


class _VendorError(NamedTuple):
    """One type of error as the vendors spell it."""

    status: int
    anthropic_type: str
    openai_type: str
    openai_code: str | None = None


_INVALID = "invalid_request_error"
_BY_ERROR_TYPE = {
    "invalid_request": _VendorError(400, _INVALID, _INVALID),
    "unsupported": _VendorError(400, _INVALID, _INVALID),
    "configuration": _VendorError(400, _INVALID, _INVALID),
    "context_length": _VendorError(400, _INVALID, _INVALID, "context_length_exceeded"),
    "content_filter": _VendorError(400, _INVALID, _INVALID, "content_filter"),
    "authentication": _VendorError(401, "authentication_error", _INVALID, "invalid_api_key"),
    "budget": _VendorError(402, "billing_error", "insufficient_quota", "budget_exceeded"),
    "permission": _VendorError(403, "permission_error", "permission_error"),
    "not_found": _VendorError(404, "not_found_error", _INVALID, "model_not_found"),
    "quota": _VendorError(429, "billing_error", "insufficient_quota", "insufficient_quota"),
    "rate_limit": _VendorError(429, "rate_limit_error", "rate_limit_error", "rate_limit_exceeded"),
    "server": _VendorError(500, "api_error", "server_error"),
    "timeout": _VendorError(504, "timeout_error", "timeout_error"),
    "overloaded": _VendorError(529, "overloaded_error", "server_error", "server_is_overloaded"),
}
_OTHER = _VendorError(502, "api_error", "server_error")


def status_of(error: LlmError) -> int:
    """By the error's meaning, since a vendor's own status may be 200, or 400 for a wrong key."""
    return _BY_ERROR_TYPE.get(error.error_type, _OTHER).status


def openai_error(error: LlmError) -> Json:
    words = _BY_ERROR_TYPE.get(error.error_type, _OTHER)
    fields = {"message": error.message, "type": words.openai_type, "param": None, "code": words.openai_code}
    own = inner(error.body, "error")
    if not own or "status" in own or error.body.get("type") == "error":  # it is of another wire
        return fields
    return fields | without(own, "message", *(() if isinstance(own.get("code"), str) else ("code",)))


def anthropic_error(error: LlmError) -> Json:
    is_unsaid = error.error_type == "context_length" and "prompt is too long" not in error.message
    message = f"prompt is too long: {error.message}" if is_unsaid else error.message  # its clients match on this
    own = inner(error.body, "error")
    own = without(own) if own and error.body.get("type") == "error" and "code" not in own else {}
    return {"type": _BY_ERROR_TYPE.get(error.error_type, _OTHER).anthropic_type, **own, "message": message}
