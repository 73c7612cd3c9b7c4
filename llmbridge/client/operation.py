"""What the retry loop needs to know of a request."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar, cast

from ..runtime.flow import Flow, done
from ..runtime.request import HttpRequest
from ..translation.reply.body import MISSHAPEN, BodyReader
from ..values.errors import LlmError, ProtocolError
from ..values.jsontext import Json
from ..values.usage import Bill
from .plan import Plan

T = TypeVar("T")

# An amended request takes the place of the last; one that continues it gets retries of its own.
Revision = Literal["amended", "continued"]


class Operation(ABC, Generic[T]):
    """One kind of request to one provider. A subclass needs `request` and `result`."""

    kind = ""  # by which a source of replies other than the provider knows what to `replay`
    is_repeatable = True  # false where a request that may have arrived must never be sent again

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def get_ready(self) -> Flow[None]:
        """What must happen before the next attempt's request can be made."""
        return done()

    @abstractmethod
    def request(self) -> HttpRequest:
        """The next attempt's request, without credentials."""

    def reader(self) -> BodyReader:
        """What reads the next attempt's response."""
        return BodyReader()

    @abstractmethod
    def result(self, reader: BodyReader) -> T:
        """What the response says, once it has ended. Raises LlmError."""

    def replay(self, body: Any) -> T:
        """The attempt's result for an answer that came by no request. `body` is as the wire's parser gives it."""
        return cast(T, body)

    def quote(self) -> Bill | None:
        """Who charges for what, with the most output that the caller allows. None for a request that is free."""
        return None

    def bill(self, reader: BodyReader, outcome: T | LlmError | None) -> Bill | None:
        """What an attempt used. It has no outcome if the caller left or cancelled it."""
        return None

    @property
    def has_delivered(self) -> bool:
        """Whether output has reached the caller, who would get it twice from another attempt."""
        return False

    def observe(self, outcome: T | LlmError, seconds: float) -> Flow[None]:
        """Take note of a request that was sent."""
        return done()

    def revise(self, outcome: T | LlmError) -> Revision | None:
        """Change the request, if the outcome calls for another. Raises LlmError for a result that will not do."""
        return None


def understood(parse: Callable[[Json], T], body: Json, what: str) -> T:
    """What `parse` makes of a body, or a ProtocolError where that is not `what` it should be."""
    try:
        return parse(body)
    except MISSHAPEN as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ProtocolError(f"the server's answer is not {what}: {why}", body=body) from None
