"""One provider as a client is set up to use it, and the sender that carries its requests."""

from __future__ import annotations

import copy
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from ..runtime.auth.base import Auth, KeyAuth
from ..runtime.deadline import Deadline
from ..runtime.flow import Driver, Flow
from ..runtime.http.exchange import exchange
from ..runtime.http.pool import Pool
from ..runtime.http.request import Gate, HttpRequest
from ..translation.hosts import Account
from ..translation.options import CALL_OPTIONS, check_options
from ..translation.reply.body import BodyReader
from ..translation.target import Endpoint, Target
from .learning import LearnedRules
from .operation import Operation, Plan, T
from .settings import Settings

if TYPE_CHECKING:
    from ..runtime.balancer import Balancer
    from ..runtime.cache.store import Store
    from ..translation.option_types import Options


class UploadRegistry:
    """The uploads that a client and its copies know of. `operations/uploads.py` fills it, and loads only then."""

    def __init__(self) -> None:
        self.known: dict[str, Any] = {}  # the latest Upload of each key
        self.pending: dict[str, Any] = {}  # the PendingUpload of each key
        self.made: dict[Any, Any] = {}  # each Upload of this client's own, with the account that can delete it
        self.inline_until: dict[str, float] = {}  # by account with no file routes, and by kind of refused reference
        self.pruned_at = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return UploadRegistry, ()  # it holds credentials


class Route:
    """One provider as a client is set up to use it: its settings, target, auth and gates. Calls share it."""

    store: Store | None = None  # that of the client's response cache
    replicas: tuple[Route, ...] = ()  # if the client has any: its own route first, and each behind its limiter
    balancer: Balancer | None = None

    def __init__(self, settings: Settings, sender: Sender, learned: LearnedRules, uploads: UploadRegistry) -> None:
        endpoint = Endpoint(settings.provider, settings.base_url, settings.headers, _account(settings))
        self.settings = settings
        self.sender = sender
        self.learned = learned
        self.uploads = uploads
        self.target = Target(endpoint, settings.model, settings.profile, base_model=settings.base_model)
        self.gates: tuple[Gate, ...] = (settings.rate_limit,) if settings.rate_limit else ()
        self.auth = sender.auth(settings, self.target)
        if settings.response_cache:
            from ..runtime.cache.store import store_of

            self.store = store_of(settings.response_cache)

    def plan(self, options: Options, deadline: Deadline | None = None) -> Plan:
        """A call's options, with the client's and the model's defaults under them. Without `deadline`, they set it."""
        settings, target = self.settings, self.target
        if settings.defaults:
            options = settings.defaults | options
        if "model" in options or "headers" in options:
            target = target.for_call(options.get("model"), options.get("headers"))
        if target.profile.defaults:
            options = check_options(target.profile.defaults, CALL_OPTIONS, "a profile's defaults") | options
        if tools := options.get("tools"):
            target = target.for_tools(tools, options.get("headers"))
        if self.learned.expiries:
            target = target.with_rules(self.learned.rules_for(target, options))
        return Plan(settings, target, options, deadline or Deadline(options.get("deadline")), self.learned)

    def with_context(self, context: Context) -> Route:
        """The route with its key function, if it has one, called under these context variables."""
        if (auth := self.auth.with_context(context)) is self.auth and not self.replicas:
            return self
        twin = copy.copy(self)
        twin.auth = auth
        twin.replicas = tuple(replica.with_context(context) for replica in self.replicas)
        return twin

    def locate(self, plan: Plan) -> Flow[None]:
        """Learn what the plan's URL lacks from a cloud's credentials or configuration."""
        from ..runtime.auth.refreshing import fetch_in_time

        if self.store and self.store.is_offline:
            raise self.store.offline_error()
        timeout = plan.options.get("timeout", self.settings.timeout)
        return fetch_in_time(partial(self.auth.locate, plan.target.host.location), timeout, plan.deadline)

    def plan_offline(self, options: Options) -> Plan:
        """A plan whose URL can be made with no request, as far as local configuration tells."""
        plan = self.plan(options)
        if (location := plan.target.host.location).needs_lookup:
            Driver(self.auth.locate_offline(location)).finish()
        return plan


def _account(settings: Settings) -> Account:
    credentials = settings.credentials
    if credentials is None and not callable(settings.api_key):
        return Account(settings.region, settings.project, None if settings.api_key is None else "key")
    from ..runtime.auth.select import region_of

    return Account(settings.region, settings.project, "credentials", region_of(settings.provider, credentials))


class Sender:
    """All that a client does beyond its own process. FakeClient has one that answers from a script."""

    def __init__(self, settings: Settings) -> None:
        self.pool = Pool(settings.http_client, settings.async_http_client)
        self._auths: WeakValueDictionary[object, Auth] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_auths": None}

    def auth(self, settings: Settings, target: Target) -> Auth:
        key, endpoint = settings.api_key, target.endpoint
        fixed_key = None if callable(key) else key
        keys = KeyAuth(settings.provider, fixed_key, endpoint.needs_key, endpoint.is_own_address)
        if key is fixed_key and settings.credentials is None and settings.provider.cloud is None:
            return keys
        from ..runtime.auth.select import choose_auth

        if self._auths is None:
            self._auths = WeakValueDictionary()
        return choose_auth(settings.provider, settings.api_key, settings.credentials, keys, self._auths)

    def send(self, operation: Operation[T], request: HttpRequest, reader: BodyReader) -> Flow[T]:
        """One attempt. Raises LlmError."""
        yield from exchange(self.pool, request, reader, operation.plan.deadline)
        return operation.result(reader)
