"""Cache points, which are blocks of their own after the prefix that they mark."""

from __future__ import annotations

from ...values.jsontext import Json
from ...values.parts import Part, ToolResult

_MAX_POINTS = 4


def mark_of(part: Part) -> Json | None:
    """The part's `cache_control`. A result's content can hold no point, so a mark there counts as the result's."""
    for each in (part, *part.parts) if type(part) is ToolResult else (part,):
        if each.native is not None and isinstance(mark := each.native.fields.get("cache_control"), dict):
            return mark
    return None


def add_point(blocks: list[Json], lifetime: object = None) -> None:
    """As late as it is taken, which is never first, nor after reasoning, a video or a document that is not a PDF."""
    end = len(blocks)
    while end and _refuses_point(blocks[end - 1]):
        end -= 1
    if end and "cachePoint" not in blocks[end - 1]:
        blocks.insert(
            end, {"cachePoint": {"type": "default", "ttl": "1h"} if lifetime == "1h" else {"type": "default"}}
        )


def _refuses_point(block: Json) -> bool:
    document = block.get("document")
    is_other_document = isinstance(document, dict) and document.get("format") != "pdf"
    return is_other_document or "video" in block or "reasoningContent" in block


def add_automatic_points(tools: list[Json], system: list[Json], turns: list[Json]) -> None:
    """One after the last turn. Unless the caller placed any, one more follows each part that other calls may share."""
    contents = [turn["content"] for turn in turns]
    placed = sum("cachePoint" in block for blocks in (tools, system, *contents) for block in blocks)
    last = contents[-1]
    if not placed:
        add_point(tools)
        add_point(system)
        if last and "toolResult" not in last[-1]:
            final = last.pop()
            add_point(last if last or len(contents) == 1 else contents[-2])
            last.append(final)
    if placed < _MAX_POINTS:
        add_point(last)
