"""One chat call from start to end: its providers in turn, until one answers."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..runtime.flow import Flow
from ..runtime.http.request import CapturedGates
from ..values.errors import LlmError
from ..values.events import closing_events
from ..values.replies import ChatResponse
from ..values.usage import total_usage
from .attempts import Attempts
from .operation import CallState, Plan, T
from .operations.chat import Chat, Outcome
from .route import Route

if TYPE_CHECKING:
    from ..runtime.cache.store import Store
    from ..translation.option_types import Options
    from .cache.replies import CachedCall
    from .telemetry import Trace

logger = logging.getLogger("llmbridge")
_COOLDOWN_SECONDS = 30.0


def metered(flow: Flow[T], plan: Plan) -> Flow[T]:
    """The flow as if it were in the block of the plan's `meter`."""
    meter: Any = plan.options.get("meter")
    return CapturedGates(meter).around(flow) if meter else flow


class Cooldowns:
    """Which providers were down, and are tried last for a while."""

    def __init__(self) -> None:
        self._until: dict[object, float] = {}

    def start(self, plan: Plan) -> None:
        now = time.monotonic()
        cooling = {identity: until for identity, until in self._until.copy().items() if until > now}
        self._until = cooling | {plan.identity(): now + _COOLDOWN_SECONDS}

    def clear(self, plan: Plan) -> None:
        if self._until:
            self._until.pop(plan.identity(), None)

    def is_cooling(self, plan: Plan) -> bool:
        return self._until.get(plan.identity(), 0) > time.monotonic()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cooldowns, ()  # the clock is this machine's, so a pickle starts afresh


class FallbackChain:
    """A client's own route, and then those of its fallbacks."""

    def __init__(self, routes: Sequence[Route], cooldowns: Cooldowns) -> None:
        self.routes = routes
        self.cooldowns = cooldowns
        self.first = routes[0]
        self.every_route = [each for route in routes for each in route.replicas or (route,)]
        self.providers = {route.target.provider.name for route in self.every_route}

    def candidates(self, options: Options) -> list[Candidate]:
        """The routes with their plans for one call, in the order in which to ask them."""
        first, *fallbacks = self.routes
        plan = first.plan(options)
        candidates = [Candidate(0, first, plan, options)]
        if fallbacks:
            inherited = plan.options_for_others(options)
            for rank, route in enumerate(fallbacks, 1):
                candidates.append(Candidate(rank, route, route.plan(inherited, plan.deadline), inherited))
            candidates.sort(key=lambda candidate: self.cooldowns.is_cooling(candidate.plan))
        return candidates

    def close_caches(self) -> Flow[None]:
        for route in self.every_route:
            if route.store:
                yield from route.store.close()

    def trace(self) -> Trace | None:
        if not self.first.settings.trace:
            return None
        from .telemetry import Trace

        return Trace(has_content=self.first.settings.trace == "content")


class Candidate:
    """A route that may answer a call, with the call's plan for it and for each of its replicas."""

    __slots__ = ("plan", "rank", "replica_plans", "route")

    def __init__(self, rank: int, route: Route, plan: Plan, options: Options) -> None:
        self.rank = rank  # its position in the chain, before any cooldown
        self.route = route
        self.plan = plan
        self.replica_plans: dict[int, Plan] | None = None
        if route.replicas:
            from .replicas import plan_replicas

            self.replica_plans = plan_replicas(route, plan, options)


def plans_in_cache(candidates: list[Candidate]) -> list[Plan]:
    """Every plan under whose key the cache may hold a call's reply, with the client's own first."""
    plans: list[Plan] = []
    for candidate in sorted(candidates, key=lambda each: each.rank):
        plans += candidate.replica_plans.values() if candidate.replica_plans else (candidate.plan,)
    return plans


class ChatCall:
    """One chat call: it asks the response cache, and then each candidate in turn until one answers."""

    _cached: CachedCall | None = None
    _attempts: Attempts[ChatResponse[Any]]  # at the provider that is being asked

    def __init__(self, chain: FallbackChain, state: CallState, options: Options) -> None:
        self._chain = chain
        self._state = state
        self._options = options
        self._failures: list[LlmError] = []
        self._chat: Chat | None = None
        self._has_failed = False
        # A run keeps the gates and sends the closing events for the streams of its steps.
        self._is_lone_stream = state.delivered_events is not None and state.step is None
        self.reply: ChatResponse[Any] | None = None
        state.providers = chain.providers
        state.on_attempt = chain.first.settings.on_attempt

    def partial(self) -> ChatResponse[Any]:
        if self._cached and self._cached.hit:
            return self._cached.hit
        reader = self._chat.latest if self._chat else None
        partial = reader.partial() if reader else ChatResponse[Any](stop_reason="other")
        if reader and (bill := reader.bill(partial)):
            partial.bills = [bill]
        if self._state.step is None and not self._has_failed and (summary := self._state.summary):
            choice = partial.choices[0]  # a run's history or an error's holds the summary otherwise
            choice.message = choice.message.with_parts([summary, *choice.message.parts])
        return partial

    def partial_json(self) -> Any:
        if self._cached and self._cached.hit:
            return self._cached.partial_json()
        return self._chat.partial_json() if self._chat else None

    def look_up(self) -> Flow[ChatResponse[Any] | None]:
        """The reply that the response cache holds for this call. Nothing is sent, and nothing is warned of."""
        store = self._chain.first.store
        return (yield from self._entries_in(store, self._chain.candidates(self._options)).look_up()) if store else None

    def flow(self, trace: Trace | None = None) -> Flow[ChatResponse[Any]]:
        """`trace` is that of the run that the call is a step of."""
        trace = trace or self._chain.trace()
        flow = self._releasing(self._flow()) if self._chain.first.store else self._flow()
        if trace:
            flow = trace.call(flow, self._chain.first.plan(self._options), self._state.history.messages)
        return CapturedGates().around(flow) if self._is_lone_stream else flow

    def _releasing(self, flow: Flow[T]) -> Flow[T]:
        """However the call ends, the equal calls that wait for it go on."""
        try:
            return (yield from flow)
        finally:
            if self._cached:
                self._cached.release()

    def _flow(self) -> Flow[ChatResponse[Any]]:
        candidates = self._chain.candidates(self._options)
        has_fallbacks = len(candidates) > 1
        if (store := self._chain.first.store) and (hit := (yield from self._replay(store, candidates))):
            return hit
        if store and store.is_offline:
            raise store.offline_error()
        while True:
            candidate = candidates.pop(0)
            if not store:  # a fallback Client may have a cache of its own
                self._cached = None
                if (own := candidate.route.store) and (hit := (yield from self._replay(own, [candidate]))):
                    return hit
            if candidate.replica_plans:
                outcome = yield from self._ask_replicas(candidate, candidate.replica_plans, has_fallbacks)
            else:
                route, plan, refusal = candidate.route, candidate.plan, None
                if plan.target.adapter.ignores_unseen_images:
                    refusal = yield from self._check_vision(route, plan)
                self._chat = self._chat_for(route, plan, candidate.rank, has_fallbacks)
                self._attempts = Attempts(route, self._chat)
                outcome = refusal or (yield from metered(self._attempts.flow(), plan))
            if isinstance(outcome, ChatResponse):
                break
            is_late = candidate.plan.deadline.has_passed
            if has_fallbacks and outcome.retryable and not is_late:
                self._chain.cooldowns.start(candidate.plan)
            # A provider that cools down is tried last, and no fault of those that moved ahead of it may skip it.
            has_moved_ahead = any(later.rank < candidate.rank for later in candidates)
            may_fall_back = candidates and (outcome.falls_back or has_moved_ahead)
            if not may_fall_back or is_late or (self._chat and self._chat.has_delivered):
                raise self._completed_error(outcome)
            logger.warning("falling back to %s after %r", candidates[0].plan.target.name, str(outcome))
            if candidate.replica_plans:
                self._failures += outcome.failures
            self._failures.append(outcome)
        self._chain.cooldowns.clear(candidate.plan)
        reply = self.reply = self._completed_reply(outcome)
        if self._cached and (chat := self._chat):
            yield from self._cached.keep(chat.plan, reply, chat.rendered, self._attempts.secrets())
        if self._is_lone_stream:
            yield closing_events(reply)
        return reply

    def _entries_in(self, store: Store, candidates: list[Candidate]) -> CachedCall:
        from .cache.replies import CachedCall

        return CachedCall(store, plans_in_cache(candidates), self._state)

    def _replay(self, store: Store, candidates: list[Candidate]) -> Flow[ChatResponse[Any] | None]:
        """The whole call from the cache, or None. It comes before every gate and every key."""
        cached = self._cached = self._entries_in(store, candidates)
        reply = self.reply = yield from cached.replay_or_claim() if self._chain.first.store else cached.replay()
        if reply:
            reply.failures, reply.bills = self._failures, self._state.bills
            if self._is_lone_stream:
                yield closing_events(reply)
        return reply

    def _ask_replicas(self, candidate: Candidate, plans: dict[int, Plan], has_fallbacks: bool) -> Flow[Outcome]:
        from .replicas import ReplicaAttempts, home_of, note_home

        route, messages, chats = candidate.route, self._state.history.messages, {}

        def begin(position: int) -> Flow[Chat | LlmError]:
            replica, plan = route.replicas[position], plans[position]
            if plan.target.adapter.ignores_unseen_images and (
                refusal := (yield from self._check_vision(replica, plan))
            ):
                return refusal
            chats[position] = self._chat_for(replica, plan, candidate.rank, has_fallbacks)
            return chats[position]

        def on_try(position: int, attempts: Attempts[ChatResponse[Any]]) -> None:
            self._chat, self._attempts = chats[position], attempts

        replicas = ReplicaAttempts(route, plans, begin, home_of(route, messages), on_try)
        outcome = yield from metered(replicas.flow(), candidate.plan)
        if isinstance(outcome, ChatResponse):
            self._failures += replicas.failures
            note_home(route, replicas.position, messages, outcome)
        return outcome

    def _check_vision(self, route: Route, plan: Plan) -> Flow[LlmError | None]:
        from .operations.vision import check_vision

        return check_vision(route, plan, self._state.history.messages)

    def _chat_for(self, route: Route, plan: Plan, rank: int, has_fallbacks: bool) -> Chat:
        state = self._state
        has_a_policy = plan.settings.on_overflow != "raise" or "max_context_tokens" in plan.options
        may_outlive_an_overflow = has_fallbacks and state.step is not None
        if not (has_a_policy or may_outlive_an_overflow or state.summary):
            return Chat(route, self._chain.first, plan, state)
        from .operations.context import WindowedChat

        return WindowedChat(route, self._chain.first, rank, plan, state)

    def _completed_error(self, error: LlmError) -> LlmError:
        error.failures = self._failures + error.failures
        error.add_bills(self._state.bills)
        if kept := self._state.summary_messages():
            error.history = [*self._state.history.messages, *kept]
        self._has_failed = True
        return error

    def _completed_reply(self, reply: ChatResponse[Any]) -> ChatResponse[Any]:
        bills = self._state.bills
        if len(bills) > 1:
            reply = copy.copy(reply)  # on_attempt may have kept the one with that attempt's own usage
            reply.usage = total_usage(bills)
        reply.failures = self._failures
        reply.bills = bills
        return reply
