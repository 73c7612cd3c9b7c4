"""What a running tool may know of its run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..values.messages import ChatMessage
from ..values.parts import ToolCall


class ToolContext:
    """What a running tool may know of its run.

    Annotate a tool's parameter with it, and the run passes one. The model does not see that parameter.

    Attributes:
        call: The call that the tool is answering.
        messages: A copy of the history, up to the turn that made the call.
    """

    def __init__(
        self,
        call: ToolCall,
        messages: Sequence[ChatMessage] = (),
        on_report: Callable[[object], object] | None = None,
    ) -> None:
        self.call = call
        self.messages = list(messages)
        self._on_report = on_report

    def report(self, value: object) -> None:
        """Make a `ToolRunProgress` event, if the caller iterates over the run. The model does not see it."""
        if self._on_report:
            self._on_report(value)
