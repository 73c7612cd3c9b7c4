"""An SDK's requests for embeddings, token counts and the list of models."""

from __future__ import annotations

import base64
import struct
from collections.abc import Mapping

from ..catalog.embedding_models import serves_sdk_models
from ..client import Client
from ..client.announce import announce
from ..client.core import core_of
from ..client.operations.embeddings import plan_embeddings
from ..runtime.flow import Flow, Wait
from ..values.adjustments import adjustment
from ..values.errors import InvalidRequestError
from ..values.jsontext import Json
from ..values.vendor_data import ANTHROPIC
from .answers import Answer
from .chat import read_request


def embed(client: Client, body: Json, is_mapped: bool) -> Flow[Answer]:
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
    return Answer({"object": "list", "data": data, "model": embeddings.model, "usage": usage})


def _embedding_model(client: Client, named: object) -> str | None:
    """Vectors of two models do not compare, so a default that nobody chose never replaces a named model unsaid."""
    plan = plan_embeddings(core_of(client).route, None)
    target = plan.target
    if not isinstance(named, str) or target.model in (named, client.model):
        return None
    if serves_sdk_models(target.provider):
        return named
    why = f"{target.name} answers in place of {named}; choose a model with Client(model=...) or models="
    announce([adjustment("option_dropped", "model", why)], plan.settings.on_unsupported, set())
    return None


def _as_base64(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


def count_tokens(client: Client, body: Json, protocol: str) -> Flow[Answer]:
    asked = read_request(body, protocol)
    count = yield from core_of(client).count_tokens(asked.history.messages, asked.options)
    kind = {} if protocol == ANTHROPIC else {"object": "response.input_tokens"}
    return Answer({**kind, "input_tokens": count.tokens})


def list_models(client: Client, others: Mapping[str, Client], is_anthropics: bool) -> Flow[Answer]:
    listed = yield Wait(client.list_models, client.alist_models)
    owners = {**dict.fromkeys(listed, client), **others}
    if not is_anthropics:
        data = [{"id": id, "object": "model", "created": 0, "owned_by": by.provider} for id, by in owners.items()]
        return Answer({"object": "list", "data": data})
    unknown = {"created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}  # the SDK requires them
    data = [{"id": id, "type": "model", "display_name": id, **unknown} for id in owners]
    return Answer({"data": data, "has_more": False, "first_id": None, "last_id": None})
