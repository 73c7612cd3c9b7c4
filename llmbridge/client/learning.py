"""Learning from refusals: what a client remembers of each server, and how its calls share one search for a repair."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING, Any

from ..catalog.rules import Rule
from ..runtime.deadline import Deadline
from ..runtime.flow import Flow, sleep
from ..translation.request.revise import Reviser
from ..translation.target import Target
from ..values.errors import LlmError, importing

if TYPE_CHECKING:
    from ..translation.option_types import Options
    from ..translation.request.prepare import RenderedRequest

logger = logging.getLogger("llmbridge")
_REMEMBERED_SECONDS = 3600.0
_MOST_RULES = 256  # for one model, and as many models
_POLL_SECONDS = 0.02
# A refusal comes quickly. A repaired request that is under way for longer than this has probably been accepted.
_LEAST_WAIT = 1.0
_WAIT_IN_REFUSALS = 3
_REPAIRABLE = ("invalid_request", "context_length", "not_found", "server")

Lesson = tuple[Rule, int | None]
"""A rule and, if it holds only for certain schemas, their fingerprint."""


class LearnedRules:
    """The rules that have cured a refusal, by address, wire and model. A client and its copies share one."""

    def __init__(self) -> None:
        self.expiries: dict[object, dict[Lesson, float]] = {}  # each inner dict is replaced, and never changed
        self.leaders: dict[object, Learner] = {}  # the calls that are trying a repair now, by target and refusal

    def __reduce__(self) -> tuple[Any, ...]:
        return LearnedRules, ()  # the clock and the fingerprints are this process's own

    def rules_for(self, target: Target, options: Options) -> tuple[Rule, ...]:
        now = time.monotonic()
        lessons = [lesson for lesson, expiry in self.expiries.get(_key(target), {}).items() if expiry > now]
        own = _schemas_in(options) if any(schemas is not None for _, schemas in lessons) else None
        return tuple(rule for rule, schemas in lessons if schemas in (None, own))

    def remember(self, target: Target, lessons: list[Lesson]) -> None:
        key, now = _key(target), time.monotonic()
        known = [(lesson, expiry) for lesson, expiry in self.expiries.get(key, {}).items() if expiry > now]
        self.expiries[key] = dict(known[-_MOST_RULES:]) | dict.fromkeys(lessons, now + _REMEMBERED_SECONDS)
        for oldest in list(self.expiries)[:-_MOST_RULES]:
            self.expiries.pop(oldest, None)


def _key(target: Target) -> object:
    location = target.host.location
    return target.endpoint.base_url, location.region, location.project, target.protocol, target.model


def _schemas_in(options: Options) -> int:
    return hash(repr((options.get("tools"), options.get("response_format"))))


def may_be_refusal(error: LlmError) -> bool:
    """A server error under a status below 500 blames what the model wrote, and not the request."""
    status = error.status_code or 0
    return (
        error.error_type in _REPAIRABLE and bool(status) and not (error.error_type == "server" and 400 <= status < 500)
    )


class Learner:
    """One call's search for a repair. Of the calls refused alike, one leads and the rest use what it finds."""

    def __init__(self, learned: LearnedRules, target: Target, options: Options, reviser: Reviser) -> None:
        with importing():
            from ..translation.refusals.search import RepairSearch

        self._learned, self._target, self._options, self._reviser = learned, target, options, reviser
        self._search = RepairSearch(lambda rules: reviser.render_for(target.with_rules(rules)))
        self._is_untried = False  # there is a repair, and it has not been sent
        self._awaited: Learner | None = None
        self._wait_limit = _LEAST_WAIT
        self._leads_until = 0.0

    def on_error(self, error: LlmError, rendered: RenderedRequest, seconds: float) -> bool:
        """Whether a repaired request is to be sent. `seconds` is how long the refusal took."""
        self._is_untried = False
        try:
            self._is_untried = may_be_refusal(error) and self._search.on_error(error, rendered)
        finally:
            if not self._is_untried:
                self.resign()
        if not self._is_untried and error.error_type == "context_length":
            self._remember()  # the other refusals were cured, and the shortened history is not to pay for them again
        if self._is_untried:
            logger.info("repairing the request after %r", str(error))
            self._wait_limit = max(_LEAST_WAIT, _WAIT_IN_REFUSALS * seconds)
            self._reviser.retarget(self._target.with_rules(self._search.rules))
        return self._is_untried

    def before_attempt(self, deadline: Deadline) -> Flow[None]:
        """Wait for the call that leads the search, if another does, and try its repair before this call's own."""
        if not self._is_untried:
            return
        self._is_untried = False
        leaders, key = self._learned.leaders, self._search_key()
        self._leads_until = time.monotonic() + self._wait_limit
        leader = leaders.setdefault(key, self)
        if leader not in (self, self._awaited):
            self._awaited = leader
            while time.monotonic() < leader._leads_until and deadline.seconds_left > 2 * self._wait_limit:
                yield sleep(_POLL_SECONDS)
        if leader is not self and time.monotonic() >= leader._leads_until:
            leaders[key] = self  # it has ended, was cancelled, or is being answered
        self._leads_until = time.monotonic() + self._wait_limit
        found = (
            *self._learned.rules_for(self._target, self._options),
            *(() if leader is self else leader._search.rules),
        )
        self._search.schema_guesses |= leader._search.schema_guesses
        if self._search.adopt(tuple(rule for rule in found if rule not in self._target.added_rules)):
            self._reviser.retarget(self._target.with_rules(self._search.rules))

    def on_reply(self) -> None:
        self._remember()
        self.resign()

    def _remember(self) -> None:
        if rules := self._search.rules:
            guesses = self._search.schema_guesses
            lessons = [(rule, _schemas_in(self._options) if rule in guesses else None) for rule in rules]
            self._learned.remember(self._target, lessons)

    def _search_key(self) -> object:
        return _key(self._target), self._search.first_kind

    def resign(self) -> None:
        """Let the calls that wait for this one go on."""
        self._leads_until = 0.0
        if self._learned.leaders.get(key := self._search_key()) is self:
            self._learned.leaders.pop(key, None)
