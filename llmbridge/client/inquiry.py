"""What the attempts of one chat call share, whichever providers they go to."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Set
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..translation.history.cuts import user_turn_at
from ..translation.history.inputs import History
from ..translation.history.summaries import moved_to
from ..translation.request.prepare import Prepared
from ..translation.request.revise import Remedy
from ..values.adjustments import Adjustment
from ..values.errors import LlmError
from ..values.messages import ChatMessage, build_message
from ..values.parts import Summary
from ..values.replies import Attempt
from ..values.usage import Bill

if TYPE_CHECKING:
    from ..translation.history.outline import Outline
    from ..translation.request.window import Window


class RunStep:
    """What a call knows of the run that it is a step of."""

    def __init__(self, history: list[ChatMessage], call_ids: Set[str]) -> None:
        self.number = 0
        self.history = history  # the run's own, which grows
        self.task = [history[place] for place in user_turn_at(history, len(history))]  # what the run was asked to do
        self.call_ids = call_ids  # of the whole history
        self.may_restart = False  # the caller can be told to discard what a step has shown
        self.discarded: LlmError | None = None  # why the step must restart, until the caller has been told
        self.remedies: dict[str, Remedy] = {}
        self.windows: dict[object, Window] = {}  # for each target, like the next
        self.outlines: dict[object, Outline] = {}


class Inquiry:
    def __init__(self, history: History, listens: Collection[type] | None = None, step: RunStep | None = None) -> None:
        self.history = history
        self.listens = listens  # the kinds of event that reach the caller; None for a plain call
        self.step = step
        self.providers: Collection[str] = ()
        self.on_attempt: Callable[[Attempt], object] | None = None  # the first client's, which sees every attempt
        self.amendment: Callable[[Prepared], None] | None = None
        self.attempt_count = 0
        self.bills: list[Bill] = []
        self.warned: set[Adjustment] = set()
        self.remedies = step.remedies if step else {}
        self.summary: Summary | None = None  # made in this call, and so not yet in the history

    def summary_to_store(self) -> Summary | None:
        """The summary made in this call, as a part of the message that comes next in the caller's history."""
        if self.summary is None or self.step is None:
            return self.summary
        return moved_to(self.step.history, self.summary, self.history.messages)  # `before_step` may have sent another

    def summary_messages(self) -> list[ChatMessage]:
        """What keeps that summary in the history if no reply comes to carry it."""
        summary = self.summary_to_store()
        return [build_message("assistant", [summary])] if summary else []

    @contextmanager
    def aside(self, history: History) -> Iterator[Inquiry]:
        """Another question, whose attempts and bills count as this one's."""
        aside = Inquiry(history)
        aside.providers, aside.on_attempt, aside.attempt_count = self.providers, self.on_attempt, self.attempt_count
        aside.bills, aside.warned, aside.remedies = self.bills, self.warned, self.remedies
        try:
            yield aside
        finally:
            self.attempt_count = aside.attempt_count
