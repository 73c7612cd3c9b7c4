"""Bedrock's embeddings. Converse has none, so they go through Invoke, where each family has a body of its own."""

from __future__ import annotations

from collections.abc import Sequence

from ...catalog.embeddings import embedding_rules
from ...values.json import Json, without
from ..embeddings import EmbeddingFormat, Vectors, as_vector
from ..fields import count
from . import model_url


class _InvokeEmbeddings(EmbeddingFormat):
    """The base of the families' formats. Each family is told to refuse a text that is too long, and not to cut it."""

    token_header = "x-amzn-bedrock-input-token-count"

    def url(self, base_url: str) -> str:
        return model_url(base_url, self.model, "invoke")

    def _size(self, field: str) -> Json:
        """A model with one size refuses the field, even where it names that size."""
        return {} if embedding_rules(self.base_model).has_one_size else without({field: self.dimensions})


class TitanEmbeddings(_InvokeEmbeddings):
    """The body of Amazon's Titan, which holds one text."""

    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        return {"inputText": texts[0], **self._size("dimensions")}

    def parse(self, body: Json) -> Vectors:
        return Vectors([as_vector(body["embedding"])], count(body, "inputTextTokenCount"))


class CohereEmbeddings(_InvokeEmbeddings):
    """The body of Cohere's models."""

    has_purpose = True

    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        input_type = f"search_{purpose or 'document'}"
        return {"texts": texts, "input_type": input_type, "truncate": "NONE", **self._size("output_dimension")}

    def parse(self, body: Json) -> Vectors:
        found = body["embeddings"]
        return Vectors([as_vector(each) for each in (found["float"] if isinstance(found, dict) else found)])


class NovaEmbeddings(_InvokeEmbeddings):
    """The body of Amazon's Nova, which holds one text."""

    has_purpose = True

    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        parameters = {
            "embeddingPurpose": "GENERIC_RETRIEVAL" if purpose == "query" else "GENERIC_INDEX",
            **self._size("embeddingDimension"),
            "text": {"value": texts[0], "truncationMode": "NONE"},
        }
        return {"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": parameters}

    def parse(self, body: Json) -> Vectors:
        return Vectors([as_vector(item["embedding"]) for item in body["embeddings"]])


FORMATS: dict[str, type[EmbeddingFormat]] = {
    "titan": TitanEmbeddings,
    "cohere": CohereEmbeddings,
    "nova": NovaEmbeddings,
}
