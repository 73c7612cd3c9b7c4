"""Makes a history and decisions of what a page sent, whichever protocol it spoke. No word of the page is trusted."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..agent.loop import RefusalToRun, refusal
from ..translation.repair.calls import NO_RESULT
from ..values.errors import InvalidRequestError, malformed
from ..values.json import Json
from ..values.media import File, Image
from ..values.messages import ChatMessage, build_message
from ..values.parts import Part, Text, ToolCall, text_of
from .proofs import Signer, is_public_url

T = TypeVar("T")
DISCARDED = "The model did not finish this call."
_UNDECIDED = RefusalToRun("If it was started earlier, no result was recorded, and it may have taken effect.")
_KINDS = {str: "a string", dict: "an object", list: "a list", bool: "true or false"}


class Fields:
    """An object of a request's body, which names the place of a field that is malformed."""

    def __init__(self, value: object, path: str) -> None:
        if not isinstance(value, dict):
            raise malformed(path, "an object", value)
        self.raw: Json = value
        self.path = path

    def need(self, name: str, kind: type[T]) -> T:
        value = self.raw.get(name)
        if not isinstance(value, kind):
            raise malformed(f"{self.path}.{name}", _KINDS[kind], value)
        return value

    def get(self, name: str, kind: type[T]) -> T | None:
        return None if self.raw.get(name) is None else self.need(name, kind)

    def inner(self, name: str) -> Fields:
        """An object that may be absent, and is then empty."""
        return Fields(self.get(name, dict) or {}, f"{self.path}.{name}")

    def each(self, name: str) -> Iterator[Fields]:
        return (Fields(item, f"{self.path}.{name}[{index}]") for index, item in enumerate(self.need(name, list)))


def read_file(url: str, media_type: str | None, filename: str | None, path: str) -> Image | File:
    """A provider would read any other kind of reference, such as gs://, with the server's rights."""
    if not (url.startswith("data:") or is_public_url(url)):
        raise malformed(path, "a data URL, or an https URL that is not at a provider's API", url)
    try:
        file = File(url=url, media_type=media_type or None, filename=filename)
        _ = file.data  # damaged base64 is refused now, while the route can still answer with a 400
    except InvalidRequestError as error:
        raise InvalidRequestError(f"{path}: {error.message}") from None
    return file.as_its_type()


def shown_arguments(call: ToolCall) -> str:
    return call.raw_arguments.strip() or "{}"


def is_same_json(first: str, second: str) -> bool:
    """Whether two JSON texts are one value to JavaScript, whose numbers are all doubles."""
    try:
        return first == second or _as_in_javascript(first) == _as_in_javascript(second)
    except (ValueError, RecursionError):
        return False


def _as_in_javascript(text: str) -> str:
    def number(digits: str) -> Any:
        return value + 0.0 if math.isfinite(value := float(digits)) else None  # the sum turns -0 into 0

    return json.dumps(json.loads(text, parse_int=number, parse_float=number), sort_keys=True)


@dataclass
class PageCall:
    """A tool call as the page shows it, with the page's word on what became of it."""

    call: ToolCall
    is_whole: bool = True  # its arguments had all arrived
    result: ChatMessage | None = None
    approval_id: str | None = None
    decision: bool | str | None = None  # as a value of `approvals`
    was_asked: bool = False


@dataclass
class PageStep:
    """One reply as the page shows it. `reply` is the packed message, which a step that was cut short lacks."""

    texts: list[str] = field(default_factory=list)
    calls: list[PageCall] = field(default_factory=list)
    reply: ChatMessage | None = None
    is_passed: bool = False  # the page can add nothing to it, even if no later message counts


class PageHistory:
    """The messages for a run, in which only the last reply's calls may lack a result, and the decisions on those.

    Attributes:
        pending: The calls that have no result, by id. Each `approval_id` among them has been proved.
        shown: Every call that the page shows, by id, those that are in no message included.
    """

    def __init__(self, entries: Sequence[ChatMessage | PageStep], signer: Signer) -> None:
        self.messages: list[ChatMessage] = []
        self.approvals: dict[str, bool | str] = {}
        self.pending: dict[str, PageCall] = {}
        self._signer = signer
        self.shown: dict[str, PageCall] = {}
        self._answered: set[str] = set()
        replies = [entry.reply for entry in entries if isinstance(entry, PageStep) and entry.reply]
        self._packed_ids = {call.id for reply in replies for call in reply.calls}

        waiting: list[tuple[ToolCall, PageCall]] = []
        for entry in entries:
            message, calls = self._read_step(entry) if isinstance(entry, PageStep) else (entry, [])
            if message.parts or message.role == "user":
                self._close_calls(waiting)
                self.messages.append(message)
                waiting = self._add_results(calls)
            if isinstance(entry, PageStep) and entry.is_passed:
                self._close_calls(waiting)
        if not self.messages:
            raise InvalidRequestError("body.messages holds no message of the user or the assistant")
        for call, shown in waiting:
            self._decide(call, shown)

    def _read_step(self, step: PageStep) -> tuple[ChatMessage, list[tuple[ToolCall, PageCall]]]:
        """The step's message, and each of its calls beside what the page shows of it."""
        text = "".join(step.texts)
        self.shown.update((each.call.id, each) for each in step.calls)  # AG-UI shows a reused id in its first place
        if step.reply is None:  # its reasoning has no signature, and a provider would refuse it
            calls = [(each.call, each) for each in step.calls if each.is_whole and each.call.id not in self._packed_ids]
            return build_message("assistant", _with_text([call for call, _ in calls], text)), calls
        calls = [(call, self.shown[call.id]) for call in step.reply.calls if call.id in self.shown]
        parts = [part for part in step.reply.parts if type(part) is not ToolCall or part.id in self.shown]
        if text.strip() != text_of(parts).strip():
            parts = _with_text(parts, text)
        return step.reply.with_parts(parts), calls

    def _add_results(self, calls: list[tuple[ToolCall, PageCall]]) -> list[tuple[ToolCall, PageCall]]:
        """Gives the calls that have none. Results keep the run's order, so that the request's prefix is the same."""
        waiting = []
        for call, shown in sorted(calls, key=lambda pair: pair[1].was_asked):
            if shown.result:
                self.messages.append(shown.result)
                self._answered.add(call.id)
                shown.result = shown.decision = None  # or a reply that repeats an id would multiply these texts
            else:
                waiting.append((call, shown))
        return waiting

    def _close_calls(self, waiting: list[tuple[ToolCall, PageCall]]) -> None:
        """A later message has passed these calls, so they get their results here and can never run."""
        for call, shown in waiting:
            is_unapproved = shown.was_asked and shown.decision is not True
            self.messages.append(call.result(refusal(shown.decision) if is_unapproved else NO_RESULT, is_error=True))
            self._answered.add(call.id)
            shown.decision = None if is_unapproved else shown.decision  # a reason is used once, like a result
        waiting.clear()

    def _decide(self, call: ToolCall, shown: PageCall) -> None:
        if call.id in self.pending:  # a run takes decisions by id, so one approval would run both
            raise InvalidRequestError(f"two unanswered calls have the id {call.id!r}")
        if shown.approval_id is None or call.id in self._answered:
            self.pending[call.id] = PageCall(call)
            self.approvals[call.id] = _UNDECIDED
            return
        is_as_shown = shown.call.name == call.name and is_same_json(*map(shown_arguments, (shown.call, call)))
        if not (is_as_shown and self._signer.has_asked(call, shown.approval_id)):
            raise InvalidRequestError(
                f"the approval of the call {call.id!r} is not one that this server asked for",
                hint="The page must send the call back unchanged, and every process must have the same secret.",
            )
        self.pending[call.id] = PageCall(call, approval_id=shown.approval_id, decision=shown.decision)
        if shown.decision is not None:
            self.approvals[call.id] = shown.decision


def _with_text(parts: list[Part], text: str) -> list[Part]:
    """The parts with the page's text in place of their own. Reasoning stays in front, and the calls behind."""
    others = [part for part in parts if type(part) is not Text]
    index = next((index for index, part in enumerate(others) if type(part) is ToolCall), len(others))
    return [*others[:index], *([Text(text)] if text.strip() else []), *others[index:]]
