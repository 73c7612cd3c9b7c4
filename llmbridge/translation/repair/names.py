"""Rewrites the call ids, tool names, arguments and speaker names that a target refuses."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping

from ...values.messages import ChatMessage, build_message
from ...values.parts import ToolCall, with_native
from ...values.vendor_data import CHAT, GEMINI, Native
from ..target import Target
from .report import Report

_SIGNATURE_IN_ID = "__thought__"  # litellm appends Gemini's signature to the call's id


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def portable_name(name: str) -> str:
    """A name that every wire takes. It depends on nothing but `name`, and the digest keeps two names apart."""
    cleaned = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return f"{'' if re.match('[A-Za-z]', cleaned) else 't'}{cleaned[:56]}_{_digest(name)[:6]}"


def _portable_id(id: str, taken: set[str], length: int | None) -> str:
    digest = _digest(f"{len(taken)}:{id}")
    while (fresh := digest[:length] if length else f"call_{digest[:24]}") in taken:
        digest = _digest(digest)
    return fresh


def fit_speakers(history: list[ChatMessage], target: Target, report: Report) -> list[ChatMessage]:
    owners: dict[str, str] = {}
    return [each if each.name is None else _fit_speaker(each, each.name, owners, target, report) for each in history]


def _fit_speaker(
    message: ChatMessage, name: str, owners: dict[str, str], target: Target, report: Report
) -> ChatMessage:
    """`owners` has the names that were sent so far, each with the name as it was written."""
    shapes = target.rules.history
    has_field = "no_speaker_names" not in shapes and target.rules.takes_field("name")
    sent: str | None = None
    if not has_field or ("only_user_names" in shapes and message.role != "user"):
        if name and message.role != "tool":  # a result's name only repeats its call's
            report.add("speaker_dropped", message, f"{target.name} has no field for the name {name!r} here")
    elif "one_word_names" not in shapes:
        return message
    elif name:
        sent = re.sub(r"[\s<|\\/>]", "_", name)[:64]
        if owners.setdefault(sent, name) != name:
            sent = f"{sent[:57]}_{_digest(name)[:6]}"
        if sent == name:
            return message
        report.add("name_rewritten", message, f"the speaker {name!r} is sent as {sent!r}")
    rest = message.origin, message.native, message.shape, message.paused
    return report.made(build_message(message.role, message.parts, sent, *rest), message)


def fit_calls(
    history: list[ChatMessage],
    target: Target,
    report: Report,
    takes_name: Callable[[str], bool],
    argument_names: Mapping[str, Mapping[str, str]],
) -> list[ChatMessage]:
    """Results must already follow their calls."""
    rules = target.rules
    takes_id = rules.call_ids.fullmatch
    needs_sound, is_global = "valid_arguments" in rules.history, "unique_call_ids" in rules.history
    repaired = history
    taken: set[str] = set()
    good_names: set[str] = set()
    for position, message in enumerate(history):
        if not message.calls:
            continue
        if not is_global:
            taken = set()
        calls = None
        for index, call in enumerate(message.calls):
            name = call.name
            if name not in good_names and takes_name(name) and name not in argument_names:
                good_names.add(name)
            id = call.id
            has_bad_id = id in taken or _SIGNATURE_IN_ID in id or not takes_id(id)
            if has_bad_id or name not in good_names or (needs_sound and call.error):
                calls = calls or list(message.calls)
                call = calls[index] = _fit(call, message, taken, target, report, takes_name, argument_names)
            taken.add(call.id)
        if calls:
            repaired = list(history) if repaired is history else repaired
            _replace_calls(repaired, position, calls, report)
    return repaired


def _fit(
    call: ToolCall,
    turn: ChatMessage,
    taken: set[str],
    target: Target,
    report: Report,
    takes_name: Callable[[str], bool],
    argument_names: Mapping[str, Mapping[str, str]],
) -> ToolCall:
    id, name, arguments = call.id, call.name, None
    may_be_litellm = target.protocol == CHAT and target.rules.takes_field("provider_specific_fields")
    if not may_be_litellm:
        id, _, signature = id.partition(_SIGNATURE_IN_ID)
        if signature and target.protocol == GEMINI and call.native is None:
            call = with_native(call, Native(GEMINI, {"thoughtSignature": signature}))
    if id in taken or not target.rules.call_ids.fullmatch(id):
        id = _portable_id(id, taken, target.rules.call_id_length)
    if id != call.id:
        report.add("call_id_rewritten", turn, f"the call id {call.id!r} is sent as {id!r}")
    if not takes_name(name):
        name = portable_name(name)
        report.add("name_rewritten", turn, f"the tool name {call.name!r} is sent as {name!r}")
    if call.error and "valid_arguments" in target.rules.history:
        arguments = {"invalid_json": call.raw_arguments}
        report.add("arguments_wrapped", turn, f"{target.name} needs an object as the arguments of {call.name}")
    elif renamed := argument_names.get(call.name):
        arguments = {renamed.get(key, key): value for key, value in call.borrow_arguments().items()}
    return call.renamed(id, name, arguments)


def _replace_calls(history: list[ChatMessage], position: int, calls: list[ToolCall], report: Report) -> None:
    """Put the calls in the turn at `position`, and their ids in the results after it."""
    turn = history[position]
    fresh = iter(calls)
    history[position] = report.made(
        turn.with_parts(next(fresh) if type(p) is ToolCall else p for p in turn.parts), turn
    )
    ids: dict[str, list[str]] = {}
    for old, new in zip(reversed(turn.calls), reversed(calls), strict=True):
        ids.setdefault(old.id, []).append(new.id)
    for index in range(position + 1, position + 1 + len(calls)):
        message = history[index]
        result = with_native(message.result, message.result.native)
        result.call_id = ids[result.call_id].pop()
        history[index] = report.made(message.with_parts([result]), message)
