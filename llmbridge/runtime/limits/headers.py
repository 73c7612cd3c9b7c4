"""Limits that are known: a caller's ceilings, and those that a provider states in its headers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from ...values.headers import as_seconds, seconds_until_reset

MINUTE = 60  # seconds
SLACK = 0.05  # seconds that a late timer may make up for
WAIT_ROUNDING = 1  # second; providers round a shorter wait up to this

_UNITS = "requests|tokens|input-tokens|output-tokens"
_REMAINING = re.compile(rf".*ratelimit-(?:remaining-({_UNITS}|req)(?:-minute)?|({_UNITS})-remaining)")
_LARGEST_LIMIT = 1e15


class Spacing:
    """A schedule that spreads what is spent evenly over time."""

    def __init__(self) -> None:
        self.ready_at = float("-inf")

    def spend(self, now: float, seconds: float) -> None:
        self.ready_at = max(self.ready_at, now - SLACK) + seconds


class HeaderLimit(NamedTuple):
    """A provider's bucket of one unit, as it was when a request reached it."""

    unit: str
    limit: float
    remaining: float
    refill: float  # in a second

    def seconds_until(self, amount: float) -> float:
        return (amount - self.remaining) / self.refill


def stated_limits(headers: Mapping[str, str]) -> Iterator[HeaderLimit]:
    for name in headers:
        if not (unit := _unit_remaining_in(name)):
            continue
        limit = as_seconds(headers.get(name.replace("remaining", "limit")))
        remaining = as_seconds(headers[name])
        if limit is None or remaining is None or not 1 <= limit <= _LARGEST_LIMIT:  # Azure says -1 for unknown
            continue
        refill = limit / MINUTE
        reset = seconds_until_reset(headers.get(name.replace("remaining", "reset"), ""), headers) or 0
        # No header names the period, but a day's limit is slow to refill.
        if reset > WAIT_ROUNDING and remaining < limit:
            refill = min(refill, (limit - remaining) / (reset - WAIT_ROUNDING))
        yield HeaderLimit(unit, limit, remaining, refill)


@lru_cache(maxsize=256)
def _unit_remaining_in(name: str) -> str | None:
    found = _REMAINING.fullmatch(name)
    unit = found and (found[1] or found[2])
    return "requests" if unit == "req" else unit
