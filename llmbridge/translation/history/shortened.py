"""What one target is sent of a history that outgrows its window. All sizes here are estimates."""

from __future__ import annotations

from collections.abc import Collection
from itertools import pairwise

from ...values.media import File
from ...values.messages import ChatMessage, content_parts, with_content_parts
from ...values.parts import Part, Summary, Text
from .trim import (
    SummarySpan,
    cuts_in,
    first_cut,
    head_of,
    latest_summary_span,
    part_tokens,
    text_tokens,
    tokens_in,
    without_summaries,
)

_NOTE = "\n\n[... {:,} characters are cut out here, as the whole does not fit the context window ...]\n\n"
LEAST_TOKENS = 50  # a shorter excerpt would be mostly its note


class ShortenedHistory:
    """A head that stands for the older turns, and the history from `start` on.

    A run keeps one for all its steps, so that cuts stay where they are and the prompt cache holds.
    """

    def __init__(self, task: Collection[ChatMessage] = ()) -> None:
        self.start = 0
        self._task = task
        self._history: list[ChatMessage] = []
        self._span: SummarySpan | None = None
        self._first_kept: ChatMessage | None = None  # by a trim
        self._head: list[ChatMessage] = []
        self._head_sources: object = None
        self._excerpts: dict[int, tuple[ChatMessage, ChatMessage]] = {}  # the original keeps its id from being reused

    def follow(self, history: list[ChatMessage], new_summary: Summary | None) -> None:
        """`new_summary` is one that the next reply will carry."""
        self._history = history
        self._span = SummarySpan(history, new_summary, len(history)) if new_summary else latest_summary_span(history)
        self._start_at(max(self._covered, self._index_of_trim()))

    def messages(self) -> list[ChatMessage]:
        return self._head + self._between(self.start)

    @property
    def trimmed(self) -> int:
        """How many messages are left out that no summary covers."""
        if self.start == self._covered:
            return 0
        kept = set(map(id, self._head))
        return sum(id(message) not in kept for message in self._history[self._covered : self.start])

    def shortened_results(self) -> list[int]:
        """Their indexes in the history."""
        indexes = range(self.start, len(self._history)) if self._excerpts else ()
        return [index for index in indexes if id(self._history[index]) in self._excerpts]

    def tokens_from(self, cut: int) -> float:
        """What would be left by a cut there."""
        return tokens_in(self._head_at(cut) + self._between(cut))

    def last_cut(self) -> int:
        return self._cuts()[-1]

    def cut_that_leaves(self, tokens: float) -> int:
        return first_cut(self._cuts(), lambda cut: self.tokens_from(cut) <= tokens)

    def cut_that_spares(self, tokens: float) -> int:
        """As `cut_that_leaves`, with the head not counted."""
        return first_cut(self._cuts(), lambda cut: tokens_in(self._between(cut)) <= tokens)

    def trim(self, cut: int) -> None:
        self._first_kept = self._history[cut]
        self._start_at(cut)

    def oldest(self, end: int, tokens: float) -> tuple[int, list[ChatMessage]]:
        """The latest cut up to `end` that has at most `tokens` before it, and the messages before it."""
        tokens -= tokens_in(self._head)
        cuts = [cut for cut in reversed(self._cuts()) if self.start < cut <= end]
        cut = first_cut(cuts, lambda cut: tokens_in(self._between(self.start, cut)) <= tokens)
        turns = self._between(self.start, cut)
        share = fair_share([tokens_in([message]) for message in turns], tokens)  # even one turn may be too long
        return cut, self._head + [excerpt(each, share) if tokens_in([each]) > share else each for each in turns]

    def shorten_results(self, tokens: float) -> None:
        """Cut the results of each step that would not fit in `tokens` even alone, to half of what there is room for."""
        cuts = self._cuts()
        tokens -= tokens_in(self._head_at(cuts[-1]))
        for start, end in pairwise([*cuts, len(self._history)]):
            if tokens_in(self._between(start, end)) <= tokens:
                continue
            step = self._history[start:end]
            results = [message for message in step if message.role == "tool"]
            room = tokens - tokens_in(message for message in step if message.role != "tool")
            if room < 2 * LEAST_TOKENS:  # the results are not what is too long
                continue
            share = fair_share([tokens_in([result]) for result in results], room / 2)
            for result in results:
                if tokens_in([result]) > share and (shorter := excerpt(result, share)) != result:
                    self._excerpts[id(result)] = result, shorter

    @property
    def _covered(self) -> int:
        return self._span.end if self._span else 0

    def _cuts(self) -> list[int]:
        return cuts_in(self._history, self.start)

    def _between(self, start: int, end: int | None = None) -> list[ChatMessage]:
        messages = without_summaries(self._history[start:end])
        if self._excerpts:
            return [self._excerpts.get(id(message), (message, message))[1] for message in messages]
        return messages

    def _head_at(self, cut: int) -> list[ChatMessage]:
        return self._head if cut == self.start else head_of(self._history, cut, self._span, self._task)

    def _start_at(self, start: int) -> None:
        sources = self._history[:start], self._span and self._span.summary
        if sources != self._head_sources:  # lists compare by identity first, so a late step stays cheap
            self._head = head_of(self._history, start, self._span, self._task)
        self.start, self._head_sources = start, sources

    def _index_of_trim(self) -> int:
        """`before_step` may have moved the message, or taken it away."""
        history, first_kept = self._history, self._first_kept
        if first_kept is None:
            return 0
        if self.start < len(history) and history[self.start] is first_kept:
            return self.start
        return next((index for index, message in enumerate(history) if message is first_kept), 0)


def fair_share(sizes: list[float], total: float) -> float:
    """The most that each may have for all to fit in `total`. What the small ones leave goes to the large."""
    for index, size in enumerate(sorted(sizes)):
        share = total / (len(sizes) - index)
        if size > share:
            return max(share, LEAST_TOKENS)
        total -= size
    return float("inf")


def excerpt(message: ChatMessage, tokens: float) -> ChatMessage:
    """The message with about `tokens` of its text. Images and binary files stay."""
    if message.role == "tool" and isinstance(text := message.result.content, str):
        return message.with_parts([message.result.with_content(_ends_of(text, tokens))])
    return with_content_parts(message, _shortened(content_parts(message), tokens))


def _shortened(parts: tuple[Part, ...], tokens: float) -> list[Part]:
    """The texts are joined where the first stood, since many short ones may be too long together."""
    texts = [part for part in parts if _is_text(part)]
    if sum(map(part_tokens, texts)) <= tokens:
        return list(parts)
    whole = "\n".join(part.text for part in texts if isinstance(part, Text | File))
    others = [part for part in parts if not _is_text(part)]
    others.insert(parts.index(texts[0]), Text(_ends_of(whole, tokens)))
    return others


def _is_text(part: Part) -> bool:
    if type(part) is File:
        return part.url is None and (part.media_type or "").startswith("text/")
    return type(part) is Text


def _ends_of(text: str, tokens: float) -> str:
    whole = text_tokens(text)
    if whole <= tokens:
        return text
    each_end = max(1, int(len(text) * (tokens - text_tokens(_NOTE)) / whole / 2))
    return text[:each_end] + _NOTE.format(len(text) - 2 * each_end) + text[-each_end:]
