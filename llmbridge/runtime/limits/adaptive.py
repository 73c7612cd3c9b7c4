"""Finds a limit that nobody states.

A bare 429 does not say whether too many requests ran at once, too many came in a second, or the provider had a bad
moment. So there are two estimates, the window and the pace, and `AdaptiveLimit` decides which of them a 429 is about.
It judges by the run: the requests that were sent since the last 429 that counted.

    Phase     Requests                      A 429
    opening   Both estimates grow quickly.  Changes nothing, until 429s are frequent. The phase is then "limited".
    limited   Both estimates grow slowly.   At one request more than the window: the window is set back.
                                            At the run's first request: the phase is "paused".
                                            Any other: the pace is cut to that of the run.
    paused    All wait, and then one goes   Starts a longer pause. If none comes, the phase is "limited" again.
              alone, as a probe.

The names in brackets are the providers of tests/runtime/test_pacing.py on which the constants were tuned.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from ...values.headers import LONGEST_WAIT
from .estimates import ConcurrencyEstimate, RateEstimate, Refusal
from .headers import MINUTE, WAIT_ROUNDING

_TIMER_SLACK = 0.05  # seconds that a late timer may make up for
_PACED_WITHIN = 2 * _TIMER_SLACK  # a request that goes so soon after its earliest moment was held back by the pace

# 429s are frequent once there are so many of them beyond the tolerated share of the requests (Flaky).
_FREQUENT_REFUSALS = 3.5
_TOLERATED_SHARE = 0.2

# Opening (Provider, which has no limit, and short jobs at Bucket and Slots).
_OPENING_WINDOW = 8  # requests at once
_OPENING_WINDOW_STEP = 0.5  # for each request that fills the window
_OPENING_PACE = 100.0  # requests a second
_CAUTIOUS_REQUESTS = 64  # after so many, each request multiplies the pace by the next factor
_OPENING_PACE_FACTOR = 1.03
_UNHINDERED_PACE = 10_000.0  # more than one process can send
_MOST_PACE_AFTER_OPENING = 200.0  # a pace that held nobody back may have grown far beyond what was sent
_GROUPED_REQUESTS, _GROUP_SIZE = 128, 4  # the first go in groups, since waking for each costs more CPU than sending it

# Paused (Minutes, and several processes at one Bucket).
_FIRST_PAUSE_INTERVALS = 2  # of the pace
_PAUSE_BACKOFF = 3
_LONGEST_PAUSE = 20.0  # seconds
# Other processes may be taking the room, so pauses stay short: the longer of these seconds and this share of their sum.
_CONTESTED_PAUSE, _CONTESTED_SHARE = 2.0, 0.2
_PROBE_LAGS = 2  # a probe goes alone for so many times as long as the last 429 took
_LEAST_ALLOWANCE = 8  # requests; fewer may have got through by luck
_LEAST_SLOW_ALLOWANCE = 2  # once a short run has ended in a long pause


class Spacing:
    """A schedule that spreads what is spent evenly over time."""

    def __init__(self) -> None:
        self.ready_at = -math.inf

    def spend(self, now: float, seconds: float) -> None:
        self.ready_at = max(self.ready_at, now - _TIMER_SLACK) + seconds


@dataclass
class _Allowance:
    """The requests between two pauses, which may be all that a limit for each minute of the clock allows."""

    start: int  # the count of admitted requests before them
    least: int  # fewer are no allowance
    end: float = math.inf  # the count at the first 429 after them

    def spent(self, admitted: int) -> int:
        """Their number, or 0 if they are too few, or if the provider has admitted a request since that 429."""
        return admitted - self.start if self.start + self.least <= admitted <= self.end else 0


class AdaptiveLimit:
    """A window and a pace, learned from 429s alone. It is told the time, and never waits."""

    def __init__(self) -> None:
        self.phase: Literal["opening", "limited", "paused"] = "opening"
        self.sent = 0  # and so the number of the next request
        self._sent_in_opening = 0  # once it has ended
        self._admitted = 0  # all that were sent and are not known to be refused
        self._window = ConcurrencyEstimate(_OPENING_WINDOW)
        self._pace = RateEstimate(_OPENING_PACE)
        self._spacing = Spacing()

        # The recent 429s.
        self._excess_refusals = 0.0  # their number beyond the tolerated share
        self._fewest_in_flight = 0

        # The run.
        self._run_start = 0  # the number of its first request
        self._run_seconds = 0.0  # less the time in which the pace held nobody back

        # The pauses.
        self.last_probe = -1  # the number of the first request after the latest pause
        self._probe_seconds = 0.0  # for which it goes alone
        self._pause_seconds = 0.0  # of the latest pause; 0 in the other phases
        self._closed_seconds = 0.0  # of the pauses in a row, as far as they point to a limit for the minute
        self._allowance = _Allowance(0, _LEAST_ALLOWANCE)

    @property
    def has_refusals_in_a_row(self) -> bool:
        return self._excess_refusals > 1

    @property
    def is_refused_often(self) -> bool:
        return self._excess_refusals == _FREQUENT_REFUSALS

    def interval(self, reply_seconds: float) -> float:
        """The seconds between two requests, when many are waiting."""
        return max(1 / self._pace.value, reply_seconds / self._window.value)

    def ready_at(self, running: int) -> float:
        return max(self._spacing.ready_at, self._window.ready_at(running))

    def send(self, now: float, in_flight: int) -> None:
        was_paced = now < self._spacing.ready_at + _PACED_WITHIN
        if self.phase == "paused" and self.sent > self._run_start:  # the probe was not refused
            self._end_pause()
        if self.phase == "opening":
            self._send_in_opening(now, in_flight, was_paced)
        else:
            self._send_at_pace(now, in_flight, was_paced)
        self._excess_refusals = max(0, self._excess_refusals - _TOLERATED_SHARE)
        self._admitted += 1
        self.sent += 1

    def refuse(self, now: float, refusal: Refusal) -> None:
        """Learn from a 429, as in the table above."""
        self._count(refusal)
        run_length = refusal.number - self._run_start
        if run_length < 0:  # it was sent before the last 429 came, and says nothing new
            return
        if self.phase == "opening" and not self.is_refused_often:
            if self.sent == 1:  # there is nothing else to go by
                self._spacing.ready_at = now + _stated_wait(refusal)
            return
        self._allowance.end = min(self._allowance.end, self._admitted)
        if self.phase == "opening":
            self._end_opening(now)
        elif self._window.explains(refusal, run_length):
            self._limit_by_window()
        elif run_length == 0:
            self._pause(now, refusal)
        else:
            self._limit_by_pace(now, refusal, run_length)
        self._run_start = self.sent

    def disregard(self) -> None:
        """A request was refused for a reason of its own. In a pause, the next request is the probe instead."""
        self._admitted -= 1
        if self.phase == "paused":
            self._run_start = self.sent

    def _count(self, refusal: Refusal) -> None:
        fewest = self._fewest_in_flight if self._excess_refusals else refusal.in_flight
        self._fewest_in_flight = min(fewest, refusal.in_flight)
        self._excess_refusals = min(self._excess_refusals + 1, _FREQUENT_REFUSALS)
        self._admitted -= 1

    def _send_in_opening(self, now: float, in_flight: int, was_paced: bool) -> None:
        some_have_ended = self.sent >= in_flight
        self._window.send(now, in_flight, _OPENING_WINDOW_STEP if some_have_ended else 0)
        if was_paced and self.sent < _CAUTIOUS_REQUESTS:
            self._pace.grow()
        elif was_paced:  # no limit is in sight, and requests that each wait for a timer cost a third more CPU
            self._pace.value = min(_OPENING_PACE_FACTOR * self._pace.value, _UNHINDERED_PACE)
        group = _GROUP_SIZE if self.sent < _GROUPED_REQUESTS else 1
        if (self.sent + 1) % group == 0:
            self._spacing.spend(now, group / self._pace.value)

    def _send_at_pace(self, now: float, in_flight: int, was_paced: bool) -> None:
        # A pace beyond its peak is not tested while the window is full.
        is_window_full = in_flight > 1 and not self._window.has_room(in_flight)
        if was_paced and (self._pace.value < self._pace.peak or not is_window_full):
            self._pace.grow()
        self._window.send(now, in_flight)
        interval = 1 / self._pace.value
        self._spacing.spend(now, interval)
        self._run_seconds += interval
        if self.phase == "paused":
            self._spacing.ready_at = now + max(self._probe_seconds, interval)
        elif self.sent == self._sent_in_opening and not was_paced:  # the window held it back, so no timer was late
            self._spacing.ready_at = now + interval

    def _end_opening(self, now: float) -> None:
        self.phase, self._sent_in_opening = "limited", self.sent
        self._pace.value = min(self._pace.value, _MOST_PACE_AFTER_OPENING)
        self._window.suspect(self._fewest_in_flight)
        self._hold_back(now)

    def _limit_by_window(self) -> None:
        self._window.set_back()
        self._run_seconds = 0

    def _limit_by_pace(self, now: float, refusal: Refusal, run_length: int) -> None:
        """Between two moments with no room left, a provider admits just what its limit allows."""
        interval, sent_since = 1 / self._pace.value, self.sent - refusal.number - 1
        seconds = max(self._run_seconds - sent_since * interval, (run_length + 1) * interval)
        self._pace.cut(now, run_length, seconds, self._admitted)
        self._run_seconds = 0
        self._window.suspect(refusal.in_flight)
        self._hold_back(now)

    def _pause(self, now: float, refusal: Refusal) -> None:
        first = _FIRST_PAUSE_INTERVALS / self._pace.value
        longest = max(_CONTESTED_PAUSE, _CONTESTED_SHARE * self._closed_seconds)
        if self._allowance.spent(self._admitted):  # the provider is then closed for seconds, and each probe is wasted
            first, longest = max(first, WAIT_ROUNDING), math.inf
        self.phase = "paused"
        self._pause_seconds = min(_PAUSE_BACKOFF * self._pause_seconds or first, longest, _LONGEST_PAUSE)
        self.last_probe, self._probe_seconds = self.sent, _PROBE_LAGS * refusal.lag
        self._window.suspect(refusal.in_flight)
        # A stated wait may be meant for its own request alone, so it holds all only once others are refused too.
        stated = _stated_wait(refusal) if self.is_refused_often else 0
        # One long stated wait may be a bad moment. After an earlier allowance, it shows a limit for the minute.
        is_minute_limit = stated > _LONGEST_PAUSE and self._allowance.start > 0
        self._closed_seconds += stated if is_minute_limit else self._pause_seconds
        self._hold_back(now, max(stated, self._pause_seconds))  # a stated wait may have proved too short

    def _end_pause(self) -> None:
        admitted = self._admitted - 1  # before the probe
        allowance, was_long = self._allowance.spent(admitted), self._closed_seconds > _LONGEST_PAUSE
        if allowance and was_long:  # only a limit for the minute stays spent for so long
            self._pace = RateEstimate.per_minute(min(allowance, self._pace.value * MINUTE))
            self._run_seconds = 0
        # A run may span two minutes, and so hold two allowances.
        if was_long and admitted - self._allowance.start < 2 * _LEAST_ALLOWANCE:
            self._allowance = _Allowance(admitted, _LEAST_SLOW_ALLOWANCE)
        elif allowance or was_long:
            self._allowance = _Allowance(admitted, self._allowance.least)
        self.phase = "limited"
        self._pause_seconds = self._closed_seconds = 0

    def _hold_back(self, now: float, seconds: float = 0) -> None:
        """No request goes for so long, and at least for one interval of the pace."""
        interval = 1 / self._pace.value
        self._spacing.ready_at = now + max(seconds, interval)
        self._run_seconds += max(0, seconds - interval)


def _stated_wait(refusal: Refusal) -> float:
    """0 if the 429 states none, or one that no call would wait for."""
    seconds = refusal.retry_after or 0
    return seconds if seconds <= LONGEST_WAIT else 0
