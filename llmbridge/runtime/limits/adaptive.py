"""Finds a limit that nobody states.

A bare 429 does not say whether too many requests ran at once, too many came in a second, or the provider had a bad
moment. So there are two estimates, the window and the pace, and each creeps up while it holds requests back.
`AdaptiveLimit` decides which of them a 429 is about. It is in one of four phases:

- Opening: both estimates grow quickly, and 429s change nothing until they are frequent.
- Limited by the window: a 429 came at just one request more than the window, which is set back.
- Limited by the pace: any other 429 cuts the pace to what the provider admitted since the last.
- Paused: even the first request after a 429 was refused. All wait, and one at a time finds out when the provider is
  back.

The constants were tuned on the simulations in tests/runtime/test_pacing.py.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from ...values.headers import LONGEST_WAIT
from .headers import MINUTE, SLACK, WAIT_ROUNDING, Spacing

# 429s are frequent once there are so many of them beyond the tolerated share of the requests.
_FREQUENT_REFUSALS = 3.5
_TOLERATED_SHARE = 0.2

# Opening.
_OPENING_WINDOW = 8  # requests at once
_OPENING_WINDOW_STEP = 0.5  # for each request that fills the window
_OPENING_PACE = 100.0  # requests a second
_CAUTIOUS_REQUESTS = 64  # after so many, each request multiplies the pace by the next factor
_OPENING_PACE_FACTOR = 1.1
_UNHINDERED_PACE = 10_000.0  # more than one process can send
_OPENING_GROUP = 4  # requests that go together at first, since waking for each costs more CPU than sending it

# How either estimate grows after a cut. It gains a tenth in one period, which is a number of requests.
_GROWTH = 0.1
_SHORTEST_PERIOD, _FIRST_PERIOD, _LONGEST_PERIOD = 2.0, 20.0, 36.0
_STEADY_PERIOD_FACTOR, _FALLING_PERIOD_FACTOR = 1.4, 0.5
_MARGIN = 0.95  # a pace is set to this share of what was measured, and a smaller fall is no fall
_CUTS_REMEMBERED = 4
_MOST_BOOST = 4.0
_LEAST_BOOSTED_PEAK = 3

# Limited by the window.
_LEAST_WINDOW_BASE = 10  # a smaller window grows as if it were this
_LARGEST_WINDOW_STEP = 0.3
_FIRST_STALL_SECONDS = 1.0  # a window that stays full for so long is doubled

# Limited by the pace.
_SMALL_CUT = 3  # a divisor of the pace
_USELESS_CUTS = 5  # small cuts are in doubt once they have divided the pace by this
_USELESS_CUTS_MARGIN = 1.5  # they are undone if the provider admitted so many times the new pace meanwhile

# Paused.
_PAUSE_BACKOFF = 3
_LONGEST_PAUSE = 20.0  # seconds
_CONTESTED_PAUSE = 2.0  # seconds; pauses stay this short for a while, as other processes may be taking the room
_LEAST_ALLOWANCE = 8  # requests; fewer may have got through by luck


class Refusal(NamedTuple):
    """A 429, and what was running around it."""

    number: int  # of the request, in the order of sending
    in_flight: int  # the requests that were running when it was sent, itself included
    running: int  # the others that are running now
    lag: float  # the seconds that the 429 took
    retry_after: float | None


class LimitEstimate:
    """A number that grows with use after a cut, slowly at first and then ever faster."""

    def __init__(self, value: float) -> None:
        self.value = value
        self._period = _FIRST_PERIOD
        self._cuts = deque([0.0], maxlen=_CUTS_REMEMBERED)
        self._uses = math.inf

    def _next_growth(self) -> float:
        """Counts one use, and gives the share by which to grow."""
        # An estimate that other processes have pushed far down is seldom used, so each use counts for more.
        peak = max(self._cuts)
        boost = min(max(1, peak / self.value), _MOST_BOOST) if peak > _LEAST_BOOSTED_PEAK else 1
        self._uses += boost
        overdue = min(max(1, self._uses / self._period), _MOST_BOOST)  # the limit has risen, or a process has ended
        return 2 * _GROWTH * boost * overdue**2 * self._uses / self._period**2

    def _cut(self, value: float, shortest_period: float = 0) -> None:
        """Cuts that agree have found the limit, so it is tested less and less often."""
        factor = _FALLING_PERIOD_FACTOR if value < _MARGIN * min(self._cuts) else _STEADY_PERIOD_FACTOR
        self._period = max(min(self._period * factor, _LONGEST_PERIOD), shortest_period, _SHORTEST_PERIOD)
        self._cuts.append(value)
        self.value, self._uses = value, 0


class ConcurrencyEstimate(LimitEstimate):
    """An estimate of the requests that a provider runs at once."""

    def __init__(self) -> None:
        super().__init__(_OPENING_WINDOW)
        self._suspected = 0  # the limit that the last 429 suggested, or 0
        self._last_sent_at = -math.inf
        self._stall_seconds = _FIRST_STALL_SECONDS
        self._has_stalled = False

    def ready_at(self, running: int) -> float:
        # Replies may take minutes, and an open stream may be waiting for this very call.
        return -math.inf if running + 1 <= self.value else self._last_sent_at + self._stall_seconds

    def send(self, now: float, in_flight: int, opening_step: float | None) -> None:
        self._last_sent_at = now
        if in_flight > self.value:
            self.value, self._has_stalled = 2 * in_flight, True
        elif in_flight + 1 > self.value and opening_step is not None:
            self.value += opening_step
        elif in_flight + 1 > self.value:
            self.value += min(max(self.value, _LEAST_WINDOW_BASE) * self._next_growth(), _LARGEST_WINDOW_STEP)

    def explains(self, refusal: Refusal, admitted: int) -> bool:
        """Whether the 429 came at one request more than the suspected limit, after a fair number got through."""
        # Requests overtake each other, so the one that was one too many may have been sent after this one.
        is_one_more = refusal.in_flight <= self._suspected + 1 <= max(refusal.in_flight, refusal.running + 1)
        return is_one_more and 0 < self._suspected <= 2 * admitted

    def set_back(self) -> None:
        if self._has_stalled:
            self._stall_seconds *= 2
        self.suspect(self._suspected + 1)

    def suspect(self, in_flight: int) -> None:
        """So many may have been too many, unless the window allowed them. That clears it of suspicion."""
        self._has_stalled = False
        if in_flight > max(1, self._suspected):
            self._suspected = in_flight - 1
            self._cut(self._suspected)
        else:
            self.value, self._suspected = max(self.value, 2 * (in_flight + 1)), 0


class _CutSeries(NamedTuple):
    """The start of a series of small cuts of the pace."""

    pace: float = 0
    began: float = 0
    admitted: int = 0  # before it, in all


class RateEstimate(LimitEstimate):
    """An estimate of the requests that a provider admits in a second."""

    def __init__(self, value: float) -> None:
        super().__init__(value)
        self._was_far_too_fast = True
        self._series = _CutSeries()

    @classmethod
    def per_minute(cls, allowance: float) -> RateEstimate:
        """A pace that is hardly in doubt, and so gains a tenth in two minutes at most."""
        pace = cls(allowance / MINUTE)
        pace._cut(pace.value)
        pace._period = min(2 * allowance, _LONGEST_PERIOD)
        return pace

    def grow(self) -> None:
        self.value += min(self.value * self._next_growth(), 1)  # at most e-fold in a second

    def cut(self, now: float, measured: float, admitted_in_all: int) -> None:
        # One short run may be bad luck, as when another process took the room. So a cut halves the pace at most,
        # or quarters it if half was too little the last time.
        least = self.value / (4 if self._was_far_too_fast else 2)
        self._was_far_too_fast = measured < self.value / 2
        value = self._unless_useless(now, max(least, measured), admitted_in_all)
        # Under a slow limit, each 429 is a large share of the requests, so the period stays long.
        self._cut(value, _FIRST_PERIOD / max(1, value, *self._cuts))

    def _unless_useless(self, now: float, value: float, admitted_in_all: int) -> float:
        """Some providers refuse a share of requests at any pace. Cuts to well below what they admit are undone."""
        series, is_small = self._series, value >= self.value / _SMALL_CUT
        admitted, allowed = admitted_in_all - series.admitted, value * (now - series.began)
        if self.value > series.pace or not is_small:
            self._series = _CutSeries(self.value if is_small else 0, now, admitted_in_all)
        elif value < series.pace / _USELESS_CUTS and admitted > _USELESS_CUTS_MARGIN * allowed:
            self._series = _CutSeries(series.pace, now, admitted_in_all)
            return series.pace
        return value


@dataclass
class Allowance:
    """A run of requests that may be all that a limit by the clock allows. It is told by counts of admitted requests."""

    start: int
    least: int  # a shorter run is no allowance
    end: float = math.inf  # the count at the first 429 after it

    def spent(self, admitted: int) -> int:
        """The run's length, or 0 if it is too short, or if the provider has admitted a request since."""
        return admitted - self.start if self.start + self.least <= admitted <= self.end else 0


class AdaptiveLimit:
    """A window and a pace, learned from 429s alone. It is told the time, and never waits."""

    def __init__(self) -> None:
        self.sent = 0
        self._admitted = 0  # all that were sent and are not known to be refused
        self._window = ConcurrencyEstimate()
        self._pace = RateEstimate(_OPENING_PACE)
        self._spacing = Spacing()

        # The recent 429s.
        self._excess = 0.0  # their number beyond the tolerated share
        self._fewest_in_flight = 0

        # The run of requests since the last 429 that counted.
        self._run_start = 0  # the number of its first request, which is 0 in the opening
        self._run_seconds = 0.0  # less the time in which the pace held nobody back

        # Paused.
        self._pause_seconds = 0.0  # 0 in the other phases
        self._trial_seconds = 0.0  # after a pause, one request goes alone for this long
        self._paused_seconds = 0.0  # the sum of this phase's pauses
        self._allowance = Allowance(0, _LEAST_ALLOWANCE)
        self.last_paused = -1  # the number of the first request after the last pause

    @property
    def is_paused(self) -> bool:
        return self._pause_seconds > 0

    @property
    def has_refusals_in_a_row(self) -> bool:
        return self._excess > 1

    @property
    def is_refused_often(self) -> bool:
        return self._excess == _FREQUENT_REFUSALS

    def interval(self, reply_seconds: float) -> float:
        """The seconds between two requests, when many are waiting."""
        return max(1 / self._pace.value, reply_seconds / self._window.value)

    def ready_at(self, running: int) -> float:
        return max(self._spacing.ready_at, self._window.ready_at(running))

    def send(self, now: float, in_flight: int) -> None:
        is_paced = now < self._spacing.ready_at + 2 * SLACK
        if not self._run_start:
            self._send_in_opening(now, in_flight, is_paced)
        else:
            if self.is_paused and self.sent > self._run_start:  # the request that went alone was not refused
                self._resume()
            self._window.send(now, in_flight, None)
            if is_paced:
                self._pace.grow()
            self._spacing.spend(now, 1 / self._pace.value)
            self._run_seconds += 1 / self._pace.value
            if self.is_paused:
                self._spacing.ready_at = now + max(self._trial_seconds, 1 / self._pace.value)
        self._excess = max(0, self._excess - _TOLERATED_SHARE)
        self._admitted += 1
        self.sent += 1

    def refuse(self, now: float, refusal: Refusal) -> None:
        """Decides the next phase."""
        self._admitted -= 1
        self._fewest_in_flight = min(self._fewest_in_flight if self._excess else refusal.in_flight, refusal.in_flight)
        self._excess = min(self._excess + 1, _FREQUENT_REFUSALS)
        admitted = refusal.number - self._run_start
        if admitted < 0:  # it was sent before the last 429 came, and says nothing new
            return
        # A stated wait may be meant for its own request alone, so it holds all only once others are refused too.
        asked = refusal.retry_after or 0
        asked = asked if asked <= LONGEST_WAIT else 0
        if not (self._run_start or self.is_refused_often):
            if self.sent == 1:  # there is nothing else to go by
                self._spacing.ready_at = now + asked
            return
        self._allowance.end = min(self._allowance.end, self._admitted)
        if self._window.explains(refusal, admitted):
            self._window.set_back()
            self._run_seconds = 0
        elif self._run_start and not admitted:
            self._pause(refusal.lag)
            self._window.suspect(refusal.in_flight)
            self._wait(now, asked if asked and self.is_refused_often else self._pause_seconds)
        else:
            if self._run_start:
                self._limit_by_pace(now, refusal, admitted)
            else:  # a pace that held nobody back may have grown far beyond what was sent
                self._pace.value = min(self._pace.value, 2 * _OPENING_PACE)
            self._window.suspect(refusal.in_flight if self._run_start else self._fewest_in_flight)
            self._wait(now, 0)
        self._run_start = self.sent

    def disregard(self) -> None:
        """A request was refused for a reason of its own. If it went alone after a pause, the next one does."""
        self._admitted -= 1
        if self.is_paused:
            self._run_start = self.sent

    def _send_in_opening(self, now: float, in_flight: int, is_paced: bool) -> None:
        some_have_ended = self.sent >= in_flight
        self._window.send(now, in_flight, _OPENING_WINDOW_STEP if some_have_ended else 0)
        if is_paced and self.sent < _CAUTIOUS_REQUESTS:
            self._pace.grow()
        elif is_paced:  # no limit is in sight, and requests that each wait for a timer cost a third more CPU
            self._pace.value = min(_OPENING_PACE_FACTOR * self._pace.value, _UNHINDERED_PACE)
        group = _OPENING_GROUP if self.sent < 2 * _CAUTIOUS_REQUESTS else 1
        if (self.sent + 1) % group == 0:
            self._spacing.spend(now, group / self._pace.value)

    def _limit_by_pace(self, now: float, refusal: Refusal, admitted: int) -> None:
        """Between two moments with no room left, a provider admits just what its limit allows."""
        interval, sent_since = 1 / self._pace.value, self.sent - refusal.number - 1
        seconds = max(self._run_seconds - sent_since * interval, (admitted + 1) * interval)
        self._pace.cut(now, _MARGIN * admitted / seconds, self._admitted)
        self._run_seconds = self._pause_seconds = self._paused_seconds = 0

    def _pause(self, lag: float) -> None:
        first, longest = 2 / self._pace.value, max(_CONTESTED_PAUSE, self._paused_seconds / _PAUSE_BACKOFF)
        if self._allowance.spent(self._admitted):  # then it takes seconds, and each try is wasted
            first, longest = max(first, WAIT_ROUNDING), math.inf
        self._pause_seconds = min(_PAUSE_BACKOFF * self._pause_seconds or first, longest, _LONGEST_PAUSE)
        self._paused_seconds += self._pause_seconds
        self._trial_seconds, self.last_paused = 2 * lag, self.sent

    def _resume(self) -> None:
        admitted = self._admitted - 1  # before the pause
        allowance, was_long = self._allowance.spent(admitted), self._paused_seconds > _LONGEST_PAUSE
        if allowance and was_long:  # only a limit for the minute stays spent for so long
            self._pace = RateEstimate.per_minute(min(allowance, self._pace.value * MINUTE))
            self._run_seconds = 0
        if allowance or was_long:  # between two long pauses, even a short run is no luck
            self._allowance = Allowance(admitted, 2 if was_long else self._allowance.least)
        self._pause_seconds = self._paused_seconds = 0

    def _wait(self, now: float, seconds: float) -> None:
        interval = 1 / self._pace.value
        self._spacing.ready_at = now + max(seconds, interval)
        self._run_seconds += max(0, seconds - interval)
