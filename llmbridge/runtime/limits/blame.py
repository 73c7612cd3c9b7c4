"""Whether a 429 is the limit's doing or its request's own, as when one row is refused at any pace.

The limiter learns from the first kind, and its retries are free: they do not count against `max_retries`. A call's 429
is its own fault if the call was overtaken: since its previous 429, a later request was answered, with no pause between.
But at a pace far beyond the limit, most calls are overtaken. That shows when one of them is answered after all.
"""

from __future__ import annotations

from typing import NamedTuple

from .adaptive import AdaptiveLimit

_FREE_SECONDS = 120  # with no answer at all, in which calls that share a limiter still retry for free
_FREE_OWN_FAULTS = 2  # a call may be unlucky so many times before its own faults use up retries
_FREE_IF_CONTESTED = 10  # 429s of any kind, where others have passed on a retry: a process's rivals often take the room
_REQUESTS_WITHOUT_BLAME = 64  # after a blamed call is answered; all their 429s are the limit's


class Verdict(NamedTuple):
    """What the 429s of one call have shown so far. The last two fields are about the latest of them."""

    number: int  # of the call's latest request
    overtaken_from: int  # an answer to a request of this number or a later one overtakes the call
    refusals: int
    own_faults: int
    is_about_the_limit: bool
    is_free_retry: bool


class Blame:
    """The judge of a limiter's 429s, which knows whether other requests get through."""

    def __init__(self, adaptive: AdaptiveLimit) -> None:
        self._adaptive = adaptive
        self.is_shared = False  # calls have overlapped
        self._is_contested = False  # a call that met a 429 was answered in the end
        self._blames_from = 0  # the number of the first request whose 429 may be its own fault
        self._newest_answered = -1  # a request's number
        self._refused_since: float | None = None  # the time of the first 429 after the last answer

    def note_answer(self, number: int, earlier: Verdict | None) -> None:
        if earlier:
            self._is_contested = True
            if earlier.own_faults:
                self._blames_from = self._adaptive.sent + _REQUESTS_WITHOUT_BLAME
        self._newest_answered, self._refused_since = max(self._newest_answered, number), None

    def judge(self, now: float, number: int, others_run: bool, earlier: Verdict | None) -> Verdict:
        """`earlier` is the verdict on the same call's previous 429."""
        others_get_through = others_run or (self._refused_since is None and self._newest_answered >= 0)
        if self._refused_since is None:
            self._refused_since = now
        has_time = now < self._refused_since + _FREE_SECONDS

        is_overtaken, overtaken_from, own_faults = False, self._adaptive.sent, 0
        refusals = earlier.refusals + 1 if earlier else 1
        if earlier:
            self.is_shared |= number > earlier.number + 1
            has_paused_since = self._adaptive.last_probe >= earlier.overtaken_from  # then the limit was the cause
            is_overtaken = not has_paused_since and self._newest_answered >= earlier.overtaken_from
            if not (has_paused_since or is_overtaken):
                overtaken_from = earlier.overtaken_from
            own_faults = earlier.own_faults + is_overtaken

        if number < self._blames_from and has_time:
            return Verdict(number, overtaken_from, 0, own_faults, is_about_the_limit=True, is_free_retry=True)

        is_paused = self._adaptive.phase == "paused"
        # A repeated 429 may be about its request alone. If the limit was the cause, a running request will show it.
        is_in_doubt = earlier is not None and others_run and not is_paused
        if own_faults and not is_paused:
            may_be_luck = self._is_contested and refusals <= _FREE_IF_CONTESTED
            is_free = may_be_luck or (is_overtaken and own_faults <= _FREE_OWN_FAULTS)
        else:
            is_free = others_get_through or (self.is_shared and has_time)
        return Verdict(number, overtaken_from, refusals, own_faults, not (own_faults or is_in_doubt), is_free)
