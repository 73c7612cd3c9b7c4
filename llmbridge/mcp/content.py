"""An MCP tool's result, as text and parts."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from mcp import types

from ..values.errors import LlmError, ToolError
from ..values.json import MAX_DEPTH, TOO_MANY_VALUES, dumps, has_too_many_values, loads
from ..values.media import File, Media
from ..values.parts import Text

MAX_BYTES = 64 << 20
TOO_LARGE = f"its answer is over the limit of {MAX_BYTES >> 20} MiB"
TOO_DEEP = f"its answer is nested too deeply, past the limit of {MAX_DEPTH - 1} levels"
TOO_MANY = f"its answer {TOO_MANY_VALUES}"
NOT_JSON_RPC = "its answer is not valid JSON-RPC"
ANSWER_LOST = -39001  # the code of the JSON-RPC error that a transport puts in the place of an answer
_WRAPPERS = ("result", "content")  # servers put a value that is no object under one of these


def answer_of(result: types.CallToolResult) -> str | list[Text | Media]:
    """Raises ToolError for a failure, which can hold only text, and OverflowError for a result that is too large."""
    parts = [part for block in result.content for part in _readable_parts(block)]
    structured = result.structured_content
    if structured is not None and not (parts and _is_repeated(structured, result.content)):
        parts.append(Text(dumps(structured)))
    if sum(map(_size, parts)) > MAX_BYTES:
        raise OverflowError(TOO_LARGE)
    if not result.is_error and any(isinstance(part, Media) for part in parts):
        return parts
    text = "\n".join(part.text if isinstance(part, Text) else f"[{part.media_type}, left out]" for part in parts)
    if result.is_error:
        raise ToolError(text)
    return text


def _is_repeated(structured: Any, blocks: list[types.ContentBlock]) -> bool:
    """Whether the blocks already say all that the structured content does."""
    holders = [getattr(block, "resource", block) for block in blocks]
    texts = [holder.text for holder in holders if hasattr(holder, "text")]
    values = [_json_in(text) for text in texts]
    if structured == {} or structured in values:
        return True
    if not (isinstance(structured, dict) and len(structured) == 1 and next(iter(structured)) in _WRAPPERS):
        return False
    [inner] = structured.values()
    if inner in texts or inner in values:
        return True
    if not isinstance(inner, list):
        return False
    if len(inner) == len(texts) and all(item in forms for item, *forms in zip(inner, texts, values, strict=True)):
        return True
    return inner == [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]


def _json_in(text: str) -> Any:
    """The value that the text is, or else the object that follows its first words, or else the text."""
    if has_too_many_values(text):
        return text
    with suppress(ValueError):
        return loads(text)
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    return text


def _size(part: Text | Media) -> int:
    return len(part.text if isinstance(part, Text) else part.data or b"")


def _readable_parts(block: types.ContentBlock) -> list[Text | Media]:
    try:
        parts = _parts(block)
        sum(map(_size, parts))  # base64 is decoded at first use
        return parts
    except LlmError as error:  # the tool has done its work, and the other blocks still tell of it
        return [Text(f"[{block.type}, left out: {error.message}]")]


def _parts(block: types.ContentBlock) -> list[Text | Media]:
    if isinstance(block, types.TextContent):
        return [Text(block.text)]
    if isinstance(block, types.ImageContent | types.AudioContent):
        return [File.from_base64(block.data, block.mime_type).as_its_type()]
    if isinstance(block, types.ResourceLink):  # only the server can open it, so it is no URL for the provider
        about = ": ".join(filter(None, (block.name, block.description)))
        return [Text(f"Resource {block.uri} ({about})")]
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return [Text(f"Resource {resource.uri}:\n{resource.text}")]
    filename = str(resource.uri).rpartition("/")[2] or None
    attached = File.from_base64(resource.blob, resource.mime_type, filename)
    return [Text(f"Resource {resource.uri}:"), attached.as_its_type()]
