"""From the arguments of `embed` to the requests that a target takes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any

import httpx

from ..catalog.embeddings import embedding_rules
from ..values.errors import UnsupportedError, malformed
from ..values.json import encode, from_numpy, replace_lone_surrogates
from .history.inputs import History
from .history.trim import text_tokens
from .options import is_count
from .report import AdjustmentLog
from .target import Target

_SAFE_SHARE = 0.8  # of a limit on tokens, since ours are estimates


def require_embeddings(target: Target) -> None:
    if target.provider.embedding_limits is None or target.adapter.embedding_format() is None:
        raise UnsupportedError(
            f"llmbridge has no embeddings on {target.provider.name}",
            provider=target.provider.name,
            hint='Make a client for another provider, such as Client("openai") or Client("ollama/MODEL").',
        )


class EmbeddingRequests:
    """The texts, cut into parts as they are asked for."""

    def __init__(self, target: Target, texts: Any, dimensions: Any, purpose: Any) -> None:
        dimensions = from_numpy(dimensions)
        if dimensions is not None and not (is_count(dimensions) and dimensions):
            raise malformed("dimensions", "a whole number above 0", dimensions)
        if purpose not in (None, "query", "document"):
            raise malformed("purpose", '"query" or "document"', purpose)
        kind, limits = target.adapter.embedding_format(), target.provider.embedding_limits
        assert kind is not None and limits is not None
        model = target.require_model()
        self.format = kind(target.provider, model, dimensions)
        try:
            self.url = target.endpoint.full_url(self.format.url(target.endpoint.require_base_url()))
        except (httpx.InvalidURL, UnicodeError):
            raise malformed("model", "an id that a URL can hold", model) from None
        self.report = AdjustmentLog(History([]))
        self.texts = self._read(texts)
        self._most_texts, self._most_tokens = limits

        rules = embedding_rules(model)
        self._scales = rules.needs_scaling and dimensions is not None
        self._prefix = rules.prefixes[purpose] if purpose and rules.prefixes else ""
        self._purpose = None if self._prefix else purpose
        if self._purpose and not self.format.has_purpose:
            self.report.add("purpose_unused", "purpose", f"{target.name} embeds queries and documents alike")

    def part_from(self, start: int) -> range:
        """The positions of as many texts as one request should hold, and at least one."""
        room = self._most_tokens * _SAFE_SHARE
        last = min(start + self._most_texts, len(self.texts))
        for position in range(start, last):
            room -= text_tokens(self.texts[position]) + 1
            if room < 0:
                return range(start, max(position, start + 1))
        return range(start, last)

    def halve(self, refused: range) -> None:
        """No later part is as long as one that was too much."""
        self._most_texts = (len(refused) + 1) // 2

    def content(self, part: range) -> bytes:
        return encode(self.format.render([self._prefix + self.texts[position] for position in part], self._purpose))

    def finished(self, vectors: list[list[float]]) -> list[list[float]]:
        return [unit_vector(vector) for vector in vectors] if self._scales else vectors

    def _read(self, given: Any) -> list[str]:
        is_table = hasattr(given, "columns")  # iterating over a data frame gives the names of its columns
        if isinstance(given, Mapping | Set | bytes) or is_table or not isinstance(given, Iterable):
            raise malformed("texts", "a string or a list of strings", given)
        texts = []
        for position, text in enumerate([given] if isinstance(given, str) else given):
            if not isinstance(text, str) or not text:
                raise malformed(f"texts[{position}]", "a string that is not empty", text)
            texts.append(replace_lone_surrogates(text))
            if texts[-1] != text:
                self.report.add("text_mended", f"texts[{position}]", "half a surrogate pair is not valid text")
        return texts


def unit_vector(vector: list[float]) -> list[float]:
    length = math.hypot(*vector) or 1
    return [value / length for value in vector]
