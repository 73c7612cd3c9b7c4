"""What OpenAI's two wires share."""

from __future__ import annotations

from typing import Any

from ..schema.dialect import FORMATS, STRUCTURE, Dialect
from ..values.annotations import Logprob, Scored, read_logprobs
from ..values.json import Json, without
from ..values.replies import ChatResponse
from .base import OutputFormat
from .fields import listed

ROOT_COMBINATORS = ("oneOf", "anyOf", "allOf", "enum", "const", "not", "$ref")


class OpenAIDialect(Dialect):
    """The subset of JSON Schema that OpenAI enforces."""

    keywords = (
        *STRUCTURE,
        *("const", "pattern", "minLength", "maxLength", "minItems", "maxItems"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    )
    formats = FORMATS
    closed = all_required = object_root = has_lenient_mode = True
    max_depth = 10
    max_properties = 5000


def api_root(base_url: str) -> str:
    """The base URL, where a whole endpoint was given for it."""
    return base_url.removesuffix("/chat/completions").removesuffix("/responses")


def resource_root(base_url: str) -> str:
    root, is_deployment, _ = api_root(base_url).partition("/openai/deployments/")
    return f"{root}/openai" if is_deployment else root  # Azure serves Responses beside its deployments, not in them


def note_tier(reply: ChatResponse[Any], body: Json) -> None:
    """The tier that served the request sets the price, and may not be the one that was asked for."""
    if tier := body.get("service_tier"):
        reply.terms = {"service_tier": str(tier)}


def schema_format(output: OutputFormat) -> Json:
    fields = {"name": output.name, "description": output.description, "schema": output.schema, "strict": output.strict}
    return without(fields)


def read_entries(entries: list[Json]) -> list[Logprob]:
    return read_logprobs((_scored(entry), map(_scored, listed(entry, "top_logprobs"))) for entry in entries)


def _scored(entry: Json) -> Scored:
    return entry.get("token"), entry.get("logprob")
