"""What each batch method does, from its arguments to its last request."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from typing import Any

from ....adapters.batches import BatchState
from ....runtime.flow import Flow, sleep
from ....runtime.gate import CapturedGates
from ....translation.options import CALL_OPTIONS, check_options
from ....translation.reply.batch import never_run
from ....translation.request.batch import BatchInput
from ....values.batches import Batch
from ....values.errors import InvalidRequestError, LlmError, ProtocolError, UnsupportedError, malformed
from ...announce import announce
from ...attempts import Attempts, perform
from ...route import Route
from ...rows import read_rows
from .requests import Cancel, Create, Download, Poll, Upload
from .results import Results

_ROWS_BETWEEN_PAUSES = 200


class BatchDesk:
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

    def submit(self, requests: object, providers: Collection[str]) -> Flow[Batch]:
        plan = self.plan
        plan.target.require_model()
        given = self._input_type(self._format, plan.options, plan.target, providers)
        for number, (key, messages) in enumerate(read_rows(requests), 1):
            given.add(key, messages)
            if number % _ROWS_BETWEEN_PAUSES == 0:
                yield sleep(0)  # lets the event loop's other tasks run
        if not given.items:
            raise InvalidRequestError("requests is empty")
        announce(given.adjustments, plan.settings.on_unsupported, set())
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
        results = Results(self.plan, self._format, _checked(id))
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
            yield from perform(self._unpaced, Download(self.plan, state.input_url, results))
        if len(results.keys) < expected:
            raise self._named(_missing_results(batch, len(results.keys)))

    def _create(self, given: BatchInput) -> Flow[Batch]:
        """FakeClient replaces this, and the two methods that follow."""
        items = list(given.items.values())
        route, plan, format = self._unpaced, self.plan, self._format
        file_id = None
        if upload := format.upload(items):
            file_id = yield from perform(route, Upload(plan, format, upload))
        creation = format.creation(plan.target.require_model(), items, file_id)
        return (yield from perform(route, Create(plan, format, creation))).batch

    def _poll(self, id: str, results: Results | None = None) -> Flow[BatchState]:
        return perform(self._unpaced if results else self._route, Poll(self.plan, self._format, id, results))

    def _cancel(self, id: str) -> Flow[BatchState | None]:
        return perform(self._route, Cancel(self.plan, self._format, self._format.cancellation(id)))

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
