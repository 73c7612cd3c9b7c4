"""Where a request goes: an endpoint's address, with a provider's row, a model's profile and a wire's adapter."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import httpx

from ..adapters import find_adapter
from ..adapters.base import SETTINGS
from ..catalog.location import first_set
from ..catalog.presets import vendor_profile
from ..catalog.profiles import ModelProfile
from ..catalog.providers import Provider
from ..catalog.rule_set import RuleSet, profile_rules, provider_rules
from ..catalog.rules import DropOption, LimitOutput, Rule
from ..tools.definition import BuiltIn
from ..values.base import RESPONSES
from ..values.errors import ConfigurationError, importing, malformed
from ..values.headers import clean_headers, is_secret
from ..values.json import without
from ..values.usage import Bill, Usage
from ..version import __version__
from .hosts import Account, Host, find_host
from .urls import PrivateParts, as_url, is_loopback, is_same_server, parse_url

_RULE_SETS_KEPT = 64
_OWN_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "gzip",
    "user-agent": f"llmbridge/{__version__}",
}

_NO_ACCOUNT = Account()


class Target:
    """One model at one endpoint, with the rules that follow from both.

    `added_rules` come last, after those of the wire, the provider and the profile. `rule_sets` is shared by the targets
    that derive from one, so that a call with its own headers or model does not gather the rules again.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        model: str | None,
        own_profile: ModelProfile | None = None,
        call_headers: Mapping[str, Any] | None = None,
        base_model: str | None = None,
        added_rules: tuple[Rule, ...] = (),
        rule_sets: dict[object, RuleSet] | None = None,
    ) -> None:
        provider = endpoint.provider
        self.model = model = model and model.strip()
        self.name = f"{provider.name}/{model}" if model else provider.name
        known_as = base_model or model or ""
        self.issuer = provider.issuer_for(known_as)
        self.signer = provider.signer_for(known_as) or self.issuer  # the issuer of its reasoning
        self.profile = profile = provider.profile_for(known_as).overridden_by(own_profile)
        self._whole_endpoint = endpoint
        self._own_profile = own_profile
        self._call_headers = call_headers
        self.base_model = base_model
        self.added_rules = added_rules
        self._urls: dict[bool, httpx.URL] = {}

        wire = provider.protocol_for(profile, endpoint.base_url)
        self.endpoint = endpoint = endpoint.for_wire(wire)
        self.provider = provider = endpoint.provider
        self.host = endpoint.host.for_model(model or "")
        adapter = find_adapter(wire).for_model(model or "", known_as)
        if adapter.profile_changes:
            self.profile = profile = profile.overridden_by(adapter.profile_changes).overridden_by(own_profile)
        if adapter.sets_window:  # never to the catalog's, for which the server may lack the memory
            window = (own_profile and own_profile.context_window) or provider.window_for(known_as)
            adapter = adapter.with_window(window) if window else adapter
        wire_headers = {name.lower(): value for name, value in adapter.headers().items()}
        self.headers = _OWN_HEADERS | wire_headers | endpoint.headers | clean_headers(call_headers)
        self.adapter = adapter = self.host.adjust_adapter(adapter.under_headers(without(self.headers)))
        self.protocol = adapter.protocol

        self._rule_sets = kept = {} if rule_sets is None else rule_sets
        if (rules := kept.get(key := (known_as, type(adapter), added_rules))) is None:
            if len(kept) >= _RULE_SETS_KEPT:
                kept.clear()
            rules = kept[key] = RuleSet(self._stated_rules(known_as), adapter.call_ids, adapter.tool_names)
        self.rules = rules
        if rules.profile_fields:
            self.profile = profile.replace(**rules.profile_fields)

    @cached_property
    def profile_with_limits(self) -> ModelProfile:
        """The profile, with the generated table's limits where it has none. No rule follows from those."""
        profile, model = self.profile, self.base_model or self.model
        if not model or (profile.context_window and profile.max_output_tokens):
            return profile
        with importing():
            from ..catalog.model_limits import listed_limits

            return listed_limits(self.provider, model).overridden_by(profile)

    def _stated_rules(self, model: str) -> Iterator[Rule]:
        adapter = self.adapter
        yield from adapter.rules
        yield from (DropOption(name) for name in SETTINGS if name not in adapter.setting_fields)
        if not adapter.has_logprobs:
            yield DropOption("logprobs")
        if not adapter.has_json_mode:
            yield LimitOutput("json_mode")
        if not adapter.has_decoder:
            yield LimitOutput("stream")
        yield from provider_rules(self.provider, self.protocol)
        defaults = adapter.default_profile.overridden_by(vendor_profile(self.provider, model))
        yield from profile_rules(defaults.overridden_by(self.profile), self.protocol)
        yield from self.added_rules

    def __reduce__(self) -> tuple[Any, ...]:
        # Its headers and URLs may hold secrets.
        return Target, (self._whole_endpoint, self.model, self._own_profile, None, self.base_model, self.added_rules)

    def with_rules(self, rules: Iterable[Rule]) -> Target:
        """This target with more rules. They hold for its model and its wire, and do not follow a call to another."""
        added = tuple(dict.fromkeys((*self.added_rules, *rules)))
        if added == self.added_rules:
            return self
        same = self._whole_endpoint, self.model, self._own_profile, self._call_headers, self.base_model
        return Target(*same, added, self._rule_sets)

    def for_call(self, model: str | None, headers: Mapping[str, Any] | None) -> Target:
        is_another = model and self.model and model.strip() != self.model
        base_model, added = (None, ()) if is_another else (self.base_model, self.added_rules)
        model = model or self.model
        return Target(self._whole_endpoint, model, self._own_profile, headers, base_model, added, self._rule_sets)

    def for_other_model(self, model: str, profile: ModelProfile | None, headers: Mapping[str, Any] | None) -> Target:
        """Another model at this address, with nothing that was said of this one."""
        return Target(self._whole_endpoint, model, profile, headers)

    def for_tools(self, tools: Sequence[object], headers: Mapping[str, Any] | None) -> Target:
        """Chat lacks the built-in tools, so they move a call to Responses, where the provider has both."""
        profile = self.profile
        is_free = RESPONSES in self.provider.other_protocols and not (profile.protocol or profile.chat_search)
        if not is_free or not any(isinstance(tool, BuiltIn) for tool in tools):
            return self
        own_profile = ModelProfile(protocol=RESPONSES).overridden_by(self._own_profile)
        return Target(self._whole_endpoint, self.model, own_profile, headers, self.base_model, (), self._rule_sets)

    def require_model(self) -> str:
        if not self.model:
            raise ConfigurationError(
                f'{self.name} has no default model; write "{self.name}/MODEL", or pass model=',
                hint="client.list_models() or `llmbridge models` lists the ids.",
            )
        return self.model

    def url(self, stream: bool) -> httpx.URL:
        if stream in self._urls:
            return self._urls[stream]
        is_settled = not self.host.location.needs_lookup  # or else a cloud's profile may yet name another host
        try:
            written = self.host.url(self.adapter, self.require_model(), "stream" if stream else "chat")
            url = self.endpoint.full_url(written)
        except (httpx.InvalidURL, UnicodeError):
            raise malformed("model", "an id that a URL can hold", self.model) from None
        if is_settled:
            self._urls[stream] = url
        return url

    def secrets(self) -> list[str]:
        """What the caller put in the URL or in headers, and no error may show."""
        values = [value for name, value in self.headers.items() if value and is_secret(name)]
        tokens = [value.rpartition(" ")[2] for value in values]
        return [*self.endpoint.secrets, *values, *tokens]

    def bill(self, model: str | None, usage: Usage, surcharges: Mapping[str, int]) -> Bill:
        """`model` is the one that the reply names."""
        seller = self.provider.price_list or self.provider.vendor_name
        priced_as = self.base_model or self.host.priced_as(self.model, model)
        return Bill(seller, priced_as or "", usage, surcharges, self.profile.price)


class Endpoint:
    """A provider's address and the headers that are always sent to it."""

    def __init__(
        self,
        provider: Provider,
        base_url: str | httpx.URL | None,
        headers: Mapping[str, Any] | None,
        account: Account = _NO_ACCOUNT,
    ) -> None:
        self.provider = provider
        self.base_url: str | None = None
        self._private = PrivateParts(httpx.URL())
        kind, variable = find_host(provider.host), None
        self.is_own_address = True  # so that it gets what the environment holds for the provider
        if given := str(base_url or "").strip():
            self.is_own_address = _is_own_address(self._read_url(given), provider, kind)
        elif variable := first_set(kind.address_variables(provider)):
            self._read_url(os.environ[variable].strip(), variable)
        elif provider.base_url:
            self._read_url(provider.base_url)
        is_custom = self.base_url != provider.base_url.rstrip("/") if provider.base_url else bool(base_url)
        self.needs_key = bool(provider.key_variables) and not provider.key_optional and not is_custom
        header_variables = (self.is_own_address and provider.header_env) or {}
        in_env = {name: os.environ.get(variable) for name, variable in header_variables.items()}
        self._headers = clean_headers({name: value for name, value in in_env.items() if value}) | clean_headers(headers)
        # A login goes with every request, so an address that has one serves them all, as a given one does.
        url_variable = None if self._private.secrets else variable
        self.host = kind(provider, self.base_url, account._replace(url_variable=url_variable))
        self._by_wire = {
            wire: Endpoint(provider.replace(**fields, wire_fields=None), base_url, headers, account)
            for wire, fields in (provider.wire_fields or {}).items()
        }

    def _read_url(self, written: str, variable: str | None = None) -> httpx.URL:
        url = parse_url(as_url(written, self.provider), variable or "base_url")
        self._private = PrivateParts(url, variable)
        path = url.raw_path.decode().partition("?")[0]
        path = re.sub(r"(/v1)+$", "/v1", path.rstrip("/"))
        if f"{self.provider.base_path}/".startswith(f"{path}/"):
            path = self.provider.base_path
        self.base_url = f"{url.scheme}://{url.netloc.decode()}{path}"
        return url

    @property
    def headers(self) -> dict[str, str | None]:
        return {**self._private.headers, **self._headers}

    @property
    def query(self) -> str:
        return self._private.query

    @property
    def secrets(self) -> list[str]:
        return self._private.secrets

    def for_wire(self, protocol: object) -> Endpoint:
        return self._by_wire.get(protocol, self) if isinstance(protocol, str) else self

    def require_base_url(self) -> str:
        return self.host.base_url()

    def full_url(self, url: str) -> httpx.URL:
        """The URL with the base URL's own query."""
        query = self._private.query
        separator = "&" if "?" in url else "?"
        return httpx.URL(url + separator + query if query else url)


def _is_own_address(url: httpx.URL, provider: Provider, host: type[Host]) -> bool:
    """Whether it is loopback, the address in one of the provider's variables, or in the provider's domain."""
    known = (provider.base_url, *map(os.environ.get, host.address_variables(provider)))
    if is_loopback(url) or any(is_same_server(url, as_url(written, provider)) for written in known if written):
        return True
    return host.owns(provider, url)
