"""Content blocks of either format, read as parts or as their text."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ..base import ANTHROPIC, CHAT, RESPONSES, SHARED, VendorData, native_of
from ..errors import InvalidRequestError, malformed
from ..json import Json, dumps, without
from ..media import File, Image
from ..parts import Opaque, Part, Reasoning, Text, ToolCall, ToolResult

T = TypeVar("T")

_CHAT_BLOCKS = {"image_url", "input_audio", "file", "refusal", "document_url", "video_url"}
_ANTHROPIC_BLOCKS = {
    *("image", "document", "thinking", "redacted_thinking", "search_result", "container_upload"),
    *("compaction", "tool_reference", "tool_addition", "tool_removal", "mcp_tool_listing", "fallback"),
}
# The official SDKs add these to what the server sent.
_SDK_FIELDS = {"parsed", "parsed_arguments", "parsed_output"}


def within(path: str, error: InvalidRequestError) -> InvalidRequestError:
    return InvalidRequestError(f"{path}.{error.message}", hint=error.hint)


def as_dict(value: Any) -> Json | None:
    """A mapping or an SDK's object as a dict, or None for anything else."""
    if isinstance(value, Mapping):
        return value if type(value) is dict else dict(value)
    if isinstance(value, type) or not hasattr(value, "model_dump"):
        return None
    excluded = {**dict.fromkeys(_SDK_FIELDS, True), "tool_calls": {"__all__": {"function": _SDK_FIELDS}}}
    if isinstance(getattr(value, "content", None), list):
        excluded["content"] = {"__all__": _SDK_FIELDS}
    dumped: Json = value.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=excluded, warnings=False)
    return dumped


def need(fields: Json, name: str, kind: type[T], within: str = "") -> T:
    value = fields.get(name)
    if not isinstance(value, kind):
        raise malformed(within + name, "a string" if kind is str else f"a {kind.__name__}", value)
    return value


def wire_of_block(block: Json) -> str:
    """The format that a block gives away, or SHARED."""
    kind = str(block.get("type"))
    if kind == "input_audio" and kind not in block:
        return RESPONSES
    if kind in _CHAT_BLOCKS or "prompt_cache_breakpoint" in block or isinstance(block.get("thinking"), list):
        return CHAT
    if kind in _ANTHROPIC_BLOCKS or kind.endswith(("tool_use", "tool_result")) or "citations" in block:
        return ANTHROPIC
    return SHARED


def read_content(content: object, wire: str | None = None) -> tuple[list[Part], str]:
    """The parts of a `content`, and its format: `wire` if that is known, or else what the blocks give away."""
    if content is None:
        return [], wire or SHARED
    if isinstance(content, str):
        return [Text(content)], wire or SHARED
    if isinstance(content, Part | Mapping):
        content = [content]
    if not isinstance(content, Sequence) or isinstance(content, bytes):
        raise malformed("content", "a string or a list of parts", content)
    items = [item if type(item) is dict or isinstance(item, str | Part) else as_dict(item) for item in content]
    if wire is None:
        wires = (wire_of_block(item) for item in items if isinstance(item, dict))
        wire = next((each for each in wires if each != SHARED), SHARED)
    parts: list[Part] = []
    for index, item in enumerate(items):
        if isinstance(item, dict):
            try:
                parts.append(_READERS.get(need(item, "type", str), _opaque)(item, wire))
            except InvalidRequestError as error:
                raise within(f"content[{index}]", error) from None
        elif item is None:
            raise malformed(f"content[{index}]", "a string, a part or a dict", content[index])
        else:
            parts.append(Text(item) if isinstance(item, str) else item)
    return parts, wire


def _opaque(block: Json, wire: str) -> Part:
    own = RESPONSES if block["type"] in ("input_video", "input_video_reference") else wire_of_block(block)
    return Opaque(wire if own == SHARED else own, block)


def _text(block: Json, wire: str) -> Part:
    text = need(block, "text", str)
    if len(block) == 2:
        return Text(text)
    rest = {key: value for key, value in without(block, "type", "text").items() if value != []}
    # Gateways take Anthropic's cache marks in Chat messages.
    return Text(text, native_of(SHARED if wire == CHAT and rest.keys() == {"cache_control"} else wire, rest))


def _refusal(block: Json, wire: str) -> Part:
    return Text(need(block, "refusal", str), VendorData(CHAT, without(block, "refusal")))


def _thinking(block: Json, wire: str) -> Part:
    thinking = block.get("thinking") or ""
    if isinstance(thinking, list):  # Mistral's
        return Reasoning(
            "".join(str(each.get("text", "")) for each in thinking if isinstance(each, dict)), VendorData(CHAT, block)
        )
    if not isinstance(thinking, str):
        raise malformed("thinking", "a string", thinking)
    return Reasoning(thinking, VendorData(ANTHROPIC, block))


def _tool_use(block: Json, wire: str) -> Part:
    id, name, arguments = block.get("id") or "", need(block, "name", str), block.get("input")
    if not isinstance(id, str):
        raise malformed("id", "a string", id)
    if isinstance(arguments, dict):
        call = ToolCall.from_object(id, name, arguments)
    else:
        call = ToolCall(id, name, arguments if arguments is None or isinstance(arguments, str) else dumps(arguments))
    if len(block) > 4:
        call.native = native_of(ANTHROPIC, without(block, "type", "id", "name", "input"))
    return call


def _tool_result(block: Json, wire: str) -> Part:
    content = block.get("content") or ""
    content = content if isinstance(content, str) else read_content(content, ANTHROPIC)[0]
    has_failed = bool(block.get("is_error")) or block.get("status") == "failed"
    result = ToolResult(need(block, "tool_use_id", str), content, has_failed)
    result.native = native_of(ANTHROPIC, without(block, "type", "tool_use_id", "content", "is_error"))
    return result


def _anthropic_media(block: Json, wire: str) -> Part:
    kind = Image if block["type"] == "image" else File
    source = need(block, "source", dict)
    rest, form = without(block, "type", "source"), source.get("type")
    media: Image | File
    if form == "base64":
        media = kind.from_base64(need(source, "data", str, "source."), need(source, "media_type", str, "source."))
    elif form == "url":
        media = kind(url=need(source, "url", str, "source."), media_type=None if kind is Image else "application/pdf")
    elif form == "text":
        media = File(need(source, "data", str, "source.").encode(errors="replace"), media_type="text/plain")
    else:
        return Opaque(ANTHROPIC, block)
    media.native = VendorData(ANTHROPIC, rest)
    return media


def _chat_native(block: Json, *taken: str) -> VendorData:
    """What is left of `{"type": kind, kind: {...}}` once the `taken` inner fields are read."""
    kind = block["type"]
    inner = without(block[kind], *taken) if isinstance(block[kind], dict) else None
    return VendorData(CHAT, without({**block, kind: inner or None}, "type"))


def _chat_url(block: Json) -> str:
    kind = block["type"]
    source = block.get(kind)
    return source if isinstance(source, str) else need(need(block, kind, dict), "url", str, f"{kind}.")


def _image_url(block: Json, wire: str) -> Part:
    image = Image(url=_chat_url(block))
    image.native = _chat_native(block, "url", "detail")
    image.detail = block["image_url"].get("detail") if isinstance(block["image_url"], dict) else None
    return image


def _file_url(block: Json, wire: str) -> Part:
    file = File(url=_chat_url(block))
    file.native = VendorData(CHAT, {"type": block["type"], **_chat_native(block, "url").fields})
    return file


def _input_audio(block: Json, wire: str) -> Part:
    if "input_audio" not in block and ("audio_url" in block or "file_id" in block):
        return _input_media(block, wire)
    audio = need(block, "input_audio", dict)
    data, form = need(audio, "data", str, "input_audio."), need(audio, "format", str, "input_audio.")
    file = File.from_base64(data, f"audio/{form}")
    file.native = _chat_native(block, "data", "format")
    return file


def _file(block: Json, wire: str) -> Part:
    source = block.get("file")
    if not isinstance(source, dict) or not isinstance(data := source.get("file_data"), str):
        return Opaque(CHAT, block)  # a file that the vendor stores
    file = _file_of(data, source.get("filename"))
    file.native = _chat_native(block, "file_data", "filename")
    return file


def _file_of(data: str, name: str | None) -> File:
    """`data` is a URL, or bare base64."""
    return File(url=data, filename=name) if ":" in data[:10] else File.from_base64(data, None, name)


def _input_text(block: Json, wire: str) -> Part:
    return Text(need(block, "text", str), native_of(RESPONSES, without(block, "type", "text")))


def _input_media(block: Json, wire: str) -> Part:
    """An image, a file or audio of Responses."""
    media: Image | File
    taken: tuple[str, ...] = ("type", "filename", "file_url", "file_data")
    if isinstance(url := block.get("image_url"), str):
        media, taken = Image(url=url), ("type", "image_url", "detail")
        media.detail = block.get("detail")
    elif isinstance(url := block.get("audio_url"), str):
        media, taken = File(url=url), ("audio_url",)
    elif isinstance(url := block.get("file_url"), str):
        media = File(url=url, filename=block.get("filename"))
    elif isinstance(data := block.get("file_data"), str):
        media = _file_of(data, block.get("filename"))
    else:
        return Opaque(RESPONSES, block)  # a file that the vendor stores
    media.native = native_of(RESPONSES, without(block, *taken))
    return media


_READERS: dict[str, Callable[[Json, str], Part]] = {
    "text": _text,
    "refusal": _refusal,
    "thinking": _thinking,
    "redacted_thinking": _thinking,
    "tool_use": _tool_use,
    "tool_result": _tool_result,
    "image": _anthropic_media,
    "document": _anthropic_media,
    "image_url": _image_url,
    "document_url": _file_url,
    "video_url": _file_url,
    "input_audio": _input_audio,
    "file": _file,
    "input_text": _input_text,
    "input_image": _input_media,
    "input_file": _input_media,
}


def is_content_type(kind: str) -> bool:
    """Whether a block of this type belongs in a turn's content, and cannot stand for a turn."""
    return kind in _READERS or kind == "output_text"


def words_of(block: Json) -> str:
    """What the model reads in an Anthropic block besides its media, for a wire that has no such block."""
    if block.get("type") not in (None, "text", "document", "search_result", "compaction"):
        return ""
    source = block.get("source")
    content = (source if isinstance(source, dict) else block).get("content")
    inner = [words_of(each) for each in content if isinstance(each, dict)] if isinstance(content, list) else [content]
    pieces = (block.get("title"), block.get("context"), source, block.get("text"), *inner)
    return "\n".join(piece for piece in pieces if piece and isinstance(piece, str))


def holds_more_than_words(block: Json) -> bool:
    source = block.get("source")
    if not isinstance(source, dict):
        return False
    content = source.get("content")  # none for a file that the vendor stores
    return not isinstance(content, str) and not (isinstance(content, list) and all(map(_is_text_block, content)))


def _is_text_block(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "text"
