"""Which of the client's methods answers an SDK's request, and the answers for embeddings, counts and models."""

from __future__ import annotations

import base64
import struct
from collections.abc import Mapping
from typing import NamedTuple

from ..catalog.embeddings import serves_sdk_models
from ..client import Client
from ..client.core import core_of
from ..client.operations.embeddings import plan_embeddings
from ..runtime.flow import Flow, Wait
from ..translation.report import apply_unsupported_policy
from ..values.adjustments import adjustment
from ..values.base import ANTHROPIC, CHAT, RESPONSES
from ..values.errors import ConfigurationError, InvalidRequestError, NotFoundError, malformed, short_repr
from ..values.json import Json, loads
from .chat import SdkCall, SdkResponse, read_request

# By the end of the path, as the SDK's base URL is anyone's.
_CHATS = {"/chat/completions": CHAT, "/responses": RESPONSES, "/v1/messages": ANTHROPIC}
_COUNTS = {"/responses/input_tokens": RESPONSES, "/v1/messages/count_tokens": ANTHROPIC}


class Incoming(NamedTuple):
    """All that is read of an SDK's request."""

    method: str
    path: str
    content: bytes
    is_anthropic_sdk: bool
    timeout: float | None

    def body(self) -> Json:
        try:
            body = loads(self.content)
        except ValueError as error:
            raise InvalidRequestError(f"the request's body is not valid JSON: {error}") from None
        if not isinstance(body, dict):
            raise malformed("the request's body", "an object", body)
        return body


class Router:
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

    def serve(self, request: Incoming) -> Flow[SdkResponse | SdkCall]:
        """The answer, or for a stream the relay whose call has yet to start."""
        path = request.path
        if request.method == "GET" and path.endswith("/models"):
            return (yield from list_models(self._client, self._models, request.is_anthropic_sdk))
        if request.method == "POST" and path.endswith("/embeddings"):
            body = request.body()
            return (yield from embed(self._client_for(body), body, is_mapped=str(body.get("model")) in self._models))
        if request.method == "POST" and (protocol := _protocol_at(path, _COUNTS)):
            body = request.body()
            return (yield from count_tokens(self._client_for(body), body, protocol))
        if request.method == "POST" and (protocol := _protocol_at(path, _CHATS)):
            body = request.body()
            sdk_call = SdkCall(core_of(self._client_for(body)).chain, body, protocol, request.timeout)
            return sdk_call if sdk_call.is_stream else sdk_call.answer((yield from sdk_call.call.flow()))
        raise NotFoundError(
            f"{request.method} {path} is not served through llmbridge",
            hint="It serves Chat Completions, Responses, Messages, embeddings, token counts and the list of models. "
            "For anything else, pass the SDK its own key and no http_client.",
        )

    def _client_for(self, body: Json) -> Client:
        return self._models.get(str(body.get("model")), self._client)


def _protocol_at(path: str, routes: Mapping[str, str]) -> str | None:
    return next((protocol for ending, protocol in routes.items() if path.endswith(ending)), None)


def embed(client: Client, body: Json, is_mapped: bool) -> Flow[SdkResponse]:
    texts = body.get("input")
    if isinstance(texts, list) and texts and isinstance(texts[0], int | list):
        raise InvalidRequestError(
            "input holds token ids, which mean nothing to another model",
            hint="Pass strings. In LangChain, set check_embedding_ctx_length=False.",
        )
    model = None if is_mapped else _embedding_model(client, body.get("model"))
    embeddings = yield from core_of(client).embed(texts, model, body.get("dimensions"), None)
    written = map(_as_base64, embeddings.vectors) if body.get("encoding_format") == "base64" else embeddings.vectors
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(written)]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), embeddings.usage.input_tokens)
    return SdkResponse({"object": "list", "data": data, "model": embeddings.model, "usage": usage})


def _embedding_model(client: Client, named: object) -> str | None:
    """Vectors of two models do not compare, so a default that nobody chose never replaces a named model unsaid."""
    plan = plan_embeddings(core_of(client).route, None)
    target = plan.target
    if not isinstance(named, str) or target.model in (named, client.model):
        return None
    if serves_sdk_models(target.provider):
        return named
    why = f"{target.name} answers in place of {named}; choose a model with Client(model=...) or models="
    apply_unsupported_policy([adjustment("option_dropped", "model", why)], plan.settings.on_unsupported, set())
    return None


def _as_base64(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


def count_tokens(client: Client, body: Json, protocol: str) -> Flow[SdkResponse]:
    parsed = read_request(body, protocol)
    count = yield from core_of(client).count_tokens(parsed.history.messages, parsed.options)
    kind = {} if protocol == ANTHROPIC else {"object": "response.input_tokens"}
    return SdkResponse({**kind, "input_tokens": count.tokens})


def list_models(client: Client, others: Mapping[str, Client], is_anthropic_sdk: bool) -> Flow[SdkResponse]:
    listed = yield Wait(client.list_models, client.alist_models)
    owners = {**dict.fromkeys(listed, client), **others}
    if not is_anthropic_sdk:
        data = [{"id": id, "object": "model", "created": 0, "owned_by": by.provider} for id, by in owners.items()]
        return SdkResponse({"object": "list", "data": data})
    unknown = {"created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}  # the SDK requires them
    data = [{"id": id, "type": "model", "display_name": id, **unknown} for id in owners]
    return SdkResponse({"data": data, "has_more": False, "first_id": None, "last_id": None})
