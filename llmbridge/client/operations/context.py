"""A chat request that is kept within the model's window, by trimming or by asking for a summary."""

from __future__ import annotations

import copy
from math import inf
from typing import Any

from ...runtime.flow import Flow
from ...translation.history.inputs import History
from ...translation.history.shortened import ShortenedHistory
from ...translation.history.trim import spared_from, text_tokens, tokens_in
from ...translation.options import without_options
from ...translation.report import apply_unsupported_policy
from ...translation.request.window import ContextBudget, TokenLimits, tokens_beside_messages
from ...values.adjustments import adjustment
from ...values.errors import ContextLengthError, InvalidOutputError
from ...values.messages import ChatMessage, build_message
from ...values.parts import Summary, Text
from ...values.replies import ChatResponse
from ..attempts import run_operation
from ..operation import CallState, Plan, Revision
from ..route import Route
from .chat import Chat, Outcome

# Shares of the room in the window.
_LEFT_IN_A_RUN = 0.5  # a deep cut lasts for many steps
_LEFT_IN_A_CALL = 0.85
_SPARED_BY_A_SUMMARY = 0.2
_LEFT_BY_SUMMARIES = 0.7  # above this, another piece is summarized
_LEAST_GAIN = 0.1  # a smaller cut is not worth the prompt cache, while the request still fits

_COMPACTED = adjustment("history_compacted", "messages", "a summary is sent in place of the older turns")

_INSTRUCTION = (
    "The conversation above is about to be replaced by your notes on it. Write those notes now, in at most {} words. "
    "Keep what is needed to go on: what the user wants, the facts and results found, with their exact names and "
    "numbers, the decisions made, and what is left to do. Carry over all that still matters from an earlier record. "
    "Call no tool, and write nothing but the notes."
)
_WORDS_FOR_A_TOKEN_OF_ROOM = 0.06
_TOKENS_FOR_A_WORD = 2  # models write more than they are asked for
_FEWEST_WORDS, _MOST_WORDS = 50, 2000
_FULL_SHARE = 0.95
_OPTIONS_OF_THE_ANSWER = ("max_tokens", "stop", "n", "response_format", "output_retries", "tool_choice", "logprobs")


class WindowedChat(Chat):
    """A chat that shortens the history that it sends: before the first attempt, and again after an overflow."""

    def __init__(self, route: Route, first: Route, rank: int, plan: Plan, state: CallState) -> None:
        """`rank` is the route's position in the fallback chain."""
        super().__init__(route, first, plan, state)
        self._route, self._first = route, first
        self._policy = plan.settings.on_overflow
        self._window, self._shortened = ContextBudget(), ShortenedHistory()
        if step := state.step:  # a run remembers both
            key = rank, plan.target.name, plan.target.endpoint.base_url, self._policy
            self._window = step.windows.setdefault(key, self._window)
            self._shortened = step.shortened_histories.setdefault(key, ShortenedHistory(step.task))
        self._refusal: ContextLengthError | None = None
        self._is_fitted = False
        self._beside_messages = 0.0
        self._estimate = 0.0  # of the whole request

    def before_attempt(self) -> Flow[None]:
        yield from super().before_attempt()
        if self._is_fitted:
            return
        self._is_fitted = True
        self._shortened.follow(self._state.history.messages, self._state.summary)
        self._send_shortened()
        if self._policy == "raise" and self._limits().hard_limit == inf:
            return
        self._window.recall(self._reviser.rendered().messages)
        self._beside_messages = tokens_beside_messages(self._reviser.rendered())
        unshortened = self._estimate = self._estimate_now()
        if self._policy != "raise" and self._is_over(self._limits().shorten_at):
            yield from self._shorten()
            self._send_shortened()
        if self._refusal and self._estimate >= unshortened:
            raise self._refusal
        self._refuse_if_too_long()

    def revise(self, outcome: Outcome) -> Revision | None:
        if isinstance(outcome, ContextLengthError):
            if revision := super().revise(outcome):  # it may be only the limit on the reply that is too long
                return revision
            self._window.note_refusal(outcome, self.rendered, self._estimate or self._estimate_now())
            self._refusal, self._is_fitted = outcome, False
            return None if self._policy == "raise" else "amended"
        if isinstance(outcome, ChatResponse) and self._estimate:
            self._window.note_reply(outcome, self.rendered, self._estimate)
        revision = super().revise(outcome)
        if revision is None and isinstance(outcome, ChatResponse) and (summary := self._state.summary_to_store()):
            self._attach(summary, outcome)
        return revision

    def _shorten(self) -> Flow[None]:
        self._shorten_results()
        if not self._is_over(self._limits().shorten_at):
            return
        if self._policy == "trim":
            self._trim()
        else:
            yield from self._compact()
            self._shorten_results()  # the summary takes room too

    def _shorten_results(self) -> None:
        self._shortened.shorten_results(self._allowance(self._limits().input_limit))
        self._estimate = self._estimate_now()

    def _trim(self) -> None:
        is_deep = self._state.step is not None or not self._window.is_stated
        left = self._limits().input_limit * (_LEFT_IN_A_RUN if is_deep else _LEFT_IN_A_CALL)
        cut = self._shortened.cut_that_leaves(self._allowance(left))
        if self._is_worth_it(cut):
            self._shortened.trim(cut)
            self._estimate = self._estimate_now()

    def _compact(self) -> Flow[None]:
        """Piece by piece, where the older turns do not fit in one request."""
        shortened, state, limits = self._shortened, self._state, self._limits()
        end = shortened.cut_that_spares(self._window.allowance(limits.input_limit * _SPARED_BY_A_SUMMARY))
        can_fit = shortened.tokens_from(shortened.last_cut()) <= self._allowance(limits.hard_limit)
        if not (can_fit and self._is_worth_it(end)):
            return
        apply_unsupported_policy([_COMPACTED], self.plan.settings.on_unsupported, state.warned)  # before it is paid for
        refused = inf
        while shortened.start < end and self._is_over(limits.input_limit * _LEFT_BY_SUMMARIES):
            cut, turns = shortened.oldest(end, min(self._allowance(longest_piece(limits)), refused / 2))
            try:
                text = yield from summarize(self._route, self._first, self.plan, state, turns, limits)
            except SummaryTooLong:
                if refused < inf:
                    raise bad_summary("does not fit the window") from None
                refused = tokens_in(turns)
                continue
            except ContextLengthError as error:
                if tokens_in(turns) >= refused:
                    raise
                refused = tokens_in(turns)
                self._window.note_refusal(error, self._reviser.rendered(), self._beside_messages + refused)
                limits = self._limits()
                end = max(
                    end, shortened.cut_that_spares(self._window.allowance(limits.input_limit * _SPARED_BY_A_SUMMARY))
                )
                continue
            state.summary = Summary(text, spared_from(state.history.messages, cut))
            shortened.follow(state.history.messages, state.summary)
            self._estimate = self._estimate_now()

    def _is_worth_it(self, cut: int) -> bool:
        room = self._limits().input_limit
        gain = self._estimate - self._beside_messages - self._shortened.tokens_from(cut)
        least = 1 if self._refusal or self._is_over(room) else self._window.allowance(room * _LEAST_GAIN)
        return gain >= least

    def _refuse_if_too_long(self) -> None:
        """A limit that was only learned may be wrong, so what could be shortened no more is sent all the same."""
        given = self.plan.options.get("max_context_tokens") or inf
        limit = self._limits().hard_limit if self._policy == "raise" else given
        if self._is_over(limit):
            source = "max_context_tokens is" if limit == given else "an earlier step showed the limit to be"
            size = self._window.size(self._estimate)
            raise ContextLengthError(f"the request has about {size:,.0f} tokens, and {source} {limit:,.0f}")

    def _send_shortened(self) -> None:
        changes = [_COMPACTED] if self._state.summary else []
        if dropped := self._shortened.trimmed:
            why = f"the {dropped} oldest messages did not fit the context"
            changes.append(adjustment("history_trimmed", "messages", why))
        for index in self._shortened.shortened_results():
            why = "the result does not fit the context, so its middle is cut out"
            changes.append(adjustment("result_shortened", self._state.history.path(index), why))
        self._reviser.send_instead(self._shortened.messages(), changes)

    def _attach(self, summary: Summary, reply: ChatResponse[Any]) -> None:
        reply.choices = [copy.copy(choice) for choice in reply.choices]
        for choice in reply.choices:
            choice.message = choice.message.with_parts([summary, *choice.message.parts])

    def _limits(self) -> TokenLimits:
        return self._window.limits(self._reviser.rendered(), compacts=self._policy == "compact")

    def _estimate_now(self) -> float:
        return self._beside_messages + tokens_in(self._shortened.messages())

    def _is_over(self, size: float) -> bool:
        return self._window.size(self._estimate) > size

    def _allowance(self, size: float) -> float:
        """The estimated tokens of messages that make a request of this size."""
        return self._window.allowance(size) - self._beside_messages


class SummaryTooLong(Exception):
    """The notes ran into the end of the window. Fewer turns would leave them more room."""


def longest_piece(limits: TokenLimits) -> float:
    """The size of the turns that one request can summarize, with room left for the instruction and the notes."""
    beside_turns = text_tokens(_INSTRUCTION) + _TOKENS_FOR_A_WORD * _words_for(limits.input_limit)
    return max(limits.hard_limit - beside_turns, limits.hard_limit / 2)


def summarize(
    route: Route, first: Route, plan: Plan, state: CallState, turns: list[ChatMessage], limits: TokenLimits
) -> Flow[str]:
    """The request starts as the call's own do, with the same tools, so the prompt cache pays for most of it."""
    history = History([*turns, build_message("user", [Text(_INSTRUCTION.format(_words_for(limits.input_limit)))])])
    options = without_options(plan.options, *_OPTIONS_OF_THE_ANSWER)
    ways = [without_options(options, "tools", "parallel_tool_calls")]
    if options.get("tools"):
        ways.insert(0, options | {"tool_choice": "none"})  # some servers call a tool all the same
    for way in ways:
        with state.sub_call(history) as sub_call:
            reply = yield from run_operation(
                route, Chat(route, first, Plan(plan.settings, plan.target, way, plan.deadline, plan.learned), sub_call)
            )
        if not reply.tool_calls:
            break
    if reply.stop_reason == "length" and reply.usage.total_tokens >= limits.hard_limit * _FULL_SHARE:
        raise SummaryTooLong
    if reply.stop_reason != "stop" or not reply.text.strip():
        why = "is empty" if reply.stop_reason == "stop" else f"ended with the stop reason {reply.stop_reason!r}"
        raise bad_summary(why)
    return reply.text.strip()


def bad_summary(why: str) -> InvalidOutputError:
    return InvalidOutputError(
        f"the history could not be compacted: the model's summary {why}",
        hint='Try again, compact earlier with a lower max_context_tokens, or use on_overflow="trim".',
    )


def _words_for(room: float) -> int:
    return int(round(min(max(_FEWEST_WORDS, room * _WORDS_FOR_A_TOKEN_OF_ROOM), _MOST_WORDS), -1))
