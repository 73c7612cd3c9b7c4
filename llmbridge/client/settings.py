"""A client's arguments, checked, and with their defaults."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import httpx

from ..catalog.location import names_its_region
from ..catalog.presets import find_provider
from ..catalog.profiles import ModelProfile
from ..catalog.providers import Provider
from ..catalog.record import FrozenRecord
from ..runtime.auth.base import ApiKey
from ..runtime.http.request import Gate
from ..translation.options import (
    CALL_OPTIONS,
    OPTIONS_OF_ONE_PROVIDER,
    OptionCheck,
    check_options,
    is_count,
    is_timeout,
    without_options,
)
from ..values.errors import ConfigurationError, did_you_mean, importing, short_repr
from ..values.headers import clean_headers, is_credential
from ..values.json import from_numpy
from ..values.replies import Attempt

if TYPE_CHECKING:
    from ..runtime.cache.store import ResponseCache
    from ..runtime.limits.rate_limit import RateLimit
    from ..translation.option_types import Options

# They belong to one provider, and never follow a change to another.
_NAMES_IN_A_CLOUD = ("region", "project", "base_model")
_ARGUMENTS_OF_ONE_PROVIDER = ("model", "api_key", "credentials", "base_url", "headers", "profile", *_NAMES_IN_A_CLOUD)


def _optional(expected: str, is_valid: Callable[[Any], object]) -> OptionCheck:
    return OptionCheck(expected, lambda value: value is None or is_valid(value))


_CHECKS = {
    "model": _optional("a model id", lambda value: isinstance(value, str)),
    "api_key": _optional("a string or a function", lambda value: isinstance(value, str) or callable(value)),
    **dict.fromkeys(_NAMES_IN_A_CLOUD, _optional("a string", lambda value: isinstance(value, str))),
    "timeout": _optional("seconds above 0, or an httpx.Timeout", is_timeout),
    "max_retries": OptionCheck("a whole number, 0 or more", is_count),
    "defaults": _optional("a dict of call options", lambda value: isinstance(value, Mapping)),
    **dict.fromkeys(("fallbacks", "replicas"), OptionCheck("a list", lambda value: isinstance(value, list | tuple))),
    "on_unsupported": OptionCheck('"warn", "adjust" or "raise"', lambda value: value in ("warn", "adjust", "raise")),
    "on_overflow": OptionCheck('"raise", "trim" or "compact"', lambda value: value in ("raise", "trim", "compact")),
    "profile": _optional("a ModelProfile", lambda value: isinstance(value, ModelProfile)),
    "on_attempt": _optional("a function", callable),
    "trace": _optional('True, False or "content"', lambda value: value in (True, False, "content")),
    "upload_over": _optional("a number of bytes, 0 or more", is_count),
    "rate_limit": _optional("a RateLimit", lambda value: isinstance(value, Gate)),
}


class Settings(FrozenRecord):
    """The arguments of Client, with `provider` a Provider and `model` what it resolves to."""

    provider: Provider
    model: str | None
    names_model: bool  # or else `model` is the provider's default
    api_key: ApiKey | None
    credentials: object
    region: str | None
    project: str | None
    base_model: str | None
    base_url: str | httpx.URL | None
    headers: Mapping[str, str | None] | None
    timeout: float | httpx.Timeout | None
    max_retries: int
    defaults: Options
    fallbacks: Sequence[object]
    replicas: Sequence[object]
    on_unsupported: Literal["warn", "adjust", "raise"]
    on_overflow: Literal["raise", "trim", "compact"]
    profile: ModelProfile | None
    on_attempt: Callable[[Attempt], object] | None
    trace: bool | Literal["content"]
    rate_limit: RateLimit | None
    response_cache: ResponseCache | None
    upload_over: int | None
    http_client: httpx.Client | None
    async_http_client: httpx.AsyncClient | None

    def changed(self, changes: Mapping[str, Any]) -> Settings:
        arguments = dict(vars(self))
        if not arguments.pop("names_model"):
            arguments["model"] = None
        for name in changes.keys() - arguments.keys():
            is_option = name in CALL_OPTIONS
            advice = f" Put it in defaults={{{name!r}: ...}}." if is_option else did_you_mean(name, arguments)
            raise TypeError(f"Client has no argument {name!r}.{advice}")
        if "provider" in changes:
            arguments |= dict.fromkeys(_ARGUMENTS_OF_ONE_PROVIDER)
            arguments["defaults"] = without_options(self.defaults, *OPTIONS_OF_ONE_PROVIDER)
        if any(changes.get(name) is not None for name in ("api_key", "credentials")):
            arguments["api_key"] = arguments["credentials"] = None  # either takes the place of the other
        if self.model and changes.get("model", self.model) != self.model:
            arguments["base_model"] = None  # it described the other model
        settings = resolve_settings({**arguments, **changes})
        is_another = (settings.provider.name, settings.model) != (self.provider.name, self.model)
        if self.replicas and is_another and "replicas" not in changes:
            settings = settings.replace(replicas=())
        if self.rate_limit and "rate_limit" not in changes and settings._limit_holder() != self._limit_holder():
            return settings.replace(rate_limit=copy.copy(self.rate_limit))  # a copy has only the ceilings
        return settings

    def for_named(self, name: object, is_replica: bool) -> Settings:
        """Those of a fallback or a replica that is given by its name or as a Provider."""
        limit = self.rate_limit and type(self.rate_limit)()  # the ceilings are the first provider's
        changes = {"provider": name or "", "rate_limit": None if is_replica else limit, "replicas": ()}
        provider, model = _read_provider(changes["provider"])
        if is_replica and self.names_model and not model:  # the provider's default would be another model
            is_same = provider.name == self.provider.name
            model = changes["model"] = self.model if is_same else self.base_model or self.model
            changes["base_model"] = self.base_model if is_same else None
        if provider.cloud and provider.cloud == self.provider.cloud and not names_its_region(model):
            changes["region"] = self.region if provider.region_env else None  # the data stays where the caller put it
            changes["project"] = self.project if provider.project_env else None
        return self.changed(changes)

    def _limit_holder(self) -> tuple[object, ...]:
        """The key and the address, to which a provider's limits belong."""
        provider, headers = self.provider, clean_headers(self.headers)
        key = self.api_key, self.credentials, provider.key_variables
        address = str(self.base_url or provider.base_url).rstrip("/"), self.region, self.project
        return *key, *address, {name: value for name, value in headers.items() if is_credential(name)}


def resolve_settings(arguments: dict[str, Any]) -> Settings:
    for name in ("timeout", "max_retries", "upload_over"):
        arguments[name] = from_numpy(arguments[name])
    for name, check in _CHECKS.items():
        if not check.is_valid(value := arguments[name]):
            is_safe_to_show = isinstance(value, str | int | float) and name != "api_key"
            found = short_repr(value) if is_safe_to_show else type(value).__name__
            raise ConfigurationError(f"{name} must be {check.expected}; got {found}")
    provider, named_model = _read_provider(arguments["provider"])
    resolved: dict[str, Any] = {
        "provider": provider,
        "model": arguments["model"] or named_model or provider.default_model,
        "names_model": bool(arguments["model"] or named_model),
        "defaults": check_options(arguments["defaults"] or {}, CALL_OPTIONS, "defaults"),
        "fallbacks": tuple(arguments["fallbacks"]),
        "replicas": tuple(arguments["replicas"]),
        **{name: (arguments[name] or "").strip() or None for name in _NAMES_IN_A_CLOUD},
    }
    if (cache := arguments["response_cache"]) is not None:
        with importing():
            from ..runtime.cache.store import ResponseCache

            resolved["response_cache"] = cache if isinstance(cache, ResponseCache) else ResponseCache(cache)
    settings = Settings(**arguments | resolved)
    _check_cloud_arguments(settings)
    return settings


def _check_cloud_arguments(settings: Settings) -> None:
    provider = settings.provider
    if settings.api_key is not None and settings.credentials is not None:
        raise ConfigurationError("pass api_key or credentials, not both")
    for name, variables in (("region", provider.region_env), ("project", provider.project_env)):
        if getattr(settings, name) and not variables:
            raise ConfigurationError(
                f"{provider.name} takes no {name}", hint="Its address and its key say where a call goes."
            )


def _read_provider(given: object) -> tuple[Provider, str | None]:
    if isinstance(given, Provider):
        if not isinstance(getattr(given, "name", None), str):
            raise ConfigurationError('a Provider needs a name: Provider("acme", base_url=...)')
        return given, None
    if given is None:
        given = os.environ.get("LLMBRIDGE_PROVIDER", "")
    if not isinstance(given, str):
        raise ConfigurationError(f'provider must be a name, "name/model" or a Provider; got {type(given).__name__}')
    if not given.strip():
        raise ConfigurationError(
            'no provider is chosen: write Client("anthropic"), or set LLMBRIDGE_PROVIDER',
            hint="`llmbridge providers` lists the names. The command takes one with -p.",
        )
    return find_provider(given)
