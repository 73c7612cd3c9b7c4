"""Bedrock Converse. One wire serves many families of models, so an adapter is made for one model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote

from ...catalog.converse import UNKNOWN, ConverseFamily, family_of
from ...catalog.models import without_geography
from ...catalog.profiles import ModelProfile
from ...catalog.providers import Provider
from ...catalog.rule_set import RuleSet
from ...catalog.rules import DropOption, RequireHistory, Rule, SystemMessages
from ...schema.dialect import Dialect
from ...values.base import CONVERSE
from ...values.errors import malformed
from ...values.headers import comma_items
from ...values.json import Json, at
from ...values.media import Media
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Part, Reasoning, Text
from ...values.replies import ChatResponse
from ..anthropic import AnthropicAdapter, AnthropicDialect
from ..anthropic.request import thinking_fields
from ..aws_frames import FrameParser
from ..base import Adapter, CountRequest, Request, named_settings, only
from ..streaming import Decoder, Sink
from .request import effort_fields, format_of, render, search_form
from .response import parse
from .stream import ConverseDecoder

if TYPE_CHECKING:
    from ...tools.web_search import WebSearch
    from ..base import CountRequestBuilder, SearchForm

_ANTHROPIC = AnthropicAdapter()
_COUNTED_FIELDS = ("messages", "system", "toolConfig", "additionalModelRequestFields")


class ConverseDialect(AnthropicDialect):
    """The subset of JSON Schema that Converse enforces: Anthropic's, without its limits on size."""

    max_schemas = max_optional = max_unions = None


class ConverseAdapter(Adapter):
    """The wire of Converse, for one model of one family."""

    protocol = CONVERSE
    setting_fields: ClassVar = {
        "max_tokens": "maxTokens",
        "temperature": "temperature",
        "top_p": "topP",
        "top_k": "topK",
        "stop": "stopSequences",
    }
    default_profile = ModelProfile(max_temperature=1, schema_output="prompt")
    rules: tuple[Rule, ...] = (
        DropOption("parallel_tool_calls"),
        RequireHistory("no_blank_text"),
        RequireHistory("no_speaker_names"),
        RequireHistory("unique_call_ids"),
        RequireHistory("user_first"),
        RequireHistory("valid_arguments"),
        SystemMessages("leading"),
    )
    has_blocks_in_errors = has_choice_none = False
    dialect: Dialect = ConverseDialect()
    framer = FrameParser
    names_events = True
    call_ids = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
    tool_names = re.compile(r"[A-Za-z0-9_-]{1,64}")
    refused_at_schema_root = _ANTHROPIC.refused_at_schema_root
    trims_prefill = needs_called_tools = files_need_text = True
    filler = "."

    def __init__(self, model: str = "", family: ConverseFamily = UNKNOWN) -> None:
        self._model, self._family = model, family
        self.profile_changes = family.profile
        self.rules = (*self.rules, *family.rules, *(() if family.top_k_path else (DropOption("top_k"),)))

    def url(self, base_url: str, model: str, stream: bool) -> str:
        return model_url(base_url, model, "converse-stream" if stream else "converse")

    def render(self, request: Request) -> Json:
        return render(request, named_settings(self, request), self._family, self.model_fields(request))

    def model_fields(self, request: Request) -> Json:
        """What Converse has no field for, in the model's own words."""
        return effort_fields(request, self._family)

    def parse(self, body: Json) -> ChatResponse[Any]:
        return parse(body, self._family)

    def decoder(self, sink: Sink) -> Decoder:
        return ConverseDecoder(sink)

    def count_request(self) -> CountRequestBuilder:
        return count_request

    def search_form(self, search: WebSearch, provider: Provider, profile: ModelProfile) -> SearchForm | None:
        return search_form(self._family)

    def accepts_media(self, media: Media, role: str, rules: RuleSet) -> bool:
        family, (kind, _) = self._family, format_of(media)
        if media.url and not (family.reads_s3 and media.url.startswith("s3://")):
            return False
        return kind in family.media and (role == "user" or (role == "tool" and kind in family.media_in_results))

    def convert_fields(self, fields: Json) -> Json:
        mark, lifetimes = fields.get("cache_control"), self._family.cache_lifetimes
        if not lifetimes or not isinstance(mark, dict):
            return {}
        return {"cache_control": mark if mark.get("ttl", "5m") in lifetimes else {"type": "ephemeral"}}

    def replayable(self, message: ChatMessage) -> Sequence[Part]:
        """All of Bedrock's families are one issuer, and each refuses the reasoning and the blocks of the others."""
        writer = message.origin.model if message.origin else self._model
        is_own = writer == self._model or (self._family is not UNKNOWN and family_of(writer).name == self._family.name)
        parts: list[Part] = []
        for part in message.parts:
            if part.native is None or part.native.protocol != CONVERSE:
                parts.append(part)
            elif type(part) is Text:  # its citations are for the reader
                parts += [Text(part.text)] if part.text else []
            elif is_own and (
                type(part) is Opaque or (type(part) is Reasoning and self._takes_back(part.native.fields))
            ):
                parts.append(part)
        return parts

    def _takes_back(self, reasoning: Json) -> bool:
        rule = self._family.takes_back
        is_signed = "signature" in reasoning or "redactedContent" in reasoning
        return rule == "any_reasoning" or (rule == "signed_reasoning" and is_signed)


class AnthropicConverseAdapter(ConverseAdapter):
    """Converse for Claude, whose reasoning and tool choice go in Anthropic's own fields."""

    requires_max_tokens = has_choice_none = True  # a thinking budget is a share of the limit
    has_citations = True
    dialect = _ANTHROPIC.dialect
    call_ids = re.compile(r"[A-Za-z0-9_-]{1,64}")
    argument_names = _ANTHROPIC.argument_names

    def model_fields(self, request: Request) -> Json:
        fields = thinking_fields(request) if request.reasoning else {}
        if request.tool_choice and request.tool_choice.mode == "none":
            fields["tool_choice"] = {"type": "none"}
        return fields

    def convert_fields(self, fields: Json) -> Json:
        if fields.get("type") in ("thinking", "redacted_thinking"):
            return fields if fields.get("signature") or fields.get("data") else {}
        return super().convert_fields(fields)

    def reasoning_obstacle(self, request: Request) -> str | None:
        return _ANTHROPIC.reasoning_obstacle(request)

    def stale_thinking_remedy(self, body: Json) -> tuple[Json, dict[str, str]]:
        fields, headers = _ANTHROPIC.stale_thinking_remedy(body)
        own = at(body, "additionalModelRequestFields", "anthropic_beta") or ()
        betas = comma_items(*map(str, own), headers["anthropic-beta"])
        return {"additionalModelRequestFields": fields | {"anthropic_beta": betas}}, {}


class BedrockConverseAdapter(ConverseAdapter):
    """Converse before the model is known. It gives the adapter for the model's family."""

    def for_model(self, model: str, base_model: str) -> Adapter:
        family = family_of(base_model)
        if family.is_anthropic:
            return AnthropicConverseAdapter(model, family)
        return ConverseAdapter(model, family)


def model_url(base_url: str, model: str, method: str, safe: str = "") -> str:
    """`safe` has the characters that the wire's own SDK leaves unescaped."""
    if not model.strip("."):
        raise malformed("model", "an id that a URL can hold", model)
    return f"{base_url}/model/{quote(model, safe=safe)}/{method}"


def count_request(base_url: str, model: str, body: Json) -> CountRequest:
    return wrapped_count_request(base_url, model, {"converse": only(body, _COUNTED_FIELDS)})


def wrapped_count_request(base_url: str, model: str, request: Json) -> CountRequest:
    """The count of either wire. It takes a model's own id, and not that of an inference profile."""
    own_id = without_geography(model.rpartition(":inference-profile/")[2])
    return CountRequest(model_url(base_url, own_id, "count-tokens"), {"input": request}, "inputTokens")
