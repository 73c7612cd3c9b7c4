"""`map(batch=True)`: rows that the cache lacks go into the provider's batches, which are then waited for."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from weakref import WeakKeyDictionary

from ...runtime.flow import Flow, sleep
from ...runtime.http.request import ACTIVE_GATES
from ...runtime.limits.meter import Meter
from ...translation.batches import Outcome, never_run
from ...translation.report import apply_unsupported_policy
from ...translation.rows import history_of
from ...values.adjustments import Adjustment
from ...values.errors import BudgetError, ConfigurationError, LlmError
from ...values.replies import ChatResponse
from ..cache.replies import CachedCall, reply_key, unpack_reply
from ..call import FallbackChain, metered
from ..operation import CallState
from ..operations.batches import ROWS_BETWEEN_PAUSES, BatchMethods
from .estimates import Estimator, plans_for
from .map import Map
from .submissions import Submission, Submissions, SubmittedRow

_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0
_FAILED_POLLS_IN_A_ROW = 5
_GUESSED_OUTPUT_TOKENS = 1000  # where `max_tokens` does not say

# For each meter, the estimated cost of its batches that have not been read, by their labels.
_under_way: WeakKeyDictionary[Meter, dict[str, Decimal]] = WeakKeyDictionary()


class BatchedMap(Map):
    """One call of `map` with `batch=True`. A row is named by its key in the cache, the same in every process."""

    def __init__(
        self,
        chain: FallbackChain,
        requests: object,
        concurrency: int,
        given: Mapping[str, Any],
        methods_for: Callable[[Mapping[str, Any], str], BatchMethods],
    ) -> None:
        super().__init__(chain, requests, concurrency, given)
        self._methods = methods_for(self._options, "map()")
        if chain.first.store is None:
            raise ConfigurationError(
                "batch=True needs a response_cache, which keeps the batches' ids so that none is paid for twice",
                hint='Give the client one: Client(..., response_cache="replies.db").',
            )
        self._store = chain.first.store
        self._plans = plans_for(chain, self._options)
        self._submissions = Submissions(self._methods, self._store)
        self._warned: set[Adjustment] = set()
        self._keys: dict[str, list[Any]] = {}  # the caller's, by the name of each row that waits; equal rows share one
        self._waiting: dict[Submission, list[str]] = {}  # each with the names of this call's rows in it
        self._closed: set[Submission] = set()
        self._start_batch()

    def _start_batch(self) -> None:
        plan = self._methods.plan
        self._next_submission = Submission(0, "0")
        self._input = self._methods.new_input(self._chain.providers)
        self._unsent: dict[str, SubmittedRow] = {}
        self._failed_in: dict[str, str] = {}  # for an unsent row, the label of the batch that did not answer it
        self._estimator = Estimator(plan, plan.options.get("max_tokens") or _GUESSED_OUTPUT_TOKENS, is_batched=True)

    def _flow(self) -> Flow[None]:
        return metered(self._submit_and_wait(), self._methods.plan)

    def _submit_and_wait(self) -> Flow[None]:
        yield from self._store.open()
        try:
            yield from self._read_input()
            yield from self._submit()
        except LlmError as error:
            if error.code == "batch_lost":  # it says when to come back, which a wait of hours would outdate
                raise
            self._input_error = error
        yield from self._wait()
        if self._input_error:
            raise self._input_error

    def _read_input(self) -> Flow[None]:
        number = 0
        while True:
            try:
                key, item = next(self._rows)
            except Exception as error:
                self._end_input(error)
                return
            try:
                state = CallState(history_of(item))
                cache_key = reply_key(self._plans[0], state)
            except LlmError as error:
                yield [(key, error)]
                continue
            if outcome := (yield from self._take(key, state, cache_key)):
                yield [(key, outcome)]
            if (number := number + 1) % ROWS_BETWEEN_PAUSES == 0:
                yield sleep(0)  # lets the event loop's other tasks run

    def _take(self, key: Any, state: CallState, cache_key: str) -> Flow[Outcome | None]:
        """The row's outcome if it is known now. Or else the row waits, in an earlier batch or in the next."""
        name = cache_key.rpartition(":")[2]
        if name in self._keys:
            self._keys[name].append(key)
            return None
        earlier = None if self._store.is_offline else (yield from self._submissions.log.submission_of(name))
        if earlier and earlier.stage == "read" and earlier not in self._closed:
            self._closed.add(earlier)
            yield from self._submissions.close(earlier)
        state.warned = self._warned
        try:
            if hit := (yield from CachedCall(self._store, self._plans, state).replay()):
                return hit
        except LlmError as error:
            return error
        if self._store.is_offline:
            raise self._store.offline_error()
        if earlier and earlier.stage == "sending":
            yield from self._submissions.follow(earlier)
            if earlier.id:  # it may have been read meanwhile
                return (yield from self._take(key, state, cache_key))
        if earlier and earlier.stage == "running":
            self._wait_for(earlier, [name])
        elif failure := (yield from self._add(name, state, cache_key)):
            return failure
        elif earlier:
            self._failed_in[name] = earlier.label
        self._keys[name] = [key]
        return None

    def _add(self, name: str, state: CallState, cache_key: str) -> Flow[LlmError | None]:
        try:
            rendered = self._input.render(state.history)
            adjustments = rendered.report.adjustments
            apply_unsupported_policy(adjustments, self._methods.plan.settings.on_unsupported, self._warned)
            is_full = not self._input.has_room(name, rendered)
        except LlmError as error:
            return error
        if is_full:
            yield from self._submit()
        self._input.put(name, rendered)
        self._estimator.add(rendered)
        self._unsent[name] = SubmittedRow(self._next_submission.label, cache_key, adjustments)
        return None

    def _submit(self) -> Flow[None]:
        if not self._unsent:
            return
        submission, given, rows, failed_in = self._next_submission, self._input, self._unsent, self._failed_in
        submission.total = len(rows)
        if meters := _limited_meters():
            submission.cost = str(self._estimator.estimate().cost() or 0)  # a meter refuses a model with no price
        for meter in meters:
            _check_budget(meter, submission)
        self._start_batch()
        while taken := (yield from self._submissions.submit(submission, given, rows, failed_in)):
            for name, other in taken.items():
                if other.stage == "sending":
                    yield from self._submissions.follow(other)
                if other.id:
                    self._wait_for(other, [name])
                    del rows[name], given.items[name]
                else:  # it was never created
                    failed_in[name] = other.label
            if not rows:
                return
            submission = Submission(len(rows), str(Decimal(submission.cost) * len(rows) / submission.total))
            rows = {name: row._replace(label=submission.label) for name, row in rows.items()}
        self._wait_for(submission, list(rows))

    def _wait_for(self, submission: Submission, names: list[str]) -> None:
        self._waiting.setdefault(submission, []).extend(names)
        for meter in _limited_meters():
            _under_way.setdefault(meter, {})[submission.label] = Decimal(submission.cost)

    def _wait(self) -> Flow[None]:
        """An outage of some minutes does not end a wait of hours."""
        longest, deadline = self._own_options.get("poll_interval", _LONGEST_WAIT), self._methods.plan.deadline
        seconds, failed_polls = _FIRST_WAIT, dict.fromkeys(self._waiting, 0)
        while self._waiting:
            for submission in list(self._waiting):
                try:
                    results = yield from self._submissions.read(submission)
                except LlmError as error:
                    failed_polls[submission] += 1
                    if not error.retryable or deadline.has_passed or failed_polls[submission] > _FAILED_POLLS_IN_A_ROW:
                        error.hint = f"{error.hint} The batch is on record, and the same call goes on with it."
                        self._input_error = self._input_error or error
                        del self._waiting[submission]
                    continue
                failed_polls[submission] = 0
                if results:
                    yield from self._deliver(submission, *results)
            if self._waiting:
                yield sleep(max(0, min(seconds, longest, deadline.seconds_left)))
                seconds = min(2 * seconds, longest)

    def _deliver(self, submission: Submission, outcomes: dict[str, Outcome], failure: LlmError | None) -> Flow[None]:
        for meter in _limited_meters():
            _under_way.get(meter, {}).pop(submission.label, None)
        for name in self._waiting.pop(submission):
            outcome = outcomes.pop(name, None) or (yield from self._stored_meanwhile(name))
            outcome = outcome or failure or never_run("the request was run", None)
            if isinstance(outcome, ChatResponse) and outcome.adjustments:
                try:
                    apply_unsupported_policy(outcome.adjustments, self._plans[0].settings.on_unsupported, self._warned)
                except LlmError as error:
                    outcome = error
            first, *others = self._keys.pop(name)
            yield [(first, outcome), *((key, _unbilled(outcome)) for key in others)]

    def _stored_meanwhile(self, name: str) -> Flow[ChatResponse[Any] | None]:
        """Another process that waited for the same batch may have read and deleted it."""
        row = yield from self._submissions.log.row(name)
        value = row and (yield from self._store.get(row.reply_key))
        return unpack_reply(value, self._plans[0], CallState(history_of("."))) if value else None


def _unbilled(outcome: Outcome) -> Outcome:
    """What a row gets that is equal to an earlier one, so that costs add up."""
    twin = copy.copy(outcome)
    twin.bills = []
    if isinstance(twin, ChatResponse):
        twin.cached = True
    return twin


def _limited_meters() -> list[Meter]:
    return [gate for gate in ACTIVE_GATES.get() if isinstance(gate, Meter) and gate.max_cost is not None]


def _check_budget(meter: Meter, submission: Submission) -> None:
    committed = (meter.cost() or 0) + sum(_under_way.get(meter, {}).values())
    if meter.max_cost is not None and committed + Decimal(submission.cost) > meter.max_cost:
        raise BudgetError(
            f"a batch of {submission.total:,} rows would cost about ${Decimal(submission.cost):.4f}, which with the "
            f"${committed:.4f} that is spent or under way passes the meter's limit of ${meter.max_cost}",
            hint=f"Raise the limit, or lower max_tokens. Without it, a reply counts as {_GUESSED_OUTPUT_TOKENS:,}.",
        )
