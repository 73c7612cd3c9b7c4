"""From a response's bytes to events and a reply."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import Any

from ...adapters.decoding import Sink, State
from ...adapters.failures import error_from_body
from ...adapters.sse import RawEvent, too_large
from ...values.errors import LlmError, ProtocolError, StreamInterruptedError
from ...values.events import Event, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallStart
from ...values.jsontext import MAX_VALUES, TOO_MANY_VALUES, Json, core, count_values, mend, standard_loads
from ...values.replies import ChatResponse
from ...values.usage import Bill, Usage
from .billing import bill_for
from .body import MISSHAPEN, BodyReader, is_error, not_a_reply
from .endings import break_unbegun_call, failure_in, reveal_cutoff, settle
from .stamp import Stamp

_DONE = State.DONE  # looking it up on the enum is slow, and it is needed for every event
_STREAM_LIMIT = 256 << 20
_BYTES_BETWEEN_CHECKS = 16 << 20


class ReplyReader(BodyReader):
    """Reads one reply, plain or streamed. `limit` is the request's, and `segments` the reply's earlier bodies."""

    def __init__(self, stamp: Stamp, is_stream: bool, limit: int | None = None, segments: Sequence[Json] = ()) -> None:
        super().__init__()
        self._stamp = stamp
        self._adapter = stamp.target.adapter
        self._limit = limit
        self._segments = segments
        self.sink = Sink(stamp.identify)
        self.error: LlmError | None = None  # met while the events before it were being handed out
        self.segment: Json = {}  # this response's own body
        self._decoder = self._adapter.decoder(self.sink) if is_stream else None
        if is_stream:
            self._framer = self._adapter.framer()
            self._from_json = core().from_json
        self._opening: bytes | None = b"" if self._decoder else None  # until it shows whether this is a stream
        self._first_bytes = b""
        self._streamed = 0
        self._next_check = 0  # the number of bytes streamed at which the stream needs another look
        self._billed: Usage | None = None  # for the earlier segments
        if segments:
            stamp.note_reply(self._adapter.parse(segments[0]).id)
            earlier = self._parse(None)
            self._billed = earlier.usage
            self.catch_up(earlier)
            self.sink.events.clear()
            self.sink.first_position = len(self.sink.call_ids)

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """The chunk's events. They are decoded as they are taken, so `partial` never runs ahead of them."""
        if self.is_streaming:
            self._streamed += len(chunk)
            if self._streamed > self._next_check:
                self._inspect(chunk)
            return self._decode(self._framer.feed(chunk))
        if self._opening is None or (self.status or 0) >= 400:
            return super().feed(chunk)
        self._opening = (self._opening + chunk).removeprefix(codecs.BOM_UTF8).lstrip()
        if codecs.BOM_UTF8.startswith(self._opening):
            self._streamed += len(chunk)
            self._check_size()
            return iter(())
        chunk, self._opening = self._opening, None
        self.is_streaming = not chunk.startswith((b"{", b"["))  # some servers answer a stream with a plain reply
        return self.feed(chunk)

    def _inspect(self, chunk: bytes) -> None:
        """Keep the stream's first bytes, and from then on check its limits now and again."""
        self._check_size()
        if len(self._first_bytes) <= 2000:  # as much as an error quotes, however the reads are split
            self._first_bytes += chunk[:2001]
            return
        if self._next_check and self._decoder:
            with suppress(*MISSHAPEN):  # reported when the stream ends
                if count_values(self._decoder.body()) > MAX_VALUES:
                    raise ProtocolError(f"the stream's reply {TOO_MANY_VALUES}")
        self._next_check = min(self._streamed + _BYTES_BETWEEN_CHECKS, _STREAM_LIMIT)

    def _check_size(self) -> None:
        if self._streamed > _STREAM_LIMIT:
            raise too_large("the stream", _STREAM_LIMIT)

    def last_events(self) -> Iterator[Event]:
        """What was left when the body ended."""
        return self._decode(self._framer.finish(), is_stump=True)

    def _decode(self, raw_events: Iterable[RawEvent], is_stump: bool = False) -> Iterator[Event]:
        decoder, events = self._decoder, self.sink.events
        assert decoder is not None
        try:
            for name, data in raw_events:
                try:
                    try:
                        event = self._from_json(data)
                    except ValueError:
                        event = self._odd_event(name.strip(), data.strip(), is_stump)
                    kind = event.get("type")
                    if kind == "error" or (kind is None and (name or "error" in event)):
                        self._check(name.strip().decode(errors="replace"), event)
                    decoder.feed(event)
                except MISSHAPEN as error:
                    malformed = not_a_reply(f"an event is malformed ({error})", data)
                    self.error = error if isinstance(error, LlmError) else malformed
                except LlmError as error:
                    self.error = error
                if events:
                    yield from events
                    events.clear()
                if self.error or decoder.state is _DONE:
                    self.is_done = True
                    return
        except LlmError as error:  # the framer's
            self.error, self.is_done = error, True

    def _check(self, name: str, event: Json) -> None:
        """An event that is an error, or whose data does not say what it is."""
        if name == "error" or is_error(event):
            raise error_from_body(self.status or 200, mend(event))
        if self._adapter.names_events:
            event["type"] = name

    def _odd_event(self, name: bytes, data: bytes, is_stump: bool) -> Json:
        """Data that is not plain JSON."""
        if data == b"[DONE]" and self._decoder:
            self._decoder.sentinel()
            return {}
        try:
            event: Json = standard_loads(data, keep_halves=True)
        except ValueError as error:
            if is_stump and self._framer.recognises(self._first_bytes):
                raise StreamInterruptedError("the stream ended in the middle of an event") from None
            if name == b"error":
                return {"error": data.decode(errors="replace") or "the stream reported an error"}
            if not data or (name not in (b"", b"message") and not data.startswith((b"{", b"["))):
                return {}  # a keep-alive, or an event that we don't know
            raise not_a_reply(f"it is not a stream of JSON events ({error})", data) from None
        self.sink.saw_halves = True
        return event

    def finish(self) -> ChatResponse[Any]:
        """The reply, once the body has ended or `is_done`."""
        if self.error:
            raise self.error
        if not self.is_streaming or self._decoder is None:
            self.segment = self.json()
        elif self._decoder.state is State.OPEN:
            if not self._framer.recognises(self._first_bytes):
                raise not_a_reply("it is not a stream of events", self._first_bytes)
            raise StreamInterruptedError("the stream ended before the reply did")
        try:
            if self.is_streaming:
                self.segment = self._rebuilt()
            reply = self._parse(self.segment)
        except MISSHAPEN as error:
            if isinstance(error, LlmError) and error.status_code:  # the server's own report
                raise
            raise ProtocolError(
                f"the server's answer is not a reply of {self._adapter.protocol}: {error}", body=self.segment
            ) from None
        if failure := failure_in(reply, self.status, self._stamp.is_step):
            raise failure
        return reply

    def partial(self) -> ChatResponse[Any]:
        """The reply so far."""
        try:
            body = self._rebuilt() if self.is_streaming else self.segment
            reply = self._parse(self._adapter.unfinished(body) if body else None, is_whole=False)
        except (*MISSHAPEN, LlmError):
            reply = self.accept(ChatResponse("".join(self.sink.texts)))
        reply.choices[0].stop_reason = "other"
        return reply

    def salvage(self, error: LlmError) -> None:
        so_far = error.partial or self.partial()
        error.partial = so_far if so_far.message.parts else None

    def bill(self, outcome: ChatResponse[Any] | LlmError | None) -> Bill | None:
        """What this response used, less what the reply's earlier segments did; None for a failure that was free."""
        reply = outcome if isinstance(outcome, ChatResponse) else (outcome and outcome.partial) or self.partial()
        usage = reply.usage
        if self._billed is not None:
            counts = zip(astuple(usage), astuple(self._billed), strict=True)
            usage = Usage(*(max(0, total - earlier) for total, earlier in counts))
        if reply is not outcome and not usage.total_tokens:
            return None
        return bill_for(self._stamp.target, reply, usage)

    def has_delivered(self, kinds: Collection[type]) -> bool:
        """Whether a caller who listens for these events has been given any."""
        sink = self.sink
        made = {TextDelta: sink.texts, ReasoningDelta: sink.thoughts, ToolCallStart: sink.call_ids}
        return any(made.get(kind) for kind in kinds)

    def catch_up(self, reply: ChatResponse[Any]) -> list[Event]:
        """The events for whatever the reply holds and the stream did not show."""
        sink = self.sink
        sink.saw_halves, sink.first_position = False, 0
        thought, said = "".join(sink.thoughts), "".join(sink.texts)
        if not reply.text.startswith(said):
            raise ProtocolError("the stream's final text is not the text that it sent piece by piece", body=reply.raw)
        if reply.reasoning.startswith(thought):
            sink.reasoning(reply.reasoning[len(thought) :])
        sink.text(reply.text[len(said) :])
        for position, call in enumerate(reply.message.calls):
            if position not in sink.call_ids:
                sink.call_ids[position] = call.id
                sink.events.append(ToolCallStart(call.id, call.name))
            if position not in sink.calls_with_arguments and call.raw_arguments:
                sink.calls_with_arguments.add(position)
                sink.events.append(ToolCallDelta(call.id, call.raw_arguments))
        return sink.events

    def _rebuilt(self) -> Json:
        body = self._decoder.body() if self._decoder else {}
        return mend(body) if self.sink.saw_halves else body

    def _parse(self, body: Json | None, is_whole: bool = True) -> ChatResponse[Any]:
        if self._segments or body is None:
            body = self._adapter.join_segments([*self._segments, *([body] if body else [])])
        reply = self._adapter.parse(body)
        reply.raw = body
        if self._adapter.hides_cutoff and self._limit and reply.usage.output_tokens >= self._limit:
            reveal_cutoff(reply.choices[0])
        for choice in reply.choices:
            settle(choice)
            if choice.stop_reason == "length" or not is_whole:
                break_unbegun_call(choice.message)
        return self.accept(reply)

    def accept(self, reply: ChatResponse[Any]) -> ChatResponse[Any]:
        """Add what the body does not say: who was asked, and the response's headers."""
        target = self._stamp.target
        self._stamp.note_reply(reply.id)
        for index, choice in enumerate(reply.choices):
            self._stamp.apply(choice, index)
        reply.provider = target.provider.name
        reply.model = reply.model or target.model
        reply.id = reply.id or None
        reply.headers = self.headers
        reply.request_id = reply.request_id or self.request_id
        return reply
