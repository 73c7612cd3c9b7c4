"""One provider as a client is set up to use it."""

from __future__ import annotations

import copy
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING

from ..runtime.deadline import Deadline
from ..runtime.flow import Driver, Flow
from ..runtime.gate import Gate
from ..translation.endpoint import Endpoint
from ..translation.hosts.base import Account
from ..translation.options import CALL_OPTIONS, check_options
from ..translation.target import Target
from .plan import Plan
from .sender import Sender
from .settings import Settings

if TYPE_CHECKING:
    from ..translation.option_types import Options


class Route:
    def __init__(self, settings: Settings, sender: Sender) -> None:
        endpoint = Endpoint(settings.provider, settings.base_url, settings.headers, _account(settings))
        self.settings = settings
        self.sender = sender
        self.target = Target(endpoint, settings.model, settings.profile, base_model=settings.base_model)
        self.gates: tuple[Gate, ...] = (settings.rate_limit,) if settings.rate_limit else ()
        self.auth = sender.auth(settings, self.target)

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
        return Plan(settings, target, options, deadline or Deadline(options.get("deadline")))

    def with_context(self, context: Context) -> Route:
        """The route with its key function, if it has one, called under these context variables."""
        if (auth := self.auth.with_context(context)) is self.auth:
            return self
        twin = copy.copy(self)
        twin.auth = auth
        return twin

    def locate(self, plan: Plan) -> Flow[None]:
        """Learn what the plan's URL lacks from a cloud's credentials or configuration."""
        from ..runtime.auth.fetched import fetch_in_time

        timeout = plan.options.get("timeout", self.settings.timeout)
        return fetch_in_time(partial(self.auth.locate, plan.target.host.place), timeout, plan.deadline)

    def plan_offline(self, options: Options) -> Plan:
        """A plan whose URL can be made with no request, as far as local configuration tells."""
        plan = self.plan(options)
        if (place := plan.target.host.place).is_open:
            Driver(self.auth.locate_offline(place)).finish()
        return plan


def _account(settings: Settings) -> Account:
    credentials = settings.credentials
    if credentials is None and not callable(settings.api_key):
        return Account(settings.region, settings.project, None if settings.api_key is None else "key")
    from ..runtime.auth.clouds import region_of

    return Account(settings.region, settings.project, "credentials", region_of(settings.provider, credentials))
