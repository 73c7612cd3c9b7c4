"""From a response's bytes to events and a reply."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from ...adapters.errors import error_from_body
from ...adapters.streaming import Decoder, RawEvent, Sink, State, too_large
from ...catalog.errors import BORROWED_FINISHES, DISCARDED_TURNS, FAILED_FINISHES, UNFINISHED_TURNS
from ...values.adjustments import Adjustment, adjustment
from ...values.errors import (
    ConfigurationError,
    LlmError,
    ProtocolError,
    ServerError,
    StreamInterruptedError,
)
from ...values.events import Event, ReasoningDelta, TextDelta, ToolCallDelta, ToolCallStart
from ...values.json import (
    MAX_VALUES,
    TOO_MANY_VALUES,
    Json,
    core,
    count_values,
    replace_lone_surrogates,
    standard_loads,
)
from ...values.messages import ChatMessage
from ...values.parts import Text, ToolCall
from ...values.replies import ChatResponse, Choice
from ...values.usage import Bill, Usage
from .billing import bill_for
from .body import SHAPE_ERRORS, BodyReader, is_error, not_a_reply
from .finalize import ReplyFinalizer

if TYPE_CHECKING:
    from ..request.prepare import RenderedRequest

_DONE = State.DONE  # looking it up on the enum is slow, and it is needed for every event
_STREAM_LIMIT = 256 << 20
_BYTES_BETWEEN_CHECKS = 16 << 20


class ReplyReader(BodyReader):
    """The reader of one reply, plain or streamed. `limit` is the request's, and `segments` are its earlier bodies."""

    def __init__(
        self, finalizer: ReplyFinalizer, is_stream: bool, limit: int | None = None, segments: Sequence[Json] = ()
    ) -> None:
        super().__init__()
        self._finalizer = finalizer
        self._adapter = finalizer.target.adapter
        self._limit = limit
        self._segments = segments
        self.sink = Sink(finalizer.identify)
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
            finalizer.note_reply(self._adapter.parse(segments[0]).id)
            earlier = self._parse(None)
            self._billed = earlier.usage
            self.emit_missing_events(earlier)
            self.sink.events.clear()
            self.sink.first_position = len(self.sink.call_ids)

    def wrap_decoder(self, wrapped: Callable[[Decoder], Decoder]) -> None:
        """Let another decoder see a stream's events. Call it before the first chunk."""
        self._decoder = self._decoder and wrapped(self._decoder)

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
        # Some servers answer a stream with a plain reply.
        self.is_streaming = not chunk.startswith((b"{", b"[")) or self._adapter.streams_json_lines
        return self.feed(chunk)

    def _inspect(self, chunk: bytes) -> None:
        """Keep the stream's first bytes, and from then on check its limits now and again."""
        self._check_size()
        if len(self._first_bytes) <= 2000:  # as much as an error quotes, however the reads are split
            self._first_bytes += chunk[:2001]
            return
        if self._next_check and self._decoder:
            with suppress(*SHAPE_ERRORS):  # reported when the stream ends
                if count_values(self._decoder.body()) > MAX_VALUES:
                    raise ProtocolError(f"the stream's reply {TOO_MANY_VALUES}")
        self._next_check = min(self._streamed + _BYTES_BETWEEN_CHECKS, _STREAM_LIMIT)

    def _check_size(self) -> None:
        if self._streamed > _STREAM_LIMIT:
            raise too_large("the stream", _STREAM_LIMIT)

    def last_events(self) -> Iterator[Event]:
        """What was left when the body ended."""
        return self._decode(self._framer.finish(), is_truncated=True)

    def _decode(self, raw_events: Iterable[RawEvent], is_truncated: bool = False) -> Iterator[Event]:
        decoder, events = self._decoder, self.sink.events
        assert decoder is not None
        try:
            for name, data in raw_events:
                try:
                    try:
                        event = self._from_json(data)
                    except ValueError:
                        event = self._odd_event(name.strip(), data.strip(), is_truncated)
                    kind = event.get("type")
                    if kind == "error" or (kind is None and (name or "error" in event)):
                        self._check(name.strip().decode(errors="replace"), event)
                    decoder.feed(event)
                except SHAPE_ERRORS as error:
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
            raise error_from_body(self.status or 200, replace_lone_surrogates(event))
        if self._adapter.names_events:
            event["type"] = name

    def _odd_event(self, name: bytes, data: bytes, is_truncated: bool) -> Json:
        """Data that is not plain JSON."""
        if data == b"[DONE]" and self._decoder:
            self._decoder.sentinel()
            return {}
        try:
            event: Json = standard_loads(data, keep_halves=True)
        except ValueError as error:
            if is_truncated and self._framer.recognises(self._first_bytes):
                raise StreamInterruptedError("the stream ended in the middle of an event") from None
            if name == b"error":
                return {"error": data.decode(errors="replace") or "the stream reported an error"}
            if not data or (name not in (b"", b"message") and not data.startswith((b"{", b"["))):
                return {}  # a keep-alive, or an event that we don't know
            raise not_a_reply(f"it is not a stream of JSON events ({error})", data) from None
        self.sink.has_split_surrogates = True
        return event

    def finish(self) -> ChatResponse[Any]:
        """The reply, once the body has ended or `is_done`."""
        if self.error:
            raise self.error
        if not self.is_streaming or self._decoder is None:
            self.segment = self.json(self._adapter.list_field)
        elif self._decoder.state is State.OPEN:
            if not self._framer.recognises(self._first_bytes):
                raise not_a_reply("it is not a stream of events", self._first_bytes)
            raise StreamInterruptedError("the stream ended before the reply did")
        try:
            if self.is_streaming:
                self.segment = self._rebuilt()
            reply = self._parse(self.segment)
        except SHAPE_ERRORS as error:
            if isinstance(error, LlmError) and error.status_code:  # the server's own report
                raise
            why = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ProtocolError(
                f"the server's answer is not a reply of {self._adapter.protocol}: {why}", body=self.segment
            ) from None
        if failure := failure_in(reply, self.status, self._finalizer.is_step):
            raise failure
        return reply

    def partial(self) -> ChatResponse[Any]:
        """The reply so far."""
        try:
            body = self._rebuilt() if self.is_streaming else self.segment
            reply = self._parse(self._adapter.without_error_mark(body) if body else None, is_whole=False)
        except (*SHAPE_ERRORS, LlmError):
            reply = self.accept(ChatResponse("".join(self.sink.texts)))
        reply.choices[0].stop_reason = "other"
        return reply

    def attach_partial(self, error: LlmError) -> None:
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
        return bill_for(self._finalizer.target, reply, usage)

    def has_delivered(self, kinds: Collection[type]) -> bool:
        """Whether a caller who listens for these events has been given any."""
        sink = self.sink
        made = {TextDelta: sink.texts, ReasoningDelta: sink.thoughts, ToolCallStart: sink.call_ids}
        return any(made.get(kind) for kind in kinds)

    def emit_missing_events(self, reply: ChatResponse[Any]) -> list[Event]:
        """The events for whatever the reply holds and the stream did not show."""
        sink = self.sink
        sink.has_split_surrogates, sink.first_position = False, 0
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
        return replace_lone_surrogates(body) if self.sink.has_split_surrogates else body

    def _parse(self, body: Json | None, is_whole: bool = True) -> ChatResponse[Any]:
        if self._segments or body is None:
            body = self._adapter.join_segments([*self._segments, *([body] if body else [])])
        reply: object = self._adapter.parse(body)
        if not isinstance(reply, ChatResponse):
            name = type(self._adapter).__name__
            raise ConfigurationError(f"{name}.parse must return ChatResponse(...); got a {type(reply).__name__}")
        reply.raw = body
        if self._adapter.hides_cutoff and self._limit and reply.usage.output_tokens >= self._limit:
            _mark_cutoff(reply.choices[0])
        for choice in reply.choices:
            correct_stop_reason(choice)
            if choice.stop_reason == "length" or not is_whole:
                _mark_unfinished_call(choice.message)
        return self.accept(reply)

    def accept(self, reply: ChatResponse[Any]) -> ChatResponse[Any]:
        """Add what the body does not say: who was asked, and the response's headers."""
        target = self._finalizer.target
        self._finalizer.note_reply(reply.id)
        for index, choice in enumerate(reply.choices):
            self._finalizer.apply(choice, index)
        reply.provider = target.provider.name
        reply.model = reply.model or target.model
        reply.id = reply.id or None
        reply.headers = self.headers
        reply.request_id = reply.request_id or self.request_id
        return reply


def correct_stop_reason(choice: Choice) -> None:
    """Read another wire's finish reason, and never announce calls that are not there."""
    if choice.stop_reason == "other":
        choice.stop_reason = BORROWED_FINISHES.get(_finish_reason(choice), "other")
    if choice.stop_reason == "tool_calls" and not choice.message.calls:
        choice.stop_reason = "stop" if choice.text.strip() else "other"


def failure_in(reply: ChatResponse[Any], status: int | None, is_step: bool) -> LlmError | None:
    """The error that a finish reason stands for. A run has no use for a discarded turn, so there it is one too."""
    for choice in reply.choices:
        if choice.stop_reason != "other":
            continue
        word = _finish_reason(choice)
        lost_its_calls = BORROWED_FINISHES.get(word) == "tool_calls"
        if word in FAILED_FINISHES:
            error_type, message = FAILED_FINISHES[word], "the provider failed while writing the reply"
        elif is_step and (word in DISCARDED_TURNS or lost_its_calls):
            error_type, message = "server", "the provider could not use what the model wrote"
        elif is_step and word in UNFINISHED_TURNS:
            error_type, message = UNFINISHED_TURNS[word], "the provider stopped before the answer"
        else:
            continue
        reason = choice.raw_stop_reason
        retryable = False if error_type == "timeout" else None  # the server has spent up to an hour on it
        message += f" (finish reason: {reason})"
        return LlmError(status or 200, error_type, message, retryable, code=reason, body=reply.raw)
    return None


def check_was_read(reply: ChatResponse[Any]) -> None:
    """Raise for an empty reply to a prompt that was never read."""
    if not reply.usage.input_tokens and all(map(_is_empty_stop, reply.choices)):
        raise ServerError("the reply is empty, and the server read no input token", body=reply.raw)


def _is_empty_stop(choice: Choice) -> bool:
    message = choice.message
    is_blank = all(type(part) is Text and not part.text.strip() for part in message.parts)
    return choice.stop_reason == "stop" and is_blank and not (message.native and "audio" in message.native.fields)


def check_step(reply: ChatResponse[Any], rendered: RenderedRequest) -> None:
    """Raise for a turn with which a run can neither go on nor end. A ServerError has it asked again."""
    if reply.stop_reason not in ("tool_calls", "pause", "content_filter"):
        from .last_turn import check_last_turn

        check_last_turn(reply, rendered)


def missing_choices(reply: ChatResponse[Any], asked: int) -> Adjustment:
    return adjustment("option_clamped", "n", f"{reply.provider} gave {len(reply.choices)} of the {asked} choices")


def _mark_cutoff(choice: Choice) -> None:
    """Mark as cut off a reply that used up its limit, and that the server calls complete."""
    calls = choice.message.calls
    ends_in_broken_call = choice.stop_reason == "tool_calls" and calls and calls[-1].error
    if choice.stop_reason == "stop" or ends_in_broken_call:
        choice.stop_reason = "length"


def _mark_unfinished_call(cut: ChatMessage) -> None:
    """Mark a last call with no arguments yet as broken, or it would pass for a sound one that takes none."""
    last = cut.parts[-1] if cut.parts else None
    if type(last) is ToolCall and last.raw_arguments.strip() in ("", "{}"):
        last.mark_broken("the reply was cut off before its arguments")


def _finish_reason(choice: Choice) -> str:
    return (choice.raw_stop_reason or "").strip().lower()
