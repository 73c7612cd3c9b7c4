"""Which of the client's methods answers an SDK's request, and the answers for counts and models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..adapters.base import CountRequest, CountRequestBuilder, only
from ..catalog.presets import offers_model
from ..client import Client
from ..client.attempts import run_operation
from ..client.core import core_of
from ..client.operation import Plan
from ..client.operations.counts import Count, count_inputs
from ..runtime.flow import Flow, Wait
from ..translation.reply.body import BodyReader
from ..translation.request.prepare import RequestInputs
from ..values.base import ANTHROPIC, CHAT, RESPONSES
from ..values.errors import ConfigurationError, InvalidRequestError, NotFoundError, malformed, short_repr
from ..values.json import Json, loads
from ..values.results import TokenCount
from .chat import SdkCall, SdkRequest, SdkResponse
from .embeddings import embed

# By the end of the path, as the SDK's base URL is anyone's.
_CHATS = {"/chat/completions": CHAT, "/responses": RESPONSES, "/v1/messages": ANTHROPIC}
_COUNTS = {"/responses/input_tokens": RESPONSES, "/v1/messages/count_tokens": ANTHROPIC}


class IncomingRequest(NamedTuple):
    """All that is read of an SDK's request."""

    method: str
    path: str
    content: bytes
    is_anthropic_sdk: bool
    timeout: float | None
    headers: Mapping[str, str]  # those that are parameters

    def body(self) -> Json:
        try:
            body = loads(self.content)
        except ValueError as error:
            raise InvalidRequestError(f"the request's body is not valid JSON: {error}") from None
        if not isinstance(body, dict):
            raise malformed("the request's body", "an object", body)
        return body


class Router:
    """The dispatcher that gives each request of an SDK to the client for the model that it names."""

    def __init__(self, client: Client, models: Mapping[str, Client]) -> None:
        if not isinstance(models, Mapping):
            raise ConfigurationError(f"models must be a dict from model names to Clients; got {short_repr(models)}")
        for name, given in {"client": client, **{f"models[{key!r}]": each for key, each in models.items()}}.items():
            if not isinstance(given, Client):
                raise ConfigurationError(
                    f'{name} must be a Client, such as Client("anthropic"); got {short_repr(given)}'
                )
        self._client = client
        self._models = dict(models)

    def serve(self, request: IncomingRequest) -> Flow[SdkResponse | SdkCall]:
        """The answer, or for a stream the call that has yet to start."""
        path = request.path
        if request.method == "GET" and path.endswith("/models"):
            return (yield from list_models(self._client, self._models, request.is_anthropic_sdk))
        if request.method == "POST" and path.endswith("/embeddings"):
            body = request.body()
            return (yield from embed(self._client_for(body), body, is_mapped=str(body.get("model")) in self._models))
        if request.method == "POST" and (protocol := _protocol_at(path, _COUNTS)):
            body = request.body()
            return (yield from count_tokens(self._client_for(body), self._read(body, protocol, request)))
        if request.method == "POST" and (protocol := _protocol_at(path, _CHATS)):
            body = request.body()
            chain = core_of(self._client_for(body)).chain
            sdk_call = SdkCall(chain, body, self._read(body, protocol, request), request.timeout)
            return sdk_call if sdk_call.is_stream else sdk_call.answer((yield from sdk_call.call.flow()))
        raise NotFoundError(
            f"{request.method} {path} is not served through llmbridge",
            hint="It serves Chat Completions, Responses, Messages, embeddings, token counts and the list of models. "
            "For anything else, pass the SDK its own key and no http_client.",
        )

    def _client_for(self, body: Json) -> Client:
        return self._models.get(str(body.get("model")), self._client)

    def _read(self, body: Json, protocol: str, request: IncomingRequest) -> SdkRequest:
        """The request's own model answers where the client names none, and its provider has that one."""
        named, settings = body.get("model"), core_of(self._client).route.settings
        is_free = not (settings.names_model or settings.base_model or "model" in settings.defaults)
        is_another = isinstance(named, str) and named.strip() not in ("", settings.model) and named not in self._models
        model = named if is_free and is_another and offers_model(settings.provider, str(named)) else None
        return SdkRequest(body, protocol, request.headers, model)


def _protocol_at(path: str, routes: Mapping[str, str]) -> str | None:
    return next((protocol for ending, protocol in routes.items() if path.endswith(ending)), None)


class _WrittenCount(Count):
    """A count on the SDK's own wire, which keeps every field of the request and of the answer."""

    def __init__(self, plan: Plan, inputs: RequestInputs, counter: CountRequestBuilder, fields: Json) -> None:
        def with_fields(base_url: str, model: str, body: Json) -> CountRequest:
            request = counter(base_url, model, body)
            return request._replace(body=request.body | only(body, fields))

        super().__init__(plan, inputs, with_fields)
        self.answer: Json = {}

    def result(self, reader: BodyReader) -> TokenCount:
        count = super().result(reader)
        self.answer = reader.json() if count.exact else {}
        return count


def count_tokens(client: Client, request: SdkRequest) -> Flow[SdkResponse]:
    core = core_of(client)
    plan = core.route.plan(request.options)
    inputs = RequestInputs(request.history, plan.options, plan.target, False, core.chain.providers)
    inputs.edit_request = request
    counter, written = plan.target.adapter.count_request(), None
    if counter and plan.target.protocol == request.source:
        written = _WrittenCount(plan, inputs, counter, request.fields)
    flow = run_operation(core.route, written) if written else count_inputs(core.route, plan, inputs)
    count = yield from core.traced("count_tokens", plan, flow)
    kind = {} if request.source == ANTHROPIC else {"object": "response.input_tokens"}
    return SdkResponse({**kind, **(written.answer if written else {}), "input_tokens": count.tokens})


def list_models(client: Client, others: Mapping[str, Client], is_anthropic_sdk: bool) -> Flow[SdkResponse]:
    listed = yield Wait(client.list_models, client.alist_models)
    owners = {**dict.fromkeys(listed, client), **others}
    if not is_anthropic_sdk:
        data = [{"id": id, "object": "model", "created": 0, "owned_by": by.provider} for id, by in owners.items()]
        return SdkResponse({"object": "list", "data": data})
    unknown = {"created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}  # the SDK requires them
    data = [{"id": id, "type": "model", "display_name": id, **unknown} for id in owners]
    return SdkResponse({"data": data, "has_more": False, "first_id": None, "last_id": None})
