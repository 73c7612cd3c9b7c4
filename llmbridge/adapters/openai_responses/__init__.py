"""OpenAI Responses, used without server-side storage."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ...catalog.profiles import ModelProfile
from ...catalog.providers import Provider
from ...catalog.rule_set import RuleSet
from ...catalog.rules import RequireHistory
from ...values.jsontext import Json, without
from ...values.media import Media
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Part, Reasoning, Text, ToolCall, with_native
from ...values.vendor_data import CHAT, RESPONSES, Native
from ..base import Adapter, Request, is_image_or_pdf, named_settings
from ..decoding import Decoder, Sink
from ..openai import ROOT_COMBINATORS, OpenAIDialect, resource_root
from .request import render
from .response import parse
from .stream import ResponsesDecoder

if TYPE_CHECKING:
    from ...tools.search import WebSearch
    from ..batches import BatchFormat
    from ..counts import Counter
    from ..embeddings import EmbeddingFormat
    from ..search import SearchForm


class OpenAIResponsesAdapter(Adapter):
    protocol = RESPONSES
    setting_fields: ClassVar[Mapping[str, str]] = {
        "max_tokens": "max_output_tokens",
        "temperature": "temperature",
        "top_p": "top_p",
    }
    min_max_tokens = 16
    default_profile = ModelProfile(max_temperature=2)
    rules = (RequireHistory("no_speaker_names"), RequireHistory("unique_call_ids"))
    has_json_mode = has_logprobs = has_typed_tool_choice = True
    dialect = OpenAIDialect()
    hides_cutoff = names_events = True
    call_ids = re.compile(r"(?s).{1,64}")
    tool_names = re.compile(r"[A-Za-z0-9_-]{1,128}")
    refused_at_schema_root = ROOT_COMBINATORS

    def url(self, base_url: str, model: str, stream: bool) -> str:
        return f"{resource_root(base_url)}/responses"

    def models_url(self, base_url: str) -> str:
        return f"{resource_root(base_url)}/models"

    def render(self, request: Request) -> Json:
        return render(request, named_settings(self, request))

    parse = staticmethod(parse)

    def decoder(self, sink: Sink) -> Decoder:
        return ResponsesDecoder(sink)

    def unfinished(self, body: Json) -> Json:
        return without(body, "status")

    def embedding_format(self) -> type[EmbeddingFormat]:
        from ..openai_chat.embeddings import Embeddings

        return Embeddings

    def batch_format(self) -> type[BatchFormat]:
        from ..openai_chat.batches import Batches

        return Batches

    def count_request(self) -> Counter:
        from .counts import count_request

        return count_request

    def search_form(self, search: WebSearch, provider: Provider, profile: ModelProfile) -> SearchForm | None:
        from .search import search_form

        return search_form(search)

    def carries(self, media: Media, role: str, rules: RuleSet) -> bool:
        return role in ("user", "tool") and is_image_or_pdf(media)

    def resumes(self, fields: Mapping[str, Any]) -> bool:
        return bool(fields.get("previous_response_id") or fields.get("conversation"))

    def adopt(self, part: Opaque) -> Opaque | None:
        stored = part.data.get("file") if part.protocol == CHAT else None
        if isinstance(stored, dict) and "file_id" in stored:
            return Opaque(RESPONSES, {"type": "input_file", "file_id": stored["file_id"]})
        return None

    def replayable(self, message: ChatMessage) -> Sequence[Part]:
        """Reasoning needs its content and the item that followed it, and an item's id needs its reasoning."""
        written = message.parts
        parts = [part for part in written if type(part) is not Reasoning or _has_content(part)]
        is_whole = len(parts) == len(written)
        while parts and type(parts[-1]) is Reasoning:
            parts.pop()
        if is_whole and (message.origin or any(type(part) is Reasoning for part in parts)):
            return parts
        return [_without_item_id(part) for part in parts]


def _has_content(part: Reasoning) -> bool:
    return bool(part.native and (part.native.fields.get("encrypted_content") or part.native.fields.get("content")))


def _without_item_id(part: Part) -> Part:
    if type(part) not in (Text, ToolCall) or part.native is None or "id" not in part.native.fields:
        return part
    return with_native(part, Native(RESPONSES, without(part.native.fields, "id", "status"), part.native.issuer))
