"""Vendors' rules of billing that the price list cannot hold; read on 2026-12-26."""

from __future__ import annotations

from ..values.usage import Tariff
from .models import identify

# A Claude model that declines before any output is paid for in these categories alone.
# From platform.claude.com/docs/en/build-with-claude/refusals-and-fallback/pricing.
BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")

# By each seller's name in the price list. The factors are from the sellers' own pages of prices.
TARIFFS = {
    "aws": Tariff({"priority": "1.75", "flex": "0.5"}),
    "azure": Tariff({"priority": "1.75", "flex": "0.5"}, tiers_like="openai"),
    "google": Tariff({"priority": "1.8", "flex": "0.5"}, batches_cache_reads=False),
    "anthropic": Tariff({}, limits_cache_reads=False),  # platform.claude.com/docs/en/api/rate-limits
    "groq": Tariff({}, limits_cache_reads=False),  # console.groq.com/docs/rate-limits
}
# Their replies state the charge, so their models need no row in the price list.
SELLERS_THAT_STATE_CHARGES = ("openrouter", "x-ai")
# Bedrock names the tier here when the body is a model's own.
TIER_HEADER = "x-amzn-bedrock-service-tier"

# Claude's tokens cost this much more in a fixed place. The price list knows that of Bedrock alone.
# From platform.claude.com/docs/en/about-claude/pricing.
REGIONAL_PREMIUM = "1.1"


def costs_more_in_geo(seller: str, model: str, geo: object) -> bool:
    """`geo` is where the reply says that the model ran."""
    return geo == "us" and seller != "aws" and _is_claude_since(model, (4, 6))


def costs_more_in_a_region(seller: str, model: str) -> bool:
    """Whether each endpoint but the global one has the premium."""
    return seller == "google" and "claude" in model and _is_claude_since(model, (4, 5))


def _is_claude_since(model: str, version: tuple[int, int]) -> bool:
    known = identify(model)
    return known is not None and known[2] == "anthropic" and known[1] >= version


def billed_searches(model: str, queries: int) -> int:
    """Gemini before 3 bills a grounded prompt once, and later ones each query. From Google's page of prices."""
    known = identify(model)
    return min(queries, 1) if known and known[1] < (3, 0) else queries
