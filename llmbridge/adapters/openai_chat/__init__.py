"""OpenAI Chat Completions, which the compatible vendors speak too."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ...catalog.profiles import ModelProfile
from ...catalog.providers import Provider
from ...catalog.rule_set import RuleSet
from ...values.jsontext import without
from ...values.media import File, Image, Media
from ...values.parts import Opaque, with_native
from ...values.vendor_data import CHAT, Native
from ..base import PDF, Adapter, is_image_or_pdf
from ..decoding import Decoder, Sink
from ..openai import ROOT_COMBINATORS, OpenAIDialect, api_root
from .request import render
from .response import parse, unfinished
from .stream import ChatDecoder

if TYPE_CHECKING:
    from ...tools.search import WebSearch
    from ..batches import BatchFormat
    from ..embeddings import EmbeddingFormat
    from ..search import SearchForm


class OpenAIChatAdapter(Adapter):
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
    unfinished = staticmethod(unfinished)

    def decoder(self, sink: Sink) -> Decoder:
        return ChatDecoder(sink)

    def restyled(self, media: Image | File, provider: Provider, rules: RuleSet) -> Image | File:
        if not isinstance(media, File) or media.media_type not in (None, PDF):
            return media
        written = _written_type(media)
        if written == "document_url" and written in rules.refused_parts:
            return with_native(media, None)
        if written is None and provider.document_urls and is_image_or_pdf(media):
            fields = without({"type": "document_url", "document_name": media.filename})
            return with_native(media, Native(CHAT, fields))
        return media

    def embedding_format(self) -> type[EmbeddingFormat]:
        from .embeddings import Embeddings

        return Embeddings

    def batch_format(self) -> type[BatchFormat]:
        from .batches import Batches

        return Batches

    def search_form(self, search: WebSearch, provider: Provider, profile: ModelProfile) -> SearchForm | None:
        from .search import search_form

        return search_form(search, profile)

    def carries(self, media: Media, role: str, rules: RuleSet) -> bool:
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
