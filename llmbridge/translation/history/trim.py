"""Counts and shortens a history for the caller."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...values.errors import malformed
from ...values.jsontext import from_numpy
from ...values.messages import ChatMessage
from ..options import is_number
from .cuts import cuts_in, first_cut
from .inputs import read_history
from .sizes import tokens_in
from .summaries import as_sent, head_of

if TYPE_CHECKING:
    from .item_types import Messages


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
