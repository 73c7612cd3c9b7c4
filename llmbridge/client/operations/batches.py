"""Batches: submitted, watched and read by their id."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from typing import Any

from ...adapters.batches import BatchFormat, BatchState, Lines, PostRequest, as_id
from ...runtime.flow import Flow, done, sleep
from ...runtime.http.request import ACTIVE_GATES, CapturedGates, HttpRequest
from ...translation.batches import BatchInput, BatchReplies, Outcome, RecordReader, never_run
from ...translation.options import CALL_OPTIONS, check_options
from ...translation.reply.body import SHAPE_ERRORS, BodyReader, not_a_reply
from ...translation.report import apply_unsupported_policy
from ...values.errors import (
    InvalidRequestError,
    LlmError,
    ProtocolError,
    RateLimitError,
    UnsupportedError,
    malformed,
    reword,
)
from ...values.headers import scrub
from ...values.json import Json, standard_loads
from ...values.results import Batch, Status
from ...values.usage import Bill, Usage
from ..attempts import Attempts, run_operation
from ..operation import Operation, Plan, Revision, T, parse_or_raise
from ..route import Route
from ..rows import read_rows

_ROWS_BETWEEN_PAUSES = 200

_BEFORE_SENDING = ("connect", "dns", "tls", "certificate", "proxy", "descriptors", "threads")  # codes of network errors


class BatchMethods:
    """It serves one call of one method. Batches never fall back, so it knows one route."""

    _input_type: type[BatchInput] = BatchInput

    def __init__(self, route: Route, options: Mapping[str, Any], method: str) -> None:
        self._route = route
        # A batch's tokens are under no rate limit, and a download must hold no place while its reader makes calls.
        self._unpaced = copy.copy(route)
        self._unpaced.gates = ()
        self.plan = route.plan(check_options(options, CALL_OPTIONS, method))
        target = self.plan.target
        kind = target.adapter.batch_format() if target.provider.max_batch else None
        if kind is None:
            name = target.provider.name
            raise UnsupportedError(f"{name} has no batches", provider=name, hint="client.map() works on any provider.")
        self._format = kind(target.endpoint.require_base_url(), target.protocol)

    def submit(self, requests: object, template: object, providers: Collection[str]) -> Flow[Batch]:
        plan = self.plan
        plan.target.require_model()
        given = self._input_type(self._format, plan.options, plan.target, providers)
        for number, (key, messages) in enumerate(read_rows(requests, template), 1):
            given.add(key, messages)
            if number % _ROWS_BETWEEN_PAUSES == 0:
                yield sleep(0)  # lets the event loop's other tasks run
        if not given.items:
            raise InvalidRequestError("requests is empty")
        apply_unsupported_policy(given.adjustments, plan.settings.on_unsupported, set())
        batch = yield from self._create(given)
        batch.total = batch.total or len(given.items)
        batch.adjustments = list(given.adjustments)
        return batch

    def get(self, id: str) -> Flow[Batch]:
        return (yield from self._poll(_checked(id))).batch

    def cancel(self, id: str) -> Flow[Batch]:
        state = yield from self._cancel(_checked(id))
        return state.batch if state else (yield from self.get(id))

    def results(self, id: str) -> Flow[None]:
        """Its events are the pairs."""
        return CapturedGates().around(self._results(id))

    def _results(self, id: str) -> Flow[None]:
        results = BatchResultReader(self.plan, self._format, _checked(id))
        results.replies.check_options()
        state = yield from self._poll(results.batch_id, results)
        batch = state.batch
        if problem := _why_unreadable(state):
            raise self._named(problem)
        results.protocol, results.status = state.protocol or results.protocol, batch.status
        failure = None
        for url in state.result_urls:  # a fault in one file costs no result of the next
            outcome = yield from Attempts(self._unpaced, Download(self.plan, url, results)).flow()
            failure = failure or outcome
        if failure:
            raise failure
        expected = max(batch.total, 1)
        if len(results.keys) < expected and batch.status != "done" and state.input_url:
            yield from run_operation(self._unpaced, Download(self.plan, state.input_url, results))
        if len(results.keys) < expected:
            raise self._named(_missing_results(batch, len(results.keys)))

    def _create(self, given: BatchInput) -> Flow[Batch]:
        """FakeClient replaces this, and the two methods that follow."""
        items = list(given.items.values())
        route, plan, format = self._unpaced, self.plan, self._format
        file_id = None
        if upload := format.upload(items):
            file_id = yield from run_operation(route, Upload(plan, format, upload))
        creation = format.creation(plan.target.require_model(), items, file_id)
        return (yield from run_operation(route, Create(plan, format, creation))).batch

    def _poll(self, id: str, results: BatchResultReader | None = None) -> Flow[BatchState]:
        return run_operation(self._unpaced if results else self._route, Poll(self.plan, self._format, id, results))

    def _cancel(self, id: str) -> Flow[BatchState | None]:
        return run_operation(self._route, Cancel(self.plan, self._format, self._format.cancellation(id)))

    def _named(self, error: LlmError) -> LlmError:
        error.provider = self.plan.target.provider.name
        return error


def _checked(id: object) -> str:
    if not isinstance(id, str) or not id.strip():
        raise malformed("id", "a batch's id, as a string", id)
    return id.strip()


def _why_unreadable(state: BatchState) -> LlmError | None:
    batch = state.batch
    if batch.status == "running":
        return InvalidRequestError(
            f"batch {batch.id} is still running: {batch.succeeded + batch.failed:,} requests have ended so far",
            code="batch_running",
            hint='Ask again once get_batch(id).status is no longer "running".',
        )
    if batch.status == "failed":
        return InvalidRequestError(
            f"batch {batch.id} failed as a whole: {state.problem or 'the provider gives no reason'}",
            code="batch_failed",
            hint="Correct what the message names, and submit a new batch.",
        )
    if state.protocol is None:
        return UnsupportedError(f"batch {batch.id} does not hold chat requests", hint="Read it with the vendor's SDK.")
    return None


def _missing_results(batch: Batch, found: int) -> LlmError:
    if batch.status != "done":
        return never_run(f"its results were stored: the provider has {found:,} of {batch.total:,}", batch.status)
    return ProtocolError(
        f"batch {batch.id} has {batch.total:,} requests, and the provider sent results for {found:,}",
        hint="Call batch_results() again.",
    )


class _Posting(Operation[T]):
    def __init__(self, plan: Plan, format: BatchFormat, post: PostRequest) -> None:
        super().__init__(plan)
        self._format = format
        self._post = post

    def request(self) -> HttpRequest:
        target, post = self.plan.target, self._post
        headers = target.headers | {"content-type": post.content_type}
        return self.plan.request("POST", target.endpoint.full_url(post.url), post.content, headers)


class _Submitting(_Posting[T]):
    def estimate_bill(self) -> Bill:
        """So that a meter whose limit is reached refuses it."""
        return self.plan.target.bill(None, Usage(), {})


class Upload(_Submitting[str]):
    """A second copy of the file costs nothing, so this may be sent again."""

    def result(self, reader: BodyReader) -> str:
        return parse_or_raise(lambda body: as_id(body["id"]), reader.json(), "a file")


class Create(_Submitting[BatchState]):
    """A second batch would be paid for too, so this is sent again only if it was surely not taken."""

    is_repeatable = False

    def result(self, reader: BodyReader) -> BatchState:
        return parse_or_raise(self._format.parse_state, reader.json(), "a batch")

    def after_attempt(self, outcome: BatchState | LlmError, seconds: float) -> Flow[None]:
        if isinstance(outcome, LlmError):
            was_not_sent = outcome.status_code is None and outcome.code in _BEFORE_SENDING
            self.is_repeatable = was_not_sent or isinstance(outcome, RateLimitError)
            if outcome.retryable and not self.is_repeatable:
                outcome.retryable = False
                hint = "Look for the batch in the provider's console before you submit it again."
                reword(outcome, f"{outcome.message}; the batch may have been created all the same", hint)
        return done()


class Cancel(_Posting[BatchState | None]):
    """Not every wire answers with the batch's state."""

    def result(self, reader: BodyReader) -> BatchState | None:
        body = reader.json()
        return parse_or_raise(self._format.parse_state, body, "a batch") if body else None


class _Reading(Operation[T]):
    """Its events are the pairs that `results` has not given yet, so it can start again after a break."""

    def __init__(self, plan: Plan, url: str, results: BatchResultReader | None) -> None:
        super().__init__(plan)
        self._url = plan.target.endpoint.full_url(url)
        self._results = results
        self._given_before = 0
        self._read = results.pair if results else None

    def request(self) -> HttpRequest:
        request = self.plan.request("GET", self._url)
        if self._results:
            self._results.request = request
            self._given_before = len(self._results.keys)
        return request

    def revise(self, outcome: T | LlmError) -> Revision | None:
        """An attempt that brought new results uses up no retry: a slow reader may be cut off many times."""
        has_advanced = self._results is not None and len(self._results.keys) > self._given_before
        may_retry = isinstance(outcome, LlmError) and outcome.retryable and self.plan.settings.max_retries > 0
        return "continued" if has_advanced and may_retry else None


class Poll(_Reading[BatchState]):
    def __init__(self, plan: Plan, format: BatchFormat, id: str, results: BatchResultReader | None = None) -> None:
        super().__init__(plan, format.url(id), results)
        self._format = format

    def reader(self) -> BodyReader:
        splitter = self._format.inline_results()
        return RecordReader(splitter, self._read) if splitter else BodyReader()

    def result(self, reader: BodyReader) -> BatchState:
        if not isinstance(reader, RecordReader):
            return parse_or_raise(self._format.parse_state, reader.json(), "a batch")
        rest = reader.finish()
        try:
            return self._format.parse_state(standard_loads(rest))  # an `error` in it is the batch's, and not the poll's
        except SHAPE_ERRORS:
            raise not_a_reply("it is not a batch", rest) from None


class Download(_Reading[None]):
    def reader(self) -> RecordReader:
        return RecordReader(Lines(), self._read)

    def result(self, reader: BodyReader) -> None:
        assert isinstance(reader, RecordReader)
        reader.finish()


class BatchResultReader:
    """Gives each key once, however often its record arrives."""

    def __init__(self, plan: Plan, format: BatchFormat, batch_id: str) -> None:
        self.batch_id = batch_id
        self._gates = ACTIVE_GATES.get()
        self._format = format
        self._plan = plan
        self.replies = BatchReplies(plan.target, plan.settings.profile, plan.options)
        self.keys: set[str] = set()
        self.protocol = format.protocol
        self.status: Status | None = None
        self.request: HttpRequest | None = None  # the one that is being answered

    def pair(self, record: Json, position: int) -> tuple[str, Outcome] | None:
        result = self._format.parse_result(record, position)
        if result.key in self.keys:
            return None
        if result.body is None:
            result = result._replace(not_run_because=result.not_run_because or self.status)
        elif self.request and (result.status >= 400 or result.body.get("error")):
            result = result._replace(body=scrub(result.body, self._plan.secrets(self.request)))
        outcome = self.replies.read(result, self.protocol)
        return self.give(result.key, outcome)

    def give(self, key: str, outcome: Outcome) -> tuple[str, Outcome]:
        """The pair for the caller. The meters count it now, as only a result tells what its request used."""
        self.keys.add(key)
        for gate in self._gates:
            gate.count_once((self.batch_id, key), outcome.bills, self._plan.target.bill(None, Usage(), {}))
        return key, outcome
