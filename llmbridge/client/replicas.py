"""One operation over a client's replicas: who may take it, where a conversation stays, and what follows a failure.

A replica is known by its position, and the client's own is 0. A conversation's home is the one that last answered it.
"""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic

from ..runtime.balancer import Balancer, Replica, Turn
from ..runtime.flow import Flow, done
from ..runtime.http.request import CapturedGates, Gate, GateAttempt
from ..runtime.limits.rate_limit import RateLimit
from ..runtime.retry import Retries, blames_the_model
from ..translation.options import OPTIONS_OF_ONE_PROVIDER, without_options
from ..values.errors import LlmError, RateLimitError, UnsupportedError
from ..values.headers import is_secret
from ..values.messages import SYSTEM_ROLES, ChatMessage
from ..values.replies import ChatResponse
from .attempts import Attempts, wait_to_retry
from .operation import Operation, Plan, T
from .route import Route
from .settings import Settings

if TYPE_CHECKING:
    from ..translation.option_types import Options

logger = logging.getLogger("llmbridge")
_SHARED_SETTINGS = ("timeout", "on_unsupported", "on_overflow", "on_attempt", "http_client", "async_http_client")
_FAULTS_OF_AN_ACCOUNT = ("authentication", "permission", "not_found", "quota", "configuration")


def join_replicas(own: Route, others: Sequence[Route], original: Route | None) -> None:
    """Give a client's route its replicas. A copy shares what its original knows of those that are the same."""
    routes, replicas = [copy.copy(route) for route in (own, *others)], []
    earlier = original.balancer if original else None
    known = [_identity(route) for route in original.replicas] if original else []
    for position, route in enumerate(routes):
        if earlier and position < len(known) and known[position] == _identity(route):
            replica = earlier.replicas[position]
        else:
            replica = Replica(route.settings.rate_limit or RateLimit())
        replicas.append(replica)
        route.gates = (replica.limiter, *(gate for gate in route.gates if gate is not replica.limiter))
        route.replicas, route.balancer = (), None
    own.replicas, own.balancer = tuple(routes), Balancer(replicas, earlier.homes if earlier else None)


def _identity(route: Route) -> object:
    return route.plan({}).identity(), route.settings.rate_limit


def shared_changes(replica: Settings, old: Settings, new: Settings) -> dict[str, Any]:
    """A replica's part in a change of its client's settings: those that the two had in common."""
    names = (*_SHARED_SETTINGS, "profile") if replica.provider == new.provider else _SHARED_SETTINGS
    changes = {
        name: getattr(new, name) for name in names if getattr(replica, name) == getattr(old, name) != getattr(new, name)
    }
    if new.defaults != old.defaults:
        common = without_options(old.defaults, *OPTIONS_OF_ONE_PROVIDER).items()
        own = {name: value for name, value in replica.defaults.items() if (name, value) not in common}
        changes["defaults"] = {**without_options(new.defaults, *OPTIONS_OF_ONE_PROVIDER), **own}
    return changes


def plan_replicas(route: Route, plan: Plan, options: Options) -> dict[int, Plan]:
    """The plans of the replicas that may take a chat, by position. `plan` is the client's own."""
    shared: dict[str, Any] = dict(plan.options_for_others(options))
    at_same_provider = dict(shared)
    if model := plan.options.get("model"):
        at_same_provider["model"] = model
    if headers := options.get("headers"):
        at_same_provider["headers"] = {name: value for name, value in headers.items() if not is_secret(name)}
    plans = {0: plan}
    for position, other in enumerate(route.replicas[1:], 1):
        is_same = other.target.provider.name == route.target.provider.name
        if is_same or not model:
            given: Any = at_same_provider if is_same else shared
            plans[position] = other.plan(given, plan.deadline)
    return plans


def home_of(route: Route, messages: Sequence[ChatMessage]) -> int | None:
    """The position of the replica that last answered this history, if one did.

    A file id that the caller wrote is known only to the client's own.
    """
    assert route.balancer is not None
    if attaching := [message for message in messages if not message.plain and message.role != "assistant"]:
        from ..translation.repair.refused import names_stored_files

        if names_stored_files(attaching, route.target):
            return 0
    end = next((end for end in range(len(messages), 0, -1) if messages[end - 1].role == "assistant"), 0)
    if not end:
        return None
    origin = messages[end - 1].origin
    if origin is None or origin.replica is None:
        return route.balancer.homes.get(_conversation(messages[:end]))
    is_listed = 0 <= origin.replica < len(route.replicas)
    is_same = is_listed and route.replicas[origin.replica].target.provider.name == origin.provider
    return origin.replica if is_same else None


def note_home(route: Route, position: int, messages: Sequence[ChatMessage], reply: ChatResponse[Any]) -> None:
    """The origin reaches other processes. The hash serves a history that is kept as plain text, as an SDK's is."""
    assert route.balancer is not None
    for choice in reply.choices:
        if choice.message.origin:
            choice.message.origin.replica = position
        route.balancer.remember(_conversation([*messages, choice.message]), position)


def _conversation(messages: Sequence[ChatMessage]) -> int:
    turns = [message for message in messages if message.role not in SYSTEM_ROLES]
    texts = filter(None, (message.content for message in turns))
    return hash((*texts, *(call.name for message in turns for call in message.calls)))


class _Moved(Exception):
    """Ends the wait of an attempt that another replica should take."""


class _ReplicaGate(Gate):
    """A replica's limiter, whose queue an attempt leaves when `should_move` says so."""

    def __init__(self, limiter: RateLimit, should_move: Callable[[bool], bool]) -> None:
        self._limiter = limiter
        self._should_move = should_move  # it is told whether the attempt still waits

    def enter(self, attempt: GateAttempt) -> Flow[None]:
        yield from CapturedGates(self).around(self._limiter.enter(attempt))
        if self._should_move(False):
            self._limiter.leave(attempt)
            raise _Moved

    def check_while_waiting(self, attempt: GateAttempt) -> None:
        if self._should_move(True):
            raise _Moved

    def leave(self, attempt: GateAttempt) -> None:
        self._limiter.leave(attempt)


class ReplicaAttempts(Generic[T]):
    """The attempts of one operation at a client's replicas. A retry is used only when each of them has had its try.

    `begin` gives the operation for a replica's position, or the error for which that one cannot take it.
    """

    _turn: Turn

    def __init__(
        self,
        route: Route,
        plans: Mapping[int, Plan],
        begin: Callable[[int], Flow[Operation[T] | LlmError]],
        home: int | None = None,
        on_try: Callable[[int, Attempts[T]], None] | None = None,
    ) -> None:
        assert route.balancer is not None
        self._routes, self._balancer = route.replicas, route.balancer
        self._plans, self._begin, self._home, self._on_try = plans, begin, home, on_try
        self._deadline = plans[0].deadline
        self._retries = Retries(route.settings.max_retries)
        self._attempts: dict[int, Attempts[T]] = {}
        self._errors: dict[int, LlmError] = {}  # each replica's latest
        self._ruled_out: set[int] = set()  # no retry there could pass
        self._failed: set[int] = set()  # since the last retry, and those that are ruled out
        self._busy: set[int] = set()  # they answered 429, or the like, since the last retry
        self._ready_at: dict[int, float] = {}  # when a replica's error lets this operation ask it again
        self.position = 0  # of the replica that is being asked

    @property
    def failures(self) -> list[LlmError]:
        """The errors of the replicas other than the one that answered."""
        return [error for position, error in self._errors.items() if position != self.position]

    def flow(self) -> Flow[T | LlmError]:
        while True:
            now = time.monotonic()
            position = self.position = self._balancer.choose(now, self._waits(now), self._home)
            if (seconds := self._ready_at.pop(position, now) - now) > 0:
                try:
                    yield from wait_to_retry(self._errors[position], seconds, self._deadline)
                except LlmError as error:
                    error.provider, error.model = self._errors[position].provider, self._errors[position].model
                    error.failures = self.failures + error.failures
                    return error
                continue
            replica = self._balancer.replicas[position]
            self._turn = replica.begin(now)
            try:
                outcome = yield from self._try(replica)
            except _Moved:
                continue
            if not isinstance(outcome, LlmError):
                replica.answer(self._turn)
                return outcome
            if final := self._after_error(replica, outcome):
                final.failures = [error for error in self._errors.values() if error is not final] + final.failures
                return final

    def _try(self, replica: Replica) -> Flow[T | LlmError]:
        """A replica's operation is kept from try to try, with its repairs and with what its limiter has noted."""
        position = self.position
        if position not in self._attempts or self._attempts[position].is_spent:
            operation = yield from self._begin(position)
            if isinstance(operation, LlmError):
                return operation
            route = copy.copy(self._routes[position])
            route.gates = (_ReplicaGate(replica.limiter, self._should_move), *route.gates[1:])
            self._attempts[position] = Attempts(route, operation, leaves_retries=True)
            self._attempts[position].has_alternatives = self._alternatives
        if self._on_try:
            self._on_try(position, self._attempts[position])
        return (yield from self._attempts[position].flow())

    def _waits(self, now: float) -> dict[int, float]:
        """For each replica that has not had its try, the seconds until it could take the attempt."""
        return {
            position: max(
                self._balancer.replicas[position].limiter.seconds_until_turn(plan.target.model or ""),
                self._ready_at.get(position, now) - now,
            )
            for position, plan in self._plans.items()
            if position not in self._failed and position not in self._busy
        }

    def _alternatives(self) -> list[float]:
        """The waits at the other replicas that do not rest."""
        now, replicas = time.monotonic(), self._balancer.replicas
        waits = self._waits(now).items()
        return [wait for each, wait in waits if each != self.position and not replicas[each].is_resting(now)]

    def _should_move(self, is_waiting: bool) -> bool:
        """An attempt leaves a replica that has failed meanwhile. One with no home also leaves for one that is idle."""
        replica = self._balancer.replicas[self.position]
        if replica.has_failed_since(self._turn) and replica.is_resting(time.monotonic()):
            return bool(self._alternatives())
        return is_waiting and self.position != self._home and 0 in self._alternatives()

    def _after_error(self, replica: Replica, error: LlmError) -> LlmError | None:
        """The error that ends the operation, or None if there is another try."""
        position, now, attempts = self.position, time.monotonic(), self._attempts.get(self.position)
        self._errors[position] = error
        if self._deadline.has_passed or not _may_pass_elsewhere(error) or (attempts and attempts.is_refusal_final):
            return error
        has_delivered = attempts is not None and attempts.operation.has_delivered
        may_retry = attempts is not None and attempts.may_retry(error) and not has_delivered
        if may_retry and error.retry_after:
            self._ready_at[position] = now + error.retry_after
        if attempts and may_retry and not _is_down(error):
            self._busy.add(position)
            if position != self._home and self._alternatives():
                return None
            if self._use_retry(self._busy, attempts.is_free_retry):
                return None
        is_failure = _is_down(error) or (isinstance(error, RateLimitError) and error.retryable)
        if is_failure and replica.fail(now, self._turn, error.retry_after):
            name = self._plans[position].target.name
            logger.warning(
                "replica %d (%s) rests for %.0f s after %r", position, name, replica.rest_seconds, str(error)
            )
        if has_delivered:
            return error
        self._failed.add(position)
        if not may_retry:
            self._ruled_out.add(position)
        return None if self._has_next_try() else self._most_hopeful_error()

    def _has_next_try(self) -> bool:
        if self._busy - self._failed and not self._alternatives() and self._use_retry(self._busy, is_free=True):
            return True
        if self._plans.keys() - self._failed - self._busy:
            return True
        self._failed |= self._busy
        if self._failed == self._ruled_out or not self._use_retry(self._failed - self._ruled_out, is_free=False):
            return False
        self._failed = set(self._ruled_out)
        return True

    def _use_retry(self, positions: set[int], is_free: bool) -> bool:
        """Let these replicas be asked again, each after its wait. False if no retry is left."""
        self._retries.record(is_free)
        if self._retries.is_exhausted:
            return False
        for position in positions:
            if (error := self._errors[position]).retry_after is None:
                self._ready_at[position] = time.monotonic() + self._retries.next_wait(error)
        self._busy = set()
        return True

    def _most_hopeful_error(self) -> LlmError:
        """One replica's bad key must not hide that the call may pass later, or at a fallback."""
        errors = [self._errors[position] for position in sorted(self._errors)]
        return max(errors, key=lambda error: (error.retryable, error.falls_back))


def run_at_replicas(route: Route, operations: Mapping[int, Operation[T]]) -> Flow[tuple[int, T]]:
    """The position of the replica that answered and its operation's result, or the error raised."""

    def begin(position: int) -> Flow[Operation[T]]:
        return done(operations[position])

    attempts = ReplicaAttempts(route, {position: each.plan for position, each in operations.items()}, begin)
    outcome = yield from attempts.flow()
    if isinstance(outcome, LlmError):
        raise outcome
    return attempts.position, outcome


def _may_pass_elsewhere(error: LlmError) -> bool:
    """Otherwise the request itself is at fault. What one cloud or plan cannot take, another may."""
    is_of_the_account = error.error_type in _FAULTS_OF_AN_ACCOUNT
    return error.retryable or is_of_the_account or isinstance(error, UnsupportedError | RateLimitError)


def _is_down(error: LlmError) -> bool:
    """Whether the error speaks against the replica itself. A 429 is left to its limiter."""
    is_passing = isinstance(error, RateLimitError) or blames_the_model(error)
    return error.error_type in _FAULTS_OF_AN_ACCOUNT or (error.retryable and not is_passing)
