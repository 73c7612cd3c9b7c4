"""Credentials that are fetched, and that expire."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import httpx

from ...values.errors import APIConnectionError, APITimeoutError, AuthenticationError, ConfigurationError, LlmError
from ...values.headers import clean_key, scrub
from ..deadline import Deadline
from ..flow import Flow
from ..request import HttpRequest
from .base import Auth
from .shared_fetch import SharedFetch

logger = logging.getLogger("llmbridge")

# The credential libraries' own names, on an exception's class or on one of its bases.
_NOT_SET_UP = {
    *("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "ConfigParseError", "InvalidConfigError"),
    *("MissingDependencyException", "NoRegionError", "DefaultCredentialsError", "CredentialUnavailableError"),
}
_UNREACHABLE = {"ConnectionError", "HTTPClientError", "TransportError", "ServiceRequestError", "ServiceResponseError"}


class Grant:
    """What one fetch gave. Two grants are the same if their secrets are."""

    def __init__(self, secrets: Sequence[str], is_fresh: Callable[[], bool]) -> None:
        self.secrets = secrets
        self.is_fresh = is_fresh  # it never blocks

    def is_on(self, request: HttpRequest) -> bool:
        return set(self.secrets) <= set(request.secrets)


G = TypeVar("G", bound=Grant)
T = TypeVar("T")


class FetchedAuth(Auth, ABC, Generic[G]):
    """A cloud's credentials, fetched once for all calls. `given` is the caller's, or None for the default chain."""

    remedy: str  # what to do when no credentials can be had

    def __init__(self, given: Any) -> None:
        self._given = given
        self._grants = SharedFetch(self._read, self._explain)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._given,)  # what was fetched is in no pickle

    @abstractmethod
    def _fetch(self, is_rejected: bool) -> Any:
        """Ask the source. It may block, or give an awaitable."""

    @abstractmethod
    def _read(self, fetched: Any) -> G: ...

    def _put(self, grant: G, request: HttpRequest) -> None:
        request.authorize({"authorization": f"Bearer {grant.secrets[0]}"}, *grant.secrets)

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        if "authorization" not in request.headers:  # the caller's own wins
            grant = self._grants.latest
            if grant is None or not grant.is_fresh():
                grant = yield from fetch_in_time(self._grant, request.timeout, deadline)
            self._put(grant, request)

    def renew(self, rejected: HttpRequest, deadline: Deadline) -> Flow[Auth | None]:
        grant = self._grants.latest
        if grant is None or not rejected.secrets:
            return None
        if grant.is_on(rejected):
            replace = partial(self._grants.replace, grant, partial(self._fetch, True))
            if (grant := (yield from fetch_again(replace, rejected, deadline))) is None:
                return None
        return None if grant.is_on(rejected) else self

    def _grant(self, deadline: Deadline) -> Flow[G]:
        grant = self._grants.latest
        if grant is not None and grant.is_fresh():
            return grant
        return (yield from self._grants.replace(grant, partial(self._fetch, False), deadline))

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, LlmError):
            return error
        held = self._grants.latest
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
