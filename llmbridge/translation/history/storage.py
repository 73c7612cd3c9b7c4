"""Histories as text."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from ...values.errors import InvalidRequestError, malformed
from ...values.forms.records import check_version, from_record, to_record, version_for
from ...values.jsontext import write_unknown
from ...values.messages import ChatMessage
from .inputs import read_history

if TYPE_CHECKING:
    from .item_types import Messages

_DAMAGED = "Restore the history from a copy, or correct the place that the message names."


def dump_messages(messages: Messages) -> str:
    """The history as JSON that loses nothing. It is ASCII, so any file encoding or text column can hold it."""
    history = read_history(messages).messages
    records = [to_record(message) for message in history]
    try:
        return json.dumps({"version": version_for(history), "messages": records}, default=write_unknown)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequestError(f"a message holds something that JSON cannot: {error}") from None


def load_messages(text_or_bytes: str | bytes) -> list[ChatMessage]:
    """The history that `dump_messages` wrote, or a JSON list of Chat or Anthropic dicts."""
    if not isinstance(text_or_bytes, str | bytes | bytearray):
        raise malformed("load_messages()", "given JSON text or bytes", text_or_bytes)
    try:
        stored = json.loads(text_or_bytes.removeprefix("\ufeff") if isinstance(text_or_bytes, str) else text_or_bytes)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"the history is not valid JSON: {error}", hint=_DAMAGED) from None
    try:
        return _read_stored(stored)
    except InvalidRequestError as error:
        if error.hint == InvalidRequestError.hint:  # that one speaks of a request
            error.hint = _DAMAGED
        raise


def _read_stored(stored: object) -> list[ChatMessage]:
    if isinstance(stored, list):
        return read_history(stored).messages
    if not isinstance(stored, dict):
        raise malformed("the history", 'a list of messages, or {"version": 1, "messages": [...]}', stored)
    check_version(stored.get("version"), "version")
    if not isinstance(records := stored.get("messages"), list):
        raise malformed("messages", "a list", records)
    return [from_record(record, f"messages[{index}]") for index, record in enumerate(records)]
