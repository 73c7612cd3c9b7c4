"""Anthropic Messages."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ...catalog.profiles import ModelProfile
from ...catalog.providers import Provider
from ...catalog.rule_set import RuleSet
from ...catalog.rules import DropOption, RequireHistory, Rule, SystemMessages
from ...schema.dialect import FORMATS, STRUCTURE, Dialect
from ...values.base import ANTHROPIC, VendorData
from ...values.forms.read import with_container
from ...values.json import Json, without
from ...values.media import Media
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Part, Reasoning, without_citations
from ...values.replies import ChatResponse
from ..base import Adapter, CountRequest, Request, SearchForm, is_image_or_pdf, named_settings, only
from ..fields import listed
from ..streaming import Decoder, Sink
from .request import MIN_BUDGET, render
from .response import parse
from .stream import AnthropicDecoder

if TYPE_CHECKING:
    from ...tools.web_search import WebSearch
    from ..base import CountRequestBuilder
    from ..batches import BatchFormat
    from ..uploads import UploadFormat

_VERSION = "2023-06-01"  # every server takes it
_STRICTER_VERSION = "2026-10-21"

_SEARCH_VERSION = "web_search_20250305"  # later ones search from code and cite nothing, and Vertex lacks them

_COUNTED_FIELDS = (
    *("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "cache_control"),
    *("context_management", "mcp_servers"),  # betas, which change the input
)


class AnthropicDialect(Dialect):
    """The subset of JSON Schema that Anthropic enforces."""

    keywords = (*STRUCTURE, "const", "pattern", "default")
    formats = (*FORMATS, "uri")
    closed = object_root = True
    recursion = "none"
    max_min_items = 1
    max_schemas: int | None = 20
    max_optional: int | None = 24
    max_unions: int | None = 16


class AnthropicAdapter(Adapter):
    """The wire of Anthropic Messages."""

    protocol = ANTHROPIC
    setting_fields: ClassVar[Mapping[str, str]] = {
        **{name: name for name in ("max_tokens", "temperature", "top_p", "top_k")},
        "stop": "stop_sequences",
    }
    requires_max_tokens = names_events = has_citations = True
    min_max_tokens = 0  # which fills the prompt cache, and writes nothing
    # Other servers than Anthropic's ignore an output schema without a word.
    default_profile = ModelProfile(max_temperature=1, schema_output="prompt")
    rules: tuple[Rule, ...] = (
        RequireHistory("no_blank_text"),
        RequireHistory("no_speaker_names"),
        RequireHistory("unique_call_ids"),
        RequireHistory("user_first"),
        RequireHistory("valid_arguments"),
        SystemMessages("before_reply"),
    )
    has_blocks_in_errors = False
    dialect = AnthropicDialect()
    call_ids = re.compile(r"[A-Za-z0-9_-]+")
    tool_names = re.compile(r"[A-Za-z0-9_-]{1,128}")
    argument_names = re.compile(r"[A-Za-z0-9_.-]{1,64}")
    refused_at_schema_root = ("oneOf", "anyOf", "allOf", "$ref")
    trims_prefill = pauses = True

    def url(self, base_url: str, model: str, stream: bool) -> str:
        return f"{api_root(base_url)}/v1/messages"

    def headers(self) -> dict[str, str]:
        return {"anthropic-version": _VERSION}

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def under_headers(self, headers: Mapping[str, str]) -> Adapter:
        return StricterAnthropicAdapter() if headers.get("anthropic-version", "") >= _STRICTER_VERSION else self

    def render(self, request: Request) -> Json:
        body = render(request, named_settings(self, request))
        if request.citations:
            body["messages"] = [_with_citations(turn) for turn in body["messages"]]
        return body

    def parse(self, body: Json) -> ChatResponse[Any]:
        reply = parse(body)
        if "container" in body:
            reply.choices[0].message = with_container(reply.message, body["container"])
        return reply

    def decoder(self, sink: Sink) -> Decoder:
        return AnthropicDecoder(sink)

    def models_url(self, base_url: str) -> str:
        return f"{api_root(base_url)}/v1/models"

    def parse_models(self, body: Json) -> tuple[list[str], dict[str, str] | None]:
        ids, more = super().parse_models(body)
        return ids, more and {"after_id": body.get("last_id") or ids[-1]}

    def upload_format(self) -> type[UploadFormat]:
        from .uploads import AnthropicUploads

        return AnthropicUploads

    def batch_format(self) -> type[BatchFormat]:
        from .batches import AnthropicBatches

        return AnthropicBatches

    def count_request(self) -> CountRequestBuilder:
        return count_request

    def search_form(self, search: WebSearch, provider: Provider, profile: ModelProfile) -> SearchForm | None:
        return search_form(search)

    def accepts_media(self, media: Media, role: str, rules: RuleSet) -> bool:
        if media.url and "remote_file" in rules.refused_parts:
            return False
        if media.native is not None:  # written for this wire
            return role in ("user", "tool", "assistant")
        return role in ("user", "tool") and is_image_or_pdf(media)

    def takes_block(self, part: Opaque, rules: RuleSet) -> bool:
        source = part.data.get("source")
        is_remote = isinstance(source, dict) and source.get("type") in ("file", "url")
        return not (is_remote and "remote_file" in rules.refused_parts)

    def resumes(self, fields: Mapping[str, Any]) -> bool:
        thread = fields.get("thread")
        return isinstance(thread, Mapping) and thread.get("type") == "continue"

    def replayable(self, message: ChatMessage) -> Sequence[Part]:
        parts = [part for part in message.parts if type(part) is not Reasoning or _is_signed(part)]
        return [without_citations(part) if part.native and _is_cited_elsewhere(part.native) else part for part in parts]

    def reasoning_obstacle(self, request: Request) -> str | None:
        if request.profile.thinking == "adaptive":
            return None
        if request.settings["max_tokens"] <= MIN_BUDGET:
            return f"thinking needs max_tokens above {MIN_BUDGET}"
        opening = None
        for message in reversed(request.messages):
            if message.role == "user" and opening is not None:
                break
            if message.role == "assistant":
                if not message.calls:
                    break
                opening = message
        if opening is not None and not any(type(part) is Reasoning for part in opening.parts):
            return "it cannot start thinking in a tool loop that began without its thinking"
        return None

    def stale_thinking_remedy(self, body: Json) -> tuple[Json, dict[str, str]]:
        thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        return {"thinking": thinking}, {"anthropic-beta": "thinking-binding-controls-2026-08-01"}


class StricterAnthropicAdapter(AnthropicAdapter):
    """The wire under a later version of the API.

    API version 2026-10-21 refuses sampling, documents in assistant turns, and citations on user text.
    """

    rules = (*AnthropicAdapter.rules, DropOption("temperature"), DropOption("top_p"), DropOption("top_k"))

    def accepts_media(self, media: Media, role: str, rules: RuleSet) -> bool:
        return role != "assistant" and super().accepts_media(media, role, rules)

    def replayable(self, message: ChatMessage) -> Sequence[Part]:
        parts = super().replayable(message)
        return [without_citations(part) for part in parts] if message.role == "user" else parts


def api_root(base_url: str) -> str:
    return base_url.removesuffix("/v1/messages").removesuffix("/v1")


def _with_citations(holder: Json) -> Json:
    """A turn or a block with citations on for all its documents, since Anthropic refuses them on only some."""
    if holder.get("type") == "document":
        return holder | {"citations": {"enabled": True}}
    if isinstance(holder.get("content"), list) and holder.get("type") in (None, "tool_result"):
        return holder | {"content": [_with_citations(block) for block in holder["content"]]}
    return holder


def _is_signed(part: Reasoning) -> bool:
    return bool(part.native and (part.native.fields.get("signature") or part.native.fields.get("data")))


def _is_cited_elsewhere(native: VendorData) -> bool:
    """A reply that was converted from another wire has citations without the index that Anthropic checks."""
    return "citations" in native.fields and any(
        citation.get("encrypted_index") == "" for citation in listed(native.fields, "citations")
    )


def search_form(search: WebSearch) -> SearchForm:
    domains = "allowed_domains" if search.allowed_domains else "blocked_domains"  # it refuses both together
    limits = {name: getattr(search, name) for name in ("max_uses", domains)}
    tool = without({"type": _SEARCH_VERSION, "name": search.name, **limits})
    return SearchForm(limits, tool, obeys_choice=True, reserved_name=search.name)


def count_request(base_url: str, model: str, body: Json) -> CountRequest:
    return CountRequest(f"{api_root(base_url)}/v1/messages/count_tokens", only(body, _COUNTED_FIELDS), "input_tokens")
