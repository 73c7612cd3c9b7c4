"""Token counts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .base import Value

if TYPE_CHECKING:
    from decimal import Decimal

    from .pricing import Price


@dataclass(slots=True)
class Usage:
    """Token counts, with one meaning on every wire. `+` and `sum()` add them up."""

    input_tokens: int = 0
    """All of the input, cached tokens included."""
    output_tokens: int = 0
    """All of the output, reasoning included."""
    cache_read_tokens: int = 0
    """The part of the input that was read from the prompt cache."""
    cache_write_tokens: int = 0
    """The part of the input that was written to it."""
    reasoning_tokens: int = 0
    """The part of the output that was reasoning."""

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        if not isinstance(other, Usage):
            return NotImplemented
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )

    def __radd__(self, other: int) -> Usage:
        return self + Usage() if other == 0 else NotImplemented  # sum() starts at 0


class Tariff(Value):
    """A seller's rules of billing, for the models that the price list has no such rate for.

    Attributes:
        tiers: What each service tier multiplies the price of tokens by.
        tiers_like: Another seller, whose factors for a model hold here too.
        batches_cache_reads: Whether a batch halves the price of cache reads, as it does that of other tokens.
        limits_cache_reads: Whether cache reads count against its rate limits.
    """

    __slots__ = __match_args__ = ("tiers", "tiers_like", "batches_cache_reads", "limits_cache_reads")

    def __init__(
        self,
        tiers: Mapping[str, str],
        tiers_like: str | None = None,
        batches_cache_reads: bool = True,
        limits_cache_reads: bool = True,
    ) -> None:
        self.tiers = tiers
        self.tiers_like = tiers_like
        self.batches_cache_reads = batches_cache_reads
        self.limits_cache_reads = limits_cache_reads


USUAL_TARIFF = Tariff({})


class Bill(Value):
    """What one request used. Prices are tiered per request, so bills stay apart."""

    __slots__ = __match_args__ = (
        "seller", "model", "usage", "surcharges", "price",
        "charge", "terms", "tariff", "premium", "extras", "is_batched",
    )  # fmt: skip

    def __init__(
        self, seller: str, model: str, usage: Usage, surcharges: Mapping[str, int], price: Price | None = None
    ) -> None:
        self.seller = seller  # its name in the price list
        self.model = model
        self.usage = usage
        self.surcharges = surcharges  # the counts that only prices need, under their names in genai-prices
        self.price = price  # the caller's own, which beats the charge and the list
        self.charge: Decimal | None = None  # what the reply says that it cost, which beats the list
        self.terms: Mapping[str, str] = {}  # what chooses among a model's rates in genai-prices, such as the tier
        self.tariff = USUAL_TARIFF
        self.premium = "1"  # what the request's region multiplies the list price of tokens by
        self.extras: Sequence[Bill] = ()  # the server's own requests, such as a compaction, which `usage` leaves out
        self.is_batched = False  # which halves the price of tokens


def total_usage(bills: Iterable[Bill]) -> Usage:
    return sum((bill.usage for bill in bills), Usage())
