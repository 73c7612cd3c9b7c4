"""Keys and tokens that the caller's own function or Azure token credential gives."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from ...values.headers import clean_key
from ..concurrency import run_blocking, wait_by_deadline
from ..deadline import Deadline
from ..flow import Flow, Wait, done
from ..http.request import HttpRequest
from .base import Auth, KeyAuth
from .refreshing import Credential, RefreshingAuth, as_token, fetch_again, fetch_in_time, library_error

_LIBRARIES = ("botocore", "boto3", "google", "azure")
_LONG_WAIT_SECONDS = 590  # just under the default timeout
_ENTRA_SCOPE = "https://ai.azure.com/.default"
_MARGIN_SECONDS = 120  # within the five minutes in which azure-identity renews its own cache


class FunctionAuth(Auth):
    """Signs each attempt with what the caller's function gives. No other call gets that result.

    With `keys` the result goes as the provider's usual key, and without as a bearer token. `context` holds the
    context variables of the code that made the call, where other code drives it.
    """

    def __init__(
        self, function: Callable[[], Any], keys: KeyAuth | None = None, context: contextvars.Context | None = None
    ) -> None:
        self._function = function
        self._keys = keys
        self._context = context

    def with_context(self, context: contextvars.Context) -> Auth:
        return FunctionAuth(self._function, self._keys, context)

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        if self._keys or "authorization" not in request.headers:  # the caller's own wins
            secret = yield from fetch_in_time(partial(self._ask, deadline.is_set), request.timeout, deadline)
            yield from self._signer(secret).sign(request, deadline)

    def renew(self, rejected: HttpRequest, deadline: Deadline) -> Flow[Auth | None]:
        ask = partial(self._ask, deadline.is_set)
        secret = (yield from fetch_again(ask, rejected, deadline)) if rejected.secrets else None
        return self._signer(secret) if secret and secret not in rejected.secrets else None

    def _signer(self, secret: str) -> Auth:
        return self._keys.with_key(secret) if self._keys else _BearerAuth(secret)

    def _ask(self, has_deadline: bool, limit: Deadline) -> Flow[str]:
        call = run_blocking(self._call, limit)
        # Another thread cannot see the caller's thread-local state, so a sync call takes one only if it is hurried.
        if not has_deadline and limit.seconds_left > _LONG_WAIT_SECONDS:
            call = Wait(self._call, call.awaited)
        try:
            given = self._call() if inspect.iscoroutinefunction(self._function) else (yield call)
            if inspect.isawaitable(given):
                wait = wait_by_deadline(given, "the source of credentials", limit)
                given = yield Wait(wait.blocking, partial(self._await, wait.awaited))
        except Exception as error:
            if type(error).__module__.partition(".")[0] not in _LIBRARIES:
                raise  # a fault in the caller's own code passes through, as it does from any callback
            raise library_error(error, "check the function that gives the token") from None
        return clean_key(given or "", "api_key") if self._keys else as_token(given)

    def _call(self) -> Any:
        with self._callers_variables():
            return self._function()

    async def _await(self, start: Callable[[], Awaitable[Any]]) -> Any:
        with self._callers_variables():
            return await start()

    @contextlib.contextmanager
    def _callers_variables(self) -> Iterator[None]:
        tokens = [variable.set(value) for variable, value in (self._context or {}).items()]
        try:
            yield
        finally:
            for token in tokens:
                with contextlib.suppress(ValueError):  # the garbage collector closes a coroutine in any context
                    token.var.reset(token)


class _BearerAuth(Auth):
    """The auth that sends one fixed token."""

    def __init__(self, token: str) -> None:
        self._token = token

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        request.authorize({"authorization": f"Bearer {self._token}"}, self._token)
        return done()


class EntraAuth(RefreshingAuth[Credential]):
    """The auth of Microsoft Entra. It takes any object with `get_token(scope)`, sync or async."""

    remedy = "run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET"

    def _fetch(self, is_rejected: bool) -> Any:
        return self._given.get_token(_ENTRA_SCOPE)

    def _read(self, fetched: Any) -> Credential:
        stale_at = fetched.expires_on - _MARGIN_SECONDS
        return Credential([as_token(fetched.token)], is_fresh=lambda: time.time() < stale_at)
