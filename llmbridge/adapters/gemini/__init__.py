"""Gemini generateContent."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import quote

from ...catalog.profiles import ModelProfile
from ...catalog.providers import Provider
from ...catalog.rule_set import RuleSet
from ...catalog.rules import DropOption, RequireHistory, SystemMessages
from ...schema.dialect import STRUCTURE, Dialect
from ...values.base import GEMINI
from ...values.json import Json
from ...values.media import Image, Media
from ..base import PDF, Adapter, CountRequest, Request, SearchForm, named_settings, versioned
from ..fields import mappings, string
from ..streaming import Decoder, Sink
from .request import render
from .response import join_segments, parse
from .stream import GeminiDecoder

if TYPE_CHECKING:
    from ...tools.web_search import WebSearch
    from ..base import CountRequestBuilder
    from ..batches import BatchFormat
    from ..embeddings import EmbeddingFormat
    from ..uploads import UploadFormat

_IN_RESULTS = ("image/png", "image/jpeg", "image/webp", PDF, "text/plain")
_IMAGES = (*_IN_RESULTS[:3], "image/gif", "image/heic", "image/heif", "image/avif", "image/bmp")


class GeminiDialect(Dialect):
    """The subset of JSON Schema that Gemini enforces."""

    keywords = (*STRUCTURE, "prefixItems", "minItems", "maxItems", "minimum", "maximum", "oneOf", "$anchor")
    recursion = "optional"


class GeminiAdapter(Adapter):
    """The wire of Gemini's generateContent."""

    protocol = GEMINI
    setting_fields: ClassVar[Mapping[str, str]] = {
        "max_tokens": "maxOutputTokens",
        "temperature": "temperature",
        "top_p": "topP",
        "top_k": "topK",
        "presence_penalty": "presencePenalty",
        "frequency_penalty": "frequencyPenalty",
        "seed": "seed",
        "stop": "stopSequences",
        "n": "candidateCount",
    }
    default_profile = ModelProfile(max_temperature=2)
    rules = (
        DropOption("parallel_tool_calls"),
        RequireHistory("no_call_first"),
        RequireHistory("no_empty_text"),
        RequireHistory("no_speaker_names"),
        RequireHistory("valid_arguments"),
        SystemMessages("leading"),
    )
    has_json_mode = has_logprobs = has_model_in_url = True
    has_blocks_in_results = False
    dialect = GeminiDialect()
    tool_names = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")

    def url(self, base_url: str, model: str, stream: bool) -> str:
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"{api_root(base_url)}/{model_path(model)}:{method}"

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def render(self, request: Request) -> Json:
        return render(request, named_settings(self, request))

    parse = staticmethod(parse)

    def decoder(self, sink: Sink) -> Decoder:
        return GeminiDecoder(sink)

    def models_url(self, base_url: str) -> str:
        return f"{api_root(base_url)}/models"

    def parse_models(self, body: Json) -> tuple[list[str], dict[str, str] | None]:
        ids = [model["name"].removeprefix("models/") for model in (body["models"] if body else ())]
        return ids, {"pageToken": body["nextPageToken"]} if body.get("nextPageToken") else None

    def embedding_format(self) -> type[EmbeddingFormat]:
        from .embeddings import GeminiEmbeddings

        return GeminiEmbeddings

    def upload_format(self) -> type[UploadFormat]:
        from .uploads import GeminiUploads

        return GeminiUploads

    def batch_format(self) -> type[BatchFormat]:
        from .batches import GeminiBatches

        return GeminiBatches

    def count_request(self) -> CountRequestBuilder:
        return count_request

    def search_form(self, search: WebSearch, provider: Provider, profile: ModelProfile) -> SearchForm | None:
        return search_form(search, provider)

    def accepts_media(self, media: Media, role: str, rules: RuleSet) -> bool:
        kind = media.media_type
        if role == "tool":
            return media.url is None and kind in _IN_RESULTS
        if role not in ("user", "assistant") or media.native or kind is None:
            return role in ("user", "assistant")
        return (
            kind in _IMAGES
            if isinstance(media, Image)
            else kind == PDF or kind.startswith(("audio/", "video/", "text/"))
        )

    def continuation(self, body: Json) -> Json | None:
        for candidate in mappings(body.get("candidates"))[:1]:
            if candidate.get("finishReason") == "CONTINUATION" and (
                token := string(candidate.get("continuationToken"))
            ):
                return {"continuationToken": token}
        return None

    join_segments = staticmethod(join_segments)


def model_path(model: str) -> str:
    collection = "tunedModels/" if model.startswith("tunedModels/") else "models/"
    return collection + quote(model.removeprefix(collection), safe="@")


def api_root(base_url: str) -> str:
    base_url = re.sub(r"/models(/[^/]+:\w*[gG]enerateContent)?$", "", base_url)  # where a whole endpoint was given
    return base_url if "/publishers/" in base_url else versioned(base_url, "v1")  # Vertex has its version earlier


def search_form(search: WebSearch, provider: Provider) -> SearchForm:
    if search.blocked_domains and provider.search_blocks_domains:
        return SearchForm(["blocked_domains"], {"googleSearch": {"excludeDomains": search.blocked_domains}})
    return SearchForm(tool={"googleSearch": {}})


def count_request(base_url: str, model: str, body: Json) -> CountRequest:
    path = model_path(model)
    whole_request = {"generateContentRequest": {"model": path, **body}}  # bare `contents` would leave out the tools
    return CountRequest(f"{api_root(base_url)}/{path}:countTokens", whole_request, "totalTokens")
