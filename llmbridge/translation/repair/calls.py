"""Repairs of calls and names: each call is paired with one result and declared, under ids and names that are taken."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby

from ...adapters.base import Request
from ...tools.definition import Tool
from ...tools.inputs import ToolChoice, VendorTool
from ...values.base import CHAT, GEMINI, VendorData
from ...values.messages import ChatMessage, build_message
from ...values.parts import Opaque, Part, Text, ToolCall, with_native
from ..report import AdjustmentLog
from ..target import Target

NO_RESULT = "For this call no result was recorded, and it may have taken effect."

_SIGNATURE_IN_ID = "__thought__"  # litellm appends Gemini's signature to the call's id

_UNAVAILABLE = "This tool is no longer available. Do not call it."


def pair_calls(history: list[ChatMessage], report: AdjustmentLog, resumes: bool) -> list[ChatMessage]:
    """Where the request `resumes` a conversation that the server holds, results may answer calls that are there."""
    if resumes:
        start = next((index for index, message in enumerate(history) if message.role == "assistant"), len(history))
        return history[:start] + pair_calls(history[start:], report, resumes=False)
    if _is_paired(history):
        return history
    repaired: list[ChatMessage] = []
    running: set[str] = set()
    for turns, followers in _steps(history):
        turns = _joined(turns, followers, report)
        for turn in turns[:-1]:
            repaired += [turn, *_answered(turn.calls, turn, [], running, report)]
        if turns:
            repaired += [turns[-1], *_answered(turns[-1].calls, turns[-1], followers, running, report)]
        else:
            repaired += [_as_text(each, report) if each.role == "tool" else each for each in followers]
    return repaired


def unanswered_calls(history: list[ChatMessage]) -> list[ToolCall]:
    """The calls at the end of a history that nothing but results has followed, less the answered ones."""
    end = len(history)
    while end and history[end - 1].role == "tool":
        end -= 1
    start = end
    while start and history[start - 1].role == "assistant" and (start == end or history[start - 1].calls):
        start -= 1
    calls = [call for turn in history[start:end] for call in turn.calls]
    return _unanswered(calls, history[end:])


def _unanswered(calls: Iterable[ToolCall], results: list[ChatMessage]) -> list[ToolCall]:
    """Of calls that share an id, the first are the answered ones."""
    answers = Counter(message.result.call_id for message in results)
    return [call for call in calls if not _take(answers, call.id)]


def _is_paired(history: list[ChatMessage]) -> bool:
    messages = iter(history)
    for message in messages:
        if message.role == "tool":
            return False
        for call in message.calls:
            answer = next(messages, None)
            if answer is None or answer.role != "tool" or answer.result.call_id != call.id:
                return False
    return True


def _steps(history: list[ChatMessage]) -> Iterator[tuple[list[ChatMessage], list[ChatMessage]]]:
    """Each run of assistant turns, with what follows it up to the next. A result counts only in there."""
    turns: list[ChatMessage] = []
    for are_turns, run in groupby(history, lambda message: message.role == "assistant"):
        if are_turns:
            turns = list(run)
        else:
            yield turns, list(run)
            turns = []
    if turns:
        yield turns, []


def _joined(turns: list[ChatMessage], followers: list[ChatMessage], report: AdjustmentLog) -> list[ChatMessage]:
    """One turn that was stored as several becomes one again, so that its results can follow it."""
    if len(turns) < 2:
        return turns
    answered = Counter(message.result.call_id for message in followers if message.role == "tool")
    first = len(turns) - 1
    for index in reversed(range(len(turns))):
        for call in turns[index].calls:
            if _take(answered, call.id):
                first = index
    if first == len(turns) - 1:
        return turns
    whole = turns[first].with_parts(part for turn in turns[first:] for part in turn.parts)
    return [*turns[:first], report.note_source(whole, turns[first])]


def _take(ids: Counter[str], id: str) -> bool:
    """Use up one of this id, if one is left."""
    is_left = ids[id] > 0
    ids[id] -= is_left
    return is_left


def _answered(
    calls: tuple[ToolCall, ...],
    turn: ChatMessage,
    followers: list[ChatMessage],
    running: set[str],
    report: AdjustmentLog,
) -> list[ChatMessage]:
    """`running` has the ids of the calls that a result has kept open, for which later results may follow."""
    waiting = Counter(call.id for call in calls)
    results: list[ChatMessage] = []
    updates: list[ChatMessage] = []
    others: list[ChatMessage] = []
    for message in followers:
        if message.role != "tool":
            others.append(message)
            continue
        result = message.result
        is_first = _take(waiting, result.call_id)
        if not is_first and result.call_id not in running:
            others.append(_as_text(message, report))
        else:
            (results if is_first else updates).append(message)
            is_running = result.native is not None and result.native.fields.get("status") == "running"
            (running.add if is_running else running.discard)(result.call_id)
            if others:
                report.add("result_moved", message, "the result is sent directly after its call")
    for call in _unanswered(calls, results):
        report.add("result_added", turn, f"the call {call.id!r} to {call.name} has no result, so it gets an error")
        results.append(report.note_source(call.result(NO_RESULT, is_error=True), turn))
    return results + updates + others


def _as_text(message: ChatMessage, report: AdjustmentLog) -> ChatMessage:
    result = message.result
    report.add("result_as_text", message, f"no open call has the id {result.call_id!r}, so its result is user text")
    label = f"[{'Error from' if result.is_error else 'Result of'} an earlier tool call]"
    parts: list[Part] = (
        [Text(f"{label}\n{result.content}")] if isinstance(result.content, str) else [Text(label), *result.content]
    )
    return report.note_source(build_message("user", parts), message)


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


def fit_speakers(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    owners: dict[str, str] = {}
    return [each if each.name is None else _fit_speaker(each, each.name, owners, target, report) for each in history]


def _fit_speaker(
    message: ChatMessage, name: str, owners: dict[str, str], target: Target, report: AdjustmentLog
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
    return report.note_source(build_message(message.role, message.parts, sent, *rest), message)


def fit_calls(
    history: list[ChatMessage],
    target: Target,
    report: AdjustmentLog,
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
    report: AdjustmentLog,
    takes_name: Callable[[str], bool],
    argument_names: Mapping[str, Mapping[str, str]],
) -> ToolCall:
    id, name, arguments = call.id, call.name, None
    may_be_litellm = target.protocol == CHAT and target.rules.takes_field("provider_specific_fields")
    if not may_be_litellm:
        id, _, signature = id.partition(_SIGNATURE_IN_ID)
        if signature and target.protocol == GEMINI and call.native is None:
            call = with_native(call, VendorData(GEMINI, {"thoughtSignature": signature}))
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


def _replace_calls(history: list[ChatMessage], position: int, calls: list[ToolCall], report: AdjustmentLog) -> None:
    """Put the calls in the turn at `position`, and their ids in the results after it."""
    turn = history[position]
    fresh = iter(calls)
    history[position] = report.note_source(
        turn.with_parts(next(fresh) if type(p) is ToolCall else p for p in turn.parts), turn
    )
    ids: dict[str, list[str]] = {}
    for old, new in zip(reversed(turn.calls), reversed(calls), strict=True):
        ids.setdefault(old.id, []).append(new.id)
    for index in range(position + 1, position + 1 + len(calls)):
        message = history[index]
        result = message.result.with_call_id(ids[message.result.call_id].pop())
        history[index] = report.note_source(message.with_parts([result]), message)


def declare_called_tools(request: Request, target: Target, report: AdjustmentLog) -> None:
    """Needs the history repaired, and the tool choice decided."""
    choice = request.tool_choice
    forbids_calls = choice is not None and choice.mode == "none"
    if forbids_calls or not any(isinstance(tool, VendorTool) for tool in request.tools):
        request.messages = _without_server_tools(request.messages, target, report)
    if request.tools and not forbids_calls:
        return
    called = dict.fromkeys(call.name for message in request.messages for call in message.calls)
    if not called:
        if request.tools:
            report.add("tools_narrowed", "tool_choice", f"{target.name} has no choice 'none', so no tools are sent")
        request.tools, request.tool_choice = [], None
        return
    if forbids_calls and target.adapter.has_choice_none:
        return
    if forbids_calls:
        report.add("option_dropped", "tool_choice", f"{target.name} is told to call no tool, and cannot be stopped")
    report.add("filler_added", "tools", f"{target.name} needs the history's tools, so they are declared as unavailable")
    request.tools = [Tool(name, _UNAVAILABLE, {"type": "object", "properties": {}}) for name in called]
    request.tool_choice = ToolChoice("none") if target.adapter.has_choice_none else None


def _without_server_tools(history: list[ChatMessage], target: Target, report: AdjustmentLog) -> list[ChatMessage]:
    """To declare a server's own tool would let the model run it, so its past uses are left out instead."""
    repaired = []
    for message in history:
        if not message.plain and message.role == "assistant":
            parts = [part for part in message.parts if type(part) is not Opaque]
            if len(parts) < len(message.parts):
                report.add("vendor_data_omitted", message, f"left out for {target.name}: a built-in tool's blocks")
                message = message.with_parts(parts)
        if message.parts:
            repaired.append(message)
    return repaired
