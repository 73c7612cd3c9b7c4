"""What embedding models ask of their input, and how servers say that it is too much.

From the docs of Google, OpenAI and AWS, pydantic-ai 2.84.0, google-genai 3.12.0, mistralai 3.12.0 and a running
llama-server; read 2026-12-29.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from .models import identify
from .providers import Provider


class EmbeddingRules(NamedTuple):
    """What an embedding model asks of its input and its vectors."""

    prefixes: Mapping[str, str] | None = None  # for each purpose, where the model reads it in the text
    needs_scaling: bool = False  # a shortened vector is not of unit length
    has_one_size: bool = False  # it has no field for `dimensions`


# For ids that contain the key; the first that matches holds.
_RULES = {
    "gemini-embedding-001": EmbeddingRules(needs_scaling=True),
    "gemini-embedding-exp": EmbeddingRules(needs_scaling=True),
    "gemini-embedding": EmbeddingRules({"query": "task: search result | query: ", "document": "title: none | text: "}),
    "titan-embed-text-v1": EmbeddingRules(has_one_size=True),
    "titan-embed-g1-text": EmbeddingRules(has_one_size=True),
    "embed-english-v3": EmbeddingRules(has_one_size=True),
    "embed-multilingual-v3": EmbeddingRules(has_one_size=True),
}


class CloudForm(NamedTuple):
    """Which of a cloud's bodies a model takes, and how many texts, where that is fewer than the provider's limit."""

    name: str
    max_texts: int | None = None


# For each cloud, and for ids that contain the key; the first that matches holds.
_CLOUD_FORMS = {
    "aws": {
        "titan-embed-text": CloudForm("titan", 1),
        "titan-embed-g1-text": CloudForm("titan", 1),
        "cohere.embed": CloudForm("cohere"),
        "multimodal-embeddings": CloudForm("nova", 1),
    },
    "google": {
        "gemini-embedding-001": CloudForm("predict", 1),
        "maas": CloudForm("content", 1),
        "gemini": CloudForm("content", 100),
        "": CloudForm("predict"),
    },
}
# Fewer texts in the request may be taken, or will show which one is too long.
TOO_MUCH_INPUT = re.compile(
    r"too (many|large|long)|more batches|batch size|tokens.per.request|(at most|maximum of) \d+ (requests|inputs|items)"
    r"|(array|input) length|maximum (number|request size|input)",
    re.IGNORECASE,
)
# llama-server's, under status 500, then Titan's and Cohere's.
TEXT_TOO_LONG = re.compile(r"too large to process|too many input tokens|expected maxLength", re.IGNORECASE)
# The limit for one text, as Titan, Cohere, Vertex and llama-server state it.
TEXT_LIMIT = re.compile(r"(?:max input tokens|maxLength|supports up to|current batch size):? (\d{1,9})", re.IGNORECASE)
REQUEST_TOO_LARGE = "request too large"  # OpenAI's, under status 429: it is over a whole minute's tokens


def embedding_rules(model: str) -> EmbeddingRules:
    return next((rules for key, rules in _RULES.items() if key in model.lower()), EmbeddingRules())


def cloud_form(provider: Provider, model: str) -> CloudForm | None:
    forms = _CLOUD_FORMS.get(provider.cloud or "", {})
    return next((form for key, form in forms.items() if key in model.lower()), None)


def is_same_model(one: str, other: str) -> bool:
    """Whether two answers name one model. A gateway may put its upstream's name in front, or not."""
    return one.lower().rpartition("/")[2] == other.lower().rpartition("/")[2]


def is_chat_model(provider: Provider, model: str) -> bool:
    """Whether the catalog knows it as one."""
    name = model.lower()
    has_rules = identify(name) is not None or any(key in name for key in provider.model_profiles or ())
    return has_rules and "embed" not in name


def serves_sdk_models(provider: Provider) -> bool:
    """Whether it has the embedding models that code for the `openai` package names."""
    return provider.vendor == "openai"


def reads_sdk_tokens(model: str) -> bool:
    """Whether it is one of OpenAI's, whose token ids code for the `openai` package may send in place of text."""
    return model.rpartition("/")[2].startswith(("text-embedding-3-", "text-embedding-ada-"))
