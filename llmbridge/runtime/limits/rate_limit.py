"""The queue in which threads and tasks wait for their turn to send."""

from __future__ import annotations

import contextlib
import math
import re
import threading
import time
from collections import Counter, deque
from typing import Any

from ...values.errors import ConfigurationError, QuotaError, RateLimitError, short_repr
from ...values.json import from_numpy
from ...values.usage import Bill, Usage
from ..concurrency import Mailbox, after_fork, blocked_threads
from ..deadline import deadline_passed
from ..flow import Flow
from ..http.request import ACTIVE_GATES, Gate, GateAttempt
from .headers import RequestSize, SentRequest
from .pacer import Pacer

_POLL_SECONDS = 1  # at least, between two looks of one caller
_POLLS_A_SECOND = 100  # by a whole queue, however long
_LONG_BODY = 32_000  # bytes; a shorter body is not searched for media
_MEDIA_BYTES = 4000  # an image costs about as much as this much text, however long its base64 is
_BASE64 = re.compile(rb'[",][A-Za-z0-9+/]{%d,}' % _MEDIA_BYTES)


class _Caller:
    """An attempt that waits for its turn, or has had it."""

    __slots__ = ("blocks", "is_new", "loop_thread", "sent", "size", "wakeup")
    wakeup: Mailbox[None]  # only one that has to wait gets one

    def __init__(self, size: RequestSize, blocks: tuple[int, ...], is_new: bool) -> None:
        self.size = size
        self.is_new = is_new  # its call has met no 429
        self.blocks = blocks  # the threads that stand still while it waits; a task blocks none
        self.loop_thread = None if blocks else threading.get_ident()  # where it runs, if it is a task
        self.sent: SentRequest | None = None  # set when its turn has come


class _Queue(deque[_Caller]):
    """The callers that wait, in order of arrival.

    A sync call that waits may block the thread of an event loop. That loop's tasks can then use no turn and end no
    request, so those that wait are passed over, and those that run do not count against the limit.
    """

    def __init__(self) -> None:
        super().__init__()
        self.blocked_threads: Counter[int | None] = Counter()  # for each, the number of callers that block it

    def join(self, caller: _Caller) -> None:
        self.append(caller)
        self.blocked_threads.update(caller.blocks)

    def leave(self, caller: _Caller) -> None:
        self.remove(caller)
        for thread in caller.blocks:
            self.blocked_threads[thread] -= 1
            if not self.blocked_threads[thread]:
                del self.blocked_threads[thread]

    def first(self) -> _Caller | None:
        for caller in self:
            if not self.blocked_threads[caller.loop_thread]:
                return caller
        return None

    def latest_like(self, first: _Caller) -> _Caller:
        """The latest call for the same model that has met no 429, or else the first."""
        callers = (each for each in reversed(self) if each.is_new and each.size.model == first.size.model)
        return next((each for each in callers if not self.blocked_threads[each.loop_thread]), first)


class RateLimit(Gate):
    """Paces requests, in order of arrival, at the limit that it learns from a provider's headers and 429s.

    Threads, tasks, event loops and clients may share one. A pickled one starts afresh.

    Args:
        requests_per_minute: A ceiling. Requests are spread evenly over the minute.
        tokens_per_minute: A ceiling on input and output tokens together.
        concurrency: A ceiling on the requests that run at once. A stream counts until it ends.
    """

    def __init__(
        self,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        concurrency: int | None = None,
    ) -> None:
        requests_per_minute, tokens_per_minute = from_numpy(requests_per_minute), from_numpy(tokens_per_minute)
        concurrency = from_numpy(concurrency)
        for name, value in (("requests_per_minute", requests_per_minute), ("tokens_per_minute", tokens_per_minute)):
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if value is not None and not (is_number and value > 0):
                raise ConfigurationError(f"{name} must be a number above 0; got {short_repr(value)}")
        if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
            raise ConfigurationError(f"concurrency must be a whole number above 0; got {short_repr(concurrency)}")
        self._ceilings = requests_per_minute, tokens_per_minute, concurrency
        self._start_afresh()
        after_fork(self._start_afresh)  # the child has none of the calls that were running

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()  # the garbage collector may end a stream while the lock is held
        self._pacer = Pacer(*self._ceilings)
        self._queue = _Queue()
        self._callers: dict[GateAttempt, _Caller] = {}  # those that wait and those that run
        self._running: Counter[int | None] = Counter()  # the number of those that run, by their loop's thread

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._ceilings

    def __repr__(self) -> str:
        return "RateLimit(requests_per_minute={}, tokens_per_minute={}, concurrency={})".format(*self._ceilings)

    def seconds_until_turn(self, model: str = "") -> float:
        """An estimate of how long a request for this model would wait if it came now. 0 if it could go at once."""
        with self._lock:
            latest = next(reversed(self._callers.values()), None)  # requests that come together are much alike
            size = latest.size._replace(model=model) if latest else RequestSize(model)
            return self._pacer.seconds_until_turn(time.monotonic(), size, len(self._queue))

    def enter(self, attempt: GateAttempt) -> Flow[None]:
        caller = _Caller(_size_of(attempt), (yield blocked_threads), self not in attempt.notes)
        try:
            with self._lock:
                self._callers[attempt] = caller
                if not self._queue and self._pacer.ready_at(caller.size) <= (now := time.monotonic()):
                    self._send(caller, now)
                    return
                caller.wakeup = Mailbox()
                self._queue.join(caller)
                is_behind = self._queue.first() is not caller
            if is_behind:  # admitting others now would send them in a heap, if this event loop is busy starting calls
                yield caller.wakeup.arrival(attempt.deadline.limit(self._poll_seconds))
            while (seconds := self._seconds_to_wait(caller, attempt)) is not None:
                yield caller.wakeup.arrival(attempt.deadline.limit(seconds))
        except BaseException:
            self.leave(attempt)
            raise

    def leave(self, attempt: GateAttempt) -> None:
        with self._lock:
            caller = self._callers.pop(attempt, None)
            if caller is None:
                return
            if caller.sent is None:
                with contextlib.suppress(ValueError):  # Ctrl-C came before it had joined
                    self._queue.leave(caller)
            else:
                self._running[caller.loop_thread] -= 1
                self._learn(attempt, caller.sent)
            self._admit()
            self._wake_the_first()

    def _seconds_to_wait(self, caller: _Caller, attempt: GateAttempt) -> float | None:
        """None once it is the caller's turn."""
        with self._lock:
            caller.wakeup.items.clear()
            first = self._queue.first()
            seconds = self._admit()
            if self._queue.first() is not first:
                self._wake_the_first()
            if caller.sent is not None:
                return None
            is_first = self._queue.first() is caller
            closed_until = self._pacer.closed_until(caller.size)
        _check_worth_waiting(attempt, closed_until)
        return min(seconds, self._poll_seconds) if is_first else self._poll_seconds

    @property
    def _poll_seconds(self) -> float:
        """The first caller's timer serves the whole queue. The others poll, since its event loop may be blocked."""
        return _POLL_SECONDS + len(self._queue) / _POLLS_A_SECOND

    def _admit(self) -> float:
        """Let in those whose turn has come. Gives the seconds until the next one's."""
        while caller := self._queue.first():
            now = time.monotonic()
            blocked = sum(count for thread, count in self._running.items() if self._queue.blocked_threads[thread])
            if (seconds := self._pacer.ready_at(caller.size, blocked) - now) > 0:
                return seconds
            if self._pacer.has_refusals_in_a_row:  # neighbouring rows may share a fault, which would pass for a limit
                caller = self._queue.latest_like(caller)
            self._queue.leave(caller)
            self._send(caller, now, blocked)
            caller.wakeup.put(None)
        return math.inf

    def _send(self, caller: _Caller, now: float, blocked: int = 0) -> None:
        caller.sent = self._pacer.send(now, caller.size, blocked)
        self._running[caller.loop_thread] += 1

    def _wake_the_first(self) -> None:
        if caller := self._queue.first():
            caller.wakeup.put(None)

    def _learn(self, attempt: GateAttempt, sent: SentRequest) -> None:
        """Tell the pacer how the request ended."""
        error, usage = attempt.error, _counted_usage(attempt.bill)
        if isinstance(error, RateLimitError) and error.retryable:  # else the request is too large for any pace
            earlier = attempt.notes.get(self)
            verdict = self._pacer.refuse(time.monotonic(), sent, attempt.headers, error.retry_after, earlier)
            attempt.notes[self], attempt.is_free_retry = verdict, verdict.is_free_retry
        elif error is None and (attempt.status or attempt.bill):
            self._pacer.answer(time.monotonic(), sent, attempt.headers, usage, attempt.notes.get(self))
        else:
            self._pacer.end(sent, attempt.headers, usage.total_tokens)


def _counted_usage(bill: Bill | None) -> Usage:
    """The tokens that count against the vendor's limits."""
    if bill is None:
        return Usage()
    usage = bill.usage
    if bill.tariff.limits_cache_reads:
        return usage
    return Usage(max(0, usage.input_tokens - usage.cache_read_tokens), usage.output_tokens)


def _check_worth_waiting(attempt: GateAttempt, closed_until: float) -> None:
    for gate in ACTIVE_GATES.get():
        gate.check_while_waiting(attempt)
    if (seconds := closed_until - time.monotonic()) > 0:
        raise QuotaError(
            f"the provider takes no more requests for {math.ceil(seconds):,} s, so this one was not sent",
            retry_after=seconds,
            hint="A limit for the hour or the day is used up. Go on after retry_after seconds, or add fallbacks.",
        )
    if attempt.deadline.has_passed:
        raise deadline_passed("the call's deadline passed while it waited for its turn under the rate limit")


def _size_of(attempt: GateAttempt) -> RequestSize:
    if (estimate := attempt.estimate) is None:
        return RequestSize()
    return RequestSize(estimate.model, _text_size(attempt.request.content), estimate.usage.output_tokens)


def _text_size(content: bytes) -> int:
    if len(content) < _LONG_BODY:
        return len(content)
    text, media = _BASE64.subn(b"", content)
    return len(text) + media * _MEDIA_BYTES
