"""A batch's requests, checked before any is sent, and its results, read as the replies of live calls."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from ..adapters.batches import BatchFormat, BatchResult, Splitter
from ..values.adjustments import Adjustment
from ..values.errors import APITimeoutError, InvalidRequestError, LlmError, reword, short_repr
from ..values.json import Json, encode, loads
from ..values.replies import ChatResponse
from ..values.results import Status
from ..values.usage import Bill
from .history.inputs import History, read_history
from .reply.body import SHAPE_ERRORS, BodyReader, not_a_reply
from .reply.finalize import ReplyFinalizer
from .reply.reader import ReplyReader, check_was_read, missing_choices
from .request.prepare import RenderedRequest, RequestInputs
from .request.revise import Reviser
from .target import Target

if TYPE_CHECKING:
    from ..catalog.profiles import ModelProfile
    from .option_types import Options

_KEY = re.compile(r"[A-Za-z0-9_-]{1,64}")  # the strictest vendor's; a later process could not undo a rewrite
_NEED_A_LIVE_CALL = ("output_retries", "max_context_tokens")
_ENVELOPE_BYTES = 200  # what a wire may put around its items

Outcome = ChatResponse[Any] | LlmError
_UNKNOWN_MODEL = "unknown"
_SUBMIT_AGAIN = "Submit what has no reply in a new batch."


class BatchInput:
    """The rendered requests of one batch, kept within the provider's limits on their number and size."""

    def __init__(self, format: BatchFormat, options: Options, target: Target, providers: Collection[str]) -> None:
        assert target.provider.max_batch is not None
        if options.get("max_tokens") == 0:
            raise InvalidRequestError("max_tokens must be above 0 in a batch", hint="Warm a cache with chat().")
        self._format = format
        self._options = options
        self._target = target
        self._providers = providers
        self._max_items, self._max_bytes = target.provider.max_batch
        self._size = _ENVELOPE_BYTES
        self._dropped_options = [name for name in _NEED_A_LIVE_CALL if options.get(name)]
        self.label = "llmbridge"  # what the batch is called, on a wire that takes a name
        self.items: dict[str, bytes] = {}
        self.adjustments: dict[Adjustment, None] = {}  # each once, in order

    def add(self, key: object, messages: object) -> None:
        name = self._name(key)
        try:
            if isinstance(messages, LlmError):  # the row did not fill its template
                raise messages
            rendered = self.render(read_history(messages))
        except LlmError as error:
            reword(error, f"requests[{key!r}]: {error.message}")
            raise
        self.put(name, rendered)
        if len(self.items) > self._max_items:
            raise self._over_limit(f"{self._max_items:,} requests")
        if self._size > self._max_bytes:
            raise self._over_limit(f"{self._max_bytes / 1e6:g} MB, which its first {len(self.items):,} requests exceed")

    def render(self, history: History) -> RenderedRequest:
        rendered = RenderedRequest(RequestInputs(history, self._options, self._target, False, self._providers))
        for option in self._dropped_options:
            rendered.report.add("option_dropped", option, "a request in a batch is sent once, as it stands")
        return rendered

    def has_room(self, name: str, rendered: RenderedRequest) -> bool:
        """Raises for a request that no batch has room for."""
        size = len(self._format.item(name.encode(), b"")) + len(rendered.content) + 1
        if _ENVELOPE_BYTES + size > self._max_bytes:
            error = self._over_limit(f"{self._max_bytes / 1e6:g} MB, which this request alone exceeds")
            error.hint = "Ask it without batch=True."
            raise error
        return len(self.items) < self._max_items and self._size + size <= self._max_bytes

    def put(self, name: str, rendered: RenderedRequest) -> None:
        self.adjustments.update(dict.fromkeys(rendered.report.adjustments))
        item = self.items[name] = self._format.item(name.encode(), rendered.content)
        self._size += len(item) + 1

    def _name(self, key: object) -> str:
        name = str(key)
        if not _KEY.fullmatch(name):
            raise InvalidRequestError(
                f"a key in a batch must be 1 to 64 ASCII letters, digits, _ or -; got {short_repr(key)}",
                hint="Pass a list, whose keys are positions, and keep your own keys beside it.",
            )
        if name in self.items:
            raise InvalidRequestError(f"two keys in the batch are both written {name!r}")
        return name

    def _over_limit(self, limit: str) -> InvalidRequestError:
        message = f"a batch at {self._target.provider.name} holds at most {limit}"
        return InvalidRequestError(message, hint="Submit the requests as several batches, as map(batch=True) does.")


class BatchReplies:
    """The reader of a batch's results.

    The requests are gone, so `options` says again which tools and output they asked for.
    """

    def __init__(self, target: Target, own_profile: ModelProfile | None, options: Options) -> None:
        self._target = target
        self._own_profile = own_profile
        self._options = options
        self._revisers: dict[tuple[str, str], Reviser] = {}

    def check_options(self) -> None:
        """Raise now what every result would meet."""
        self._reviser(self._target.protocol, self._target.model or _UNKNOWN_MODEL).rendered()

    def read(self, result: BatchResult, protocol: str) -> Outcome:
        if result.body is None:
            error = never_run("the request was run", result.not_run_because)
            error.provider = self._target.provider.name
            return error
        return self._outcome(result, protocol, partial(_parse, result))

    def replay(self, key: str, protocol: str, body: ChatResponse[Any]) -> Outcome:
        """As `read`, for a reply that came by no request."""
        return self._outcome(BatchResult(key), protocol, lambda reader: reader.accept(body))

    def _outcome(self, result: BatchResult, protocol: str, read: Callable[[ReplyReader], ChatResponse[Any]]) -> Outcome:
        reviser = self._reviser(protocol, result.model or self._target.model or _UNKNOWN_MODEL)
        rendered = reviser.rendered()
        finalizer = ReplyFinalizer(rendered.target, toolset=rendered.toolset)
        finalizer.salt = result.key.encode()
        reader = ReplyReader(finalizer, is_stream=False)
        try:
            reply = read(reader)
            reply.bills = _bills(reader, reply)
            if len(reply.choices) < (asked := rendered.request.settings.get("n", 1)):
                reply.adjustments = [*reply.adjustments, missing_choices(reply, asked)]
            reviser.on_output(reply, may_retry=False)
            return reply
        except LlmError as error:
            reader.attach_partial(error)
            error.add_bills(_bills(reader, error))
            error.provider, error.model = self._target.provider.name, result.model
            error.request_id = error.request_id or result.request_id
            error.status_code = error.status_code if (error.status_code or 0) >= 400 else None
            error.__context__ = None
            return error.with_traceback(None)

    def _reviser(self, protocol: str, model: str) -> Reviser:
        """The reviser of a stand-in request to the batch's own wire and model, which need not be this client's."""
        if (protocol, model) not in self._revisers:
            endpoint = copy.copy(self._target.endpoint)
            if protocol != self._target.protocol or endpoint.provider.other_protocols:
                endpoint.provider = endpoint.provider.replace(protocol=protocol, other_protocols=())
            base_model = self._target.base_model if model == self._target.model else None
            target = Target(endpoint, model, self._own_profile, base_model=base_model)
            reviser = Reviser(RequestInputs(read_history("."), self._options, target, False))
            self._revisers[protocol, model] = reviser
        return self._revisers[protocol, model]


def never_run(what: str, not_run_because: Status | None) -> LlmError:
    if not_run_because == "cancelled":
        message = f"the batch was cancelled before {what}"
        return LlmError(None, "cancelled", message, code="batch_cancelled", hint=_SUBMIT_AGAIN)
    if not_run_because == "expired":
        return APITimeoutError(f"the batch expired before {what}", code="batch_expired", hint=_SUBMIT_AGAIN)
    return LlmError(None, "server", f"the batch ended before {what}", hint=_SUBMIT_AGAIN)


def _parse(result: BatchResult, reader: ReplyReader) -> ChatResponse[Any]:
    reader.start(result.status, {"request-id": result.request_id} if result.request_id else {})
    reader.feed(encode(result.body))
    reply = reader.finish()
    check_was_read(reply)
    return reply


def _bills(reader: ReplyReader, outcome: Outcome) -> list[Bill]:
    if (bill := reader.bill(outcome)) is None:
        return []
    bill.is_batched = True
    return [bill]


class RecordReader(BodyReader):
    """The reader of a body of many records. Each event is what `read` makes of one, unless that is None."""

    def __init__(self, splitter: Splitter, read: Callable[[Json, int], object] | None) -> None:
        super().__init__()
        self._splitter = splitter
        self._read = read
        self._position = 0
        self.error: LlmError | None = None  # kept for the end, so that one broken record costs no other

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        super().start(status, headers)
        self.is_streaming = status < 300

    def feed(self, chunk: bytes) -> Iterator[Any]:
        return self._events(self._splitter.feed(chunk)) if self.is_streaming else super().feed(chunk)

    def last_events(self) -> Iterator[Any]:
        return self._events(self._splitter.finish())

    def _events(self, records: list[bytes]) -> Iterator[Any]:
        if self._read is None:
            return
        for record in records:
            try:
                if (event := self._read(loads(record), self._position)) is not None:
                    yield event
            except SHAPE_ERRORS as error:
                broken = not_a_reply(f"result {self._position + 1} is malformed ({error})", record)
                self.error = self.error or (error if isinstance(error, LlmError) else broken)
            self._position += 1

    def finish(self) -> bytes:
        """The body without its records, once it has ended. Raises LlmError."""
        if error := self.refusal() or self.error:
            raise error
        return bytes(self._splitter.rest)
