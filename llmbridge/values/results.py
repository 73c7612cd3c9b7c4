"""What the endpoints beside chat give back: a batch, embeddings, a token count and an estimate."""

from __future__ import annotations

import sys
from array import array
from decimal import Decimal
from typing import Any, Literal

from .adjustments import Adjustment
from .base import Value
from .pricing import price
from .usage import Bill, Usage

Status = Literal["running", "done", "expired", "cancelled", "failed"]


class Batch(Value):
    """Requests that a provider answers in its own time, at half price.

    Attributes:
        id: What `get_batch`, `cancel_batch` and `batch_results` take, in any process.
        status: `running`, `done`, `expired`, `cancelled` or `failed`. A batch that is done may hold failed requests.
        total: The number of requests. It may be 0 while the provider checks the input.
        succeeded: How many have a reply.
        failed: How many the provider reports as ended without one.
        adjustments: What `submit_batch` changed in the requests, each change once. Other methods leave it empty.
    """

    __match_args__ = ("id", "status", "total", "succeeded", "failed")

    def __init__(self, id: str, status: Status, total: int = 0, succeeded: int = 0, failed: int = 0) -> None:
        self.id = id
        self.status = status
        self.total = total
        self.succeeded = succeeded
        self.failed = failed
        self.adjustments: list[Adjustment] = []


class PackedVectors:
    """A row of float32 for each of `count` texts, in one block of memory. Rows come in any order, or never."""

    def __init__(self, count: int) -> None:
        self.width = 0
        self.values = array("f")
        self.has_row = bytearray(count)

    def __len__(self) -> int:
        return len(self.has_row)

    def put(self, position: int, vector: array[float]) -> None:
        """The block grows as the rows arrive, so a job that fails early never takes the memory of all of them."""
        self.width = len(vector)
        start = position * self.width
        if (gap := start - len(self.values)) > 0:
            self.values.frombytes(bytes(gap * self.values.itemsize))
        self.values[start : start + self.width] = vector
        self.has_row[position] = True

    def lists(self) -> list[Any]:
        """A list of floats for each row, or None where it is missing."""
        # All are made before any is filled. New lists start the garbage collector, which would visit every float.
        rows: list[Any] = [[] if has else None for has in self.has_row]
        for at, row in enumerate(rows):
            if row is not None:
                row.extend(self.values[at * self.width : (at + 1) * self.width])
        return rows


class Embeddings(Value):
    """What `embed` gives. `numpy.asarray(embeddings)` is the matrix of float32, with a row for each text.

    Attributes:
        model: The model that made them. Vectors of different models cannot be compared.
        usage: The tokens of all the requests; 0 where the provider reports none.
        adjustments: What was changed so that the provider would take the request.
    """

    __match_args__ = ("vectors", "model", "usage")

    def __init__(self, vectors: list[list[float]] | PackedVectors, model: str, usage: Usage | None = None) -> None:
        self._vectors = vectors
        self.model = model
        self.usage = usage or Usage()
        self.adjustments: list[Adjustment] = []
        self.bills: list[Bill] = []

    @property
    def vectors(self) -> list[list[float]]:
        """A list of floats for each text, in order. They are made at first use, and take eight times the memory."""
        if isinstance(held := self._vectors, PackedVectors):
            held = self._vectors = held.lists()
        return held

    @vectors.setter
    def vectors(self, vectors: list[list[float]]) -> None:
        self._vectors = vectors

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """How numpy reads the packed values, with no copy. Once there are lists, the caller may have changed them."""
        if isinstance(held := self._vectors, PackedVectors):
            values = held.values
        else:
            values = array("f")
            for vector in held:
                values.fromlist(vector)
        typestr = "<f4" if sys.byteorder == "little" else ">f4"
        return {"version": 3, "shape": self._shape(), "typestr": typestr, "data": values}

    def _shape(self) -> tuple[int, int]:
        held = self._vectors
        return len(held), held.width if isinstance(held, PackedVectors) else len(held[0]) if held else 0

    def cost(self) -> Decimal | None:
        """US dollars, or None for an unpriced model. List prices need the `cost` extra."""
        return price(self.bills)

    def __repr__(self) -> str:
        count, width = self._shape()
        return f"Embeddings(vectors=<{count} x {width}>, model={self.model!r}, usage={self.usage})"


class Estimate(Value):
    """What `estimate` gives.

    Attributes:
        requests: How many requests would be sent.
        usage: Their tokens: llmbridge's estimate of the input, and yours of the output.
    """

    __match_args__ = ("requests", "usage")

    def __init__(self, requests: int = 0, usage: Usage | None = None) -> None:
        self.requests = requests
        self.usage = usage or Usage()
        self.bills: list[tuple[Bill, int]] = []  # each with the number of requests that are like it

    def cost(self) -> Decimal | None:
        """US dollars, or None for an unpriced model. List prices need the `cost` extra."""
        total = Decimal(0)
        for bill, count in self.bills:
            if (cost := price([bill])) is None:
                return None
            total += cost * count
        return total


class TokenCount(Value):
    """What `count_tokens` gives.

    Attributes:
        tokens: The input tokens of the request, with its system text, tools and output schema.
        exact: Whether the provider counted them. If not, `tokens` is llmbridge's estimate.
    """

    __slots__ = __match_args__ = ("tokens", "exact")

    def __init__(self, tokens: int, exact: bool) -> None:
        self.tokens = tokens
        self.exact = exact
