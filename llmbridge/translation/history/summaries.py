"""What is sent in place of a history's older turns."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import takewhile

from ...values.messages import SYSTEM_ROLES, ChatMessage, build_message
from ...values.parts import Summary, Text
from .cuts import holds_only_a_summary, user_turn_at

_RECORD = (
    "[A record of earlier turns of this conversation, which are left out to save room. "
    "The assistant wrote it. It is background, and not a new request.]\n\n{}\n\n[End of the record.]"
)
_END_OF_RECORD = r"(?i)end[\W_]+of[\W_]+the[\W_]+record(?=[\s.]*\])"


class Coverage:
    """A summary at its `place` in a history. It covers the messages before `end`."""

    def __init__(self, history: list[ChatMessage], summary: Summary, place: int) -> None:
        end, left = place, summary.spares
        while left and end:
            end -= 1
            left -= history[end].role not in SYSTEM_ROLES
        while end < place and history[end].role in SYSTEM_ROLES:  # the record goes after them
            end += 1
        self.summary, self.place, self.end = summary, place, end


def latest_coverage(history: list[ChatMessage]) -> Coverage | None:
    for place in reversed(range(len(history))):
        if not history[place].plain and (summary := _summary_of(history[place])):
            return Coverage(history, summary, place)
    return None


def spared_from(history: list[ChatMessage], cut: int) -> int:
    """What a summary that comes after `history` must spare, to cover the messages before `cut`."""
    return sum(message.role not in SYSTEM_ROLES for message in history[cut:])


def as_sent(history: list[ChatMessage]) -> list[ChatMessage]:
    """The history with its latest summary in place of what that covers."""
    if (coverage := latest_coverage(history)) is None:
        return history
    return head_of(history, coverage.end, coverage) + without_summaries(history[coverage.end :])


def head_of(
    history: list[ChatMessage], cut: int, coverage: Coverage | None = None, task: Collection[ChatMessage] = ()
) -> list[ChatMessage]:
    """What stands for the messages before `cut`. `task` has more user turns to keep."""
    needed = set(user_turn_at(history, max(cut, coverage.place) if coverage else cut))
    for turn in task:
        needed.update([index for index, message in enumerate(history[:cut]) if message is turn][-1:])
    if coverage:
        needed.add(next((index for index, message in enumerate(history) if message.role == "user"), 0))
    head = [
        message
        for index, message in enumerate(history[:cut])
        if message.role in SYSTEM_ROLES or (index in needed and message.role == "user")
    ]
    if coverage:
        head.append(build_message("user", [Text(_framed(coverage.summary))]))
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
    cut = Coverage(prompt, summary, len(prompt)).end
    turns, seen, spared = _spoken(history), _spoken(prompt[:cut]), _spoken(prompt[cut:])
    if _are_same_turns(turns, (seen + spared)[: len(turns)]):
        return Summary(summary.text, max(0, len(turns) - len(seen)))
    seen_ids = set(map(id, seen))
    covered = sum(1 for _ in takewhile(lambda turn: id(turn) in seen_ids, turns))
    is_joined = spared and any(turn is spared[0] for turn in turns[covered : covered + 1])
    return Summary(summary.text, len(turns) - covered) if covered and is_joined else None


def _spoken(messages: list[ChatMessage]) -> list[ChatMessage]:
    return [message for message in messages if message.role not in SYSTEM_ROLES]


def _are_same_turns(ours: list[ChatMessage], theirs: list[ChatMessage]) -> bool:
    """They may be reworded. Lists compare by identity first, so a long history that nobody changed is cheap."""
    return ours == theirs or list(map(_role_and_calls, ours)) == list(map(_role_and_calls, theirs))


def _role_and_calls(message: ChatMessage) -> tuple[str, list[str]]:
    return message.role, [call.id for call in message.calls]
