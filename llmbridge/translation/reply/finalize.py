"""Makes a parsed reply the caller's: who wrote it, and its calls under sound ids and the caller's own names."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence, Set

from ...values.base import SHARED
from ...values.media import Media
from ...values.messages import ChatMessage, Origin
from ...values.parts import MINTED_ID_PREFIX, Part, Reasoning, Summary, Text, ToolCall, ToolResult
from ...values.replies import Choice
from ..request.toolset import Toolset
from ..target import Target

_DIGEST_BYTES = 8


class ReplyFinalizer:
    """The last step of reading, which gives a parsed reply its origin, and its calls their ids and names.

    A run gives `taken_ids`, those of its history, and a call that comes with one of them gets another.
    """

    upload_ids: Sequence[str] = ()  # of the request's files, which no history may keep

    def __init__(
        self,
        target: Target,
        history: Sequence[ChatMessage] = (),
        toolset: Toolset | None = None,
        taken_ids: Set[str] | None = None,
    ) -> None:
        self.target = target
        self._history = history
        self._toolset = toolset
        self.is_step = taken_ids is not None
        self._taken_ids = taken_ids or frozenset()
        self._earlier_ids = taken_ids
        self._positions: dict[str, int] = {}
        self.salt = b""  # tells replies apart where there is no history to do so
        self.alternatives: int | None = None  # how many the request's `logprobs` asked for
        self._reply_id: object = None
        self._seed: bytes | None = None

    def note_reply(self, reply_id: object) -> None:
        """Take the vendor's id of the reply. The first one holds, as a stream's chunks may each have their own."""
        self._reply_id = self._reply_id or reply_id

    def identify(self, position: int, id: str, name: str, reply_id: object = None) -> tuple[str, str]:
        """The id and the name of the call at this position; the same in its events and in the reply."""
        self.note_reply(reply_id)
        is_unsound = not id.strip() or self._positions.get(id, position) != position
        if is_unsound or id in self._taken_ids:
            id = self._mint(position)
        self._positions[id] = position
        return id, self._toolset.written_names.get(name, name) if self._toolset else name

    def apply(self, choice: Choice, index: int) -> None:
        target, message = self.target, choice.message
        if message.calls:
            positions = iter(range(index << 20, (index + 1) << 20))  # each choice has its own
            parts = [
                self._restored(part, next(positions)) if type(part) is ToolCall else part for part in message.parts
            ]
            message = choice.message = message.with_parts(parts)
        if choice.logprobs and self.alternatives is not None:
            from ...values.annotations import narrowed

            choice.logprobs = narrowed(choice.logprobs, self.alternatives)
        message.origin = Origin(target.provider.name, target.protocol, target.model or "")
        if not message.plain:
            if self.upload_ids:
                from ..uploads import without_upload_ids

                message = choice.message = without_upload_ids(message, self.upload_ids)
            for holder in (message, *message.parts):
                if (native := holder.native) is not None and native.issuer is None:
                    native.issuer = target.signer if type(holder) is Reasoning else target.issuer
                    native.protocol = target.protocol if native.protocol == SHARED else native.protocol

    def _restored(self, call: ToolCall, position: int) -> ToolCall:
        id, name = self.identify(position, call.id, call.name)
        arguments = self._toolset.written_arguments(name, call) if self._toolset else None
        return call if arguments is None and (id, name) == (call.id, call.name) else call.renamed(id, name, arguments)

    def _ids_in_history(self) -> Set[str]:
        if self._earlier_ids is None:
            self._earlier_ids = {call.id for message in self._history for call in message.calls}
        return self._earlier_ids

    def _mint(self, position: int) -> str:
        """It depends on the history and the reply's id alone, so a stream gets the ids that the plain reply would."""
        if self._seed is None:
            self._seed = _digest(self.salt, [str(self._reply_id or ""), *_distinguishing(self._history)])
        label = str(position)
        while True:
            id = MINTED_ID_PREFIX + _digest(self._seed, [label]).hex()
            if id not in self._ids_in_history() and self._positions.get(id, position) == position:
                return id
            label += "+"


def _digest(start: bytes, texts: list[str]) -> bytes:
    content = start + "\0".join(texts).encode(errors="surrogatepass")
    return hashlib.blake2b(content, digest_size=_DIGEST_BYTES).digest()


def _distinguishing(history: Sequence[ChatMessage]) -> Iterator[str]:
    """What tells this history from others. An id of ours stands for all before it, so a run reads each turn once."""
    yield str(len(history))
    for message in reversed(history):
        yield message.role
        yield from _contents(message.parts)
        if any(_is_minted(call.id) for call in message.calls):
            return


def _is_minted(id: str) -> bool:
    digits = id.removeprefix(MINTED_ID_PREFIX)
    return digits != id and len(digits) == 2 * _DIGEST_BYTES and not digits.strip("0123456789abcdef")


def _contents(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Text | Reasoning | Summary):
            yield part.text
        elif isinstance(part, ToolCall):
            yield from (part.id, part.name, part.raw_arguments)
        elif isinstance(part, ToolResult):
            yield from _contents(part.parts)
        elif isinstance(part, Media):
            yield part.url or part.digest
        else:
            yield repr(part.data)
