"""What calls give back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal

from .adjustments import Adjustment
from .base import Value
from .errors import InvalidOutputError, LlmError
from .json import Json
from .messages import ChatMessage
from .parts import Part, Reasoning, Text, ToolCall, text_of
from .usage import Bill, Usage

if TYPE_CHECKING:
    from decimal import Decimal

    from typing_extensions import TypeVar

    from .annotations import Citation, Logprob

    T = TypeVar("T", default=Any)
else:
    from typing import TypeVar

    T = TypeVar("T")

StopReason = Literal["stop", "length", "tool_calls", "content_filter", "pause", "other"]
"""Why a reply ended. `length` means that a token limit cut it off."""
RunStatus = Literal["done", "needs_approval", "max_steps", "stopped"]
"""Why a run ended."""


class Choice(Value):
    """One of a reply's alternatives.

    Attributes:
        message: The assistant's turn.
        stop_reason: Why it ended.
    """

    __slots__ = ("logprobs", "message", "raw_stop_reason", "stop_reason")
    __match_args__ = ("message", "stop_reason")

    def __init__(self, message: ChatMessage, stop_reason: StopReason, raw_stop_reason: str | None = None) -> None:
        self.message = message
        self.stop_reason: StopReason = "tool_calls" if stop_reason == "stop" and message.calls else stop_reason
        self.raw_stop_reason = raw_stop_reason
        self.logprobs: list[Logprob] = []

    @property
    def text(self) -> str:
        """The turn's text."""
        return text_of(self.message.parts)


class ChatResponse(Value, Generic[T]):
    """A model's reply. `text`, `tool_calls` and the like describe its first choice.

    Attributes:
        choices: Every choice; there are several if you passed `n`.
        usage: The tokens that the call used.
        adjustments: What was changed so that the provider would take the request.
        failures: The errors of the providers that were passed over.
        provider: The name of the provider that answered.
        model: The model that answered, as the provider names it.
        id: The provider's id of the reply.
        request_id: The provider's id of the request, which its support asks for.
        headers: The response's headers.
        raw: The response's body. For a stream, it is rebuilt from the events.
        cached: Whether it came from the client's `response_cache`, and so cost nothing.
    """

    __match_args__ = ("text", "tool_calls", "stop_reason", "usage")
    terms: Mapping[str, str] = {}  # as on a Bill
    extras: Sequence[Bill] = ()
    cached: bool = False

    def __init__(
        self,
        text: str = "",
        tool_calls: Iterable[ToolCall] | None = None,
        stop_reason: StopReason | None = None,
        usage: Usage | None = None,
        *,
        choices: Sequence[Choice] = (),
        id: str | None = None,
        model: str | None = None,
        citations: Iterable[Citation] = (),
        logprobs: Iterable[Logprob] = (),
    ) -> None:
        if not choices:
            parts: list[Part] = [Text(text)] if text else []
            choices = [Choice(ChatMessage("assistant", [*parts, *(tool_calls or ())]), stop_reason or "stop")]
            choices[0].message.cited = tuple(citations) or None
            choices[0].logprobs = list(logprobs)
        self.choices = list(choices)
        self.usage = usage or Usage()
        self.id = id
        self.model = model
        self.provider: str | None = None
        self.request_id: str | None = None
        self.headers: Mapping[str, str] = {}
        self.raw: Json = {}
        self.adjustments: list[Adjustment] = []
        self.failures: list[LlmError] = []
        self.bills: list[Bill] = []
        self.surcharges: dict[str, int] = {}  # under their names in genai-prices
        self.outputs: list[T] = []  # holds the parsed value, if there is one; None is a value too

    @property
    def message(self) -> ChatMessage:
        """The whole assistant turn, to append to the history."""
        return self.choices[0].message

    @property
    def text(self) -> str:
        """What the model wrote. It is never `None`."""
        return self.choices[0].text

    @property
    def reasoning(self) -> str:
        """What can be read of the model's reasoning. It is never `None`."""
        return "".join(part.text for part in self.message.parts if type(part) is Reasoning)

    @property
    def citations(self) -> list[Citation]:
        """The sources of `text`, in the vendor's order."""
        return self.message.citations

    @property
    def logprobs(self) -> list[Logprob]:
        """One for each token, if the option `logprobs` asked for them and the provider sent them."""
        return self.choices[0].logprobs

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls for you to run. Their ids are unique and never empty."""
        return self.message.tool_calls

    @property
    def stop_reason(self) -> StopReason:
        """Why the reply ended, in the same words on every provider."""
        return self.choices[0].stop_reason

    @property
    def raw_stop_reason(self) -> str | None:
        """The vendor's own word for `stop_reason`."""
        return self.choices[0].raw_stop_reason

    @property
    def parsed(self) -> T:
        """The validated value that `response_format` asked for."""
        if not self.outputs:
            why = "it asks for tools" if self.tool_calls else "it is unfinished, or no response_format was given"
            raise InvalidOutputError(
                f"this reply has no parsed value: {why}",
                partial=self,
                hint="Pass response_format, and answer the tool calls first; client.run() does that.",
            )
        return self.outputs[0]

    def cost(self) -> Decimal | None:
        """US dollars for every reply received in the call, or None for an unpriced model."""
        return cost_of([self])

    def _key(self) -> tuple[object, ...]:
        return self.choices, self.usage


class RunResult(Value, Generic[T]):
    """Where a run ended.

    Attributes:
        status: Why it ended.
        messages: The whole history, ready to store or to run again.
        pending: The calls that are not yet answered.
        replies: One for each step.
    """

    __match_args__ = ("status", "text", "pending", "usage")

    def __init__(
        self, status: RunStatus, messages: list[ChatMessage], pending: list[ToolCall], replies: list[ChatResponse[T]]
    ) -> None:
        self.status = status
        self.messages = messages
        self.pending = pending
        self.replies = replies

    @property
    def usage(self) -> Usage:
        """The tokens of all steps."""
        return sum((reply.usage for reply in self.replies), Usage())

    @property
    def text(self) -> str:
        """The last reply's text."""
        return self.replies[-1].text if self.replies else ""

    @property
    def stop_reason(self) -> StopReason:
        """Why the last reply ended."""
        if self.replies:
            return self.replies[-1].stop_reason
        return "tool_calls" if self.pending else "stop"

    @property
    def parsed(self) -> T:
        """The last reply's value for `response_format`."""
        if not self.replies:
            raise InvalidOutputError(
                f"this run has no parsed value: it ended as {self.status} before any reply",
                hint="Decide result.pending, if there is any, and run again.",
            )
        return self.replies[-1].parsed

    def cost(self) -> Decimal | None:
        """US dollars for all steps, or None if a model is unpriced. List prices need the `cost` extra."""
        return cost_of(self.replies)

    def _key(self) -> tuple[object, ...]:
        return self.status, self.messages, self.replies


def bills_of(replies: Iterable[ChatResponse[Any]]) -> list[Bill]:
    bills = []
    for reply in replies:
        if reply.cached:
            bills += reply.bills  # of the providers that failed before it
        else:
            bills += reply.bills or [Bill(reply.provider or "", reply.model or "", reply.usage, reply.surcharges)]
    return bills


def cost_of(replies: Iterable[ChatResponse[Any]]) -> Decimal | None:
    from .pricing import price

    return price(bills_of(replies))


class PreparedRequest(Value):
    """What would be sent. It holds no key."""

    __slots__ = __match_args__ = ("method", "url", "headers", "body", "adjustments")

    def __init__(
        self, method: str, url: str, headers: dict[str, str], body: Json, adjustments: list[Adjustment]
    ) -> None:
        self.method = method
        self.url = url
        self.headers = headers
        self.body = body
        self.adjustments = adjustments


class Attempt(Value):
    """One request and its outcome, as `on_attempt` gets it.

    Attributes:
        provider: Who was asked.
        model: The model that was asked for.
        number: Its place among the call's requests, from 1.
        seconds: How long it took.
        request: What was sent, without the key.
        response: The reply, or `None` if it failed.
        error: Why it failed, or `None`.
    """

    __slots__ = __match_args__ = ("provider", "model", "number", "seconds", "request", "response", "error")

    def __init__(
        self,
        provider: str,
        model: str | None,
        number: int,
        seconds: float,
        request: PreparedRequest,
        outcome: ChatResponse[Any] | LlmError | None,
    ) -> None:
        self.provider = provider
        self.model = model
        self.number = number
        self.seconds = seconds
        self.request = request
        self.response = outcome if isinstance(outcome, ChatResponse) else None
        self.error = outcome if isinstance(outcome, LlmError) else None
