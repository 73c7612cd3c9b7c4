"""Where a history may be cut."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable

from ...values.messages import ChatMessage
from ...values.parts import Summary


def first_cut(cuts: list[int], fits: Callable[[int], bool]) -> int:
    """The earliest cut that fits, or else the last."""
    return cuts[min(bisect_left(cuts, True, key=fits), len(cuts) - 1)]


def user_turn_at(history: list[ChatMessage], position: int) -> list[int]:
    """The places of the user turn in force at `position`, and of the user's last words if those came later.

    A list after a result is the rest of that result's turn at Anthropic, but may be a turn of its own in Chat.
    """
    places: list[int] = []
    for index in reversed(range(min(position + 1, len(history)))):
        if history[index].role != "user":
            continue
        if _opens_user_turn(history, index):
            return [index, *places]
        places = places or [index]
    return places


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
