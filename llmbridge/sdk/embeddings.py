"""An SDK's request for embeddings."""

from __future__ import annotations

import base64
import struct
from collections.abc import Sequence
from typing import Any

from ..adapters.embeddings import Vectors
from ..adapters.fields import inner
from ..adapters.openai_chat.embeddings import OpenAIEmbeddings
from ..catalog.embeddings import reads_sdk_tokens, serves_sdk_models
from ..client import Client
from ..client.core import core_of
from ..client.operation import Plan
from ..client.operations.embeddings import Embed, embed_at_any, equal_replicas, plan_embeddings
from ..runtime.flow import Flow
from ..runtime.http.request import HttpRequest
from ..translation.embeddings import EmbeddingRequests
from ..translation.reply.body import BodyReader
from ..translation.report import apply_unsupported_policy
from ..values.adjustments import adjustment
from ..values.errors import InvalidRequestError
from ..values.json import Json, encode, without
from .chat import SdkResponse


class _WrittenEmbed(Embed):
    """One request on the SDK's own wire, for what `embed` has no argument for. It keeps every field of the answer."""

    def __init__(self, plan: Plan, body: Json, fields: Json) -> None:
        given: Any = body["input"]
        if _holds_tokens(given):  # their digits stand in for the texts, which only the server knows
            given = list(map(str, given if isinstance(given[0], list) else [given]))
        requests = EmbeddingRequests(plan.target, given, body.get("dimensions"), None)
        super().__init__(plan, requests, range(len(requests.texts)), [])
        self._content = encode(requests.format.render([], None) | fields | {"input": body["input"]})
        self.answer: Json = {}

    def request(self) -> HttpRequest:
        self._bill = None
        return self.plan.request("POST", self.requests.url(self.plan.target, len(self.positions)), self._content)

    def result(self, reader: BodyReader) -> Vectors:
        vectors = super().result(reader)
        self.answer = reader.json()
        return vectors


def embed(client: Client, body: Json, is_mapped: bool) -> Flow[SdkResponse]:
    core, texts = core_of(client), body.get("input")
    model = None if is_mapped else _embedding_model(client, body.get("model"))
    plan = plan_embeddings(core.route, model)
    target, fields = plan.target, without(body, "model", "input", "dimensions", "encoding_format")
    is_own_wire = target.adapter.embedding_format() is OpenAIEmbeddings
    if _holds_tokens(texts) and not (is_own_wire and reads_sdk_tokens(target.base_model or target.require_model())):
        raise InvalidRequestError(
            f"input holds token ids, which mean nothing to {target.name}",
            hint="Pass strings. In LangChain, set check_embedding_ctx_length=False.",
        )
    if is_own_wire and texts and (fields or _holds_tokens(texts)):
        operations = {0: _WrittenEmbed(plan, body, fields)}
        for position, (other, _) in equal_replicas(core.route, plan, operations[0].requests, model).items():
            if other.target.adapter.embedding_format() is OpenAIEmbeddings:
                operations[position] = _WrittenEmbed(other, body, fields)
        position, given = yield from core.traced("embeddings", plan, embed_at_any(core.route, operations))
        answer = operations[position].answer
        return _response(body, given.vectors, given.model or target.require_model(), given.tokens, answer)
    dropped = [adjustment("option_dropped", name, f"it has no counterpart on {target.protocol}") for name in fields]
    apply_unsupported_policy(dropped, plan.settings.on_unsupported, set())
    embeddings = yield from core.embed(texts, model, body.get("dimensions"), None)
    return _response(body, embeddings.vectors, embeddings.model, embeddings.usage.input_tokens, {})


def _holds_tokens(given: object) -> bool:
    return isinstance(given, list) and bool(given) and isinstance(given[0], int | list)


def _embedding_model(client: Client, named: object) -> str | None:
    """Vectors of two models do not compare, so a default that nobody chose never replaces a named model unsaid."""
    route = core_of(client).route
    if isinstance(named, str) and not (route.settings.names_model or route.settings.provider.embedding_model):
        return named
    plan = plan_embeddings(route, None)
    target = plan.target
    if not isinstance(named, str) or target.model in (named, client.model):
        return None
    if serves_sdk_models(target.provider):
        return named
    why = f"{target.name} answers in place of {named}; choose a model with Client(model=...) or models="
    apply_unsupported_policy([adjustment("option_dropped", "model", why)], plan.settings.on_unsupported, set())
    return None


def _response(
    request_body: Json, vectors: Sequence[Sequence[float]], model: str, tokens: int, own: Json
) -> SdkResponse:
    written = map(_as_base64, vectors) if request_body.get("encoding_format") == "base64" else map(list, vectors)
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(written)]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), tokens) | inner(own, "usage")
    return SdkResponse({"object": "list", "model": model, **without(own), "usage": usage, "data": data})


def _as_base64(vector: Sequence[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
