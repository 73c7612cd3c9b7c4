"""What a client does, as flows. `Client` and the edges choose the driver that runs them."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any

from ..runtime.flow import Flow
from ..runtime.http.pool import Pool
from ..translation.history.inputs import read_history
from ..translation.options import CALL_OPTIONS, STREAM_CALLBACKS, STREAM_OPTIONS, check_options, without_options
from ..translation.report import apply_unsupported_policy
from ..translation.request.parameters import check_single_choice
from ..translation.request.prepare import RenderedRequest, RequestInputs
from ..values.errors import importing, malformed
from ..values.json import from_numpy
from ..values.replies import ChatResponse, PreparedRequest, T
from .call import ChatCall, Cooldowns, FallbackChain, metered
from .learning import LearnedRules
from .operation import CallState, Plan
from .route import Route, Sender, UploadRegistry
from .settings import Settings
from .streams import EVERY_KIND, Callbacks

if TYPE_CHECKING:
    from typing_extensions import Self

    from ..translation.option_types import Messages
    from ..values.results import Batch, Embeddings, Estimate, TokenCount
    from .bulk.map import Map
    from .operations.batches import BatchMethods


class Core:
    """A client's routes, and a flow for each kind of call. Only chats fall back.

    The code of an endpoint other than chat is loaded at its first call.
    """

    def __init__(self, settings: Settings) -> None:
        self._set_up(settings, self.new_sender(settings), Cooldowns(), LearnedRules(), None)

    def new_sender(self, settings: Settings) -> Sender:
        return Sender(settings)

    def _set_up(
        self, settings: Settings, sender: Sender, cooldowns: Cooldowns, learned: LearnedRules, original: Route | None
    ) -> None:
        uploads = original.uploads if original else UploadRegistry()
        self.route = Route(settings, sender, learned, uploads)

        def named_route(name: object, is_replica: bool) -> Route:
            return Route(settings.for_named(name, is_replica), sender, learned, uploads)

        if settings.replicas:
            with importing():
                from .replicas import join_replicas

            unset = settings.replace(defaults={}, on_unsupported="warn", on_overflow="raise")
            given = [_following(each, unset, settings) for each in settings.replicas]
            others = [core.route if (core := _find_core(each)) else named_route(each, True) for each in given]
            join_replicas(self.route, others, original)
        routes = [self.route]
        for each in settings.fallbacks:
            routes += core.chain.routes if (core := _find_core(each)) else [named_route(each, False)]
        self.chain: FallbackChain = FallbackChain(routes, cooldowns)
        self.chain.trace()  # a missing extra shows now, and not at the first call

    def changed(self, arguments: Mapping[str, Any]) -> Self:
        """A copy with other settings, which shares this one's connections unless it is given its own."""
        settings = self.route.settings.changed(arguments)
        if settings.replicas:
            replicas = [_following(each, self.route.settings, settings) for each in settings.replicas]
            settings = settings.replace(replicas=tuple(replicas))
        shares_connections = arguments.keys().isdisjoint(("http_client", "async_http_client"))
        sender = self.route.sender if shares_connections else self.new_sender(settings)
        twin = copy.copy(self)
        twin._set_up(settings, sender, self.chain.cooldowns, self.route.learned, self.route)
        return twin

    def chain_in(self, context: Context) -> FallbackChain:
        """The routes for a call that is read later. A key function sees the variables of the code that made it."""
        routes = [route.with_context(context) for route in self.chain.routes]
        return self.chain if routes == self.chain.routes else FallbackChain(routes, self.chain.cooldowns)

    def pools(self) -> set[Pool]:
        return {route.sender.pool for route in self.chain.every_route}

    def chat(self, messages: Messages, given: Mapping[str, Any]) -> Flow[ChatResponse[Any]]:
        options = check_options(given, CALL_OPTIONS, "chat()")
        return ChatCall(self.chain, CallState(read_history(messages)), options).flow()

    def stream(self, messages: Messages, given: Mapping[str, Any], callbacks: Callbacks | None) -> ChatCall:
        options = without_options(check_options(given, STREAM_OPTIONS, "stream()"), *STREAM_CALLBACKS)
        check_single_choice(self.route.settings.defaults | options, "stream()")
        delivered_events = callbacks.delivered_events if callbacks else EVERY_KIND
        return ChatCall(self.chain_in(copy_context()), CallState(read_history(messages), delivered_events), options)

    def prepare(self, messages: Messages, stream: bool, given: Mapping[str, Any]) -> PreparedRequest:
        plan = self.route.plan_offline(check_options(given, CALL_OPTIONS, "prepare()"))
        if stream:
            check_single_choice(plan.options, "stream()")
        rendered = RenderedRequest(
            RequestInputs(read_history(messages), plan.options, plan.target, stream, self.chain.providers)
        )
        apply_unsupported_policy(rendered.report.adjustments, plan.settings.on_unsupported, set())
        return rendered.public()

    def map(self, requests: object, concurrency: int, options: Mapping[str, Any]) -> Map:
        with importing():
            from .bulk.map import Map

            chain = self.chain_in(copy_context())
            if from_numpy(options.get("batch")) is not True:
                return Map(chain, requests, concurrency, options)
            from .bulk.batched_map import BatchedMap

            return BatchedMap(chain, requests, concurrency, options, self.batch_methods)

    def estimate(self, requests: object, output_tokens: int, options: Mapping[str, Any]) -> Flow[Estimate]:
        with importing():
            from .bulk.estimates import estimate_rows

            return estimate_rows(self.chain, requests, output_tokens, options)

    def list_models(self) -> Flow[list[str]]:
        with importing():
            from .operations.models import list_models

            return list_models(self.route)

    def delete_uploads(self) -> Flow[int]:
        with importing():
            from .operations.uploads import delete_uploads

            return delete_uploads(self.route.uploads)

    def embed(
        self,
        texts: object,
        model: str | None,
        dimensions: object,
        purpose: object,
        concurrency: int = 8,
        too_long: str = "raise",
        progress: bool = False,
    ) -> Flow[Embeddings]:
        with importing():
            from ..translation.embeddings import EmbeddingRequests
            from .bulk.embed import EmbedCall
            from .operations.embeddings import plan_embeddings

            plan = plan_embeddings(self.route, model)
            requests = EmbeddingRequests(plan.target, texts, dimensions, purpose)
            call = EmbedCall(self.route, plan, requests, concurrency, too_long, model)
            return self.traced("embeddings", plan, call.flow(progress))

    def count_tokens(self, messages: object, options: Mapping[str, Any]) -> Flow[TokenCount]:
        with importing():
            from .operations.counts import count_tokens

            plan = self.route.plan(check_options(options, CALL_OPTIONS, "count_tokens()"))
            return self.traced("count_tokens", plan, count_tokens(self.route, plan, messages, self.chain.providers))

    def submit_batch(self, requests: object, options: Mapping[str, Any], template: object = None) -> Flow[Batch]:
        methods = self.batch_methods(options, "submit_batch()")
        return self.traced("submit_batch", methods.plan, methods.submit(requests, template, self.chain.providers))

    def get_batch(self, id: str) -> Flow[Batch]:
        methods = self.batch_methods({}, "get_batch()")
        return self.traced("get_batch", methods.plan, methods.get(id))

    def cancel_batch(self, id: str) -> Flow[Batch]:
        methods = self.batch_methods({}, "cancel_batch()")
        return self.traced("cancel_batch", methods.plan, methods.cancel(id))

    def batch_results(self, id: str, response_format: Any, tools: Sequence[Any] | None) -> Flow[None]:
        methods = self.batch_methods({"response_format": response_format, "tools": tools}, "batch_results()")
        return self.traced("batch_results", methods.plan, methods.results(id))

    def batch_methods(self, options: Mapping[str, Any], method: str) -> BatchMethods:
        with importing():
            from .operations.batches import BatchMethods

            return BatchMethods(self.route.with_context(copy_context()), options, method)

    def traced(self, name: str, plan: Plan, flow: Flow[T]) -> Flow[T]:
        """The flow of an endpoint other than chat, in its span and under its meter."""
        trace, flow = self.chain.trace(), metered(flow, plan)
        return trace.operation(name, flow, plan.target) if trace else flow


def _following(replica: object, old: Settings, new: Settings) -> object:
    """The replica after its client's change of settings. One that is given by name takes the new ones anyway."""
    with importing():
        from .replicas import shared_changes

    core = _find_core(replica)
    if core and (changes := shared_changes(core.route.settings, old, new)):
        return core.changed(changes | {"fallbacks": (), "replicas": ()})
    return replica


def core_of(client: object, name: str = "client") -> Core:
    """The one way into a Client for the rest of the package. `name` is what an error calls the value."""
    core = _find_core(client)
    if core is None:
        raise malformed(name, "a Client", client)
    return core


def _find_core(client: object) -> Core | None:
    core = getattr(client, "_core", client)
    return core if isinstance(core, Core) else None
