"""Ollama's own API. Unlike its compatible endpoints, it can be told to refuse an input that it would cut."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, ClassVar

from ...catalog import schema_rules
from ...catalog.rule_set import RuleSet
from ...catalog.rules import AllowValues, DropOption, LimitOutput, LimitToolChoice, RequireHistory
from ...schema.dialect import Dialect
from ...values.base import OLLAMA
from ...values.json import Json, without
from ...values.media import Image, Media
from ...values.parts import Opaque
from ..base import Adapter, Request, VisionQuery, named_settings
from ..openai import ROOT_COMBINATORS, OpenAIDialect
from ..streaming import Decoder, Sink
from .request import api_url, render
from .response import LineParser, OllamaDecoder, parse

if TYPE_CHECKING:
    from ..embeddings import EmbeddingFormat

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/webp")


class GrammarDialect(Dialect):
    """What the server's grammar enforces. It takes any root, and leaves a property optional."""

    keywords = OpenAIDialect.keywords
    formats = OpenAIDialect.formats
    has_lenient_mode = True


class OllamaAdapter(Adapter):
    """Ollama's wire. `window` is the context window that the server is asked to load the model with."""

    protocol = OLLAMA
    setting_fields: ClassVar = {
        "max_tokens": "num_predict",
        **{name: name for name in ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty")},
        **{name: name for name in ("seed", "stop")},
    }
    default_profile = schema_rules.GRAMMAR_PROFILE
    rules = (
        *schema_rules.OLLAMA,
        AllowValues("reasoning", ("none", "low", "medium", "high", "max")),
        DropOption("parallel_tool_calls"),
        LimitOutput("strict_tools"),
        LimitToolChoice("any"),
        RequireHistory("no_speaker_names"),
        RequireHistory("valid_arguments"),
    )
    has_json_mode = has_logprobs = streams_json_lines = sets_window = ignores_unseen_images = True
    has_blocks_in_results = False
    dialect = GrammarDialect()
    framer = LineParser
    tool_names = re.compile(r"[A-Za-z0-9_-]{1,64}")
    refused_at_schema_root = ROOT_COMBINATORS

    def __init__(self, window: int | None = None) -> None:
        self.asked_window = window

    def with_window(self, tokens: int) -> Adapter:
        return type(self)(tokens)

    def url(self, base_url: str, model: str, stream: bool) -> str:
        return api_url(base_url, "chat")

    def render(self, request: Request) -> Json:
        return render(request, named_settings(self, request) | without({"num_ctx": self.asked_window}))

    parse = staticmethod(parse)

    def without_error_mark(self, body: Json) -> Json:
        return body | {"done": True}

    def decoder(self, sink: Sink) -> Decoder:
        return OllamaDecoder(sink)

    def models_url(self, base_url: str) -> str:
        return api_url(base_url, "tags")

    def parse_models(self, body: Json) -> tuple[list[str], None]:
        return [model["name"] for model in body["models"] or ()], None

    def embedding_format(self) -> type[EmbeddingFormat]:
        from .embeddings import with_window

        return with_window(self.asked_window)

    def vision_query(self, base_url: str, model: str) -> VisionQuery:
        return VisionQuery(api_url(base_url, "show"), {"model": model}, _has_vision)

    def accepts_media(self, media: Media, role: str, rules: RuleSet) -> bool:
        return role == "user" and isinstance(media, Image) and media.url is None and media.media_type in _IMAGE_TYPES

    def takes_block(self, part: Opaque, rules: RuleSet) -> bool:
        return False  # a message's content is one string


def _has_vision(description: Json) -> bool | None:
    capabilities = description.get("capabilities")
    return "vision" in capabilities if isinstance(capabilities, list) and capabilities else None
