"""Ollama's /api/embed."""

from __future__ import annotations

from collections.abc import Sequence

from ...values.json import Json, without
from ..embeddings import EmbeddingFormat, Vectors, as_vector
from ..fields import count, string
from .request import api_url


class OllamaEmbeddings(EmbeddingFormat):
    """Ollama's embeddings, with a text that is too long refused and not cut."""

    options: Json | None = None

    def url(self, base_url: str) -> str:
        return api_url(base_url, "embed")

    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        body = {"model": self.model, "input": list(texts), "truncate": False}
        return body | without({"dimensions": self.dimensions, "options": self.options})

    def parse(self, body: Json) -> Vectors:
        vectors = [as_vector(values) for values in body["embeddings"]]
        return Vectors(vectors, count(body, "prompt_eval_count"), string(body.get("model")))


def with_window(tokens: int | None) -> type[OllamaEmbeddings]:
    """The format that asks for this context window, or for none."""
    if tokens is None:
        return OllamaEmbeddings
    return type("OllamaEmbeddings", (OllamaEmbeddings,), {"options": {"num_ctx": tokens}})
