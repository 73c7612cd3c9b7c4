"""The life of one of `map`'s batches: submitted once, found again, read into the cache, and deleted."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterable, Mapping
from typing import Any

from ..adapters.batches import ListedBatch
from ..runtime.cache.store import Store
from ..runtime.flow import AsyncDriver, Driver, Flow, Wait, without_events
from ..translation.batches import BatchInput, Outcome
from ..translation.history.inputs import read_history
from ..translation.request.prepare import RenderedRequest, RequestInputs
from ..values.errors import APIConnectionError, LlmError, NotFoundError, ProtocolError, reword
from ..values.replies import ChatResponse
from .batch_log import BatchLog, Submission, SubmittedRow
from .cache import pack_reply
from .operations.batches import BatchMethods

logger = logging.getLogger("llmbridge")

_SECONDS_TO_ARRIVE = 600  # of a submit whose sender was not seen to stop
_SECONDS_TO_BE_LISTED = 60
_CLOCK_ERROR = 3600  # between this machine and the provider
_MOST_FAILED_READS = 3  # of results that are broken or incomplete; their rows are then asked again
_ENDINGS = ("batch_failed", "batch_expired", "batch_cancelled")
_OR_ASK_LIVE = "To go on without that batch, make the call without batch=True: it asks only what the cache lacks."


class Submissions:
    """Each step is on record before the next begins, so a process may be killed between any two."""

    def __init__(self, methods: BatchMethods, store: Store) -> None:
        self._methods = methods
        self._store = store
        self.log = BatchLog(store)

    def submit(self, submission: Submission, given: BatchInput, rows: Mapping[str, SubmittedRow]) -> Flow[None]:
        given.label, self._methods.may_have_created = submission.label, False
        submission.file_id = yield from self._methods.upload(given)
        submission.stored_urls = self._methods.format.upload_urls(submission.file_id)
        submission.sent_at = time.time()
        submission.settled_at = submission.sent_at + _SECONDS_TO_ARRIVE
        try:
            yield from self.log.begin(submission, rows)
            batch = yield from self._methods.create(given, submission.file_id)
        except LlmError as error:
            if not self._methods.may_have_created:
                yield from self.close(submission)
                raise
            submission.settled_at = time.time() + _SECONDS_TO_BE_LISTED
            yield from self.log.save(submission)
            reword(error, error.message, "Make the same call again: it looks for the batch before it submits.")
            raise
        submission.id, submission.stage = batch.id, "running"
        yield from self.log.save(submission)

    def find(self, submission: Submission) -> Flow[None]:
        """Learn the id of a batch whose submit got no answer, or close a submission that never arrived."""
        when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(submission.sent_at))
        lost = f"a batch of {submission.total:,} of these rows was submitted at {when}, and no answer came"
        try:
            listed = yield from self._methods.list_since(submission.sent_at - _CLOCK_ERROR)
        except LlmError as error:
            hint = f"Make the same call again later. {_OR_ASK_LIVE}"
            reword(error, f"{lost}; the provider's batches cannot be listed: {error.message}", hint)
            raise
        listed.sort(key=lambda each: abs((each.created_at or 0) - submission.sent_at))
        for each in listed:
            if (yield from self._may_be(submission, each)):
                submission.id, submission.stage, submission.is_guessed = each.id, "running", each.label is None
                yield from self.log.save(submission)
                return
        if (seconds := math.ceil(submission.settled_at - time.time())) > 0:
            hint = f"Make the same call in {seconds} s: it finds the batch, or else submits again. {_OR_ASK_LIVE}"
            unsure = APIConnectionError(f"{lost}; the provider does not list it yet", code="batch_lost", hint=hint)
            unsure.retry_after = seconds
            raise unsure
        yield from self.close(submission)

    def _may_be(self, submission: Submission, listed: ListedBatch) -> Flow[bool]:
        if listed.label is not None:
            return listed.label in (submission.label, submission.file_id)
        if listed.total != submission.total or listed.id in submission.wrong_ids:
            return False
        return not (yield from self.log.knows(listed.id))

    def read(self, submission: Submission) -> Flow[tuple[dict[str, Outcome], LlmError | None] | None]:
        """The outcomes by row, and the error of the rows that have none. None while the batch runs.

        All replies are stored before any is given, since the caller may leave, and the batch is deleted.
        """
        assert submission.id is not None
        outcomes: dict[str, Outcome] = {}
        unstored: list[str] = []

        def listen(pairs: Iterable[tuple[str, Outcome]]) -> Iterable[Wait]:
            if arrived := dict(pairs):
                yield without_events(self._keep(submission, arrived, outcomes, unstored))

        flow, failure, is_worth_reading_again = self._methods.results(submission.id), None, False
        try:
            yield Wait(lambda: Driver(flow).finish(listen), lambda: AsyncDriver(flow).finish(listen))
        except LlmError as error:
            if error.code == "batch_running":
                return None
            state = self._methods.states.get(submission.id)
            if isinstance(error, ProtocolError) and state and state.batch.status != "running":
                submission.failed_reads += 1
                is_worth_reading_again = submission.failed_reads < _MOST_FAILED_READS
            elif not (error.code in _ENDINGS or isinstance(error, NotFoundError)):
                raise
            failure = error.with_traceback(None)
        if submission.is_guessed and not outcomes:  # it was somebody else's, and is left alone
            submission.wrong_ids.append(submission.id)
            submission.id, submission.stage = None, "sending"
            yield from self.log.save(submission)
            yield from self.find(submission)
            return None if submission.id else ({}, None)
        if unstored or is_worth_reading_again:  # the next call reads it again
            yield from self.log.save(submission)
        else:
            state = self._methods.states.get(submission.id)
            submission.stored_urls = [*dict.fromkeys((*submission.stored_urls, *(state.stored_urls if state else ())))]
            yield from self.close(submission)
        return outcomes, failure

    def _keep(
        self, submission: Submission, arrived: dict[str, Outcome], outcomes: dict[str, Outcome], unstored: list[str]
    ) -> Flow[None]:
        plan, values = self._methods.plan, {}
        stand_in = RenderedRequest(RequestInputs(read_history("."), plan.options, plan.target, False))
        for name, outcome in arrived.items():
            row = yield from self.log.row(name)
            if submission.is_guessed and not (row and row.label == submission.label):
                continue
            outcomes[name] = outcome
            if isinstance(outcome, ChatResponse) and row is None:
                unstored.append(name)
            elif isinstance(outcome, ChatResponse) and row:
                outcome.adjustments = row.adjustments
                if value := self._packed(outcome, stand_in):
                    values[row.reply_key] = value
        if values and not (yield from self._store.set_many(values)):
            unstored += values

    def _packed(self, reply: ChatResponse[Any], rendered: RenderedRequest) -> bytes | None:
        try:
            return pack_reply(reply, self._methods.plan, rendered, secrets=self._methods.secrets())
        except ValueError as error:
            self._store.warn("cannot hold a reply", error)
            return None

    def close(self, submission: Submission) -> Flow[None]:
        """Delete what the provider keeps of it. What cannot be deleted now is tried again by the next call."""
        submission.stage = "read"
        yield from self.log.save(submission)
        for url in list(submission.stored_urls):
            try:
                yield from self._methods.delete(url)
                submission.stored_urls.remove(url)
            except LlmError as error:
                logger.warning("a batch's data stays at the provider for now: %r", str(error))
        if not submission.stored_urls:
            submission.stage = "closed"
        yield from self.log.save(submission)
