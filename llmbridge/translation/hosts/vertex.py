"""Google's Vertex AI."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import quote

import httpx

from ...adapters.base import Adapter, CountRequest, CountRequestBuilder, only
from ...catalog.location import first_set
from ...catalog.providers import Provider
from ...values.errors import malformed
from ...values.json import Json
from . import Account, Action, Headers, Host, Listing, hosted_body

if TYPE_CHECKING:
    from ...adapters.embeddings import EmbeddingFormat

_GLOBAL = "global"
_MULTI_REGIONS = ("us", "eu")
_COUNTED_FIELDS = ("contents", "systemInstruction", "tools", "generationConfig")


class VertexHost(Host):
    """Vertex as the host of Gemini's wire."""

    _version = "v1beta1"  # v1 refuses the ids of tool calls
    _publisher = "google"
    # Each wire follows its vendor's SDK. Anthropic's reads no key from the environment, and always obeys its region.
    _is_gemini = True
    _methods: ClassVar[Mapping[str, str]] = {"chat": "generateContent", "stream": "streamGenerateContent?alt=sse"}

    def __init__(self, provider: Provider, base_url: str | None, account: Account) -> None:
        super().__init__(provider, base_url and re.sub(r"/v1(beta1)?$", "", base_url), account)
        location = self.location
        # An express key goes to the global host, which a caller who names a region has not chosen.
        if account.auth_kind == "key":
            location.is_express = not (account.region or account.project or (location.region and not self._is_gemini))
        elif account.auth_kind is None and self._is_gemini and first_set(provider.key_variables):
            location.is_express = not (location.region or location.project)
        location.needs_lookup = not (location.project or location.is_express)
        location.region = _GLOBAL if location.is_express else location.region or _GLOBAL

    @classmethod
    def owns(cls, provider: Provider, url: httpx.URL) -> bool:
        return url.scheme == "https" and url.host.endswith(".googleapis.com")

    def _default_url(self) -> str:
        return _origin(self.location.require_region())

    def url(self, adapter: Adapter, model: str, action: Action) -> str:
        return self._method_url(model, self._methods[action])

    def count_request(self, counter: CountRequestBuilder, model: str, body: Json) -> CountRequest:
        return CountRequest(self._method_url(model, "countTokens"), only(body, _COUNTED_FIELDS), "totalTokens")

    def embedding_format(self, adapter: Adapter, model: str) -> type[EmbeddingFormat] | None:
        from ...adapters.gemini.embeddings import VertexContentEmbeddings, VertexPredictEmbeddings
        from ...catalog.embeddings import cloud_form

        if not (self._is_gemini and (form := cloud_form(self.provider, model))):
            return None
        return VertexContentEmbeddings if form.name == "content" else VertexPredictEmbeddings

    def embedding_base_url(self, model: str) -> str:
        return self._model_url(model)

    def _method_url(self, model: str, method: str) -> str:
        return f"{self._model_url(model)}:{method}"

    def _model_url(self, model: str) -> str:
        if any(not segment.strip(".") for segment in model.split("/")):
            raise malformed("model", "an id that a URL can hold", model)
        if whole := re.match(r"projects/[^/]+/locations/([a-z0-9-]+)/", model):
            origin, path = self._base_url or _origin(whole[1]), quote(model, safe="/@:")
        else:
            origin, path = self.base_url(), self._parent() + quote(self._resource(model), safe="/@")
        return f"{origin}/{self._version}/{path}"

    def _parent(self) -> str:
        location = self.location
        if location.is_express:
            return ""
        return f"projects/{quote(location.require_project(), safe=':')}/locations/{location.region}/"

    def _resource(self, model: str) -> str:
        if model.startswith(("publishers/", "endpoints/")):
            return model
        publisher, _, name = model.removeprefix("models/").rpartition("/")
        return f"publishers/{publisher or self._publisher}/models/{name}"

    def priced_as(self, asked: str | None, answered: str | None) -> str | None:
        return (answered or asked or "").rpartition("/")[2]

    def listings(self, adapter: Adapter) -> list[Listing]:
        publishers = ("google",) if self.location.is_express else ("google", "anthropic")
        return [Listing(f"{self.base_url()}/v1beta1/publishers/{name}/models", _parse_list) for name in publishers]


class RawPredictHost(VertexHost):
    """Vertex as the host of Anthropic Messages."""

    _version = "v1"
    _publisher = "anthropic"
    _is_gemini = False
    _methods: ClassVar[Mapping[str, str]] = {"chat": "rawPredict", "stream": "streamRawPredict"}

    def wrap(self, body: Json, headers: Headers, action: Action) -> tuple[Json, Headers]:
        return hosted_body(body, headers, "vertex-2023-10-16"), headers

    def count_request(self, counter: CountRequestBuilder, model: str, body: Json) -> CountRequest:
        own = counter(self.base_url(), model, body)
        counted = own.body | {"model": model.rpartition("/")[2], "anthropic_version": body["anthropic_version"]}
        return own._replace(url=self._method_url("count-tokens", "rawPredict"), body=counted)


def _origin(region: str) -> str:
    if region in _MULTI_REGIONS:
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return "https://aiplatform.googleapis.com" if region == _GLOBAL else f"https://{region}-aiplatform.googleapis.com"


def _parse_list(body: Json) -> tuple[list[str], dict[str, str] | None]:
    ids = [model["name"].rpartition("/")[2] for model in body.get("publisherModels") or ()]
    return ids, {"pageToken": body["nextPageToken"]} if body.get("nextPageToken") else None
