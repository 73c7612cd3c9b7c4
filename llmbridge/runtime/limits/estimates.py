"""The adaptive limit's two numbers: the window, in requests at once, and the pace, in requests a second.

A 429 cuts an estimate, and it grows again with the requests that it holds back. The names in brackets are the
providers of tests/runtime/test_pacing.py on which the constants were tuned.
"""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from .headers import MINUTE

# Growth after a cut (Bucket and Slots). An estimate gains a tenth in one period, which is a number of requests.
_GROWTH = 0.1
_SHORTEST_PERIOD, _FIRST_PERIOD, _LONGEST_PERIOD = 2.0, 30.0, 54.0
_STEADY_PERIOD_FACTOR, _FALLING_PERIOD_FACTOR = 1.4, 0.25
_MOST_OVERDUE = 4  # periods
_MARGIN = 0.97  # a pace is set to this share of what was measured, and a smaller fall is no fall
_CUTS_REMEMBERED = 3

# The window (Slots).
_FIRST_WINDOW_PERIOD = 7.0  # the first requests overtake each other, so the first cut may be far too deep
_LEAST_WINDOW_BASE = 3  # a smaller window grows as if it were this
_LARGEST_WINDOW_STEP = 0.3
_FIRST_STALL_SECONDS = 1.0  # a window that stays full for so long is widened
_WIDENING = 2  # the factor for a window that has stalled, or that was not the cause of a 429
_LEAST_RUN_SHARE = 0.5  # of the suspected limit; a 429 after a shorter run of requests does not confirm that limit

# The pace (Bucket, Flaky, and several processes at one provider).
_DEEPEST_CUT, _DEEPEST_REPEATED_CUT = 1.5, 6  # these divide the pace
_PEAK_KEPT = 0.89  # the share of the peak that outlasts a cut
_PEAK_HALF_LIFE = 40  # seconds
_BOOST_EXPONENT, _MOST_BOOST = 3, 8  # a request counts as a power of peak / pace uses, and at most as so many
_LARGEST_PACE_STEP = 0.5  # of the pace, for one request
_SHORTEST_SLOW_PERIOD = 16  # at one request a second or fewer, where each 429 is a large share of the requests
_SMALL_CUT = 3  # a cut by at most this factor is small
_USELESS_CUTS = 5  # small cuts are in doubt once together they divide the pace by this
_USELESS_CUTS_MARGIN = 1.5  # they are undone if the provider admitted so many times the new pace meanwhile
_MINUTES_IN_A_PERIOD = 2  # at most, under a limit for each minute of the clock (Minutes)
_LONGEST_MINUTE_PERIOD = 36.0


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
        self._recent_cuts = deque([0.0], maxlen=_CUTS_REMEMBERED)  # the values that they left
        self._uses = math.inf  # since the last cut

    def _next_growth(self, uses: float = 1) -> float:
        """The share by which one request makes the estimate grow. The request counts as `uses` uses."""
        self._uses += uses
        overdue = min(max(1, self._uses / self._period), _MOST_OVERDUE)  # the limit has risen, or a process has ended
        return 2 * _GROWTH * uses * overdue**2 * self._uses / self._period**2  # over a period, these add up to _GROWTH

    def _cut(self, value: float, shortest_period: float = 0) -> None:
        """Cuts that agree have found the limit, so it is tested less and less often."""
        factor = _FALLING_PERIOD_FACTOR if value < _MARGIN * min(self._recent_cuts) else _STEADY_PERIOD_FACTOR
        self._period = max(min(self._period * factor, _LONGEST_PERIOD), shortest_period, _SHORTEST_PERIOD)
        self._recent_cuts.append(value)
        self.value, self._uses = value, 0


class ConcurrencyEstimate(LimitEstimate):
    """The window: an estimate of the requests that a provider runs at once."""

    def __init__(self, value: float) -> None:
        super().__init__(value)
        self._period = _FIRST_WINDOW_PERIOD
        self._suspected = 0  # the limit that the last 429 suggested, or 0
        self._last_sent_at = -math.inf
        self._stall_seconds = _FIRST_STALL_SECONDS
        self._has_stalled = False

    def has_room(self, running: int) -> bool:
        return running + 1 <= self.value

    def ready_at(self, running: int) -> float:
        # Even a full window opens in the end. Replies may take minutes, and an open stream may wait for this very call.
        return -math.inf if self.has_room(running) else self._last_sent_at + self._stall_seconds

    def send(self, now: float, in_flight: int, opening_step: float | None = None) -> None:
        """A request that fills the window makes it grow: by `opening_step`, or else as any estimate does."""
        self._last_sent_at = now
        if in_flight > self.value:
            self.value, self._has_stalled = _WIDENING * in_flight, True
        elif not self.has_room(in_flight):
            self.value += self._next_step() if opening_step is None else opening_step

    def _next_step(self) -> float:
        return min(max(self.value, _LEAST_WINDOW_BASE) * self._next_growth(), _LARGEST_WINDOW_STEP)

    def explains(self, refusal: Refusal, run_length: int) -> bool:
        """Whether the 429 came at one request more than the suspected limit, after a fair number got through."""
        # Requests overtake each other, so the one that was one too many may have been sent after this one.
        is_one_more = refusal.in_flight <= self._suspected + 1 <= max(refusal.in_flight, refusal.running + 1)
        return is_one_more and 0 < _LEAST_RUN_SHARE * self._suspected <= run_length

    def set_back(self) -> None:
        """A 429 has confirmed the suspected limit."""
        if self._has_stalled:
            self._stall_seconds *= _WIDENING
        self.suspect(self._suspected + 1)

    def suspect(self, in_flight: int) -> None:
        """A 429 came with so many in flight. If they were within the suspected limit, the window was not the cause."""
        self._has_stalled = False
        if in_flight > max(1, self._suspected):
            self._suspected = in_flight - 1
            self._cut(self._suspected)
        else:
            self.value, self._suspected = max(self.value, _WIDENING * (in_flight + 1)), 0


class _CutSeries(NamedTuple):
    """The start of a series of small cuts of the pace."""

    pace: float = 0
    began: float = 0
    admitted: int = 0  # before it, in all


class RateEstimate(LimitEstimate):
    """The pace: an estimate of the requests that a provider admits in a second.

    Other processes and random 429s cut a pace that was not too fast, and would in the end starve it. So a pace beneath
    its recent peak grows back sooner.
    """

    def __init__(self, value: float) -> None:
        super().__init__(value)
        self.peak = 0.0  # the highest pace that a recent cut left; it decays at each cut
        self._cut_at = -math.inf
        self._series = _CutSeries()
        self._was_far_too_fast = True  # the last measurement was beneath what a single cut allows

    @classmethod
    def per_minute(cls, allowance: float) -> RateEstimate:
        """A pace that is hardly in doubt, and so grows slowly."""
        pace = cls(allowance / MINUTE)
        pace._cut(pace.value)
        pace._period = min(_MINUTES_IN_A_PERIOD * allowance, _LONGEST_MINUTE_PERIOD)
        return pace

    def grow(self) -> None:
        boost = min(max(1, self.peak / self.value) ** _BOOST_EXPONENT, _MOST_BOOST)
        share = min(self._next_growth(boost), _LARGEST_PACE_STEP)
        self.value += min(share * self.value, 1)  # 1 for each request is e-fold in a second

    def cut(self, now: float, admitted: int, seconds: float, admitted_in_all: int) -> None:
        """Cut towards what was measured. One short run may be bad luck, as when another process took the room."""
        measured = _MARGIN * admitted / seconds
        least = self.value / (_DEEPEST_REPEATED_CUT if self._was_far_too_fast else _DEEPEST_CUT)
        self._was_far_too_fast = measured < self.value / _DEEPEST_CUT
        value = self._undo_useless_cuts(now, max(least, measured), admitted_in_all)
        decay = 0.5 ** ((now - self._cut_at) / _PEAK_HALF_LIFE)
        self.peak, self._cut_at = max(value, _PEAK_KEPT * self.peak * decay), now
        self._cut(value, _SHORTEST_SLOW_PERIOD / max(1, value, *self._recent_cuts))

    def _undo_useless_cuts(self, now: float, value: float, admitted_in_all: int) -> float:
        """The pace to cut to. Some providers refuse a share of requests at any pace, so that no cut helps."""
        series, is_small = self._series, value >= self.value / _SMALL_CUT
        admitted, allowed = admitted_in_all - series.admitted, value * (now - series.began)
        if self.value > series.pace or not is_small:
            self._series = _CutSeries(self.value if is_small else 0, now, admitted_in_all)
        elif value < series.pace / _USELESS_CUTS and admitted > _USELESS_CUTS_MARGIN * allowed:
            self._series = _CutSeries(series.pace, now, admitted_in_all)
            return series.pace
        return value
