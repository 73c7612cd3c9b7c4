"""What tokens cost: by the caller's own price, the reply's stated charge, or the list that genai-prices bundles."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal

from .base import Value
from .errors import ConfigurationError, importing, short_repr
from .json import from_numpy
from .usage import Bill, Tariff, Usage

Amount = float | Decimal
_FEES = ("web_searches", "storage_searches")  # no tier, region or batch changes them
_BATCH = {"processing": "batch"}


class Price(Value):
    """US dollars for a million tokens, for `ModelProfile(price=...)`. Cached tokens cost as input unless priced."""

    __slots__ = __match_args__ = ("input", "output", "cache_read", "cache_write")

    def __init__(
        self, input: Amount, output: Amount, cache_read: Amount | None = None, cache_write: Amount | None = None
    ) -> None:
        self.input = as_amount(input, "input")
        self.output = as_amount(output, "output")
        self.cache_read = None if cache_read is None else as_amount(cache_read, "cache_read")
        self.cache_write = None if cache_write is None else as_amount(cache_write, "cache_write")

    def of(self, usage: Usage) -> Decimal:
        fresh_tokens = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        total = fresh_tokens * self.input + usage.output_tokens * self.output
        total += usage.cache_read_tokens * (self.input if self.cache_read is None else self.cache_read)
        total += usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
        return total / 1_000_000


def as_amount(value: object, name: str, may_be_negative: bool = False) -> Decimal:
    """Dollars as they were typed: 0.1 is a tenth, and not the float nearest to it."""
    value = from_numpy(value)
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    if is_number and (amount := Decimal(str(value))).is_finite() and (may_be_negative or amount >= 0):
        return amount
    least = "" if may_be_negative else ", 0 or more"
    raise ConfigurationError(f"{name} must be a number of US dollars{least}; got {short_repr(value)}")


def price(bills: Iterable[Bill]) -> Decimal | None:
    """The sum in US dollars, or None if any of the models has no price."""
    total = Decimal(0)
    for bill in bills:
        items = (bill, *bill.extras)
        if bill.price:
            total += sum(bill.price.of(item.usage) for item in items) / Decimal(2 if bill.is_batched else 1)
        elif bill.charge is not None:
            total += bill.charge
        else:
            try:
                with importing():
                    total += sum(_list_price(bill, item.model or bill.model, _counts(item)) for item in items)
            except (LookupError, ValueError):  # ValueError: counts that contradict each other
                return None
    return total


def _list_price(bill: Bill, model: str, counts: dict[str, int]) -> Decimal:
    """The price of the bill itself or of one of its extras."""
    terms = _BATCH if bill.is_batched else bill.terms
    listed = _look_up(bill.seller, model, counts, terms)
    tier = terms.get("service_tier", "")
    is_discounted_or_dearer = bill.is_batched or tier in bill.tariff.tiers
    lacks_rate = is_discounted_or_dearer and listed == _look_up(bill.seller, model, counts, {})
    if not lacks_rate and bill.premium == "1":
        return listed
    token_counts = {name: count for name, count in counts.items() if name not in _FEES}
    tokens = _look_up(bill.seller, model, token_counts, terms)
    fees = listed - tokens
    if lacks_rate and bill.is_batched:
        read = 0 if bill.tariff.batches_cache_reads else counts["cache_read_tokens"]
        tokens = (tokens + _look_up(bill.seller, model, {"input_tokens": read, "cache_read_tokens": read}, {})) / 2
    elif lacks_rate:
        tokens *= _tier_factor(bill.tariff, tier, model, token_counts)
    return tokens * Decimal(bill.premium) + fees


def _tier_factor(tariff: Tariff, tier: str, model: str, counts: dict[str, int]) -> Decimal:
    if seller := tariff.tiers_like:
        with suppress(LookupError):
            usual = _look_up(seller, model, counts, {})
            special = _look_up(seller, model, counts, {"service_tier": tier})
            if usual and special != usual:
                return special / usual
    return Decimal(tariff.tiers[tier])


def _look_up(seller: str, model: str, counts: dict[str, int], terms: Mapping[str, str]) -> Decimal:
    """The list gives its usual rate, and no error, for terms that it does not know. Nothing is fetched."""
    try:
        import genai_prices
    except ModuleNotFoundError:
        raise ConfigurationError(
            "cost() needs the `cost` extra: pip install 'llmbridge[cost]' (or pip install genai-prices)"
        ) from None
    usage = genai_prices.Usage(**counts)
    return genai_prices.calc_price(usage, model, provider_id=seller, price_context=terms).total_price


def _counts(bill: Bill) -> dict[str, int]:
    usage = bill.usage
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "output_reasoning_tokens": usage.reasoning_tokens,
        **bill.surcharges,
    }
    # The list must be told how much of each medium was cached. Where the vendor is silent, it is the least possible.
    fresh_tokens = usage.input_tokens - usage.cache_read_tokens
    for medium in ("audio", "image", "video"):
        if tokens := counts.get(f"input_{medium}_tokens"):
            counts.setdefault(f"cache_{medium}_read_tokens", max(0, tokens - fresh_tokens))
    return counts
