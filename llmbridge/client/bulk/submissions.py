"""The life of one of `map`'s batches: submitted once, found again, read into the cache, and deleted.

Each stage is recorded in the response cache, and those entries are a stored format.
"""

from __future__ import annotations

import json
import logging
import math
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple

from ...adapters.batches import ListedBatch
from ...runtime.cache.store import Store, make_key
from ...runtime.flow import AsyncDriver, Driver, Flow, Wait, sleep, without_events
from ...translation.batches import BatchInput, Outcome
from ...translation.history.inputs import read_history
from ...translation.request.prepare import RenderedRequest, RequestInputs
from ...values.adjustments import Adjustment
from ...values.errors import APIConnectionError, ConfigurationError, LlmError, NotFoundError, ProtocolError, reword
from ...values.replies import ChatResponse
from ..cache.replies import pack_reply
from ..operations.batches import BatchMethods

logger = logging.getLogger("llmbridge")

_SECONDS_TO_ARRIVE = 600  # of a submit whose sender was not seen to stop
_SECONDS_TO_BE_LISTED = 60
_SECONDS_TO_HEAR = 5  # from a sender that may be alive, of what became of its submit
_SECONDS_BETWEEN_LOOKS = 0.25
_MOST_WRITES = 3  # of a batch's rows, which another call may be writing too
_CLOCK_SKEW_SECONDS = 3600  # between this machine and the provider
_MOST_FAILED_READS = 3  # of results that are broken or incomplete; their rows are then asked again
_CODES_OF_AN_ENDED_BATCH = ("batch_failed", "batch_expired", "batch_cancelled")
_OR_ASK_LIVE = "To go on without that batch, make the call without batch=True: it asks only what the cache lacks."


@dataclass(eq=False)
class Submission:
    """One batch, from before it is sent until nothing of it is left at the provider."""

    total: int
    cost: str  # by estimate
    label: str = field(default_factory=lambda: f"llmbridge-{uuid.uuid4().hex}")
    stage: Literal["sending", "running", "read", "closed"] = "sending"
    sent_at: float = field(default_factory=time.time)
    settled_at: float = 0.0  # from then on, a batch that the provider does not list was never created
    file_id: str | None = None
    id: str | None = None
    is_guessed: bool = False  # the id is that of a batch of the same size and age, which only its results can confirm
    wrong_ids: list[str] = field(default_factory=list)
    failed_reads: int = 0
    stored_urls: list[str] = field(default_factory=list)  # what is still to delete


class SubmittedRow(NamedTuple):
    """A row in a batch, which a later process can store the reply of without knowing its request."""

    label: str
    reply_key: str
    adjustments: list[Adjustment]


class BatchLog:
    """The cache's record of submissions. Each row has an entry, so a later call may have other rows or order."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._submissions: dict[str, Submission] = {}

    def row(self, name: str) -> Flow[SubmittedRow | None]:
        if (value := (yield from self._store.get(_key("row", name), expires=False))) is None:
            return None
        label, reply_key, adjustments = json.loads(value)
        return SubmittedRow(label, reply_key, [Adjustment(**each) for each in adjustments])

    def submission_of(self, name: str) -> Flow[Submission | None]:
        """The latest that the row was in."""
        row = yield from self.row(name)
        return None if row is None else (yield from self._submission(row.label))

    def _submission(self, label: str) -> Flow[Submission | None]:
        if label not in self._submissions and (found := (yield from self._stored(label))):
            self._submissions[label] = found
        return self._submissions.get(label)

    def _stored(self, label: str) -> Flow[Submission | None]:
        value = yield from self._store.get(_key("submission", label), expires=False)
        return None if value is None else Submission(**json.loads(value))

    def refresh(self, submission: Submission) -> Flow[None]:
        """Take in what another call has recorded of it."""
        vars(submission).update(vars((yield from self._stored(submission.label)) or submission))

    def begin(
        self, submission: Submission, rows: Mapping[str, SubmittedRow], failed_in: Mapping[str, str]
    ) -> Flow[dict[str, Submission]]:
        """Record the batch. If other calls have submitted some of its rows meanwhile, give those rows instead.

        `failed_in` has the label of the batch that a row is known to have failed in.
        Raises if the cache cannot be written, as a batch that is not on record could be paid for twice.
        """
        values = {
            _key("row", name): json.dumps([row.label, row.reply_key, list(map(asdict, row.adjustments))]).encode()
            for name, row in rows.items()
        }
        keys = list(values)
        for _ in range(_MOST_WRITES):
            stored, taken = (yield from self._store.get_many(keys, expires=False)), {}
            for name, value in zip(rows, stored, strict=True):
                label = None if value is None else json.loads(value)[0]
                if label and label != failed_in.get(name) and (other := (yield from self._submission(label))):
                    taken[name] = other
            if taken:
                return taken
            expected = dict(zip(keys, stored, strict=True))
            if (yield from self._store.set_many(values | _entries(submission), expected=expected)):
                self._submissions[submission.label] = submission
                return {}
        message = f"the response cache {self._store.name} cannot be written, so no batch is submitted"
        raise ConfigurationError(message, hint="The log has the cause. Mend it, and make the call again.")

    def save(self, submission: Submission) -> Flow[bool]:
        self._submissions[submission.label] = submission
        return self._store.set_many(_entries(submission))

    def knows(self, id: str) -> Flow[bool]:
        """Whether the batch is surely that of some submission."""
        return (yield from self._store.get(_key("id", id), expires=False)) is not None


def _entries(submission: Submission) -> dict[str, bytes]:
    values = {_key("submission", submission.label): json.dumps(asdict(submission)).encode()}
    if submission.id and not submission.is_guessed:
        values[_key("id", submission.id)] = submission.label.encode()
    return values


def _key(kind: str, name: str) -> str:
    return make_key(f"batch-{kind}", name.encode(errors="replace"))


class Submissions:
    """What submits, finds and reads a map's batches.

    Each step is on record before the next, so a process may be killed between any two.
    """

    def __init__(self, methods: BatchMethods, store: Store) -> None:
        self._methods = methods
        self._store = store
        self.log = BatchLog(store)

    def submit(
        self, submission: Submission, given: BatchInput, rows: Mapping[str, SubmittedRow], failed_in: Mapping[str, str]
    ) -> Flow[dict[str, Submission]]:
        """As `BatchLog.begin`, it may give rows that other calls have taken. Nothing is submitted then."""
        given.label, self._methods.may_have_created = submission.label, False
        submission.file_id = yield from self._methods.upload(given)
        submission.stored_urls = self._methods.format.upload_urls(submission.file_id)
        submission.sent_at = time.time()
        submission.settled_at = submission.sent_at + _SECONDS_TO_ARRIVE
        try:
            if taken := (yield from self.log.begin(submission, rows, failed_in)):
                yield from self.close(submission)
                return taken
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
        return {}

    def follow(self, submission: Submission) -> Flow[None]:
        """Learn what became of another call's submit. That call may be alive, and about to record it."""
        yield from self.log.refresh(submission)
        seconds = min(submission.sent_at - time.time(), 0) + _SECONDS_TO_HEAR
        for _ in range(int(seconds / _SECONDS_BETWEEN_LOOKS)):
            has_given_up = submission.settled_at != submission.sent_at + _SECONDS_TO_ARRIVE
            if submission.stage != "sending" or has_given_up:
                break
            yield sleep(_SECONDS_BETWEEN_LOOKS)
            yield from self.log.refresh(submission)
        if submission.stage == "sending":
            yield from self.find(submission)

    def find(self, submission: Submission) -> Flow[None]:
        """Learn the id of a batch whose submit got no answer, or close a submission that never arrived."""
        when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(submission.sent_at))
        lost = f"a batch of {submission.total:,} of these rows was submitted at {when}, and no answer came"
        try:
            listed = yield from self._methods.list_since(submission.sent_at - _CLOCK_SKEW_SECONDS)
        except LlmError as error:
            hint = f"Make the same call again later. {_OR_ASK_LIVE}"
            reword(error, f"{lost}; the provider's batches cannot be listed: {error.message}", hint)
            raise
        listed.sort(key=lambda each: abs((each.created_at or 0) - submission.sent_at))
        for each in listed:
            if (yield from self._may_match(submission, each)):
                submission.id, submission.stage, submission.is_guessed = each.id, "running", each.label is None
                yield from self.log.save(submission)
                return
        if (seconds := math.ceil(submission.settled_at - time.time())) > 0:
            hint = f"Make the same call in {seconds} s: it finds the batch, or else submits again. {_OR_ASK_LIVE}"
            unsure = APIConnectionError(f"{lost}; the provider does not list it yet", code="batch_lost", hint=hint)
            unsure.retry_after = seconds
            raise unsure
        yield from self.close(submission)

    def _may_match(self, submission: Submission, listed: ListedBatch) -> Flow[bool]:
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
            elif not (error.code in _CODES_OF_AN_ENDED_BATCH or isinstance(error, NotFoundError)):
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
        sample_request = RenderedRequest(RequestInputs(read_history("."), plan.options, plan.target, False))
        for name, outcome in arrived.items():
            row = yield from self.log.row(name)
            if submission.is_guessed and not (row and row.label == submission.label):
                continue
            outcomes[name] = outcome
            if isinstance(outcome, ChatResponse) and row is None:
                unstored.append(name)
            elif isinstance(outcome, ChatResponse) and row:
                outcome.adjustments = row.adjustments
                try:
                    values[row.reply_key] = pack_reply(outcome, plan, sample_request, secrets=self._methods.secrets())
                except ValueError as error:
                    self._store.warn("cannot hold a reply", error)
        if values and not (yield from self._store.set_many(values)):
            unstored += values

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
