"""What a wire must know to serve embeddings."""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..catalog.providers import Provider
from ..values.json import Json, core


class Vectors(NamedTuple):
    """One response for embeddings: the vectors, the input tokens that they used, and the model's id.

    `truncated` has the positions in the request of the texts that the server says it cut.
    """

    vectors: Sequence[Sequence[float]]
    tokens: int = 0
    model: str | None = None
    truncated: Collection[int] = ()


class EmbeddingFormat(ABC):
    """A wire's requests for embeddings. A subclass needs `url`, `render` and `parse`. One is made for each call."""

    has_purpose = False  # whether `render` sends the purpose
    token_header: str | None = None  # the response header with the input tokens, where the body lacks them

    def __init__(self, provider: Provider, model: str, dimensions: int | None, base_model: str | None = None) -> None:
        self.provider = provider
        self.model = model
        self.dimensions = dimensions
        self.base_model = base_model or model

    @abstractmethod
    def url(self, base_url: str) -> str:
        """Where to POST. `base_url` has no trailing slash and no query."""

    def url_for(self, base_url: str, count: int) -> str:
        """Where to POST so many texts, for a wire on which that matters."""
        return self.url(base_url)

    @abstractmethod
    def render(self, texts: Sequence[str], purpose: str | None) -> Json:
        """The body of one request."""

    @abstractmethod
    def parse(self, body: Json) -> Vectors:
        """The vectors in the order of the texts. A KeyError, TypeError or the like is reported as a ProtocolError."""


def as_vector(written: Any) -> array[float]:
    """The float32 of a list of numbers, or of their little-endian base64."""
    if isinstance(written, array) and written.typecode == "f":
        return written
    if isinstance(written, str):
        vector = array("f", _base64_decoder()(written.replace("\n", "").replace("\r", "")))  # some encoders wrap
        if sys.byteorder == "big":
            vector.byteswap()
    else:
        try:
            vector = array("f", written)
        except OverflowError:
            raise ValueError("a vector holds a number that is too large") from None
    if not (vector and _is_finite(vector)):
        raise ValueError("a vector is empty, or holds what is not a number")
    return vector


@cache
def _base64_decoder() -> Callable[[str], bytes]:
    """pydantic's, which takes a third of binascii's time. That is an eighth of a whole call."""
    decode: Callable[[str], bytes] = (
        core().SchemaValidator({"type": "bytes"}, {"val_json_bytes": "base64"}).validate_python
    )
    return decode


def _is_finite(vector: array[float]) -> bool:
    """Only a value whose high byte is 7F or FF can fail. Looking for those spares making a float of each value."""
    high_bytes = vector.tobytes()[3 if sys.byteorder == "little" else 0 :: 4]
    return not (0x7F in high_bytes or 0xFF in high_bytes) or math.isfinite(sum(vector))
