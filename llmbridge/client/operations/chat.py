"""A chat request to one provider, plain or streamed."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from ...runtime.flow import Flow, invoke
from ...runtime.http.request import HttpRequest
from ...translation.reply.billing import estimated_bill
from ...translation.reply.body import BodyReader
from ...translation.reply.finalize import ReplyFinalizer
from ...translation.reply.reader import ReplyReader, check_step, check_was_read, missing_choices
from ...translation.report import apply_unsupported_policy
from ...translation.request.prepare import RenderedRequest, RequestInputs
from ...translation.request.revise import Reviser
from ...values.errors import LlmError, importing
from ...values.events import ReasoningDelta, TextDelta, ToolCallStart
from ...values.replies import Attempt, ChatResponse
from ...values.usage import Bill, Usage
from ..learning import Learner, may_be_refusal
from ..operation import CallState, Operation, Plan, Revision
from ..route import Route

if TYPE_CHECKING:
    from .uploads import Uploader

logger = logging.getLogger("llmbridge")
Outcome = ChatResponse[Any] | LlmError


class Chat(Operation[ChatResponse[Any]]):
    """The operation that asks one provider for a reply. It revises its request after a refusal or a bad output."""

    kind = "chat"
    rendered: RenderedRequest
    uploader: Uploader | None
    _learner: Learner | None = None  # from the first refusal on
    _seconds: float  # that the latest attempt took

    def __init__(self, route: Route, first: Route, plan: Plan, state: CallState) -> None:
        """`first` is the route of the client that was called, which differs at a fallback or a replica."""
        super().__init__(plan)
        self._state = state
        is_streamed = state.delivered_events is not None
        inputs = RequestInputs(state.history, plan.options, plan.target, is_streamed, state.providers)
        inputs.edit_request = state.edit_request
        self._reviser = Reviser(inputs)
        self.latest: ReplyReader | None = None  # the reader of the latest attempt
        if route.settings is not first.settings:
            inputs.file_owner = first.target
        if (upload_over := plan.settings.upload_over) is not None:
            with importing():
                from ...translation.uploads import references_for
                from .uploads import Uploader

                if references := references_for(plan.target, upload_over):
                    inputs.references = references
                    self.uploader = Uploader(route, first, plan, self._reviser, references)

    def before_attempt(self) -> Flow[None]:
        if self._learner:
            yield from self._learner.before_attempt(self.plan.deadline)
        step = self._state.step
        if step and step.restart_cause:
            from ...values.run_events import StepRestart

            error, step.restart_cause = step.restart_cause, None
            self._reviser.forget_segments()
            yield [StepRestart(step.number, error)]

    def request(self) -> HttpRequest:
        rendered = self.rendered = self._reviser.rendered()
        if adjustments := rendered.report.adjustments:
            try:
                apply_unsupported_policy(adjustments, self.plan.settings.on_unsupported, self._state.warned)
            except LlmError:
                if self._learner:
                    self._learner.resign()
                raise
        return self.plan.request("POST", rendered.url, rendered.content, rendered.headers)

    def reader(self) -> ReplyReader:
        state, request = self._state, self.rendered.request
        taken_ids = state.step.call_ids if state.step else None
        finalizer = ReplyFinalizer(self.rendered.target, state.history.messages, self.rendered.toolset, taken_ids)
        finalizer.alternatives = self.rendered.request.logprobs
        if self.uploader:
            finalizer.upload_ids = self.rendered.upload_ids = self.uploader.ids
        self.latest = ReplyReader(finalizer, request.stream, request.settings.get("max_tokens"), self._reviser.segments)
        if state.on_reader:
            state.on_reader(self.latest, self.rendered)
        return self.latest

    def result(self, reader: BodyReader) -> ChatResponse[Any]:
        assert isinstance(reader, ReplyReader)
        reply = reader.finish()
        reply.adjustments = self.rendered.report.adjustments
        if self.uploader:
            reply.raw = self.uploader.without_ids(reply.raw)
        if not reply.usage.input_tokens:
            check_was_read(reply)
        return self._checked(reply, reader)

    def replay(self, body: ChatResponse[Any]) -> ChatResponse[Any]:
        assert self.latest is not None
        reply = self.latest.accept(body)
        reply.adjustments = self.rendered.report.adjustments
        return self._checked(reply, self.latest)

    def _checked(self, reply: ChatResponse[Any], reader: ReplyReader) -> ChatResponse[Any]:
        if self._state.step:
            check_step(reply, self.rendered)
        elif len(reply.choices) < (asked := self.rendered.request.settings.get("n", 1)):
            reply.adjustments = [*reply.adjustments, missing_choices(reply, asked)]
            apply_unsupported_policy(reply.adjustments, self.plan.settings.on_unsupported, self._state.warned)
        if self._state.delivered_events is not None:
            reader.emit_missing_events(reply)
        return reply

    def estimate_bill(self) -> Bill:
        return self.plan.target.bill(None, Usage(0, self.plan.options.get("max_tokens") or 0), {})

    def bill(self, reader: BodyReader, outcome: Outcome | None) -> Bill | None:
        assert isinstance(reader, ReplyReader)
        bill = reader.bill(outcome)
        if isinstance(outcome, ChatResponse):
            # A server that reports no usage would never reach a budget. A FakeClient's reply has no status.
            is_unreported = reader.status is not None and not outcome.usage.total_tokens
            return estimated_bill(self.rendered, outcome, Usage()) if is_unreported else bill
        if not self.rendered.request.stream:
            return bill
        has_output = reader.has_delivered((TextDelta, ReasoningDelta, ToolCallStart))
        was_left = outcome is None and (has_output or reader.status == 200)
        broke_unreported = bill is None and has_output and reader.is_streaming
        if was_left or broke_unreported:
            return estimated_bill(self.rendered, reader.partial(), bill.usage if bill else Usage())
        return bill

    @property
    def has_delivered(self) -> bool:
        return self._has_shown_output() and not self._may_restart()

    def _has_shown_output(self) -> bool:
        return self.latest is not None and self.latest.has_delivered(self._state.delivered_events or ())

    def _may_restart(self) -> bool:
        return self._state.step is not None and self._state.step.may_restart

    def _discard_output(self, why: LlmError) -> None:
        if (step := self._state.step) and step.may_restart and self._has_shown_output():
            step.restart_cause = why

    def after_attempt(self, outcome: Outcome, seconds: float) -> Flow[None]:
        state, target, reader = self._state, self.plan.target, self.latest
        assert reader is not None
        state.attempt_count += 1
        self._seconds = seconds
        if bill := reader.bill(outcome):
            state.bills.append(bill)
            if reply := outcome.partial if isinstance(outcome, LlmError) else outcome:
                reply.bills = [bill]  # for the cost() of what `on_attempt` or an error shows
        if isinstance(outcome, LlmError):
            self._discard_output(outcome)
        elif reader.sink.events:
            yield reader.sink.events  # what the stream did not show
        summary = outcome.error_type if isinstance(outcome, LlmError) else outcome.stop_reason
        logger.debug("%s, attempt %d, %.3f s: %s", target.name, state.attempt_count, seconds, summary)
        own = self.plan.settings.on_attempt  # a fallback Client may have its own
        for on_attempt in (own,) if own == state.on_attempt else (own, state.on_attempt):
            if on_attempt:
                request = self.rendered.public()
                attempt = Attempt(target.provider.name, target.model, state.attempt_count, seconds, request, outcome)
                yield from invoke("on_attempt", on_attempt, attempt)

    def revise(self, outcome: Outcome) -> Revision | None:
        reviser, reader = self._reviser, self.latest
        assert reader is not None
        if isinstance(outcome, LlmError):
            if self.uploader and self.uploader.on_error(outcome):  # first, or a note would replace a lost file
                return "continued"
            if self._learner is None and may_be_refusal(outcome):
                self._learner = Learner(self.plan.learned, self.plan.target, self.plan.options, reviser)
            is_repaired = self._learner and self._learner.on_error(outcome, self.rendered, self._seconds)
            return "amended" if is_repaired else None
        if self.uploader:
            self.uploader.on_reply()
        if self._learner:
            self._learner.on_reply()
        if reviser.on_segment(reader.segment):
            return "continued"
        if self.rendered.output is None:
            return None
        has_shown_text = TextDelta in (self._state.delivered_events or ()) and reader.has_delivered([TextDelta])
        rejection = reviser.on_output(outcome, may_retry=self._may_restart() or not has_shown_text)
        if rejection is None:
            return None
        self._discard_output(rejection)
        return "amended"

    def partial_json(self) -> Any:
        from ...translation.request.output import read_unfinished

        if self.latest is None:
            return None
        return read_unfinished("".join(self.latest.sink.texts), self.rendered.output)
