"""The `messages` argument, read from every form that it takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..dicts.blocks import as_dict, within
from ..dicts.reading import read_common, read_message
from ..errors import InvalidRequestError, malformed
from ..jsontext import Json, without
from ..messages import ChatMessage, build_message
from ..parts import Text
from ..response import ChatResponse


class History:
    """Messages, and the place in the caller's list that each came from."""

    def __init__(self, messages: list[ChatMessage], splits: Iterable[int] = ()) -> None:
        self.messages = messages
        self._splits = set(splits)  # the positions of messages that share their dict with the one before

    def paths(self) -> dict[int, str]:
        """Each message's path, by the message's identity."""
        paths, index = {}, -1
        for position, message in enumerate(self.messages):
            index += position not in self._splits
            paths[id(message)] = f"messages[{index}]"
        return paths


def read_history(given: Any) -> History:
    if isinstance(given, str):
        return History([build_message("user", [Text(given)])])
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable) or hasattr(given, "model_dump"):
        raise malformed("messages", "a string or a list of messages", given)
    messages: list[ChatMessage] = []
    splits: list[int] = []
    for item in given:
        if type(item) is dict:
            if message := read_common(item):
                messages.append(message)
                continue
        elif isinstance(item, ChatMessage):
            messages.append(item)
            continue
        start = len(messages)
        messages += _read_other(item, f"messages[{start - len(splits)}]")
        splits += range(start + 1, len(messages))
    return History(messages, splits)


def _read_other(item: Any, path: str) -> list[ChatMessage]:
    if isinstance(item, ChatResponse):
        return [item.message]
    if (fields := as_dict(item)) is None:
        raise malformed(path, "a ChatMessage, a ChatResponse or a message dict", item)
    try:
        return _read_newer_wire(fields) or read_message(fields if isinstance(item, Mapping) else _as_turn(fields))
    except InvalidRequestError as error:
        raise within(path, error) from None


def _as_turn(sdk_fields: Json) -> Json:
    """An SDK's message object, less what describes the reply and is refused in a request."""
    audio = sdk_fields.get("audio")
    return without({**sdk_fields, "audio": audio and {"id": audio.get("id")}}, "annotations")


def _read_newer_wire(fields: Json) -> list[ChatMessage] | None:
    """The message objects of the SDKs for Gemini and Responses: a Content, or an item."""
    content = fields.get("content")
    first = content[0] if isinstance(content, list) and content and isinstance(content[0], dict) else {}
    try:
        if "parts" in fields and content is None:
            from ..adapters.gemini.response import read_turn

            return read_turn(fields)
        if first.get("type") == "output_text" or ("role" not in fields and fields.get("type") in _ITEMS):
            from ..adapters.openai_responses.response import read_turn as read_item_turn

            return [read_item_turn(fields)]
    except (TypeError, ValueError) as error:
        raise InvalidRequestError(f"content is malformed: {error}") from None
    return None


_ITEMS = ("reasoning", "function_call", "function_call_output")
