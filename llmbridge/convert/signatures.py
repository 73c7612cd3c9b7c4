"""A turn's signatures, packed into a field that another wire passes back unread, and the way back from there."""

from __future__ import annotations

import base64
from itertools import pairwise

from ..adapters.fields import inner
from ..catalog.presets import PRESETS
from ..values.base import VendorData, native_of
from ..values.errors import InvalidRequestError
from ..values.forms.dicts import KEY
from ..values.forms.stored import check_version, from_record, to_versioned_record
from ..values.json import Json, dumps, loads, without
from ..values.messages import ChatMessage, build_message
from ..values.parts import Opaque, Part, Reasoning, Summary, Text, ToolCall, text_of, with_native

PACKED_PREFIX = "llmbridge:"
_OPAQUE_FIELDS = ("signature", "data", "encrypted_content")


def hidden_parts(turn: ChatMessage) -> list[Reasoning | Opaque]:
    return [part for part in turn.parts if isinstance(part, Reasoning | Opaque)]


def signed_data(turn: ChatMessage) -> list[object]:
    """What a vendor insists on seeing again, and a summary. It is empty for a turn that needs no packing."""
    hidden = [part.native for part in hidden_parts(turn) if part.native]
    on_calls = [without(call.native.fields, "id", "status") for call in turn.calls if call.native]
    return [*summaries(turn), *hidden, *filter(None, on_calls)]


def summaries(turn: ChatMessage) -> list[Summary]:
    return [part for part in turn.parts[:1] if type(part) is Summary]


def needs_packing(turn: ChatMessage, protocol: str) -> bool:
    """Whether a turn of this very wire needs one. Reasoning that comes back bare is taken for its own vendor's."""
    signers = {part.native.issuer for part in turn.parts if type(part) is Reasoning and part.native}
    return bool(signers - {PRESETS[protocol].issuer_for("")} or summaries(turn))


def pack_turn(turn: ChatMessage) -> str:
    record = dumps(to_versioned_record(turn))
    return PACKED_PREFIX + base64.b64encode(record.encode()).decode()


def unpack_turn(turn: ChatMessage, path: str) -> ChatMessage:
    """The turn with what was packed into it, in place of the blocks that carried that."""
    carriers = [part.native.fields for part in turn.parts if isinstance(part, Reasoning | Text) and part.native]
    carriers += [inner(fields, "content") for fields in carriers]  # where a text of Responses has its own fields
    values = [fields.get(name) for fields in carriers for name in (*_OPAQUE_FIELDS, KEY)]
    packed_turns = [value for value in values if isinstance(value, str) and value.startswith(PACKED_PREFIX)]
    if not packed_turns:
        return turn
    bare = turn.with_parts(map(_without_packed_turn, turn.parts))
    return restored(bare, _joined([read_packed(packed, path) for packed in packed_turns]))


def _without_packed_turn(part: Part) -> Part:
    if type(part) is not Text or part.native is None:
        return part
    fields = without(part.native.fields, KEY)
    if KEY in inner(fields, "content"):
        fields = without(fields | {"content": without(fields["content"], KEY) or None})
    return part if fields == part.native.fields else Text(part.text, native_of(part.native.protocol, fields))


def _joined(states: list[ChatMessage]) -> ChatMessage:
    """A stream packs a reply again as it grows. Replies that follow one another are read as one turn."""
    replies = [state for state, later in pairwise(states) if not _grows_into(state, later)]
    if not replies:
        return states[-1]
    parts = [part for reply in (*replies, states[-1]) for part in reply.parts if type(part) is not Summary]
    return replies[0].with_parts([*summaries(replies[0]), *parts])


def _grows_into(state: ChatMessage, later: ChatMessage) -> bool:
    signed = signed_data(later)
    return all(data in signed for data in signed_data(state))


def read_packed(packed: str, path: str) -> ChatMessage:
    try:
        record: Json = dict(loads(base64.b64decode(packed.removeprefix(PACKED_PREFIX))))
    except (TypeError, ValueError):
        raise InvalidRequestError(
            f"{path} holds a signature from llmbridge that is cut or damaged",
            hint="Pass the reasoning back as it came, or leave it out.",
        ) from None
    check_version(record.get("version"), f"{path}.signature")
    return from_record(without(record, "version"), f"{path}.signature")


def restored(written: ChatMessage, stored: ChatMessage) -> ChatMessage:
    """What the caller sent back, with the reasoning and signatures of the turn as it was stored. Edits stay.

    `stored` may be only the start of the turn, as a stream had it at the time.
    """
    hidden = hidden_parts(stored)
    known = {_identity(part) for part in hidden if type(part) is Opaque}
    visible = [part for part in written.parts if not isinstance(part, Reasoning | Summary)]
    shown: list[Part] = [part for part in visible if _identity(part) not in known]
    if not _is_edited(written, shown, stored):
        return stored
    parts = [*(summaries(stored) or summaries(written)), *hidden, *(_signed(part, stored) for part in shown)]
    return build_message("assistant", parts, written.name, None, written.native or stored.native)


def _identity(part: Part) -> object:
    """Tells a vendor's blocks apart, even if a framework has added fields to them."""
    if type(part) is not Opaque:
        return None
    return str([part.data.get(name) for name in ("type", "id", "tool_use_id")])


def _is_edited(written: ChatMessage, shown: list[Part], stored: ChatMessage) -> bool:
    natives = [native for native in (written.native, *(part.native for part in shown)) if native]
    return (
        written.calls != stored.calls
        or text_of(shown).strip() != text_of(stored.parts).strip()
        or written.name is not None
        or any(type(part) not in (Text, ToolCall) and part not in stored.parts for part in shown)
        or any("cache_control" in native.fields for native in natives)
    )


def _signed(part: Part, stored: ChatMessage) -> Part:
    """The part with the vendor data of its stored counterpart, if it has one."""
    native = next((each.native for each in stored.parts if _is_counterpart(part, each)), None)
    if native is None:
        return part
    if part.native is not None and part.native.belongs_to(native.protocol, native.issuer):
        native = VendorData(native.protocol, part.native.fields | native.fields, native.issuer)
    return with_native(part, native)


def _is_counterpart(written: Part, stored: Part) -> bool:
    if type(written) is ToolCall and type(stored) is ToolCall:
        return (written.id, written.name) == (stored.id, stored.name)
    return type(written) is Text and type(stored) is Text and bool(stored.text) and written.text.startswith(stored.text)
