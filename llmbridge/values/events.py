"""What a stream yields."""

from __future__ import annotations

from typing import Any

from .base import Value
from .parts import ToolCall
from .replies import ChatResponse


class BaseEvent(Value):
    """The base of the events of streams and runs."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """JSON that is fit for a browser, with no signature, header or raw body. `type` is the class in snake case."""
        from .forms.dicts import public_event

        return public_event(self)


class TextDelta(BaseEvent):
    """The next piece of the reply's text."""

    __slots__ = __match_args__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


class ReasoningDelta(BaseEvent):
    """The next piece of the model's readable reasoning."""

    __slots__ = __match_args__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


class ToolCallStart(BaseEvent):
    """The model has begun a call."""

    __slots__ = __match_args__ = ("id", "name")

    def __init__(self, id: str, name: str) -> None:
        self.id = id
        self.name = name


class ToolCallDelta(BaseEvent):
    """The next piece of a call's arguments, as JSON text."""

    __slots__ = __match_args__ = ("id", "text")

    def __init__(self, id: str, text: str) -> None:
        self.id = id
        self.text = text


class ToolCallEnd(BaseEvent):
    """A finished call. It comes once the reply's stop reason is known."""

    __slots__ = __match_args__ = ("call",)

    def __init__(self, call: ToolCall) -> None:
        self.call = call


class Done(BaseEvent):
    """The last event of a complete reply."""

    __slots__ = __match_args__ = ("response",)

    def __init__(self, response: ChatResponse[Any]) -> None:
        self.response = response


Event = TextDelta | ReasoningDelta | ToolCallStart | ToolCallDelta | ToolCallEnd | Done
"""Any event of a stream. Each has `to_dict()`, which gives JSON that is fit to send to a browser."""


def closing_events(reply: ChatResponse[Any]) -> list[Event]:
    return [*map(ToolCallEnd, reply.message.calls), Done(reply)]
