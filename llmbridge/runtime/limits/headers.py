"""The limits that a provider states in its headers, and what each request is expected to use of them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ...values.headers import LONGEST_WAIT, as_seconds, seconds_until_reset
from ...values.usage import Usage

MINUTE = 60  # seconds
WAIT_ROUNDING = 1  # second; providers round a shorter wait up to this
WEIGHT_OF_LATEST = 0.1  # of the latest reply, in a moving average

_BYTES_IN_A_TOKEN = 4  # until a reply says better
_USUAL_OUTPUT = 1000  # tokens, until a reply or the request says better
_UNITS = "requests|tokens|input-tokens|output-tokens"
_REMAINING = re.compile(rf".*ratelimit-(?:remaining-({_UNITS}|req)(?:-minute)?|({_UNITS})-remaining)")
_LARGEST_LIMIT = 1e15
_JITTER = 0.02  # seconds; a request that is timed for the very moment of the refill would often come just before it
_RESERVE_STEP = 5  # requests, for each 429
_NEARLY_FULL = 0.9  # of the limit
_LARGEST_RESERVE_SHARE = 0.5  # of what the bucket holds
_LONGEST_RESERVE = 10  # seconds of refill

Cost = dict[str, float]  # by unit, as headers name them


class RequestSize(NamedTuple):
    """What is known of a request before it is sent."""

    model: str = ""
    text_bytes: int = 0  # 0 if it uses no tokens
    most_output: int = 0  # 0 if the caller set no limit


class SentRequest(NamedTuple):
    """A request that was sent, as the limiter remembers it until it ends."""

    number: int  # in the order of sending
    sent_at: float
    in_flight: int  # the requests that were running, this one included
    size: RequestSize
    tokens: float  # an estimate
    spent: Cost  # by all of its model's requests up to this one


class HeaderLimit(NamedTuple):
    """A provider's bucket of one unit, as it was when a request reached it."""

    limit: float
    remaining: float
    refill: float  # in a second
    most_remaining: float  # the highest so far; a bucket may hold far less than its limit

    def seconds_until(self, amount: float) -> float:
        return (amount - self.remaining) / self.refill

    def reserve_seconds(self, amount: float) -> float:
        """How much longer to wait, so that up to this amount stays in the bucket."""
        reserve = min(amount, _LARGEST_RESERVE_SHARE * self.most_remaining)
        return min(reserve / self.refill, _LONGEST_RESERVE)


class Averages:
    """What recent requests took, from which the cost of the next is estimated."""

    def __init__(self) -> None:
        self._text_bytes = float(_BYTES_IN_A_TOKEN)
        self._input_tokens = 1.0
        self._output_tokens = 0.0
        self._count = 0

    def add(self, text_bytes: int, usage: Usage) -> None:
        if text_bytes and usage.total_tokens:
            self._count += 1
            weight = max(1 / self._count, WEIGHT_OF_LATEST)
            self._text_bytes += weight * (text_bytes - self._text_bytes)
            self._input_tokens += weight * (usage.input_tokens - self._input_tokens)
            self._output_tokens += weight * (usage.output_tokens - self._output_tokens)

    def cost(self, size: RequestSize) -> Cost:
        read = size.text_bytes * self._input_tokens / self._text_bytes
        written = self._output_tokens if self._count else size.most_output or _USUAL_OUTPUT
        written = written if size.text_bytes else 0
        return {"requests": 1, "tokens": read + written, "input-tokens": read, "output-tokens": written}


class ModelLimits:
    """What a provider has said of one model's limits. Each model has its own.

    A 429 from an empty bucket shows that other processes draw on it, so each makes this one leave more in reserve. All
    then see the bucket run low before it is empty, and slow down alike. The reserve ends when the bucket is full again.
    """

    def __init__(self) -> None:
        self.averages = Averages()
        self.spent = dict.fromkeys(self.averages.cost(RequestSize()), 0.0)  # by all requests, by estimate
        self.stated: dict[str, tuple[HeaderLimit, SentRequest]] = {}  # each with the request whose answer said so
        self.refused_until = -math.inf  # by a 429 that asked for a very long wait
        self._reserves: dict[str, int] = {}  # by unit, in requests

    def read(self, headers: Mapping[str, str], sent: SentRequest) -> None:
        """Take the limits from a response, unless that of a later request has come before it."""
        for name in headers:
            if (unit := _unit_remaining_in(name)) and (stated := _read_limit(headers, name)):
                known, known_by = self.stated.get(unit, (stated, sent))
                if sent.number < known_by.number:
                    continue
                if known.limit == stated.limit:
                    stated = stated._replace(most_remaining=max(known.most_remaining, stated.remaining))
                if stated.remaining >= _NEARLY_FULL * stated.limit:
                    self._reserves.pop(unit, None)
                elif not stated.remaining and self._reserves.get(unit):  # some servers always say that none is left
                    self._reserves[unit] -= 1
                self.stated[unit] = stated, sent

    def refuse(self, size: RequestSize) -> None:
        """A request met a 429, whose headers have been read."""
        cost = self.averages.cost(size)
        for unit, (stated, _) in self.stated.items():
            if stated.remaining < cost[unit]:
                self._reserves[unit] = self._reserves.get(unit, 0) + _RESERVE_STEP

    def ready_at(self, size: RequestSize) -> float:
        moment = self.refused_until
        if self.stated:
            cost = self.averages.cost(size)
            for unit, (stated, sent) in self.stated.items():
                needed = self.spent[unit] - sent.spent[unit] + min(cost[unit], stated.limit)
                reserve = stated.reserve_seconds(self._reserves.get(unit, 0) * cost[unit])
                moment = max(moment, sent.sent_at + stated.seconds_until(needed) + reserve + _JITTER)
        return moment

    def closed_until(self, size: RequestSize) -> float:
        """The end of a wait that is too long for a call, and that no answer can shorten."""
        moment, cost = self.refused_until, self.averages.cost(size)
        for unit, (stated, sent) in self.stated.items():
            if (seconds := stated.seconds_until(min(cost[unit], stated.limit))) > LONGEST_WAIT + WAIT_ROUNDING:
                moment = max(moment, sent.sent_at + seconds)
        return moment


def _read_limit(headers: Mapping[str, str], name: str) -> HeaderLimit | None:
    """`name` is the header that says what remains. Those of the limit and the reset are named like it."""
    limit = as_seconds(headers.get(name.replace("remaining", "limit")))
    remaining = as_seconds(headers[name])
    if limit is None or remaining is None or not 1 <= limit <= _LARGEST_LIMIT:  # Azure says -1 for unknown
        return None
    refill = limit / MINUTE
    reset = seconds_until_reset(headers.get(name.replace("remaining", "reset"), ""), headers) or 0
    # No header names the period, but a day's limit is slow to refill.
    if reset > WAIT_ROUNDING and remaining < limit:
        refill = min(refill, (limit - remaining) / (reset - WAIT_ROUNDING))
    return HeaderLimit(limit, remaining, refill, remaining)


@lru_cache(maxsize=256)
def _unit_remaining_in(name: str) -> str | None:
    found = _REMAINING.fullmatch(name)
    unit = found and (found[1] or found[2])
    return "requests" if unit == "req" else unit
