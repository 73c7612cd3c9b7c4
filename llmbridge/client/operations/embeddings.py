"""The vectors of any number of texts."""

from __future__ import annotations

from ...adapters.embeddings import Vectors
from ...adapters.streaming import too_large
from ...catalog.embeddings import REQUEST_TOO_LARGE, TEXT_TOO_LONG, TOO_MUCH_INPUT, is_chat_model
from ...runtime.flow import Flow
from ...runtime.http.request import HttpRequest
from ...translation.embeddings import EmbeddingRequests, require_embeddings
from ...translation.options import CALL_OPTIONS, check_options
from ...translation.reply.body import BodyReader
from ...translation.report import apply_unsupported_policy
from ...translation.target import Target
from ...values.errors import (
    ConfigurationError,
    ContextLengthError,
    InvalidRequestError,
    LlmError,
    ProtocolError,
    RateLimitError,
    ServerError,
    UnsupportedError,
    reword,
)
from ...values.results import Embeddings
from ...values.usage import Bill, Usage, total_usage
from ..attempts import Attempts
from ..operation import Operation, Plan, Revision, parse_or_raise
from ..route import Route


class Embed(Operation[Embeddings]):
    """It sends one part after another, and each has retries of its own."""

    kind = "embeddings"

    def __init__(self, plan: Plan, requests: EmbeddingRequests) -> None:
        super().__init__(plan)
        self.requests = requests
        self.part = requests.part_from(0)
        self.embeddings = Embeddings([], plan.target.require_model())
        self._bill: Bill | None = None  # of the latest attempt

    def request(self) -> HttpRequest:
        self._bill = None
        return self.plan.request("POST", self.requests.url, self.requests.content(self.part))

    def result(self, reader: BodyReader) -> Embeddings:
        try:
            body = reader.json()
        except ServerError as error:
            if TEXT_TOO_LONG not in error.message:
                raise
            raise ContextLengthError(error.status_code, None, error.message, body=error.body) from None
        return self.replay(parse_or_raise(self.requests.format.parse, body, "a list of vectors"))

    def replay(self, body: Vectors) -> Embeddings:
        embeddings = self.embeddings
        self._bill = self.plan.target.bill(body.model, Usage(body.tokens), {})
        embeddings.bills.append(self._bill)
        self._check_fit(body.vectors)
        embeddings.vectors += self.requests.finished(body.vectors)
        embeddings.model = body.model or embeddings.model
        return embeddings

    def _check_fit(self, vectors: list[list[float]]) -> None:
        if len(vectors) != len(self.part):
            raise ProtocolError(f"the server gave {len(vectors):,} vectors for {len(self.part):,} texts")
        length, *other_lengths = sorted({len(vector) for vector in (*vectors, *self.embeddings.vectors[:1])})
        if other_lengths:
            raise ProtocolError(f"the server gave vectors of different lengths: {length} and {other_lengths[-1]}")
        if (dimensions := self.requests.format.dimensions) not in (None, length):
            raise UnsupportedError(
                f"the server ignored dimensions={dimensions}, and gave vectors of {length} values",
                hint="Leave dimensions out, or choose a model that can shorten its vectors.",
            )

    def estimate_bill(self) -> Bill:
        return self.plan.target.bill(None, Usage(), {})

    def bill(self, reader: BodyReader, outcome: Embeddings | LlmError | None) -> Bill | None:
        return self._bill

    def revise(self, outcome: Embeddings | LlmError) -> Revision | None:
        if isinstance(outcome, LlmError):
            if len(self.part) == 1 or not _is_too_much(outcome):
                return None
            self.requests.halve(self.part)
        self.part = self.requests.part_from(len(self.embeddings.vectors))
        return "continued" if self.part else None


def _is_too_much(error: LlmError) -> bool:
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
    plan.target = Target(own.endpoint, chosen, profile, plan.options.get("headers"))
    return plan


def embed(route: Route, plan: Plan, texts: object, dimensions: object, purpose: object) -> Flow[Embeddings]:
    requests = EmbeddingRequests(plan.target, texts, dimensions, purpose)
    apply_unsupported_policy(requests.report.adjustments, plan.settings.on_unsupported, set())
    operation = Embed(plan, requests)
    embeddings = operation.embeddings
    outcome = (yield from Attempts(route, operation).flow()) if requests.texts else embeddings
    if isinstance(outcome, LlmError):
        outcome.add_bills(embeddings.bills)
        if len(operation.part) == 1 and _is_too_much(outcome):
            reword(outcome, f"texts[{operation.part.start}]: {outcome.message}", "Cut that text into shorter ones.")
        raise outcome
    embeddings.usage = total_usage(embeddings.bills)
    embeddings.adjustments = requests.report.adjustments
    return embeddings
