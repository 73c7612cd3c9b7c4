"""Claude's cache marks, on Anthropic's wire and in the Chat bodies of gateways."""

from __future__ import annotations

from collections.abc import Iterator

from ..values.json import Json
from ..values.messages import SYSTEM_ROLES

_MAX_MARKS = 4
_RESULTS = ("tool", "tool_result")
_UNMARKABLE = ("thinking", "redacted_thinking")


def takes_automatic_mark(body: Json) -> bool:
    """The automatic mark is one of four at most, and is refused on a last block that has a mark of another lifetime."""
    marks = _marks_in(body)
    if not marks:
        return True
    return marks < _MAX_MARKS and not any(block.get("cache_control") for block in _last_blocks(body["messages"]))


def with_shared_marks(body: Json) -> Json:
    """The body with its automatic mark repeated after each part that other calls may share.

    An entry is written only at a mark, and the automatic one follows the question, which the next call changes.
    A caller who placed marks has chosen where the prefixes end.
    """
    if type(body.get("messages")) is not list or _marks_in(body):
        return body
    mark, turns = body["cache_control"], list(body["messages"])
    body = body | {"messages": turns}
    for name in ("tools", "system"):
        if marked := _with_last_marked(_as_blocks(body.get(name)), mark):
            body[name] = marked
    system_count = next((index for index, turn in enumerate(turns) if turn.get("role") not in SYSTEM_ROLES), 0)
    if system_count:  # as in Chat
        _mark_turn(turns, system_count - 1, mark)
    if turns and not any(block.get("type", block.get("role")) in _RESULTS for block in _last_blocks(turns)):
        is_marked = _mark_turn(turns, len(turns) - 1, mark, skipped=1)
        if not is_marked and len(turns) - 1 > system_count:
            _mark_turn(turns, len(turns) - 2, mark)
    return body


def with_last_block_marked(turns: list[Json], mark: Json) -> list[Json]:
    """The turns with the automatic mark written out, since a cloud refuses that for older models."""
    for position in reversed(range(len(turns))):
        content = turns[position]["content"]
        blocks = list(_as_blocks(content) or content)
        if markable := [index for index, block in enumerate(blocks) if block.get("type") not in _UNMARKABLE]:
            blocks[markable[-1]] = {"cache_control": mark, **blocks[markable[-1]]}
            return [*turns[:position], turns[position] | {"content": blocks}, *turns[position + 1 :]]
    return turns


def _mark_turn(turns: list[Json], index: int, mark: Json, skipped: int = 0) -> bool:
    """Mark a copy of the turn, before its last `skipped` blocks. Says whether it had a block to mark."""
    blocks = _as_blocks(turns[index].get("content"))
    end = len(blocks) - skipped
    if marked := _with_last_marked(blocks[:end], mark):
        turns[index] = turns[index] | {"content": marked + blocks[end:]}
    return bool(marked)


def _as_blocks(content: object) -> list[Json]:
    if type(content) is str:
        return [{"type": "text", "text": content}]
    return content if type(content) is list else []


def _with_last_marked(blocks: list[Json], mark: Json) -> list[Json] | None:
    """A copy, since a block may be the caller's own. None if no block takes a mark."""
    for index in reversed(range(len(blocks))):
        if type(block := blocks[index]) is not dict or block.get("defer_loading"):
            continue
        if block.get("type") not in _UNMARKABLE and block.get("text") != "":
            return [*blocks[:index], block | {"cache_control": mark}, *blocks[index + 1 :]]
    return None


def _marks_in(body: Json) -> int:
    return sum(map(_count, (body.get("system"), body.get("tools"), body["messages"])))


def _count(blocks: object) -> int:
    if type(blocks) is not list:
        return 0
    return sum(
        bool(block.get("cache_control")) + _count(block.get("content")) for block in blocks if type(block) is dict
    )


def _last_blocks(blocks: object) -> Iterator[Json]:
    """The last of the list, the last of its content, and so on inward."""
    while type(blocks) is list and blocks and type(last := blocks[-1]) is dict:
        yield last
        blocks = last.get("content")
