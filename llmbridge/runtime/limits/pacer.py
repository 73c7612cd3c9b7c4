"""When the next request may go, by all that is known: a state machine that is told the time and never waits."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ...values.headers import LONGEST_WAIT
from ...values.usage import Usage
from .adaptive import AdaptiveLimit, Refusal
from .headers import MINUTE, WAIT_ROUNDING, HeaderLimit, Spacing, stated_limits

_BYTES_IN_A_TOKEN = 4
_WEIGHT_OF_LATEST = 0.1  # of the latest reply, in a moving average
_USUAL_OUTPUT = 1000  # tokens, until a reply or the request says better
_USUAL_REPLY_SECONDS = 1.0  # until one has come
_PATIENCE = 2 * MINUTE  # with no answer, in which the 429s of calls that share a limiter use up no retries
_FREE_OWN_FAULTS = 2  # a call may be unlucky so many times before its own 429s use up retries

Cost = dict[str, float]  # by unit, as headers name them


class RequestSize(NamedTuple):
    """What is known of a request before it is sent."""

    model: str = ""
    text_bytes: int = 0  # 0 if it uses no tokens
    most_output: int = 0  # 0 if the caller set no limit


class SentRequest(NamedTuple):
    """A request that was sent."""

    number: int
    sent_at: float
    in_flight: int  # the requests that were running, this one included
    size: RequestSize
    tokens: float  # an estimate
    spent: Cost  # by all of its model's requests up to this one


class RefusedCall(NamedTuple):
    """What the 429s of one call have shown so far."""

    number: int  # of its last request
    overtaken_from: int  # an answer to a request of this number or a later one shows that others get through
    own_faults: int  # those that came although later requests were answered, with no pause between
    is_free_retry: bool  # the last of them uses up no retry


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
            weight = max(1 / self._count, _WEIGHT_OF_LATEST)
            self._text_bytes += weight * (text_bytes - self._text_bytes)
            self._input_tokens += weight * (usage.input_tokens - self._input_tokens)
            self._output_tokens += weight * (usage.output_tokens - self._output_tokens)

    def cost(self, size: RequestSize) -> Cost:
        read = size.text_bytes * self._input_tokens / self._text_bytes
        written = self._output_tokens if self._count else size.most_output or _USUAL_OUTPUT
        written = written if size.text_bytes else 0
        return {"requests": 1, "tokens": read + written, "input-tokens": read, "output-tokens": written}


class ModelLimits:
    """What a provider has said of one model's limits. Each model has its own."""

    def __init__(self) -> None:
        self.averages = Averages()
        self.spent = dict.fromkeys(self.averages.cost(RequestSize()), 0.0)
        self.stated: dict[str, tuple[HeaderLimit, SentRequest]] = {}  # each with the request whose answer said so
        self.refused_until = -math.inf

    def ready_at(self, size: RequestSize) -> float:
        moment = self.refused_until
        if self.stated:
            cost = self.averages.cost(size)
            for unit, (stated, sent) in self.stated.items():
                needed = self.spent[unit] - sent.spent[unit] + min(cost[unit], stated.limit)
                moment = max(moment, sent.sent_at + stated.seconds_until(needed))
        return moment

    def closed_until(self, size: RequestSize) -> float:
        """The end of a wait that is too long for a call, and that no answer can shorten."""
        moment, cost = self.refused_until, self.averages.cost(size)
        for unit, (stated, sent) in self.stated.items():
            if (seconds := stated.seconds_until(min(cost[unit], stated.limit))) > LONGEST_WAIT + WAIT_ROUNDING:
                moment = max(moment, sent.sent_at + seconds)
        return moment


class Pacer:
    """The caller's ceilings, the limits in headers and the adaptive limit together. The strictest decides."""

    def __init__(
        self,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        concurrency: int | None = None,
    ) -> None:
        self._request_seconds = MINUTE / (requests_per_minute or math.inf)
        self._token_seconds = MINUTE / (tokens_per_minute or math.inf)
        self._concurrency = concurrency or math.inf
        self._requests, self._tokens = Spacing(), Spacing()
        self._models: defaultdict[str, ModelLimits] = defaultdict(ModelLimits)
        self._adaptive = AdaptiveLimit()
        self.running = 0
        self._reply_seconds = 0.0  # a moving average
        self._newest_answered = -1  # a request's number
        self._refused_since: float | None = None  # the first 429 after the last answer
        self._is_shared = False  # calls have overlapped

    def ready_at(self, size: RequestSize, ignored: int = 0) -> float:
        """When a request may go, unless an answer comes first. `ignored` of the running requests do not count."""
        if (running := self.running - ignored) >= self._concurrency:
            return math.inf
        under_ceilings = max(self._requests.ready_at, self._tokens.ready_at)
        return max(under_ceilings, self._adaptive.ready_at(running), self._models[size.model].ready_at(size))

    def seconds_until_turn(self, now: float, size: RequestSize, waiting: int) -> float:
        """An estimate of how long a request would wait, behind so many of its size."""
        interval = self._interval(size)
        by_the_clock = max(0, self.ready_at(size, self.running) - now)
        needs_an_answer = self.ready_at(size) - now > by_the_clock
        return max(by_the_clock, interval if needs_an_answer else 0) + waiting * interval

    def _interval(self, size: RequestSize) -> float:
        limits = self._models[size.model]
        cost, reply_seconds = limits.averages.cost(size), self._reply_seconds or _USUAL_REPLY_SECONDS
        return max(
            self._request_seconds,
            self._token_seconds * cost["tokens"],
            reply_seconds / self._concurrency,
            self._adaptive.interval(reply_seconds),
            *(cost[unit] / stated.refill for unit, (stated, _) in limits.stated.items()),
        )

    @property
    def has_refusals_in_a_row(self) -> bool:
        return self._adaptive.has_refusals_in_a_row

    def closed_until(self, size: RequestSize) -> float:
        return self._models[size.model].closed_until(size)

    def send(self, now: float, size: RequestSize, ignored: int = 0) -> SentRequest:
        limits = self._models[size.model]
        cost = limits.averages.cost(size)
        limits.spent = {unit: spent + cost[unit] for unit, spent in limits.spent.items()}
        self._requests.spend(now, self._request_seconds)
        self._tokens.spend(now, cost["tokens"] * self._token_seconds)
        self.running += 1
        self._is_shared |= self.running > 1
        sent = SentRequest(self._adaptive.sent, now, self.running - ignored, size, cost["tokens"], limits.spent)
        self._adaptive.send(now, sent.in_flight)
        return sent

    def answer(self, now: float, sent: SentRequest, headers: Mapping[str, str], usage: Usage) -> None:
        self._newest_answered, self._refused_since = max(self._newest_answered, sent.number), None
        weight = _WEIGHT_OF_LATEST if self._reply_seconds else 1
        self._reply_seconds += weight * (now - sent.sent_at - self._reply_seconds)
        self._models[sent.size.model].averages.add(sent.size.text_bytes, usage)
        self.end(sent, headers, usage.total_tokens or sent.tokens)

    def refuse(
        self,
        now: float,
        sent: SentRequest,
        headers: Mapping[str, str],
        retry_after: float | None,
        earlier: RefusedCall | None = None,
    ) -> RefusedCall:
        """A request met a 429. `earlier` is what this gave for the same call's last one."""
        self.end(sent, headers, 0)
        others_get_through = self.running > 0 or (self._refused_since is None and self._newest_answered >= 0)
        if self._refused_since is None:
            self._refused_since = now
        is_paused, own_faults, is_overtaken, overtaken_from = self._adaptive.is_paused, 0, False, self._adaptive.sent
        if earlier:
            self._is_shared |= sent.number > earlier.number + 1
            if self._adaptive.last_paused < earlier.overtaken_from:  # a pause shows that the limit was the cause
                is_overtaken = self._newest_answered >= earlier.overtaken_from
                overtaken_from = overtaken_from if is_overtaken else earlier.overtaken_from
            own_faults = earlier.own_faults + is_overtaken
        # A repeated 429 may be about its request alone. If the limit was the cause, the next request will show it.
        if own_faults or (earlier and self.running and not is_paused):
            self._adaptive.disregard()
        else:
            self._learn(now, sent, retry_after)
        is_patient = self._is_shared and now < self._refused_since + _PATIENCE
        if own_faults and not is_paused:
            is_free = is_overtaken and own_faults <= _FREE_OWN_FAULTS
        else:
            is_free = others_get_through or is_patient
        return RefusedCall(sent.number, overtaken_from, own_faults, is_free)

    def _learn(self, now: float, sent: SentRequest, retry_after: float | None) -> None:
        self._adaptive.refuse(now, Refusal(sent.number, sent.in_flight, self.running, now - sent.sent_at, retry_after))
        if self._adaptive.is_refused_often and retry_after is not None and retry_after > LONGEST_WAIT:
            self._models[sent.size.model].refused_until = now + retry_after

    def end(self, sent: SentRequest, headers: Mapping[str, str], tokens: float) -> None:
        """A request has ended, in whatever way, and used so many tokens."""
        self.running -= 1
        self._tokens.ready_at += (tokens - sent.tokens) * self._token_seconds
        known = self._models[sent.size.model].stated
        for stated in stated_limits(headers):
            if stated.unit not in known or known[stated.unit][1].number < sent.number:
                known[stated.unit] = stated, sent
