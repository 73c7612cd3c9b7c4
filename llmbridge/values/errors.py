"""The exception hierarchy.

LlmError
    InvalidRequestError
        ContextLengthError
        UnsupportedError
    AuthenticationError, PermissionDeniedError, NotFoundError, QuotaError
    RateLimitError
    ServerError
        OverloadedError
    APIConnectionError, APITimeoutError
    StreamInterruptedError, ProtocolError
    ContentFilterError, InvalidOutputError, ConfigurationError, BudgetError
"""

from __future__ import annotations

import difflib
import errno
import re
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from .adjustments import Adjustment
from .usage import Bill, Usage

if TYPE_CHECKING:
    from decimal import Decimal

    from typing_extensions import Self

    from .messages import ChatMessage
    from .replies import ChatResponse
    from .results import PackedVectors

_CLASSES: dict[str, type[LlmError]] = {}


class LlmError(Exception):
    """Any failure. `LlmError(status_code, error_type, message, retryable)` builds the subclass for its type.

    A subclass may also be given the message alone: `RateLimitError("slow down")`.

    Attributes:
        error_type: The kind of failure, which stays the same in later releases.
        message: What went wrong.
        hint: What to try.
        retryable: Whether the same request could pass, whether or not llmbridge retried it.
        status_code: The response's status, or `None` without a response.
        code: The vendor's code. For a failed connection: `dns`, `connect`, `proxy`, `tls` or `certificate`.
        param: The field of the request that the server named, or `None`.
        body: The response's body, with secrets masked.
        request_id: The provider's id of the request.
        provider: Who was asked.
        model: The model that was asked for.
        retry_after: Seconds that the server asked you to wait.
        partial: The reply so far, or `None`.
        usage: What was billed all the same.
        failures: The errors of the providers that were tried before.
        history: From a run, or a call that had paid for a summary: the messages so far.
    """

    error_type: str = "unknown"
    retryable: bool = False
    hint: str = "Read the message and the body for the cause."
    falls_back: ClassVar[bool] = False
    bills: Sequence[Bill] = ()
    packed_vectors: PackedVectors | None = None
    param: str | None = None

    def __init_subclass__(cls) -> None:
        _CLASSES.setdefault(cls.error_type, cls)

    def __new__(cls, status_code: Any = None, error_type: Any = None, *args: Any, **kwargs: Any) -> Self:
        chosen: Any = _CLASSES.get(error_type, cls) if cls is LlmError else cls
        error: Self = super().__new__(chosen)
        return error

    def __init__(
        self,
        status_code: int | str | None = None,
        error_type: str | None = None,
        message: str = "",
        retryable: bool | None = None,
        *,
        provider: str | None = None,
        model: str | None = None,
        request_id: str | None = None,
        retry_after: float | None = None,
        code: str | int | None = None,
        body: Any = None,
        partial: ChatResponse[Any] | None = None,
        usage: Usage | None = None,
        failures: Iterable[LlmError] = (),
        hint: str | None = None,
    ) -> None:
        message = status_code if isinstance(status_code, str) else message
        super().__init__(message)
        self.status_code = None if isinstance(status_code, str) else status_code
        self.error_type = error_type or self.error_type
        self.message = message
        self.retryable = self.retryable if retryable is None else retryable
        self.provider = provider
        self.model = model
        self.request_id = request_id
        self.retry_after = retry_after
        self.code = code
        self.body = body
        self.partial = partial
        self.usage = usage or Usage()
        self.failures = list(failures)
        self.hint = hint or self.hint
        self.history: list[ChatMessage] = []

    @cached_property
    def vectors(self) -> list[list[float] | None]:
        """From `embed`: a vector for each text, or `None` where it is missing. Empty if an argument was wrong."""
        return self.packed_vectors.lists() if self.packed_vectors else []

    def cost(self) -> Decimal | None:
        """US dollars for `usage`, or None for an unpriced model. List prices need the `cost` extra."""
        from .pricing import price

        if self.bills or not self.usage.total_tokens:
            return price(self.bills)
        return price([Bill(self.provider or "", self.model or "", self.usage, {})])

    def add_bills(self, bills: Sequence[Bill]) -> None:
        self.usage = sum((bill.usage for bill in bills), self.usage)
        self.bills = [*self.bills, *bills]

    def __str__(self) -> str:
        source = "/".join(filter(None, (self.provider, self.model)))
        status = f"HTTP {self.status_code}" if self.status_code else ""
        facts = ", ".join(filter(None, (source, status, self.request_id and f"request {self.request_id}")))
        return f"{self.message} [{facts}]" if facts else self.message

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.status_code!r}, {self.error_type!r}, {self.message!r}, {self.retryable!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__new__, (type(self),), {**self.__dict__, "args": self.args}


class InvalidRequestError(LlmError):
    """The request is malformed; sending it again cannot help."""

    error_type = "invalid_request"
    hint = "Correct what the message names. client.prepare(...) shows the request without sending it."


class ContextLengthError(InvalidRequestError):
    """The request does not fit the model's context window."""

    error_type = "context_length"
    falls_back = True
    hint = 'Pass on_overflow="trim" or "compact", shorten the history with trim_messages(), or lower max_tokens.'


class UnsupportedError(InvalidRequestError):
    """The model cannot do what was asked; `adjustments` says what would have been lost."""

    error_type = "unsupported"
    falls_back = True
    hint = 'Leave out what the model refuses, choose another model, or pass on_unsupported="adjust".'
    adjustments: Sequence[Adjustment] = ()


class AuthenticationError(LlmError):
    """The provider does not accept the key."""

    error_type = "authentication"
    falls_back = True
    hint = "Check that the API key or the credentials are set, are current and belong to this provider."


class PermissionDeniedError(LlmError):
    """The key may not do this."""

    error_type = "permission"
    falls_back = True
    hint = "Check that the key's project and region have access to this model."


class NotFoundError(LlmError):
    """The model or the endpoint does not exist."""

    error_type = "not_found"
    falls_back = True
    hint = "Check the model id against client.list_models(), then base_url."


class QuotaError(LlmError):
    """The account is out of credit or over a spending or daily limit."""

    error_type = "quota"
    falls_back = True
    hint = "Add credit or raise the limit in the provider's console; retrying now will not help."


class RateLimitError(LlmError):
    """Too many requests or tokens for the moment."""

    error_type = "rate_limit"
    retryable = falls_back = True
    hint = "Wait for retry_after seconds, make fewer calls at once, or raise max_retries."


class ServerError(LlmError):
    """The provider failed."""

    error_type = "server"
    retryable = falls_back = True
    hint = "Try again later, or add fallbacks. If it lasts, give the provider the request id."


class OverloadedError(ServerError):
    """The provider has no capacity for the moment."""

    error_type = "overloaded"
    hint = "Try again later, raise max_retries, or add fallbacks."


class APIConnectionError(LlmError):
    """The server could not be reached, or hung up."""

    error_type = "connection"
    retryable = falls_back = True
    hint = "Check base_url, and that the server is running and reachable from here."


class APITimeoutError(LlmError):
    """A wait ran out."""

    error_type = "timeout"
    retryable = falls_back = True
    hint = "Raise timeout, or stream long replies."


class StreamInterruptedError(LlmError):
    """A stream ended before its terminal signal."""

    error_type = "stream_interrupted"
    retryable = falls_back = True
    hint = "error.partial has what arrived. If it recurs, look for a proxy that cuts long responses."


class ProtocolError(LlmError):
    """What came back is not a reply of this protocol."""

    error_type = "protocol"
    retryable = falls_back = True
    hint = "Check that base_url is the API's address and that the server speaks this provider's protocol."


class ContentFilterError(LlmError):
    """The provider refused the input."""

    error_type = "content_filter"
    hint = "Reword the input; the provider's content policy refused it."


class InvalidOutputError(LlmError):
    """The model's output is not the value that was asked for."""

    error_type = "invalid_output"
    hint = "error.partial has the reply. Raise output_retries or max_tokens, or simplify the type."


class ConfigurationError(LlmError):
    """The client or a tool is set up wrongly."""

    error_type = "configuration"
    hint = "Correct the setting that the message names; `llmbridge doctor` checks a setup."


class BudgetError(LlmError):
    """A meter's limit is reached, so the request was not sent."""

    error_type = "budget"
    hint = "Raise the Meter's limit. After a run, pass error.history to run() to go on."


class ToolError(Exception):
    """Raise it in a tool to tell the model what went wrong. The text of any other exception stays private."""


def malformed(path: str, expected: str, value: object) -> InvalidRequestError:
    """The error for a caller's value of the wrong kind."""
    found = "it is missing" if value is None else f"got {short_repr(value)}"
    return InvalidRequestError(f"{path} must be {expected}; {found}")


def reword(error: LlmError, message: str, hint: str | None = None) -> None:
    error.message, error.args = message, (message,)
    error.hint = hint or error.hint


def short_repr(value: object) -> str:
    """A short repr for a message."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to write out a huge whole number
        return f"a huge {type(value).__name__}"


def harmless(text: str) -> str:
    """The text with control characters spelt out, so that a server or a model cannot drive a terminal."""
    control = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(control, lambda found: "" if found[0] == "\r" else found[0].encode("unicode_escape").decode(), text)


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that names the nearest spelling, or nothing."""
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


NO_DESCRIPTOR = (errno.EMFILE, errno.ENFILE)
DESCRIPTORS_HINT = "Raise the limit on open files (ulimit -n), or close some."


def explain_failed_import(error: BaseException) -> LlmError | None:
    """Much is imported at first use, which fails if no file can be opened by then. None for any other failure."""
    if isinstance(error, OSError) and error.errno in NO_DESCRIPTOR:
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        if not (trace and trace.tb_frame.f_code.co_filename.startswith("<frozen importlib")):
            return None
    elif not (isinstance(error, ImportError) and "Too many open files" in str(error)):  # a compiled module's
        return None
    return APIConnectionError("no file descriptor is free to load a module", code="descriptors", hint=DESCRIPTORS_HINT)


@contextmanager
def importing() -> Iterator[None]:
    """A block that may import, outside a flow. A flow's driver does the same for all of it."""
    try:
        yield
    except (OSError, ImportError) as error:
        if explained := explain_failed_import(error):
            raise explained from error
        raise
