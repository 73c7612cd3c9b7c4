"""Where a request goes: a provider's row, a model's profile and a wire's adapter, brought together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import httpx

from ..adapters import find_adapter
from ..adapters.base import SETTINGS
from ..catalog.presets import vendor_profile
from ..catalog.profiles import ModelProfile
from ..catalog.rule_set import RuleSet, profile_rules, provider_rules
from ..catalog.rules import DropOption, LimitOutput, Rule
from ..tools.definition import BuiltIn
from ..values.errors import ConfigurationError, malformed
from ..values.headers import clean_headers, is_secret
from ..values.jsontext import without
from ..values.usage import Bill, Usage
from ..values.vendor_data import RESPONSES
from ..version import __version__
from .endpoint import Endpoint

_RULE_SETS_KEPT = 64
_OWN_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "gzip",
    "user-agent": f"llmbridge/{__version__}",
}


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
        if adapter.model_rules:
            self.profile = profile = profile.overridden_by(adapter.model_rules).overridden_by(own_profile)
        wire_headers = {name.lower(): value for name, value in adapter.headers().items()}
        self.headers = _OWN_HEADERS | wire_headers | endpoint.headers | clean_headers(call_headers)
        self.adapter = adapter = self.host.fit(adapter.under_headers(without(self.headers)))
        self.protocol = adapter.protocol

        self._rule_sets = kept = {} if rule_sets is None else rule_sets
        if (rules := kept.get(key := (known_as, type(adapter), added_rules))) is None:
            if len(kept) >= _RULE_SETS_KEPT:
                kept.clear()
            rules = kept[key] = RuleSet(self._stated_rules(known_as), adapter.call_ids, adapter.tool_names)
        self.rules = rules
        if rules.profile_fields:
            self.profile = profile.replace(**rules.profile_fields)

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
        is_settled = not self.host.place.is_open  # or else a cloud's profile may yet name another host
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
        seller = self.provider.price_list or self.provider.vendor or self.provider.name
        priced_as = self.base_model or self.host.priced_as(self.model, model)
        return Bill(seller, priced_as or "", usage, surcharges, self.profile.price)
