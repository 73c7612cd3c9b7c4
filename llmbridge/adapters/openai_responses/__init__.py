"""OpenAI Responses, used without server-side storage."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ...catalog.profiles import ModelProfile
from ...catalog.providers import Provider
from ...catalog.rule_set import RuleSet
from ...catalog.rules import RequireHistory
from ...values.base import CHAT, RESPONSES, VendorData
from ...values.json import Json, without
from ...values.media import Media
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Part, Reasoning, Text, ToolCall, with_native
from ..base import Adapter, CountRequest, Request, SearchForm, is_image_or_pdf, named_settings, only
from ..openai import ROOT_COMBINATORS, OpenAIDialect, resource_root
from ..streaming import Decoder, Sink
from .request import is_audio, render
from .response import parse
from .stream import ResponsesDecoder

if TYPE_CHECKING:
    from ...tools.web_search import WebSearch
    from ..base import CountRequestBuilder
    from ..batches import BatchFormat
    from ..embeddings import EmbeddingFormat
    from ..uploads import UploadFormat

_COUNTED_FIELDS = (
    *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "reasoning", "text"),
    *("conversation", "previous_response_id", "personality", "truncation"),
)


class OpenAIResponsesAdapter(Adapter):
    """The wire of Responses."""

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

    def without_error_mark(self, body: Json) -> Json:
        return without(body, "status")

    def embedding_format(self) -> type[EmbeddingFormat]:
        from ..openai_chat.embeddings import OpenAIEmbeddings

        return OpenAIEmbeddings

    def upload_format(self) -> type[UploadFormat]:
        from ..openai_chat.uploads import ResponsesUploads

        return ResponsesUploads

    def batch_format(self) -> type[BatchFormat]:
        from ..openai_chat.batches import OpenAIBatches

        return OpenAIBatches

    def count_request(self) -> CountRequestBuilder:
        return count_request

    def search_form(self, search: WebSearch, provider: Provider, profile: ModelProfile) -> SearchForm | None:
        return search_form(search)

    def accepts_media(self, media: Media, role: str, rules: RuleSet) -> bool:
        return role in ("user", "tool") and (is_image_or_pdf(media) or is_audio(media))

    def resumes(self, fields: Mapping[str, Any]) -> bool:
        return bool(fields.get("previous_response_id") or fields.get("conversation"))

    def convert_block(self, part: Opaque) -> Opaque | None:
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
    return with_native(part, VendorData(RESPONSES, without(part.native.fields, "id", "status"), part.native.issuer))


def search_form(search: WebSearch) -> SearchForm:
    tool: Json = {"type": "web_search"}
    if search.allowed_domains:
        tool["filters"] = {"allowed_domains": search.allowed_domains}
    forcing = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "web_search"}]}
    return SearchForm(["allowed_domains"], tool, obeys_choice=True, forcing_choice=forcing)


def count_request(base_url: str, model: str, body: Json) -> CountRequest:
    return CountRequest(
        f"{resource_root(base_url)}/responses/input_tokens", only(body, _COUNTED_FIELDS), "input_tokens"
    )
