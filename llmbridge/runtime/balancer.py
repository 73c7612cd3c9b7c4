"""Which replica takes an attempt: plain objects that are told the time, and never wait."""

from __future__ import annotations

import itertools
import math
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .limits.rate_limit import RateLimit

_FIRST_REST, _LONGEST_REST = 1.0, 30.0  # seconds
_CONVERSATIONS_KEPT = 50_000
_choices = itertools.count(1)  # a clock may show the same time for calls that start together


class Turn(NamedTuple):
    """One try at a replica."""

    number: int  # among the replica's tries
    is_probe: bool  # it is the first after a rest


class Replica:
    """What is known of one replica: its limiter, and whether it rests after a failure."""

    def __init__(self, limiter: RateLimit) -> None:
        self.limiter = limiter
        self.rest_seconds = 0.0  # 0 while it answers
        self.rests_until = -math.inf
        self.last_choice = 0
        self._turns = 0
        self._turns_at_failure = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Replica, (self.limiter,)  # the clock is this machine's, so a pickle starts afresh

    def is_resting(self, now: float) -> bool:
        return now < self.rests_until

    def begin(self, now: float) -> Turn:
        """After a rest one try goes alone, so the rest goes on for all others until that one is answered."""
        is_probe = self.rest_seconds > 0 and not self.is_resting(now)
        if is_probe:
            self.rests_until = now + self.rest_seconds
        self.last_choice = next(_choices)
        self._turns += 1
        return Turn(self._turns, is_probe)

    def has_failed_since(self, turn: Turn) -> bool:
        return turn.number <= self._turns_at_failure

    def answer(self, turn: Turn) -> None:
        if not self.has_failed_since(turn):  # a slow reply from before the failure says nothing of now
            self.rest_seconds, self.rests_until = 0.0, -math.inf

    def fail(self, now: float, turn: Turn, retry_after: float | None = None) -> bool:
        """Whether a rest begins. Tries that fail together count as one."""
        if not turn.is_probe and (self.rest_seconds or self.has_failed_since(turn)):
            return False
        self.rest_seconds = min(2 * self.rest_seconds or _FIRST_REST, _LONGEST_REST)
        self.rests_until = now + min(max(self.rest_seconds, retry_after or 0), _LONGEST_REST)
        self._turns_at_failure = self._turns
        return True


class Balancer:
    """A client's replicas by position, with the client's own first, and which of them answered recent conversations."""

    def __init__(self, replicas: Sequence[Replica], homes: OrderedDict[int, int] | None = None) -> None:
        self.replicas = replicas
        self.homes = OrderedDict() if homes is None else homes  # from a conversation's hash to a position

    def __reduce__(self) -> tuple[Any, ...]:
        return Balancer, (self.replicas,)  # the hashes are this process's own

    def choose(self, now: float, waits: Mapping[int, float], home: int | None = None) -> int:
        """The home if it does not rest, else the soonest, else the one that has failed least. Equals take turns.

        `waits` has the seconds after which each replica that may be asked could take the attempt.
        """
        replicas = self.replicas
        awake = [position for position in waits if not replicas[position].is_resting(now)]
        if home is not None and home in awake:
            return home
        if awake:
            return min(awake, key=lambda each: (waits[each], replicas[each].last_choice))
        return min(waits, key=lambda each: (replicas[each].rest_seconds, waits[each], replicas[each].last_choice))

    def remember(self, conversation: int, position: int) -> None:
        self.homes[conversation] = position
        if len(self.homes) > _CONVERSATIONS_KEPT:
            self.homes.popitem(last=False)
