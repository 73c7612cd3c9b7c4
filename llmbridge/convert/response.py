"""A reply, a stream or an error from any wire, in the form of Chat, Responses or Anthropic Messages."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

from ..adapters.streaming import EventParser
from ..translation.reply.body import is_error
from ..translation.reply.finalize import ReplyFinalizer
from ..translation.reply.reader import ReplyReader
from ..translation.report import AdjustmentLog
from ..translation.request.toolset import Toolset
from ..values.errors import LlmError, malformed
from ..values.events import Event, ToolCallEnd
from ..values.json import Json, encode, replace_lone_surrogates
from ..values.replies import ChatResponse
from .detection import HELD_FORMATS, detect, is_request, pure_target, read_body, read_protocol
from .request import ParsedRequest
from .writers import WRITERS
from .writers.base import HeldArguments


def response(
    body: Mapping[str, Any], *, to: str, source: str | None = None, request: Mapping[str, Any] | None = None
) -> Json:
    """The reply, or the error, as the body that a server of protocol `to` would have sent.

    With `request`, the body that you converted, calls come back under the names and in the shapes of its tools.
    """
    written, to = read_body(body), read_protocol(to, "to", HELD_FORMATS)
    source = read_protocol(source or detect(written), "source")
    request_body = None if request is None else read_body(request)
    toolset = _toolset_of(request_body, to, source)
    is_unchanged = source == to and not (toolset and toolset.changes_calls)
    if is_unchanged and (is_error(written) or detect(written) == to) and not is_request(written):
        return copy.deepcopy(written)
    finalizer = ReplyFinalizer(pure_target(source, None), toolset=toolset)
    finalizer.salt = content = encode(replace_lone_surrogates(written))
    reader = new_reader(finalizer, is_stream=False)
    reader.feed(content)
    try:
        reply = reader.finish()
    except LlmError as error:
        if error.status_code is None:  # ours, and not the server's
            raise
        return WRITERS[to].error_body(error)
    return WRITERS[to](request_body).body(reply)


def _toolset_of(request_body: Json | None, protocol: str, sent_as: str) -> Toolset | None:
    """The request's tools, as `request` sent them."""
    if not (request_body and request_body.get("tools")):
        return None
    parsed, target = ParsedRequest(request_body, protocol, keeps_search=protocol == sent_as), pure_target(sent_as, None)
    report = AdjustmentLog(parsed.history)
    return Toolset(parsed.options_for(parsed.options, target, report).get("tools") or (), target, report)


def new_reader(finalizer: ReplyFinalizer, is_stream: bool) -> ReplyReader:
    reader = ReplyReader(finalizer, is_stream)
    reader.start(200, {})
    return reader


def stream(
    chunks: Iterable[bytes], *, source: str, to: str, request: Mapping[str, Any] | None = None
) -> Iterator[bytes]:
    """SSE bytes in, cut anywhere; SSE events out. An error event is converted; a stream that breaks off raises.

    `request` is as for `response`.
    """
    converter = _Converter(source, to, request)

    def pieces() -> Iterator[bytes]:
        for chunk in chunks:
            yield from converter.feed(chunk)
        yield from converter.finish()

    return pieces()


def astream(
    chunks: AsyncIterable[bytes], *, source: str, to: str, request: Mapping[str, Any] | None = None
) -> AsyncIterator[bytes]:
    """As `stream`."""
    converter = _Converter(source, to, request)

    async def pieces() -> AsyncIterator[bytes]:
        async for chunk in chunks:
            for piece in converter.feed(chunk):
                yield piece
        for piece in converter.finish():
            yield piece

    return pieces()


class _Converter:
    """The conversion of one stream to another format, shared by the sync and async iterators."""

    def __init__(self, source: str, to: str, request: object) -> None:
        source, to = read_protocol(source, "source"), read_protocol(to, "to", HELD_FORMATS)
        request_body = None if request is None else read_body(request)
        toolset = _toolset_of(request_body, to, source)
        self._is_unchanged = source == to and not (toolset and toolset.changes_calls)
        self._held = HeldArguments(toolset)
        self._finalizer = ReplyFinalizer(target := pure_target(source, None), toolset=toolset)
        self._opening = target.adapter.framer() if target.adapter.streams_json_lines else EventParser()
        self._reader = new_reader(self._finalizer, is_stream=True)
        self._writer = WRITERS[to](request_body)
        self._has_begun = self._is_finished = False

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        if not isinstance(chunk, bytes | bytearray):
            raise malformed("each chunk", "bytes", chunk)
        if not self._finalizer.salt:
            self._finalizer.salt = next((data for _, data in self._opening.feed(bytes(chunk))), b"")
        if self._is_unchanged:
            yield bytes(chunk)
        if not self._reader.is_done:
            yield from self._write(self._reader.feed(bytes(chunk)))
            if self._reader.is_done:
                yield from self.finish()

    def finish(self) -> Iterator[bytes]:
        reader = self._reader
        if self._is_finished:
            return
        self._is_finished = True
        if reader.is_streaming and not reader.is_done:
            yield from self._write(reader.last_events())
        try:
            reply = reader.finish()
        except LlmError as error:
            if error.status_code is None:  # ours, and not the server's
                error.partial = reader.partial()
                raise
            if not self._is_unchanged:
                yield self._writer.fail(error)
            return
        yield from self._write([*reader.emit_missing_events(reply), *map(ToolCallEnd, reply.message.calls), reply])

    def _write(self, events: Iterable[Event | ChatResponse[Any]]) -> Iterator[bytes]:
        for event in events:
            if self._is_unchanged:
                continue
            if not self._has_begun:
                self._has_begun = True
                yield from _events(self._writer.begin(self._reader.partial))
            if isinstance(event, ChatResponse):
                yield from _events(self._writer.end(event))
            elif shown := self._held.filter(event):
                yield from _events(self._writer.write(shown))


def _events(written: bytes) -> list[bytes]:
    return [event + b"\n\n" for event in written.split(b"\n\n") if event]
