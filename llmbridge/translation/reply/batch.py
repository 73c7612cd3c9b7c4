"""From one result of a batch to the reply or the error that a live call would have given."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ...adapters.batches import Result
from ...values.batches import Status
from ...values.errors import APITimeoutError, LlmError
from ...values.jsontext import encode
from ...values.replies import ChatResponse
from ...values.usage import Bill
from ..history.inputs import read_history
from ..request.prepare import Question
from ..request.revise import Reviser
from ..target import Target
from .endings import check_was_read
from .reader import ReplyReader
from .stamp import Stamp

if TYPE_CHECKING:
    from ...catalog.profiles import ModelProfile
    from ..option_types import Options

Outcome = ChatResponse[Any] | LlmError
_UNKNOWN_MODEL = "unknown"
_SUBMIT_AGAIN = "Submit what has no reply in a new batch."


class BatchReplies:
    """The requests are gone, so `options` says again which tools and output they asked for."""

    def __init__(self, target: Target, own_profile: ModelProfile | None, options: Options) -> None:
        self._target = target
        self._own_profile = own_profile
        self._options = options
        self._revisers: dict[tuple[str, str], Reviser] = {}

    def check_options(self) -> None:
        """Raise now what every result would meet."""
        self._reviser(self._target.protocol, self._target.model or _UNKNOWN_MODEL).prepared()

    def read(self, result: Result, protocol: str) -> Outcome:
        if result.body is None:
            error = never_run("the request was run", result.fate)
            error.provider = self._target.provider.name
            return error
        return self._outcome(result, protocol, partial(_parse, result))

    def replay(self, key: str, protocol: str, body: ChatResponse[Any]) -> Outcome:
        """As `read`, for a reply that came by no request."""
        return self._outcome(Result(key), protocol, lambda reader: reader.accept(body))

    def _outcome(self, result: Result, protocol: str, read: Callable[[ReplyReader], ChatResponse[Any]]) -> Outcome:
        reviser = self._reviser(protocol, result.model or self._target.model or _UNKNOWN_MODEL)
        prepared = reviser.prepared()
        stamp = Stamp(prepared.target, toolset=prepared.toolset)
        stamp.salt = result.key.encode()
        reader = ReplyReader(stamp, is_stream=False)
        try:
            reply = read(reader)
            reply.bills = _bills(reader, reply)
            reviser.answer_output(reply, may_retry=False)
            return reply
        except LlmError as error:
            reader.salvage(error)
            error.add_bills(_bills(reader, error))
            error.provider, error.model = self._target.provider.name, result.model
            error.request_id = error.request_id or result.request_id
            error.status_code = error.status_code if (error.status_code or 0) >= 400 else None
            error.__context__ = None
            return error.with_traceback(None)

    def _reviser(self, protocol: str, model: str) -> Reviser:
        """That of a stand-in request to the batch's own wire and model, which need not be this client's."""
        if (protocol, model) not in self._revisers:
            endpoint = copy.copy(self._target.endpoint)
            if protocol != self._target.protocol or endpoint.provider.other_protocols:
                endpoint.provider = endpoint.provider.replace(protocol=protocol, other_protocols=())
            base_model = self._target.base_model if model == self._target.model else None
            target = Target(endpoint, model, self._own_profile, base_model=base_model)
            reviser = Reviser(Question(read_history("."), self._options, target, False), remedies={})
            self._revisers[protocol, model] = reviser
        return self._revisers[protocol, model]


def never_run(what: str, fate: Status | None) -> LlmError:
    if fate == "cancelled":
        message = f"the batch was cancelled before {what}"
        return LlmError(None, "cancelled", message, code="batch_cancelled", hint=_SUBMIT_AGAIN)
    if fate == "expired":
        return APITimeoutError(f"the batch expired before {what}", code="batch_expired", hint=_SUBMIT_AGAIN)
    return LlmError(None, "server", f"the batch ended before {what}", hint=_SUBMIT_AGAIN)


def _parse(result: Result, reader: ReplyReader) -> ChatResponse[Any]:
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
