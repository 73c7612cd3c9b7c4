"""What embedding models ask of their input, and how servers say that it is too much.

From Google's and OpenAI's docs, pydantic-ai 2.82.0, mistralai 3.12.0 and a running llama-server; read 2026-12-26.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from .models import identify
from .providers import Provider


class EmbeddingRules(NamedTuple):
    prefixes: Mapping[str, str] | None = None  # for each purpose, where the model reads it in the text
    needs_scaling: bool = False  # a shortened vector is not of unit length


# For ids that contain the key; the first that matches holds.
_RULES = {
    "gemini-embedding-001": EmbeddingRules(needs_scaling=True),
    "gemini-embedding-exp": EmbeddingRules(needs_scaling=True),
    "gemini-embedding": EmbeddingRules({"query": "task: search result | query: ", "document": "title: none | text: "}),
}
# Fewer texts in the request may be taken, or will show which one is too long.
TOO_MUCH_INPUT = re.compile(
    r"too (many|large|long)|more batches|batch size|tokens.per.request|(at most|maximum of) \d+ (requests|inputs|items)"
    r"|(array|input) length|maximum (number|request size|input)",
    re.IGNORECASE,
)
TEXT_TOO_LONG = "too large to process"  # llama-server's, under status 500
REQUEST_TOO_LARGE = "request too large"  # OpenAI's, under status 429: it is over a whole minute's tokens


def embedding_rules(model: str) -> EmbeddingRules:
    return next((rules for key, rules in _RULES.items() if key in model.lower()), EmbeddingRules())


def is_chat_model(provider: Provider, model: str) -> bool:
    """Whether the catalog knows it as one."""
    name = model.lower()
    has_rules = identify(name) is not None or any(key in name for key in provider.model_profiles or ())
    return has_rules and "embed" not in name


def serves_sdk_models(provider: Provider) -> bool:
    """Whether it has the embedding models that code for the `openai` package names."""
    return provider.vendor == "openai"
