"""A chat request to one provider, plain or streamed."""

from __future__ import annotations

import logging
from typing import Any

from ...runtime.flow import Flow, invoke
from ...runtime.request import HttpRequest
from ...translation.reply.billing import estimated_bill
from ...translation.reply.body import BodyReader
from ...translation.reply.endings import check_step, check_was_read, missing_choices
from ...translation.reply.reader import ReplyReader
from ...translation.reply.stamp import Stamp
from ...translation.request.prepare import Prepared, Question
from ...translation.request.revise import Reviser
from ...values.errors import LlmError
from ...values.events import ReasoningDelta, TextDelta, ToolCallStart
from ...values.replies import Attempt, ChatResponse
from ...values.usage import Bill, Usage
from ..announce import announce
from ..inquiry import Inquiry
from ..operation import Operation, Revision
from ..plan import Plan

logger = logging.getLogger("llmbridge")
Outcome = ChatResponse[Any] | LlmError


class Chat(Operation[ChatResponse[Any]]):
    kind = "chat"
    prepared: Prepared

    def __init__(self, plan: Plan, inquiry: Inquiry) -> None:
        super().__init__(plan)
        self._inquiry = inquiry
        is_streamed = inquiry.listens is not None
        question = Question(inquiry.history, plan.options, plan.target, is_streamed, inquiry.providers)
        question.amendment = inquiry.amendment
        self._reviser = Reviser(question, inquiry.remedies)
        self.latest: ReplyReader | None = None

    def get_ready(self) -> Flow[None]:
        step = self._inquiry.step
        if step and step.discarded:
            from ...values.run_events import StepRestart

            error, step.discarded = step.discarded, None
            self._reviser.forget_segments()
            yield [StepRestart(step.number, error)]

    def request(self) -> HttpRequest:
        prepared = self.prepared = self._reviser.prepared()
        if prepared.report.adjustments:
            announce(prepared.report.adjustments, self.plan.settings.on_unsupported, self._inquiry.warned)
        return self.plan.request("POST", prepared.url, prepared.content, prepared.headers)

    def reader(self) -> ReplyReader:
        inquiry, request = self._inquiry, self.prepared.request
        taken_ids = inquiry.step.call_ids if inquiry.step else None
        stamp = Stamp(self.plan.target, inquiry.history.messages, self.prepared.toolset, taken_ids)
        stamp.alternatives = self.prepared.request.logprobs
        self.latest = ReplyReader(stamp, request.stream, request.settings.get("max_tokens"), self._reviser.segments)
        return self.latest

    def result(self, reader: BodyReader) -> ChatResponse[Any]:
        assert isinstance(reader, ReplyReader)
        reply = reader.finish()
        reply.adjustments = self.prepared.report.adjustments
        if not reply.usage.input_tokens:
            check_was_read(reply)
        return self._checked(reply, reader)

    def replay(self, body: ChatResponse[Any]) -> ChatResponse[Any]:
        assert self.latest is not None
        reply = self.latest.accept(body)
        reply.adjustments = self.prepared.report.adjustments
        return self._checked(reply, self.latest)

    def _checked(self, reply: ChatResponse[Any], reader: ReplyReader) -> ChatResponse[Any]:
        if self._inquiry.step:
            check_step(reply, self.prepared)
        elif len(reply.choices) < (asked := self.prepared.request.settings.get("n", 1)):
            reply.adjustments = [*reply.adjustments, missing_choices(reply, asked)]
            announce(reply.adjustments, self.plan.settings.on_unsupported, self._inquiry.warned)
        if self._inquiry.listens is not None:
            reader.catch_up(reply)
        return reply

    def quote(self) -> Bill:
        return self.plan.target.bill(None, Usage(0, self.plan.options.get("max_tokens") or 0), {})

    def bill(self, reader: BodyReader, outcome: Outcome | None) -> Bill | None:
        assert isinstance(reader, ReplyReader)
        bill = reader.bill(outcome)
        if isinstance(outcome, ChatResponse) or not self.prepared.request.stream:
            return bill
        has_output = reader.has_delivered((TextDelta, ReasoningDelta, ToolCallStart))
        was_left = outcome is None and (has_output or reader.status == 200)
        broke_unreported = bill is None and has_output and reader.is_streaming
        if was_left or broke_unreported:
            return estimated_bill(self.prepared, reader.partial(), bill.usage if bill else Usage())
        return bill

    @property
    def has_delivered(self) -> bool:
        return self._has_shown_output() and not self._may_restart()

    def _has_shown_output(self) -> bool:
        return self.latest is not None and self.latest.has_delivered(self._inquiry.listens or ())

    def _may_restart(self) -> bool:
        return self._inquiry.step is not None and self._inquiry.step.may_restart

    def _discard_output(self, why: LlmError) -> None:
        if (step := self._inquiry.step) and step.may_restart and self._has_shown_output():
            step.discarded = why

    def observe(self, outcome: Outcome, seconds: float) -> Flow[None]:
        inquiry, target, reader = self._inquiry, self.plan.target, self.latest
        assert reader is not None
        inquiry.attempt_count += 1
        if bill := reader.bill(outcome):
            inquiry.bills.append(bill)
            if reply := outcome.partial if isinstance(outcome, LlmError) else outcome:
                reply.bills = [bill]  # for the cost() of what `on_attempt` or an error shows
        if isinstance(outcome, LlmError):
            self._discard_output(outcome)
        elif reader.sink.events:
            yield reader.sink.events  # what the stream did not show
        summary = outcome.error_type if isinstance(outcome, LlmError) else outcome.stop_reason
        logger.debug("%s, attempt %d, %.3f s: %s", target.name, inquiry.attempt_count, seconds, summary)
        own = self.plan.settings.on_attempt  # a fallback Client may have its own
        for on_attempt in (own,) if own == inquiry.on_attempt else (own, inquiry.on_attempt):
            if on_attempt:
                request = self.prepared.public()
                attempt = Attempt(target.provider.name, target.model, inquiry.attempt_count, seconds, request, outcome)
                yield from invoke("on_attempt", on_attempt, attempt)

    def revise(self, outcome: Outcome) -> Revision | None:
        reviser, reader = self._reviser, self.latest
        assert reader is not None
        if isinstance(outcome, LlmError):
            return "amended" if reviser.answer_error(outcome) else None
        if reviser.answer_segment(reader.segment):
            return "continued"
        if self.prepared.output is None:
            return None
        has_shown_text = TextDelta in (self._inquiry.listens or ()) and reader.has_delivered([TextDelta])
        rejection = reviser.answer_output(outcome, may_retry=self._may_restart() or not has_shown_text)
        if rejection is None:
            return None
        self._discard_output(rejection)
        return "amended"

    def partial_json(self) -> Any:
        from ...translation.request.output import read_unfinished

        if self.latest is None:
            return None
        return read_unfinished("".join(self.latest.sink.texts), self.prepared.output)
