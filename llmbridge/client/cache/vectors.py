"""A text's vector in the response cache: its key, and its entry. Both are a stored format.

An entry is a line of JSON, with the model and whether the text was cut, and then the values as little-endian float32.
The line of a cut text also has the context window, if the request chose one.
"""

from __future__ import annotations

import json
import sys
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from ...runtime.cache.store import Store, make_key
from ...runtime.flow import Flow
from ...translation.embeddings import EmbeddingRequests
from ...values.json import Json
from ..operation import Plan
from .replies import address_of


class StoredVector(NamedTuple):
    """One text's vector, with the model that the server named and whether it stands for the text's start alone."""

    vector: array[float]
    model: str | None
    is_cut: bool


class VectorCache:
    """The entries of one call's texts. A text has the same key in any call, wherever it stands in the list.

    `sdk_fields` is what else an SDK's request says that may change a vector.
    """

    def __init__(self, store: Store, plan: Plan, requests: EmbeddingRequests, sdk_fields: Json | None = None) -> None:
        self.store = store
        self._deadline = plan.deadline
        self._texts = requests.texts
        self._window = plan.target.adapter.asked_window
        asked = [address_of(plan), requests.format.dimensions, requests.used_purpose]
        if sdk_fields:
            asked.append(sorted(sdk_fields.items()))
        self._key_start = json.dumps(asked, separators=(",", ":")).encode()
        self._unwritten: dict[str, bytes] = {}

    def _key(self, position: int) -> str:
        return make_key("vector", self._key_start + self._texts[position].encode())

    def read(self, positions: Sequence[int]) -> Flow[list[StoredVector | None]]:
        values = yield from self.store.get_many([self._key(position) for position in positions], self._deadline)
        return [None if value is None else self._unpack(value) for value in values]

    def _unpack(self, value: bytes) -> StoredVector | None:
        head, _, packed = value.partition(b"\n")
        try:
            record = json.loads(head)
            if record["cut"] and record.get("window") != self._window:  # another window would cut it elsewhere
                return None
            return StoredVector(_little_endian(array("f", packed)), record["model"], record["cut"])
        except (ValueError, LookupError, TypeError) as error:
            self.store.warn("has a vector that cannot be read", type(error).__name__)
            return None

    def add(self, position: int, vector: array[float], model: str | None, is_cut: bool) -> None:
        window = {"window": self._window} if is_cut and self._window else {}
        head = json.dumps({"model": model, "cut": is_cut, **window}, separators=(",", ":"))
        self._unwritten[self._key(position)] = b"%b\n%b" % (head.encode(), _little_endian(vector).tobytes())

    def write(self) -> Flow[None]:
        """Store what was added since the last time, in one transaction."""
        if values := self._unwritten:
            self._unwritten = {}
            yield from self.store.set_many(values, self._deadline)


def _little_endian(vector: array[float]) -> array[float]:
    """From this machine's byte order, or back to it."""
    if sys.byteorder == "big":
        vector = vector[:]
        vector.byteswap()
    return vector
