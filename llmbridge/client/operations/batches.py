"""Batches: submitted, watched and read by their id."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from ...adapters.batches import BatchFormat, BatchState, Lines, ListedBatch, PostRequest, as_id
from ...runtime.flow import Flow, done, sleep
from ...runtime.http.request import ACTIVE_GATES, CapturedGates, HttpRequest
from ...translation.batches import BatchInput, BatchReplies, Outcome, RecordReader, never_run
from ...translation.options import CALL_OPTIONS, check_options
from ...translation.reply.body import SHAPE_ERRORS, BodyReader, not_a_reply
from ...translation.report import apply_unsupported_policy
from ...translation.rows import read_rows
from ...values.errors import (
    InvalidRequestError,
    LlmError,
    NotFoundError,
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

ROWS_BETWEEN_PAUSES = 200

_BEFORE_SENDING = ("connect", "dns", "tls", "certificate", "proxy", "descriptors", "threads")  # codes of network errors


class BatchMethods:
    """The flows of the batch methods, for one call of one of them. Batches never fall back, so it has one route."""

    _input_type: type[BatchInput] = BatchInput

    def __init__(self, route: Route, options: Mapping[str, Any], method: str) -> None:
        self._route = route
        # A batch's tokens are under no rate limit, and an open download must not keep its reader's own calls waiting.
        self._unpaced = copy.copy(route)
        self._unpaced.gates = ()
        self.plan = route.plan(check_options(options, CALL_OPTIONS, method))
        target = self.plan.target
        kind = target.adapter.batch_format() if target.provider.max_batch else None
        if kind is None:
            name = target.provider.name
            raise UnsupportedError(f"{name} has no batches", provider=name, hint="client.map() works on any provider.")
        self.format = kind(target.endpoint.require_base_url(), target.protocol)
        self.states: dict[str, BatchState] = {}  # of each batch whose results were asked for, as it was then
        self.may_have_created = False  # whether the latest `create`, if it failed, may have made a batch all the same
        self._results_read: BatchResultReader | None = None

    def new_input(self, providers: Collection[str]) -> BatchInput:
        self.plan.target.require_model()
        return self._input_type(self.format, self.plan.options, self.plan.target, providers)

    def submit(self, requests: object, template: object, providers: Collection[str]) -> Flow[Batch]:
        plan, given = self.plan, self.new_input(providers)
        for number, (key, messages) in enumerate(read_rows(requests, template), 1):
            given.add(key, messages)
            if number % ROWS_BETWEEN_PAUSES == 0:
                yield sleep(0)  # lets the event loop's other tasks run
        if not given.items:
            raise InvalidRequestError("requests is empty")
        apply_unsupported_policy(given.adjustments, plan.settings.on_unsupported, set())
        batch = yield from self.create(given, (yield from self.upload(given)))
        batch.total = batch.total or len(given.items)
        batch.adjustments = list(given.adjustments)
        return batch

    def get(self, id: str) -> Flow[Batch]:
        return (yield from self._poll(_checked_id(id))).batch

    def cancel(self, id: str) -> Flow[Batch]:
        state = yield from self._cancel(_checked_id(id))
        return state.batch if state else (yield from self.get(id))

    def results(self, id: str) -> Flow[None]:
        """Its events are the pairs."""
        return CapturedGates().around(self._results(id))

    def _results(self, id: str) -> Flow[None]:
        results = self._results_read = BatchResultReader(self.plan, self.format, _checked_id(id))
        results.replies.check_options()
        state = self.states[results.batch_id] = yield from self._poll(results.batch_id, results)
        batch = state.batch
        if problem := _why_unreadable(state):
            raise self._with_provider(problem)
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
            raise self._with_provider(_missing_results(batch, len(results.keys)))

    def upload(self, given: BatchInput) -> Flow[str | None]:
        """The file's id, on a wire that has one. FakeClient replaces this, `create`, `_poll` and `_cancel`."""
        if upload := self.format.upload(list(given.items.values())):
            return (yield from run_operation(self._unpaced, Upload(self.plan, self.format, upload)))
        return None

    def create(self, given: BatchInput, file_id: str | None) -> Flow[Batch]:
        post = self.format.creation(self.plan.target.require_model(), list(given.items.values()), file_id, given.label)
        create = Create(self.plan, self.format, post)
        try:
            return (yield from run_operation(self._unpaced, create)).batch
        finally:
            self.may_have_created = create.may_have_created

    def list_since(self, moment: float) -> Flow[list[ListedBatch]]:
        """The account's batches, less those that are known to be older."""
        listed: list[ListedBatch] = []
        seen: set[str | None] = set()
        cursor = None  # as it is again after the last page
        while cursor not in seen:
            seen.add(cursor)
            page, cursor = yield from run_operation(self._unpaced, ListPage(self.plan, self.format, cursor))
            listed += (recent := [each for each in page if (each.created_at or moment) >= moment])
            if len(recent) < len(page):
                break
        return listed

    def delete(self, url: str) -> Flow[None]:
        with suppress(NotFoundError):
            yield from run_operation(self._unpaced, Delete(self.plan, url))

    def secrets(self) -> list[str]:
        """What a result of the latest download must not be stored with."""
        return self.plan.secrets(self._results_read.request if self._results_read else None)

    def _poll(self, id: str, results: BatchResultReader | None = None) -> Flow[BatchState]:
        return run_operation(self._unpaced if results else self._route, Poll(self.plan, self.format, id, results))

    def _cancel(self, id: str) -> Flow[BatchState | None]:
        return run_operation(self._route, Cancel(self.plan, self.format, self.format.cancellation(id)))

    def _with_provider(self, error: LlmError) -> LlmError:
        error.provider = self.plan.target.provider.name
        return error


def _checked_id(id: object) -> str:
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
    """An operation that is one POST about a batch."""

    def __init__(self, plan: Plan, format: BatchFormat, post: PostRequest) -> None:
        super().__init__(plan)
        self._format = format
        self._post = post

    def request(self) -> HttpRequest:
        target, post = self.plan.target, self._post
        headers = target.headers | {"content-type": post.content_type}
        return self.plan.request("POST", target.endpoint.full_url(post.url), post.content, headers)


class _Submitting(_Posting[T]):
    """A POST that leads to a charge."""

    def estimate_bill(self) -> Bill:
        """So that a meter whose limit is reached refuses it."""
        return self.plan.target.bill(None, Usage(), {})


class Upload(_Submitting[str]):
    """The upload of a batch's file. A second copy costs nothing, so it may be sent again."""

    def result(self, reader: BodyReader) -> str:
        return parse_or_raise(lambda body: as_id(body["id"]), reader.json(), "a file")


class Create(_Submitting[BatchState]):
    """The creation of a batch. A second would be paid for too, so it is sent again only if surely not taken."""

    is_repeatable = False
    may_have_created = False

    def result(self, reader: BodyReader) -> BatchState:
        return parse_or_raise(self._format.parse_state, reader.json(), "a batch")

    def after_attempt(self, outcome: BatchState | LlmError, seconds: float) -> Flow[None]:
        if isinstance(outcome, LlmError):
            was_not_sent = outcome.status_code is None and outcome.code in _BEFORE_SENDING
            self.is_repeatable = was_not_sent or isinstance(outcome, RateLimitError)
            was_refused = 400 <= (outcome.status_code or 0) < 500 and outcome.status_code != 408
            self.may_have_created = not (self.is_repeatable or was_refused)
            if outcome.retryable and not self.is_repeatable:
                outcome.retryable = False
                hint = "Look for the batch in the provider's console before you submit it again."
                reword(outcome, f"{outcome.message}; the batch may have been created all the same", hint)
        return done()


class Cancel(_Posting[BatchState | None]):
    """The operation that cancels a batch. Not every wire answers with the batch's state."""

    def result(self, reader: BodyReader) -> BatchState | None:
        body = reader.json()
        return parse_or_raise(self._format.parse_state, body, "a batch") if body else None


class ListPage(Operation[tuple[list[ListedBatch], str | None]]):
    """The operation that gets one page of the account's batches."""

    def __init__(self, plan: Plan, format: BatchFormat, cursor: str | None) -> None:
        super().__init__(plan)
        self._format = format
        self._cursor = cursor

    def request(self) -> HttpRequest:
        return self.plan.request("GET", self.plan.target.endpoint.full_url(self._format.listing_url(self._cursor)))

    def result(self, reader: BodyReader) -> tuple[list[ListedBatch], str | None]:
        return parse_or_raise(self._format.parse_listing, reader.json(), "a list of batches")


class Delete(Operation[None]):
    """The operation that deletes a batch or one of its files."""

    def __init__(self, plan: Plan, url: str) -> None:
        super().__init__(plan)
        self._url = url

    def request(self) -> HttpRequest:
        return self.plan.request("DELETE", self.plan.target.endpoint.full_url(self._url))

    def result(self, reader: BodyReader) -> None:
        if refusal := reader.refusal():
            raise refusal


class _Reading(Operation[T]):
    """A GET that may hold results. Its events are the pairs not given yet, so it can start again after a break."""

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
    """The operation that gets a batch's state, and any results inside it."""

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
    """The operation that reads one file of results."""

    def reader(self) -> RecordReader:
        return RecordReader(Lines(), self._read)

    def result(self, reader: BodyReader) -> None:
        assert isinstance(reader, RecordReader)
        reader.finish()


class BatchResultReader:
    """The reader of a batch's records. It gives each key once, however often its record arrives."""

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
