"""Decides whose vendor data a target may see: its own, exactly, and never another's."""

from __future__ import annotations

from ...values.base import ANTHROPIC, CHAT, CONVERSE, RESPONSES, VendorData
from ...values.forms.blocks import holds_more_than_words, words_of
from ...values.json import Json
from ...values.media import File
from ...values.messages import ChatMessage, build_message
from ...values.parts import Opaque, Part, Reasoning, Text, ToolResult, with_native
from ..report import AdjustmentLog
from ..target import Target
from .media import kind_of, unreadable_block

# Items of Responses that hold what the caller said or stand for earlier turns, so the model loses something with them.
_CALLERS_ITEMS = (
    *("_call_output", "mcp_approval_response", "additional_tools", "configuration_update"),
    *("item_reference", "compaction"),
)


def hand_off(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    return [message if message.plain else _hand_off(message, target, report) for message in history]


def _hand_off(message: ChatMessage, target: Target, report: AdjustmentLog) -> ChatMessage:
    omitted: list[str] = []
    if message.origin is None and target.protocol != CHAT and _has_chat_fields(message):
        from .gateways import in_vendors_form

        protocol = ANTHROPIC if target.protocol == CONVERSE else target.protocol  # which Converse borrows from
        message = report.note_source(in_vendors_form(message, protocol, omitted), message)
    written = message.parts
    parts = _own_parts(written, message, target, report, omitted)
    native = _own_data(message.native, target, omitted)
    paused = message.paused and (message.origin is None or message.origin.protocol == target.protocol)
    if omitted or paused != message.paused or _differ(parts, written):
        own = build_message(message.role, parts, message.name, message.origin, native, message.shape, paused)
        message = report.note_source(own, message)
    replayable = target.adapter.replayable(message)
    if replayable is not message.parts and _differ(list(replayable), message.parts):
        omitted.append("reasoning or ids that would be refused")
        message = report.note_source(message.with_parts(replayable), message)
    if omitted:
        report.add("vendor_data_omitted", message, f"left out for {target.name}: {', '.join(dict.fromkeys(omitted))}")
    return message


def _has_chat_fields(message: ChatMessage) -> bool:
    natives = (message.native, *(part.native for part in message.parts))
    return any(native is not None and native.protocol == CHAT for native in natives)


def _differ(parts: list[Part], written: tuple[Part, ...]) -> bool:
    return list(map(id, parts)) != list(map(id, written))


def _own_parts(
    written: tuple[Part, ...], message: ChatMessage, target: Target, report: AdjustmentLog, omitted: list[str]
) -> list[Part]:
    parts: list[Part] = []
    for part in written:
        if words := _foreign_words(part, target):
            parts.append(Text(words))
            if type(part) is Opaque and not holds_more_than_words(part.data):
                omitted.append(f"all but the text of a {part.data['type']} block")
                continue
        if kept := _own_part(part, message, target, report, omitted):
            parts.append(kept)
    return parts


def _foreign_words(part: Part, target: Target) -> str:
    """Text that would be lost with the part's vendor data: a document's title, a search result, a summary."""
    native = part.native
    if native is None or native.protocol != ANTHROPIC or not isinstance(part, File | Opaque):
        return ""
    return "" if native.belongs_to(target.protocol, target.issuer) else words_of(native.fields)


def _own_part(
    part: Part, message: ChatMessage, target: Target, report: AdjustmentLog, omitted: list[str]
) -> Part | None:
    if type(part) is ToolResult and not isinstance(part.content, str):
        inner = _own_parts(part.content, message, target, report, omitted)
        part = part.with_content(inner) if _differ(inner, part.content) else part
    if type(part) is Opaque:
        return _own_block(part, message, target, report, omitted)
    if type(part) is Reasoning:
        native = _own_data(part.native, target, [], target.signer)
        is_block = part.native is not None and "type" in part.native.fields
        is_refused = (is_block and native is not part.native) or "reasoning" in target.rules.refused_parts
        if native is None or not native.fields or is_refused:
            omitted.append("reasoning")
            return None
        if native is not part.native:
            omitted.append("reasoning")
    elif part.native is None:
        return part
    else:
        native = _own_data(part.native, target, omitted)
        if native is None and type(part) is Text and not part.text:  # it was there to carry a signature
            return None
    return part if native is part.native else with_native(part, native)


def _own_block(
    part: Opaque, message: ChatMessage, target: Target, report: AdjustmentLog, omitted: list[str]
) -> Part | None:
    if part.native.belongs_to(target.protocol, target.issuer):
        return part
    if adopted := target.adapter.convert_block(part):
        return adopted
    kind = kind_of(part)
    is_the_callers = part.protocol == RESPONSES and message.origin is None and kind.endswith(_CALLERS_ITEMS)
    if message.role == "assistant" and not is_the_callers:
        omitted.append(f"a {kind} block")
        return None
    return unreadable_block(part, message, target, report)


def _own_data(
    native: VendorData | None, target: Target, omitted: list[str], issuer: str | None = None
) -> VendorData | None:
    if native is None:
        return None
    issuer = issuer or target.issuer
    if not native.belongs_to(target.protocol, issuer):
        return _borrowed_data(native, target, omitted, issuer)
    rules = target.rules
    if not rules.refuses_fields or all(map(rules.takes_field, native.fields)):
        return native
    taken: Json = {name: value for name, value in native.fields.items() if rules.takes_field(name)}
    omitted += [name for name in native.fields if name not in taken]
    return VendorData(native.protocol, taken, native.issuer)


def _borrowed_data(native: VendorData, target: Target, omitted: list[str], issuer: str) -> VendorData | None:
    """Anthropic's thinking and cache marks also hold on another wire that serves the same vendor's models."""
    taken = target.adapter.convert_fields(native.fields) if native.belongs_to(ANTHROPIC, issuer) else {}
    omitted += [name for name, value in native.fields.items() if name not in taken or taken[name] is not value]
    if not taken:
        return None
    return native if taken == native.fields else VendorData(native.protocol, taken, native.issuer)
