"""One request for embeddings, and the choice of the model that is asked."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...adapters.embeddings import Vectors, as_vector
from ...adapters.streaming import too_large
from ...catalog.embeddings import REQUEST_TOO_LARGE, TEXT_TOO_LONG, TOO_MUCH_INPUT, is_chat_model
from ...runtime.flow import Flow
from ...runtime.http.request import HttpRequest
from ...translation.embeddings import EmbeddingRequests, require_embeddings
from ...translation.options import CALL_OPTIONS, check_options
from ...translation.reply.body import BodyReader
from ...values.errors import (
    ConfigurationError,
    ContextLengthError,
    InvalidRequestError,
    LlmError,
    ProtocolError,
    RateLimitError,
    ServerError,
    UnsupportedError,
)
from ...values.json import Json
from ...values.usage import Bill, Usage
from ..attempts import run_operation
from ..operation import Operation, Plan, Revision, parse_or_raise
from ..route import Route


class Embed(Operation[Vectors]):
    """The vectors of the texts at `positions`. The bill of each answer is added to `bills`, even if it is of no use."""

    kind = "embeddings"

    def __init__(self, plan: Plan, requests: EmbeddingRequests, positions: Sequence[int], bills: list[Bill]) -> None:
        super().__init__(plan)
        self.requests = requests
        self.positions = positions
        self._bills = bills
        self._bill: Bill | None = None  # of the latest attempt

    def request(self) -> HttpRequest:
        self._bill = None
        url = self.requests.url(self.plan.target, len(self.positions))
        return self.plan.request("POST", url, self.requests.content(self.positions))

    def result(self, reader: BodyReader) -> Vectors:
        try:
            body = reader.json(self.plan.target.adapter.list_field)
        except (ServerError, InvalidRequestError) as error:
            if not TEXT_TOO_LONG.search(error.message):
                raise
            raise ContextLengthError(error.status_code, None, error.message, code=error.code, body=error.body) from None
        answer = parse_or_raise(self._parse, body, "a list of vectors")
        stated = reader.headers.get(self.requests.format.token_header or "", "")
        return self.replay(answer._replace(tokens=int(stated)) if re.fullmatch("[0-9]{1,12}", stated) else answer)

    def _parse(self, body: Json) -> Vectors:
        answer: object = self.requests.format.parse(body)
        if not isinstance(answer, Vectors):
            name = type(self.requests.format).__name__
            raise ConfigurationError(f"{name}.parse must return Vectors(...); got a {type(answer).__name__}")
        return answer._replace(vectors=[as_vector(vector) for vector in answer.vectors], tokens=int(answer.tokens or 0))

    def replay(self, body: Vectors) -> Vectors:
        self._bill = self.plan.target.bill(body.model, Usage(body.tokens), {})
        self._bills.append(self._bill)
        if len(body.vectors) != len(self.positions):
            raise ProtocolError(f"the server gave {len(body.vectors):,} vectors for {len(self.positions):,} texts")
        length, *other_lengths = sorted({len(vector) for vector in body.vectors})
        if other_lengths:
            raise ProtocolError(f"the server gave vectors of different lengths: {length} and {other_lengths[-1]}")
        return body

    def estimate_bill(self) -> Bill:
        return self.plan.target.bill(None, Usage(), {})

    def bill(self, reader: BodyReader, outcome: Vectors | LlmError | None) -> Bill | None:
        return self._bill

    def revise(self, outcome: Vectors | LlmError) -> Revision | None:
        if isinstance(outcome, LlmError) and is_too_much(outcome):
            raise outcome  # whatever its status, no retry can pass
        return None


def is_too_much(error: LlmError) -> bool:
    """Whether the request had too many texts or tokens, or a text that is too long."""
    if isinstance(error, ContextLengthError) or error.status_code == 413:
        return True
    if isinstance(error, RateLimitError):
        return REQUEST_TOO_LARGE in error.message.lower()
    if isinstance(error, InvalidRequestError):
        return bool(TOO_MUCH_INPUT.search(error.message)) and "dimension" not in error.message.lower()
    return error.message == too_large("the body").message


def plan_embeddings(route: Route, model: str | None) -> Plan:
    """For the call's model, else the client's unless that is a chat model, else the provider's default."""
    check_options({"model": model}, CALL_OPTIONS, "embed()")
    plan = route.plan({})
    own, provider = plan.target, plan.target.provider
    if not (provider.embedding_limits and (model or provider.embedding_model)):
        require_embeddings(own)
    known_as = plan.settings.base_model or own.model or ""
    if own.model and (model == own.model or not (model or is_chat_model(provider, known_as))):
        return plan
    if not (chosen := model or provider.embedding_model):
        why = f"{own.model} is a chat model, and " if own.model else ""
        raise ConfigurationError(
            f"{why}{provider.name} has no default model for embeddings: pass embed(..., model=...)",
            hint="client.list_models() or `llmbridge models` lists the ids.",
        )
    # A profile's price is that of the client's own model, if it has chosen one.
    profile = plan.settings.profile if model and own.model in (None, provider.default_model) else None
    plan.target = own.for_other_model(chosen, profile, plan.options.get("headers"))
    return plan


def equal_replicas(
    route: Route, own: Plan, requests: EmbeddingRequests, model: str | None
) -> dict[int, tuple[Plan, EmbeddingRequests]]:
    """The client's replicas that give the same vectors, by position. `model` is the one that the call names."""
    equals = {}
    for position, replica in enumerate(route.replicas[1:], 1):
        if model and replica.target.provider.name != route.target.provider.name:
            continue
        with suppress(ConfigurationError, UnsupportedError):  # it has no embedding model
            plan = plan_embeddings(replica, model)
            plan.deadline = own.deadline
            if shared := requests.share_with(plan.target):
                equals[position] = plan, shared
    return equals


def embed_at_any(route: Route, operations: Mapping[int, Embed]) -> Flow[tuple[int, Vectors]]:
    """The position of the replica that answered, and its answer. `operations` has the request for each."""
    if not route.replicas:
        return 0, (yield from run_operation(route, operations[0]))
    from ..replicas import run_at_replicas

    return (yield from run_at_replicas(route, operations))
