"""A file that a provider stores stays with it, and a citation goes back only with its document."""

from __future__ import annotations

from ...values.base import ANTHROPIC, native_of
from ...values.json import without
from ...values.media import Media
from ...values.messages import ChatMessage
from ...values.parts import Opaque, Part, Text, with_native
from ..report import AdjustmentLog
from ..target import Target
from .media import file_stored_elsewhere


def without_stored_files(
    history: list[ChatMessage], owner: Target, target: Target, report: AdjustmentLog
) -> list[ChatMessage]:
    """The history with a note for each file id or URI that the caller wrote, unless `target` is where `owner` is."""
    address = owner.endpoint.base_url
    if (owner.provider.vendor_name, address) == (target.provider.vendor_name, target.endpoint.base_url):
        return history

    def fitted(part: Part, message: ChatMessage) -> Part:
        if isinstance(part, Media | Opaque) and _is_stored(part, address):
            return file_stored_elsewhere(part, message, target, report)
        return part

    repaired = []
    for message in history:
        if not message.plain and message.role != "assistant":
            is_result = message.role == "tool"
            written = message.result.parts if is_result else message.parts
            parts = [fitted(part, message) for part in written]
            if any(new is not old for new, old in zip(parts, written, strict=True)):
                changed = message.with_parts([message.result.with_content(parts)] if is_result else parts)
                message = report.note_source(changed, message)
        repaired.append(message)
    return repaired


def _is_stored(part: Media | Opaque, address: str | None) -> bool:
    if isinstance(part, Media):
        return part.url is not None and part.url.startswith(f"{address}/") and "/files/" in part.url
    holders = (part.data, part.data.get("source"), part.data.get("file"))
    return any(isinstance(holder, dict) and holder.get("file_id") for holder in holders)


def without_stale_citations(history: list[ChatMessage], report: AdjustmentLog) -> list[ChatMessage]:
    """For a request whose text files go as text. Earlier replies may have counted them among the documents."""
    repaired = []
    for message in history:
        if any(map(_cites_a_document, message.parts)):
            report.add("vendor_data_omitted", message, "its citations count documents that are now sent as text")
            uncited = [_uncited(part) if _cites_a_document(part) else part for part in message.parts]
            message = report.note_source(message.with_parts(uncited), message)
        repaired.append(message)
    return repaired


def _cites_a_document(part: Part) -> bool:
    citations = part.native.fields.get("citations") if type(part) is Text and part.native else None
    return isinstance(citations, list) and any(
        isinstance(each, dict) and "document_index" in each for each in citations
    )


def _uncited(part: Part) -> Part:
    assert part.native is not None
    return with_native(part, native_of(ANTHROPIC, without(part.native.fields, "citations")))
