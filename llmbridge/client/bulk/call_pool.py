"""Calls that run side by side, for `map` and `embed`: how many, how they are paced, and what stops them all."""

from __future__ import annotations

import contextvars
import copy
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from ...runtime.concurrency import Job, Mailbox, Threads
from ...runtime.deadline import Deadline
from ...runtime.flow import Flow, Wait, sleep
from ...runtime.http.request import ACTIVE_GATES
from ...runtime.limits.rate_limit import RateLimit
from ...translation.options import is_count
from ...translation.report import CALL_SITE, call_site
from ...values.errors import LlmError, malformed, reword
from ...values.json import from_numpy
from ..route import Route
from .outage import LONGEST_OUTAGE, Outage, PooledCall, Traffic

logger = logging.getLogger("llmbridge")
K = TypeVar("K")
T = TypeVar("T")

# Errors that stop the pool: the first kinds at once, and the others if all of the first calls meet them.
_FATAL_ERRORS = {"authentication", "quota", "configuration"}
_POSSIBLY_FATAL_ERRORS = {"not_found", "permission"}
_REFUSALS_BEFORE_ABORT = 20
_ROOM_FOR_HELD = 8  # at least, so that a few bad rows together are no endless outage at a concurrency of 1
_ROOM_FOR_LIMITED = 64  # at least, for calls that wait after a 429 while others run


class CallPool(Generic[K, T]):
    """A bounded number of calls under way, each in a thread or a task, and each known by its caller's key.

    An error that every call would meet stops the pool. It is kept in `error`, and the running calls may still end.
    """

    def __init__(self, concurrency: int) -> None:
        concurrency = from_numpy(concurrency)
        if not (is_count(concurrency) and concurrency):
            raise malformed("concurrency", "a whole number above 0", concurrency)
        self.concurrency: int = concurrency
        self.error: BaseException | None = None
        self._started = 0
        self._running: dict[Job[T], PooledCall[K, T]] = {}
        self._ended: Mailbox[Job[T] | None] = Mailbox()  # None when a call has met a 429
        self._threads = Threads()
        self._traffic = Traffic(concurrency, partial(self._ended.put, None))
        self._outage: Outage[K, T] = Outage(self._traffic)
        self._is_probe_due = False
        self._call_site = call_site()
        self._first_calls_refused = 0

    @property
    def is_idle(self) -> bool:
        outage = self._outage
        return not (self._running or outage.failed or (self.error is None and (outage.held or outage.resumed)))

    @property
    def has_room(self) -> bool:
        """Whether a new call may start. Held calls count as running.

        In an outage a new call is the best probe, since the held ones may be at fault themselves.
        """
        outage = self._outage
        if self.error or outage.resumed or outage.failed:
            return False
        if outage.began_at is None and len(self._running) + len(outage.held) < self._most_running:
            return True
        if self._running:
            return False
        if outage.held and outage.confirm():
            return self._is_probe_due and len(outage.held) < max(2 * self.concurrency, _ROOM_FOR_HELD)
        return True

    @property
    def _most_running(self) -> int:
        """A call that waits after a 429 does not count, so that a row that is always refused holds up no other."""
        return self.concurrency + min(len(self._traffic.limited), max(self.concurrency, _ROOM_FOR_LIMITED))

    def start(self, key: K, begin: Callable[[], Flow[T]], deadline: Deadline, may_block: bool = False) -> Wait:
        """`begin` gives the call's flow, anew after an outage. With `may_block`, a sync caller runs it itself."""
        self._started += 1
        return self._run(PooledCall(key, self._started - 1, begin, deadline, self._traffic), may_block)

    def _run(self, call: PooledCall[K, T], may_block: bool = False) -> Wait:
        job = Job(call.begin(), self._ended.put)
        self._running[job] = call
        self._is_probe_due = False
        context = contextvars.copy_context()
        context.run(ACTIVE_GATES.set, (call, *ACTIVE_GATES.get()))
        context.run(CALL_SITE.set, self._call_site)
        return job.start(context, may_block, self._threads)

    def wait(self) -> Flow[None]:
        """Until a call has ended. It may end early, and `take` then gives nothing."""
        outage = self._outage
        while outage.resumed and len(self._running) < self._most_running and self.error is None:
            yield self._run(outage.resumed.popleft())
        if self._ended.items or outage.failed:
            return
        if self._running:
            yield self._ended.arrival(outage.seconds_to_a_deadline() if outage.held else None)
            if len(self._ended.items) > 1:  # the CPU is busy, and calls that start together share its caches
                yield self._ended.wait_until_quiet()
        elif outage.held:
            yield from self._probe()

    def _probe(self) -> Flow[None]:
        """Nothing runs, and the caller has no new call to start, or no room for one."""
        outage = self._outage
        if not outage.confirm():
            outage.release()
        elif self._is_probe_due:
            yield self._run(outage.held.popleft())
        elif (seconds := outage.next_pause(time.monotonic())) is None:
            self._give_up(outage.held[-1].error)
        else:
            logger.warning("every request fails; trying again in %.0f s after %r", seconds, str(outage.held[-1].error))
            yield sleep(seconds)
            self._is_probe_due = True

    def _give_up(self, error: LlmError) -> None:
        reword(error, f"the provider has answered nothing for {LONGEST_OUTAGE / 60:.0f} minutes: {error.message}")
        self.stop(error)

    def take(self) -> tuple[K, T | LlmError] | None:
        """The key and the outcome of the next call that has ended, unless it is held or its error stops the pool."""
        outage = self._outage
        if outage.held or outage.began_at is not None:
            outage.resolve()
        if outage.failed:
            call = outage.failed.popleft()
            return call.key, call.error
        if (job := self._next_ended()) is None:
            return None
        call = self._running.pop(job)
        self._traffic.limited.discard(call)
        if job.error is None:
            return call.key, job.result
        if not isinstance(job.error, LlmError) or self._would_meet_every_call(job.error, call.number):
            self.stop(job.error)
            return None
        error = job.error.with_traceback(None)
        if (self.error is None or outage.began_at is not None) and outage.hold(time.monotonic(), call, error):
            outage.resolve()
            return None
        return call.key, error

    def _next_ended(self) -> Job[T] | None:
        while self._ended.items:
            if job := self._ended.items.popleft():
                return job
            limited = [call for call in self._running.values() if call in self._traffic.limited]
            is_quiet = limited and self.error is None and not any(call.sending for call in self._running.values())
            if is_quiet and self._outage.has_outlasted(time.monotonic(), limited):
                self._give_up(copy.copy(limited[-1].error))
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
        self._traffic.is_halted = True
        if self._outage.began_at is None:
            self._outage.release()

    def abandon(self) -> None:
        """The caller has left, so the running calls are not waited for."""
        self._traffic.is_halted = True
        self._threads.close()
        for job in self._running:
            job.cancel()


def paced(route: Route) -> Route:
    """The route with a limiter that learns the provider's pace, unless it has the caller's own, or its replicas'."""
    if route.settings.rate_limit or route.replicas:
        return route
    twin = copy.copy(route)
    twin.gates = (RateLimit(), *route.gates)
    return twin
