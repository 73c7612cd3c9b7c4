"""Callers, limiters and a provider on a simulated clock, so that hours of traffic take a moment."""

import heapq
import itertools
import math
import random

from llmbridge import Usage
from llmbridge.runtime.limits.headers import RequestSize
from llmbridge.runtime.limits.pacer import Pacer

SIZE, USAGE = RequestSize("model", 2000, 50), Usage(450, 50)


class Provider:
    """It admits everything. `admit` gives whether it did, the headers, and the wait that it asks for."""

    running = 0

    def admit(self, now):
        return True, {}, None


class Bucket(Provider):
    """`rate` requests a second, or a function from the time to them. It holds the requests of `holds` seconds."""

    def __init__(self, rate, holds=1, says=None, period=60):
        self.rate = rate if callable(rate) else lambda now: rate
        self.holds, self.says, self.period = holds, says, period
        self.level, self.filled = math.inf, 0

    def admit(self, now):
        rate = self.rate(now)
        capacity = max(1, rate * self.holds)
        self.level, self.filled = min(capacity, self.level + (now - self.filled) * rate), now
        is_admitted = self.level >= 1
        self.level -= is_admitted
        headers = {}
        if self.says in ("requests", "tokens"):
            scale = USAGE.total_tokens if self.says == "tokens" else 1
            headers[f"x-ratelimit-limit-{self.says}"] = str(round(rate * self.period * scale))
            headers[f"x-ratelimit-remaining-{self.says}"] = str(int(self.level * scale))
            headers[f"x-ratelimit-reset-{self.says}"] = f"{(capacity - self.level) / rate:.3f}s"
        return is_admitted, headers, math.ceil((1 - self.level) / rate) if self.says else None


class Minutes(Provider):
    """So many requests in each minute of the clock, whose hand stands at `second` when the simulation starts."""

    def __init__(self, count, second=0):
        self.count, self.second, self.minute, self.used = count, second, 0, 0

    def admit(self, now):
        now += self.second
        if now // 60 != self.minute:
            self.minute, self.used = now // 60, 0
        self.used += 1
        return self.used <= self.count, {}, None


class Slots(Provider):
    def __init__(self, count):
        self.count = count if callable(count) else lambda now: count

    def admit(self, now):
        return self.running < self.count(now), {}, None


class Flaky(Provider):
    """It refuses a share of all requests, however slowly they come, and leaves the rest to `provider`."""

    def __init__(self, share, provider=None, seed=0):
        self.share, self.provider, self.random = share, provider or Provider(), random.Random(seed)

    def admit(self, now):
        self.provider.running = self.running
        return self.provider.admit(now) if self.random.random() > self.share else (False, {}, None)


class Simulation:
    """Each process has `callers`, which never run out of rows. A reply takes `reply` seconds, give or take `spread`."""

    def __init__(self, provider, reply=1.0, spread=0.5, callers=64, processes=1, lag=0.05, seed=0, **ceilings):
        self.provider, self.reply, self.spread, self.lag = provider, reply, spread, lag
        self.now, self.admitted, self.refused = 0.0, [], []
        self._random, self._events, self._order = random.Random(seed), [], itertools.count()
        self._waiting = {Pacer(**ceilings): callers for _ in range(processes)}
        self._alarms, self.answered = {}, dict.fromkeys(self._waiting, 0)
        for pacer in self._waiting:
            self._at(0, self._send, pacer)

    def run(self, until):
        while self._events and self._events[0][0] < until:
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
        return self

    def rate(self, start=0, end=None):
        end = end or self.now
        return sum(start <= moment < end for moment in self.admitted) / (end - start)

    @property
    def requests_a_row(self):
        return 1 + len(self.refused) / len(self.admitted)

    def _at(self, moment, action, *arguments):
        heapq.heappush(self._events, (moment, next(self._order), action, arguments))

    def _one_way(self):
        return self.lag / 2 * self._random.uniform(0.8, 1.2)

    def _send(self, pacer):
        while self._waiting[pacer]:
            if (moment := pacer.ready_at(SIZE)) > self.now:
                if not self.now < self._alarms.get(pacer, 0) <= moment:
                    self._alarms[pacer] = moment
                    self._at(moment, self._send, pacer)
                return
            self._waiting[pacer] -= 1
            self._at(self.now + self._one_way(), self._arrive, pacer, pacer.send(self.now, SIZE))

    def _arrive(self, pacer, sent):
        is_admitted, headers, retry_after = self.provider.admit(self.now)
        (self.admitted if is_admitted else self.refused).append(self.now)
        if is_admitted:
            self.provider.running += 1
            seconds = self.reply * self._random.uniform(1 - self.spread, 1 + self.spread)
            self._at(self.now + seconds, self._finish, pacer, sent, headers)
        else:
            self._hear_soon(pacer, lambda: pacer.refuse(self.now, sent, headers, retry_after))

    def _finish(self, pacer, sent, headers):
        self.provider.running -= 1
        self._hear_soon(pacer, lambda: self._answer(pacer, sent, headers))

    def _answer(self, pacer, sent, headers):
        self.answered[pacer] += 1
        pacer.answer(self.now, sent, headers, USAGE)

    def _hear_soon(self, pacer, tell):
        self._at(self.now + self._one_way(), self._hear, pacer, tell)

    def _hear(self, pacer, tell):
        tell()
        self._waiting[pacer] += 1
        self._send(pacer)


class Job(Simulation):
    """So many rows, which the processes take `partition` at a time, as Dask's workers do. Each runs two partitions."""

    def __init__(self, provider, rows, partition=None, **arguments):
        super().__init__(provider, **arguments)
        self._rows, self._partition = rows, partition or rows
        self._callers = arguments.get("callers", 64)
        self._taken = dict.fromkeys(self._waiting, 0)  # rows
        self.run(86_400)
        assert len(self.admitted) == rows
        self.seconds = self.admitted[-1] + self.reply

    def _send(self, pacer):
        if self._taken[pacer] - self.answered[pacer] <= self._partition:
            taken = min(self._rows, self._partition)
            self._rows -= taken
            self._taken[pacer] += taken
        self._waiting[pacer] = min(self._callers, self._taken[pacer] - self.answered[pacer]) - pacer.running
        super()._send(pacer)
