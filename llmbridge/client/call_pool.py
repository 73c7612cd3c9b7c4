"""Calls that run side by side, for `map` and `embed`: how many, how they are paced, and what stops them all."""

from __future__ import annotations

import contextvars
import copy
from typing import Generic, TypeVar

from ..runtime.concurrency import Job, Mailbox, Threads
from ..runtime.flow import Flow, Wait, done
from ..runtime.http.request import ACTIVE_GATES, Gate, GateAttempt
from ..runtime.limits.rate_limit import RateLimit
from ..translation.options import is_count
from ..translation.report import CALL_SITE, call_site
from ..values.errors import LlmError, malformed
from ..values.json import from_numpy
from .route import Route

K = TypeVar("K")
T = TypeVar("T")

_FATAL_ERRORS = {"authentication", "quota", "configuration"}
_POSSIBLY_FATAL_ERRORS = {"not_found", "permission"}
_REFUSALS_BEFORE_ABORT = 20


class _Halted(Exception):
    """Ends a call whose request is no longer wanted."""


class _StopGate(Gate):
    """Keeps the calls that still wait from being sent, since their threads cannot be stopped."""

    is_set = False

    def check_while_waiting(self, attempt: GateAttempt) -> None:
        if self.is_set:
            raise _Halted

    def enter(self, attempt: GateAttempt) -> Flow[None]:
        self.check_while_waiting(attempt)
        return done()

    def leave(self, attempt: GateAttempt) -> None:
        pass


class CallPool(Generic[K, T]):
    """A bounded number of calls under way, each in a thread or a task, and each known by its caller's key.

    An error that every call would meet stops the pool. It is kept in `error`, and the running calls may still end.
    """

    def __init__(self, concurrency: int) -> None:
        concurrency = from_numpy(concurrency)
        if not (is_count(concurrency) and concurrency):
            raise malformed("concurrency", "a whole number above 0", concurrency)
        self.concurrency = concurrency
        self.error: BaseException | None = None
        self._started = 0
        self._running: dict[Job[T], tuple[int, K]] = {}  # each with its number and its key
        self._ended: Mailbox[Job[T]] = Mailbox()
        self._threads = Threads()
        self._halt = _StopGate()
        self._call_site = call_site()
        self._first_calls_refused = 0

    @property
    def is_idle(self) -> bool:
        return not self._running

    @property
    def has_room(self) -> bool:
        return len(self._running) < self.concurrency and self.error is None

    def start(self, key: K, flow: Flow[T], may_block: bool = False) -> Wait:
        """With `may_block`, a sync caller runs the call to its end in its own thread."""
        job = Job(flow, self._ended.put)
        self._running[job] = self._started, key
        self._started += 1
        context = contextvars.copy_context()
        context.run(ACTIVE_GATES.set, (self._halt, *ACTIVE_GATES.get()))
        context.run(CALL_SITE.set, self._call_site)
        return job.start(context, may_block, self._threads)

    def wait(self) -> Flow[None]:
        """Until a call has ended. It may end early, and `take` then gives nothing."""
        if not self._ended.items:
            yield self._ended.arrival()
            if len(self._ended.items) > 1:  # the CPU is busy, and calls that start together share its caches
                yield self._ended.wait_until_quiet()

    def take(self) -> tuple[K, T | LlmError] | None:
        """The key and the outcome of the next call that has ended, unless its error stops the pool."""
        if not self._ended.items:
            return None
        job = self._ended.items.popleft()
        number, key = self._running.pop(job)
        if job.error is None:
            return key, job.result
        if isinstance(job.error, LlmError) and not self._would_meet_every_call(job.error, number):
            return key, job.error.with_traceback(None)
        self.stop(job.error)
        return None

    def _would_meet_every_call(self, error: LlmError, number: int) -> bool:
        """A fallback's fault meets only the calls that reach it, so every provider's error counts."""
        kinds = {each.error_type for each in (*error.failures, error)}
        if "budget" in kinds or kinds <= _FATAL_ERRORS:
            return True
        if not kinds <= _FATAL_ERRORS | _POSSIBLY_FATAL_ERRORS:
            return False
        self._first_calls_refused += number < _REFUSALS_BEFORE_ABORT
        return self._first_calls_refused == _REFUSALS_BEFORE_ABORT

    def stop(self, error: BaseException) -> None:
        """Send no further request. The first error is the one that is kept."""
        self.error = self.error or error
        self._halt.is_set = True

    def abandon(self) -> None:
        """The caller has left, so the running calls are not waited for."""
        self._halt.is_set = True
        self._threads.close()
        for job in self._running:
            job.cancel()


def paced(route: Route) -> Route:
    """The route with a limiter that learns the provider's pace, unless it has the caller's own."""
    if route.settings.rate_limit:
        return route
    twin = copy.copy(route)
    twin.gates = (RateLimit(), *route.gates)
    return twin
