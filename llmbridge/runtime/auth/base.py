"""What every kind of auth does, and the plainest kind: a key in a header."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from contextvars import Context

from ...catalog.location import CloudLocation, first_set
from ...catalog.providers import Provider
from ...values.errors import ConfigurationError
from ...values.headers import clean_key, is_credential
from ..deadline import Deadline
from ..flow import Flow, done
from ..http.request import HttpRequest

ApiKey = str | Callable[[], str | Awaitable[str]]


class Auth:
    """The source of one provider's credentials, which threads and tasks share. This base adds none."""

    def with_context(self, context: Context) -> Auth:
        """The auth for a call that was made in `context`, and may be read in another, as a stream may."""
        return self

    def locate(self, location: CloudLocation, deadline: Deadline) -> Flow[None]:
        """Tell the location the region or the project that goes with the credentials."""
        return done()

    def locate_offline(self, location: CloudLocation) -> Flow[None]:
        """The same, as far as local configuration tells."""
        return done()

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        """Put the credentials on the request with `request.authorize`, which also names the secrets to scrub."""
        return done()

    def renew(self, rejected: HttpRequest, deadline: Deadline) -> Flow[Auth | None]:
        """Fetch credentials in place of those that the provider rejected. If they differ, give what signs with them."""
        return done()


class KeyAuth(Auth):
    """The given key, or else the environment's. That one is read for each request, and so is in no pickle.

    `is_own_address` says that requests go where the environment's key belongs.
    """

    def __init__(self, provider: Provider, given: str | None, is_required: bool, is_own_address: bool) -> None:
        self._provider = provider
        self._given = given
        self._is_required = is_required
        self.is_own_address = is_own_address

    def with_key(self, key: str) -> KeyAuth:
        return KeyAuth(self._provider, key, self._is_required, self.is_own_address)

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        self._authorize(request)
        return done()

    def _authorize(self, request: HttpRequest) -> None:
        provider, given, variable = self._provider, self._given, None
        if given is None and not self.is_own_address:
            request.refusal_hint = self._why_none_is_sent()
            return
        if given is None and (variable := variable_with_key(provider)):
            given = os.environ[variable]
        key = "" if given is None else clean_key(given, variable or "api_key")
        if not key:
            self._check_none_is_needed(request)
        elif provider.key_as_bearer or (variable and variable == provider.bearer_env):
            request.authorize({"authorization": f"Bearer {key}"}, key)
        elif provider.key_header:
            request.authorize(dict.fromkeys(provider.key_header_names, key), key)
        else:
            headers = request.key_headers(key)
            request.authorize(headers, key, *headers.values())

    def _why_none_is_sent(self) -> str:
        provider = self._provider
        arguments = "api_key= or credentials=" if provider.cloud else "api_key="
        alternative = "".join(f", or set {name} to this address" for name in provider.base_url_variables[:1])
        cause = f"This base_url is not {provider.name}'s, so it gets no key from the environment."
        return f"{cause} Pass {arguments}{alternative}."

    def _check_none_is_needed(self, request: HttpRequest) -> None:
        if not self._is_required:
            return
        key_names = {name.lower() for name in (*request.key_headers(""), *self._provider.key_header_names)}
        if any(name in key_names or is_credential(name) for name, value in request.headers.items() if value):
            return
        variables = " or ".join(self._provider.key_variables)
        if self._given is not None:  # so the environment is not read
            raise ConfigurationError(
                f"api_key is empty for {self._provider.name}",
                hint=f"Give it a key, or leave it out to use {variables}.",
            )
        arguments = "api_key= or credentials=" if self._provider.cloud else "api_key="
        raise ConfigurationError(
            f"there is no API key for {self._provider.name}: set {variables}, or pass {arguments}",
            hint=f"Set {variables}.",
        )


def variable_with_key(provider: Provider) -> str | None:
    """The first of the provider's variables that holds something."""
    return first_set((*provider.key_variables, provider.bearer_env))
