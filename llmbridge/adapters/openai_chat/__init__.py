"""OpenAI Chat Completions, which the compatible vendors speak too."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ...catalog.profiles import ModelProfile
from ...catalog.providers import Provider
from ...catalog.rule_set import RuleSet
from ...values.base import CHAT, VendorData
from ...values.json import Json, without
from ...values.media import File, Image, Media
from ...values.parts import Opaque, with_native
from ..base import PDF, Adapter, SearchForm, is_image_or_pdf
from ..openai import ROOT_COMBINATORS, OpenAIDialect, api_root
from ..streaming import Decoder, Sink
from .request import render
from .response import parse, without_error_mark
from .stream import ChatDecoder

if TYPE_CHECKING:
    from ...tools.web_search import WebSearch
    from ..batches import BatchFormat
    from ..embeddings import EmbeddingFormat
    from ..uploads import UploadFormat

_DOMAINS = ("allowed_domains", "blocked_domains")


class OpenAIChatAdapter(Adapter):
    """The wire of Chat Completions."""

    protocol = CHAT
    default_profile = ModelProfile(max_temperature=2)
    has_json_mode = has_logprobs = has_typed_tool_choice = True
    has_blocks_in_results = False
    dialect = OpenAIDialect()
    call_ids = re.compile(r"(?s).{1,64}")
    tool_names = re.compile(r"[A-Za-z0-9_-]{1,64}")
    refused_at_schema_root = ROOT_COMBINATORS

    def url(self, base_url: str, model: str, stream: bool) -> str:
        return f"{api_root(base_url)}/chat/completions"

    def models_url(self, base_url: str) -> str:
        return f"{api_root(base_url)}/models"

    render = staticmethod(render)
    parse = staticmethod(parse)
    without_error_mark = staticmethod(without_error_mark)

    def decoder(self, sink: Sink) -> Decoder:
        return ChatDecoder(sink)

    def as_provider_part(self, media: Image | File, provider: Provider, rules: RuleSet) -> Image | File:
        if not isinstance(media, File) or media.media_type not in (None, PDF):
            return media
        written = _written_type(media)
        if written == "document_url" and written in rules.refused_parts:
            return with_native(media, None)
        if written is None and provider.document_urls and is_image_or_pdf(media):
            fields = without({"type": "document_url", "document_name": media.filename})
            return with_native(media, VendorData(CHAT, fields))
        return media

    def embedding_format(self) -> type[EmbeddingFormat]:
        from .embeddings import OpenAIEmbeddings

        return OpenAIEmbeddings

    def upload_format(self) -> type[UploadFormat]:
        from .uploads import ChatUploads

        return ChatUploads

    def batch_format(self) -> type[BatchFormat]:
        from .batches import OpenAIBatches

        return OpenAIBatches

    def search_form(self, search: WebSearch, provider: Provider, profile: ModelProfile) -> SearchForm | None:
        return search_form(search, profile)

    def accepts_media(self, media: Media, role: str, rules: RuleSet) -> bool:
        if role != "user":
            return False
        if written := _written_type(media):
            return written not in rules.refused_parts
        is_for_this_wire = media.native is not None
        if isinstance(media, Image):
            is_fetched = (media.url or "").lower().startswith(("http://", "https://"))
            return not (is_fetched and "remote_image" in rules.refused_parts) and (
                is_for_this_wire or is_image_or_pdf(media)
            )
        if _is_audio(media):
            has_format = is_for_this_wire or media.media_type in ("audio/wav", "audio/mpeg")
            return has_format and "input_audio" not in rules.refused_parts
        is_readable = is_for_this_wire or (media.url is None and is_image_or_pdf(media))
        return is_readable and "file" not in rules.refused_parts

    def takes_block(self, part: Opaque, rules: RuleSet) -> bool:
        kind = part.data.get("type")
        return not (isinstance(kind, str) and kind in rules.refused_parts)


def _written_type(media: Media) -> str | None:
    """The type of the part, where it is one that only some vendors have."""
    return media.native.fields.get("type") if media.native else None


def _is_audio(media: Media) -> bool:
    return media.url is None and (media.media_type or "").startswith("audio/")


def search_form(search: WebSearch, profile: ModelProfile) -> SearchForm | None:
    allowed, blocked = search.allowed_domains, search.blocked_domains
    if profile.chat_search == "web_search_options":
        return SearchForm(fields={"web_search_options": {}})
    if profile.chat_search == "search_settings":
        settings = without({"include_domains": allowed, "exclude_domains": blocked})
        return SearchForm(_DOMAINS, fields={"search_settings": settings} if settings else {})
    if profile.chat_search:
        tool: Json = {"type": profile.chat_search}
        if limits := without({"max_uses": search.max_uses, "allowed_domains": allowed, "excluded_domains": blocked}):
            tool["parameters"] = limits
        return SearchForm(("max_uses", *_DOMAINS), tool, obeys_choice=True)
    return None
