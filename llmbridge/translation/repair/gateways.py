"""Signatures and cache marks that a gateway wrote into a Chat dict, in the form of their vendor's own wire.

The fields are those of litellm 1.114.2, and `extra_content` of Gemini's Chat endpoint. The history keeps them as they
were written, since the gateway needs them back that way.
"""

from __future__ import annotations

from ...adapters.base import is_image_or_pdf
from ...values.base import ANTHROPIC, CHAT, GEMINI, RESPONSES, VendorData
from ...values.json import Json, at, objects, without
from ...values.media import Media
from ...values.messages import ChatMessage, build_message
from ...values.parts import Opaque, Part, Reasoning, Text, ToolCall, with_native

_EXTRAS = "provider_specific_fields"
_CALL_SIGNATURES = (
    (_EXTRAS, "thought_signature"),
    ("function", _EXTRAS, "thought_signature"),
    ("extra_content", "google", "thought_signature"),
)


def in_vendors_form(message: ChatMessage, protocol: str, omitted: list[str]) -> ChatMessage:
    """`omitted` gets the names of fields that make way."""
    fields, parts, native = _chat_fields(message), list(message.parts), message.native
    is_turn = message.role == "assistant"
    used: tuple[str, ...] = ()
    if protocol == GEMINI and is_turn:
        parts = _with_signatures(parts, fields)
        used = (_EXTRAS, "extra_content") if _turn_signatures(fields) else ()
    elif protocol == RESPONSES and is_turn:
        parts = _with_reasoning(parts, _dicts(fields.get("reasoning_items")), RESPONSES)
        used = ("reasoning_items",)
    elif protocol == ANTHROPIC:
        parts = _with_cache_marks(parts, fields.get("cache_control"), message.role, omitted)
        used = ("cache_control",)
        # litellm writes Gemini's thoughts as thinking blocks too, and Anthropic refuses their signatures.
        if is_turn and not _turn_signatures(fields) and not any(map(_call_signature, message.calls)):
            blocks = _dicts(fields.get("thinking_blocks") or at(fields, _EXTRAS, "thinking_blocks"))
            parts = _with_reasoning(parts, blocks, ANTHROPIC)
            used += ("thinking_blocks",)
    if fields:
        omitted += without(fields, *used)
        container = at(fields, _EXTRAS, "container", "id")
        native = VendorData(ANTHROPIC, {"container": container}) if container and protocol == ANTHROPIC else None
    return build_message(message.role, parts, message.name, None, native, message.shape, message.paused)


def _chat_fields(owner: ChatMessage | Part) -> Json:
    native = owner.native
    return native.fields if native is not None and native.protocol == CHAT and native.issuer is None else {}


def _dicts(listed: object) -> list[Json]:
    return [without(each) for each in objects(listed)]


def _with_reasoning(parts: list[Part], blocks: list[Json], protocol: str) -> list[Part]:
    """The signed blocks take the place of `reasoning_content`, which repeats their text."""
    if not blocks:
        return parts
    signed = [Reasoning("", VendorData(protocol, without(block, "cache_control"))) for block in blocks]
    return [*signed, *(part for part in parts if not (type(part) is Reasoning and _chat_fields(part)))]


def _with_cache_marks(parts: list[Part], last_mark: object, role: str, omitted: list[str]) -> list[Part]:
    """A mark on the message belongs on its last block."""
    marked: list[Part] = []
    for position, part in enumerate(parts, 1):
        fields = _chat_fields(part)
        mark = fields.get("cache_control") or (last_mark if position == len(parts) else None)
        if mark and _takes_mark(part, role):
            omitted += without(fields, "cache_control")
            own = part.native.fields if part.native and part.native.belongs_to(ANTHROPIC, None) else {}
            part = with_native(part, VendorData(ANTHROPIC, {"cache_control": mark, **own}))
        elif mark:
            omitted.append("cache_control")
        marked.append(part)
    return marked


def _takes_mark(part: Part, role: str) -> bool:
    if isinstance(part, Media):
        return role == "user" and is_image_or_pdf(part)
    return not isinstance(part, Reasoning | Opaque)


def _call_signature(call: ToolCall) -> str | None:
    found = (at(_chat_fields(call), *path) for path in _CALL_SIGNATURES)
    return next((each for each in found if each and isinstance(each, str)), None)


def _turn_signatures(fields: Json) -> list[str]:
    listed = at(fields, _EXTRAS, "thought_signatures")
    found = [*(listed if isinstance(listed, list) else ()), at(fields, "extra_content", "google", "thought_signature")]
    return [each for each in found if each and isinstance(each, str)]


def _with_signatures(parts: list[Part], fields: Json) -> list[Part]:
    """The turn's list repeats its calls' signatures. One that is left over is the first call's, or else the text's."""
    calls = [index for index, part in enumerate(parts) if type(part) is ToolCall]
    texts = [index for index, part in enumerate(parts) if type(part) is Text]
    signatures = {index: _call_signature(part) for index, part in enumerate(parts) if type(part) is ToolCall}
    taken = set(signatures.values())
    spare = [each for each in _turn_signatures(fields) if each not in taken]
    unsigned = [index for index in (*calls[:1], *texts[-1:]) if not signatures.get(index)]
    signatures.update(zip(unsigned, reversed(spare), strict=False))
    return [
        with_native(part, VendorData(GEMINI, {"thoughtSignature": signatures[index]}))
        if signatures.get(index)
        else part
        for index, part in enumerate(parts)
    ]
