"""OpenAI's embeddings, which the compatible vendors serve too."""

from __future__ import annotations

from collections.abc import Sequence

from ...values.json import Json, without
from ..embeddings import EmbeddingFormat, Vectors, as_vector
from ..fields import count, string
from ..openai import api_root


class OpenAIEmbeddings(EmbeddingFormat):
    """The format of OpenAI's embeddings."""

    def url(self, base_url: str) -> str:
        return f"{api_root(base_url).removesuffix('/embeddings')}/embeddings"

    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        size_field = (self.provider.option_fields or {}).get("dimensions", "dimensions")
        return without({"model": self.model, "input": texts, "encoding_format": "base64", size_field: self.dimensions})

    def parse(self, body: Json) -> Vectors:
        items = body["data"]
        by_index = {item.get("index", position): item["embedding"] for position, item in enumerate(items)}
        if by_index.keys() != set(range(len(items))):
            raise ValueError("the indexes of the vectors are not the positions of the texts")
        vectors = [as_vector(by_index[index]) for index in range(len(items))]
        tokens = count(body, "usage", "prompt_tokens") or count(body, "usage", "total_tokens")
        return Vectors(vectors, tokens, string(body.get("model")))
