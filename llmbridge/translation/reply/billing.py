"""From a reply to its bill: what it used, what it says that it cost, and on which terms it was served."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ...adapters.fields import inner
from ...catalog import billing
from ...values.json import Json
from ...values.replies import ChatResponse
from ...values.usage import USUAL_TARIFF, Bill, Usage
from ..history.trim import as_sent, part_tokens, tokens_in
from ..target import Target

if TYPE_CHECKING:
    from decimal import Decimal

    from ..request.prepare import RenderedRequest

_TICKS_IN_A_DOLLAR = 10**10


def bill_for(target: Target, reply: ChatResponse[Any], usage: Usage) -> Bill:
    """`usage` is the share of the reply's that this request used."""
    bill = target.bill(reply.model, usage, reply.surcharges)
    bill.terms, bill.extras = reply.terms, reply.extras
    bill.tariff = billing.TARIFFS.get(bill.seller, USUAL_TARIFF)
    if target.provider.cloud and (tier := reply.headers.get(billing.TIER_HEADER)):
        bill.terms = {**bill.terms, "service_tier": tier.lower()}
    reported = inner(reply.raw, "usage")
    if "cost" in reported or "cost_in_usd_ticks" in reported:
        bill.charge = _stated_charge(reported)
    if billing.costs_more_in_geo(bill.seller, bill.model, reported.get("inference_geo")) or (
        billing.costs_more_in_a_region(bill.seller, bill.model) and _is_regional(target)
    ):
        bill.premium = billing.REGIONAL_PREMIUM
    return bill


def estimated_bill(rendered: RenderedRequest, partial: ChatResponse[Any], reported: Usage) -> Bill:
    """The bill of a reply whose usage never came. Most wires report it only at the end, and charge all the same."""
    from ..request.window import tokens_beside_messages

    written = sum(part_tokens(part) for part in partial.message.parts)
    unreported = Usage(output_tokens=max(0, math.ceil(written) - partial.usage.output_tokens))
    if not reported.input_tokens:
        sent = tokens_in(as_sent(list(rendered.messages))) + tokens_beside_messages(rendered)
        unreported.input_tokens = math.ceil(sent)
    return bill_for(rendered.target, partial, reported + unreported)


def _is_regional(target: Target) -> bool:
    """The URL tells, since a model's own id may name its region."""
    location = target.url(stream=False).path.partition("/locations/")[2].partition("/")[0]
    return location not in ("", "global")


def _stated_charge(usage: Json) -> Decimal | None:
    """In the words of xAI, Perplexity or OpenRouter."""
    if (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_IN_A_DOLLAR
    charge = _amount(inner(usage, "cost").get("total_cost", usage.get("cost")))
    if charge is None or usage.get("is_byok") is not True:
        return charge
    # With the caller's own key at the vendor, `cost` is only the gateway's share.
    upstream = _amount(inner(usage, "cost_details").get("upstream_inference_cost"))
    return None if upstream is None else charge + upstream


def _amount(value: Any) -> Decimal | None:
    """An odd one counts as unstated."""
    from decimal import Decimal

    return Decimal(str(value)) if type(value) in (int, float) and 0 <= value < 1e18 else None
