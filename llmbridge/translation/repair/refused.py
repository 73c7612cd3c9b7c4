"""Leaves out what would spoil a history at one target.

That is an attachment or vendor state that its server has refused, a file that another provider stores, and a citation
that has lost its document.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...values.base import VendorData
from ...values.json import dumps, objects, without
from ...values.media import File, Media
from ...values.messages import ChatMessage, build_message, content_parts, with_content_parts
from ...values.parts import Opaque, Part, Reasoning, Text, with_native, without_citations
from ..report import AdjustmentLog
from ..target import Target
from .media import file_stored_elsewhere, kind_of, unreadable_media

# The vendor fields that a server checks against what it once sent.
_STATE_FIELDS = (
    *("id", "signature", "data", "encrypted_content", "thoughtSignature", "thought_signature", "citations"),
    *("extra_content", "provider_specific_fields", "thinking_blocks", "reasoning_details", "reasoning_items"),
)


def state_of(message: ChatMessage) -> list[str]:
    """The values of those fields in an assistant's turn."""
    if message.plain or message.role != "assistant":
        return []
    natives = [native for native in (message.native, *(part.native for part in message.parts)) if native]
    values = [native.fields[name] for native in natives for name in _STATE_FIELDS if native.fields.get(name)]
    values += [part.data for part in message.parts if type(part) is Opaque]
    return [value if isinstance(value, str) else dumps(value) for value in values]


def fingerprint(content: Media | ChatMessage) -> str:
    """Its key in this process. A string keeps its hash, so a large file is not read at every step."""
    return str(hash(content.url or content.base64) if isinstance(content, Media) else hash(tuple(state_of(content))))


def media_in(message: ChatMessage) -> list[Media]:
    return [part for part in content_parts(message) if isinstance(part, Media)]


def newest_question(history: Sequence[ChatMessage]) -> ChatMessage | None:
    return next((message for message in reversed(history) if message.role == "user"), None)


def holds_refused_binding(history: Iterable[ChatMessage], target: Target) -> bool:
    bound = {each for rule in target.rules.refused_content if rule.kind == "binding" for each in rule.fingerprints}
    return any(fingerprint(message) in bound for message in history if state_of(message))


def without_refused(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    # A rule needs all that the refused request held, since another conversation may share the harmless part of it.
    held = {fingerprint(part) for message in history for part in media_in(message)}
    held.update(fingerprint(message) for message in history if state_of(message))
    rules = [rule for rule in target.rules.refused_content if held.issuperset((*rule.fingerprints, *rule.beside))]
    states = {each for rule in rules if rule.kind == "state" for each in rule.fingerprints}
    attachments = {each for rule in rules if rule.kind == "attachment" for each in rule.fingerprints}
    question = newest_question(history)
    repaired = []
    for message in history:
        if states and state_of(message) and fingerprint(message) in states:
            message = _without_state(message, target, report)
        if attachments and not message.plain and message is not question:
            message = _without_attachments(message, attachments, target, report)
        repaired.append(message)
    return repaired


def _without_attachments(
    message: ChatMessage, fingerprints: set[str], target: Target, report: AdjustmentLog
) -> ChatMessage:
    refused = [part for part in media_in(message) if fingerprint(part) in fingerprints]
    if not refused:
        return message
    notes = {id(part): unreadable_media(part, message, target, report) for part in refused}
    parts = [notes.get(id(part), part) for part in content_parts(message)]
    return report.note_source(with_content_parts(message, parts), message)


def _without_state(turn: ChatMessage, target: Target, report: AdjustmentLog) -> ChatMessage:
    parts: list[Part] = []
    for part in turn.parts:
        if type(part) is Opaque:
            parts += [part] if "compaction" in kind_of(part) else []  # which stands for all the earlier turns
        elif type(part) is not Reasoning and not (type(part) is Text and not part.text):
            parts.append(with_native(part, _stateless(part.native)) if part.native else part)
    why = f"{target.name} refuses this turn's reasoning, signatures or item ids, so they are left out"
    report.add("vendor_data_omitted", turn, why)
    fitted = build_message(turn.role, parts, turn.name, turn.origin, _stateless(turn.native), turn.shape)
    return report.note_source(fitted, turn)


def _stateless(native: VendorData | None) -> VendorData | None:
    fields = native and without(native.fields, *_STATE_FIELDS, "status")
    return VendorData(native.protocol, fields, native.issuer) if native and fields else None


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
            written = content_parts(message)
            parts = [fitted(part, message) for part in written]
            if any(new is not old for new, old in zip(parts, written, strict=True)):
                message = report.note_source(with_content_parts(message, parts), message)
        repaired.append(message)
    return repaired


def names_stored_files(messages: list[ChatMessage], owner: Target) -> bool:
    parts = (part for each in messages for part in (each.result.parts if each.role == "tool" else each.parts))
    return any(isinstance(part, Media | Opaque) and _is_stored(part, owner.endpoint.base_url) for part in parts)


def _is_stored(part: Media | Opaque, address: str | None) -> bool:
    if isinstance(part, Media):
        return part.url is not None and part.url.startswith(f"{address}/") and "/files/" in part.url
    holders = (part.data, part.data.get("source"), part.data.get("file"))
    return any(isinstance(holder, dict) and holder.get("file_id") for holder in holders)


def without_stale_citations(
    history: list[ChatMessage], whole: list[ChatMessage], kept: list[ChatMessage], report: AdjustmentLog
) -> list[ChatMessage]:
    """A citation names its document by position, which is wrong once one is left out or goes as text.

    `kept` is what cuts and notes left of the `whole` history, before its text files became text. A history that the
    caller has cut shows it only by the positions and titles in its citations.
    """
    is_inlined = any(each.code == "file_inlined" for each in report.adjustments)
    has_lost_one = is_inlined or len(_document_titles(kept)) < len(_document_titles(whole))
    titles = [] if has_lost_one else _document_titles(history)
    repaired = []
    for message in history:
        if any(_is_stale(part, titles) for part in message.parts):
            report.add("vendor_data_omitted", message, "its citations count documents that are no longer sent as such")
            uncited = [without_citations(part) if _is_stale(part, titles) else part for part in message.parts]
            message = report.note_source(message.with_parts(uncited), message)
        repaired.append(message)
    return repaired


def _document_titles(history: list[ChatMessage]) -> list[object]:
    """One for each document, and None where it is not known."""
    parts = (part for message in history if not message.plain for part in content_parts(message))
    return [
        part.native.fields.get("title") if part.native else None
        for part in parts
        if isinstance(part, File) or (type(part) is Opaque and kind_of(part) in ("document", "web_fetch_tool_result"))
    ]


def _is_stale(part: Part, titles: list[object]) -> bool:
    """Whether it cites a position that holds no document, or one with another title."""
    for each in objects(part.native.fields.get("citations")) if type(part) is Text and part.native else ():
        index, title = each.get("document_index"), each.get("document_title")
        if type(index) is int and (not 0 <= index < len(titles) or (title and titles[index] not in (None, title))):
            return True
    return False
