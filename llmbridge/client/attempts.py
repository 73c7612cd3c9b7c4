"""The one retry loop. It runs any operation at one provider."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable
from typing import Generic

from ..runtime.auth.base import Auth
from ..runtime.deadline import Deadline, deadline_passed
from ..runtime.flow import Flow, sleep
from ..runtime.http.request import ACTIVE_GATES, Gate, GateAttempt, HttpRequest
from ..runtime.retry import Retries, may_retry
from ..translation.reply.body import BodyReader
from ..values.errors import APIConnectionError, AuthenticationError, LlmError, ServerError
from ..values.headers import scrub, wait_in_headers, wait_until_reset
from .operation import Operation, RequestUploader, Revision, T
from .route import Route

logger = logging.getLogger("llmbridge")
_CREDENTIAL_OUTAGES = (APIConnectionError, ServerError)  # their source may answer the next time


def run_operation(route: Route, operation: Operation[T]) -> Flow[T]:
    """The operation's result, or its error raised."""
    outcome = yield from Attempts(route, operation).flow()
    if isinstance(outcome, LlmError):
        raise outcome
    return outcome


class Attempts(Generic[T]):
    """The attempts of one operation at one route: it sends, revises and retries until there is an outcome.

    The provider's failure is returned and not raised, which tells it from an LlmError in a caller's callback.
    """

    _gate_attempt: GateAttempt | None = None  # of the latest attempt, if there are gates
    _refused: tuple[HttpRequest, LlmError] | None = None  # the request that is being amended, and its error
    _next_auth: Auth | None = None  # signs the one attempt after a renewal or an upload

    has_alternatives: Callable[[], object] | None = None  # whether another replica could take over from an upload
    is_spent = False  # the operation raised, so the flow may not be run again
    is_refusal_final = False  # the operation has blamed its own request for the error

    def __init__(self, route: Route, operation: Operation[T], leaves_retries: bool = False) -> None:
        """With `leaves_retries`, the flow ends where it would retry, and the caller may run it again."""
        self._leaves_retries = leaves_retries
        self._route = route
        self.operation = operation
        self._deadline = operation.plan.deadline
        self._request: HttpRequest | None = None  # of the latest attempt, as is the reader
        self._reader: BodyReader | None = None
        self._started = 0.0
        self._retries = Retries(route.settings.max_retries)
        self._has_renewed = False

    def flow(self) -> Flow[T | LlmError]:
        operation = self.operation
        while True:
            self._request = self._reader = None
            try:
                outcome = yield from self._attempt()
            except LlmError as error:  # nothing was sent
                self.is_spent = True
                return self._completed(error)
            was_sent = self._reader is not None
            if was_sent:
                yield from operation.after_attempt(outcome, time.monotonic() - self._started)
            if isinstance(outcome, LlmError) and (operation.has_delivered or self._deadline.has_passed):
                return outcome
            try:
                if was_sent and (revision := operation.revise(outcome)):
                    if not self._may_revise(revision, outcome):
                        return outcome
                elif not isinstance(outcome, LlmError) or not (yield from self._recover(outcome)):
                    return outcome
            except LlmError as error:  # one that names its provider is an earlier attempt's, and is complete
                self.is_spent, self.is_refusal_final = True, error is outcome
                return error if error.provider else self._completed(error)

    def secrets(self) -> list[str]:
        """Those of the latest request."""
        return self.operation.plan.secrets(self._request)

    def _may_revise(self, revision: Revision, outcome: T | LlmError) -> bool:
        """Only amendments after an error are counted, since `output_retries` bounds those after a reply."""
        if revision == "continued":
            self._retries.record_progress()
        elif isinstance(outcome, LlmError) and self._request:
            self._retries.record_amendment()
            self._refused = self._request, outcome
        return self._retries.may_amend

    def _attempt(self) -> Flow[T | LlmError]:
        route, operation = self._route, self.operation
        if route.store and route.store.is_offline:
            raise route.store.offline_error()
        if operation.plan.target.host.location.needs_lookup:
            try:
                yield from route.locate(operation.plan)
            except _CREDENTIAL_OUTAGES as error:
                return self._completed(error)
        yield from operation.before_attempt()
        request = self._request = operation.request()
        if (uploader := operation.uploader) and uploader.has_large_parts():
            if failure := (yield from self._upload(uploader, request)):
                return self._completed(failure)
            request = self._request = operation.request()
        if refused := self._refused:
            self._refused = None
            if (request.content, request.url.path) == (refused[0].content, refused[0].url.path):
                raise refused[1]  # the amendment changed nothing, so the refusal stands
        gates = route.gates + ACTIVE_GATES.get()
        return (yield from self._send_through(gates, request) if gates else self._send(request))

    def _upload(self, uploader: RequestUploader, request: HttpRequest) -> Flow[LlmError | None]:
        """The error that ends this attempt, if there is one. After most failures, the bytes go inline instead."""
        for gate in ACTIVE_GATES.get():  # nothing is uploaded for a request that a spent budget refuses
            gate.check_while_waiting(GateAttempt(request, self.operation.estimate_bill(), self._deadline))
        can_fail_over = bool(self._route.settings.max_retries and self.has_alternatives and self.has_alternatives())
        try:
            self._next_auth = yield from uploader.upload(request, self._next_auth or self._route.auth, can_fail_over)
        except LlmError as error:
            if not (isinstance(error, _CREDENTIAL_OUTAGES) or (can_fail_over and error.retryable)):
                raise
            self.has_alternatives = None  # the next try here has its retries, and then the bytes go inline
            return error
        return None

    def _send(self, request: HttpRequest) -> Flow[T | LlmError]:
        auth, self._next_auth = self._next_auth or self._route.auth, None
        try:
            yield from auth.sign(request, self._deadline)
        except _CREDENTIAL_OUTAGES as error:
            return self._completed(error)
        self._started = time.monotonic()
        reader = self._reader = self.operation.reader()
        try:
            return (yield from self._route.sender.send(self.operation, request, reader))
        except LlmError as error:
            reader.attach_partial(error)
            return self._completed(error)

    def _send_through(self, gates: Iterable[Gate], request: HttpRequest) -> Flow[T | LlmError]:
        attempt = GateAttempt(request, self.operation.estimate_bill(), self._deadline, self._gate_attempt)
        self._gate_attempt = attempt
        outcome: T | LlmError | None = None
        entered: list[Gate] = []
        try:
            for gate in dict.fromkeys(gates):
                yield from gate.enter(attempt)
                entered.append(gate)
            outcome = yield from self._send(request)
            return outcome
        finally:
            try:
                if (reader := self._reader) is not None:
                    attempt.status, attempt.headers = reader.status, reader.headers
                    attempt.error = outcome if isinstance(outcome, LlmError) else None
                    attempt.bill = self.operation.bill(reader, outcome)
            finally:
                _leave(entered, attempt)

    def _recover(self, error: LlmError) -> Flow[bool]:
        """Get ready to send the same request again, or say that it is no use."""
        if isinstance(error, AuthenticationError) and self._request and not self._has_renewed:
            self._has_renewed = True
            self._next_auth = yield from self._route.auth.renew(self._request, self._deadline)
            if self._next_auth:
                return True
        if self._leaves_retries:
            return False
        self._retries.record(self.is_free_retry)
        if self._retries.is_exhausted or not self.may_retry(error):
            return False
        self._reader = None  # an error of the wait is ours, and has no response
        yield from wait_to_retry(error, self._retries.next_wait(error), self._deadline)
        return True

    @property
    def is_free_retry(self) -> bool:
        """Whether a gate took the blame for the latest failure."""
        return self._gate_attempt is not None and self._gate_attempt.is_free_retry

    def may_retry(self, error: LlmError) -> bool:
        return self.operation.is_repeatable and may_retry(error, self._reader.headers if self._reader else {})

    def _completed(self, error: LlmError) -> LlmError:
        """The error with who raised it and how long to wait, and with no secret left in it."""
        target, reader = self.operation.plan.target, self._reader
        error.provider = error.provider or target.provider.name
        error.model = error.model or target.model
        if reader is not None and reader.status is not None:
            error.status_code = error.status_code or reader.status
            error.request_id = reader.request_id or error.request_id
            if (stated := wait_in_headers(reader.headers)) is not None:
                error.retry_after = stated
            elif error.retry_after is None and reader.status == 429:  # a reset may be later than the wait in its words
                error.retry_after = wait_until_reset(reader.headers)
        if error.status_code in (401, 403) and self._request and self._request.refusal_hint:
            error.hint = self._request.refusal_hint
            vars(error)["__notes__"] = [error.hint]  # for a traceback, as the server cannot name this cause
        _scrub(error, self.secrets())
        return error.with_traceback(None)


def _leave(gates: list[Gate], attempt: GateAttempt) -> None:
    """The last first, and each even if another raises. An ExitStack would cost a hundredth of the call."""
    if gates:
        try:
            gates.pop().leave(attempt)
        finally:
            _leave(gates, attempt)


def _scrub(error: LlmError, secrets: list[str]) -> None:
    for name in ("message", "body", "code", "param", "request_id"):
        setattr(error, name, scrub(getattr(error, name), secrets))
    if error.partial is not None:
        error.partial.raw = scrub(error.partial.raw, secrets)
    error.args = (error.message,)
    error.__context__ = None


def wait_to_retry(cause: LlmError, seconds: float, deadline: Deadline) -> Flow[None]:
    if seconds >= deadline.seconds_left:
        raise _no_time_to_wait(cause, seconds)
    logger.info("retrying in %.1f s after %r", seconds, str(cause))
    yield sleep(seconds)


def _no_time_to_wait(cause: LlmError, seconds: float) -> LlmError:
    error = deadline_passed(
        f"the deadline would pass in the {seconds:.1f} s before the next try, after: {cause.message}"
    )
    error.retry_after = cause.retry_after
    error.failures = [cause]
    return error
