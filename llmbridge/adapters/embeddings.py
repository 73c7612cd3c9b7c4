"""What a wire must know to serve embeddings."""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from array import array
from binascii import a2b_base64
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..catalog.providers import Provider
from ..values.json import Json


class Vectors(NamedTuple):
    """What one response for embeddings holds: the vectors, the input tokens that they used, and the model's id."""

    vectors: list[list[float]]
    tokens: int = 0
    model: str | None = None


class EmbeddingFormat(ABC):
    """A wire's requests for embeddings. A subclass needs `url`, `render` and `parse`. One is made for each call."""

    has_purpose = False  # whether `render` sends the purpose

    def __init__(self, provider: Provider, model: str, dimensions: int | None) -> None:
        self.provider = provider
        self.model = model
        self.dimensions = dimensions

    @abstractmethod
    def url(self, base_url: str) -> str:
        """Where to POST. `base_url` has no trailing slash and no query."""

    @abstractmethod
    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        """The body of one request."""

    @abstractmethod
    def parse(self, body: Json) -> Vectors:
        """The vectors in the order of the texts. A KeyError, TypeError or the like is reported as a ProtocolError."""


def as_vector(written: Any) -> list[float]:
    """A list of numbers, or the base64 of little-endian float32."""
    if isinstance(written, str):
        values = array("f", a2b_base64(written))
        if sys.byteorder == "big":
            values.byteswap()
        vector = values.tolist()
    else:
        vector = array("d", written).tolist()
    if not (vector and math.isfinite(sum(vector))):
        raise ValueError("a vector is empty, or holds what is not a number")
    return vector
