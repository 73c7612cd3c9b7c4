"""A run's state: its history and replies so far, and who is notified as they grow."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from decimal import Decimal
from typing import Any, NamedTuple

from ..runtime.flow import Flow
from ..values.messages import ChatMessage
from ..values.parts import ToolCall
from ..values.replies import ChatResponse, cost_of
from ..values.run_events import RunEvent
from ..values.usage import Usage

logger = logging.getLogger("llmbridge")


class MessageAdded(NamedTuple):
    """A notification of a new message. `call` is the one that it answers, if its tool was given the turn."""

    message: ChatMessage
    call: ToolCall | None = None


class ToolStarting(NamedTuple):
    """A notification that a tool is about to run. A listener may set variables in its context."""

    call: ToolCall
    context: Context


RunNotification = RunEvent | MessageAdded | ToolStarting
RunListener = Callable[[RunNotification], Flow[None]]


class RunState:
    """A run's history, replies and listeners. A new message waits in a queue until the listeners are offered it."""

    def __init__(self, messages: Sequence[ChatMessage], is_iterated: bool) -> None:
        self.is_iterated = is_iterated  # the caller takes the run's events
        self.messages = list(messages)
        self.call_ids = {call.id for message in messages for call in message.calls}
        self.replies: list[ChatResponse[Any]] = []
        self.usage = Usage()
        self.listeners: list[RunListener] = []
        self._unoffered: deque[MessageAdded] = deque()
        self._priced_count = 0
        self._cost: Decimal | None = Decimal(0)

    @property
    def is_watched(self) -> bool:
        """Whether anyone gets the run's events. If nobody does, they need not be made."""
        return self.is_iterated or bool(self.listeners)

    def cost(self) -> Decimal | None:
        """Each reply is priced once, as `before_step` may ask at every step."""
        unpriced = self.replies[self._priced_count :]
        more = cost_of(unpriced)
        self._cost = None if self._cost is None or more is None else self._cost + more
        self._priced_count += len(unpriced)
        return self._cost

    def add(self, message: ChatMessage, answers: ToolCall | None = None) -> None:
        self.messages.append(message)
        for call in message.calls:
            self.call_ids.add(call.id)
        if self.listeners:
            self._unoffered.append(MessageAdded(message, answers))

    def add_reply(self, reply: ChatResponse[Any]) -> None:
        self.replies.append(reply)
        self.usage += reply.usage
        self.add(reply.message)

    def notify(self, notification: RunNotification) -> Flow[None]:
        for listener in self.listeners:
            yield from listener(notification)

    def emit(self, event: RunEvent) -> Flow[None]:
        """Tell the listeners, and then whoever takes the run's events."""
        yield from self.notify(event)
        if self.is_iterated:
            yield (event,)

    def flush_messages(self) -> Flow[None]:
        while self._unoffered:
            yield from self.notify(self._unoffered.popleft())

    def flush_after_failure(self) -> Flow[None]:
        """The run is failing. Each message is still offered for storing, and no new failure hides the first."""
        while self._unoffered:
            try:
                yield from self.notify(MessageAdded(self._unoffered.popleft().message))
            except Exception:
                logger.exception("on_message failed while the run was ending")
