"""What the endpoints beside chat give back: a batch, embeddings, a token count and an estimate."""

from __future__ import annotations

from decimal import Decimal
from typing import Literal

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


class Embeddings(Value):
    """What `embed` gives.

    Attributes:
        vectors: A list of floats for each text, in the order of the texts. All have the same length.
        model: The model that made them. Vectors of different models cannot be compared.
        usage: The tokens of all the requests; 0 where the provider reports none.
        adjustments: What was changed so that the provider would take the request.
    """

    __match_args__ = ("vectors", "model", "usage")

    def __init__(self, vectors: list[list[float]], model: str, usage: Usage | None = None) -> None:
        self.vectors = vectors
        self.model = model
        self.usage = usage or Usage()
        self.adjustments: list[Adjustment] = []
        self.bills: list[Bill] = []

    def cost(self) -> Decimal | None:
        """US dollars, or None for an unpriced model. List prices need the `cost` extra."""
        return price(self.bills)

    def __repr__(self) -> str:
        size = f"{len(self.vectors)} x {len(self.vectors[0]) if self.vectors else 0}"
        return f"Embeddings(vectors=<{size}>, model={self.model!r}, usage={self.usage})"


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
