"""Hosts: where a cloud puts a wire's requests, and what it wraps them in. No I/O."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import httpx

from ...adapters.base import Adapter
from ...adapters.cache_marks import with_last_block_marked
from ...catalog.location import CloudLocation
from ...catalog.providers import Provider
from ...values.errors import ConfigurationError, did_you_mean, importing
from ...values.json import Json

if TYPE_CHECKING:
    from ...adapters.base import CountRequest, CountRequestBuilder
    from ...adapters.embeddings import EmbeddingFormat

Action = Literal["chat", "stream"]
Headers = dict[str, str | None]

HOSTS = {
    "bedrock": "bedrock.BedrockHost",
    "bedrock-invoke": "bedrock.InvokeHost",
    "vertex": "vertex.VertexHost",
    "vertex-raw": "vertex.RawPredictHost",
    "foundry": "foundry.FoundryHost",
}


class Account(NamedTuple):
    """The client's arguments that say where in a cloud its calls go."""

    region: str | None = None
    project: str | None = None
    auth_kind: Literal["key", "credentials"] | None = None
    session_region: str | None = None  # the one that the given credentials were made with
    url_variable: str | None = None  # the variable that the base URL came from, if it did


class Listing:
    """One list of models. `parse` gives a page's ids, and the query that asks for the next."""

    def __init__(self, url: str, parse: Callable[[Json], tuple[list[str], dict[str, str] | None]]) -> None:
        self.url = url
        self.parse = parse


class Host:
    """Where one wire of one endpoint is served, and in what envelope. This base changes nothing.

    `base_url` is the one that was given or set, if any was.
    """

    def __init__(self, provider: Provider, base_url: str | None, account: Account) -> None:
        self.provider = provider
        self.location = CloudLocation(provider, account.region or account.session_region, account.project)
        self._base_url = base_url

    @classmethod
    def address_variables(cls, provider: Provider) -> tuple[str, ...]:
        """The variables that may hold the base URL, in order of preference."""
        return provider.base_url_variables

    @classmethod
    def owns(cls, provider: Provider, url: httpx.URL) -> bool:
        """Whether the URL is in the provider's domain. One with no address of its own is wherever the caller says."""
        if not provider.base_url:
            return True
        own = httpx.URL(provider.base_url).host
        domain = own.removeprefix("api.") if own.count(".") > 1 else own
        return url.scheme == "https" and any(
            f".{url.host}".endswith(f".{each}") for each in (domain, *provider.domains)
        )

    def for_model(self, model: str) -> Host:
        """The host for a model, whose id may say where it is."""
        return self

    def adopt_options(self, body: Json, by_name: Mapping[str, Mapping[str, Any]]) -> tuple[Json, list[str]]:
        """The body with the `provider_options` of the cloud's other wire, and the paths of those that cannot cross."""
        return body, []

    def base_url(self) -> str:
        return self._base_url or self._default_url()

    def _default_url(self) -> str:
        variables = " or ".join(self.provider.base_url_variables)
        alternative = f", or {variables} set" if variables else ""
        raise ConfigurationError(f"{self.provider.name} needs base_url={alternative}")

    def adjust_adapter(self, adapter: Adapter) -> Adapter:
        """The adapter as it must be here."""
        return adapter

    def url(self, adapter: Adapter, model: str, action: Action) -> str:
        return adapter.url(self.base_url(), model, action == "stream")

    def wrap(self, body: Json, headers: Headers, action: Action) -> tuple[Json, Headers]:
        """The wire's body and headers as the host takes them. It changes neither, and may be given its own result."""
        return body, headers

    def count_request(self, counter: CountRequestBuilder, model: str, body: Json) -> CountRequest:
        """What asks for the tokens of a chat's wrapped body. `counter` is the wire's own way."""
        return counter(self.base_url(), model, body)

    def embedding_format(self, adapter: Adapter, model: str) -> type[EmbeddingFormat] | None:
        """What writes and reads requests for embeddings here. `model` is the id that the catalog knows."""
        return adapter.embedding_format()

    def embedding_base_url(self, model: str) -> str:
        return self.base_url()

    def listings(self, adapter: Adapter) -> list[Listing]:
        return [Listing(adapter.models_url(self.base_url()), adapter.parse_models)]

    def priced_as(self, asked: str | None, answered: str | None) -> str | None:
        """The id to look a price up by."""
        return answered or asked


def find_host(name: str | None) -> type[Host]:
    """Only the hosts that a program uses are imported."""
    if name is None:
        return Host
    if name not in HOSTS:
        raise ConfigurationError(f"unknown host {name!r}.{did_you_mean(name, HOSTS)}")
    module, kind = HOSTS[name].split(".")
    with importing():
        host: type[Host] = getattr(importlib.import_module(f"{__name__}.{module}"), kind)
    return host


def hosted_body(body: Json, headers: Headers, first_version: str) -> Json:
    """The model moves to the URL, and the version to the body. Each cloud has its own name for the first version."""
    asked = headers.get("anthropic-version") or ""
    body = {"anthropic_version": first_version if asked <= "2023-06-01" else asked, **body}
    body.pop("model", None)
    if mark := body.pop("cache_control", None):
        body["messages"] = with_last_block_marked(body["messages"], mark)
    return body
