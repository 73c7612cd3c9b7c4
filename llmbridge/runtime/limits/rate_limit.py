"""The queue in which threads and tasks wait for their turn to send."""

from __future__ import annotations

import contextlib
import math
import re
import threading
import time
from collections import deque
from typing import Any

from ...values.errors import ConfigurationError, QuotaError, RateLimitError, short_repr
from ...values.json import from_numpy
from ...values.usage import Usage
from ..concurrency import Mailbox, after_fork
from ..deadline import deadline_passed
from ..flow import Flow
from ..http.request import ACTIVE_GATES, Gate, GateAttempt
from .pacer import Pacer, RequestSize, SentRequest

_POLL_SECONDS = 1
_POLLS_A_SECOND = 100  # by a whole queue, however long
_LONG_BODY = 32_000  # bytes; a shorter body is not searched for media
_MEDIA_BYTES = 4000  # an image costs about as much as this much text, however long its base64 is
_BASE64 = re.compile(rb'[",][A-Za-z0-9+/]{%d,}' % _MEDIA_BYTES)


class _Caller:
    """An attempt that waits for its turn, or has had it."""

    __slots__ = ("answered", "sent", "size", "wakeup")
    wakeup: Mailbox[None]  # only one that has to wait gets one

    def __init__(self, size: RequestSize, answered: int) -> None:
        self.size = size
        self.answered = answered  # the calls that had got through when it arrived
        self.sent: SentRequest | None = None  # set when its turn has come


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
        self._queue: deque[_Caller] = deque()
        self._inside: dict[GateAttempt, _Caller] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._ceilings

    def __repr__(self) -> str:
        return "RateLimit(requests_per_minute={}, tokens_per_minute={}, concurrency={})".format(*self._ceilings)

    def enter(self, attempt: GateAttempt) -> Flow[None]:
        caller = _Caller(_size_of(attempt), self._pacer.answered)
        try:
            with self._lock:
                self._inside[attempt] = caller
                if not self._queue and self._pacer.ready_at(caller.size) <= (now := time.monotonic()):
                    caller.sent = self._pacer.send(now, caller.size)
                    return
                caller.wakeup = Mailbox()
                self._queue.append(caller)
                is_behind = len(self._queue) > 1
            if is_behind:  # admitting others now would send them in a heap, if this event loop is busy starting calls
                yield caller.wakeup.arrival(attempt.deadline.limit(self._poll_seconds))
            while (seconds := self._seconds_to_wait(caller, attempt)) is not None:
                yield caller.wakeup.arrival(attempt.deadline.limit(seconds))
        except BaseException:
            self.leave(attempt)
            raise

    def leave(self, attempt: GateAttempt) -> None:
        with self._lock:
            caller = self._inside.pop(attempt, None)
            if caller is None:
                return
            if caller.sent is None:
                with contextlib.suppress(ValueError):  # Ctrl-C came before it had joined
                    self._queue.remove(caller)
            else:
                attempt.is_free_retry = isinstance(attempt.error, RateLimitError) and self._others_get_through(caller)
                self._learn(attempt, caller.sent)
            self._admit()
            self._wake_the_first()

    def _others_get_through(self, caller: _Caller) -> bool:
        pacer = self._pacer
        return pacer.is_answering or pacer.running > 1 or pacer.answered > caller.answered

    def _seconds_to_wait(self, caller: _Caller, attempt: GateAttempt) -> float | None:
        """None once it is the caller's turn."""
        with self._lock:
            caller.wakeup.items.clear()
            first = self._queue[0] if self._queue else None
            seconds = self._admit()
            if self._queue and self._queue[0] is not first:
                self._wake_the_first()
            if caller.sent is not None:
                return None
            is_first = self._queue[0] is caller
            closed_until = self._pacer.closed_until(caller.size)
        _check_worth_waiting(attempt, closed_until)
        return min(seconds, self._poll_seconds) if is_first else self._poll_seconds

    @property
    def _poll_seconds(self) -> float:
        """The first in the queue keeps the time for all. The others look now and then, as its loop may be blocked."""
        return _POLL_SECONDS + len(self._queue) / _POLLS_A_SECOND

    def _admit(self) -> float:
        """Let in those whose turn has come. Gives the seconds until the next one's."""
        while self._queue:
            now, caller = time.monotonic(), self._queue[0]
            if (seconds := self._pacer.ready_at(caller.size) - now) > 0:
                return seconds
            self._queue.popleft()
            caller.sent = self._pacer.send(now, caller.size)
            caller.wakeup.put(None)
        return math.inf

    def _wake_the_first(self) -> None:
        if self._queue:
            self._queue[0].wakeup.put(None)

    def _learn(self, attempt: GateAttempt, sent: SentRequest) -> None:
        error, usage = attempt.error, attempt.bill.usage if attempt.bill else Usage()
        if isinstance(error, RateLimitError):
            self._pacer.refuse(time.monotonic(), sent, attempt.headers, error.retry_after)
        elif error is None and (attempt.status or attempt.bill):
            self._pacer.answer(sent, attempt.headers, usage)
        else:
            self._pacer.end(sent, attempt.headers, usage.total_tokens)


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
    if (quote := attempt.quote) is None:
        return RequestSize()
    return RequestSize(quote.model, _text_size(attempt.request.content), quote.usage.output_tokens)


def _text_size(content: bytes) -> int:
    if len(content) < _LONG_BODY:
        return len(content)
    text, media = _BASE64.subn(b"", content)
    return len(text) + media * _MEDIA_BYTES
