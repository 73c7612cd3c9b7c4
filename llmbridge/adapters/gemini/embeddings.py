"""Google's embeddings: those of the Gemini API, and the two forms on Vertex."""

from __future__ import annotations

from collections.abc import Sequence

from ...values.json import Json, without
from ..embeddings import EmbeddingFormat, Vectors, as_vector
from ..fields import count, inner
from . import api_root, model_path


class GeminiEmbeddings(EmbeddingFormat):
    """The embeddings of the Gemini API."""

    has_purpose = True

    def url(self, base_url: str) -> str:
        return f"{api_root(base_url)}/{model_path(self.model)}:batchEmbedContents"

    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        task = _task(purpose)
        shared = without({"model": model_path(self.model), "taskType": task, "outputDimensionality": self.dimensions})
        return {"requests": [{**shared, "content": {"parts": [{"text": text}]}} for text in texts]}

    def parse(self, body: Json) -> Vectors:
        vectors = [as_vector(item["values"]) for item in body["embeddings"]]
        return Vectors(vectors, count(body, "usageMetadata", "promptTokenCount"))


class VertexContentEmbeddings(EmbeddingFormat):
    """Vertex's form for Gemini's models. The base URL is the model's own, and a long text is refused, not cut."""

    has_purpose = True

    def url(self, base_url: str) -> str:
        return f"{base_url}:batchEmbedContents"

    def url_for(self, base_url: str, count: int) -> str:
        return f"{base_url}:embedContent" if count == 1 else self.url(base_url)

    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        config = without({"taskType": _task(purpose), "outputDimensionality": self.dimensions}) | {
            "autoTruncate": False
        }
        # Several parts in one content would give one vector.
        items = [{"content": {"parts": [{"text": text}]}, "embedContentConfig": config} for text in texts]
        return items[0] if len(items) == 1 else {"requests": items}

    def parse(self, body: Json) -> Vectors:
        items = [body["embedding"]] if "embedding" in body else body["embeddings"]
        truncated = [index for index, item in enumerate(items) if body.get("truncated") or _is_truncated(item)]
        tokens = count(body, "usageMetadata", "promptTokenCount")
        return Vectors([as_vector(item["values"]) for item in items], tokens, truncated=truncated)


class VertexPredictEmbeddings(EmbeddingFormat):
    """Vertex's form for its other models, with the same base URL and the same refusal."""

    has_purpose = True

    def url(self, base_url: str) -> str:
        return f"{base_url}:predict"

    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        return {
            "instances": [without({"content": text, "task_type": _task(purpose)}) for text in texts],
            "parameters": without({"outputDimensionality": self.dimensions}) | {"autoTruncate": False},
        }

    def parse(self, body: Json) -> Vectors:
        items = [prediction["embeddings"] for prediction in body["predictions"]]
        truncated = [index for index, item in enumerate(items) if _is_truncated(item)]
        tokens = sum(count(item, "statistics", "token_count") for item in items)
        return Vectors([as_vector(item["values"]) for item in items], tokens, truncated=truncated)


def _task(purpose: str | None) -> str | None:
    return purpose and f"RETRIEVAL_{purpose.upper()}"


def _is_truncated(item: Json) -> bool:
    return bool(item.get("truncated") or inner(item, "statistics").get("truncated"))
