"""Server-sent events, split as bytes in linear time. Decoding first would also break lines at U+2028."""

from __future__ import annotations

from ..values.errors import ProtocolError
from ..values.jsontext import FEW_VALUES_SIZE, TOO_MANY_VALUES, has_too_many_values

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
    """Feed it a stream's bytes, cut anywhere."""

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
        """What was left when the body ended: an event that lacks its blank line, or the stump of one."""
        stump = bytes(self._unfinished_line)
        events = self.feed(b"\n\n\n")
        if not events:
            check_long_event(stump)
        return events or ([(b"", stump)] if stump and not stump.startswith(b":") else [])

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
