"""A chat request that is kept within the model's window, by trimming or by compaction."""

from __future__ import annotations

import copy
from math import inf
from typing import Any

from ...runtime.flow import Flow
from ...translation.history.outline import Outline
from ...translation.history.sizes import tokens_in
from ...translation.history.summaries import spared_from
from ...translation.request.window import Limits, Window, tokens_beside_messages
from ...values.adjustments import adjustment
from ...values.errors import ContextLengthError
from ...values.parts import Summary
from ...values.replies import ChatResponse
from ..announce import announce
from ..inquiry import Inquiry
from ..operation import Revision
from ..plan import Plan
from ..route import Route
from .chat import Chat, Outcome
from .summary import OutOfRoom, bad_summary, longest_piece, summarize

# Shares of the room in the window.
_LEFT_IN_A_RUN = 0.5  # a deep cut lasts for many steps
_LEFT_IN_A_CALL = 0.85
_SPARED_BY_A_SUMMARY = 0.2
_LEFT_BY_SUMMARIES = 0.7  # above this, another piece is summarized
_LEAST_GAIN = 0.1  # a smaller cut is not worth the prompt cache, while the request still fits

_COMPACTED = adjustment("history_compacted", "messages", "a summary is sent in place of the older turns")


class LongChat(Chat):
    def __init__(self, route: Route, rank: int, plan: Plan, inquiry: Inquiry) -> None:
        """`rank` is the route's place among the client's."""
        super().__init__(plan, inquiry)
        self._route = route
        self._policy = plan.settings.on_overflow
        self._window, self._outline = Window(), Outline()
        if step := inquiry.step:  # a run remembers both
            key = rank, plan.target.name, plan.target.endpoint.base_url, self._policy
            self._window = step.windows.setdefault(key, self._window)
            self._outline = step.outlines.setdefault(key, Outline(step.task))
        self._refusal: ContextLengthError | None = None
        self._is_fitted = False
        self._beside_messages = 0.0
        self._estimate = 0.0  # of the whole request

    def get_ready(self) -> Flow[None]:
        yield from super().get_ready()
        if self._is_fitted:
            return
        self._is_fitted = True
        self._outline.follow(self._inquiry.history.messages, self._inquiry.summary)
        self._send_outline()
        if self._policy == "raise" and self._limits().most == inf:
            return
        self._window.recall(self._reviser.prepared().messages)
        self._beside_messages = tokens_beside_messages(self._reviser.prepared())
        unshortened = self._estimate = self._estimate_now()
        if self._policy != "raise" and self._is_over(self._limits().act_at):
            yield from self._shorten()
            self._send_outline()
        if self._refusal and self._estimate >= unshortened:
            raise self._refusal
        self._refuse_if_too_long()

    def revise(self, outcome: Outcome) -> Revision | None:
        if isinstance(outcome, ContextLengthError):
            self._window.note_refusal(outcome, self.prepared, self._estimate or self._estimate_now())
            self._refusal, self._is_fitted = outcome, False
            return None if self._policy == "raise" else "amended"
        if isinstance(outcome, ChatResponse) and self._estimate:
            self._window.note_reply(outcome, self.prepared, self._estimate)
        revision = super().revise(outcome)
        if revision is None and isinstance(outcome, ChatResponse) and (summary := self._inquiry.summary_to_store()):
            self._attach(summary, outcome)
        return revision

    def _shorten(self) -> Flow[None]:
        self._shorten_results()
        if not self._is_over(self._limits().act_at):
            return
        if self._policy == "trim":
            self._trim()
        else:
            yield from self._compact()
            self._shorten_results()  # the summary takes room too

    def _shorten_results(self) -> None:
        self._outline.shorten_results(self._allowance(self._limits().room))
        self._estimate = self._estimate_now()

    def _trim(self) -> None:
        is_deep = self._inquiry.step is not None or not self._window.is_stated
        left = self._limits().room * (_LEFT_IN_A_RUN if is_deep else _LEFT_IN_A_CALL)
        cut = self._outline.cut_that_leaves(self._allowance(left))
        if self._is_worth_it(cut):
            self._outline.trim(cut)
            self._estimate = self._estimate_now()

    def _compact(self) -> Flow[None]:
        """Piece by piece, where the older turns do not fit in one request."""
        outline, inquiry, limits = self._outline, self._inquiry, self._limits()
        end = outline.cut_that_spares(self._window.allowance(limits.room * _SPARED_BY_A_SUMMARY))
        can_fit = outline.tokens_from(outline.last_cut()) <= self._allowance(limits.most)
        if not (can_fit and self._is_worth_it(end)):
            return
        announce([_COMPACTED], self.plan.settings.on_unsupported, inquiry.warned)  # before it is paid for
        refused = inf
        while outline.start < end and self._is_over(limits.room * _LEFT_BY_SUMMARIES):
            cut, turns = outline.oldest(end, min(self._allowance(longest_piece(limits)), refused / 2))
            try:
                text = yield from summarize(self._route, self.plan, inquiry, turns, limits)
            except OutOfRoom:
                if refused < inf:
                    raise bad_summary("does not fit the window") from None
                refused = tokens_in(turns)
                continue
            except ContextLengthError as error:
                if tokens_in(turns) >= refused:
                    raise
                refused = tokens_in(turns)
                self._window.note_refusal(error, self._reviser.prepared(), self._beside_messages + refused)
                limits = self._limits()
                end = max(end, outline.cut_that_spares(self._window.allowance(limits.room * _SPARED_BY_A_SUMMARY)))
                continue
            inquiry.summary = Summary(text, spared_from(inquiry.history.messages, cut))
            outline.follow(inquiry.history.messages, inquiry.summary)
            self._estimate = self._estimate_now()

    def _is_worth_it(self, cut: int) -> bool:
        room = self._limits().room
        gain = self._estimate - self._beside_messages - self._outline.tokens_from(cut)
        least = 1 if self._refusal or self._is_over(room) else self._window.allowance(room * _LEAST_GAIN)
        return gain >= least

    def _refuse_if_too_long(self) -> None:
        """A limit that was only learned may be wrong, so what could be shortened no more is sent all the same."""
        given = self.plan.options.get("max_context_tokens") or inf
        limit = self._limits().most if self._policy == "raise" else given
        if self._is_over(limit):
            source = "max_context_tokens is" if limit == given else "an earlier step showed the limit to be"
            size = self._window.size(self._estimate)
            raise ContextLengthError(f"the request has about {size:,.0f} tokens, and {source} {limit:,.0f}")

    def _send_outline(self) -> None:
        changes = [_COMPACTED] if self._inquiry.summary else []
        if dropped := self._outline.trimmed:
            why = f"the {dropped} oldest messages did not fit the context"
            changes.append(adjustment("history_trimmed", "messages", why))
        for place in self._outline.shortened_results():
            why = "the result does not fit the context, so its middle is cut out"
            changes.append(adjustment("result_shortened", self._inquiry.history.path(place), why))
        self._reviser.send_instead(self._outline.messages(), changes)

    def _attach(self, summary: Summary, reply: ChatResponse[Any]) -> None:
        reply.choices = [copy.copy(choice) for choice in reply.choices]
        for choice in reply.choices:
            choice.message = choice.message.with_parts([summary, *choice.message.parts])

    def _limits(self) -> Limits:
        return self._window.limits(self._reviser.prepared(), compacts=self._policy == "compact")

    def _estimate_now(self) -> float:
        return self._beside_messages + tokens_in(self._outline.messages())

    def _is_over(self, size: float) -> bool:
        return self._window.size(self._estimate) > size

    def _allowance(self, size: float) -> float:
        """The estimated tokens of messages that make a request of this size."""
        return self._window.allowance(size) - self._beside_messages
