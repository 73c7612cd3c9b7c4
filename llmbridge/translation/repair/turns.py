"""Repairs of whole turns: which role may come where, and blank text and empty turns that a target refuses."""

from __future__ import annotations

from itertools import groupby
from operator import attrgetter

from ...adapters.base import split_system
from ...values.base import CHAT
from ...values.messages import SYSTEM_ROLES, ChatMessage, build_message
from ...values.parts import Opaque, Part, Text, ToolResult
from ..report import AdjustmentLog
from ..target import Target

_POSITION_MODES = frozenset(("before_reply", "leading", "single", "none"))
_OPENING = "Hello."
_GO_ON = "Continue from exactly where your last message stopped."

_EMPTY_TURN = "(empty)"


def fit_system_messages(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    """A later system message stays in place: lifting it would change the prefix that caches and thinking rest on."""
    modes = target.rules.system
    if modes.isdisjoint(_POSITION_MODES):
        return history
    system, rest = ([], list(history)) if "none" in modes else split_system(history)
    if "single" in modes and len(system) > 1:
        system = [report.note_source(_merged(system), system[0])]
    has_no_role = "leading" in modes or "single" in modes or "none" in modes
    end = 0
    for start in [index for index, message in enumerate(rest) if message.role in SYSTEM_ROLES]:
        if start < end:
            continue
        end = next((index for index in range(start, len(rest)) if rest[index].role not in SYSTEM_ROLES), len(rest))
        is_before_a_reply = end == len(rest) or rest[end].role == "assistant"
        if has_no_role or rest[start - 1].role == "assistant" or not is_before_a_reply:
            rest[start:end] = [_as_user_text(message, target, report) for message in rest[start:end]]
    return system + rest


def _merged(system: list[ChatMessage]) -> ChatMessage:
    parts = [part for message in system for part in message.parts]
    if any(part.native for part in parts):  # such as a cache mark, which needs its own block
        return build_message("system", parts)
    return build_message("system", [Text("\n\n".join(message.content or "" for message in system))])


def _as_user_text(message: ChatMessage, target: Target, report: AdjustmentLog) -> ChatMessage:
    report.add("system_as_user", message, f"{target.name} takes no system message here; it goes as user text")
    parts = [Text(f"<system>\n{p.text}\n</system>", p.native) if type(p) is Text else p for p in message.parts]
    return report.note_source(build_message("user", parts), message)


def fit_turns(
    history: list[ChatMessage], target: Target, report: AdjustmentLog, allows_prefill: bool
) -> list[ChatMessage]:
    history = _fit_opening(history, target, report)
    shapes = target.rules.history
    if "assistant_after_results" in shapes:
        history = _acknowledge_results(history, target, report)
    if "alternating" in shapes:
        history = _alternate(history, target, report)
    if allows_prefill and not target.adapter.trims_prefill:
        return history
    # A turn that a reply follows directly was once the last, and is sent as it was then.
    prefills = [
        position - 1
        for position, message in enumerate(history)
        if message.origin is not None and position and history[position - 1].role == "assistant"
    ]
    if history[-1].role == "assistant":
        prefills.append(len(history) - 1)
    history = list(history) if prefills else history
    for position in reversed(prefills):
        history[position : position + 1] = _fit_prefill(history[position], history[-1], target, report, allows_prefill)
    return history


def _filler(role: str, text: str, beside: ChatMessage | str, why: str, report: AdjustmentLog) -> ChatMessage:
    report.add("filler_added", beside, f"{why}, so the {role} turn {text!r} is added")
    return build_message(role, [Text(text)])


def _fit_opening(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    shapes = target.rules.history
    needs_user = "user_first" in shapes
    if history and (history[0].role == "user" or not (needs_user or "no_call_first" in shapes)):
        return history
    system, rest = split_system(history)
    if rest and _is_signed_compaction(rest[0]):
        return history
    has_call_first = next((bool(m.calls) for m in rest if m.calls or m.role != "assistant"), False)
    if rest and (rest[0].role != "assistant" or not (needs_user or has_call_first)):
        return history
    why = f"{target.name} needs a user turn first"
    return [*system, _filler("user", _OPENING, rest[0] if rest else "messages", why, report), *rest]


def _is_signed_compaction(turn: ChatMessage) -> bool:
    """Anthropic's summary of the earlier turns, which it takes only at the very start."""
    block = turn.parts[0].data if turn.parts and type(turn.parts[0]) is Opaque else {}
    return block.get("type") == "compaction" and bool(block.get("signature"))


def _acknowledge_results(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    repaired: list[ChatMessage] = []
    for message in history:
        if repaired and repaired[-1].role == "tool" and message.role not in ("tool", "assistant"):
            why = f"{target.name} takes only the assistant after a result"
            repaired.append(_filler("assistant", target.adapter.filler, message, why, report))
        repaired.append(message)
    return repaired


def _alternate(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    repaired: list[ChatMessage] = []
    for role, group in groupby(history, attrgetter("role")):
        turns = list(group)
        if len(turns) == 1 or role not in ("user", "assistant"):
            repaired += turns
            continue
        for turn in turns[1:]:
            report.add("turns_merged", turn, f"{target.name} needs the roles to alternate, so it joins the turn before")
        if len({turn.name for turn in turns}) > 1:
            report.add("speaker_dropped", turns[0], "turns of several speakers are joined, under the last one's name")
        parts = [part for turn in turns for part in turn.parts]
        if all(type(part) is Text and part.native is None for part in parts):
            parts = [Text("\n\n".join(turn.content or "" for turn in turns))]
        repaired.append(report.note_source(turns[-1].with_parts(parts), turns[0]))
    return repaired


def _fit_prefill(
    turn: ChatMessage, last: ChatMessage, target: Target, report: AdjustmentLog, allows_prefill: bool
) -> list[ChatMessage]:
    end: Part | None = turn.parts[-1] if turn.parts else None
    if turn.paused or (type(end) is Opaque and target.adapter.pauses):
        return [turn]
    if not allows_prefill:
        if turn is last:
            report.add("prefill_continued", turn, f"{target.name} takes no final assistant turn; it is asked to go on")
            return [turn, build_message("user", [Text(_GO_ON)])]
        return [turn, _filler("user", _GO_ON, turn, "the next reply answered it", report)]
    if type(end) is Text and end.text != end.text.rstrip():
        report.add("blank_removed", turn, "a prefill cannot end in white space")
        return [turn.with_parts([*turn.parts[:-1], Text(end.text.rstrip(), end.native)])]
    return [turn]


def remove_blanks(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    repaired: list[ChatMessage] = []
    for message in history:
        if not message.plain:
            message = _without_blank_text(message, target, report)
            if not message.parts and not (message.native and target.protocol == CHAT):  # Chat has fields such as audio
                if message.role != "user" or (repaired and repaired[-1].role in ("user", "tool")):
                    report.add("blank_removed", message, "the turn is empty, so it is left out")
                    continue
                # Without it, the turn before would become a prefill.
                report.add("filler_added", message, f"the turn is empty, so it is sent as {_EMPTY_TURN!r}")
                message = report.note_source(build_message("user", [Text(_EMPTY_TURN)]), message)
        repaired.append(message)
    return repaired


def _without_blank_text(message: ChatMessage, target: Target, report: AdjustmentLog) -> ChatMessage:
    shapes = target.rules.history
    refuses_blank = "no_blank_text" in shapes
    is_strict = "no_empty_assistant" in shapes and message.role == "assistant"
    if is_strict and not message.calls and not (message.content or "").strip():
        return report.note_source(build_message("assistant", ()), message)
    if not (refuses_blank or "no_empty_text" in shapes):
        return message

    def is_refused(part: Part) -> bool:
        if type(part) is not Text:
            return False
        return not part.text.strip() if refuses_blank else not part.text and part.native is None  # or it is signed

    first = message.parts[0] if message.parts else None
    written = first.parts if type(first) is ToolResult else message.parts
    parts = [part for part in written if not is_refused(part)]
    if len(parts) == len(written) or (type(first) is ToolResult and first.content == ""):
        return message
    if parts or type(first) is ToolResult:
        report.add("blank_removed", message, f"{target.name} refuses blank text")
    return report.note_source(
        message.with_parts([first.with_content(parts or "")] if type(first) is ToolResult else parts), message
    )
