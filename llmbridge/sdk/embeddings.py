"""An SDK's request for embeddings."""

from __future__ import annotations

import base64
import struct
from collections.abc import Sequence
from typing import Any

from ..adapters.embeddings import Vectors, as_vector
from ..adapters.fields import inner
from ..adapters.openai_chat.embeddings import OpenAIEmbeddings
from ..catalog.embeddings import reads_sdk_tokens, serves_sdk_models
from ..client import Client
from ..client.core import core_of
from ..client.operation import Plan
from ..client.operations.embeddings import Embed, embed_at_any, equal_replicas, plan_embeddings
from ..client.route import Route
from ..runtime.flow import Flow
from ..runtime.http.request import HttpRequest
from ..translation.embeddings import EmbeddingRequests
from ..translation.reply.body import BodyReader
from ..translation.report import apply_unsupported_policy
from ..values.adjustments import adjustment
from ..values.errors import InvalidRequestError, ProtocolError
from ..values.json import Json, encode, without
from .chat import SdkResponse


class _WrittenEmbed(Embed):
    """One request on the SDK's own wire, for what `embed` has no argument for. It keeps every field of the answer."""

    def __init__(self, plan: Plan, body: Json, fields: Json, positions: Sequence[int]) -> None:
        requests, given = _requests(plan, body), body["input"]
        super().__init__(plan, requests, positions, [])
        if len(positions) < len(requests.texts):
            given = [given[position] for position in positions]
        self._content = encode(requests.format.render([], None) | fields | {"input": given})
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
        return (yield from core.traced("embeddings", plan, _embed_as_written(core.route, plan, model, body, fields)))
    if texts == []:  # `embed` gives no vectors for it, which the SDK takes for a broken answer
        raise InvalidRequestError("input is empty")
    dropped = [adjustment("option_dropped", name, f"it has no counterpart on {target.protocol}") for name in fields]
    apply_unsupported_policy(dropped, plan.settings.on_unsupported, set())
    embeddings = yield from core.embed(texts, model, body.get("dimensions"), None)
    return _response(body, embeddings.vectors, embeddings.model, embeddings.usage.input_tokens, {})


def _embed_as_written(route: Route, plan: Plan, model: str | None, body: Json, fields: Json) -> Flow[SdkResponse]:
    """One request, for the inputs that a response cache lacks."""
    requests = _requests(plan, body)
    everything = range(len(requests.texts))

    def ask(positions: Sequence[int]) -> Flow[tuple[Vectors, Json]]:
        operations = {0: _WrittenEmbed(plan, body, fields, positions)}
        for replica, (other, _) in equal_replicas(route, plan, requests, model).items():
            if other.target.adapter.embedding_format() is OpenAIEmbeddings:
                operations[replica] = _WrittenEmbed(other, body, fields, positions)
        replica, given = yield from embed_at_any(route, operations)
        return given, operations[replica].answer

    if route.store is None:
        given, answer = yield from ask(everything)
        return _response(body, given.vectors, given.model or plan.target.require_model(), given.tokens, answer)

    from ..client.cache.vectors import StoredVector, VectorCache

    marks = {"input": "tokens"} if _holds_tokens(body["input"]) else {}
    cache = VectorCache(route.store, plan, requests, without(fields, "user") | marks)  # `user` changes no vector
    found = yield from cache.read(everything)
    known = {position: each for position, each in enumerate(found) if each and not each.is_cut}
    if len({each.model for each in known.values()}) > 1:
        known = {}
    tokens, answer, has_asked = 0, {}, False
    while missing := [position for position in everything if position not in known]:
        given, answer = yield from ask(missing)
        tokens += given.tokens
        if any(each.model != given.model for each in known.values()):  # their vectors do not compare
            if has_asked:
                raise ProtocolError("the server answered with two different models, whose vectors do not compare")
            known = {}
        for position, vector in zip(missing, given.vectors, strict=True):
            known[position] = StoredVector(as_vector(vector), given.model, False)
            cache.add(position, *known[position])
        yield from cache.write()
        has_asked = True
    vectors = [known[position].vector for position in everything]
    return _response(body, vectors, known[0].model or plan.target.require_model(), tokens, answer)


def _requests(plan: Plan, body: Json) -> EmbeddingRequests:
    given: Any = body["input"]
    if _holds_tokens(given):  # their digits stand in for the texts, which only the server knows
        given = list(map(str, given if isinstance(given[0], list) else [given]))
    return EmbeddingRequests(plan.target, given, body.get("dimensions"), None)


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
