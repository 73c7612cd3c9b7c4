"""Puts each call's one result directly after its turn, as every wire demands."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from ...values.messages import ChatMessage, build_message
from ...values.parts import Part, Text, ToolCall
from .report import Report

_NO_RESULT = "For this call no result was recorded, and it may have taken effect."


def pair_calls(history: list[ChatMessage], report: Report, resumes: bool) -> list[ChatMessage]:
    """Where the request `resumes` a conversation that the server holds, results may answer calls that are there."""
    if resumes:
        start = next((index for index, message in enumerate(history) if message.role == "assistant"), len(history))
        return history[:start] + pair_calls(history[start:], report, resumes=False)
    if _is_paired(history):
        return history
    repaired: list[ChatMessage] = []
    for turns, followers in _steps(history):
        turns = _joined(turns, followers, report)
        for turn in turns[:-1]:
            repaired += [turn, *_answered(turn.calls, turn, [], report)]
        if turns:
            repaired += [turns[-1], *_answered(turns[-1].calls, turns[-1], followers, report)]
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


def _joined(turns: list[ChatMessage], followers: list[ChatMessage], report: Report) -> list[ChatMessage]:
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
    return [*turns[:first], report.made(whole, turns[first])]


def _take(ids: Counter[str], id: str) -> bool:
    """Use up one of this id, if one is left."""
    is_left = ids[id] > 0
    ids[id] -= is_left
    return is_left


def _answered(
    calls: tuple[ToolCall, ...], turn: ChatMessage, followers: list[ChatMessage], report: Report
) -> list[ChatMessage]:
    waiting = Counter(call.id for call in calls)
    results: list[ChatMessage] = []
    others: list[ChatMessage] = []
    for message in followers:
        if message.role != "tool":
            others.append(message)
        elif not _take(waiting, message.result.call_id):
            others.append(_as_text(message, report))
        else:
            results.append(message)
            if others:
                report.add("result_moved", message, "the result is sent directly after its call")
    for call in _unanswered(calls, results):
        report.add("result_added", turn, f"the call {call.id!r} to {call.name} has no result, so it gets an error")
        results.append(report.made(call.result(_NO_RESULT, is_error=True), turn))
    return results + others


def _as_text(message: ChatMessage, report: Report) -> ChatMessage:
    result = message.result
    report.add("result_as_text", message, f"no open call has the id {result.call_id!r}, so its result is user text")
    label = f"[{'Error from' if result.is_error else 'Result of'} an earlier tool call]"
    parts: list[Part] = (
        [Text(f"{label}\n{result.content}")] if isinstance(result.content, str) else [Text(label), *result.content]
    )
    return report.made(build_message("user", parts), message)
