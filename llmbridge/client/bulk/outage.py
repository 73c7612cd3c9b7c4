"""Tells a provider's outage from calls that fail alone, and holds the failed calls of `map` and `embed` meanwhile.

A call that ends in a retryable error is held until a later request is answered, or until nothing else runs. If two
held calls have failed with no later request answered, they have met an outage: single probes go out, and once one is
answered, the held calls are made again. Otherwise their errors stand.

"Later" is told without a clock: requests and failures draw their numbers from one counter, in `Traffic`.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from ...runtime.deadline import Deadline, deadline_passed
from ...runtime.flow import Flow, sleep
from ...runtime.http.request import Gate, GateAttempt
from ...runtime.retry import blames_the_model
from ...values.errors import LlmError

K = TypeVar("K")
T = TypeVar("T")

LONGEST_OUTAGE = 600.0  # seconds
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0  # seconds between two probes
_CALLS_IN_AN_OUTAGE = 2
_POLL_SECONDS = 0.05  # between two looks for a free slot
_OWN_FAULTS = ("invalid_request", "context_length", "content_filter", "invalid_output")


class Halted(Exception):
    """Ends a call whose request is no longer wanted."""


class Traffic:
    """The order of one pool's requests, and whether more may go. Its calls write here from their own threads."""

    def __init__(self, concurrency: int, on_limited: Callable[[], object]) -> None:
        self.slots = threading.Semaphore(concurrency)  # a call has one while its request is under way
        self.limited: set[object] = set()  # the calls whose latest request met a 429, and that have sent none since
        self.on_limited = on_limited
        self.numbers = itertools.count(1)
        self.newest_answered = 0
        self.is_halted = False  # calls that still wait are not sent, since their threads cannot be stopped


class PooledCall(Gate, Generic[K, T]):
    """One call of a pool, which can be made again. It is also the gate that sees the call's requests."""

    error: LlmError  # while it is held or limited
    failing_since = 0.0  # the time of the failure of `first_failed`

    # Numbers from the traffic's counter.
    last_sent = 0  # its latest request
    first_failed = 0  # the first request of its latest run of failures of one type
    failure_seen = 0  # drawn when its latest failure came back, so any request with a higher one was sent after that

    forbids_retry = False  # the server said not to retry
    is_evidence = False  # of an outage: the provider had answered before, and has answered nothing since
    was_resumed = False  # it was made again after an outage
    _follows_an_answer = False  # the provider had answered some request when the call began
    _error_type: str | None = None  # of its latest failure since it began

    def __init__(self, key: K, number: int, begin: Callable[[], Flow[T]], deadline: Deadline, traffic: Traffic) -> None:
        self.key, self.number, self.begin, self.deadline = key, number, begin, deadline
        self._traffic = traffic
        self.sending: dict[GateAttempt, bool] = {}  # with whether each has a slot, as a validator's own call needs none

    def check_while_waiting(self, attempt: GateAttempt) -> None:
        if self._traffic.is_halted:
            raise Halted

    def enter(self, attempt: GateAttempt) -> Flow[None]:
        self.check_while_waiting(attempt)
        self._traffic.limited.discard(self)
        needs_slot = not self.sending
        while needs_slot and not self._traffic.slots.acquire(blocking=False):  # another call took it during a wait
            yield sleep(_POLL_SECONDS)
            self.check_while_waiting(attempt)
            if attempt.deadline.has_passed:
                raise deadline_passed("the call's deadline passed while it waited for another to end")
        self.sending[attempt] = needs_slot
        self.last_sent = next(self._traffic.numbers)
        if self._error_type is None:
            self.first_failed = self.last_sent
            self._follows_an_answer = self._traffic.newest_answered > 0

    def leave(self, attempt: GateAttempt) -> None:
        if self.sending.pop(attempt):
            self._traffic.slots.release()
        if (error := attempt.error) is None:
            if (attempt.status or attempt.bill) and self.last_sent > self._traffic.newest_answered:
                self._traffic.newest_answered = self.last_sent
        elif error.retryable:
            self.forbids_retry = attempt.headers.get("x-should-retry") == "false"
            self.failure_seen = next(self._traffic.numbers)
            if self._error_type != error.error_type:  # an early 429 is no part of an outage
                self._error_type, self.first_failed = error.error_type, self.last_sent
                self.failing_since = time.monotonic()
            if error.error_type == "rate_limit":
                self.error = error
                self._traffic.limited.add(self)
                self._traffic.on_limited()

    @property
    def is_unanswered(self) -> bool:
        """Whether it fails, and the provider, which had answered, has answered no request since it began to."""
        return self._follows_an_answer and 0 < self._traffic.newest_answered < self.first_failed < self.failure_seen

    def note_error(self, error: LlmError) -> None:
        """A call that fails again after an outage is no evidence of another, or two bad rows would never end."""
        is_overtaken = self._traffic.newest_answered > self.first_failed
        self.is_evidence = self._follows_an_answer and not (is_overtaken or self.was_resumed)
        self.error, self._error_type, self.failure_seen = error, None, max(self.failure_seen, self.last_sent)


class Outage(Generic[K, T]):
    """The failed calls whose cause is not yet known, and when to probe. It is told the time, and never waits."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self.held: deque[PooledCall[K, T]] = deque()
        self.resumed: deque[PooledCall[K, T]] = deque()  # to be made again
        self.failed: deque[PooledCall[K, T]] = deque()  # their errors stand
        self.began_at: float | None = None  # None while there is no outage
        self._first_held_at = 0.0
        self._pause = self._all_pauses = 0.0  # seconds
        self._last_failure_seen = 0  # the highest `failure_seen` of a held call
        self._ending_answer = 0  # the request whose answer ended the last outage

    def hold(self, now: float, call: PooledCall[K, T], error: LlmError) -> bool:
        """Whether the error may be an outage's, so that the call is kept."""
        may_pass = any(each.retryable for each in (*error.failures, error)) and error.error_type not in _OWN_FAULTS
        if not may_pass or blames_the_model(error) or call.forbids_retry:
            return False
        if not (call.last_sent and self._traffic.newest_answered):  # it sent nothing, or the provider never answered
            return False
        call.note_error(error)
        if not self.held and self.began_at is None:
            self._first_held_at = now
        self.held.append(call)
        self._last_failure_seen = max(self._last_failure_seen, call.failure_seen)
        return True

    def resolve(self) -> None:
        """Decide on the held calls that a later answer has overtaken, or whose deadline has passed."""
        answered = self._traffic.newest_answered
        late = [call for call in self.held if call.deadline.has_passed]
        overtaken = [call for call in self.held if call.failure_seen < answered and not call.deadline.has_passed]
        has_ended = self.began_at is not None and answered > self._last_failure_seen
        if has_ended or _show_an_outage(overtaken):
            self._ending_answer = answered
        for call in overtaken:
            if has_ended or (call.last_sent < self._ending_answer and not call.was_resumed):
                call.was_resumed = True
                self.resumed.append(call)
            else:
                self.failed.append(call)
        if has_ended:
            self.began_at, self._pause, self._all_pauses = None, 0.0, 0.0
        if late or overtaken:
            self.failed += late
            gone = {*late, *overtaken}
            self.held = deque(call for call in self.held if call not in gone)

    def confirm(self) -> bool:
        """Whether there is an outage, now that nothing runs."""
        unanswered = (call for call in self.held if call.first_failed > self._traffic.newest_answered)
        if self.began_at is None and _show_an_outage(unanswered):
            self.began_at = self._first_held_at
        return self.began_at is not None

    def has_outlasted(self, now: float, limited: list[PooledCall[K, T]]) -> bool:
        """Whether 429s have gone on for too long. A limiter spaces their retries, so the calls may not yet be held."""
        starts = [call.failing_since for call in (*self.held, *limited) if call.is_unanswered and not call.was_resumed]
        if len(starts) < _CALLS_IN_AN_OUTAGE or now - min(starts) < LONGEST_OUTAGE:
            return False
        self.began_at = min(starts)
        return True

    def release(self) -> None:
        """Nothing more will be learned, so the errors of the held calls stand."""
        self.failed += self.held
        self.held.clear()

    def next_pause(self, now: float) -> float | None:
        """The seconds before the next probe, or None once the outage has lasted too long."""
        assert self.began_at is not None
        left = LONGEST_OUTAGE - max(now - self.began_at, self._all_pauses)
        if left <= 0:
            return None
        self._pause = min(2 * self._pause or _FIRST_PAUSE, _LONGEST_PAUSE)
        seconds = min(max(self._pause, self.held[-1].error.retry_after or 0), left)
        if (to_a_deadline := self.seconds_to_a_deadline()) is not None:
            seconds = min(seconds, to_a_deadline)
        self._all_pauses += seconds
        return seconds

    def seconds_to_a_deadline(self) -> float | None:
        return min((max(0, call.deadline.seconds_left) for call in self.held if call.deadline.is_set), default=None)


def _show_an_outage(calls: Iterable[PooledCall[K, T]]) -> bool:
    return sum(call.is_evidence for call in calls) >= _CALLS_IN_AN_OUTAGE
