"""Which of the client's methods answers a request from an SDK."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..client import Client
from ..client.core import core_of
from ..runtime.flow import Flow
from ..values.errors import ConfigurationError, InvalidRequestError, NotFoundError, malformed, shown
from ..values.jsontext import Json, loads
from ..values.vendor_data import ANTHROPIC, CHAT, RESPONSES
from .answers import Answer
from .beside_chat import count_tokens, embed, list_models
from .chat import Relay

# By the end of the path, as the SDK's base URL is anyone's.
_CHATS = {"/chat/completions": CHAT, "/responses": RESPONSES, "/v1/messages": ANTHROPIC}
_COUNTS = {"/responses/input_tokens": RESPONSES, "/v1/messages/count_tokens": ANTHROPIC}


class Incoming(NamedTuple):
    """All that is read of an SDK's request."""

    method: str
    path: str
    content: bytes
    is_anthropics: bool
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
            raise ConfigurationError(f"models must be a dict from model names to Clients; got {shown(models)}")
        for name, given in {"client": client, **{f"models[{key!r}]": each for key, each in models.items()}}.items():
            if not isinstance(given, Client):
                raise ConfigurationError(f'{name} must be a Client, such as Client("anthropic"); got {shown(given)}')
        self._client = client
        self._models = dict(models)

    def serve(self, request: Incoming) -> Flow[Answer | Relay]:
        """The answer, or for a stream the relay whose call has yet to start."""
        path = request.path
        if request.method == "GET" and path.endswith("/models"):
            return (yield from list_models(self._client, self._models, request.is_anthropics))
        if request.method == "POST" and path.endswith("/embeddings"):
            body = request.body()
            return (yield from embed(self._client_for(body), body, is_mapped=str(body.get("model")) in self._models))
        if request.method == "POST" and (protocol := _protocol_at(path, _COUNTS)):
            body = request.body()
            return (yield from count_tokens(self._client_for(body), body, protocol))
        if request.method == "POST" and (protocol := _protocol_at(path, _CHATS)):
            body = request.body()
            relay = Relay(core_of(self._client_for(body)).chain, body, protocol, request.timeout)
            return relay if relay.is_stream else relay.answer((yield from relay.call.flow()))
        raise NotFoundError(
            f"{request.method} {path} is not served through llmbridge",
            hint="It serves Chat Completions, Responses, Messages, embeddings, token counts and the list of models. "
            "For anything else, pass the SDK its own key and no http_client.",
        )

    def _client_for(self, body: Json) -> Client:
        return self._models.get(str(body.get("model")), self._client)


def _protocol_at(path: str, routes: Mapping[str, str]) -> str | None:
    return next((protocol for ending, protocol in routes.items() if path.endswith(ending)), None)
