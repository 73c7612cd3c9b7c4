"""The stored format: a message as plain JSON that loses nothing. Later releases must keep reading it.

Version 2 is version 1, the summary part, and a message's `citations`. Version 3 adds `document` and `pages` to those.
In all, an `origin` may have a `replica`. It is only a hint for routing, and a release that does not know it
passes over it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

from ..base import VendorData
from ..errors import InvalidRequestError, malformed
from ..json import Json, without
from ..media import File, Image, Media
from ..messages import ROLES, ChatMessage, Origin, build_message, check_parts
from ..parts import Opaque, Part, Reasoning, Summary, Text, ToolCall, ToolResult

if TYPE_CHECKING:
    from ..annotations import Citation

VERSION = 3
T = TypeVar("T")
_KINDS = {str: "a string", dict: "an object", list: "a list", bool: "true or false", int: "a whole number"}


def check_version(version: object, path: str) -> None:
    if type(version) is not int or version < 1:
        raise malformed(path, "a format version, such as 1", version)
    if version > VERSION:
        raise InvalidRequestError(
            f"{path} says format version {version}, and this llmbridge reads up to version {VERSION}",
            hint="Upgrade llmbridge to open this history.",
        )


def version_for(messages: Iterable[ChatMessage]) -> int:
    """The oldest that can hold them, so that older installations read what they can."""
    return max(map(_version_of, messages), default=1)


def _version_of(message: ChatMessage) -> int:
    if message.cited:
        return 3 if any(each.document is not None or each.pages for each in message.cited) else 2
    return 2 if Summary in map(type, message.parts) else 1


def to_versioned_record(message: ChatMessage) -> Json:
    """The record of a message that is kept outside a stored history."""
    return {"version": version_for([message]), **to_record(message)}


def to_record(message: ChatMessage, digests_over: int | None = None) -> Json:
    """An attachment of more bytes than `digests_over` has only their digest, which serves a key and cannot be read."""
    origin = message.origin
    return without(
        {
            "role": message.role,
            "name": message.name,
            "origin": origin and _origin_record(origin),
            "parts": [_part_record(part, digests_over) for part in message.parts],
            "citations": [_citation_record(each) for each in message.cited] if message.cited else None,
            "native": _native_record(message.native),
            "shape": message.shape,
            "paused": message.paused or None,
        }
    )


def _citation_record(cited: Citation) -> Json:
    return without(asdict(cited) | {"pages": cited.pages and list(cited.pages)})


def _origin_record(origin: Origin) -> Json:
    record: Json = {"provider": origin.provider, "protocol": origin.protocol, "model": origin.model}
    if origin.replica is not None:
        record["replica"] = origin.replica
    return record


def _part_record(part: Part, digests_over: int | None) -> Json:
    record: Json
    if isinstance(part, Text | Reasoning):
        record = {"type": "text" if isinstance(part, Text) else "reasoning", "text": part.text}
    elif isinstance(part, Media):
        record = {"type": "image" if isinstance(part, Image) else "file", "media_type": part.media_type}
        record |= {"filename": part.filename, "detail": part.detail}
        if digests_over is not None and part.size > digests_over:
            record["sha256"] = part.digest
        else:
            record |= {"url": part.url} if part.url else {"data": part.base64}
    elif isinstance(part, ToolCall):
        record = {"type": "tool_call", "id": part.id, "name": part.name}
        record |= {"arguments": part.raw_arguments, "error": part.error}
    elif isinstance(part, ToolResult):
        content = (
            part.content
            if isinstance(part.content, str)
            else [_part_record(each, digests_over) for each in part.content]
        )
        record = {"type": "tool_result", "call_id": part.call_id, "content": content, "is_error": part.is_error or None}
    elif isinstance(part, Summary):
        record = {"type": "summary", "text": part.text, "spares": part.spares}
    else:
        record = {"type": "opaque"}
    return without(record | {"native": _native_record(part.native)})


def _native_record(native: VendorData | None) -> Json | None:
    return without({"protocol": native.protocol, "issuer": native.issuer, "fields": native.fields}) if native else None


class _Fields:
    """Reads an object's fields, and names the place of one that is damaged."""

    def __init__(self, record: object, path: str) -> None:
        if not isinstance(record, dict):
            raise malformed(path, "an object", record)
        self._rest = dict(record)
        self.path = path

    def need(self, name: str, kind: type[T]) -> T:
        value = self._rest.pop(name, None)
        if not isinstance(value, kind):
            raise malformed(f"{self.path}.{name}", _KINDS[kind], value)
        return value

    def get(self, name: str, kind: type[T]) -> T | None:
        return self._rest.pop(name, None) if self._rest.get(name) is None else self.need(name, kind)

    def has(self, name: str, kind: type) -> bool:
        return isinstance(self._rest.get(name), kind)

    def inner(self, name: str) -> _Fields | None:
        record = self.get(name, dict)
        return None if record is None else _Fields(record, f"{self.path}.{name}")

    def parts(self, name: str) -> list[Part]:
        return [_read_part(_Fields(r, f"{self.path}.{name}[{i}]")) for i, r in enumerate(self.need(name, list))]

    def close(self) -> None:
        if self._rest:  # ignoring it would lose it at the next save
            raise InvalidRequestError(f"{self.path}.{next(iter(self._rest))} is not a field of the stored format")


def from_record(record: object, path: str) -> ChatMessage:
    fields = _Fields(record, path)
    role = fields.need("role", str)
    if role not in ROLES:
        raise malformed(f"{path}.role", "one of " + ", ".join(ROLES), role)
    parts = fields.parts("parts")
    try:
        check_parts(role, parts)
    except InvalidRequestError as error:
        raise InvalidRequestError(f"{path}: {error.message}") from None
    source = fields.inner("origin")
    origin = Origin(*(source.need(name, str) for name in ("provider", "protocol", "model"))) if source else None
    if source and origin:
        origin.replica = source.get("replica", int)
    shape: Any = fields.get("shape", str)
    paused = bool(fields.get("paused", bool))
    message = build_message(role, parts, fields.get("name", str), origin, _read_native(fields), shape, paused)
    if cited := fields.get("citations", list):
        message.cited = tuple(_read_citation(_Fields(each, f"{path}.citations[{i}]")) for i, each in enumerate(cited))
    fields.close()
    return message


def _read_citation(fields: _Fields) -> Citation:
    from ..annotations import Citation

    url, title, quote = (fields.get(name, str) for name in ("url", "title", "quote"))
    start, end, document = (fields.get(name, int) for name in ("start", "end", "document"))
    pages = fields.get("pages", list)
    if pages is not None and [type(page) for page in pages] != [int, int]:
        raise malformed(f"{fields.path}.pages", "the first and the last page", pages)
    cited = Citation(url, title, quote, start, end, document, (pages[0], pages[1]) if pages else None)
    fields.close()
    return cited


def _read_part(fields: _Fields) -> Part:
    kind, native = fields.need("type", str), _read_native(fields)
    part: Part
    if kind in ("text", "reasoning"):
        part = (Text if kind == "text" else Reasoning)(fields.need("text", str))
    elif kind in ("image", "file"):
        part = _read_media(Image if kind == "image" else File, fields)
    elif kind == "tool_call":
        part = ToolCall(fields.need("id", str), fields.need("name", str), fields.need("arguments", str))
        if error := fields.get("error", str):
            part.mark_broken(error)
    elif kind == "tool_result":
        content = fields.parts("content") if fields.has("content", list) else fields.need("content", str)
        part = ToolResult(fields.need("call_id", str), content, bool(fields.get("is_error", bool)))
    elif kind == "summary":
        part = Summary(fields.need("text", str), fields.need("spares", int))
    elif kind != "opaque":
        raise malformed(f"{fields.path}.type", "a part of the stored format", kind)
    elif native is None:
        raise malformed(f"{fields.path}.native", "an object", None)
    else:
        part = Opaque(native.protocol, native.fields)
    if native:
        part.native = native
    fields.close()
    return part


def _read_media(kind: type[Image | File], fields: _Fields) -> Image | File:
    media_type, filename, url = fields.get("media_type", str), fields.get("filename", str), fields.get("url", str)
    media = kind.from_base64("" if url else fields.need("data", str), media_type, filename)
    media.url, media.media_type, media.detail = url, media_type, fields.get("detail", str)
    return media


def _read_native(owner: _Fields) -> VendorData | None:
    fields = owner.inner("native")
    if fields is None:
        return None
    native = VendorData(fields.need("protocol", str), fields.need("fields", dict), fields.get("issuer", str))
    fields.close()
    return native
