"""When the next request may go, by all that is known: a state machine that is told the time and never waits."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from ...values.headers import LONGEST_WAIT
from ...values.usage import Usage
from .adaptive import AdaptiveLimit, Spacing
from .blame import Blame, Verdict
from .estimates import Refusal
from .headers import MINUTE, WEIGHT_OF_LATEST, ModelLimits, RequestSize, SentRequest

_USUAL_REPLY_SECONDS = 1.0  # until one has come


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
        self._blame = Blame(self._adaptive)
        self.running = 0
        self._reply_seconds = 0.0  # a moving average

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
        """The end of a wait that is too long for a call, as under a day's limit."""
        return self._models[size.model].closed_until(size)

    def send(self, now: float, size: RequestSize, ignored: int = 0) -> SentRequest:
        limits = self._models[size.model]
        cost = limits.averages.cost(size)
        limits.spent = {unit: spent + cost[unit] for unit, spent in limits.spent.items()}
        self._requests.spend(now, self._request_seconds)
        self._tokens.spend(now, cost["tokens"] * self._token_seconds)
        self.running += 1
        self._blame.is_shared |= self.running > 1
        sent = SentRequest(self._adaptive.sent, now, self.running - ignored, size, cost["tokens"], limits.spent)
        self._adaptive.send(now, sent.in_flight)
        return sent

    def answer(
        self, now: float, sent: SentRequest, headers: Mapping[str, str], usage: Usage, earlier: Verdict | None = None
    ) -> None:
        """A request was answered. `earlier` is the verdict on its call's last 429, if it met one."""
        self._blame.note_answer(sent.number, earlier)
        weight = WEIGHT_OF_LATEST if self._reply_seconds else 1
        self._reply_seconds += weight * (now - sent.sent_at - self._reply_seconds)
        self._models[sent.size.model].averages.add(sent.size.text_bytes, usage)
        self.end(sent, headers, usage.total_tokens or sent.tokens)

    def refuse(
        self,
        now: float,
        sent: SentRequest,
        headers: Mapping[str, str],
        retry_after: float | None,
        earlier: Verdict | None = None,
    ) -> Verdict:
        """A request met a 429. `earlier` is what this gave for the same call's previous one."""
        self.end(sent, headers, 0)
        verdict = self._blame.judge(now, sent.number, self.running > 0, earlier)
        if not verdict.is_about_the_limit:
            self._adaptive.disregard()
            return verdict
        limits = self._models[sent.size.model]
        limits.refuse(sent.size)
        self._adaptive.refuse(now, Refusal(sent.number, sent.in_flight, self.running, now - sent.sent_at, retry_after))
        if self._adaptive.is_refused_often and retry_after is not None and retry_after > LONGEST_WAIT:
            limits.refused_until = now + retry_after
        return verdict

    def end(self, sent: SentRequest, headers: Mapping[str, str], tokens: float) -> None:
        """A request has ended, in whatever way, and used so many tokens."""
        self.running -= 1
        self._tokens.ready_at += (tokens - sent.tokens) * self._token_seconds
        self._models[sent.size.model].read(headers, sent)
