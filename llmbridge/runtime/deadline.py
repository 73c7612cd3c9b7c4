"""The moment by which a call must end."""

from __future__ import annotations

import math
import time

from ..values.errors import APITimeoutError

_EARLY = 0.005  # a socket's timeout may fire a little before its time
_SHORTEST_WAIT = 0.001  # a timeout of 0 would make a socket non-blocking


class Deadline:
    """The moment `seconds` from now, or with None one that never comes."""

    __slots__ = ("is_set", "moment")

    def __init__(self, seconds: float | None = None) -> None:
        self.is_set = seconds is not None
        self.moment = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return self.moment - time.monotonic()

    @property
    def has_passed(self) -> bool:
        return self.seconds_left <= _EARLY

    def limit(self, timeout: float | None = None) -> float | None:
        """The timeout, shortened so that it ends by the deadline."""
        if not self.is_set:
            return timeout
        left = max(self.seconds_left, _SHORTEST_WAIT)
        return left if timeout is None else min(left, timeout)


def deadline_passed(message: str = "the call's deadline passed") -> APITimeoutError:
    return APITimeoutError(message, hint="Raise deadline, or ask for less.")
