"""One chat call for each of many rows, with a bounded number under way."""

from __future__ import annotations

import contextvars
import copy
from collections.abc import AsyncGenerator, Generator, Mapping
from typing import TYPE_CHECKING, Any

from ..runtime.concurrency import Job, Mailbox
from ..runtime.flow import AsyncDriver, Driver, Flow, done
from ..runtime.http.request import ACTIVE_GATES, CapturedGates, Gate, GateAttempt
from ..runtime.limits.rate_limit import RateLimit
from ..translation.history.inputs import read_history
from ..translation.options import CALL_OPTIONS, check_options, is_count
from ..translation.report import CALL_SITE, apply_unsupported_policy, call_site
from ..translation.request.prepare import RenderedRequest, RequestInputs
from ..values.errors import LlmError, malformed
from ..values.json import from_numpy
from ..values.replies import ChatResponse
from .call import ChatCall, FallbackChain
from .operation import CallState
from .operations.chat import Outcome
from .route import Route
from .rows import read_rows

if TYPE_CHECKING:
    from ..translation.option_types import Options

Pair = tuple[Any, Outcome]

_FATAL_ERRORS = {"authentication", "quota", "configuration"}
_POSSIBLY_FATAL_ERRORS = {"not_found", "permission"}
_REFUSALS_BEFORE_ABORT = 20


class _Halted(Exception):
    """Ends a row whose request is no longer wanted."""


class _StopGate(Gate):
    """Keeps the rows that still wait from being sent, since their threads cannot be stopped."""

    is_set = False

    def check_while_waiting(self, attempt: GateAttempt) -> None:
        if self.is_set:
            raise _Halted

    def enter(self, attempt: GateAttempt) -> Flow[None]:
        self.check_while_waiting(attempt)
        return done()

    def leave(self, attempt: GateAttempt) -> None:
        pass


class Map:
    def __init__(self, chain: FallbackChain, requests: object, concurrency: int, given: Mapping[str, Any]) -> None:
        concurrency = from_numpy(concurrency)
        if not (is_count(concurrency) and concurrency):
            raise malformed("concurrency", "a whole number above 0", concurrency)
        self._options = check_options(given, CALL_OPTIONS, "map()")
        _try_options(chain, self._options)
        self._chain = FallbackChain([_paced(route) for route in chain.routes], chain.cooldowns)
        self._rows = read_rows(requests)
        self._started = 0
        self._has_rows = True
        self._concurrency = concurrency
        self._running: dict[Job[ChatResponse[Any]], tuple[int, Any]] = {}  # each with its number and its row's key
        self._ended: Mailbox[Job[ChatResponse[Any]]] = Mailbox()
        self._halt = _StopGate()
        self._captured = CapturedGates()
        self._call_site = call_site()
        self._first_rows_refused = 0
        self._error: BaseException | None = None  # raised once the running rows have been given

    def pairs(self) -> Generator[Pair, None, None]:
        driver = Driver(self._captured.around(self._flow()))
        try:
            while (pairs := driver.advance()) is not None:
                yield from pairs
        finally:
            self._abandon()

    async def apairs(self) -> AsyncGenerator[Pair, None]:
        driver = AsyncDriver(self._captured.around(self._flow()))
        try:
            while (pairs := await driver.advance()) is not None:
                for pair in pairs:
                    yield pair
        finally:
            self._abandon()

    def _flow(self) -> Flow[None]:
        while self._has_rows or self._running:
            if self._has_rows and len(self._running) < self._concurrency:
                yield from self._start_next()
            elif not self._ended.items:
                yield self._ended.arrival()
                if len(self._ended.items) > 1:  # the CPU is busy, and rows that start together share its caches
                    yield self._ended.wait_until_quiet()
            if self._ended.items and (pair := self._take(self._ended.items.popleft())):
                yield [pair]
        if self._error is not None:
            raise self._error

    def _start_next(self) -> Flow[None]:
        """The input is read in the caller's thread, as a database's cursor demands."""
        try:
            key, item = next(self._rows)
        except Exception as error:
            self._has_rows = False
            self._error = None if isinstance(error, StopIteration) else error
            return
        try:
            call = ChatCall(
                self._chain, CallState(read_history(item)), self._options
            )  # now: the input may reuse its list
        except LlmError as error:
            yield [(key, error)]
            return
        job = Job(call.flow(), self._ended.put)
        self._running[job] = self._started, key
        self._started += 1
        context = contextvars.copy_context()
        context.run(ACTIVE_GATES.set, (self._halt, *ACTIVE_GATES.get()))
        context.run(CALL_SITE.set, self._call_site)
        yield job.start(context)

    def _take(self, job: Job[ChatResponse[Any]]) -> Pair | None:
        number, key = self._running.pop(job)
        if job.error is None:
            return key, job.result
        if isinstance(job.error, LlmError) and not self._would_meet_every_row(job.error, number):
            return key, job.error.with_traceback(None)
        self._stop(job.error)
        return None

    def _would_meet_every_row(self, error: LlmError, number: int) -> bool:
        """A fallback's fault meets only the rows that reach it, so every provider's error counts."""
        kinds = {each.error_type for each in (*error.failures, error)}
        if "budget" in kinds or kinds <= _FATAL_ERRORS:
            return True
        if not kinds <= _FATAL_ERRORS | _POSSIBLY_FATAL_ERRORS:
            return False
        self._first_rows_refused += number < _REFUSALS_BEFORE_ABORT
        return self._first_rows_refused == _REFUSALS_BEFORE_ABORT

    def _stop(self, error: BaseException) -> None:
        self._error = self._error or error
        self._has_rows, self._halt.is_set = False, True

    def _abandon(self) -> None:
        self._halt.is_set = True
        for job in self._running:
            job.cancel()


def _paced(route: Route) -> Route:
    if route.settings.rate_limit:
        return route
    paced = copy.copy(route)
    paced.gates = (RateLimit(), *route.gates)
    return paced


def _try_options(chain: FallbackChain, options: Options) -> None:
    """Raise now what would be wrong with any row, such as a `response_format` that is no schema."""
    plan = chain.first.plan(options)
    try:
        rendered = RenderedRequest(
            RequestInputs(read_history("Hello."), plan.options, plan.target, False, chain.providers)
        )
        if plan.settings.on_unsupported == "raise":
            apply_unsupported_policy(rendered.report.adjustments, "raise", set())
    except LlmError as error:
        # The first row looks up a cloud's region or project, and raises if there is none.
        may_be_found = error.error_type == "configuration" and plan.target.host.location.needs_lookup
        if not (may_be_found or (error.falls_back and len(chain.routes) > 1)):
            raise
