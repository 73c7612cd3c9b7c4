"""Chooses the auth for a cloud, or for a function that gives a key or a token."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from contextvars import Context
from typing import Any, NamedTuple

from ...catalog.location import CloudLocation
from ...catalog.providers import Provider
from ...values.errors import ConfigurationError
from ..deadline import Deadline
from ..flow import Flow
from ..http.request import HttpRequest
from .aws import AwsAuth, chosen_region
from .base import ApiKey, Auth, KeyAuth, variable_with_key
from .google import GoogleAuth
from .refreshing import RefreshingAuth
from .tokens import EntraAuth, FunctionAuth


class Cloud(NamedTuple):
    """One cloud's auth, and the objects that it takes as credentials."""

    auth: type[RefreshingAuth[Any]]
    objects: str  # what it takes as `credentials`
    methods: tuple[str, ...]  # each of those has one of these
    has_chain: bool  # it finds credentials by itself, and an `api_key` function gives a bearer token
    region_of: Callable[[object], str | None] | None = None  # where its objects and its profiles know a region


_AWS_METHODS = ("get_credentials", "get_frozen_credentials")
_CLOUDS = {
    "aws": Cloud(AwsAuth, "a boto3 or botocore session", _AWS_METHODS, True, chosen_region),
    "google": Cloud(GoogleAuth, "google-auth credentials", ("refresh",), True),
    "azure": Cloud(EntraAuth, "an Azure token credential", ("get_token",), False),
}


def region_of(provider: Provider, credentials: object) -> str | None:
    cloud = _CLOUDS.get(provider.cloud or "")
    return cloud.region_of(credentials) if cloud and cloud.region_of else None


def choose_auth(
    provider: Provider, api_key: ApiKey | None, credentials: object, keys: KeyAuth, known: MutableMapping[object, Auth]
) -> Auth:
    """`known` holds the auths in use, so that a client's copies share what has been fetched."""

    def shared(kind: type[RefreshingAuth[Any]], given: object) -> Auth:
        return known.setdefault((kind, id(given)), kind(given))

    cloud = _CLOUDS.get(provider.cloud or "")
    if cloud and any(hasattr(credentials, method) for method in cloud.methods):
        if isinstance(credentials, type):
            raise ConfigurationError(f"credentials is a class; pass an instance, as in {credentials.__name__}()")
        return shared(cloud.auth, credentials)
    if credentials is not None and not callable(credentials):
        expected = f"{cloud.objects}, or a function" if cloud else "a function"
        raise ConfigurationError(
            f"credentials for {provider.name} must be {expected} that gives a token; got {type(credentials).__name__}",
            hint="A key, or a token that never changes, goes in api_key=.",
        )
    if callable(credentials):
        token_function = FunctionAuth(credentials)
    elif not (cloud and cloud.has_chain):
        return FunctionAuth(api_key, keys) if callable(api_key) else keys
    elif callable(api_key):
        token_function = FunctionAuth(api_key)
    else:
        return KeyOrChain(provider, api_key is not None, keys, shared(cloud.auth, None))
    # An AWS profile has a region whatever signs, but the project of other Google credentials is not the token's.
    return AuthWithLocator(token_function, shared(cloud.auth, None)) if cloud and cloud.region_of else token_function


class AuthWithLocator(Auth):
    """One auth signs, and another knows the region or the project."""

    def __init__(self, signer: Auth, locator: Auth) -> None:
        self._signer = signer
        self._locator = locator

    def with_context(self, context: Context) -> Auth:
        signer = self._signer.with_context(context)
        return self if signer is self._signer else AuthWithLocator(signer, self._locator)

    def _signer_for(self, request: HttpRequest) -> Auth:
        return self._signer

    def locate(self, location: CloudLocation, deadline: Deadline) -> Flow[None]:
        return self._locator.locate(location, deadline)

    def locate_offline(self, location: CloudLocation) -> Flow[None]:
        return self._locator.locate_offline(location)

    def sign(self, request: HttpRequest, deadline: Deadline) -> Flow[None]:
        return self._signer_for(request).sign(request, deadline)

    def renew(self, rejected: HttpRequest, deadline: Deadline) -> Flow[Auth | None]:
        return self._signer_for(rejected).renew(rejected, deadline)


class KeyOrChain(AuthWithLocator):
    """A given key, else the environment's, else the default chain. A project beats a key in the environment."""

    def __init__(self, provider: Provider, is_key_given: bool, keys: KeyAuth, chain: Auth) -> None:
        super().__init__(keys, chain)
        self._provider = provider
        self._is_key_given = is_key_given
        # A signature is good for one host alone. A token is good anywhere, so it goes only where a key would.
        self._may_use_chain = keys.is_own_address or isinstance(chain, AwsAuth)

    def _signer_for(self, request: HttpRequest) -> Auth:
        if self._is_key_given or request.location.is_express or not self._may_use_chain:
            return self._signer
        is_key_set = not self._provider.project_env and variable_with_key(self._provider)
        return self._signer if is_key_set else self._locator
