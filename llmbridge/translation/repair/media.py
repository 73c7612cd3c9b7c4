"""Finds a place for images and files that the wire cannot carry where they are."""

from __future__ import annotations

import copy

from ...values.base import ANTHROPIC, CHAT, native_of
from ...values.media import File, Image, Media
from ...values.messages import ChatMessage, build_message, content_parts, with_content_parts
from ...values.parts import Opaque, Part, Text, ToolResult
from ..report import AdjustmentLog
from ..target import Target

_TEXT_TYPES = ("application/json", "application/xml", "application/yaml", "application/x-yaml", "application/x-sh")


def fit_media(history: list[ChatMessage], target: Target, report: AdjustmentLog, cites: bool) -> list[ChatMessage]:
    """With `cites`, a text file stays a document, since only a document can be cited."""
    repaired: list[ChatMessage] = []
    moved: list[ChatMessage] = []  # they wait until the last result of their turn
    for message in history:
        if moved and message.role != "tool":
            repaired += moved
            moved = []
        if not message.plain:
            message = _fit(message, target, report, moved, cites)
        repaired.append(message)
    return repaired + moved


def _fit(
    message: ChatMessage, target: Target, report: AdjustmentLog, moved: list[ChatMessage], cites: bool
) -> ChatMessage:
    is_result = message.role == "tool"
    written = content_parts(message)
    if not any(isinstance(part, Media | Opaque) for part in written):
        return message
    parts: list[Part] = []
    displaced: list[Part] = []
    for part in written:
        if isinstance(part, Image | File):
            part = _fit_attachment(part, message, target, report, cites)
        elif type(part) is Opaque and not target.adapter.takes_block(part, target.rules):
            part = unreadable_block(part, message, target, report)
        (displaced if is_result and not _fits_result(part, message.result, target) else parts).append(part)
    if target.adapter.files_need_text and not is_result and _has_bare_file(parts):
        report.add(
            "filler_added", message, f"{target.name} needs text beside a file, so {target.adapter.filler!r} is added"
        )
        parts.insert(0, Text(target.adapter.filler))
    if displaced:
        why = f"{target.name} takes no such attachment in this result; it follows the results"
        report.add("media_moved", message, why)
        parts.append(Text("[See the attachments in the next message.]"))
        moved.append(
            report.note_source(build_message("user", [Text("[Attached to a tool's result:]"), *displaced]), message)
        )
    return report.note_source(with_content_parts(message, parts), message)


def _has_bare_file(parts: list[Part]) -> bool:
    has_text = any(type(part) is Text and part.text.strip() for part in parts)
    return not has_text and any(type(part) is File for part in parts)


def unreadable_block(part: Opaque, message: ChatMessage, target: Target, report: AdjustmentLog) -> Text:
    """The note that takes a block's place."""
    kind = kind_of(part)
    report.add("part_replaced", message, f"{target.name} cannot read a {kind} block of {part.protocol}")
    return Text(f"[A {kind} block was here that this model cannot read.]")


def kind_of(part: Opaque) -> str:
    return str(part.data.get("type") or next(iter(part.data), "empty"))


def _fit_attachment(
    written: Image | File, message: ChatMessage, target: Target, report: AdjustmentLog, cites: bool
) -> Part:
    """The attachment as the target takes it, here or in a user turn after a result; or else text in its place."""
    adapter, rules = target.adapter, target.rules
    media = written.as_its_content()
    if media is not written:
        why = f"an attachment that is marked {written.media_type} holds {media.media_type}"
        report.add("media_type_corrected", message, why)
    part = adapter.as_provider_part(media if media.native else media.as_its_type(), target.provider, rules)
    if part.url and not target.provider.can_fetch(part.url, target.protocol):
        return file_stored_elsewhere(part, message, target, report)
    fits = adapter.accepts_media(part, message.role, rules)
    if (part.is_empty or not (fits and part.native)) and (_is_text(part) or media.holds_text):
        is_document = cites and not part.is_empty and message.role in ("user", "tool")
        return _as_document(part) if is_document else _inlined(part, message, report)
    if part.is_empty:
        report.add("part_replaced", message, f"the {_described(part)} has no bytes")
        return Text(f"[An attached {_described(part)} was here, and it is empty.]")
    if cites and type(part) is File and part.filename and not part.native:  # or its citations would have no title
        part = copy.copy(part)
        part.native = native_of(ANTHROPIC, {"title": part.filename})
    fits = fits or (message.role == "tool" and adapter.accepts_media(part, "user", rules))
    return part if fits and _is_read_by_model(part, target) else unreadable_media(part, message, target, report)


def _is_read_by_model(media: Media, target: Target) -> bool:
    if not isinstance(media, Image):  # on Chat, `file` is only one of the types of part that hold a file
        return target.protocol == CHAT or "file" not in target.rules.refused_parts
    if (types := target.rules.allowed.get("image_type")) is None:
        return True
    return media.media_type in types if media.media_type else bool(types)


def _fits_result(part: Part, result: ToolResult, target: Target) -> bool:
    adapter = target.adapter
    if type(part) is Text:
        return True
    if result.is_error and not adapter.has_blocks_in_errors:
        return False
    return (
        adapter.accepts_media(part, "tool", target.rules) if isinstance(part, Media) else adapter.has_blocks_in_results
    )


def _is_text(media: Media) -> bool:
    """Text files go as text: every wire takes that, and however the file was saved, the model reads the same."""
    kind = media.media_type or ""
    return media.url is None and (kind.startswith("text/") or kind in _TEXT_TYPES)


def _as_document(media: Media) -> File:
    document = media.as_plain_text()
    document.native = native_of(ANTHROPIC, {"title": media.filename} if media.filename else {})
    return document


def _inlined(media: Media, message: ChatMessage, report: AdjustmentLog) -> Text:
    name = media.filename or media.media_type
    report.add("file_inlined", message, f"the file {name} is sent as text")
    text = media.text.replace("\r\n", "\n")
    return Text(f"[Attached file: {name}]\n{text}")


def _described(media: Media) -> str:
    return f"{'image' if isinstance(media, Image) else 'file'} ({media.filename or media.url or media.media_type})"


def unreadable_media(media: Media, message: ChatMessage, target: Target, report: AdjustmentLog) -> Text:
    what = _described(media)
    report.add("part_replaced", message, f"{target.name} cannot take this {what} in a message of role {message.role}")
    return Text(f"[An attached {what} was here that this model cannot read.]")


def file_stored_elsewhere(part: Media | Opaque, message: ChatMessage, target: Target, report: AdjustmentLog) -> Text:
    """The note that takes its place, with neither its id nor its URI."""
    report.add("part_replaced", message, f"{target.name} cannot read a file that another provider stores")
    name = f" ({part.filename})" if isinstance(part, Media) and part.filename else ""
    return Text(f"[An attached file{name} was here that this model cannot read.]")
