"""Finds a limit that nobody states.

A bare 429 does not say whether too many requests ran at once or too many came in a second. So there are two estimates,
a window and a pace, and each creeps up while it holds requests back. The limiter is in one of four phases:

- Opening: nothing has been refused, and both estimates grow quickly.
- Limited by the window: a 429 narrows the window to the requests that were running. If the next 429 comes at just
  that number, the window explains it.
- Limited by the pace: any other 429 cuts the pace to what the provider admitted since the last.
- Paused: even the first request after a 429 was refused. All wait, and one at a time finds out when the provider is
  back.

The constants were tuned on the simulations in tests/runtime/test_pacing.py. One that is held by a simulation fails it
at four times its value, or at a quarter. The others are not known to be held by any.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from ...values.headers import LONGEST_WAIT
from .headers import SLACK, WAIT_ROUNDING, Spacing

# Opening.
_OPENING_WINDOW = 8  # requests at once
_OPENING_PACE = 100.0  # requests a second
_OPENING_REQUESTS = 64  # after so many, the pace grows by a fixed factor
_UNHINDERED_PACE = 10_000.0  # more than one process can send
_OPENING_GROUP = 4  # requests that go together at first, since waking for each costs more CPU than sending it
_GROUPED_REQUESTS = 2 * _OPENING_REQUESTS
# Held by test_with_no_limit_it_holds_nothing_back:
_OPENING_WINDOW_STEP = 0.5  # for each request that fills the window
_OPENING_PACE_FACTOR = 1.1

# Limited by the window.
_WINDOW_GROWTH_PERIOD = 6  # requests, at first
_LARGEST_WINDOW_STEP = 0.3
_FIRST_STALL_SECONDS = 1.0  # a window that stays full for so long is widened
_WIDENING_FACTOR = 2
_LEAST_SHARE_OF_WINDOW = 0.5  # that gets through between two 429s, under a limit on concurrency
# Held by test_it_stays_at_a_limit_on_concurrency:
_LEAST_WINDOW_BASE = 10  # a smaller window grows as if it were this
_STALL_BACKOFF = 2  # the wait grows by this factor whenever that widening is refused

# Limited by the pace.
_PACE_GROWTH_PERIOD = 20  # requests, at first
_DEEPEST_CUT = 2  # a divisor of the pace
_LAGS_IN_A_GROWTH_PERIOD = 5  # a period outlasts the requests that go before a 429 is back
_LONGEST_FORCED_PERIOD = 20  # requests; neither a long lag nor a slow limit forces a longer growth period
_SLOW_LIMIT_PERIOD = 30  # divided by the pace, it is the shortest growth period
_GROWTH_PERIOD_SECONDS = 2  # multiplied by the pace, it is the longest
_LONGEST_PACE_PERIOD = 80.0  # requests
_TELLING_RUN = 5  # requests admitted between two 429s, from which their rate counts as proven
_LEAST_PROVEN_RATE = 10  # requests a second
_PROVEN_RATE_DECAY = 0.97  # at each cut
_SENDS_REMEMBERED = 32  # they give the pace in use
_UNCHECKED_PACE = 2 * _OPENING_PACE  # a higher pace is checked against the pace in use
_LEAST_PACE_IN_USE = _OPENING_PACE / 4
_CLOCK_TICK = 0.001  # seconds; it keeps a divisor above zero
# Held by test_a_silent_limit_is_found_however_the_requests_fall:
_LARGEST_PACE_STEP = 1  # so the pace grows at most e-fold in a second
_PACED_WITHIN = 2 * SLACK  # seconds; a request that goes so soon after its turn was held back by the pace
# Held by test_it_finds_a_limit_of_three_requests_a_minute:
_SHARE_OF_MEASURED_PACE = 0.95
_DEEPEST_REPEATED_CUT = 4  # a divisor of the pace

# Limited by the pace, under refusals that no pace avoids.
# Held by test_refusals_that_no_pace_avoids_do_not_bring_it_to_a_halt:
_SMALL_CUT = 3  # a divisor of the pace
_USELESS_CUTS = 5  # small cuts are in doubt once they have divided the pace by this
_USELESS_CUTS_MARGIN = 1.5  # they are undone if the provider admitted so many times the new pace meanwhile

# Paused.
_FIRST_PAUSE_INTERVALS = 2  # between requests, at the present pace
_TRIAL_LAGS = 2  # after a pause, one request goes alone for so many times the seconds that a 429 takes
_ADMITTED_TO_RESUME = 3  # requests between two 429s
# Held by test_it_finds_a_limit_of_three_requests_a_minute:
_PAUSE_BACKOFF = 3
_LONGEST_PAUSE = 4.0  # seconds
# Held by test_it_fills_each_minute_of_the_clock:
_LONG_RUN = 30.0  # seconds; so long a run after a pause gives the pace, however deep the cut

# How either estimate grows after a cut.
_MOST_OVERDUE_PERIODS = 10
_SHORTEST_PERIOD = 2.0  # requests
_PERIOD_FACTOR_IF_FALLING = 0.5
_CUTS_REMEMBERED = 4
_MOST_GROWTH_BOOST = 4.0
_LEAST_BOOSTED_PEAK = 3
# Held by test_it_stays_at_a_limit_on_concurrency:
_GROWTH_RATE = 0.2  # the steps rise evenly to this, so that a growth period adds a tenth
_USUAL_PERIOD = 36.0  # requests
# Held by test_it_follows_a_limit_that_rises_and_falls:
_PERIOD_FACTOR_IF_STEADY = 1.4
_FALL_BELOW_LOWEST_CUT, _FALL_BELOW_LAST_CUT = 0.95, 0.7  # a cut to less than either share shows a falling limit


class LimitEstimate:
    """A number that grows with use: by a tenth in the first `growth_period` uses after a cut, and ever faster then."""

    def __init__(self, value: float, growth_period: float, largest_step: float, least_base: float = 0) -> None:
        self.value = value
        self._growth_period = growth_period
        self._largest_step = largest_step
        self._least_base = least_base
        self._cuts = deque([0.0], maxlen=_CUTS_REMEMBERED)
        self._uses = math.inf

    def grow(self) -> None:
        boost = self._growth_boost()
        self._uses += boost
        step = max(self.value, self._least_base) * _GROWTH_RATE * boost * self._uses / self._growth_period**2
        # When a 429 is overdue, the limit has risen or another process has ended.
        overdue = min(max(1, self._uses / self._growth_period), _MOST_OVERDUE_PERIODS)
        step *= overdue**2
        self.value += min(step, self._largest_step)

    def cut(self, value: float, shortest_period: float = 0) -> None:
        """Cuts that agree have found the limit, so it is tested less and less often."""
        is_falling = value < _FALL_BELOW_LOWEST_CUT * min(self._cuts) or value < _FALL_BELOW_LAST_CUT * self._cuts[-1]
        factor = _PERIOD_FACTOR_IF_FALLING if is_falling else _PERIOD_FACTOR_IF_STEADY
        shortest, longest = self._period_range(value)
        self._growth_period = max(min(self._growth_period * factor, longest), shortest, shortest_period)
        self._cuts.append(value)
        self.value, self._uses = value, 0

    def _growth_boost(self) -> float:
        """An estimate that others have pushed far down is seldom used, so each use counts for more."""
        peak = self._recent_peak()
        return min(max(1, peak / self.value), _MOST_GROWTH_BOOST) if peak > _LEAST_BOOSTED_PEAK else 1

    def _period_range(self, value: float) -> tuple[float, float]:
        return _SHORTEST_PERIOD, _USUAL_PERIOD

    def _recent_peak(self) -> float:
        return max(self._cuts)


class RateEstimate(LimitEstimate):
    """An estimate of the requests that a provider admits in a second."""

    _proven = 0.0

    def prove(self, rate: float) -> None:
        """The provider admitted this rate between two refusals, so its limit was no lower."""
        self._proven = _PROVEN_RATE_DECAY * max(self._proven, rate if rate > _LEAST_PROVEN_RATE else 0)

    def _recent_peak(self) -> float:
        return max(*self._cuts, self._proven)

    def _period_range(self, value: float) -> tuple[float, float]:
        # Under a slow limit, each 429 is a large share of the requests.
        shortest = max(_SLOW_LIMIT_PERIOD / max(value, *self._cuts), _SHORTEST_PERIOD)
        # Of two processes the slower is the bolder, which evens out their shares.
        longest = max(_GROWTH_PERIOD_SECONDS * value, _USUAL_PERIOD)
        return min(shortest, _LONGEST_FORCED_PERIOD), min(longest, _LONGEST_PACE_PERIOD)


class Refusal(NamedTuple):
    """A 429, and what was running around it."""

    number: int  # of the request, in the order of sending
    in_flight: int  # the requests that were running when it was sent, itself included
    running: int  # the others that are running now
    lag: float  # the seconds that the 429 took
    retry_after: float | None


@dataclass
class _CutSeries:
    """Small cuts of the pace, one after another."""

    from_pace: float
    began: float
    sent_before: int
    refused: int = 0


class AdaptiveLimit:
    """A window and a pace, learned from 429s alone. It is told the time, and never waits."""

    def __init__(self) -> None:
        self.sent = 0
        self._sent_at: deque[float] = deque(maxlen=_SENDS_REMEMBERED)
        self._sent_at_last_refusal = 0  # a count of requests, which is 0 in the opening
        self._last_refusal_at = -math.inf

        # Limited by the window.
        self._window = LimitEstimate(_OPENING_WINDOW, _WINDOW_GROWTH_PERIOD, _LARGEST_WINDOW_STEP, _LEAST_WINDOW_BASE)
        self._narrowed_to = 0  # 0 while the window is not suspected
        self._stall_seconds = _FIRST_STALL_SECONDS
        self._has_stalled = False

        # Limited by the pace.
        self._pace = RateEstimate(_OPENING_PACE, _PACE_GROWTH_PERIOD, _LARGEST_PACE_STEP)
        self._spacing = Spacing()
        self._paced_seconds = 0.0  # since the last refusal, less the time in which the pace held nobody back
        self._cut_series = _CutSeries(0, 0, 0)
        self._was_far_too_fast = True

        # Paused.
        self._pause_seconds = 0.0  # 0 in the other phases
        self._trial_seconds = 0.0  # after a pause, one request goes alone for this long

    def ready_at(self, running: int) -> float:
        if running + 1 <= self._window.value:
            return self._spacing.ready_at
        # Replies may take minutes, and an open stream may be waiting for this very call.
        return max(self._spacing.ready_at, self._sent_at[-1] + self._stall_seconds)

    def send(self, now: float, in_flight: int) -> None:
        is_opening = not self._sent_at_last_refusal
        if in_flight > self._window.value:
            self._window.value, self._has_stalled = _WIDENING_FACTOR * in_flight, True
        elif in_flight + 1 > self._window.value:
            self._grow_window(in_flight, is_opening)
        if now < self._spacing.ready_at + _PACED_WITHIN:
            self._grow_pace(is_opening)
        interval = 1 / self._pace.value
        if not is_opening or self.sent >= _GROUPED_REQUESTS:
            self._spacing.spend(now, interval)
        elif self.sent % _OPENING_GROUP == _OPENING_GROUP - 1:
            self._spacing.spend(now, _OPENING_GROUP * interval)
        if self._trial_seconds:
            self._spacing.ready_at = now + max(self._trial_seconds, interval)
        self._trial_seconds = 0
        self._sent_at.append(now)
        self._paced_seconds += interval
        self.sent += 1

    def refuse(self, now: float, refusal: Refusal) -> None:
        """Decides the next phase."""
        self._cut_series.refused += 1
        admitted = refusal.number - self._sent_at_last_refusal
        if admitted < 0:  # it was sent before the last refusal came, and says nothing new
            return
        if self._window_explains(refusal, admitted):
            self._limit_by_window(refusal)
        else:
            if self.was_first_after_a_refusal(refusal.number):
                self._pause(now, refusal)
            else:
                self._limit_by_pace(now, refusal, admitted)
            self._suspect_or_clear_window(refusal)
        self._sent_at_last_refusal, self._last_refusal_at, self._has_stalled = self.sent, now, False

    def was_first_after_a_refusal(self, number: int) -> bool:
        return number == self._sent_at_last_refusal > 0

    def _grow_window(self, in_flight: int, is_opening: bool) -> None:
        if not is_opening:
            self._window.grow()
        elif self.sent >= in_flight:  # some have been answered
            self._window.value += _OPENING_WINDOW_STEP

    def _grow_pace(self, is_opening: bool) -> None:
        if not is_opening or self.sent < _OPENING_REQUESTS:
            self._pace.grow()
        else:  # no limit is in sight, and requests that each wait for a timer cost a third more CPU
            self._pace.value = min(_OPENING_PACE_FACTOR * self._pace.value, _UNHINDERED_PACE)

    def _window_explains(self, refusal: Refusal, admitted: int) -> bool:
        if not self._narrowed_to:
            is_opening = not self._sent_at_last_refusal
            return is_opening and refusal.running > 0 and (refusal.retry_after or 0) <= WAIT_ROUNDING
        if admitted < self._narrowed_to * _LEAST_SHARE_OF_WINDOW:
            return False
        # Requests overtake each other, so the one that was one too many may have been sent after this one.
        return refusal.in_flight <= self._narrowed_to + 1 <= max(refusal.in_flight, refusal.running + 1)

    def _limit_by_window(self, refusal: Refusal) -> None:
        if self._has_stalled:
            self._stall_seconds *= _STALL_BACKOFF
        self._paced_seconds = 0
        self._narrow(max(refusal.in_flight - 1, self._narrowed_to, 1))

    def _suspect_or_clear_window(self, refusal: Refusal) -> None:
        if refusal.in_flight > max(1, self._narrowed_to):
            self._narrow(refusal.in_flight - 1)
        else:  # it was within the window, which is thereby cleared
            self._window.value = max(self._window.value, _WIDENING_FACTOR * (refusal.in_flight + 1))
            self._narrowed_to = 0

    def _narrow(self, window: int) -> None:
        self._narrowed_to = window
        self._window.cut(window)

    def _limit_by_pace(self, now: float, refusal: Refusal, admitted: int) -> None:
        """Between two moments with no room left, a provider admits just what its limit allows."""
        pace = self._pace.value
        sent_since = self.sent - refusal.number - 1
        seconds = max(self._paced_seconds - sent_since / pace, (admitted + 1) / pace)
        measured = _SHARE_OF_MEASURED_PACE * admitted / seconds
        has_resumed = admitted >= _ADMITTED_TO_RESUME
        if self._pause_seconds and has_resumed and seconds > _LONG_RUN:  # it spans a minute of the clock, say
            least = 0.0
        else:  # one short run may be bad luck, as when another process took the room
            least = pace / (_DEEPEST_REPEATED_CUT if self._was_far_too_fast else _DEEPEST_CUT)
        self._pace.prove(admitted / (now - self._last_refusal_at + _CLOCK_TICK) if admitted >= _TELLING_RUN else 0)
        self._was_far_too_fast = measured < pace / _DEEPEST_CUT
        pace = self._undo_useless_cuts(now, min(max(least, measured), self._pace_in_use(now)))
        self._pace.cut(pace, min(_LAGS_IN_A_GROWTH_PERIOD * pace * refusal.lag, _LONGEST_FORCED_PERIOD))
        self._paced_seconds = 0
        if has_resumed:
            self._pause_seconds = 0
        asked = refusal.retry_after or 0
        is_telling = asked > WAIT_ROUNDING or not admitted
        self._wait(now, asked if is_telling and asked <= LONGEST_WAIT else 0)

    def _pace_in_use(self, now: float) -> float:
        """A pace that held nobody back may have grown far beyond what was sent."""
        if self._pace.value <= _UNCHECKED_PACE:
            return math.inf
        return max(len(self._sent_at) / (now - self._sent_at[0] + _CLOCK_TICK), _LEAST_PACE_IN_USE)

    def _undo_useless_cuts(self, now: float, pace: float) -> float:
        """Some providers refuse a share of requests at any pace. Cuts to well below what they admit are undone."""
        former_pace, series = self._pace.value, self._cut_series
        is_small_cut = pace >= former_pace / _SMALL_CUT
        if former_pace > series.from_pace or not is_small_cut:
            self._cut_series = _CutSeries(former_pace if is_small_cut else 0, now, self.sent)
            return pace
        admitted = self.sent - series.sent_before - series.refused
        if pace < series.from_pace / _USELESS_CUTS and admitted > _USELESS_CUTS_MARGIN * pace * (now - series.began):
            self._cut_series = _CutSeries(series.from_pace, now, self.sent)
            return series.from_pace
        return pace

    def _pause(self, now: float, refusal: Refusal) -> None:
        seconds = _PAUSE_BACKOFF * self._pause_seconds or _FIRST_PAUSE_INTERVALS / self._pace.value
        self._pause_seconds = min(seconds, _LONGEST_PAUSE)
        self._trial_seconds = _TRIAL_LAGS * refusal.lag
        asked = refusal.retry_after
        self._wait(now, self._pause_seconds if asked is None or asked > LONGEST_WAIT else asked)

    def _wait(self, now: float, seconds: float) -> None:
        interval = 1 / self._pace.value
        self._spacing.ready_at = now + max(seconds, interval)
        self._paced_seconds += max(0, seconds - interval)
