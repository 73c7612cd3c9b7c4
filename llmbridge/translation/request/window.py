"""How long a request is, and how long one may be."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from ...adapters.errors import stated_sizes
from ...tools.definition import Tool
from ...values.errors import LlmError
from ...values.json import dumps
from ...values.messages import ChatMessage
from ...values.replies import ChatResponse
from ..history.trim import text_tokens, tokens_in
from .prepare import RenderedRequest

_SAFE_SHARE = 0.9  # of a limit that was learned, since sizes are partly estimates
_COMPACTING_SHARE = 0.8
_WORST_ESTIMATE = 8  # times the true count of a text


class TokenLimits(NamedTuple):
    """The limits on one request's size, in the provider's tokens."""

    hard_limit: float  # no longer request is taken
    input_limit: float  # for a request that leaves room for its reply
    shorten_at: float  # a longer request is shortened, if that can be done


class ContextBudget:
    """What a call or a run has learned of one target's window, and of how its counts compare with our estimates."""

    def __init__(self) -> None:
        self.limit = inf
        self.is_stated = True  # or else the limit is only the size of a request that was refused
        self._input_limit = inf
        self._token_counts: tuple[float, float] | None = None  # what was reported and what we estimated, for one text

    def limits(self, rendered: RenderedRequest, compacts: bool) -> TokenLimits:
        given = rendered.options.get("max_context_tokens") or inf
        known = (compacts and rendered.target.profile_with_limits.context_window) or inf
        hard_limit = min(given, self.limit, known)
        input_limit = min(given, self._input_limit, _less_reply(known, rendered))
        shorten_at = min(given, _SAFE_SHARE * self._input_limit)
        if compacts:
            shorten_at = min(shorten_at, _COMPACTING_SHARE * min(known, self.limit))
        return TokenLimits(hard_limit, max(input_limit, shorten_at), shorten_at)

    def size(self, estimate: float) -> float:
        """In the provider's tokens: what it last reported, and our estimate of what has been added since."""
        reported, estimated = self._token_counts or (1, 1)
        return reported + estimate - estimated if estimate >= estimated else estimate * reported / estimated

    def allowance(self, size: float) -> float:
        """The estimate that has this size."""
        reported, estimated = self._token_counts or (1, 1)
        return estimated + size - reported if size >= reported else size * estimated / reported

    def recall(self, messages: Sequence[ChatMessage]) -> None:
        """Take the token counts from the latest reply in the history, since a loop of chat calls keeps nothing else."""
        if self._token_counts is None:
            self._token_counts = next(
                (message.origin.token_counts for message in reversed(messages) if message.origin), None
            )

    def note_reply(self, reply: ChatResponse[object], rendered: RenderedRequest, estimate: float) -> None:
        usage, origin = reply.usage, reply.message.origin
        if not _is_credible(usage.input_tokens, rendered, estimate):
            self._token_counts = None
        elif origin:
            written = max(0, usage.output_tokens - usage.reasoning_tokens) / len(reply.choices)
            self._token_counts = origin.token_counts = (
                usage.input_tokens + written,
                estimate + tokens_in([reply.message]),
            )

    def note_refusal(self, error: LlmError, rendered: RenderedRequest, estimate: float) -> None:
        limit, used = stated_sizes(error)
        size = self.size(estimate)
        self.is_stated = 0 < limit < used
        if self.is_stated:
            self._token_counts = used, estimate
            self.limit, self._input_limit = limit, _less_reply(limit, rendered)
            if size < limit:  # the server may have counted the longest reply too
                self._input_limit = min(self._input_limit, size)
        else:
            self.limit = min(self.limit, size - 1)
            self._input_limit = min(self._input_limit, _SAFE_SHARE * self.limit)


def tokens_beside_messages(rendered: RenderedRequest) -> float:
    """An estimate of the system option, the tools and the output's schema."""
    request = rendered.request
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools if isinstance(tool, Tool)]
    texts = [rendered.options.get("system"), dumps(tools) if tools else None]
    if rendered.output:
        texts += [rendered.output.instruction, dumps(request.output.schema) if request.output else None]
    return sum(text_tokens(text) for text in texts if text)


def _is_credible(reported: int, rendered: RenderedRequest, estimate: float) -> bool:
    """Some servers report nothing, or only what they had not cached. Our estimate of media may be far too high."""
    ceiling = reported * _WORST_ESTIMATE
    return estimate < ceiling or tokens_in(each for each in rendered.messages if each.plain) < ceiling


def _less_reply(window: float, rendered: RenderedRequest) -> float:
    reply_tokens: int = rendered.request.settings.get("max_tokens", 0)
    return window - min(reply_tokens, window / 4)
