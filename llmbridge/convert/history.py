"""The system text and the turns of a Chat, Responses or Anthropic request, read as a history."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..translation.history.inputs import History, read_history
from ..values.base import CHAT, RESPONSES, SHARED, VendorData
from ..values.errors import InvalidRequestError, malformed
from ..values.forms.dicts import KEY
from ..values.forms.read import read_message
from ..values.json import Json, without
from ..values.messages import ChatMessage, build_message
from ..values.parts import Part, ToolCall, ToolResult
from .signatures import unpack_turn
from .tools import FunctionNames

_FIELDS_OF_EVERY_TURN = ("role", "content", "type", "id", "status")


def history_fields(source: str) -> tuple[str, str]:
    """The names of the system text and of the turns."""
    return ("instructions", "input") if source == RESPONSES else ("system", "messages")


class WrittenHistory(History):
    """The system text and then the turns, with paths in the body's own words."""

    def __init__(self, body: Json, source: str, names: FunctionNames) -> None:
        self._system_field, self._field = history_fields(source)
        self.system, self._written = body.get(self._system_field), body.get(self._field)
        self._leading = read_message({"role": "system", "content": self.system}) if self.system else []
        self._turns = self._read_turns(self._written, source)
        super().__init__(self._leading + self._turns.messages)
        for message in self.messages:
            if not message.plain:
                _assign_wire(message.parts, source)
        if names.has_prefixes:
            self.messages = [_with_function_names(each, names) if each.calls else each for each in self.messages]
        if source != CHAT:  # its turns carry their signatures under a key that every history may have
            self._unpack()

    def paths(self) -> dict[int, str]:
        """They go by index, so they hold for a message that has taken another's."""
        paths = [self._system_field] * len(self._leading)
        paths += [f"{self._field}[{index}]" for index in self._turns.indexes]
        return dict(zip(map(id, self.messages), paths, strict=True))

    def written_prompts(self) -> dict[tuple[int, ...], Any]:
        """What the body holds for each turn of the user or the system, by `parts_identity`. None is the system text."""
        items = self._written if isinstance(self._written, list) else [self._written]
        turns = zip(self._turns.messages, self._turns.indexes, strict=True)
        written = {parts_identity(turn): items[index] for turn, index in turns if is_prompt(turn)}
        return written | dict.fromkeys(map(parts_identity, self._leading))

    def _read_turns(self, written: Any, source: str) -> History:
        if source == RESPONSES and isinstance(written, str):
            return read_history(written)
        if not isinstance(written, list):
            raise malformed(self._field, "a string or a list" if source == RESPONSES else "a list", written)
        if not written:
            raise InvalidRequestError(f"{self._field} is empty")
        try:
            return read_history(written) if source == CHAT else _read_with_own_fields(written, source)
        except InvalidRequestError as error:
            text = error.message
            in_own_words = self._field + text.removeprefix("messages") if text.startswith("messages") else text
            raise InvalidRequestError(in_own_words, hint=error.hint) from None

    def _unpack(self) -> None:
        if any(map(_may_be_packed, self.messages)):
            paths = self.paths()
            self.messages = [
                unpack_turn(each, paths[id(each)]) if _may_be_packed(each) else each for each in self.messages
            ]


def is_prompt(message: ChatMessage) -> bool:
    return message.role not in ("assistant", "tool")


def parts_identity(message: ChatMessage) -> tuple[int, ...]:
    """It stays the same through every repair that leaves the message's content alone."""
    return tuple(map(id, message.parts))


def _read_with_own_fields(written: list[Any], source: str) -> History:
    """A field beside a turn's content is of the request's wire, where a bare dict's would be taken for Chat's."""
    items, own_fields = list(written), {}
    for index, item in enumerate(written):
        if type(item) is not dict or "role" not in item:
            continue
        if source == RESPONSES and item["role"] == "assistant":  # with its type, it joins the calls of its turn
            items[index] = item if "tool_calls" in item else {"type": "message", **item}
        elif len(item) > 2 and _is_bare_turn(item, source) and (fields := without(item, *_FIELDS_OF_EVERY_TURN)):
            items[index], own_fields[index] = {"role": item["role"], "content": item["content"]}, fields
    history = read_history(items, is_responses=source == RESPONSES)
    for position in reversed(range(len(history.messages))) if own_fields else ():
        if last_fields := own_fields.pop(history.indexes[position], None):
            turn, native = history.messages[position], VendorData(source, last_fields)
            history.messages[position] = build_message(turn.role, turn.parts, None, None, native, turn.shape)
    return history


def _assign_wire(parts: Iterable[Part], source: str) -> None:
    """A block or a field that gives no wire away is of the request's. Gateways take a cache mark on any."""
    for part in parts:
        if part.native and part.native.protocol == SHARED and part.native.fields.keys() != {"cache_control"}:
            part.native.protocol = source
        if type(part) is ToolResult:
            _assign_wire(part.parts, source)


def _is_bare_turn(item: Json, source: str) -> bool:
    """Whether it is neither a whole reply, nor another kind of item, nor a dict of Chat's or of ours."""
    kinds = (None, "message") if source == RESPONSES else (None,)
    return (
        "content" in item and item.get("type") in kinds and item.keys().isdisjoint((KEY, "tool_calls", "tool_call_id"))
    )


def _may_be_packed(message: ChatMessage) -> bool:
    return message.role == "assistant" and not message.plain


def _with_function_names(turn: ChatMessage, names: FunctionNames) -> ChatMessage:
    def renamed(part: Part) -> Part:
        if type(part) is not ToolCall or part.native is None:
            return part
        return part.renamed(part.id, names.function_for(part.name, part.native.fields.get("namespace")))

    return turn.with_parts(map(renamed, turn.parts))
