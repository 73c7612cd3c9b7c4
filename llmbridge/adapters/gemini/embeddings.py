"""Gemini's batchEmbedContents."""

from __future__ import annotations

from collections.abc import Sequence

from ...values.json import Json, without
from ..embeddings import EmbeddingFormat, Vectors, as_vector
from ..fields import count
from . import api_root, model_path


class GeminiEmbeddings(EmbeddingFormat):
    has_purpose = True

    def url(self, base_url: str) -> str:
        return f"{api_root(base_url)}/{model_path(self.model)}:batchEmbedContents"

    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        task = purpose and f"RETRIEVAL_{purpose.upper()}"
        shared = without({"model": model_path(self.model), "taskType": task, "outputDimensionality": self.dimensions})
        return {"requests": [{**shared, "content": {"parts": [{"text": text}]}} for text in texts]}

    def parse(self, body: Json) -> Vectors:
        vectors = [as_vector(item["values"]) for item in body["embeddings"]]
        return Vectors(vectors, count(body, "usageMetadata", "promptTokenCount"))
