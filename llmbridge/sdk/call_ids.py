"""The ids under which an SDK sees tool calls, and the turns behind them, for frameworks that drop signatures."""

from __future__ import annotations

import logging
import re
import secrets
import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

from ..convert.signatures import restored, signed_data
from ..runtime.concurrency import after_fork
from ..values.forms.stored import to_record
from ..values.json import dumps
from ..values.messages import ChatMessage
from ..values.parts import ToolCall

_ALIAS = re.compile(r"call_lb[0-9a-f]{24}_\d+")

logger = logging.getLogger("llmbridge")
MAX_BYTES = 64 << 20
_BYTES_PER_TURN = 1024  # what the objects take beyond their text


class CallIdMap(dict[str, str]):
    """The aliases of one turn's calls, by the provider's id. Each is the turn's random token and the call's number."""

    def __init__(self) -> None:
        self._token = f"call_lb{secrets.token_hex(12)}"

    def __missing__(self, own_id: str) -> str:
        alias = self[own_id] = f"{self._token}_{len(self)}"
        return alias

    def applied_to(self, turn: ChatMessage) -> ChatMessage:
        return with_ids(turn, {call.id: self[call.id] for call in turn.calls})

    def own_ids(self) -> dict[str, str]:
        return {alias: own_id for own_id, alias in self.items()}


def is_alias(id: str) -> bool:
    return _ALIAS.fullmatch(id) is not None


def token_of(alias: str) -> str:
    return alias.rpartition("_")[0]


def with_ids(turn: ChatMessage, ids: Mapping[str, str]) -> ChatMessage:
    """The turn with each call that `ids` lists under its other id."""
    if not any(call.id in ids for call in turn.calls):
        return turn
    return turn.with_parts(
        part.renamed(ids[part.id], part.name) if type(part) is ToolCall and part.id in ids else part
        for part in turn.parts
    )


class _Entry(NamedTuple):
    """One stored turn, with the provider's own ids of its calls."""

    turn: ChatMessage  # with its calls under their aliases
    own_ids: dict[str, str]  # the provider's, by alias
    size: int


class TurnStore:
    """Turns by the token in their calls' aliases. Past its bound, it forgets those that were used longest ago."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._size = 0
        self.new_lock()

    def new_lock(self) -> None:
        self._lock = threading.Lock()

    def keep(self, turn: ChatMessage, own_ids: dict[str, str]) -> None:
        entry = _Entry(turn, own_ids, len(dumps(to_record(turn)).encode()) + _BYTES_PER_TURN)
        if entry.size > MAX_BYTES:
            return
        with self._lock:
            self._entries[token_of(turn.calls[0].id)] = entry
            self._size += entry.size
            while self._size > MAX_BYTES:
                self._size -= self._entries.popitem(last=False)[1].size

    def restore(self, messages: list[ChatMessage]) -> None:
        """Give the remembered turns their signatures back, and their calls and results the provider's own ids."""
        own_ids: dict[str, str] = {}
        for position, message in enumerate(messages):
            if message.calls:
                messages[position] = self._restored(message, own_ids)
            elif message.role == "tool" and message.result.call_id in own_ids:
                messages[position] = message.with_parts([message.result.with_call_id(own_ids[message.result.call_id])])
        _warn_if_forgotten(messages)

    def _restored(self, turn: ChatMessage, own_ids: dict[str, str]) -> ChatMessage:
        """`own_ids` has those of the turns before, and gains this one's."""
        for entry in self._recall(turn):
            is_first_piece = own_ids.keys().isdisjoint(entry.own_ids)  # a framework may give each call a turn
            own_ids |= entry.own_ids
            if not entry.turn.plain:
                turn = restored(turn, entry.turn if is_first_piece else entry.turn.with_parts(entry.turn.calls))
        return with_ids(turn, own_ids)

    def _recall(self, turn: ChatMessage) -> list[_Entry]:
        tokens = dict.fromkeys(token_of(call.id) for call in turn.calls)
        with self._lock:
            known = [token for token in tokens if token in self._entries]
            for token in known:
                self._entries.move_to_end(token)
            return [self._entries[token] for token in known]


def _warn_if_forgotten(messages: list[ChatMessage]) -> None:
    """Vendors insist on the signatures of the turn whose calls are being answered."""
    turn = next((message for message in reversed(messages) if message.role != "tool"), None)
    if turn and turn.calls and is_alias(turn.calls[0].id) and not signed_data(turn):
        logger.warning(
            "the turn with call %s is not remembered, so any signature that it had is lost", turn.calls[0].id
        )


# One for the process, since a conversation may move between SDK clients. No alias can be guessed or is given twice.
TURN_STORE = TurnStore()
after_fork(TURN_STORE.new_lock)
