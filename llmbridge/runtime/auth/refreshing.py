"""Credentials that are fetched and that expire, with one fetch for all the calls that may share it."""

from __future__ import annotations

import contextvars
import copy
import inspect
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import httpx

from ...values.errors import APIConnectionError, APITimeoutError, AuthenticationError, ConfigurationError, LlmError
from ...values.headers import clean_key, scrub
from ..concurrency import Mailbox, after_fork, start_thread, wait_by_deadline
from ..deadline import Deadline, deadline_passed
from ..flow import Flow, Wait
from ..http.request import HttpRequest
from .base import Auth

logger = logging.getLogger("llmbridge")

# The credential libraries' own names, on an exception's class or on one of its bases.
_NOT_SET_UP = {
    *("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "ConfigParseError", "InvalidConfigError"),
    *("MissingDependencyException", "NoRegionError", "DefaultCredentialsError", "CredentialUnavailableError"),
}
_UNREACHABLE = {"ConnectionError", "HTTPClientError", "TransportError", "ServiceRequestError", "ServiceResponseError"}

Waiters = list[Mailbox[Any]]  # the calls that wait for one fetch


class Credential:
    """What one fetch gave. Two are the same if their secrets are."""

    def __init__(self, secrets: Sequence[str], is_fresh: Callable[[], bool]) -> None:
        self.secrets = secrets
        self.is_fresh = is_fresh  # it never blocks

    def is_on(self, request: HttpRequest) -> bool:
        return set(self.secrets) <= set(request.secrets)


C = TypeVar("C", bound=Credential)
T = TypeVar("T")


class RefreshingAuth(Auth, ABC, Generic[C]):
    """A cloud's credentials, fetched once for all calls. `given` is the caller's, or None for the default chain."""

    remedy: str  # what to do when no credentials can be had

    def __init__(self, given: Any) -> None:
        self._given = given
        self._fetches = SingleFlight(self._read, self._explain)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._given,)  # what was fetched is in no pickle

    @abstractmethod
    def _fetch(self, is_rejected: bool) -> Any:
        """Ask the source. It may block, or give an awaitable."""

    @abstractmethod
    def _read(self, fetched: Any) -> C: ...

    def _put(self, credential: C, request: HttpRequest) -> None:
        request.authorize({"authorization": f"Bearer {credential.secrets[0]}"}, *credential.secrets)

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        if "authorization" not in request.headers:  # the caller's own wins
            credential = self._fetches.latest
            if credential is None or not credential.is_fresh():
                credential = yield from fetch_in_time(self._credential, request.timeout, deadline)
            self._put(credential, request)

    def renew(self, rejected: HttpRequest, deadline: Deadline) -> Flow[Auth | None]:
        credential = self._fetches.latest
        if credential is None or not rejected.secrets:
            return None
        if credential.is_on(rejected):
            replace = partial(self._fetches.replace, credential, partial(self._fetch, True))
            if (credential := (yield from fetch_again(replace, rejected, deadline))) is None:
                return None
        return None if credential.is_on(rejected) else self

    def _credential(self, deadline: Deadline) -> Flow[C]:
        credential = self._fetches.latest
        if credential is not None and credential.is_fresh():
            return credential
        return (yield from self._fetches.replace(credential, partial(self._fetch, False), deadline))

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, LlmError):
            return error
        held = self._fetches.latest
        return library_error(error, self.remedy, held.secrets if held else ())


def fetch_in_time(
    fetch: Callable[[Deadline], Flow[T]], timeout: float | httpx.Timeout | None, deadline: Deadline
) -> Flow[T]:
    """Fetch under the call's timeout as well as its deadline."""
    limit = Deadline(deadline.limit(timeout.read if isinstance(timeout, httpx.Timeout) else timeout))
    try:
        return (yield from fetch(limit))
    except APITimeoutError:
        if not limit.has_passed:
            raise
    name = "deadline" if deadline.has_passed else "timeout"
    raise APITimeoutError(
        f"the call's {name} passed while it waited for credentials", hint=f"Check their source, or raise {name}."
    )


def fetch_again(fetch: Callable[[Deadline], Flow[T]], rejected: HttpRequest, deadline: Deadline) -> Flow[T | None]:
    """None if the source refuses too, so that the provider's refusal stands."""
    try:
        return (yield from fetch_in_time(fetch, rejected.timeout, deadline))
    except (AuthenticationError, ConfigurationError) as error:
        logger.info("the rejected credentials cannot be renewed: %r", error.message)
        return None


def library_error(error: Exception, remedy: str, secrets: Sequence[str] = ()) -> LlmError:
    """Our error for a credential library's exception."""
    said = scrub(f"{type(error).__name__}: {error}", list(secrets))
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & _NOT_SET_UP:
        return no_credentials(remedy, said)
    if kinds & _UNREACHABLE or getattr(error, "retryable", False):  # google-auth says so of a 503
        return APIConnectionError(f"the source of credentials cannot be reached ({said})", hint="Try again later.")
    return AuthenticationError(f"credentials cannot be fetched ({said})", hint=f"Sign in again, or {remedy}.")


def no_credentials(remedy: str, why: str) -> ConfigurationError:
    return ConfigurationError(f"there are no usable credentials: {remedy} ({why})")


def as_token(given: object) -> str:
    if not (token := clean_key(given or "", "the token")):
        raise ConfigurationError("the token is empty", hint="Check the function or the object that gives it.")
    return token


def missing_extra(extra: str, alternative: str) -> ConfigurationError:
    return ConfigurationError(
        f"the cloud's own credentials need the `{extra}` extra: pip install 'llmbridge[{extra}]', or {alternative}"
    )


class SingleFlight(Generic[T]):
    """A value that is fetched once for all the calls that need it.

    Each call waits under its own deadline, and one that leaves does not stop a blocking fetch for the others.

    `read` turns what was fetched into the value, and `explain` turns a failure into the exception to raise.
    """

    def __init__(self, read: Callable[[Any], T], explain: Callable[[Exception], Exception]) -> None:
        self._read = read
        self._explain = explain
        self.latest: T | None = None
        self._reset()
        after_fork(self._reset)  # the parent's fetch never ends in the child

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._waiters: Waiters | None = None

    def replace(self, stale: T | None, fetch: Callable[[], Any], deadline: Deadline) -> Flow[T]:
        """A value newer than `stale`. `fetch` may block, or give an awaitable."""
        while True:
            mailbox: Mailbox[Any] = Mailbox()
            with self._lock:
                if self.latest is not None and self.latest is not stale:
                    return self.latest
                waiters = self._waiters = self._waiters or []
                waiters.append(mailbox)
                is_first = len(waiters) == 1
            try:
                if is_first:
                    try:
                        yield _launch(partial(self._work, waiters, fetch), deadline)
                    except LlmError as error:  # no thread can start, and the calls that have joined must not wait
                        self._publish(waiters, failure=error)
                failure = yield from self._outcome(waiters, mailbox, deadline)
            finally:
                self._leave(waiters, mailbox)
            if failure is not None:
                raise copy.copy(failure) if isinstance(failure, LlmError) else failure  # each call completes its own

    def _outcome(self, waiters: Waiters, mailbox: Mailbox[Any], deadline: Deadline) -> Flow[Exception | None]:
        while not mailbox.items:
            if deadline.has_passed:
                raise deadline_passed("the call's deadline passed while it waited for credentials")
            yield mailbox.arrival(deadline.limit())
        if inspect.isawaitable(pending := mailbox.items[0]):
            guarded = self._await(waiters, pending)
            yield wait_by_deadline(guarded, "the source of credentials", deadline)
        failure: Exception | None = mailbox.items[-1]
        return failure

    def _work(self, waiters: Waiters, fetch: Callable[[], Any]) -> None:
        try:
            fetched = fetch()
            if inspect.isawaitable(fetched):
                self._hand_over(waiters, fetched)
            else:
                self._publish(waiters, self._read(fetched))
        except Exception as error:
            self._publish(waiters, failure=self._explain(error))
        except BaseException:
            self._publish(waiters)
            raise

    async def _await(self, waiters: Waiters, pending: Awaitable[Any]) -> None:
        try:
            self._publish(waiters, self._read(await pending))
        except Exception as error:
            self._publish(waiters, failure=self._explain(error))

    def _hand_over(self, waiters: Waiters, pending: Awaitable[Any]) -> None:
        """Only a call can await it, on that call's own event loop."""
        with self._lock:
            if waiters:
                waiters[0].put(pending)
            else:
                _discard(pending)

    def _publish(self, waiters: Waiters, value: T | None = None, failure: Exception | None = None) -> None:
        """With neither a value nor a failure, the calls that wait start another fetch."""
        with self._lock:
            if value is not None:
                self.latest = value
            if self._waiters is waiters:
                self._waiters = None
            for mailbox in waiters:
                mailbox.put(failure)

    def _leave(self, waiters: Waiters, mailbox: Mailbox[Any]) -> None:
        with self._lock:
            waiters.remove(mailbox)  # once all have left, a fetch that hangs holds up no later call
        if mailbox.items and inspect.isawaitable(pending := mailbox.items[-1]):
            _discard(pending)
            self._publish(waiters)


def _launch(work: Callable[[], None], deadline: Deadline) -> Wait:
    def in_thread() -> None:
        start_thread(work, contextvars.copy_context())

    async def awaited() -> None:
        in_thread()

    return Wait(in_thread if deadline.is_set else work, awaited)


def _discard(pending: Awaitable[Any]) -> None:
    if inspect.iscoroutine(pending):
        pending.close()
