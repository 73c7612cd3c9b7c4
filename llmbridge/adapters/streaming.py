"""What every stream shares: the splitting of server-sent events, and the base of the decoders."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable

from ..values.errors import ProtocolError
from ..values.events import Event, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallStart
from ..values.json import FEW_VALUES_SIZE, TOO_MANY_VALUES, Json, has_too_many_values, replace_lone_surrogates

SIZE_LIMIT = 64 << 20

RawEvent = tuple[bytes, bytes]  # the name and the data, each with any white space that was around it


def too_large(what: str, limit: int = SIZE_LIMIT) -> ProtocolError:
    return ProtocolError(f"{what} is larger than {limit >> 20} MiB")


def check_long_event(data: bytes | bytearray) -> None:
    if len(data) > SIZE_LIMIT:
        raise too_large("one event of the stream")
    if has_too_many_values(data):
        raise ProtocolError(f"one event of the stream {TOO_MANY_VALUES}")


class EventParser:
    """The framer of server-sent events. Feed it a stream's bytes, cut anywhere."""

    def __init__(self) -> None:
        self._unfinished_line = bytearray()
        self._after_cr = False
        self._name = b""
        self._data: bytes | bytearray | None = None
        self._in_bare_json = False

    def feed(self, chunk: bytes) -> list[RawEvent]:
        events = []
        name, data = self._name, self._data
        for line in self._lines(chunk):
            if not line:
                if data is not None:
                    if len(data) > FEW_VALUES_SIZE:
                        check_long_event(data)
                    events.append((name, bytes(data) if type(data) is bytearray else data))
                name, data, self._in_bare_json = b"", None, False
            elif line[:5] == b"data:":  # a slice is faster than startswith
                data = line[5:] if data is None else self._extend(data, line[5:])
            elif line[:6] == b"event:":
                name = line[6:]
            elif self._in_bare_json or (data is None and line.startswith(b"{")):
                # Gemini writes a late error into the stream as plain JSON.
                data, self._in_bare_json = line if data is None else self._extend(data, line), True
        self._name, self._data = name, data
        return events  # type: ignore[return-value]

    def finish(self) -> list[RawEvent]:
        """What was left when the body ended: an event that lacks its blank line, or the start of one."""
        remainder = bytes(self._unfinished_line)
        events = self.feed(b"\n\n\n")
        if not events:
            check_long_event(remainder)
        return events or ([(b"", remainder)] if remainder and not remainder.startswith(b":") else [])

    def recognises(self, opening: bytes) -> bool:
        field = opening.partition(b":")[0]
        return any(known.startswith(field) for known in (b"data", b"event", b"id", b"retry"))

    def _lines(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk.startswith(b"\n"):
            chunk, self._after_cr = chunk[1:], False
        if not chunk:
            return []
        lines = chunk.splitlines()
        last = chunk[-1]
        self._after_cr = last == 13
        rest = b"" if last == 10 or last == 13 else lines.pop()
        unfinished = self._unfinished_line
        if unfinished and lines:
            lines[0] = b"".join((unfinished, lines[0]))
            unfinished.clear()
        if rest:
            unfinished += rest
            if len(unfinished) > SIZE_LIMIT:
                raise too_large("one event of the stream")
        return lines

    @staticmethod
    def _extend(data: bytes | bytearray, line: bytes) -> bytearray:
        data = data if isinstance(data, bytearray) else bytearray(data)
        data += b"\n" + line
        if len(data) > SIZE_LIMIT:
            raise too_large("one event of the stream")
        return data


class State(enum.Enum):
    """How near a stream is to its end."""

    OPEN = enum.auto()  # if the body ends now, the stream was interrupted
    MAY_END = enum.auto()  # the stop reason has come; the stream is complete if the body ends cleanly
    DONE = enum.auto()  # the terminal event has come


class Decoder(ABC):
    """A wire's reader of one stream. It reports deltas to a sink, and rebuilds the body of the plain reply."""

    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self.state = State.OPEN

    @abstractmethod
    def feed(self, event: Json) -> None:
        """Take the next event's data. Error events never get here."""

    @abstractmethod
    def body(self) -> Json:
        """The body so far."""

    def sentinel(self) -> None:  # noqa: B027
        """Take `data: [DONE]`, which means nothing on most wires."""


def gather(so_far: Json, piece: Json, may_restate: bool = False) -> None:
    """Add one chunk's share of an object: lists grow, and other values replace what was there.

    With `may_restate`, a list that begins with the whole list so far is a restatement of it.
    """
    for name, value in piece.items():
        earlier = so_far.get(name)
        if type(value) is list and type(earlier) is list:
            is_restated = may_restate and value[: len(earlier)] == earlier
            earlier.extend(value[len(earlier) :] if is_restated else value)
        elif value is not None or earlier is None:
            so_far[name] = value


class Sink:
    """The receiver of a decoder's deltas, which makes events of them. It knows a call by its position."""

    def __init__(self, identify: Callable[[int, str, str, object], tuple[str, str]]) -> None:
        self.events: list[Event] = []
        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.call_ids: dict[int, str] = {}
        self.calls_with_arguments: set[int] = set()
        self.first_position = 0  # above 0 after earlier segments
        self.has_split_surrogates = False
        self._identify = identify
        self._held: dict[object, str] = {}

    def text(self, text: str) -> None:
        if self.has_split_surrogates or type(text) is not str:
            text = self._whole("text", text)
        if text:
            self.texts.append(text)
            self.events.append(TextDelta(text))

    def reasoning(self, text: str) -> None:
        if self.has_split_surrogates or type(text) is not str:
            text = self._whole("reasoning", text)
        if text:
            self.thoughts.append(text)
            self.events.append(ReasoningDelta(text))

    def call(self, position: int, id: str, name: str, reply_id: object = None) -> None:
        """Begin a call. It replaces any that the server withdrew from the same position."""
        position += self.first_position
        id, name = self._identify(position, replace_lone_surrogates(id), replace_lone_surrogates(name), reply_id)
        self.call_ids[position] = id
        self.calls_with_arguments.discard(position)
        self.events.append(ToolCallStart(id, name))

    def arguments(self, position: int, text: str) -> None:
        position += self.first_position
        if self.has_split_surrogates or type(text) is not str:
            text = self._whole(position, text)
        if text:
            self.calls_with_arguments.add(position)
            self.events.append(ToolCallDelta(self.call_ids[position], text))

    def _whole(self, channel: object, text: str) -> str:
        """Hold back the first half of a surrogate pair until the second comes."""
        text = self._held.pop(channel, "") + text  # also the TypeError for a delta that is not text
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._held[channel] = text[:-1], text[-1]
        whole: str = replace_lone_surrogates(text)
        return whole
