"""What to send one provider next, when its answer calls for a changed request and not the same one again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...values.adjustments import Adjustment
from ...values.errors import InvalidOutputError
from ...values.json import Json
from ...values.messages import ChatMessage
from ...values.replies import ChatResponse
from ..target import Target
from .prepare import RenderedRequest, RequestInputs

_MAX_SEGMENTS = 32


class Reviser:
    """A call's request at one target, through its changes. Each `on_` method says whether there is more to send."""

    def __init__(self, inputs: RequestInputs) -> None:
        self._inputs = inputs
        self._adapter = inputs.target.adapter
        self._kept = inputs.history.messages
        self._changes: Sequence[Adjustment] = ()
        self._corrections: list[ChatMessage] = []
        self._rendered: RenderedRequest | None = None
        self.segments: list[Json] = []

    def rendered(self) -> RenderedRequest:
        """The request as it now stands."""
        if self._rendered is None:
            self._rendered = self._render(self._inputs)
        return self._rendered

    def render_for(self, target: Target) -> RenderedRequest:
        """The request as it would be under another target's rules."""
        return self._render(self._inputs.for_target(target))

    def _render(self, inputs: RequestInputs) -> RenderedRequest:
        rendered = RenderedRequest(inputs, self._kept + self._corrections if self._corrections else self._kept)
        rendered.report.adjustments += self._changes
        return rendered

    def retarget(self, target: Target) -> None:
        """`target` is the same one with more rules."""
        self._inputs = self._inputs.for_target(target)
        self.prepare_again()

    def send_instead(self, messages: list[ChatMessage], changes: Sequence[Adjustment]) -> None:
        """`messages` take the history's place, and `changes` say how they differ."""
        self._kept, self._changes = messages, changes
        self.prepare_again()

    def on_segment(self, body: Json) -> bool:
        fields = self._adapter.continuation(body)
        if not fields or len(self.segments) >= _MAX_SEGMENTS or fields.items() <= self.rendered().body.items():
            return False
        self.segments.append(body)
        self.rendered().amend(fields)
        return True

    def on_output(self, reply: ChatResponse[Any], may_retry: bool) -> InvalidOutputError | None:
        """Give the reply its parsed value. What is wrong with it is returned if it is asked again, and else raised."""
        plan = self.rendered().output
        if plan is None or reply.outputs:
            return None
        if reply.stop_reason == "pause" or (reply.stop_reason == "tool_calls" and reply.tool_calls):
            return None
        if reply.stop_reason in ("length", "content_filter"):
            why = "was cut off by the token limit" if reply.stop_reason == "length" else "was refused"
            raise InvalidOutputError(f"the reply {why}, so it has no value", partial=reply)
        try:
            if reply.stop_reason == "other":
                raise ValueError(f"the answer ended abnormally ({reply.raw_stop_reason})")
            reply.outputs = [plan.read(reply.message)]
            return None
        except ValueError as error:
            problem = str(error)
        rejection = InvalidOutputError(f"the reply does not match response_format: {problem}", partial=reply)
        if not may_retry or len(self._corrections) // 2 >= (self._inputs.options.get("output_retries") or 0):
            raise rejection
        correction = f"That answer was not accepted: {problem}\nAnswer again, with the corrected JSON and nothing else."
        self._corrections += [reply.message, ChatMessage("user", correction)]
        self.prepare_again()
        return rejection

    def forget_segments(self) -> None:
        if self.segments:
            self.prepare_again()

    def prepare_again(self) -> None:
        self.segments, self._rendered = [], None
