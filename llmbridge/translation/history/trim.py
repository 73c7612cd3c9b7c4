"""Shortening a history: rough sizes, where it may be cut, and the summary that takes the place of older turns."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from itertools import takewhile
from typing import TYPE_CHECKING

from ...values.errors import malformed
from ...values.json import dumps, from_numpy
from ...values.media import Image, Media
from ...values.messages import SYSTEM_ROLES, ChatMessage, build_message
from ...values.parts import Opaque, Part, Summary, Text, ToolCall, ToolResult
from ..options import is_number
from .inputs import read_history

if TYPE_CHECKING:
    from ..option_types import Messages

_PER_MESSAGE = 4
_PER_IMAGE = 1200  # vendors scale an image down, so its bytes say nothing
_PER_PAGE = 1500
_FILE_BYTES_PER_PAGE = 50_000

_RECORD = (
    "[A record of earlier turns of this conversation, which are left out to save room. "
    "The assistant wrote it. It is background, and not a new request.]\n\n{}\n\n[End of the record.]"
)
_END_OF_RECORD = r"(?i)end[\W_]+of[\W_]+the[\W_]+record(?=[\s.]*\])"


def estimate_tokens(messages: Messages) -> int:
    """A rough count for any model: 4 ASCII characters to a token, about one for each Chinese character.

    It counts what is sent, so a `Summary` counts in place of the turns that it covers.
    """
    return math.ceil(tokens_in(as_sent(read_history(messages).messages)))


def trim_messages(
    messages: Messages, max_tokens: float, count: Callable[[list[ChatMessage]], float] = estimate_tokens
) -> list[ChatMessage]:
    """The history less its oldest turns, as few as bring `count(history)` within `max_tokens`.

    System messages, the last user turn and the newest step after it stay even if they alone are too long. So does the
    user turn that began the steps that are kept, and a call is never parted from its result.
    """
    if not is_number(from_numpy(max_tokens)):
        raise malformed("max_tokens", "a number", max_tokens)
    history = read_history(messages).messages

    def kept_from(cut: int) -> list[ChatMessage]:
        return head_of(history, cut) + history[cut:]

    def fits(cut: int) -> bool:
        return count(as_sent(kept_from(cut))) <= max_tokens

    return history if fits(0) else kept_from(first_cut(cuts_in(history), fits))


def first_cut(cuts: list[int], fits: Callable[[int], bool]) -> int:
    """The earliest cut that fits, or else the last."""
    return cuts[min(bisect_left(cuts, True, key=fits), len(cuts) - 1)]


def user_turn_at(history: list[ChatMessage], position: int) -> list[int]:
    """The indexes of the user turn in force at `position`, and of the user's last words if those came later.

    A list after a result is the rest of that result's turn at Anthropic, but may be a turn of its own in Chat.
    """
    indexes: list[int] = []
    for index in reversed(range(min(position + 1, len(history)))):
        if history[index].role != "user":
            continue
        if _opens_user_turn(history, index):
            return [index, *indexes]
        indexes = indexes or [index]
    return indexes


def _opens_user_turn(history: list[ChatMessage], index: int) -> bool:
    message = history[index]
    follows_result = index > 0 and history[index - 1].role == "tool"
    return message.role == "user" and not (follows_result and message.shape == "list")


def holds_only_a_summary(message: ChatMessage) -> bool:
    """Such a message keeps a summary whose next reply failed. It is no turn of the conversation."""
    return len(message.parts) == 1 and type(message.parts[0]) is Summary and message.native is None


def cuts_in(history: list[ChatMessage], start: int = 0) -> list[int]:
    """Where the kept part may begin, from `start` on: at a user turn, or at a step of a tool loop."""
    cuts = []
    has_results_ahead = False  # whose calls are further back
    end = len(history) - bool(history and holds_only_a_summary(history[-1]))
    for index in reversed(range(start + 1, end)):
        role = history[index].role
        if role == "tool":
            has_results_ahead = True
        elif role == "assistant" and history[index - 1].role != "assistant":
            has_results_ahead = False  # a result answers only the turn before it
            cuts.append(index)
        elif _opens_user_turn(history, index) and not has_results_ahead:
            cuts.append(index)
    return [start, *reversed(cuts)]


def tokens_in(messages: Iterable[ChatMessage]) -> float:
    return sum([_PER_MESSAGE + sum(map(part_tokens, message.parts)) for message in messages])


def text_tokens(text: str) -> float:
    extra_bytes = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return len(text) / 4 + extra_bytes * 0.375


def part_tokens(part: Part) -> float:
    if isinstance(part, Image):
        return _PER_IMAGE
    if isinstance(part, Media):
        if part.url is None and (part.media_type or "").startswith("text/"):
            return text_tokens(part.text)
        pages = max(1, part.size / _FILE_BYTES_PER_PAGE)
        return _PER_PAGE * min(pages, part.page_count or pages)  # a scan has far more bytes for a page
    if isinstance(part, ToolResult):
        return text_tokens(part.content) if isinstance(part.content, str) else sum(map(part_tokens, part.content))
    if isinstance(part, ToolCall):
        return _PER_MESSAGE + text_tokens(part.name + part.raw_arguments)
    return text_tokens(dumps(part.data) if isinstance(part, Opaque) else part.text)


class SummarySpan:
    """A summary at its `index` in a history. It covers the messages before `end`."""

    def __init__(self, history: list[ChatMessage], summary: Summary, index: int) -> None:
        end, left = index, summary.spares
        while left and end:
            end -= 1
            left -= history[end].role not in SYSTEM_ROLES
        while end < index and history[end].role in SYSTEM_ROLES:  # the record goes after them
            end += 1
        self.summary, self.index, self.end = summary, index, end


def latest_summary_span(history: list[ChatMessage]) -> SummarySpan | None:
    for index in reversed(range(len(history))):
        if not history[index].plain and (summary := _summary_of(history[index])):
            return SummarySpan(history, summary, index)
    return None


def spared_from(history: list[ChatMessage], cut: int) -> int:
    """What a summary that comes after `history` must spare, to cover the messages before `cut`."""
    return sum(message.role not in SYSTEM_ROLES for message in history[cut:])


def as_sent(history: list[ChatMessage]) -> list[ChatMessage]:
    """The history with its latest summary in place of what that covers."""
    if (span := latest_summary_span(history)) is None:
        return history
    return head_of(history, span.end, span) + without_summaries(history[span.end :])


def head_of(
    history: list[ChatMessage], cut: int, span: SummarySpan | None = None, task: Collection[ChatMessage] = ()
) -> list[ChatMessage]:
    """What stands for the messages before `cut`. `task` has more user turns to keep."""
    needed = set(user_turn_at(history, max(cut, span.index) if span else cut))
    for turn in task:
        needed.update([index for index, message in enumerate(history[:cut]) if message is turn][-1:])
    if span:
        needed.add(next((index for index, message in enumerate(history) if message.role == "user"), 0))
    head = [
        message
        for index, message in enumerate(history[:cut])
        if message.role in SYSTEM_ROLES or (index in needed and message.role == "user")
    ]
    if span:
        head.append(build_message("user", [Text(_framed(span.summary))]))
    return head


def _framed(summary: Summary) -> str:
    """A summary may quote a web page or a file. If it could end its frame, the rest would pass for the user's words."""
    return _RECORD.format(re.sub(_END_OF_RECORD, "a quoted marker", summary.text))


def without_summaries(messages: list[ChatMessage]) -> list[ChatMessage]:
    return [
        each if each.plain or not _summary_of(each) else each.with_parts(each.parts[1:])
        for each in messages
        if each.plain or not holds_only_a_summary(each)
    ]


def _summary_of(message: ChatMessage) -> Summary | None:
    first = message.parts[0] if message.parts else None
    return first if type(first) is Summary else None


def moved_to(history: list[ChatMessage], summary: Summary, prompt: list[ChatMessage]) -> Summary | None:
    """The summary of `prompt` as one of `history`, which the prompt was made from. None if it is no record of that."""
    cut = SummarySpan(prompt, summary, len(prompt)).end
    turns, seen, spared = _without_system(history), _without_system(prompt[:cut]), _without_system(prompt[cut:])
    if _are_same_turns(turns, (seen + spared)[: len(turns)]):
        return Summary(summary.text, max(0, len(turns) - len(seen)))
    seen_ids = set(map(id, seen))
    covered = sum(1 for _ in takewhile(lambda turn: id(turn) in seen_ids, turns))
    is_joined = spared and any(turn is spared[0] for turn in turns[covered : covered + 1])
    return Summary(summary.text, len(turns) - covered) if covered and is_joined else None


def _without_system(messages: list[ChatMessage]) -> list[ChatMessage]:
    return [message for message in messages if message.role not in SYSTEM_ROLES]


def _are_same_turns(ours: list[ChatMessage], theirs: list[ChatMessage]) -> bool:
    """They may be reworded. Lists compare by identity first, so a long history that nobody changed is cheap."""
    return ours == theirs or list(map(_role_and_calls, ours)) == list(map(_role_and_calls, theirs))


def _role_and_calls(message: ChatMessage) -> tuple[str, list[str]]:
    return message.role, [call.id for call in message.calls]
