"""Bedrock's binary frames, `application/vnd.amazon.eventstream`.

A frame is its length, the length of its headers and a CRC32 of those two; then the headers, a JSON payload, and a
CRC32 of all that came before.
"""

from __future__ import annotations

import struct
from binascii import a2b_base64
from collections.abc import Iterator
from functools import lru_cache
from zlib import crc32

from ..values.errors import ProtocolError, StreamInterruptedError
from ..values.json import FEW_VALUES_SIZE, encode, loads
from .streaming import SIZE_LIMIT, RawEvent, check_long_event, too_large

_PRELUDE = struct.Struct(">III")
_PRELUDE_SIZE = _PRELUDE.size
_CHECKSUM_SIZE = 4
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # of a header's value, by its type
_SIZED_TYPES = (6, 7)  # bytes and strings, which state their length
_USUAL_HEADERS_SIZE = 256


class FrameParser:
    """The framer of an AWS event stream.

    Feed it a stream's bytes, cut anywhere. The events before a bad frame are given before its error is raised.
    """

    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, chunk: bytes) -> Iterator[RawEvent]:
        self._unread += chunk
        return self._events()

    def finish(self) -> Iterator[RawEvent]:
        yield from self._events()
        if self._unread:
            raise StreamInterruptedError("the stream ended in the middle of a frame")

    def recognises(self, opening: bytes) -> bool:
        return int.from_bytes(opening[:4].ljust(4, b"\0"), "big") <= SIZE_LIMIT

    def _events(self) -> Iterator[RawEvent]:
        unread = self._unread
        while len(unread) >= _PRELUDE_SIZE:
            size, headers_size, prelude_checksum = _PRELUDE.unpack_from(unread)
            headers_end, payload_end = _PRELUDE_SIZE + headers_size, size - _CHECKSUM_SIZE
            if crc32(unread[:8]) != prelude_checksum:
                raise _damaged("the checksum of its length is wrong, or this is not an AWS event stream")
            if headers_end > payload_end:
                raise _damaged(f"its length of {size} bytes is too short for its headers")
            if size > SIZE_LIMIT:
                raise too_large("one frame of the stream")
            if len(unread) < size:
                return
            frame = bytes(unread[:size])
            del unread[:size]  # a bytearray drops its head without moving the rest
            if crc32(frame[:payload_end]) != int.from_bytes(frame[payload_end:], "big"):
                raise _damaged("its checksum is wrong")
            read = _read_usual_headers if headers_size <= _USUAL_HEADERS_SIZE else _read_headers
            headers, payload = read(frame[_PRELUDE_SIZE:headers_end]), frame[headers_end:payload_end]
            if size > FEW_VALUES_SIZE:
                check_long_event(payload)
            if headers.get(b":message-type", b"event") == b"event":
                yield headers.get(b":event-type", b""), payload
            else:
                yield b"error", _failure(headers, payload)


class ChunkParser(FrameParser):
    """The framer for Invoke, where each `chunk` frame holds the base64 of one event of the model's own wire."""

    def _events(self) -> Iterator[RawEvent]:
        for name, payload in super()._events():
            if name == b"chunk":
                try:
                    event = a2b_base64(loads(payload)["bytes"])
                except (ValueError, TypeError, KeyError):
                    raise _damaged("it is a chunk that holds no base64") from None
                if len(event) > FEW_VALUES_SIZE:
                    check_long_event(event)
                yield b"", event
            elif name == b"error":
                yield name, payload


def _damaged(why: str) -> ProtocolError:
    return ProtocolError(f"a frame of the stream is damaged: {why}")


def _read_headers(block: bytes) -> dict[bytes, bytes]:
    headers, position = {}, 0
    while position < len(block):
        type_at = position + 1 + block[position]
        if type_at >= len(block):
            raise _damaged("a header's name runs past the end of the headers")
        kind, start = block[type_at], type_at + 1
        if kind in _SIZED_TYPES:
            start += 2
            end = start + int.from_bytes(block[start - 2 : start], "big")
        elif kind in _FIXED_SIZES:
            end = start + _FIXED_SIZES[kind]
        else:
            raise _damaged(f"a header has the unknown type {kind}")
        if end > len(block):
            raise _damaged("a header's value runs past the end of the headers")
        headers[block[position + 1 : type_at]] = block[start:end]
        position = end
    return headers


_read_usual_headers = lru_cache(maxsize=32)(_read_headers)  # nearly every frame repeats the last one's


def _failure(headers: dict[bytes, bytes], payload: bytes) -> bytes:
    """An `exception` or an `error` frame as the data of an error event."""
    kind = headers.get(b":exception-type") or headers.get(b":error-code", b"")
    said = headers.get(b":error-message") or payload
    try:
        fields = loads(payload)
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        fields = {"message": said.decode(errors="replace")}
    return encode({"error": fields | {"code": kind.decode(errors="replace")}})
