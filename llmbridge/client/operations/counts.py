"""The input tokens of a chat request."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from functools import cached_property

from ...adapters.base import CountRequest, CountRequestBuilder
from ...runtime.flow import Flow
from ...runtime.http.request import HttpRequest
from ...translation.history.inputs import read_history
from ...translation.history.trim import as_sent, tokens_in
from ...translation.reply.body import BodyReader
from ...translation.report import apply_unsupported_policy
from ...translation.request.prepare import RenderedRequest, RequestInputs
from ...translation.request.window import tokens_beside_messages
from ...values.errors import InvalidRequestError, LlmError
from ...values.json import encode
from ...values.results import TokenCount
from ..attempts import run_operation
from ..operation import Operation, Plan, parse_or_raise
from ..route import Route

_NO_SUCH_METHOD = (405, 501)
_CANNOT_COUNT = re.compile(r"(not|n't) support.*count|server tools are not supported|count.*not supported", re.I)


class Count(Operation[TokenCount]):
    """The operation that asks a provider to count a request's tokens."""

    kind = "count"

    def __init__(self, plan: Plan, inputs: RequestInputs, counter: CountRequestBuilder) -> None:
        super().__init__(plan)
        self._inputs = inputs
        self._counter = counter

    @cached_property
    def rendered(self) -> RenderedRequest:
        """Made at the first attempt, when a cloud's project or region has been looked up."""
        return _prepare(self.plan, self._inputs)

    @cached_property
    def _request(self) -> CountRequest:
        target = self.plan.target
        return target.host.count_request(self._counter, target.require_model(), self.rendered.body)

    def request(self) -> HttpRequest:
        url = self.plan.target.endpoint.full_url(self._request.url)
        return self.plan.request("POST", url, encode(self._request.body), self.rendered.headers)

    def result(self, reader: BodyReader) -> TokenCount:
        try:
            body = reader.json()
        except LlmError as error:
            if self._lacks_counter(error):
                return estimate(self.rendered)
            raise
        return parse_or_raise(lambda body: _as_count(body[self._request.answer_field]), body, "a count of tokens")

    def _lacks_counter(self, error: LlmError) -> bool:
        """A 404 is about the model if it names one, and else about the path, as on a local server."""
        if error.status_code == 404:
            return not re.search(r"\b(model|deployment)", re.sub(r"\S*/\S*:\S*", "", error.message), re.I)
        is_refusal = isinstance(error, InvalidRequestError) and _CANNOT_COUNT.search(error.message)
        return bool(is_refusal) or error.status_code in _NO_SUCH_METHOD


def _as_count(tokens: object) -> TokenCount:
    if type(tokens) is not int or tokens < 0:
        raise TypeError(f"the count is {tokens!r}")
    return TokenCount(tokens, exact=True)


def _prepare(plan: Plan, inputs: RequestInputs) -> RenderedRequest:
    rendered = RenderedRequest(inputs)
    apply_unsupported_policy(rendered.report.adjustments, plan.settings.on_unsupported, set())
    return rendered


def estimate(rendered: RenderedRequest) -> TokenCount:
    tokens = tokens_in(as_sent(list(rendered.messages))) + tokens_beside_messages(rendered)
    return TokenCount(math.ceil(tokens), exact=False)


def count_tokens(route: Route, plan: Plan, messages: object, providers: Collection[str]) -> Flow[TokenCount]:
    inputs = RequestInputs(read_history(messages), plan.options, plan.target, False, providers)
    return (yield from count_inputs(route, plan, inputs))


def count_inputs(route: Route, plan: Plan, inputs: RequestInputs) -> Flow[TokenCount]:
    if (counter := plan.target.adapter.count_request()) is None:
        return estimate(_prepare(plan, inputs))
    return (yield from run_operation(route, Count(plan, inputs, counter)))
